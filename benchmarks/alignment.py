"""Measures separation quality with approximate guides, and the cost of aligning them.

python benchmarks/alignment.py CASES [--parts quality,words,song,hour] [--sets a,b] [--rows words,lines]

CASES is a directory of cases in the format of `unchoir evaluate`.
"""

import argparse
import hashlib
import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import UNCHOIR, measure_command, write_looped_audio

from unchoir.engine.audio.source import ArraySource, Source
from unchoir.engine.evaluation.datasets import GUIDE_FILES, Case, find_cases, find_guide_files
from unchoir.engine.evaluation.metrics import compute_si_sdr_improvement
from unchoir.engine.execution.runner import JobReporter
from unchoir.engine.guides.alignment.aligner import align_guide
from unchoir.engine.guides.alignment.result import Alignment
from unchoir.engine.guides.conditioning import FrameConditioning
from unchoir.engine.guides.guide import Lyric, Note, Unit
from unchoir.engine.guides.phoneme_inventory import parse_phoneme_symbol
from unchoir.engine.guides.reader import read_parts
from unchoir.engine.guides.selection import load_guides
from unchoir.engine.guides.writer import write_guide
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.lead.analyzer import create_analyzer
from unchoir.engine.methods.lead.masking import VoiceMasker, VoiceSelector

ROW_TITLES = {
    "none": "no guide",
    **{name: f"`{file_name}`" for name, (_, file_name) in GUIDE_FILES.items()},
    "line-starts": "`lines.lrc` without its end times",
    "bent": "the melody 2 s late, an octave low, its tempo varying by 15%",
    **{f"other-{name}": f"another song's `{GUIDE_FILES[name][1]}`" for name in ("melody", "lines", "text")},
}
"""The title of each row."""
RUNS = {
    "song": [("lead", 4, "lines"), ("lead", 4, "text"), ("lead", 4, "melody")],
    "hour": [("align", 60, "lines")],
}
TEMPO_PERIOD_SECONDS = 8.0
WORD_SETS, WORD_ROWS = ("english", "acappella"), ("lines", "line-starts", "text")


class Trial(NamedTuple):
    row: str
    files: dict[str, Path]
    """The path for each request option."""
    language: str | None


class Outcome(NamedTuple):
    improvement_db: float
    is_rejected: bool
    onset_errors: list[float]


def get_guide_path(case: Case, guide: str) -> Path:
    """Return the path of the file for `guide` in `case`. It may not exist."""
    return case.directory / GUIDE_FILES[guide][1]


def write_warped_melody(melody_path: Path, directory: Path) -> Path:
    """Write `melody_path` to `directory`, 2 s late, an octave low and with a sinusoidal tempo."""

    def warp_time(time: float) -> float:
        return (
            2
            + time
            + 0.15 * TEMPO_PERIOD_SECONDS / math.tau * math.sin(math.tau * time / TEMPO_PERIOD_SECONDS)
        )

    notes = [
        Note(warp_time(note.start), warp_time(note.end), note.pitch - 12)
        for note in read_parts(melody_path)[0].notes
    ]
    path = directory / f"{melody_path.parent.name}.mid"
    path.write_bytes(write_guide(".mid", notes=notes))
    return path


def read_intervals(case: Case) -> list[float]:
    """Return the intervals of the melody of `case`, in semitones."""
    return np.diff([note.pitch for note in read_parts(get_guide_path(case, "melody"))[0].notes]).tolist()


@cache
def hash_file(path: Path) -> bytes:
    """Return the SHA-1 digest of `path`."""
    return hashlib.sha1(path.read_bytes()).digest()


def read_line_texts(case: Case) -> set[str]:
    """Return the lines of the plain-text lyrics of `case`, if it has any."""
    path = get_guide_path(case, "text")
    return {line.text for line in read_parts(path)[0].lyrics} if path.exists() else set()


def are_different_songs(case: Case, other: Case) -> bool:
    """Return whether `case` and `other` differ in language, or in both melody and lyrics.

    Both are required, since two parts of one piece differ in melody, and two verses in lyrics.
    """
    if case.language != other.language:
        return True
    similarity = SequenceMatcher(None, read_intervals(case), read_intervals(other), False).ratio()
    return (
        similarity < 0.5
        and all(map(read_line_texts, (case, other)))
        and not read_line_texts(case) & read_line_texts(other)
    )


def find_other_song(case: Case, guide: str, cases: Sequence[Case]) -> Case | None:
    """Return the next of `cases` that has `guide` and no song of `case`, preferring the same language."""
    same_mixture_cases = [
        item for item in cases if hash_file(item.audio["mix"]) == hash_file(case.audio["mix"])
    ]
    position = cases.index(case)
    candidates = [
        other
        for other in (*cases[position + 1 :], *cases[:position])
        if find_guide_files(other, guide)
        and all(are_different_songs(other, item) for item in same_mixture_cases)
    ]
    return min(candidates, key=lambda other: other.language != case.language, default=None)


