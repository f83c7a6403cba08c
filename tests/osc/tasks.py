"""Tasks for the worker tests, in a module that a spawned process can import."""

import os
import signal
import time

from unchoir.engine.errors import Cancelled, UsageError


def emit_numbers(event_count, on_event, cancel):
    for number in range(event_count):
        on_event(number)
    return os.getpid()


def simulate_failure(failure_kind, on_event, cancel):
    if failure_kind == "usage":
        raise UsageError("no such thing")
    if failure_kind == "memory":
        raise MemoryError
    if failure_kind == "bug":
        return 1 / 0
    os.kill(os.getpid(), getattr(signal, failure_kind))
    return time.sleep(60)


def wait_for_cancel(_, on_event, cancel):
    on_event(os.getpid())
    cancel.wait()
    raise Cancelled


def ignore_cancel(_, on_event, cancel):
    on_event(os.getpid())
    time.sleep(600)
