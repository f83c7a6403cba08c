"""Persistent child processes, so that a crash or an out-of-memory kill fails only one job."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any, Self, cast

from unchoir.engine.errors import Cancelled, FailureCode, UnchoirError
from unchoir.engine.execution.allocator import tune_allocator

CANCEL_GRACE_SECONDS = 0.6
"""The time that a cancelled task has to stop before its process is killed."""

_POLL_SECONDS = 0.02
_CANCEL_MESSAGE = b""
_NICENESS = 5


class WorkerCrashError(UnchoirError):
    """The worker process terminated during a task."""


class _ReplyType(Enum):
    EVENT = auto()
    RETURNED = auto()
    RAISED = auto()


class Worker:
    """A process that runs one task at a time, and keeps its imports, kernels and models between tasks.

    It starts with the first task, restarts after a crash, and exits with its parent. Use one per thread.
    """

    def __init__(self, *, background: bool = False, grace_seconds: float = CANCEL_GRACE_SECONDS) -> None:
        """Set low priority if `background` (POSIX only). Kill a cancelled task after `grace_seconds`."""
        self._background = background
        self._grace_seconds = grace_seconds
        self._child: tuple[BaseProcess, Connection] | None = None

    def run_task[Argument, Report, Outcome](
        self,
        task: Callable[[Argument, Callable[[Report], None], threading.Event], Outcome],
        argument: Argument,
        on_event: Callable[[Report], None],
        cancel: threading.Event,
    ) -> Outcome:
        """Call `task(argument, on_event, cancel)` in the process, and return its result.

        The task, its argument, its events and its outcome must pickle. Every failure is an
        `UnchoirError`; an unexpected one carries its traceback as a note.
        """
        if cancel.is_set():
            raise Cancelled
        payload = pickle.dumps((task, argument))
        try:
            reply, value = self._send_and_wait(payload, on_event, cancel)
        except BaseException:
            self.close()  # the process is dead, or still running an abandoned task
            raise
        if reply is _ReplyType.RAISED:
            raise value
        return cast(Outcome, value)

    def kill(self) -> None:
        """Kill the process, so that `run_task` in another thread fails immediately."""
        if child := self._child:
            child[0].kill()

    def close(self) -> None:
        """Terminate and reap the process. No other thread may be in `run_task`."""
        if self._child is not None:
            process, connection = self._child
            self._child = None
            process.kill()
            process.join()
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _send_and_wait(
        self, payload: bytes, on_event: Callable[[Any], None], cancel: threading.Event
    ) -> tuple[_ReplyType, Any]:
        process, connection = self._ensure_process()
        _send_message(connection, payload)
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            if deadline is None and cancel.is_set():
                deadline = time.monotonic() + self._grace_seconds
                _send_message(connection, _CANCEL_MESSAGE)
            try:
                if not connection.poll(_POLL_SECONDS):
                    continue
                reply, value = connection.recv()
            except EOFError, OSError:
                process.join(self._grace_seconds)
                raise WorkerCrashError(_describe_exit_code(process.exitcode)) from None
            if reply is not _ReplyType.EVENT:
                return reply, value
            on_event(value)
        raise Cancelled

    def _ensure_process(self) -> tuple[BaseProcess, Connection]:
        if self._child is not None and self._child[0].is_alive():
            return self._child
        self.close()
        # Forking is unsafe once there are threads, and Windows cannot do it.
        context = multiprocessing.get_context("spawn")
        try:
            parent_connection, child_connection = context.Pipe()
            with child_connection:
                process = context.Process(
                    target=_run_task_loop, args=(child_connection, self._background), daemon=True
                )
                process.start()
        except OSError as error:
            raise UnchoirError(f"cannot start a worker process: {error.strerror}") from None
        self._child = process, parent_connection
        return self._child


def _send_message(connection: Connection, message: bytes) -> None:
    with suppress(OSError):  # the peer has exited, which the next read detects
        connection.send_bytes(message)


def _describe_exit_code(exit_code: int | None) -> str:
    if exit_code is None or exit_code >= 0:
        return f"the worker process crashed (exit status {exit_code})"
    if -exit_code == getattr(signal, "SIGKILL", None):
        return "the worker process was killed, most likely for want of memory"
    return f"the worker process crashed ({signal.strsignal(-exit_code)})"


def _run_task_loop(connection: Connection, background: bool) -> None:
    """The child's main thread."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the process group; the parent handles it
    tune_allocator()
    if background and hasattr(os, "nice"):
        os.nice(_NICENESS)
    task_queue: SimpleQueue[tuple[bytes, threading.Event]] = SimpleQueue()
    threading.Thread(target=_receive_messages, args=(connection, task_queue), daemon=True).start()
    send_lock = threading.Lock()  # a task may report from several threads

    def send_reply(kind: _ReplyType, value: object) -> None:
        with send_lock:
            _send_message(connection, pickle.dumps((kind, value)))

    while True:
        payload, cancel = task_queue.get()
        try:
            task, argument = pickle.loads(payload)
            send_reply(
                _ReplyType.RETURNED, task(argument, lambda event: send_reply(_ReplyType.EVENT, event), cancel)
            )
        except Exception as error:
            send_reply(_ReplyType.RAISED, _convert_error(error))


def _receive_messages(connection: Connection, task_queue: SimpleQueue[tuple[bytes, threading.Event]]) -> None:
    """The child's second thread, which receives tasks and detects cancellation or the parent's exit."""
    cancel = threading.Event()
    with suppress(EOFError, OSError):
        while True:
            payload = connection.recv_bytes()
            if payload == _CANCEL_MESSAGE:
                cancel.set()
            else:
                cancel = threading.Event()
                task_queue.put((payload, cancel))
    cancel.set()
    time.sleep(CANCEL_GRACE_SECONDS)  # lets the task remove its partial output
    os._exit(1)


def _convert_error(error: Exception) -> UnchoirError:
    if isinstance(error, UnchoirError):
        return error
    if isinstance(error, MemoryError):
        return UnchoirError("out of memory")
    internal_error = UnchoirError(f"internal error: {error!r}")
    internal_error.code = FailureCode.INTERNAL
    internal_error.add_note(traceback.format_exc())
    return internal_error
