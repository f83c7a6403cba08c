"""Corrections of the lead: the low-confidence spans, the voice that `lower` selects, and a preview's latency.

    python benchmarks/corrections.py confidence DIRECTORY --exclude inner twosongs
    python benchmarks/corrections.py follow DIRECTORY
    python benchmarks/corrections.py latency

DIRECTORY holds cases as for `unchoir evaluate`. For `confidence`, a second is wrong if the lead stem is more
correlated with the true backing than with the true lead, and flagged if a span covers half of it. Seconds in
which the stem is 15 dB below its mean follow nobody, and are not counted.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from common import make_quartet_loop, write_looped_audio
from osc import run_engine

from unchoir.engine import separate
from unchoir.engine.evaluation.datasets import Case, find_cases, find_guide_files
from unchoir.engine.evaluation.metrics import compute_si_sdr
from unchoir.engine.guides.targets import VOICE_PARTS
from unchoir.engine.jobs.request import Request

MIN_RELATIVE_ENERGY = 10**-1.5
SAMPLE_RATE = 44_100
LYRIC_LINE = "lu mi na me a lu na ma ne a ni ma la le no\n"
"""The lead's words in one repetition of the quartet loop."""


def classify_seconds(case: Case, options: dict[str, Path]) -> list[tuple[bool, bool]]:
    """Return whether each counted second of `case`, separated with `options`, is wrong and is flagged."""
    source = case.read_mixture()
    mixture, lead, rate = (
        source.read(0, source.frame_count),
        case.read_reference("lead", source),
        source.sample_rate,
    )
    result = separate(mixture, rate=rate, language=case.language if options else None, **options)
    estimate, seconds = result.stems["lead"], []
    for second in range(len(mixture) // rate):
        span = slice(second * rate, (second + 1) * rate)
        if np.square(estimate[span]).mean() >= MIN_RELATIVE_ENERGY * np.square(estimate).mean():
            is_wrong = np.vdot(estimate[span], mixture[span] - lead[span]) > np.vdot(
                estimate[span], lead[span]
            )
            flagged_duration = sum(
                max(0, min(flag["end"], second + 1) - max(flag["start"], second))
                for flag in result.analysis["unsure"]
            )
            seconds.append((bool(is_wrong), flagged_duration >= 0.5))
    return seconds


def measure_confidence(cases: Sequence[Case], guide: str) -> None:
    """Print, for each set of `cases` separated with `guide`, how many wrong and right seconds are flagged."""
    sets: dict[str, list[tuple[bool, bool]]] = defaultdict(list)
    for case in cases:
        if "lead" in case.audio and (options := find_guide_files(case, guide)) is not None:
            sets[case.set_name] += classify_seconds(case, options)
    sets["total"] = [second for seconds in sets.values() for second in seconds]
    for name, seconds in sets.items():
        counts = []
        for label, expected in (("wrong", True), ("right", False)):
            flags = [is_flagged for is_wrong, is_flagged in seconds if is_wrong == expected]
            counts.append(f"{sum(flags)} of {len(flags)} {label} ({sum(flags) / max(1, len(flags)):.0%})")
        print(f"{name}: flagged {' and '.join(counts)}")


def measure_follow(cases: Sequence[Case]) -> None:
    """Print the SI-SDR of each lower part of `cases`, selected by repeating `lower` from 5 to 15 s."""
    for case in filter(lambda case: case.has_parts, cases):
        source = case.read_mixture()
        mixture, rate, scores = source.read(0, source.frame_count), source.sample_rate, []
        for count, part in enumerate(VOICE_PARTS[1:], 1):
            options = {"part": "soprano", "follow": ["5,15,lower"] * count, "start": 5, "duration": 10}
            estimate = separate(mixture, rate=rate, **options).stems["lead"]
            reference = case.read_reference(part, source)[5 * rate : 15 * rate]
            scores.append(f"{part} {compute_si_sdr(reference, estimate):.1f} dB")
        print(f"{case.directory.name}: {', '.join(scores)}")


def measure_latency(directory: Path) -> None:
    """Print the time to preview a 10 s correction of 4 minutes of audio, written to `directory`."""
    loop = make_quartet_loop(SAMPLE_RATE)
    repeat_count = round(240 * SAMPLE_RATE / len(loop))
    lyrics_path = directory / "words.txt"
    lyrics_path.write_text(LYRIC_LINE * repeat_count)
    stereo_loop = np.hstack([loop, np.roll(loop, 20, 0)])
    with run_engine() as engine:
        for name, samples, lyrics in (
            ("mono", loop, None),
            ("stereo", stereo_loop, None),
            ("stereo with lyrics", stereo_loop, lyrics_path),
        ):
            path = write_looped_audio(
                directory / f"{name}.wav", samples, SAMPLE_RATE, repeat_count * len(loop) / SAMPLE_RATE
            )
            durations = []
            for who in (None, "lower", "tenor", "bass"):
                follow = [f"100,110,{who}"] if who else None
                options = {
                    "output": directory,
                    "start": 99.5,
                    "duration": 11,
                    "lyrics": lyrics,
                    "follow": follow,
                }
                start_time = time.perf_counter()
                job = engine.preview(Request.from_options("lead", path, options)).wait()
                durations.append(time.perf_counter() - start_time)
                if job.reason:
                    raise RuntimeError(job.reason)
            correction_seconds = statistics.median(durations[1:])
            print(f"{name}: first preview {durations[0]:.2f} s, correction {correction_seconds:.2f} s")


def main() -> None:
    """Run the part that the command line requests."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("confidence", "follow", "latency"))
    parser.add_argument("directory", type=Path, nargs="?", default=Path())
    parser.add_argument("--guide", default="none", help="as for `unchoir evaluate --guides`")
    parser.add_argument("--exclude", nargs="+", default=(), metavar="SET")
    args = parser.parse_args()
    if args.part == "latency":
        with tempfile.TemporaryDirectory() as directory:
            return measure_latency(Path(directory))
    cases = [case for case in find_cases(args.directory) if case.set_name not in args.exclude]
    return measure_follow(cases) if args.part == "follow" else measure_confidence(cases, args.guide)


if __name__ == "__main__":
    main()
