"""Encode and decode OSC 1.0 packets."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

type Value = str | int | float

MAX_PACKET_BYTES = 1 << 20
MAX_BUNDLE_DEPTH = 8

_BUNDLE = b"#bundle\0"
_BUNDLE_HEADER_BYTES = 16
_FLAGS = {"T": 1, "F": 0}
_NUMBER_FORMATS = {
    "i": struct.Struct(">i"),
    "h": struct.Struct(">q"),
    "f": struct.Struct(">f"),
    "d": struct.Struct(">d"),
}


class Message(NamedTuple):
    address: str
    values: tuple[Value, ...] = ()


class MalformedPacketError(Exception):
    """Bytes that cannot be decoded as OSC."""

    def __init__(self, reason: str, address: str = "") -> None:
        super().__init__(reason)
        self.address = address
        """Empty unless the message's address was decoded."""


def encode_message(message: Message) -> bytes:
    """Encode `message` with only the type tags `s`, `i` and `f`, which every OSC library supports."""
    tags, fields = [","], []
    for value in message.values:
        if isinstance(value, str):
            tags.append("s")
            fields.append(_encode_string(value))
        else:
            tags.append("i" if isinstance(value, int) else "f")
            fields.append(_NUMBER_FORMATS[tags[-1]].pack(value))
    return b"".join([_encode_string(message.address), _encode_string("".join(tags)), *fields])


def decode_packet(packet: bytes) -> list[Message]:
    """Return the messages of `packet` in order, or raise `MalformedPacketError`. Time tags are ignored."""
    return list(_decode_packet(packet, depth=0))


def _encode_string(text: str) -> bytes:
    # A NUL would terminate the string early, and a file name that is not UTF-8 contains lone surrogates.
    data = text.replace("\0", "").encode(errors="replace")
    return data + bytes(4 - len(data) % 4)


def _decode_string(packet: bytes, start_index: int) -> tuple[str, int]:
    """Return the string at `start_index` and the index after its padding."""
    terminator_index = packet.find(0, start_index)
    stop_index = terminator_index + 4 - terminator_index % 4
    if terminator_index < 0 or stop_index > len(packet):
        raise EOFError
    return packet[start_index:terminator_index].decode(), stop_index


def _decode_packet(packet: bytes, depth: int) -> Iterator[Message]:
    if packet.startswith(b"/"):
        yield _decode_message(packet)
    elif packet.startswith(_BUNDLE):
        if depth == MAX_BUNDLE_DEPTH:
            raise MalformedPacketError(f"bundles are nested more than {MAX_BUNDLE_DEPTH} deep")
        for element in _split_bundle(packet):
            yield from _decode_packet(element, depth + 1)
    else:
        raise MalformedPacketError("the packet is not OSC")


def _split_bundle(bundle: bytes) -> Iterator[bytes]:
    stop_index = _BUNDLE_HEADER_BYTES
    while stop_index < len(bundle):
        start_index = stop_index + 4
        stop_index = start_index + int.from_bytes(bundle[stop_index:start_index])
        if stop_index > len(bundle):
            raise MalformedPacketError("the bundle is truncated")
        yield bundle[start_index:stop_index]


def _decode_message(packet: bytes) -> Message:
    address = ""
    values: list[Value] = []
    try:
        address, position = _decode_string(packet, 0)
        tags, position = _decode_string(packet, position) if position < len(packet) else (",", position)
        if not tags.startswith(","):
            raise MalformedPacketError("the type tags are missing", address)
        for tag in tags[1:]:
            if tag in "sS":
                text, position = _decode_string(packet, position)
                values.append(text)
            elif tag in _FLAGS:
                values.append(_FLAGS[tag])
            elif number_format := _NUMBER_FORMATS.get(tag):
                (number,) = number_format.unpack_from(packet, position)
                position += number_format.size
                values.append(_round_to_shortest_decimal(number) if tag == "f" else number)
            else:
                raise MalformedPacketError(
                    f"type {tag!r} is not supported: send strings and numbers", address
                )
    except EOFError, struct.error:
        raise MalformedPacketError("the message is truncated", address) from None
    except UnicodeDecodeError:
        raise MalformedPacketError("a string is not UTF-8", address) from None
    return Message(address, tuple(values))


def _round_to_shortest_decimal(float32: float) -> float:
    """Return the shortest decimal that rounds to `float32`, so that 0.1 is not decoded as 0.10000000149."""
    for digit_count in (6, 7, 8):
        decimal = float(f"{float32:.{digit_count}g}")
        if struct.unpack("f", struct.pack("f", decimal))[0] == float32:
            return decimal
    return float32
