"""The helper's part of "separate the selection": an engine job for each selected source."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from unchoir.daw_bridge.audio_assembly import assemble_audio, count_channels
from unchoir.daw_bridge.dialog_fields import Choices, parse_choices
from unchoir.daw_bridge.job_runner import JobRunner
from unchoir.daw_bridge.records import RECORDED_OPTIONS, JobRecord
from unchoir.daw_bridge.time_mapping import ALIGNED_MARKER_PREFIX, UNCERTAIN_MARKER_PREFIX, TimeMap
from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import make_names_unique, sanitize_file_name
from unchoir.engine.guides.guide import WORDLESS, Guide
from unchoir.engine.guides.parts import ALL
from unchoir.engine.guides.reader import read_parts
from unchoir.engine.guides.targets import SOLOIST, TOP_VOICE
from unchoir.engine.jobs.analysis import LeadAnalysis, parse_analysis
from unchoir.engine.jobs.option_types import Marker, Note
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import State
from unchoir.engine.osc.client import JobHandle

STEM_COLORS = (0xE69F00, 0x56B4E9, 0x009E73, 0xCC79A7, 0xF0E442, 0x0072B2, 0xD55E00, 0xA08CDC, 0x999999)
"""The first seven are the Okabe-Ito palette, which is distinguishable with color blindness."""
_FLAG_EQUIVALENTS = {"--follow": "“unchoir: correct the selection”", "--lyrics": "markers"}
"""What a DAW user has in place of each command-line flag that a warning may recommend."""
_PARTS_BY_TARGET = {SOLOIST: SOLOIST, TOP_VOICE: "soprano"}
"""The value of `part` that repeats each automatic choice of target."""


class _Submission(NamedTuple):
    """The engine job of one source."""

    source_index: int
    source: dict[str, Any]
    time_map: TimeMap
    options: dict[str, object]
    handle: JobHandle


def separate_sources(runner: JobRunner, script_job: dict[str, Any]) -> None:
    """Separate each source of `script_job`, the contents of job.json, with `runner`. Publish the results."""
    sources, submissions, messages = script_job["sources"], [], []
    base_names = make_names_unique(sanitize_file_name(source["name"]) for source in sources)
    for index, base_name in enumerate(base_names):
        audio_path = runner.connection.directory / f"{base_name}.wav"
        if submission := _submit_source(runner, script_job, index, audio_path):
            submissions.append(submission)
        else:
            messages.append(f"The selection on “{sources[index]['name']}” is silent or muted.")
    if not submissions:
        raise UnchoirError("\n".join(messages))
    for submission in submissions:
        job = runner.wait_for_job(submission.handle)
        messages += [_format_warning(submission, runner.replace_input_paths(text)) for text in job.warnings]
        if job.state is not State.DONE:
            reason = f"The separation failed: {runner.replace_input_paths(job.reason)}"
            raise UnchoirError("\n".join([reason, *messages]))
        if submission.options.get("karaoke"):
            directory = next(iter(job.stems.values())).parent
            messages.append(f"The karaoke files of “{submission.source['name']}” are in {directory}")
    results = [_build_result(submission, script_job) for submission in submissions]
    runner.connection.update_status(results=results, messages=messages)


def _submit_source(
    runner: JobRunner, script_job: dict[str, Any], source_index: int, audio_path: Path
) -> _Submission | None:
    """Write the source at `source_index` to `audio_path`, and start its job. Return None if it is silent."""
    source, sample_rate = script_job["sources"][source_index], script_job["rate"]
    method, options = parse_choices(script_job["choices"])
    spans = [(span["start"], span["length"]) for span in source["spans"]]
    # The karaoke audio is used outside the project, so it must have the song's rests at full length.
    time_map = TimeMap(spans, sample_rate, shorten_gaps=not options.get("karaoke"))
    raise_if_cancelled = runner.connection.raise_if_cancelled
    if not assemble_audio(source["spans"], time_map, sample_rate, audio_path, raise_if_cancelled):
        return None
    if method == "lead":
        markers = [*script_job["markers"], *source["markers"]] if script_job["choices"]["markers"] else []
        options["marker"] = time_map.map_markers(
            Marker(marker["start"], marker.get("stop"), marker["text"]) for marker in markers
        )
        options["note"] = time_map.map_notes(
            Note(note["start"], note["stop"], note["pitch"]) for note in script_job["notes"]
        )
    handle = runner.submit_job(method, audio_path, options, script_job["project"])
    return _Submission(source_index, source, time_map, options, handle)


def _format_warning(submission: _Submission, warning: str) -> str:
    """Return the engine's `warning` with the track of `submission`, and with the DAW's times and terms."""
    for flag, equivalent in _FLAG_EQUIVALENTS.items():
        warning = warning.replace(flag, equivalent)
    return f"“{submission.source['name']}”: {submission.time_map.map_time_ranges(warning)}"


def _build_result(submission: _Submission, script_job: dict[str, Any]) -> dict[str, object]:
    """Return what a DAW script imports for `submission`: stems, and markers and notes in project time."""
    job, to_project_time = submission.handle.job, submission.time_map.to_project_time
    analysis = parse_analysis(job.method, job.analysis) if job.analysis else None
    record, markers = None, []
    if isinstance(analysis, LeadAnalysis) and submission.options.get("part") != ALL:
        record = _create_record(submission, analysis, script_job["rate"])
        markers = build_markers(
            analysis, submission.time_map, submission.source["name"], script_job["choices"]
        )
    parts = _read_exported_melodies(job.files)
    return {
        "source": submission.source_index + 1,  # Lua indices start at 1
        "segments": [segment._asdict() for segment in submission.time_map.segments],
        "record": record and {"id": record.id, "text": record.serialize()},
        "stems": [
            {
                "name": name,
                "path": path,
                "color": color,
                "tag": record and record.format_tag(name, range(record.frame_count)),
            }
            for (name, path), color in zip(job.stems.items(), cycle(STEM_COLORS))
        ],
        "markers": [{"start": marker.start, "stop": marker.end, "text": marker.text} for marker in markers],
        "melodies": [
            {
                "name": f"{part.part.lower()} melody" if len(parts) > 1 else "melody",
                "notes": [
                    {
                        "start": to_project_time(note.start),
                        "stop": to_project_time(note.end),
                        "pitch": round(note.pitch),
                    }
                    for note in part.notes
                ],
            }
            for part in parts
        ],
    }


def _create_record(submission: _Submission, analysis: LeadAnalysis, sample_rate: int) -> JobRecord:
    job, options = submission.handle.job, dict(submission.options)
    if not options.get("part") and not options["note"]:  # an excerpt might choose another target
        options["part"] = _PARTS_BY_TARGET.get(analysis.target)
    options = {key: value for key, value in options.items() if key in RECORDED_OPTIONS}
    return JobRecord(
        name=submission.source["name"],
        sample_rate=sample_rate,
        frame_count=submission.time_map.frame_count,
        channel_count=count_channels(submission.source["spans"][0]),
        stem_names=list(job.stems),
        options=dict(Request.from_options(job.method, job.input, options).to_options()),
    )


def build_markers(
    analysis: LeadAnalysis, time_map: TimeMap, track_name: str, choices: Choices
) -> list[Marker]:
    """Return the markers that `choices` request for `analysis` of `track_name`, mapped through `time_map`."""
    to_project_time, markers = time_map.to_project_time, []
    if choices.get("export-lyrics"):
        markers += [
            Marker(to_project_time(word.start), to_project_time(word.end), ALIGNED_MARKER_PREFIX + word.text)
            for word in analysis.lyrics
            if word.text != WORDLESS
        ]
    if choices.get("mark-uncertain"):
        markers += [
            Marker(start, end, UNCERTAIN_MARKER_PREFIX + track_name)
            for span in analysis.low_confidence_spans
            for start, end in time_map.to_project_spans(span.start, span.end)
        ]
    return markers


def _read_exported_melodies(paths: Sequence[Path]) -> list[Guide]:
    try:
        return [
            part for path in paths if path.name == "melody.mid" for part in read_parts(path) if part.notes
        ]
    except UnchoirError:  # the reader rejects the empty melody of a silent lead
        return []