def make_trial(row: str, case: Case, cases: Sequence[Case], directory: Path) -> Trial | None:
    """Return the guide files for `row` of `case`, taken from `cases` or written to `directory`."""
    guide = "melody" if row == "bent" else row.removeprefix("other-")
    guide_case = find_other_song(case, guide, cases) if row.startswith("other-") else case
    # The activity row is only a baseline for the rows with lyrics.
    if guide_case is None or find_guide_files(case, "words" if row == "activity" else guide) is None:
        return None
    files = find_guide_files(guide_case, guide) or {}
    return Trial(
        row,
        {"melody": write_warped_melody(files["melody"], directory)} if row == "bent" else files,
        guide_case.language,
    )


def run_trials(case: Case, trials: Sequence[Trial], model: str | None) -> dict[str, Outcome]:
    """Run `trials` on `case` with `model`, sharing the unguided pass and separating equal guides once."""
    source = case.read_mixture()
    analyzer, labels_path = create_analyzer(source, model, thread_count=1), get_guide_path(case, "phonemes")
    improvements: dict[bytes, float] = {}
    outcomes = {}
    for row, files, language in trials:
        reporter, alignment = JobReporter(), Alignment(FrameConditioning.make_unknown(analyzer.frame_count))
        if files:
            request = Request.from_options("lead", source.name, files)
            alignment = align_guide(load_guides(request, source, reporter)[0], analyzer, language, reporter)
        key = alignment.frames.phonemes.tobytes() + alignment.frames.notes.tobytes()
        if key not in improvements:
            masker = VoiceMasker(analyzer.network, [VoiceSelector(alignment.frames)], [])
            lead = np.concatenate([stems[0] for stems in masker.separate_excerpt(range(source.frame_count))])
            improvements[key] = compute_si_sdr_improvement(
                case.read_reference("lead", source), lead, source.read(0, source.frame_count)
            )
        errors = (
            compute_onset_errors(read_parts(labels_path)[0].lyrics, alignment.phonemes)
            if labels_path.exists()
            else []
        )
        outcomes[row] = Outcome(improvements[key], alignment.is_rejected, errors)
    return outcomes


def compute_onset_errors(labels: Sequence[Lyric], aligned: Sequence[Lyric]) -> list[float]:
    """Return the onset error of each of `labels` in `aligned`, or infinity if it is missing."""
    names = [
        (parse_phoneme_symbol(label.text) or ("*",))[0] if label.unit is Unit.PHONEME else label.text
        for label in labels
    ]
    errors = [math.inf] * len(labels)
    for label_index, aligned_index, count in SequenceMatcher(
        None, names, [item.text for item in aligned], False
    ).get_matching_blocks():
        for offset in range(count):
            errors[label_index + offset] = abs(
                (labels[label_index + offset].start or 0) - (aligned[aligned_index + offset].start or 0)
            )
    return errors


def print_table(
    results: dict[tuple[str, str], list[Outcome]],
    rows: Iterable[str],
    format_cell: Callable[[list[Outcome]], str],
) -> None:
    """Print `rows` of `results` as Markdown, with a column per set and cells from `format_cell`."""
    cells = {key: format_cell(outcomes) for key, outcomes in results.items()}
    rows = [row for row in rows if any(text for (name, _), text in cells.items() if name == row)]
    sets = sorted({name for (row, name), text in cells.items() if text and row in rows})
    print(f"\n| guide | {' | '.join(sets)} |\n|{'---|' * (len(sets) + 1)}")
    for row in rows:
        print(f"| {ROW_TITLES[row]} | {' | '.join(cells.get((row, name), '') for name in sets)} |")


def format_improvement_cell(outcomes: list[Outcome]) -> str:
    """Return the mean improvement of `outcomes`, and the number of rejected guides if any."""
    rejected_count = sum(outcome.is_rejected for outcome in outcomes)
    suffix = f" ({rejected_count}/{len(outcomes)})" if rejected_count else ""
    return f"{np.mean([outcome.improvement_db for outcome in outcomes]):.1f}{suffix}"


def format_onset_cell(outcomes: list[Outcome]) -> str:
    """Return the median onset error of `outcomes`, and the fraction within 100 ms."""
    errors = np.array([error for outcome in outcomes for error in outcome.onset_errors])
    return f"{1000 * np.median(errors):.0f} ms, {np.mean(errors <= 0.1):.0%}" if len(errors) else ""


def measure_quality(
    cases: Sequence[Case], sets: Sequence[str], rows: Sequence[str], model: str | None
) -> None:
    """Print the improvement and onset tables of `model` for `rows`, on the `cases` in `sets`."""
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(os.process_cpu_count() or 1) as pool:
        selected_cases = [case for case in cases if not sets or case.set_name in sets]
        trials = [
            [item for row in rows if (item := make_trial(row, case, cases, Path(directory)))]
            for case in selected_cases
        ]
        for case, outcomes in zip(
            selected_cases, pool.map(run_trials, selected_cases, trials, repeat(model)), strict=True
        ):
            for row, outcome in outcomes.items():
                results[row, case.set_name].append(outcome)
    print("SI-SDR improvement in dB; in brackets, the guides that were rejected")
    print_table(results, rows, format_improvement_cell)
    print("\nPhoneme onsets: the median error, and the fraction within 100 ms")
    print_table(results, ("words", "lines", "text"), format_onset_cell)


