"""The job scheduler: queues, worker pools and the history of finished jobs.

All state belongs to one asyncio loop. Only `_run_on_worker` runs in threads, which wait for the workers.
"""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice

from unchoir.engine.errors import Cancelled, UnchoirError
from unchoir.engine.execution.output import remove_stale_staging_directories
from unchoir.engine.execution.planner import Task, run_task
from unchoir.engine.execution.worker import CANCEL_GRACE_SECONDS, Worker, WorkerCrashError
from unchoir.engine.jobs.events import Event, EventCallback, Notice, Result
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import MAX_UNFINISHED_JOBS, Job, Kind, State

MAX_HISTORY_JOBS = 2_000
MAX_HISTORY_ANALYSES = 20

_MAX_LOOKAHEAD = 50
"""The maximum number of blocked jobs that a later job may overtake."""
_CANCEL_TIMEOUT_SECONDS = CANCEL_GRACE_SECONDS + 0.2
_PREVIEW_GRACE_SECONDS = 20.0
"""Previews are cancelled frequently, and killing their worker would give the next one a cold start."""

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())  # tracebacks are printed only if the program configures logging


@dataclass(eq=False)
class QueuedJob:
    """An unfinished job. Several may share an id; they run one after another."""

    job: Job
    request: Request
    directory_name: str | None = None
    on_update: Callable[[Event | Result | UnchoirError], None] = lambda _: None
    """Receives each event of the job, then its result or error, all untruncated."""
    cancel: threading.Event = field(default_factory=threading.Event)


@dataclass
class _WorkerPool:
    """Workers and their FIFO queue."""

    workers: list[Worker]
    waiting: deque[QueuedJob] = field(default_factory=deque)


