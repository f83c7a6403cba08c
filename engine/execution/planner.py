"""Planning a batch: which requests already have results, and where each of the others is written."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from unchoir.engine.errors import UnchoirError
from unchoir.engine.execution.manifest import ResultIndex
from unchoir.engine.execution.output import get_result_directory_name
from unchoir.engine.filesystem import generate_numbered_names
from unchoir.engine.jobs.events import CancellationToken, Event, EventCallback, Result
from unchoir.engine.jobs.request import Request


@dataclass(frozen=True)
class Task:
    request: Request
    directory_name: str | None = None
    """If set, running the task twice gives one result directory."""


type TaskUpdate = tuple[Task, Event | Result | UnchoirError]
"""The last update of a task is its result or its error."""


def plan_tasks(requests: Sequence[Request]) -> tuple[list[tuple[Request, Result]], list[Task]]:
    """Return the `requests` that have a stored result, and a task for each other one, without duplicates.

    Directories are named here, so which `01.wav` gets `01 (2)` depends on request order, not on timing.
    """
    index = ResultIndex()
    completed, tasks = [], []
    seen_jobs: set[tuple[Path, str]] = set()
    candidates: dict[tuple[Path, str], Iterator[str]] = {}
    reserved: set[tuple[Path, str]] = set()
    for request in requests:
        fingerprint, directory = index.compute_fingerprint(request), request.output
        if (directory, fingerprint.exact) in seen_jobs:
            continue
        seen_jobs.add((directory, fingerprint.exact))
        if result := index.find_result(request, fingerprint):
            completed.append((request, result))
            continue
        base_name = get_result_directory_name(request.input)
        name = next(
            name
            for name in candidates.setdefault((directory, base_name), generate_numbered_names(base_name))
            if (directory, name.casefold()) not in reserved and not os.path.lexists(directory / name)
        )
        reserved.add((directory, name.casefold()))
        tasks.append(Task(request, name))
    return completed, tasks


def run_task(
    task: Task,
    on_event: EventCallback | None = None,
    cancel: CancellationToken | None = None,
    thread_count: int | None = 1,
) -> Result:
    """Run `task` in this process with `thread_count` threads, or one per core for None."""
    from unchoir.engine.execution.runner import run_request

    return run_request(
        task.request,
        on_event,
        cancel,
        thread_count,
        task.directory_name,
        with_analysis=task.request.method == "lead",  # its separation pass yields the analysis anyway
    )
