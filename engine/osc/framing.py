"""Packet framing for TCP streams: OSC 1.0's length prefix and OSC 1.1's SLIP."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

from unchoir.engine.osc.codec import MAX_PACKET_BYTES, MalformedPacketError

# RFC 1055. python-osc's SLIP module is internal, and has moved between patch releases.
_END, _ESCAPE, _ESCAPED_END, _ESCAPED_ESCAPE = b"\xc0", b"\xdb", b"\xdb\xdc", b"\xdb\xdd"
_INVALID_ESCAPE = re.compile(rb"\xdb(?![\xdc\xdd])")


class Framing(ABC):
    """Buffers the incomplete packet of one stream."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @abstractmethod
    def encode_frame(self, packet: bytes) -> bytes:
        """Return the bytes that represent `packet` in the stream."""

    @abstractmethod
    def extract_packets(self, data: bytes) -> Iterator[bytes]:
        """Yield the packets that `data` completes. A `MalformedPacketError` is unrecoverable."""


class LengthPrefixFraming(Framing):
    def encode_frame(self, packet: bytes) -> bytes:
        return len(packet).to_bytes(4) + packet

    def extract_packets(self, data: bytes) -> Iterator[bytes]:
        self._buffer += data
        while len(self._buffer) >= 4:
            packet_bytes = int.from_bytes(self._buffer[:4])
            _check_packet_size(packet_bytes)
            if len(self._buffer) < 4 + packet_bytes:
                return
            packet = bytes(self._buffer[4 : 4 + packet_bytes])
            del self._buffer[: 4 + packet_bytes]
            yield packet


class SlipFraming(Framing):
    def encode_frame(self, packet: bytes) -> bytes:
        return _END + packet.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) + _END

    def extract_packets(self, data: bytes) -> Iterator[bytes]:
        *frame_tails, partial_frame = data.split(_END)
        for frame_tail in frame_tails:
            frame = bytes(self._buffer + frame_tail)
            self._buffer.clear()
            _check_packet_size(len(frame))
            if _INVALID_ESCAPE.search(frame):
                raise MalformedPacketError("a SLIP escape sequence is invalid")
            if frame:
                yield frame.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)
        self._buffer += partial_frame
        _check_packet_size(len(self._buffer))


def detect_framing(first_bytes: bytes) -> Framing:
    """Return the framing of a stream that starts with `first_bytes`."""
    if first_bytes.startswith((_END, b"/", b"#")):
        return SlipFraming()
    if first_bytes.startswith(b"\0"):  # the top byte of any length within the limit
        return LengthPrefixFraming()
    raise MalformedPacketError("the stream is not OSC")


def _check_packet_size(packet_bytes: int) -> None:
    if packet_bytes > MAX_PACKET_BYTES:
        raise MalformedPacketError(f"the packet exceeds the limit of {MAX_PACKET_BYTES >> 20} MiB")