def mix_band(case: Case, cases: Sequence[Case]) -> Source:
    """Return the mixture of `case` with one of the bands in `cases`, looped and as loud as the lead."""
    band_cases = [item for item in cases if item.set_name == "band"]
    band_case = band_cases[cases.index(case) % len(band_cases)]
    vocal_name = band_case.directory.name.replace("band", "jacappella", 1)
    vocal_case = next(item for item in cases if item.directory.name == vocal_name)
    source, with_band, without_band = (item.read_mixture() for item in (case, band_case, vocal_case))
    mixture, band_mixture, vocals = (
        item.read(0, item.frame_count) for item in (source, with_band, without_band)
    )
    # The two mixtures may have been scaled differently to prevent clipping.
    band = band_mixture - vocals * (np.vdot(band_mixture, vocals) / np.vdot(vocals, vocals))
    band = np.resize(band, mixture.shape)
    gain = case.read_reference("lead", source).std() / band.std()
    return ArraySource(mixture + gain * band, source.sample_rate)


def measure_word_starts(cases: Sequence[Case], model: str | None) -> None:
    """Print the word-start errors of `model` on the `cases` in WORD_SETS, with a band mixed in."""
    results = defaultdict(list)
    for case in (case for case in cases if case.set_name in WORD_SETS):
        analyzer = create_analyzer(mix_band(case, cases), model, os.process_cpu_count() or 1)
        labels = read_parts(get_guide_path(case, "words"))[0].lyrics
        for row in WORD_ROWS:
            guide = read_parts(get_guide_path(case, "text" if row == "text" else "lines"))[0]
            if row == "line-starts":
                guide = replace(guide, lyrics=tuple(replace(line, end=None) for line in guide.lyrics))
            alignment = align_guide(guide, analyzer, case.language, JobReporter())
            errors = compute_onset_errors(labels, alignment.words)
            results[row, case.set_name].append(Outcome(math.nan, alignment.is_rejected, errors))
    print("\nWord starts with a band: the median error, and the fraction within 100 ms")
    print_table(results, WORD_ROWS, format_onset_cell)


def make_looped_guides(case: Case, period: float, duration: float) -> dict[str, bytes]:
    """Return the content of each guide of `case`, repeated every `period` seconds for `duration`."""
    starts = np.arange(0, duration, period).tolist()
    lines = [
        line.shift_times(start)
        for start in starts
        for line in read_parts(get_guide_path(case, "lines"))[0].lyrics
    ]
    notes = [
        note.shift_times(start)
        for start in starts
        for note in read_parts(get_guide_path(case, "melody"))[0].notes
    ]
    return {
        "lines": write_guide(".lrc", lyrics=lines),
        "text": "\n".join(line.text for line in lines).encode(),
        "melody": write_guide(".mid", notes=notes),
    }


def measure_speed(case: Case, runs: Iterable[tuple[str, int, str]], model: str | None) -> None:
    """Print the speed and peak memory of the processes in `runs`, on a loop of `case` with `model`."""
    source = case.read_mixture()
    print("\n| command | minutes | guide | times real time | peak MB |\n|---|---|---|---|---|")
    for command, minutes, guide in runs:
        duration = 60 * minutes
        option, file_name = GUIDE_FILES[guide]
        content = make_looped_guides(case, source.duration_seconds, duration)[guide]
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory)
            recording = write_looped_audio(
                directory / "take.wav", source.read(0, source.frame_count), source.sample_rate, duration
            )
            (directory / file_name).write_bytes(content)
            output = directory / ("out.lab" if command == "align" else "stems")
            options = [f"--{option}", directory / file_name, "-o", output]
            options += ["--model", model] if model else []
            cost = measure_command([*UNCHOIR, command, recording, *options])
        speed = duration / cost.seconds
        cells = f"`{command}` | {minutes} | {ROW_TITLES[guide]} | {speed:.1f} | {cost.peak_mb:.0f}"
        print(f"| {cells} |", flush=True)


def main() -> None:
    """Run the measurements that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--parts", default="quality,song", help="any of quality, words, song and hour")
    parser.add_argument("--sets", default="")
    parser.add_argument("--rows", default=",".join(row for row in ROW_TITLES if row != "line-starts"))
    parser.add_argument("--model")
    args = parser.parse_args()
    cases, parts = [case for case in find_cases(args.cases) if case.method == "lead"], args.parts.split(",")
    if "quality" in parts:
        measure_quality(
            cases, [name for name in args.sets.split(",") if name], args.rows.split(","), args.model
        )
    if "words" in parts:
        measure_word_starts(cases, args.model)
    if runs := [run for part in parts for run in RUNS.get(part, ())]:
        measure_speed(
            next(case for case in cases if get_guide_path(case, "lines").exists()), runs, args.model
        )


if __name__ == "__main__":
    main()
