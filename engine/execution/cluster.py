"""Runs a batch on a Dask cluster whose workers see the same directories at the same paths."""

import logging
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from typing import Any

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.execution.allocator import tune_allocator
from unchoir.engine.execution.output import remove_stale_staging_directories
from unchoir.engine.execution.planner import Task, TaskUpdate, run_task
from unchoir.engine.jobs.events import Notice, Result

_CONNECT_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.05
_WORKER_CHECK_SECONDS = 1.0


def run_on_cluster(
    tasks: Sequence[Task], address: str, notify: Callable[[str], None]
) -> Generator[TaskUpdate]:
    """Run `tasks` on the cluster at `address`, and pass status messages to `notify`.

    Dask reassigns a dead worker's tasks. Closing the generator cancels those that have not started.
    """
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise UsageError("--cluster needs Dask: install unchoir with its cluster extra") from None
    with ExitStack() as stack:
        # Dask logs a traceback for each error that it also raises, which is reported here in one line.
        logging.disable(logging.ERROR)
        stack.callback(logging.disable, logging.NOTSET)
        try:
            client = stack.enter_context(
                Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            )
        except Exception as error:  # a wrong address, scheme or certificate each raises a different type
            raise UnchoirError(f"no Dask scheduler answers at {address}: {error}") from None
        monitor = _WorkerMonitor(client, address, notify)
        futures = {client.submit(_run_remote_task, task, pure=False): task for task in tasks}
        completed = as_completed(futures, loop=client.loop)
        while futures:
            while not completed.has_ready():
                monitor.check_workers()
                time.sleep(_POLL_SECONDS)
            future = next(completed)
            task = futures.pop(future)
            try:
                outcome = monitor.fetch_result(future)
            except CancelledError:
                raise UnchoirError(f"lost the scheduler at {address}; run again to do the rest") from None
            except KilledWorker:
                outcome = UnchoirError("it crashed every worker that ran it, or they ran out of memory")
            except Exception as error:
                outcome = UnchoirError(f"the cluster could not run it: {error!r}")
            future.release()  # otherwise Dask reruns the task if the worker that holds its result dies
            if isinstance(outcome, Result):
                yield from ((task, Notice(text, text in outcome.warnings)) for text in outcome.notices)
            yield task, outcome
    for output_directory in {task.request.output for task in tasks}:
        remove_stale_staging_directories(output_directory)


class _WorkerMonitor:
    """Calls `notify` each time the scheduler of `client` is found to have no workers left."""

    def __init__(self, client: Any, address: str, notify: Callable[[str], None]) -> None:
        self._client, self._address, self._notify = client, address, notify
        self._has_workers = bool(client.nthreads())
        self._last_check_time = time.monotonic()
        if not self._has_workers:
            notify(f"waiting for a worker to join {address}")

    def check_workers(self) -> None:
        """Query the scheduler, at most once per `_WORKER_CHECK_SECONDS`."""
        if time.monotonic() - self._last_check_time < _WORKER_CHECK_SECONDS:
            return
        self._last_check_time = time.monotonic()
        with suppress(Exception):  # a lost scheduler also cancels the futures, which reports it
            had_workers, self._has_workers = self._has_workers, bool(self._client.nthreads())
            if had_workers and not self._has_workers:
                self._notify(f"all workers have left; waiting for a worker to join {self._address}")

    def fetch_result(self, future: Any) -> Result | UnchoirError:
        """Return the result of `future`. If its worker has died since it finished, Dask runs it again."""
        while True:
            try:
                outcome: Result | UnchoirError = future.result(timeout=_WORKER_CHECK_SECONDS)
                return outcome
            except TimeoutError:
                if future.status == "error":  # the task itself raised it
                    raise
                self.check_workers()


def _run_remote_task(task: Task) -> Result | UnchoirError:
    """Return an `UnchoirError` as a value, because Dask logs a traceback for a raised one."""
    if not task.request.input.parent.exists():
        return UnchoirError(
            f"{task.request.input}: a worker cannot see its directory; share it at the same path"
        )
    tune_allocator()
    try:
        return run_task(task)
    except UnchoirError as error:
        return error
