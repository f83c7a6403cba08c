"""The engine's sockets: UDP and TCP on one port, with their limits."""

import asyncio
import errno
import socket
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Protocol, cast

from unchoir.engine.errors import UnchoirError
from unchoir.engine.osc import messages
from unchoir.engine.osc.codec import (
    MAX_PACKET_BYTES,
    MalformedPacketError,
    Message,
    decode_packet,
    encode_message,
)
from unchoir.engine.osc.framing import Framing, detect_framing

MAX_CONNECTIONS = 64
MAX_UNREAD_BYTES = 32 << 20
"""The write buffer size at which a TCP connection is aborted."""
MAX_QUEUED_DATAGRAMS = 50_000
UDP_CHUNK_BYTES = 3000
"""With the longest job id, a message stays under 4096 bytes, the buffer size of some receivers."""

_MAX_DATAGRAM_BYTES = 1 << 16
_MAX_BACKLOG_BYTES = 8 << 20
_DATAGRAM_OVERHEAD_BYTES = 300
_BURST_DATAGRAMS = 8
_BURST_INTERVAL_SECONDS = 0.002
_RECEIVE_BUFFER_BYTES = 1 << 20


class Peer(ABC):
    """The sender of a message, or the destination of replies."""

    host: str
    chunk_bytes: int
    """The maximum length of one chunk of an analysis."""

    @abstractmethod
    def send_replies(self, replies: Iterable[Message]) -> None:
        """Send `replies` in order, without blocking."""

    @abstractmethod
    def reject(self, reply: Message) -> None:
        """Refuse further messages from an unauthorized or invalid sender. `reply` gives the reason."""


class MessageListener(Protocol):
    """Receives the events of both sockets."""

    def on_message(self, message: Message, sender: Peer) -> None: ...

    def on_decode_error(self, error: MalformedPacketError, sender: Peer) -> None: ...

    def on_connect(self, connection: TcpConnection) -> None: ...

    def on_disconnect(self, connection: TcpConnection) -> None: ...


class UdpEndpoint(asyncio.DatagramProtocol):
    """The UDP socket, where a full buffer at either end drops datagrams.

    Datagrams are therefore read into a backlog faster than they are dispatched, and replies are sent in short
    bursts.
    """

    def __init__(self, udp_socket: socket.socket, listener: MessageListener) -> None:
        self._socket, self._listener = udp_socket, listener
        self._loop = asyncio.get_running_loop()
        self._backlog: deque[tuple[bytes, tuple[Any, ...]]] = deque()
        self._backlog_bytes = 0
        self._send_queues: dict[tuple[str, int], deque[bytes]] = {}
        self._queued_count = 0
        self._is_paused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def pause_writing(self) -> None:
        self._is_paused = True

    def resume_writing(self) -> None:
        self._is_paused = False

    def datagram_received(self, data: bytes, address: tuple[Any, ...]) -> None:
        was_empty = not self._backlog
        # asyncio reads one datagram per loop iteration, which loses most of a burst of 10,000 notes.
        with suppress(OSError):  # the socket is drained, or Windows reports an undeliverable reply
            while self._backlog_bytes < _MAX_BACKLOG_BYTES:
                self._backlog.append((data, address))
                self._backlog_bytes += len(data) + _DATAGRAM_OVERHEAD_BYTES
                data, address = self._socket.recvfrom(_MAX_DATAGRAM_BYTES)
        if was_empty:
            self._dispatch_next()

    def _dispatch_next(self) -> None:
        data, address = self._backlog.popleft()
        self._backlog_bytes -= len(data) + _DATAGRAM_OVERHEAD_BYTES
        if self._backlog and not self._transport.is_closing():
            self._loop.call_soon(self._dispatch_next)
        # Other applications' messages get no reply: two servers would exchange errors indefinitely.
        sender = UdpPeer(self, *address[:2])
        try:
            decoded_messages = decode_packet(data)
        except MalformedPacketError as error:
            if error.address.startswith(messages.PREFIX):
                self._listener.on_decode_error(error, sender)
            return
        for message in decoded_messages:
            if message.address.startswith(messages.PREFIX):
                self._listener.on_message(message, sender)

    def send_replies(self, replies: Iterable[Message], address: tuple[str, int]) -> None:
        """Queue `replies` for `address`, or drop them if `MAX_QUEUED_DATAGRAMS` are queued."""
        if self._queued_count >= MAX_QUEUED_DATAGRAMS:
            return
        packets = [encode_message(reply) for reply in replies]
        self._queued_count += len(packets)
        if address in self._send_queues:
            self._send_queues[address].extend(packets)
        else:
            self._send_queues[address] = deque(packets)
            self._send_burst(address)

    def _send_burst(self, address: tuple[str, int]) -> None:
        send_queue = self._send_queues[address]
        for _ in range(min(len(send_queue), _BURST_DATAGRAMS)):
            self._queued_count -= 1
            packet = send_queue.popleft()
            if not (self._is_paused or self._transport.is_closing()):  # otherwise the datagram is dropped
                self._transport.sendto(packet, address)
        if send_queue:
            self._loop.call_later(_BURST_INTERVAL_SECONDS, self._send_burst, address)
        else:
            del self._send_queues[address]


