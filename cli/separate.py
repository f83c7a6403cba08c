"""One command per method: `unchoir lead`, `unchoir dasss` and `unchoir stems`."""

import argparse
import os
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any

from unchoir.cli.console import ProgressBar, format_duration, print_failure, print_result
from unchoir.engine.errors import Cancelled, FailureCode, UnchoirError
from unchoir.engine.jobs.events import EventCallback, Result
from unchoir.engine.jobs.inputs import expand_directories, expand_wildcards
from unchoir.engine.jobs.options import Option
from unchoir.engine.jobs.request import Request, get_method_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the inputs, and the options of the command's method, to `parser`."""
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="an audio or video file, or a directory of them"
    )
    add_options(parser, get_method_options(parser.get_default("command")))
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each input")


def add_options(parser: argparse.ArgumentParser, options: Iterable[Option]) -> None:
    """Add a flag to `parser` for each of `options`. Values stay strings, for `Request` to validate."""
    for option in options:
        flags = ["-o", "--output"] if option.key == "output" else [f"--{option.key}"]
        keywords: dict[str, Any] = {"action": "store_true"}
        if option.kind != "flag":
            keywords = {"action": "append" if option.repeatable else "store", "metavar": option.placeholder}
        parser.add_argument(*flags, default=None, help=option.description.replace("%", "%%"), **keywords)


def main(args: argparse.Namespace) -> int:
    """Separate the inputs in `args` in order, and return the exit status."""
    options = {option.key: getattr(args, option.field) for option in get_method_options(args.command)}
    requests, input_errors = expand_directories(
        [Request.from_options(args.command, name, options) for name in expand_wildcards(args.inputs)]
    )
    for path, error in input_errors:
        print_failure(path, str(error), args.json)
    failure_count = len(input_errors)
    if len(requests) == 1:  # no other job needs crash isolation, and a worker would delay the start
        from unchoir.engine.execution.runner import run_request

        separate = partial(run_request, requests[0], with_analysis=False)
        failure_count += not _report_job(requests[0], separate, requests[0].input.name, args.json)
    elif requests:
        from unchoir.engine.execution.batch import run_batch, wait_for_result
        from unchoir.engine.execution.planner import Task

        tasks = list(map(Task, requests))
        with closing(run_batch(tasks, os.process_cpu_count() or 1, worker_count=1)) as updates:
            for number, request in enumerate(requests, 1):
                label = f"{request.input.name} ({number} of {len(requests)})"
                failure_count += not _report_job(request, partial(wait_for_result, updates), label, args.json)
    return 1 if failure_count else 0


def _report_job(
    request: Request, separate: Callable[[EventCallback], Result], label: str, as_json: bool
) -> bool:
    """Print the progress and the outcome of `separate`, and return whether it succeeded."""
    start_time = time.monotonic()
    try:
        with ProgressBar(label) as bar:
            result = separate(bar)
    except Cancelled:
        raise
    except Exception as error:
        message = str(error) if isinstance(error, UnchoirError) else f"internal error: {error!r}"
        if not isinstance(error, UnchoirError) or error.code is FailureCode.INTERNAL:
            if os.environ.get("UNCHOIR_DEBUG"):
                traceback.print_exception(error)
            message += "; `unchoir doctor` checks the install, and UNCHOIR_DEBUG=1 shows the traceback"
        print_failure(request.input, message, as_json)
        return False
    summary = f"separated {format_duration(result.seconds)} of audio in {time.monotonic() - start_time:.1f} s"
    print_result(request.input, result, as_json, summary)
    return True
