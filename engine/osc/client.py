"""A TCP client of the engine. It imports no numerical library."""

import logging
import socket
import threading
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self

from unchoir.engine import __version__
from unchoir.engine.errors import FailureCode, UnchoirError
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import Job, Kind
from unchoir.engine.osc import discovery, messages, replies
from unchoir.engine.osc.auth import LOOPBACK
from unchoir.engine.osc.codec import (
    MAX_PACKET_BYTES,
    MalformedPacketError,
    Message,
    decode_packet,
    encode_message,
)
from unchoir.engine.osc.framing import LengthPrefixFraming
from unchoir.engine.osc.messages import MessageSpec

IDLE_TIMEOUT_SECONDS = 15 * 60
RESPONSE_TIMEOUT_SECONDS = 20
ENGINE_STOPPED_REASON = "the engine stopped"
"""The failure reason of each job that was unfinished when the connection was lost."""

type JobCallback = Callable[[Job], object]


class EngineConnectionError(UnchoirError):
    """The engine is unreachable, or the connection to it has ended."""

    code = FailureCode.ENGINE_LOST


class _VersionMismatchError(UnchoirError):
    """The engine is running, but has another version than this client."""


class EngineStatus(NamedTuple):
    version: str
    pid: int
    worker_count: int
    """The maximum number of concurrent `separate` jobs."""
    running_count: int
    queued_count: int


class JobHandle:
    """Tracks `job` as its replies arrive."""

    def __init__(self, job: Job) -> None:
        self.job = job
        """Its latest state."""
        self._finished_event = threading.Event()

    def wait(self, timeout: float | None = None) -> Job:
        """Return the job once it has finished in any state, or its current state after `timeout` seconds."""
        self._finished_event.wait(timeout)
        return self.job