@dataclass(frozen=True)
class UdpPeer(Peer):
    endpoint: UdpEndpoint
    host: str
    port: int
    chunk_bytes = UDP_CHUNK_BYTES

    def send_replies(self, replies: Iterable[Message]) -> None:
        self.endpoint.send_replies(replies, (self.host, self.port))

    def reject(self, reply: Message) -> None:
        """Do not send `reply`: a forged source address could direct it at a third party."""


class TcpConnection(Peer, asyncio.Protocol):
    """One TCP client. Replies use the framing of its requests."""

    chunk_bytes = MAX_PACKET_BYTES // 2

    def __init__(self, listener: MessageListener, connections: set[TcpConnection]) -> None:
        self._listener = listener
        self._connections = connections
        self._framing: Framing | None = None
        self._has_sent_osc = False
        self._is_rejected = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if len(self._connections) >= MAX_CONNECTIONS or not transport.get_extra_info("peername"):
            self.close()
            return
        self.host = transport.get_extra_info("peername")[0]
        # With Nagle's algorithm, a job's last replies wait up to 40 ms for a delayed acknowledgement.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._connections.add(self)
        self._listener.on_connect(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.discard(self)
        self._listener.on_disconnect(self)

    def data_received(self, data: bytes) -> None:
        try:
            self._framing = self._framing or detect_framing(data)
            for packet in self._framing.extract_packets(data):
                self._dispatch_packet(packet)
        except MalformedPacketError as error:
            self.reject(messages.ERROR("", str(error)))

    def _dispatch_packet(self, packet: bytes) -> None:
        try:
            decoded_messages = decode_packet(packet)
        except MalformedPacketError as error:
            if not (self._has_sent_osc or error.address):
                raise
            self._listener.on_decode_error(error, self)
            return
        self._has_sent_osc = True
        for message in decoded_messages:
            if not self._is_rejected:
                self._listener.on_message(message, self)

    def send_replies(self, replies: Iterable[Message]) -> None:
        if self._framing is None or self._transport.is_closing():
            return
        self._transport.write(
            b"".join(self._framing.encode_frame(encode_message(reply)) for reply in replies)
        )
        if self._transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
            self._transport.abort()

    def reject(self, reply: Message) -> None:
        self._is_rejected = True
        self.send_replies([reply])
        self.close()

    def close(self) -> None:
        """Close the connection once its buffered replies are sent."""
        self._transport.close()


class Sockets:
    """A TCP and a UDP socket, bound to `port` of `host` on creation. Port 0 selects a free port."""

    def __init__(self, host: str, port: int) -> None:
        for attempts_left in reversed(range(1 if port else 20)):  # a free TCP port may be in use for UDP
            try:
                self._tcp_socket, self._udp_socket = _bind_sockets(host, port)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise UnchoirError(f"cannot listen on {host} port {port}: {error.strerror}") from None
                if not attempts_left:
                    raise UnchoirError(
                        f"port {port} is in use, by another engine or another program; choose one with --port"
                    ) from None
        self.host: str = self._tcp_socket.getsockname()[0]
        self.port: int = self._tcp_socket.getsockname()[1]
        self.connections: set[TcpConnection] = set()

    async def start_serving(self, listener: MessageListener) -> None:
        """Pass the events of both sockets to `listener`."""
        loop = asyncio.get_running_loop()
        self._udp_transport, self._udp_endpoint = await loop.create_datagram_endpoint(
            lambda: UdpEndpoint(self._udp_socket, listener), sock=self._udp_socket
        )
        self._server = await loop.create_server(
            lambda: TcpConnection(listener, self.connections), sock=self._tcp_socket
        )

    def get_udp_peer(self, host: str, port: int) -> Peer:
        """Return the peer that sends replies to UDP `port` of `host`."""
        return UdpPeer(self._udp_endpoint, host, port)

    def close(self) -> None:
        """Close both sockets and all connections."""
        self._server.close()
        self._udp_transport.close()
        for connection in list(self.connections):
            connection.close()


def _bind_sockets(host: str, port: int) -> tuple[socket.socket, socket.socket]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with ExitStack() as on_failure:
        tcp_socket = on_failure.enter_context(socket.create_server((host, port), family=family))
        udp_socket = on_failure.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        udp_socket.bind(tcp_socket.getsockname())
        udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        on_failure.pop_all()
    return tcp_socket, udp_socket
