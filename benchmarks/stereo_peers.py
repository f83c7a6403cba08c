"""Scores FastMNMF2 and nussl's DUET on stereo cases: `python benchmarks/stereo_peers.py DIRECTORY...`.

The score is the image SDR of `unchoir evaluate`, given the number of sources. See duet.py for nussl.
"""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np
from duet import separate_duet
from pyroomacoustics.bss import fastmnmf2

from unchoir.engine.audio.source import Samples
from unchoir.engine.evaluation.datasets import find_cases
from unchoir.engine.evaluation.scoring import compute_image_sdrs
from unchoir.engine.methods.dasss.stft_config import StftConfig

_WINDOW_MS, _ITERATION_COUNT = 192, 50


def separate_fastmnmf2(samples: Samples, sample_rate: int, source_count: int) -> list[Samples]:
    """Return `source_count` stereo stems of `samples` (frames, 2) at `sample_rate`."""
    stft = StftConfig.from_duration(_WINDOW_MS, sample_rate).stft
    np.random.seed(0)
    spectra = stft.compute_spectra(samples).transpose(1, 2, 0)
    images = fastmnmf2(spectra, n_src=source_count, n_iter=_ITERATION_COUNT, mic_index="all")
    return [stft.invert_spectra(image, len(samples)) for image in np.moveaxis(images, 3, 0)]


def main() -> None:
    """Print each peer's score on each case, and its mean."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIRECTORY")
    peers = {"FastMNMF2": separate_fastmnmf2, "DUET": separate_duet}
    scores: dict[str, list[float]] = {name: [] for name in peers}
    for case in (case for directory in parser.parse_args().directories for case in find_cases(directory)):
        source = case.read_mixture()
        references = [case.read_reference(name, source) for name in case.audio if name.startswith("source-")]
        for name, separate in peers.items():
            stems = separate(source.read(0, source.frame_count), source.sample_rate, len(references))
            scores[name].append(
                fmean(compute_image_sdrs(references, {str(n): x for n, x in enumerate(stems)}))
            )
        print(case.directory.name, *(f"{name} {scores[name][-1]:.2f}" for name in peers), flush=True)
    print("mean", *(f"{name} {fmean(scores[name]):.2f}" for name in peers))


if __name__ == "__main__":
    main()
