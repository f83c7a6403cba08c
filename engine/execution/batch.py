"""A blocking interface to the scheduler, for programs without an event loop."""

import asyncio
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue

from unchoir.engine.errors import UnchoirError
from unchoir.engine.execution.planner import Task, TaskUpdate
from unchoir.engine.execution.scheduler import QueuedJob, Scheduler
from unchoir.engine.jobs.events import Event, EventCallback, Result
from unchoir.engine.jobs.status import Job, Kind

_POLL_SECONDS = 0.05
"""On Windows, Ctrl-C cannot interrupt a wait that has no timeout."""


def run_batch(tasks: Sequence[Task], core_count: int, worker_count: int) -> Generator[TaskUpdate]:
    """Run `tasks` in `worker_count` processes on `core_count` cores. Closing the generator cancels."""
    updates: SimpleQueue[TaskUpdate] = SimpleQueue()
    stop = threading.Event()

    def create_queued_job(index: int, task: Task) -> QueuedJob:
        def on_update(update: Event | Result | UnchoirError) -> None:
            updates.put((task, update))

        job = Job(str(index), Kind.SEPARATE, task.request.method, str(task.request.input))
        return QueuedJob(job, task.request, task.directory_name, on_update)

    async def schedule_tasks() -> None:
        scheduler = Scheduler(worker_count, core_count, lambda *_: None, background=False)
        # Memory-intensive tasks run one at a time, so they go last, where they block no other.
        for index, task in enumerate(sorted(tasks, key=lambda task: task.request.is_memory_intensive)):
            scheduler.add_job(create_queued_job(index, task))
        while not (scheduler.is_idle or stop.is_set()):
            await asyncio.sleep(_POLL_SECONDS)
        await scheduler.close()

    # The loop has its own thread, so that KeyboardInterrupt cannot leave the scheduler's state inconsistent.
    with ThreadPoolExecutor(1) as executor:
        try:
            scheduling = executor.submit(asyncio.run, schedule_tasks())
            while not (scheduling.done() and updates.empty()):
                try:
                    yield updates.get(timeout=_POLL_SECONDS)
                except Empty:
                    continue
            scheduling.result()
        finally:
            stop.set()


def wait_for_result(updates: Iterator[TaskUpdate], on_event: EventCallback) -> Result:
    """Pass `updates` to `on_event` until the next task finishes. Return its result, or raise its error."""
    while isinstance(update := next(updates)[1], Event):
        on_event(update)
    if isinstance(update, UnchoirError):
        raise update
    return update
