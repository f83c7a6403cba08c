"""The request handlers, which are found by address: `/unchoir/reply-port` calls `_on_reply_port`."""

import asyncio
import os
import time
from functools import partialmethod

from unchoir.engine import __version__
from unchoir.engine.errors import UnchoirError
from unchoir.engine.execution.scheduler import QueuedJob, Scheduler
from unchoir.engine.inference.registry import list_installed_models
from unchoir.engine.jobs.option_types import Correction, Marker, Note, Pin, Threshold, format_option_value
from unchoir.engine.jobs.options import make_unknown_name_error
from unchoir.engine.jobs.status import Job, Kind, State, truncate_message
from unchoir.engine.osc import messages, replies
from unchoir.engine.osc.auth import AccessPolicy
from unchoir.engine.osc.codec import MalformedPacketError, Message
from unchoir.engine.osc.messages import Options
from unchoir.engine.osc.request_parser import MAX_QUEUED_BYTES, DraftStore, ValidatedRequest, parse_request
from unchoir.engine.osc.subscriptions import SubscriptionRegistry
from unchoir.engine.osc.transport import Peer, Sockets, TcpConnection

MAX_REPLY_PORTS = 1000
AUTH_TIMEOUT_SECONDS = 10
"""A TCP connection that has not sent the token within this time is closed."""

_JOB_KINDS = {messages.REQUESTS[messages.PREFIX + kind]: kind for kind in Kind}
_DRAFT_REQUESTS = (messages.MARKER, messages.NOTE, messages.FOLLOW, messages.SOURCE, messages.THRESHOLD)


