"""Measures how a score is aligned to rehearsals, which are cut and resampled from recordings of a choir.

    python benchmarks/rehearsals.py DATA_DIRECTORY [--separate]

DATA_DIRECTORY has `bench/parts` and, for the talking between attempts, `voices/speech-*`.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from unchoir.engine import separate
from unchoir.engine.audio.source import ArraySource
from unchoir.engine.evaluation.metrics import compute_si_sdr_improvement
from unchoir.engine.execution.runner import JobReporter
from unchoir.engine.guides.alignment.aligner import align_guides
from unchoir.engine.guides.conditioning import FrameAnalyzer
from unchoir.engine.guides.guide import Guide
from unchoir.engine.guides.selection import load_guides
from unchoir.engine.guides.targets import VOICE_PARTS
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.lead.analyzer import create_analyzer

SAMPLE_RATE, OVERSAMPLING = 16000, 4


class Attempt(NamedTuple):
    """The score from `start` to `end` seconds, with a pitch offset that changes linearly, in semitones."""

    start: float
    end: float
    start_offset: float = 0.0
    end_offset: float = 0.0


class Talk(NamedTuple):
    duration_seconds: float


SCENARIOS: dict[str, Sequence[Attempt | Talk]] = {
    "unchanged": [Attempt(0, 22)],
    "restart": [Attempt(0, 7.3), Talk(5), Attempt(0, 22)],
    "repeats": [Attempt(0, 15), Talk(2), Attempt(9, 15), Talk(7), Attempt(9, 14), Attempt(9, 22)],
    "skip": [Talk(6), Attempt(0, 8), Attempt(14, 22), Talk(4)],
    "sinking": [Attempt(0, 22, 0, -1.3)],
    "sinking with restarts": [
        *(Attempt(0, 18, 0, -0.9), Talk(5)),
        *(Attempt(6, 22, 0, -0.6), Talk(3), Attempt(0, 12, -1.2, -1.6)),
    ],
}


class Rehearsal(NamedTuple):
    """Each array has a row for each sample."""

    parts: NDArray[np.float32]
    mixture: NDArray[np.float32]
    score_times: NDArray[np.float64]
    """-1 during talking."""
    pitch_offsets: NDArray[np.float64]


def build_rehearsal(case: Path, scenario: Sequence[Attempt | Talk], speech: NDArray[np.float32]) -> Rehearsal:
    """Return the parts in the directory `case`, performed as in `scenario`, with talking from `speech`."""
    parts = np.stack([soundfile.read(case / f"{name}.flac", dtype="float32")[0] for name in VOICE_PARTS], 1)
    speech = speech * (0.7 * parts.sum(1).std() / speech.std())
    parts = soxr.resample(parts, SAMPLE_RATE, OVERSAMPLING * SAMPLE_RATE)
    sections = []
    for event in scenario:
        if isinstance(event, Talk):
            talk, speech = np.split(speech, [round(event.duration_seconds * SAMPLE_RATE)])
            silence = np.zeros((len(talk), len(VOICE_PARTS)), np.float32)
            sections.append(Rehearsal(silence, talk, np.full(len(talk), -1.0), np.zeros(len(talk))))
            continue
        mean_speed = 2 ** ((event.start_offset + event.end_offset) / 24)
        sample_count = round((event.end - event.start) * SAMPLE_RATE / mean_speed)
        offsets = np.linspace(event.start_offset, event.end_offset, sample_count)
        times = event.start + np.cumsum(2 ** (offsets / 12)) / SAMPLE_RATE
        indices, fractions = np.divmod(times[:, None] * OVERSAMPLING * SAMPLE_RATE, 1)
        before, after = (parts.take(indices[:, 0].astype(int) + step, 0, mode="clip") for step in (0, 1))
        sung = (before + fractions * (after - before)).astype(np.float32)
        sections.append(Rehearsal(sung, sung.sum(1), times, offsets))
    return Rehearsal(*map(np.concatenate, zip(*sections, strict=True)))


def iterate_rehearsals(data_directory: Path) -> Iterator[tuple[str, Path, Rehearsal]]:
    """Yield the name, the score and the audio of each scenario for each choir in `data_directory`."""
    clips = [
        soundfile.read(path, dtype="float32")
        for path in sorted(data_directory.glob("voices/speech-*/*.opus"))[:3]
    ]
    speech = np.concatenate([soxr.resample(*clip, SAMPLE_RATE) for clip in clips])
    for pattern in ("satb-*", "satbhall-*"):
        for case in sorted(data_directory.glob(f"bench/parts/{pattern}")):
            for name, scenario in SCENARIOS.items():
                yield f"{case.name}, {name}", case / "score.mid", build_rehearsal(case, scenario, speech)


def score_alignment(rehearsal: Rehearsal, guides: Sequence[Guide], analyzer: FrameAnalyzer) -> list[float]:
    """Return, for each of `guides`, the fraction of its sung frames in `rehearsal` with the correct pitch."""
    samples = (np.arange(analyzer.frame_count) / analyzer.frame_rate * SAMPLE_RATE).astype(int)
    times, offsets = (
        array.take(samples, mode="clip") for array in (rehearsal.score_times, rehearsal.pitch_offsets)
    )
    accuracies = []
    for guide, alignment in zip(guides, align_guides(guides, analyzer, None, JobReporter()), strict=True):
        expected = sum(note.pitch * ((note.start <= times) & (times < note.end)) for note in guide.notes)
        is_correct = np.abs(alignment.frames.notes - expected - offsets) < 0.6
        accuracies.append(float(is_correct[np.asarray(expected) > 0].mean()))
    return accuracies


def main() -> None:
    """Print each part's note accuracy in each rehearsal and, with --separate, its SI-SDR improvement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--separate", action="store_true")
    arguments = parser.parse_args()
    for name, score, rehearsal in iterate_rehearsals(arguments.data_directory):
        source = ArraySource(rehearsal.mixture[:, None], SAMPLE_RATE, name)
        request = Request.from_options("lead", name, {"melody": score, "part": "all"})
        guides = load_guides(request, source, JobReporter())
        accuracies = score_alignment(rehearsal, guides, create_analyzer(source, None, thread_count=1))
        columns = [f"{accuracy:4.0%}" for accuracy in accuracies]
        if arguments.separate:
            stems = separate(rehearsal.mixture, rate=SAMPLE_RATE, melody=score, part="all").stems
            is_sung = rehearsal.score_times >= 0
            for part, stem in zip(rehearsal.parts.T, stems.values(), strict=False):
                improvement = compute_si_sdr_improvement(
                    part[is_sung], stem[is_sung], rehearsal.mixture[is_sung]
                )
                columns.append(f"{improvement:4.1f} dB")
        print(f"{name:40}", *columns, flush=True)


if __name__ == "__main__":
    main()
