"""`unchoir run`: run the jobs of a session file."""

import argparse
import os
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from unchoir.cli.console import (
    ProgressBar,
    format_duration,
    format_notice,
    format_path,
    print_error,
    print_failure,
    print_result,
)
from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.execution.batch import run_batch
from unchoir.engine.execution.cluster import run_on_cluster
from unchoir.engine.execution.planner import Task, TaskUpdate, plan_tasks
from unchoir.engine.jobs.events import Notice, Progress
from unchoir.engine.jobs.inputs import expand_directories
from unchoir.engine.jobs.session import Session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("session", type=Path, metavar="SESSION.toml")
    target_group = parser.add_mutually_exclusive_group()
    target_group.add_argument(
        "--cores", type=int, metavar="N", help="use no more cores than this (default: all)"
    )
    target_group.add_argument(
        "--cluster", metavar="ADDRESS", help="run on the Dask scheduler at this address"
    )
    parser.add_argument("--dry-run", action="store_true", help="only list what is done and what would be run")
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each input")


def main(args: argparse.Namespace) -> int:
    """Run the session in `args`, and return the exit status."""
    if args.cores is not None and args.cores < 1:
        raise UsageError("--cores must be 1 or more")
    start_time = time.monotonic()
    requests, input_errors = expand_directories(Session.open(args.session).build_requests())
    for path, error in input_errors:
        print_failure(path, str(error), args.json)
    completed, tasks = plan_tasks(requests)
    for request, result in completed:
        for text in () if args.dry_run else result.warnings:
            print(format_notice(request.input.name, Notice(text, warning=True)), file=sys.stderr)
        print_result(request.input, result, args.json, "already done")
    if args.dry_run:
        for task in tasks:
            directory = task.request.output / str(task.directory_name)
            print(f"{format_path(task.request.input)}: to do, into {format_path(directory)}", file=sys.stderr)
        return 1 if input_errors else 0
    if args.cluster and tasks:
        updates = run_on_cluster(tasks, args.cluster, print_error)
    else:
        core_count = args.cores or os.process_cpu_count() or 1
        updates = run_batch(tasks, core_count, worker_count=min(core_count, len(tasks)))
    with closing(updates):
        failure_count = _print_updates(updates, len(tasks), args.json)
    counts = f"{len(tasks) - failure_count} separated, {len(completed)} already done"
    counts += f", {failure_count + len(input_errors)} failed"
    print(f"{counts}, in {format_duration(time.monotonic() - start_time)}", file=sys.stderr)
    return 1 if failure_count or input_errors else 0


def _print_updates(updates: Iterable[TaskUpdate], task_count: int, as_json: bool) -> int:
    """Print the `updates` of `task_count` tasks, and return the number that failed."""
    fractions: dict[Task, float] = {}
    finished_count = failure_count = 0
    with ProgressBar(f"0 of {task_count}") as bar:
        for task, update in updates:
            input_path = task.request.input
            if isinstance(update, Progress):
                fractions[task] = update.fraction
            elif isinstance(update, Notice):
                bar.print_message(format_notice(input_path.name, update))
            else:
                fractions.pop(task, None)
                finished_count += 1
                bar.label = f"{finished_count} of {task_count}"
                bar.erase_bar()
                if isinstance(update, UnchoirError):
                    failure_count += 1
                    print_failure(input_path, str(update), as_json)
                else:
                    print_result(
                        input_path, update, as_json, f"separated {format_duration(update.seconds)} of audio"
                    )
            bar.show_progress((finished_count + sum(fractions.values())) / task_count)
    return failure_count