class Server:
    """Serves `sockets` under the policy `access`, with `worker_count` workers on `core_count` cores."""

    def __init__(self, sockets: Sockets, access: AccessPolicy, worker_count: int, core_count: int) -> None:
        self.quit_event = asyncio.Event()
        self._sockets = sockets
        self._access = access
        self._subscriptions = SubscriptionRegistry()
        self._queue = Scheduler(worker_count, core_count, self._handle_job_change)
        self._drafts = DraftStore()
        self._requests: dict[QueuedJob, ValidatedRequest] = {}
        self._queued_byte_count = 0
        self._reply_ports: dict[Peer, int] = {}
        self._token_timers: dict[Peer, asyncio.TimerHandle] = {}
        self._last_active_time = time.monotonic()

    def measure_idle_seconds(self) -> float:
        """Return the time without a job, message or connection. Jobs and connections are polled here."""
        if not self._queue.is_idle or self._sockets.connections:
            self._last_active_time = time.monotonic()
        return time.monotonic() - self._last_active_time

    async def close(self) -> None:
        """Cancel all jobs, stop the workers, and send `bye` to the subscribers."""
        await self._queue.close()
        for peer in self._subscriptions.subscribers:
            peer.send_replies([messages.BYE()])

    # Socket events

    def on_connect(self, connection: TcpConnection) -> None:
        """Start the authentication timeout of `connection`, if a token is required."""
        if self._access.token:
            timer = asyncio.get_running_loop().call_later(AUTH_TIMEOUT_SECONDS, connection.close)
            self._token_timers[connection] = timer

    def on_disconnect(self, connection: TcpConnection) -> None:
        """Discard the subscription, reply port and timer of `connection`."""
        self._subscriptions.remove_subscriber(connection)
        self._reply_ports.pop(connection, None)
        self._stop_token_timer(connection)

    def on_decode_error(self, error: MalformedPacketError, sender: Peer) -> None:
        """Report `error` to `sender`, and reject the sender if a token is required."""
        reply = messages.ERROR(truncate_message(error.address), str(error))
        if self._access.token:
            sender.reject(reply)
        else:
            self._get_reply_peer(sender).send_replies([reply])

    def on_message(self, message: Message, sender: Peer) -> None:
        """Authenticate `message` from `sender`, and call the handler of its address."""
        address, values = message
        if address in messages.REPLIES:  # prevents a loop if a reply port is the engine's own port
            return
        if self._access.token:
            if not values or not self._access.matches_token(values[0]):
                sender.reject(messages.ERROR(truncate_message(address), "the first value must be the token"))
                return
            values = values[1:]
            self._stop_token_timer(sender)
        self._last_active_time = time.monotonic()
        peer = self._get_reply_peer(sender)
        spec = messages.REQUESTS.get(address)
        try:
            port, values = messages.extract_reply_port(values)
            if port:
                peer = self._sockets.get_udp_peer(sender.host, port)
            if self.quit_event.is_set() and spec is not messages.QUIT:
                raise UnchoirError("the engine is exiting")
            if spec is None:
                raise make_unknown_name_error("address", truncate_message(address), messages.REQUESTS)
            handler = getattr(self, "_on_" + spec.name.replace("-", "_"))
            handler(sender if spec is messages.REPLY_PORT else peer, *spec.parse_values(values))
        except (UnchoirError, ValueError, OSError) as error:
            self._refuse_request(peer, Message(address, values), truncate_message(str(error)))

    def _stop_token_timer(self, sender: Peer) -> None:
        if timer := self._token_timers.pop(sender, None):
            timer.cancel()

    def _get_reply_peer(self, sender: Peer) -> Peer:
        port = self._reply_ports.get(sender)
        return self._sockets.get_udp_peer(sender.host, port) if port else sender

    def _refuse_request(self, peer: Peer, message: Message, reason: str) -> None:
        """Send `reason` to `peer`: as `fail` if `message` requests a job, and otherwise as `error`."""
        spec = messages.REQUESTS.get(message.address)
        job_id, method, input, *_ = [
            truncate_message(format_option_value(value)) for value in (*message.values[:3], "", "", "")
        ]
        if spec in _JOB_KINDS and message.values:
            self._drafts.pop_draft(job_id)
            job = Job(job_id, _JOB_KINDS[spec], method, input).with_failure(UnchoirError(reason))
            if self._queue.get_queued_jobs(
                job_id
            ):  # an unfinished job has this id, and must not be reported failed
                peer.send_replies([messages.FAIL(job_id, reason)])
            else:
                self._queue.add_to_history(job)
                self._subscriptions.notify_peers([peer], None, job)
            return
        if spec in _DRAFT_REQUESTS and message.values:
            self._drafts.reject_draft(job_id, f"{spec.name}: {reason}")
        peer.send_replies([messages.ERROR(truncate_message(message.address), reason)])

    # Jobs

    def _submit_job(
        self, kind: Kind, peer: Peer, job_id: str, method: str, input: str, options: Options
    ) -> None:
        validated = parse_request(kind, method, input, options, self._drafts.pop_draft(job_id), self._access)
        for ticket in self._queue.get_queued_jobs(job_id):
            if validated.is_duplicate_of(self._requests[ticket]) and not ticket.cancel.is_set():
                self._subscriptions.add_follower(ticket, peer)
                peer.send_replies([messages.ACCEPTED(job_id)])
                return
        self._queue.check_capacity()
        if self._queued_byte_count + validated.byte_count > MAX_QUEUED_BYTES:
            raise UnchoirError(f"the queue is full, at {MAX_QUEUED_BYTES >> 20} MiB of markers and options")
        self._queued_byte_count += validated.byte_count
        request = validated.request
        ticket = QueuedJob(Job(job_id, kind, request.method, str(request.input)), request)
        self._requests[ticket] = validated
        self._subscriptions.add_follower(ticket, peer)
        self._queue.add_job(ticket)

    def _handle_job_change(self, ticket: QueuedJob, previous: Job | None) -> None:
        if ticket.job.finished:
            self._queued_byte_count -= self._requests.pop(ticket).byte_count
        self._subscriptions.notify_change(ticket, previous)

    _on_separate = partialmethod(_submit_job, Kind.SEPARATE)
    _on_preview = partialmethod(_submit_job, Kind.PREVIEW)
    _on_analyse = partialmethod(_submit_job, Kind.ANALYSE)

    def _on_cancel(self, peer: Peer, job_id: str) -> None:
        tickets = self._queue.get_queued_jobs(job_id)
        if not tickets:
            raise UnchoirError(f"job {job_id!r} is neither queued nor running")
        for ticket in tickets:
            self._subscriptions.add_follower(ticket, peer)
            self._queue.cancel_job(ticket)

    def _on_result(self, peer: Peer, job_id: str) -> None:
        if tickets := self._queue.get_queued_jobs(job_id):
            self._subscriptions.add_follower(tickets[-1], peer)
        job = tickets[-1].job if tickets else self._queue.get_finished_job(job_id)
        if job:
            peer.send_replies(replies.build_replies(None, job, peer.chunk_bytes))
        else:
            peer.send_replies([messages.FAIL(job_id, "no such job")])

    # Values sent before a job's request

    def _on_marker(self, peer: Peer, job_id: str, start: float, end: float, text: str) -> None:
        self._drafts.add_value(job_id, "marker", Marker(start, None if end == start else end, text))

    def _on_note(self, peer: Peer, job_id: str, start: float, end: float, pitch: float) -> None:
        self._drafts.add_value(job_id, "note", Note(start, end, pitch))

    def _on_follow(self, peer: Peer, job_id: str, start: float, end: float, who: str) -> None:
        self._drafts.add_value(job_id, "follow", Correction.parse(f"{start},{end},{who}"))

    def _on_source(
        self, peer: Peer, job_id: str, pan: float, delay: float = 0, name: str = "", inverted: int = 0
    ) -> None:
        self._drafts.add_value(job_id, "source", Pin(pan, delay, name or None, bool(inverted)))

    def _on_threshold(self, peer: Peer, job_id: str, winner: int, runner_up: int, value: float) -> None:
        self._drafts.add_value(job_id, "threshold", Threshold(winner, runner_up, value))

    def _on_clear(self, peer: Peer, job_id: str) -> None:
        self._drafts.pop_draft(job_id)

    # Engine queries and control

    def _on_ping(self, peer: Peer) -> None:
        peer.send_replies([messages.PONG(__version__)])

    def _on_status(self, peer: Peer) -> None:
        running_count, queued_count = (
            self._queue.job_counts[State.RUNNING],
            self._queue.job_counts[State.QUEUED],
        )
        peer.send_replies(
            [messages.ENGINE(__version__, os.getpid(), self._queue.worker_count, running_count, queued_count)]
        )

    def _on_jobs(self, peer: Peer) -> None:
        jobs = self._queue.list_jobs()
        peer.send_replies([*map(replies.build_entry, jobs), messages.LISTED(messages.JOBS.name, len(jobs))])

    def _on_models(self, peer: Peer) -> None:
        names = list(list_installed_models())
        peer.send_replies([*map(messages.MODEL, names), messages.LISTED(messages.MODELS.name, len(names))])

    def _on_subscribe(self, peer: Peer, is_enabled: int = 1) -> None:
        if is_enabled:
            self._subscriptions.add_subscriber(peer)
            peer.send_replies(map(replies.build_announcement, self._queue.list_unfinished_jobs()))
        else:
            self._subscriptions.remove_subscriber(peer)
        peer.send_replies([messages.SUBSCRIBED(int(bool(is_enabled)))])

    def _on_reply_port(self, sender: Peer, port: int) -> None:
        self._reply_ports.pop(sender, None)
        self._reply_ports[sender] = port
        if len(self._reply_ports) > MAX_REPLY_PORTS:
            del self._reply_ports[next(iter(self._reply_ports))]
        self._on_ping(self._get_reply_peer(sender))

    def _on_quit(self, peer: Peer) -> None:
        self._subscriptions.add_subscriber(peer)  # it receives `bye` when the jobs have ended
        self.quit_event.set()
