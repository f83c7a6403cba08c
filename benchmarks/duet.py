"""nussl's DUET as a command, the baseline of dasss.py: `python benchmarks/duet.py INPUT SOURCES DIRECTORY`.

Install it with `pip install --no-deps nussl==1.1.9`. Its DUET needs only NumPy and SciPy.
"""

import sys
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import scipy.signal
import soundfile
from numpy.typing import NDArray

_UNUSED_MODULES = (
    *("audioread", "ffmpeg", "jams", "librosa", "matplotlib", "matplotlib.pyplot", "musdb", "numcodecs"),
    *("pyloudnorm", "six.moves.urllib_parse", "sklearn", "sox", "soxbindings", "torch", "vamp", "zarr"),
    *("nussl.core.efz_utils", "nussl.core.play_utils"),
    *("nussl.datasets", "nussl.evaluation", "nussl.ml", "nussl.separation.base.deep_mixin"),
    *(
        f"nussl.separation.{name}"
        for name in ("benchmark", "composite", "deep", "factorization", "primitive")
    ),
)


@cache
def import_nussl() -> Any:
    """Import nussl, with mocks for the modules that DUET does not use and removed NumPy/SciPy aliases."""
    sys.modules.update({name: MagicMock() for name in _UNUSED_MODULES})
    for name in ("hamming", "hann", "blackman"):
        setattr(scipy.signal, name, getattr(scipy.signal.windows, name))
    for name, replacement in (("float", float), ("int", int), ("complex", complex), ("mat", np.asmatrix)):
        setattr(np, name, replacement)
    return __import__("nussl")


def separate_duet(samples: NDArray[np.float32], sample_rate: int, source_count: int) -> list[Any]:
    """Return `source_count` stereo stems of `samples` (frames, 2) at `sample_rate`."""
    nussl = import_nussl()
    signal = nussl.AudioSignal(audio_data_array=samples.T, sample_rate=sample_rate)
    return [stem.audio_data.T for stem in nussl.separation.spatial.Duet(signal, source_count)()]


def main(path: str, source_count: str, output_directory: str) -> None:
    """Separate the file `path` into `source_count` stems in `output_directory`."""
    samples, sample_rate = soundfile.read(path, dtype="float32")
    Path(output_directory).mkdir(parents=True)
    for number, stem in enumerate(separate_duet(samples, sample_rate, int(source_count)), 1):
        soundfile.write(Path(output_directory, f"source-{number}.wav"), stem, sample_rate, "FLOAT")


if __name__ == "__main__":
    main(*sys.argv[1:])
