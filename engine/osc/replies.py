"""Conversion between a job's state changes and OSC replies, in both directions."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from unchoir.engine.errors import Cancelled, FailureCode, UnchoirError
from unchoir.engine.jobs.analysis import LeadAnalysis, parse_analysis
from unchoir.engine.jobs.status import Job, Kind, State
from unchoir.engine.osc import messages
from unchoir.engine.osc.codec import Message, Value

JOB_REPLIES = (
    messages.ACCEPTED,
    messages.PROGRESS,
    messages.NOTICE,
    messages.STEM,
    messages.FILE,
    messages.ANALYSIS,
    messages.DONE,
    messages.FAIL,
)
NUMERIC_REPLIES = (messages.UNCERTAIN, messages.LEAD_NOTE)
"""These repeat parts of the analysis, for clients that cannot parse JSON."""


def build_replies(previous: Job | None, job: Job, chunk_bytes: int | None) -> Iterator[Message]:
    """Yield the replies for a client that last saw `job` as `previous`, or never if that is None.

    The analysis is split into chunks of `chunk_bytes`, or omitted if that is None.
    """
    if previous is None:
        previous = Job(job.id, job.kind, job.method, job.input)
        if not job.finished:
            yield messages.ACCEPTED(job.id)
    if job.state is State.RUNNING and (previous.state, previous.progress) != (job.state, job.progress):
        yield messages.PROGRESS(job.id, job.progress)
    for notice in job.notices[len(previous.notices) :]:
        yield messages.NOTICE(job.id, notice, int(notice in job.warnings))
    if job.state is State.DONE:
        if previous.progress < 1.0:
            yield messages.PROGRESS(job.id, 1.0)
        yield from (messages.STEM(job.id, name, str(path)) for name, path in job.stems.items())
        yield from (messages.FILE(job.id, str(path)) for path in job.files)
        if chunk_bytes is not None and job.analysis_json:
            yield from _build_numeric_replies(job)
            yield from _split_analysis(job, chunk_bytes)
        yield messages.DONE(job.id)
    elif job.finished:
        yield messages.FAIL(job.id, _encode_failure(job))


def _build_numeric_replies(job: Job) -> Iterator[Message]:
    analysis = parse_analysis(job.method, json.loads(job.analysis_json))
    if isinstance(analysis, LeadAnalysis):
        for span in analysis.low_confidence_spans:
            yield messages.UNCERTAIN(job.id, float(span.start), float(span.end))
        for note in analysis.notes:
            yield messages.LEAD_NOTE(job.id, float(note.start), float(note.end), float(note.pitch))


def _split_analysis(job: Job, chunk_bytes: int) -> Iterator[Message]:
    starts = range(0, len(job.analysis_json), chunk_bytes)  # the JSON is ASCII, with one byte per character
    for index, start in enumerate(starts):
        yield messages.ANALYSIS(job.id, index, len(starts), job.analysis_json[start : start + chunk_bytes])


def apply_reply(job: Job, reply: Message) -> Job:
    """Return `job` updated by `reply`, which is one of `JOB_REPLIES`."""
    values: Sequence[Any] = reply.values[1:]
    match messages.REPLIES[reply.address]:
        case messages.PROGRESS:
            return replace(job, state=State.RUNNING, progress=values[0])
        case messages.NOTICE:
            return job.with_notice(values[0], warning=bool(values[1]))
        case messages.STEM:
            return replace(job, stems={**job.stems, values[0]: Path(values[1])})
        case messages.FILE:
            return replace(job, files=(*job.files, Path(values[0])))
        case messages.ANALYSIS:
            return replace(job, analysis_json=job.analysis_json + values[2])
        case messages.DONE:
            return replace(job, state=State.DONE)
        case messages.FAIL:
            return job.with_failure(_decode_failure(values[0]))
    return job


def build_announcement(job: Job) -> Message:
    """Return the message that announces `job` to subscribers."""
    return messages.JOB(*_get_summary_values(job))


def build_entry(job: Job) -> Message:
    """Return the entry of `job` in the job list."""
    stem_values = (text for name, path in job.stems.items() for text in (name, str(path)))
    return messages.ENTRY(*_get_summary_values(job), _encode_failure(job), *stem_values)


def parse_job(message: Message) -> Job:
    """Return the job that `message`, an announcement or an entry, describes."""
    values: Sequence[Any] = message.values
    id, kind, method, input, state, progress, *rest = values
    reason, *stem_values = rest or [""]
    stem_paths = {name: Path(path) for name, path in zip(stem_values[::2], stem_values[1::2], strict=True)}
    job = Job(id, Kind(kind), method, input, State(state), progress, stems=stem_paths)
    return job.with_failure(_decode_failure(reason)) if state in (State.FAILED, State.CANCELLED) else job


def _encode_failure(job: Job) -> str:
    return messages.CANCELLED_REASON if job.failure_code is FailureCode.CANCELLED else job.reason


def _decode_failure(reason: str) -> UnchoirError:
    return Cancelled() if reason == messages.CANCELLED_REASON else UnchoirError(reason)


def _get_summary_values(job: Job) -> tuple[Value, ...]:
    return job.id, job.kind, job.method, job.input, job.state, job.progress
