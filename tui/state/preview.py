"""The preview: an excerpt of the current row, separated again whenever its options change."""

import shutil
import tempfile
import uuid
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Event

import numpy as np

from unchoir.engine.audio.waveform import Excerpt, PeakEnvelope, Track, read_envelope, read_excerpt
from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.analysis import Analysis, DasssAnalysis, parse_analysis
from unchoir.engine.jobs.request import OPTIONS, Request
from unchoir.engine.jobs.status import Job, State
from unchoir.engine.osc.client import JobHandle
from unchoir.tui.state.background import run_in_thread
from unchoir.tui.state.engine_connection import EngineConnection
from unchoir.tui.state.ui_protocol import UserInterface

PREVIEW_SECONDS = 10.0
_ONSET_LEVEL = 0.1
_MAX_CACHED_PREVIEWS = 3
_OUTPUT_OPTION_KEYS = (
    *("format", "plot", "karaoke", "export-melody", "export-lyrics"),
    *("practice", "practice-mix", "practice-speed"),
)


@dataclass(frozen=True, eq=False)
class Preview:
    request: Request
    job: Job
    excerpt: Excerpt
    stems: list[Track]

    @cached_property
    def analysis(self) -> Analysis | None:
        return parse_analysis(self.request.method, self.job.analysis) if self.job.analysis else None

    @cached_property
    def energy_fractions(self) -> list[float]:
        """One per stem: over the whole input if the analysis has them, else over the excerpt."""
        if isinstance(self.analysis, DasssAnalysis) and self.analysis.energy_fractions:
            return list(self.analysis.energy_fractions.values())
        energies = np.array([np.vdot(stem.samples, stem.samples) for stem in self.stems], float)
        return list(energies / (energies.sum() or 1))


def remove_output_options(request: Request) -> Request:
    """Return `request` without the options that only choose the format, or add files besides the stems."""
    defaults = {(option := OPTIONS[key]).field: option.default for key in _OUTPUT_OPTION_KEYS}
    return replace(request, **defaults)


