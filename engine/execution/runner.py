"""Runs one request: the first pass, the streamed separation, and the commit of its output."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.source import Source
from unchoir.engine.errors import Cancelled, UnchoirError
from unchoir.engine.execution.fingerprint import compute_fingerprint
from unchoir.engine.execution.manifest import read_manifest, write_manifest
from unchoir.engine.execution.output import commit_output, create_staging_directory, get_result_directory_name
from unchoir.engine.execution.rendering import separate_to_arrays, separate_to_files
from unchoir.engine.filesystem import write_new_file
from unchoir.engine.inference.registry import check_catalogue_vocal_model
from unchoir.engine.jobs.analysis import serialize_analysis
from unchoir.engine.jobs.events import ArrayResult, CancellationToken, EventCallback, Notice, Progress, Result
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.base import Separator

_FIRST_PASS_FRACTION = 0.3
_PROGRESS_INTERVAL_SECONDS = 0.05


def run_request(
    request: Request,
    on_event: EventCallback | None = None,
    cancel: CancellationToken | None = None,
    thread_count: int | None = None,
    directory_name: str | None = None,
    *,
    with_analysis: bool = True,
    with_digests: bool = True,
) -> Result:
    """Separate the input of `request` into a new directory. On an `UnchoirError`, no output remains.

    `on_event`, `cancel` and `thread_count` are as for `JobReporter`. If `directory_name` contains this
    job's result, that result is returned. `with_analysis` can double the time for a short input.
    `with_digests` reads every input file in full, so that the result stays valid in a copy of the files.
    """
    reporter = JobReporter(on_event, cancel, thread_count)
    output_directory = request.output.absolute()
    fingerprint = compute_fingerprint(request)
    with (
        _translate_errors(request),
        open_audio(
            request.input, reporter.raise_if_cancelled, use_cache=request.duration is not None
        ) as source,
        create_staging_directory(output_directory) as staged_directory,
    ):
        if request.plot:
            request.plot.parent.mkdir(parents=True, exist_ok=True)
        separator = _create_separator(source, request, reporter)
        result = separate_to_files(source, request, separator, reporter, staged_directory)
        extra_files = separator.build_extra_files()
        analysis = serialize_analysis(separator.get_analysis()) if with_analysis else {}
        _report_input_warnings(source, reporter)
        input_digests = fingerprint.compute_digests() if with_digests else None
        if compute_fingerprint(request) != fingerprint:  # the digests are not of the files that were used
            input_digests = None
        reporter.raise_if_cancelled()
        existing = read_manifest(output_directory / directory_name) if directory_name else None
        if existing and existing.is_valid_for(fingerprint):
            return existing.result
        external_files = []
        for name, content in extra_files.items():
            if isinstance(name, Path):
                external_files.append(write_new_file(name.absolute(), content))
            else:
                result.files.append(write_new_file(staged_directory / name, content))
        result = replace(result, notices=reporter.notices, warnings=reporter.warnings)
        write_manifest(staged_directory, fingerprint, input_digests, result)
        directory = commit_output(
            staged_directory, output_directory, directory_name or get_result_directory_name(request.input)
        )
    reporter.report_completion()
    stems = {name: directory / path.name for name, path in result.stems.items()}
    files = [directory / path.name for path in result.files] + external_files
    return replace(result, stems=stems, files=files, analysis=analysis)


def analyse_request(
    request: Request,
    on_event: EventCallback | None = None,
    cancel: CancellationToken | None = None,
    thread_count: int | None = None,
) -> Result:
    """Run only the first pass of `request`, and write no files. Other parameters are as for `run_request`."""
    reporter = JobReporter(on_event, cancel, thread_count, first_pass_fraction=1.0)
    with (
        _translate_errors(request),
        open_audio(request.input, reporter.raise_if_cancelled, use_cache=True) as source,
    ):
        analysis = serialize_analysis(_create_separator(source, request, reporter).get_analysis())
        _report_input_warnings(source, reporter)
    reporter.report_completion()
    return Result(
        notices=reporter.notices,
        warnings=reporter.warnings,
        analysis=analysis,
        seconds=source.duration_seconds,
    )


def run_in_memory(
    source: Source,
    request: Request,
    on_event: EventCallback | None = None,
    cancel: CancellationToken | None = None,
    thread_count: int | None = None,
) -> ArrayResult:
    """Separate `source`, in place of the input of `request`, into arrays. Otherwise like `run_request`."""
    reporter = JobReporter(on_event, cancel, thread_count)
    separator = _create_separator(source, request, reporter)
    stems, mixes = separate_to_arrays(source, request, separator, reporter)
    files = {os.fspath(path): content for path, content in separator.build_extra_files().items()}
    _report_input_warnings(source, reporter)
    reporter.report_completion()
    return ArrayResult(
        stems,
        mixes,
        files,
        reporter.notices,
        serialize_analysis(separator.get_analysis()),
        reporter.warnings,
    )


class JobReporter:
    """Converts a method's reports into events, and cancellation into `Cancelled`."""

    def __init__(
        self,
        on_event: EventCallback | None = None,
        cancel: CancellationToken | None = None,
        thread_count: int | None = None,
        first_pass_fraction: float = _FIRST_PASS_FRACTION,
    ) -> None:
        """Send events to `on_event`, poll `cancel`, and allow `thread_count` threads (None: one per core).

        The first pass counts as `first_pass_fraction` of the job's progress.
        """
        self.thread_count = thread_count or os.process_cpu_count() or 1
        self.notices: list[str] = []
        self.warnings: list[str] = []
        self._on_event: EventCallback = on_event or (lambda _: None)
        self._cancel = cancel
        self._first_pass_fraction = first_pass_fraction
        self._first_pass_end: float | None = None
        self._fraction = self._last_event_time = 0.0

    def raise_if_cancelled(self) -> None:
        """Raise `Cancelled` if the job is cancelled."""
        if self._cancel and self._cancel.is_set():
            raise Cancelled

    def report_notice(self, text: str, warning: bool = False) -> None:
        """Record and emit the notice `text`, as a warning if `warning`."""
        self.notices.append(text)
        if warning:
            self.warnings.append(text)
        self._on_event(Notice(text, warning))

    def report_progress(self, fraction: float) -> None:
        """Report the completed `fraction` of the first pass."""
        self._update_progress(fraction * self._first_pass_fraction if self._first_pass_end is None else 0.0)

    def report_separation_progress(self, fraction: float) -> None:
        """Report the completed `fraction` of the second pass, which covers the remaining progress range."""
        if self._first_pass_end is None:
            self._first_pass_end = self._fraction
        self._update_progress(self._first_pass_end + fraction * (1 - self._first_pass_end))

    def report_completion(self) -> None:
        """Emit the final progress event."""
        self._on_event(Progress(1.0))

    def _update_progress(self, fraction: float) -> None:
        self.raise_if_cancelled()
        if self._fraction < fraction < 1:
            self._fraction = fraction
            if (now := time.monotonic()) - self._last_event_time >= _PROGRESS_INTERVAL_SECONDS:
                self._last_event_time = now
                self._on_event(Progress(fraction))


def _create_separator(source: Source, request: Request, reporter: JobReporter) -> Separator:
    if not request.get_frame_range(source.sample_rate, source.frame_count):
        raise UnchoirError(
            f"{source.name}: start and duration select nothing of its {source.duration_seconds:.2f} s"
        )
    reporter.raise_if_cancelled()
    if request.after:
        check_catalogue_vocal_model(request.after)
    separator: Separator = import_module(METHODS[request.method].module).create_separator(
        source, request, reporter
    )
    return separator


def _report_input_warnings(source: Source, reporter: JobReporter) -> None:
    for warning in source.warnings:
        reporter.report_notice(warning, warning=True)


@contextmanager
def _translate_errors(request: Request) -> Iterator[None]:
    """Convert system errors. The reader and the methods convert their own, so an OSError is a write error."""
    try:
        yield
    except MemoryError:
        raise UnchoirError(f"{request.input}: there is not enough memory to separate it") from None
    except OSError as error:
        path = error.filename if error.filename and ".unchoir-" not in str(error.filename) else request.output
        cause = "a file of that name already exists" if isinstance(error, FileExistsError) else error.strerror
        raise UnchoirError(f"{request.input}: cannot write to {path}: {cause or error}") from error