class Client:
    """A thread-safe connection to the engine on `port` of `host`. `connect` finds or starts one.

    `on_change` is called with each changed job. If the connection is lost, each unfinished job fails, and
    then `on_lost` is called. Both run on the reader thread, so they must not wait for a response.

    If `token` is empty, the stored token of the current user's engine on `port` is used, if any.
    """

    def __init__(
        self,
        port: int = messages.DEFAULT_PORT,
        host: str = LOOPBACK,
        token: str = "",
        *,
        on_change: JobCallback = lambda job: None,
        on_lost: Callable[[], object] = lambda: None,
    ) -> None:
        self.port = port
        self.on_change = on_change
        self.on_lost = on_lost
        if not token and host in (LOOPBACK, "localhost"):
            host, token = LOOPBACK, discovery.read_token(port)
        self._token_prefix = (token,) if token else ()
        self._framing = LengthPrefixFraming()
        self._handles: dict[str, JobHandle] = {}
        self._responses: SimpleQueue[Message | None] = SimpleQueue()
        self._send_lock, self._query_lock, self._handles_lock = (
            threading.Lock(),
            threading.Lock(),
            threading.Lock(),
        )
        self._disconnect_reason = ""
        """Empty while the connection is open."""
        self._is_closing = False
        try:
            self._socket = socket.create_connection((host, port), RESPONSE_TIMEOUT_SECONDS)
        except OSError as error:
            raise EngineConnectionError(
                f"no engine at {host} port {port}: {error.strerror or error}"
            ) from None
        self._socket.settimeout(None)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._reader_thread = threading.Thread(target=self._read_replies, name="unchoir client", daemon=True)
        self._reader_thread.start()

    def separate(self, request: Request, id: str = "") -> JobHandle:
        """Submit `request` as job `id`, without waiting. Paths are relative to this process's directory."""
        return self._submit_job(Kind.SEPARATE, request, id)

    def preview(self, request: Request, id: str = "") -> JobHandle:
        """Submit the excerpt and analysis of `request` as job `id`, ahead of `separate` jobs."""
        return self._submit_job(Kind.PREVIEW, request, id)

    def analyse(self, request: Request, id: str = "") -> JobHandle:
        """Submit only the analysis of `request` as job `id`, ahead of `separate` jobs."""
        return self._submit_job(Kind.ANALYSE, request, id)

    def cancel(self, id: str) -> None:
        """Cancel job `id` of any client. A finished job is not affected."""
        self._send_message(messages.CANCEL(id))

    def subscribe(self) -> None:
        """Call `on_change` for the jobs of all clients, starting with those that are unfinished."""
        self._send_query(messages.SUBSCRIBE, messages.SUBSCRIBED)

    def list_jobs(self) -> list[Job]:
        """Return the retained finished jobs, then the unfinished ones, without notices and analyses."""
        return [replies.parse_job(entry) for entry in self._send_query(messages.JOBS, messages.LISTED)[:-1]]

    def list_models(self) -> list[str]:
        """Return the names of the installed models."""
        return [str(model.values[0]) for model in self._send_query(messages.MODELS, messages.LISTED)[:-1]]

    def get_status(self) -> EngineStatus:
        """Return the engine's version, process id and job counts."""
        values: Any = self._send_query(messages.STATUS, messages.ENGINE)[-1].values
        return EngineStatus(*values)

    def quit(self) -> None:
        """Cancel every client's jobs, and stop the engine."""
        self._is_closing = True
        with suppress(EngineConnectionError):
            self._send_query(messages.QUIT, messages.BYE)
        self.close()

    def close(self) -> None:
        """Close the connection. The engine and its jobs keep running."""
        self._is_closing = True
        self._shut_down_socket()
        if threading.current_thread() is not self._reader_thread:
            self._reader_thread.join(RESPONSE_TIMEOUT_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _submit_job(self, kind: Kind, request: Request, id: str) -> JobHandle:
        request = request.resolve_paths(Path.cwd())
        job = Job(id or uuid.uuid4().hex, kind, request.method, str(request.input))
        # Numbers are sent as strings, since OSC's float32 would lose precision.
        pairs = [
            text
            for key, value in request.to_options().items()
            for item in (value if isinstance(value, list) else [value])
            for text in (key, str(item))
        ]
        packet = self._encode_packet(Message(messages.PREFIX + kind, (job.id, job.method, job.input, *pairs)))
        with self._handles_lock:
            if self._disconnect_reason:
                raise EngineConnectionError(self._disconnect_reason)
            if job.id in self._handles:
                raise UnchoirError(f"job {job.id!r} has not finished; give this one another id")
            handle = self._handles[job.id] = JobHandle(job)
        self._write_packet(packet)
        return handle

    def _send_query(self, request: MessageSpec, final_reply: MessageSpec) -> list[Message]:
        """Send `request`, and return its responses up to and including `final_reply`."""
        with self._query_lock:
            self._send_message(request())
            responses: list[Message] = []
            while not responses or responses[-1].address != final_reply.address:
                try:
                    response = self._responses.get(timeout=RESPONSE_TIMEOUT_SECONDS)
                except Empty:
                    self._shut_down_socket()
                    raise EngineConnectionError(
                        f"the engine did not respond within {RESPONSE_TIMEOUT_SECONDS} s"
                    ) from None
                if response is None:
                    self._responses.put(None)  # for the next caller
                    raise EngineConnectionError(self._disconnect_reason)
                if response.address == messages.ERROR.address:
                    raise UnchoirError(str(response.values[1]))
                responses.append(response)
            return responses

    def _send_message(self, message: Message) -> None:
        self._write_packet(self._encode_packet(message))

    def _encode_packet(self, message: Message) -> bytes:
        packet = encode_message(Message(message.address, (*self._token_prefix, *message.values)))
        if len(packet) > MAX_PACKET_BYTES:
            raise UnchoirError(
                f"the request is larger than {MAX_PACKET_BYTES >> 20} MiB; put its guide in a file"
            )
        return packet

    def _write_packet(self, packet: bytes) -> None:
        with self._send_lock, suppress(OSError):  # the reader thread reports the disconnection
            self._socket.sendall(self._framing.encode_frame(packet))

    def _shut_down_socket(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _read_replies(self) -> None:
        try:
            with suppress(OSError, MalformedPacketError):
                while data := self._socket.recv(1 << 18):
                    for packet in self._framing.extract_packets(data):
                        for reply in decode_packet(packet):
                            self._handle_reply(reply)
        finally:
            self._socket.close()
            self._handle_disconnect()

    def _handle_reply(self, reply: Message) -> None:
        spec = messages.REPLIES.get(reply.address)
        if spec is messages.JOB:
            announced_job = replies.parse_job(reply)
            with self._handles_lock:
                handle = self._handles.setdefault(announced_job.id, JobHandle(announced_job))
            if handle.job is announced_job:
                self._notify_change(announced_job)
        elif spec in replies.JOB_REPLIES:
            if tracked_handle := self._handles.get(str(reply.values[0])):
                self._update_handle(tracked_handle, replies.apply_reply(tracked_handle.job, reply))
        elif spec in replies.NUMERIC_REPLIES:
            return
        elif spec is not messages.ERROR or reply.values[0] != messages.CANCEL.address:
            self._responses.put(reply)

    def _update_handle(self, handle: JobHandle, job: Job) -> None:
        handle.job = job
        if job.finished:
            with self._handles_lock:
                del self._handles[job.id]
        self._notify_change(job)
        if job.finished:
            handle._finished_event.set()

    def _notify_change(self, job: Job) -> None:
        try:
            if not self._is_closing:
                self.on_change(job)
        except Exception:  # an error in the callback must not end the reader thread
            logging.getLogger(__name__).exception("on_change failed")

    def _handle_disconnect(self) -> None:
        with self._handles_lock:
            self._disconnect_reason = (
                "the connection to the engine was closed" if self._is_closing else ENGINE_STOPPED_REASON
            )
        self._responses.put(None)
        for handle in list(self._handles.values()):
            self._update_handle(
                handle, handle.job.with_failure(EngineConnectionError(self._disconnect_reason))
            )
        if not self._is_closing:
            self.on_lost()


def connect(
    *,
    on_change: JobCallback = lambda job: None,
    on_lost: Callable[[], object] = lambda: None,
    idle_seconds: float = IDLE_TIMEOUT_SECONDS,
) -> Client:
    """Return a client of the current user's engine, with the callbacks `on_change` and `on_lost`.

    If no engine is running, start one that exits after `idle_seconds` without a job or a client.
    """
    if (client := find_engine()) is None:
        with discovery.acquire_start_lock():
            client = find_engine() or _start_and_connect(idle_seconds)
    client.on_change, client.on_lost = on_change, on_lost
    return client


def find_engine() -> Client | None:
    """Return a client of the current user's running engine of this version, or None."""
    for registration in discovery.list_registrations():
        try:
            return _connect_to_registered(registration)
        except _VersionMismatchError:
            continue
        except UnchoirError:
            registration.remove()
    return None


def _start_and_connect(idle_seconds: float) -> Client:
    with discovery.start_engine(idle_seconds) as registration:
        try:
            return _connect_to_registered(registration)
        except UnchoirError as error:
            raise EngineConnectionError(f"the engine started, but cannot be used: {error}") from None


def _connect_to_registered(registration: discovery.EngineRegistration) -> Client:
    """Connect to the engine of `registration`, and verify its process id and version."""
    with ExitStack() as on_failure:
        client = on_failure.enter_context(Client(registration.port))
        status = client.get_status()
        if status.pid != registration.pid:
            raise UnchoirError(f"expected process {registration.pid} on its port, got {status.pid}")
        if status.version != __version__:
            raise _VersionMismatchError(
                f"expected version {__version__}, got {status.version}; restart this program"
            )
        on_failure.pop_all()
    return client
