import threading

import psutil
import pytest
from osc import tasks

from unchoir.engine.errors import Cancelled, UnchoirError, UsageError
from unchoir.engine.execution.worker import Worker, WorkerCrashError


def run_task(worker, task, argument, on_event=lambda event: None):
    return worker.run_task(task, argument, on_event, threading.Event())


def cancel_after_start(worker, task, argument):
    cancel, pids = threading.Event(), []
    with pytest.raises(Cancelled):
        worker.run_task(task, argument, lambda pid: (pids.append(pid), cancel.set()), cancel)
    return pids[0]


def test_worker_after_events_errors_and_cancel_reuses_process():
    events = []
    with Worker(grace_seconds=120) as worker:
        pid = run_task(worker, tasks.emit_numbers, 3, events.append)
        with pytest.raises(UsageError, match=r"^no such thing$"):
            run_task(worker, tasks.simulate_failure, "usage")
        with pytest.raises(UnchoirError, match=r"^out of memory$"):
            run_task(worker, tasks.simulate_failure, "memory")
        with pytest.raises(UnchoirError, match="internal error: ZeroDivisionError") as internal_error:
            run_task(worker, tasks.simulate_failure, "bug")
        assert cancel_after_start(worker, tasks.wait_for_cancel, None) == pid
        assert run_task(worker, tasks.emit_numbers, 0) == pid
    assert events == [0, 1, 2]
    assert "tasks.py" in internal_error.value.__notes__[0]
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize(
    ("signal", "expected_message"), [("SIGKILL", "want of memory"), ("SIGUSR1", "crashed")]
)
def test_worker_crash_fails_only_current_task(signal, expected_message):
    with Worker() as worker:
        with pytest.raises(WorkerCrashError, match=expected_message):
            run_task(worker, tasks.simulate_failure, signal)
        assert run_task(worker, tasks.emit_numbers, 1)


def test_worker_task_ignoring_cancel_is_killed():
    with Worker(grace_seconds=0.05) as worker:
        pid = cancel_after_start(worker, tasks.ignore_cancel, None)
        assert not psutil.pid_exists(pid)
