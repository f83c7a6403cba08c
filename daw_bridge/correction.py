"""The helper's part of "correct the selection": separates ranges of existing stems again, with `follow`.

All positions are in the original job's input, and lua/common/correction_plan.lua maps them to the project.
"""

import hashlib
import os
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from unchoir.daw_bridge.audio_assembly import FileChannel, FileSegment, blend_file, sum_files
from unchoir.daw_bridge.dialog_fields import SELECTED_NOTES
from unchoir.daw_bridge.ipc import get_jobs_directory
from unchoir.daw_bridge.job_runner import JobRunner, delete_job_output
from unchoir.daw_bridge.records import HistoryEntry, JobRecord, merge_histories
from unchoir.engine.audio.source import Samples
from unchoir.engine.audio.wav_header import WaveTags
from unchoir.engine.audio.writer import AudioLayout
from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import sanitize_file_name
from unchoir.engine.guides.formats.melody import extract_top_line
from unchoir.engine.guides.guide import Note
from unchoir.engine.jobs.analysis import LeadAnalysis, parse_analysis
from unchoir.engine.jobs.option_types import Correction
from unchoir.engine.jobs.status import Job, State

_BLEND_SECONDS = (0.25, 0.45)
"""The distances from a correction between which a patch fades to the uncorrected stem."""


class Span(TypedDict):
    """In frames."""

    start: int
    length: int


class Patch(Span):
    """A span to render again, as described in job.json."""

    selected_spans: list[Span]
    """The parts of it in which the lead follows another voice."""
    histories: list[str]
    """The corrections of each file that now plays in it."""


def correct_stems(runner: JobRunner, script_job: dict[str, Any]) -> None:
    """Render the patches of `script_job`, the contents of job.json, with `runner`. Publish the results."""
    record, voice = JobRecord.parse(script_job["record"]), script_job["choices"]["voice"]
    notes = extract_top_line(Note(note["start"], note["stop"], note["pitch"]) for note in script_job["notes"])
    if voice == SELECTED_NOTES and not notes:
        raise UnchoirError("Nothing was changed: no selected MIDI note is in the time range.")
    input_path = _rebuild_input(runner, record, script_job["originals"])
    results: list[dict[str, object]] = []
    reasons: list[str] = []
    for number, patch in enumerate(script_job["patches"], 1):
        corrections = [
            correction
            for span in patch["selected_spans"]
            for correction in build_corrections(span, record.sample_rate, voice, notes)
        ]
        if corrections:
            stems, patch_reasons = _render_patch(runner, record, input_path, patch, corrections, script_job)
            results += [{"patch": number, "stems": stems}] if stems else []
            reasons += patch_reasons
    if not results:
        raise UnchoirError(f"Nothing was changed: {reasons[0]}.")
    messages = [f"Part of the selection was not changed: {reason}." for reason in reasons[:1]]
    runner.connection.update_status(results=results, messages=messages)


def build_corrections(span: Span, sample_rate: int, voice: str, notes: Sequence[Note]) -> list[Correction]:
    """Return the corrections that follow `voice` throughout `span`, whose frames are at `sample_rate`.

    For SELECTED_NOTES, each of the monophonic `notes` also covers the rest after it, where the previous voice
    would otherwise return.
    """
    start, end = span["start"] / sample_rate, (span["start"] + span["length"]) / sample_rate
    if voice != SELECTED_NOTES:
        return [Correction(start, end, voice)]
    notes = [note for note in notes if note.start < end and note.end > start]
    boundaries = [start, *(note.start for note in notes[1:]), end]
    return [Correction(*times, note.pitch) for note, times in zip(notes, pairwise(boundaries), strict=False)]


def _rebuild_input(runner: JobRunner, record: JobRecord, originals: Sequence[list[FileChannel]]) -> Path:
    """Return a file with the input of `record`, which is the sum of its uncorrected stems, `originals`.

    The file is kept until it is stale, so that the engine reuses its analysis for the next correction.
    """
    for index, name in enumerate(record.stem_names):
        if index >= len(originals) or not originals[index]:
            raise UnchoirError(
                f"Nothing was changed: the project no longer has the {name} stem of “{record.name}”."
            )
    directory = get_jobs_directory() / f"input-{hashlib.sha256(record.serialize().encode()).hexdigest()[:16]}"
    directory.mkdir(exist_ok=True)
    os.utime(directory)
    input_path = directory / f"{sanitize_file_name(record.name)} (correction).wav"
    if not input_path.exists():
        temporary_path = runner.connection.directory / "input.wav"
        layout = AudioLayout(record.sample_rate, record.channel_count, record.frame_count, WaveTags())
        sum_files(originals, layout, temporary_path, runner.connection.raise_if_cancelled)
        temporary_path.replace(input_path)
    return input_path


def _render_patch(
    runner: JobRunner,
    record: JobRecord,
    input_path: Path,
    patch: Patch,
    corrections: Sequence[Correction],
    script_job: dict[str, Any],
) -> tuple[list[dict[str, object]], list[str]]:
    """Return the stems of `patch`, if any of `corrections` applied, and why each other one did not."""
    history = merge_histories(patch["histories"])
    frames = range(patch["start"], min(patch["start"] + patch["length"], record.frame_count))
    options = record.options | {
        "start": frames.start / record.sample_rate,
        "duration": len(frames) / record.sample_rate,
        "follow": [*(entry.correction for entry in history), *corrections],
    }
    job = runner.wait_for_job(runner.submit_job("lead", input_path, options, script_job["project"]))
    if job.state is not State.DONE:
        raise UnchoirError(f"The correction failed: {runner.replace_input_paths(job.reason)}")
    reasons = _get_rejection_reasons(job)[-len(corrections) :]
    if all(reasons):
        delete_job_output(job)
        return [], reasons
    sequence_number = history[-1].sequence_number + 1 if history else 1
    history += [
        HistoryEntry(sequence_number, correction)
        for correction, reason in zip(corrections, reasons, strict=True)
        if not reason
    ]
    # The rebuilt input has rounding errors, which an 8-bit model amplifies throughout the patch.
    compute_weights = partial(_compute_patch_weights, history, record.sample_rate)
    for name, channels in zip(record.stem_names, script_job["originals"], strict=False):
        original = FileSegment(offset=0, length=len(frames), channels=channels, skip=frames.start, gain=1)
        blend_file(job.stems[name], original, compute_weights, runner.connection.raise_if_cancelled)
    stems: list[dict[str, object]] = [
        {"path": job.stems[name], "tag": record.format_tag(name, frames, history)}
        for name in record.stem_names
    ]
    return stems, list(filter(None, reasons))


def _compute_patch_weights(
    history: Sequence[HistoryEntry], sample_rate: int, frames: NDArray[np.int64]
) -> Samples:
    """Return a column with a weight for each of `frames`: 1 near a correction of `history`, and else 0."""
    times, distances = frames / sample_rate, np.full(len(frames), np.inf)
    for _, correction in history:
        distances = np.minimum(distances, np.maximum(correction.start - times, times - correction.end))
    return np.asarray(np.interp(distances, _BLEND_SECONDS, (1, 0)), np.float32)[:, None]


def _get_rejection_reasons(job: Job) -> list[str]:
    """Return why each correction of `job` was ignored, or "" if it applied, without the leading option."""
    analysis = parse_analysis(job.method, job.analysis)
    assert isinstance(analysis, LeadAnalysis)
    return [result.error.split(": ", 1)[-1] for result in analysis.corrections]
