"""The header fields of PCM and FLAC files that soundfile does not expose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal

_MAX_CHUNK_COUNT = 1000
_UNKNOWN_SIZES = (0x7FFFFFFF, 0xFFFFFFFF, 2**63 - 1, 2**64 - 1)
_FLAC_COMMENT_BLOCK, _FLAC_LAST_BLOCK = 4, 0x80
_FLAC_MASK_COMMENT = re.compile(rb"WAVEFORMATEXTENSIBLE_CHANNEL_MASK=0x([0-9a-f]{1,8})", re.IGNORECASE)
DEFAULT_CHANNEL_MASKS = {3: 0x7, 4: 0x33, 5: 0x37, 6: 0x3F, 7: 0x70F, 8: 0x63F}


@dataclass(frozen=True)
class _ChunkFormat:
    first_offset: int
    byte_order: Literal["little", "big"]
    data_name: bytes = b"data"
    data_prefix_bytes: int = 0
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counted_header_bytes: int = 0


_CHUNK_FORMATS = {
    **dict.fromkeys((b"RIFF", b"RF64", b"BW64"), _ChunkFormat(12, "little")),
    b"RIFX": _ChunkFormat(12, "big"),
    b"FORM": _ChunkFormat(12, "big", b"SSND", data_prefix_bytes=8),
    b"caff": _ChunkFormat(8, "big", data_prefix_bytes=4, size_bytes=8, alignment=1),
    b"riff": _ChunkFormat(40, "little", name_bytes=16, size_bytes=8, alignment=8, counted_header_bytes=24),
}


@dataclass(frozen=True)
class DataChunk:
    offset: int
    size: int | None
    """The stated size in bytes. None if the writer could not seek, and marked it as unknown."""
    byte_order: Literal["little", "big"]


def read_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int, int | None]]:
    """Yield the name, body offset and stated size of each chunk, with `file` positioned at the body."""
    if (chunk_format := _get_chunk_format(file)) is None:
        return
    offset, long_data_size, file_size = chunk_format.first_offset, None, file.seek(0, 2)
    header_bytes = chunk_format.name_bytes + chunk_format.size_bytes
    for _ in range(_MAX_CHUNK_COUNT):
        if offset + header_bytes > file_size:
            return
        file.seek(offset)
        header = file.read(header_bytes)
        name, offset = header[:4], offset + header_bytes
        stated_size = int.from_bytes(header[chunk_format.name_bytes :], chunk_format.byte_order)
        size: int | None = max(0, stated_size - chunk_format.counted_header_bytes)
        if name == b"ds64":
            long_data_size = int.from_bytes(file.read(16)[8:], "little")
        elif stated_size in _UNKNOWN_SIZES:
            size = long_data_size
        file.seek(offset)
        yield name, offset, size
        if size is None:
            return
        offset += size + -size % chunk_format.alignment


def find_data_chunk(file: BinaryIO) -> DataChunk | None:
    """Locate the samples in `file`, if it is a WAV, RF64, W64, AIFF, CAF or AU file."""
    file.seek(0)
    if (header := file.read(12)).startswith(b".snd"):
        stated_size = int.from_bytes(header[8:])
        size = None if stated_size in _UNKNOWN_SIZES else stated_size
        return DataChunk(int.from_bytes(header[4:8]), size, "big")
    if chunk_format := _get_chunk_format(file):
        prefix_bytes = chunk_format.data_prefix_bytes
        for name, offset, size in read_chunks(file):
            if name == chunk_format.data_name:
                size = size and max(0, size - prefix_bytes)
                return DataChunk(offset + prefix_bytes, size, chunk_format.byte_order)
    return None


def has_metadata_after(file: BinaryIO, data: DataChunk, file_size: int) -> bool:
    """Return whether a valid chunk or a tag follows the stated end of `data` in `file` of `file_size`."""
    file.seek(data.offset + (data.size or 0))
    following = file.read(9)
    if following.removeprefix(b"\0").startswith((b"ID3", b"TAG", b"APETAGEX", b"LIST")):
        return True
    for name, offset, size in read_chunks(file):
        if offset > data.offset:
            return bool(re.fullmatch(rb"[\w ]{4}", name)) and size is not None and offset + size <= file_size
    return False


def read_flac_channel_mask(file: BinaryIO, channel_count: int) -> int:
    """Return the mask in the Vorbis comment of `file`, or the RFC 9639 default for `channel_count`."""
    file.seek(4)
    for _ in range(_MAX_CHUNK_COUNT):
        if len(header := file.read(4)) < 4:
            break
        body = file.read(int.from_bytes(header[1:]))
        if header[0] & ~_FLAC_LAST_BLOCK == _FLAC_COMMENT_BLOCK and (
            match := _FLAC_MASK_COMMENT.search(body)
        ):
            return int(match[1], 16)
        if header[0] & _FLAC_LAST_BLOCK:
            break
    return DEFAULT_CHANNEL_MASKS.get(channel_count, 0)


def _get_chunk_format(file: BinaryIO) -> _ChunkFormat | None:
    file.seek(0)
    return _CHUNK_FORMATS.get(file.read(4))
