"""The WAV header fields that soundfile neither reads nor writes."""

import struct
from dataclasses import dataclass
from typing import BinaryIO

from unchoir.engine.audio.headers import read_chunks

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_GUID_TAIL = bytes.fromhex("000000001000800000aa00389b71")
_BEXT_BYTES, _TIME_REFERENCE_OFFSET = 602, 338
MAX_RIFF_BYTES = 0xFFFFFFFF


@dataclass(frozen=True)
class WaveTags:
    """Metadata that a stem inherits, so that a DAW gives it the position and channel layout of its input."""

    time_reference: int | None = None
    """The Broadcast Wave time stamp: frames from midnight, or from the project's start."""
    channel_mask: int = 0


def read_tags(file: BinaryIO) -> WaveTags:
    """Return the tags of `file`, or empty tags if it is not a WAV file."""
    file.seek(0)
    if file.read(12)[8:] != b"WAVE":
        return WaveTags()
    time_reference, channel_mask = None, 0
    for name, _, size in read_chunks(file):
        body = file.read(min(size or 0, _BEXT_BYTES))
        if name == b"fmt " and int.from_bytes(body[:2], "little") == _EXTENSIBLE:
            channel_mask = int.from_bytes(body[20:24], "little")
        elif name == b"bext":
            time_reference = int.from_bytes(
                body[_TIME_REFERENCE_OFFSET : _TIME_REFERENCE_OFFSET + 8], "little"
            )
    return WaveTags(time_reference, channel_mask)


def build_header(
    sample_rate: int, channel_count: int, frame_count: int, bit_depth: int, tags: WaveTags
) -> bytes:
    """Return the WAV header for `frame_count` frames of `channel_count` channels, with `tags`.

    A `bit_depth` of 32 selects floats, and a lower one integers. Above 4 GB the format is RF64.
    """
    frame_bytes = channel_count * bit_depth // 8
    data_bytes = frame_count * frame_bytes
    encoding = _FLOAT if bit_depth == 32 else _PCM
    format_fields = struct.pack(
        "<HIIHH", channel_count, sample_rate, sample_rate * frame_bytes, frame_bytes, bit_depth
    )
    if channel_count > 2:
        extension = struct.pack("<HHIH", 22, bit_depth, tags.channel_mask, encoding) + _GUID_TAIL
        chunks = _build_chunk(b"fmt ", struct.pack("<H", _EXTENSIBLE) + format_fields + extension)
    else:
        chunks = _build_chunk(
            b"fmt ", struct.pack("<H", encoding) + format_fields + bytes(2 * (encoding == _FLOAT))
        )
    if encoding == _FLOAT:
        chunks += _build_chunk(b"fact", struct.pack("<I", min(frame_count, MAX_RIFF_BYTES)))
    if tags.time_reference is not None:
        bext_body = struct.pack("<256x32s50xQH", b"unchoir", tags.time_reference % 2**64, 1)
        chunks += _build_chunk(b"bext", bext_body.ljust(_BEXT_BYTES, b"\0"))
    riff_bytes = 4 + len(chunks) + 8 + data_bytes + data_bytes % 2
    if riff_bytes < MAX_RIFF_BYTES:
        return (
            b"RIFF"
            + struct.pack("<I", riff_bytes)
            + b"WAVE"
            + chunks
            + b"data"
            + struct.pack("<I", data_bytes)
        )
    ds64_chunk = _build_chunk(b"ds64", struct.pack("<QQQI", riff_bytes + 36, data_bytes, frame_count, 0))
    return b"RF64\xff\xff\xff\xffWAVE" + ds64_chunk + chunks + b"data\xff\xff\xff\xff"


def _build_chunk(name: bytes, body: bytes) -> bytes:
    return name + struct.pack("<I", len(body)) + body