class Previewer:
    def __init__(self, connection: EngineConnection, ui: UserInterface) -> None:
        self.current: Preview | None = None
        """For the requested input and method. While `is_busy`, its other options may be outdated."""
        self.envelope: PeakEnvelope | None = None
        self.error, self.progress = "", 0.0
        self._connection, self._ui = connection, ui
        self._request: Request | None = None
        self._submitted_request: Request | None = None
        self._start_times: dict[Path, float] = {}
        self._job_id = ""
        self._job_handle: JobHandle | None = None
        self._cached_previews: deque[Preview] = deque(maxlen=_MAX_CACHED_PREVIEWS)
        """The latest previews, so that an undo or an A/B comparison needs no job."""
        self._directory = tempfile.TemporaryDirectory(prefix="unchoir-preview-", ignore_cleanup_errors=True)
        connection.job_listeners.append(self._handle_job_update)
        connection.connect_listeners.append(self.reload_input)

    @property
    def is_busy(self) -> bool:
        return not self.error and (self.current is None or self.current.request != self._submitted_request)

    @property
    def window(self) -> tuple[float, float]:
        """The start and end of the excerpt, in seconds of the input."""
        if self._request is None or self.envelope is None:
            return 0, PREVIEW_SECONDS
        start = self._start_times[self._request.input]
        return start, min(start + PREVIEW_SECONDS, self.envelope.duration_seconds)

    def set_request(self, request: Request) -> None:
        """Preview `request`, unless it is already the previewed one."""
        previous, self._request = self._request, request
        if previous is None or previous.input != request.input:
            self.reload_input()
        elif request != previous:
            if previous.method != request.method:
                self.current = None
            self._submit_job()

    def make_job_waiter(self) -> Callable[[], Awaitable[Job | None]]:
        """Return a function that waits for the finished job of the preview that is requested now.

        If a later request cancels the preview, a new job analyses the excerpt. None if the engine is absent.
        """
        request, handle, preview = self._submitted_request, self._job_handle, self.current

        async def wait_for_job() -> Job | None:
            if preview and preview.request == request:
                return preview.job
            job = await run_in_thread(handle.wait) if handle else None
            if job and job.state is State.CANCELLED and request and (client := self._connection.client):
                return await run_in_thread(client.analyse(request).wait)
            return job

        return wait_for_job

    def move_window(self, start: float) -> None:
        """Preview the excerpt from `start` seconds, clamped to the input."""
        if self._request and self.envelope:
            max_start = self.envelope.duration_seconds - PREVIEW_SECONDS
            self._start_times[self._request.input] = round(max(0, min(start, max_start)), 3)
            self._submit_job()

    def reload_input(self) -> None:
        """Discard the preview, and compute it again from the files."""
        self._cancel_job()
        self.current, self.envelope, self.error, self._submitted_request = None, None, "", None
        self._cached_previews.clear()
        if self._request:
            self._ui.start_task(self._load_envelope, self._request, group="envelope")

    def close(self) -> None:
        """Cancel the preview job, and delete the temporary directory."""
        self._cancel_job()
        self._directory.cleanup()

    async def _load_envelope(self, request: Request) -> None:
        cancel = Event()
        try:
            self.envelope = envelope = await run_in_thread(read_envelope, request.input, cancel)
        except UnchoirError as error:
            self.error = str(error)
        else:
            onset = int(
                np.argmax(envelope.peaks > _ONSET_LEVEL) / len(envelope.peaks) * envelope.duration_seconds
            )
            self.move_window(self._start_times.get(request.input, request.start or onset))
        finally:
            cancel.set()  # stops the thread if this task was cancelled for another row
        self._ui.request_refresh()

    def _submit_job(self) -> None:
        if self._request is None or self.envelope is None or (client := self._connection.client) is None:
            return
        request = replace(
            remove_output_options(self._request),
            start=self.window[0],
            duration=PREVIEW_SECONDS,
            output=Path(self._directory.name),
        )
        if request == self._submitted_request:
            return
        self._cancel_job()
        self._submitted_request, self.error, self.progress = request, "", 0
        if cached := next((preview for preview in self._cached_previews if preview.request == request), None):
            self._cached_previews.remove(cached)
            self._show_preview(cached)
        else:
            self._job_id = uuid.uuid4().hex
            try:
                self._job_handle = client.preview(request, self._job_id)
            except UnchoirError as error:
                self.error = str(error)
        self._ui.request_refresh()

    def _show_preview(self, preview: Preview) -> None:
        self.current = preview
        self._cached_previews.append(preview)

    def _cancel_job(self) -> None:
        if self._job_id:
            self._connection.cancel_job(self._job_id)
        self._job_id, self._job_handle = "", None

    def _handle_job_update(self, job: Job) -> None:
        if job.id == self._job_id and self._submitted_request:
            self.progress, self.error = job.progress, job.reason
            if job.state is State.DONE:
                self._ui.start_task(self._load_preview, self._submitted_request, job)
            if job.finished or self.current is None:
                self._ui.request_refresh()
        elif all(path.is_relative_to(self._directory.name) for path in job.stems.values()):
            _delete_stems(job)  # it finished before the cancellation arrived

    async def _load_preview(self, request: Request, job: Job) -> None:
        excerpt = (
            self.current.excerpt if self.current and self.current.request.start == request.start else None
        )
        try:
            preview = await run_in_thread(_read_preview, request, job, excerpt)
        except UnchoirError as error:
            self.error = str(error) if job.id == self._job_id else self.error
        else:
            if job.id == self._job_id:
                self._show_preview(preview)
        self._ui.request_refresh()


def _read_preview(request: Request, job: Job, cached_excerpt: Excerpt | None) -> Preview:
    try:
        excerpt = cached_excerpt or read_excerpt(request.input, request.start, PREVIEW_SECONDS)
        return Preview(request, job, excerpt, [excerpt.read_track(*stem) for stem in job.stems.items()])
    finally:
        _delete_stems(job)


def _delete_stems(job: Job) -> None:
    for directory in {path.parent for path in job.stems.values()} if job.finished else ():
        shutil.rmtree(directory, ignore_errors=True)
