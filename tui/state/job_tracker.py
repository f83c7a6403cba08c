"""Submits rows to the engine's queue, and tracks the status of every job on the engine.

The engine decides when a job runs. If a queued row is edited, moved or removed, its job is withdrawn
(cancelled without showing that) and submitted again, so that the engine's queue matches the table.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from unchoir.engine.errors import Cancelled, FailureCode, UnchoirError
from unchoir.engine.execution.manifest import ResultIndex
from unchoir.engine.jobs.status import MAX_UNFINISHED_JOBS, Job, Kind, State
from unchoir.engine.osc.client import EngineConnectionError
from unchoir.tui.state.background import iterate_cooperatively, run_in_thread
from unchoir.tui.state.engine_connection import EngineConnection
from unchoir.tui.state.rows import JOB_ID_PREFIX, Row
from unchoir.tui.state.ui_protocol import UserInterface

_MAX_SUBMITTED_JOBS = MAX_UNFINISHED_JOBS - 100
"""Leaves capacity in the engine's queue for previews and other clients."""
_MAX_RESTARTS = 2
"""Per job, in case that job is what crashes the engine."""
_MAX_EXTERNAL_JOBS = 1000
_MAX_RETAINED_ANALYSES = 100
"""The analysis of a song has about 100 kB. An older job loses its own, to bound the memory."""
_MIN_ESTIMATE_SECONDS = 0.5
_SYNC_INTERVAL_SECONDS = 0.25


