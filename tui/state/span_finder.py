"""Finds the low-confidence spans of a whole recording, of which a preview knows only its own."""

from dataclasses import replace
from typing import cast

from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.analysis import LeadAnalysis, TimeSpan, parse_analysis
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import Job, State
from unchoir.engine.osc.client import EngineConnectionError
from unchoir.tui.state.background import run_in_thread
from unchoir.tui.state.engine_connection import EngineConnection
from unchoir.tui.state.preview import remove_output_options
from unchoir.tui.state.ui_protocol import UserInterface


class SpanFinder:
    """Caches the spans of the latest request, which stay valid when its corrections change."""

    def __init__(self, connection: EngineConnection, ui: UserInterface) -> None:
        self.progress = 0.0
        self._connection, self._ui = connection, ui
        self._request: Request | None = None
        self._spans: tuple[TimeSpan, ...] | None = None
        self._job_id = ""
        connection.job_listeners.append(self._handle_job_update)

    @property
    def is_busy(self) -> bool:
        return bool(self._job_id)

    def set_request(self, request: Request, job: Job | None) -> tuple[TimeSpan, ...] | None:
        """Select `request`, and return its spans if they are cached or its finished `job` has them."""
        if (request := replace(remove_output_options(request), follow=())) != self._request:
            self.discard_spans()
            self._request = request
        if self._spans is None and job and job.analysis:
            self._spans = _parse_spans(job)
        return self._spans

    async def find_spans(self) -> tuple[TimeSpan, ...] | None:
        """Return the spans of the selected request, analysing it if needed. None if that was cancelled."""
        if self._spans is None and self._request and not self._job_id:
            if (client := self._connection.client) is None:
                raise EngineConnectionError("the engine is not running")
            handle = client.analyse(self._request)
            self._job_id, self.progress = handle.job.id, 0.0
            self._ui.request_refresh()
            job = await run_in_thread(handle.wait)
            if job.id != self._job_id:
                return None
            self._job_id = ""
            self._ui.request_refresh()
            if job.state is not State.DONE:
                raise UnchoirError(job.reason)
            self._spans = _parse_spans(job)
        return self._spans

    def discard_spans(self) -> None:
        """Empty the cache, and cancel the analysis."""
        self.cancel_analysis()
        self._spans = None

    def cancel_analysis(self) -> None:
        """Cancel the running analysis, if any. Previews wait for it, since they share its worker."""
        if self._job_id:
            self._connection.cancel_job(self._job_id)
        self._job_id = ""

    def _handle_job_update(self, job: Job) -> None:
        if job.id == self._job_id:
            self.progress = job.progress
            self._ui.request_refresh()


def _parse_spans(job: Job) -> tuple[TimeSpan, ...]:
    return cast("LeadAnalysis", parse_analysis(job.method, job.analysis)).low_confidence_spans