class Scheduler:
    def __init__(
        self,
        worker_count: int,
        core_count: int,
        on_change: Callable[[QueuedJob, Job | None], None],
        background: bool = True,
    ) -> None:
        """Run separations in `worker_count` processes on `core_count` cores, at low priority if `background`.

        `on_change` receives each job that changed, and its previous status (None for a new job).
        """
        self.worker_count = worker_count
        self._core_count = core_count
        self._on_change = on_change
        self._loop = asyncio.get_running_loop()
        self._batch_pool = _WorkerPool([Worker(background=background) for _ in range(worker_count)])
        self._interactive_pool = _WorkerPool([Worker(grace_seconds=_PREVIEW_GRACE_SECONDS)])
        self._executor = ThreadPoolExecutor(worker_count + 1)
        self._busy_workers: set[Worker] = set()
        self._unfinished: dict[str, list[QueuedJob]] = {}
        self._finished: dict[str, Job] = {}
        self._jobs_with_analysis: deque[Job] = deque()
        self.job_counts = dict.fromkeys((State.QUEUED, State.RUNNING), 0)

    @property
    def is_idle(self) -> bool:
        return not self._unfinished

    def get_queued_jobs(self, id: str) -> list[QueuedJob]:
        """Return the unfinished jobs with `id`, oldest first."""
        return list(self._unfinished.get(id, ()))

    def get_finished_job(self, id: str) -> Job | None:
        """Return the finished job with `id`, if it is still in the history."""
        return self._finished.get(id)

    def list_unfinished_jobs(self) -> list[Job]:
        """Return the status of every queued and running job."""
        return [queued_job.job for queued_jobs in self._unfinished.values() for queued_job in queued_jobs]

    def list_jobs(self) -> list[Job]:
        """Return the history, then the unfinished jobs."""
        return [*self._finished.values(), *self.list_unfinished_jobs()]

    def check_capacity(self) -> None:
        """Raise `UnchoirError` if the queue is full."""
        if sum(self.job_counts.values()) >= MAX_UNFINISHED_JOBS:
            raise UnchoirError(f"the queue is full, at {MAX_UNFINISHED_JOBS} jobs")

    def add_job(self, queued_job: QueuedJob) -> None:
        """Append `queued_job` to the queue of its worker pool."""
        self._finished.pop(queued_job.job.id, None)
        self._unfinished.setdefault(queued_job.job.id, []).append(queued_job)
        self.job_counts[State.QUEUED] += 1
        self._get_pool(queued_job).waiting.append(queued_job)
        self._on_change(queued_job, None)
        self._loop.call_soon(self._start_ready_jobs)  # deferred, so that jobs added together share the cores

    def cancel_job(self, queued_job: QueuedJob) -> None:
        """Cancel `queued_job`. A running job is reported as cancelled within `_CANCEL_TIMEOUT_SECONDS`."""
        queued_job.cancel.set()
        if queued_job.job.state is State.QUEUED:
            self._get_pool(queued_job).waiting.remove(queued_job)
            self._finish_job(queued_job, Cancelled())
            self._loop.call_soon(self._start_ready_jobs)
        else:
            self._loop.call_later(_CANCEL_TIMEOUT_SECONDS, self._finish_job, queued_job, Cancelled())

    def add_to_history(self, job: Job) -> None:
        """Add the finished `job` to the history, replacing any with the same id."""
        self._finished.pop(job.id, None)
        self._finished[job.id] = job
        if len(self._finished) > MAX_HISTORY_JOBS:
            del self._finished[next(iter(self._finished))]
        if job.analysis_json:
            self._jobs_with_analysis.append(job)
        if len(self._jobs_with_analysis) > MAX_HISTORY_ANALYSES:
            oldest = self._jobs_with_analysis.popleft()
            if self._finished.get(oldest.id) is not oldest:
                return
            if oldest.kind is Kind.SEPARATE:  # its stems are still of use
                self._finished[oldest.id] = replace(oldest, analysis_json="")
            else:
                del self._finished[oldest.id]

    async def close(self) -> None:
        """Cancel every job and terminate the workers."""
        for queued_job in [
            queued_job for queued_jobs in self._unfinished.values() for queued_job in queued_jobs
        ]:
            self.cancel_job(queued_job)
        while not self.is_idle:
            await asyncio.sleep(0.01)
        workers = self._batch_pool.workers + self._interactive_pool.workers
        for worker in workers:
            worker.kill()
        self._executor.shutdown()
        for worker in workers:
            worker.close()

    def _get_pool(self, queued_job: QueuedJob) -> _WorkerPool:
        return self._batch_pool if queued_job.job.kind is Kind.SEPARATE else self._interactive_pool

    def _start_ready_jobs(self) -> None:
        for pool in (self._interactive_pool, self._batch_pool):
            while ready := self._find_ready_job(pool):
                queued_job, worker = ready
                pool.waiting.remove(queued_job)
                active_count = 1 + len(pool.waiting) + len(self._busy_workers.intersection(pool.workers))
                concurrency = (
                    1 if queued_job.request.is_memory_intensive else min(active_count, len(pool.workers))
                )
                self._busy_workers.add(worker)
                self._update_job(queued_job, replace(queued_job.job, state=State.RUNNING))
                self._executor.submit(
                    self._run_on_worker, worker, queued_job, max(1, self._core_count // concurrency)
                )

    def _find_ready_job(self, pool: _WorkerPool) -> tuple[QueuedJob, Worker] | None:
        """Return the first job that can start, and the first idle worker, which is most likely warm."""
        idle_workers = [worker for worker in pool.workers if worker not in self._busy_workers]
        for queued_job in islice(pool.waiting, _MAX_LOOKAHEAD if idle_workers else 0):
            is_first_of_id = self._unfinished[queued_job.job.id][0] is queued_job
            if is_first_of_id and (
                idle_workers[0] is pool.workers[0] or not queued_job.request.is_memory_intensive
            ):
                return queued_job, idle_workers[0]
        return None

    def _run_on_worker(self, worker: Worker, queued_job: QueuedJob, thread_count: int) -> None:
        def on_event(event: Event) -> None:
            self._loop.call_soon_threadsafe(self._handle_event, queued_job, event)

        outcome: Result | UnchoirError
        argument = queued_job.job.kind, Task(queued_job.request, queued_job.directory_name), thread_count
        try:
            outcome = worker.run_task(_execute_job, argument, on_event, queued_job.cancel)
        except Exception as error:  # after any error, the job must finish and its worker be released
            outcome = error if isinstance(error, UnchoirError) else UnchoirError(str(error))
            if isinstance(error, WorkerCrashError):
                outcome = WorkerCrashError(f"{queued_job.job.input}: {error}")
            for traceback in getattr(error, "__notes__", ()):
                log.error("%s", traceback)
            remove_stale_staging_directories(queued_job.request.output)  # a crashed worker cannot clean up
        self._loop.call_soon_threadsafe(self._release_worker, worker, queued_job, outcome)

    def _handle_event(self, queued_job: QueuedJob, event: Event) -> None:
        job = queued_job.job
        if not job.finished:
            queued_job.on_update(event)
        if isinstance(event, Notice):
            self._update_job(queued_job, job.with_notice(event.text, event.warning))
        else:
            self._update_job(queued_job, replace(job, progress=float(event.fraction)))

    def _release_worker(self, worker: Worker, queued_job: QueuedJob, outcome: Result | UnchoirError) -> None:
        self._busy_workers.remove(worker)
        self._finish_job(queued_job, outcome)
        self._start_ready_jobs()

    def _finish_job(self, queued_job: QueuedJob, outcome: Result | UnchoirError) -> None:
        if queued_job.job.finished:
            return
        queued_job.on_update(outcome)
        if isinstance(outcome, UnchoirError):
            self._update_job(queued_job, queued_job.job.with_failure(outcome))
        else:
            self._update_job(queued_job, queued_job.job.with_result(outcome))

    def _update_job(self, queued_job: QueuedJob, job: Job) -> None:
        previous = queued_job.job
        if previous.finished:  # a late event from the worker of a cancelled job
            return
        queued_job.job = job
        self.job_counts[previous.state] -= 1
        if job.finished:
            self._unfinished[job.id].remove(queued_job)
            if not self._unfinished[job.id]:
                del self._unfinished[job.id]
            self.add_to_history(job)
        else:
            self.job_counts[job.state] += 1
        self._on_change(queued_job, previous)


def _execute_job(
    argument: tuple[Kind, Task, int], on_event: EventCallback, cancel: threading.Event
) -> Result:
    """The entry point in a worker. Only workers import NumPy and the methods."""
    from unchoir.engine.execution import runner

    kind, task, thread_count = argument
    if kind is Kind.ANALYSE:
        return runner.analyse_request(task.request, on_event, cancel, thread_count)
    if kind is Kind.PREVIEW:
        return runner.run_request(task.request, on_event, cancel, thread_count, with_digests=False)
    return run_task(task, on_event, cancel, thread_count)