class JobTracker:
    def __init__(
        self, connection: EngineConnection, ui: UserInterface, get_rows: Callable[[], Sequence[Row]]
    ) -> None:
        self._connection, self._ui, self._get_rows = connection, ui, get_rows
        self._jobs: dict[str, Job] = {}
        self._requested_keys: set[int] = set()
        """The rows that the user asked to run, until their job starts."""
        self._submitted_ids: set[str] = set()
        """This client's unfinished jobs."""
        self._queued_ids: dict[str, None] = {}
        """The submitted jobs of requested rows, in the order of the engine's queue."""
        self._withdrawn_ids: set[str] = set()
        self._external_ids: dict[str, None] = {}
        """The jobs that are listed below the table unless a row has their id."""
        self._restart_counts: Counter[str] = Counter()
        self._first_progress: dict[str, tuple[float, float]] = {}
        """The time and the progress at which each running job was first reported."""
        self._analysed_ids: deque[str] = deque()
        self._sync_lock = asyncio.Lock()
        connection.job_listeners.append(self._handle_job_update)

    def get_job(self, row: Row) -> Job | None:
        """Return the job for the current options of `row`."""
        return _make_job(row) if row.key in self._requested_keys else self._jobs.get(row.job_id)

    def get_state(self, row: Row) -> State | None:
        """Return the state of the job of `row`, or None if it has none."""
        if row.key in self._requested_keys:
            return State.QUEUED
        job = self._jobs.get(row.job_id) if self._jobs else None  # the first access to job_id is slow
        return job.state if job else None

    def list_external_jobs(self) -> list[Job]:
        """Return the jobs without a row: those of other clients, and of rows edited or removed since."""
        row_job_ids = {row.job_id for row in self._get_rows()} if self._external_ids else set()
        return [self._jobs[job_id] for job_id in self._external_ids if job_id not in row_job_ids]

    def count_unfinished(self) -> int:
        """Count the unfinished jobs that this client started."""
        requested_count = sum(row.key in self._requested_keys for row in self._get_rows())
        return requested_count + len(self._submitted_ids) - len(self._queued_ids) - len(self._withdrawn_ids)

    def estimate_remaining_seconds(self, job: Job) -> float | None:
        """Extrapolate the progress of the running `job`. Returns None until there is enough of it."""
        start_time, start_progress = self._first_progress.get(job.id, (0, 1))
        elapsed_seconds = time.monotonic() - start_time
        if job.progress <= start_progress or elapsed_seconds < _MIN_ESTIMATE_SECONDS:
            return None
        return elapsed_seconds * (1 - job.progress) / (job.progress - start_progress)

    async def load_results(self, rows: Sequence[Row]) -> None:
        """Find out from the output directories which of `rows` are done, as `unchoir run` does."""
        for job_id, job in (await run_in_thread(find_completed_jobs, rows)).items():
            existing = self._jobs.get(job_id)
            if job and (existing is None or existing.finished):
                self._jobs[job_id] = job
            elif existing and existing.state is State.DONE:
                del self._jobs[job_id]
        self._ui.request_refresh()

    async def run_pending_rows(self, rows: Sequence[Row]) -> int:
        """Submit those of `rows` that are not done, and return their count."""
        await self.load_results(rows)
        return self.run_rows(row for row in rows if self.get_state(row) is not State.DONE)

    def run_rows(self, rows: Iterable[Row]) -> int:
        """Submit the valid `rows` that are neither queued nor running, and return their count."""
        active_states = (State.QUEUED, State.RUNNING)
        keys = {row.key for row in rows if row.request and self.get_state(row) not in active_states}
        self._requested_keys |= keys
        self._restart_counts.clear()
        self._ui.start_task(self._sync_queue, _MAX_SUBMITTED_JOBS)
        self._ui.request_refresh()
        return len(keys)

    def cancel_jobs(self, rows: Iterable[Row], external_jobs: Iterable[Job] = ()) -> None:
        """Cancel the jobs of `rows`, and `external_jobs`."""
        job_ids = [job.id for job in external_jobs]
        for row in rows:
            job_ids.append(row.job_id)
            if row.key in self._requested_keys:
                self._requested_keys.remove(row.key)
                self._jobs.setdefault(row.job_id, _make_job(row).with_failure(Cancelled()))
        for job_id in reversed(dict.fromkeys(job_ids)):  # last first, or each would start as one stops
            self._queued_ids.pop(job_id, None)
            self._withdrawn_ids.discard(job_id)
            if job_id in self._jobs and not self._jobs[job_id].finished:
                self._connection.cancel_job(job_id)
        self._ui.request_refresh()

    def cancel_own_jobs(self) -> None:
        """Cancel the job of every row, and every other job that this client submitted."""
        self.cancel_jobs(
            self._get_rows(), [job for job in self._jobs.values() if job.id in self._submitted_ids]
        )

    async def detach_jobs(self) -> None:
        """Leave the job of every requested row in the engine's queue, independent of the table."""
        if self.count_unfinished() > MAX_UNFINISHED_JOBS:
            raise UnchoirError(
                f"the engine queues {MAX_UNFINISHED_JOBS:,} jobs at most; stay, or cancel some"
            )
        is_synced = False
        while not is_synced:
            if (client := self._connection.client) is None:
                raise EngineConnectionError("the engine is not running, so it cannot finish the jobs")
            is_synced = await self._sync_queue(MAX_UNFINISHED_JOBS)
            await run_in_thread(client.get_status)  # the reply follows those to the cancellations
        self._external_ids |= self._queued_ids
        self._requested_keys.clear()
        self._queued_ids.clear()

    async def watch_rows(self) -> None:
        """Apply changes of the requested rows to the engine's queue, until cancelled."""
        while True:
            await asyncio.sleep(_SYNC_INTERVAL_SECONDS)
            if self._requested_keys or self._queued_ids:
                await self._sync_queue(_MAX_SUBMITTED_JOBS)

    async def _sync_queue(self, max_job_count: int) -> bool:
        """Submit up to `max_job_count` requested rows in table order. Returns whether none is left."""
        async with self._sync_lock:
            active_ids = self._submitted_ids.difference(self._queued_ids, self._withdrawn_ids)
            active_ids.update(self._external_ids)  # also jobs that outlived an earlier connection
            rows = [row for row in self._get_rows() if row.key in self._requested_keys]
            rows = [row for row in rows if row.request and row.job_id not in active_ids]
            self._requested_keys = {row.key for row in rows}
            expected = {row.job_id: row for row in rows}
            queue = iter(self._queued_ids)  # `in` consumes it, so this finds a subsequence
            ordered_ids = set(takewhile(lambda job_id: job_id in queue, expected))
            for job_id in [job_id for job_id in reversed(self._queued_ids) if job_id not in ordered_ids]:
                del self._queued_ids[job_id]
                self._withdrawn_ids.add(job_id)
                self._connection.cancel_job(job_id)
            async for row in iterate_cooperatively(list(expected.values())[len(ordered_ids) :]):
                if len(self._submitted_ids) >= max_job_count or not self._submit_row(row):
                    return False
            return True

    def _submit_row(self, row: Row) -> bool:
        """Returns False if `row` must be retried: there is no engine, or its withdrawn job has not ended."""
        if (client := self._connection.client) is None or row.job_id in self._submitted_ids:
            return False
        try:
            if row.request and row.key in self._requested_keys:
                self._jobs[row.job_id] = client.separate(row.request, row.job_id).job
                self._submitted_ids.add(row.job_id)
                self._queued_ids[row.job_id] = None
        except EngineConnectionError:
            return False
        except UnchoirError as error:
            self._handle_job_update(self._jobs.setdefault(row.job_id, _make_job(row)).with_failure(error))
            self._requested_keys.remove(row.key)
        return True

    def _handle_job_update(self, job: Job) -> None:
        is_tui_job = job.id.startswith(JOB_ID_PREFIX)
        if job.kind is not Kind.SEPARATE or (is_tui_job and job.finished and job.id not in self._jobs):
            return  # for a job that ended before the connection, the output directory is authoritative
        self._jobs[job.id] = job
        if job.id in self._queued_ids or job.id in self._withdrawn_ids:
            self._update_request(job)
        elif job.failure_code is FailureCode.ENGINE_LOST and self._restart_counts[job.id] < _MAX_RESTARTS:
            self._restart_counts[job.id] += 1
            self._requested_keys |= self._find_row_keys(job.id)
        if job.id not in self._queued_ids and job.id not in self._withdrawn_ids:
            self._external_ids[job.id] = None
        if job.state is State.RUNNING:
            self._first_progress.setdefault(job.id, (time.monotonic(), job.progress))
        elif job.finished:
            self._first_progress.pop(job.id, None)
            self._submitted_ids.discard(job.id)
            self._limit_analyses(job)
            if is_tui_job:
                del self._external_ids[job.id]
            elif len(self._external_ids) > _MAX_EXTERNAL_JOBS:
                oldest_id = next(job_id for job_id in self._external_ids if self._jobs[job_id].finished)
                del self._external_ids[oldest_id], self._jobs[oldest_id]
        self._ui.request_refresh()

    def _limit_analyses(self, finished_job: Job) -> None:
        if finished_job.analysis_json:
            self._analysed_ids.append(finished_job.id)
        if len(self._analysed_ids) > _MAX_RETAINED_ANALYSES and (
            job := self._jobs.get(self._analysed_ids.popleft())
        ):
            self._jobs[job.id] = replace(job, analysis_json="")

    def _update_request(self, job: Job) -> None:
        """End the request of the queued or withdrawn `job` once it starts, unless it must be resubmitted."""
        is_withdrawn = job.id in self._withdrawn_ids
        if job.state is State.QUEUED or (is_withdrawn and not job.finished):
            return
        self._queued_ids.pop(job.id, None)
        self._withdrawn_ids.discard(job.id)
        if job.failure_code is FailureCode.ENGINE_LOST or (is_withdrawn and job.state is State.CANCELLED):
            del self._jobs[job.id]
        else:
            self._requested_keys -= self._find_row_keys(job.id)

    def _find_row_keys(self, job_id: str) -> set[int]:
        return {row.key for row in self._get_rows() if row.job_id == job_id}


def _make_job(row: Row) -> Job:
    return Job(row.job_id, Kind.SEPARATE, row.method, str(row.input))


def find_completed_jobs(rows: Sequence[Row]) -> dict[str, Job | None]:
    index = ResultIndex()
    jobs: dict[str, Job | None] = {row.job_id: None for row in rows}
    for row in rows:
        if row.request and (result := index.find_result(row.request)):
            job = replace(_make_job(row), state=State.DONE, progress=1.0, stems=result.stems)
            jobs[row.job_id] = replace(
                job, files=tuple(result.files), notices=tuple(result.notices), warnings=tuple(result.warnings)
            )
    return jobs
