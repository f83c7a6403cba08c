"""Splitting a file into segments that decode independently: chained Ogg streams and concatenated files."""

import io
import re
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, BinaryIO

_SCAN_BYTES, _MAX_MATCH_BYTES = 1 << 20, 64
_FLAC_HEADER = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")
_WAV_HEADER = re.compile(rb"RIFF....WAVE(?:fmt |JUNK|bext|LIST)", re.DOTALL)
_ID3_HEADER = re.compile(rb"ID3[\x02-\x04]\x00.([\x00-\x7f]{4})(?:[A-Z][A-Z0-9]{2}|\x00{3})", re.DOTALL)
_XING_HEADER = re.compile(rb"\xff[\xe2-\xfb].{2,4}\x00{7,32}(?:Xing|Info)\x00{3}(.)(.{8})", re.DOTALL)
_XING_HAS_COUNTS = 3
_ID3V1_BYTES, _MIN_MP3_BYTES = 128, 256
_OGG_CAPTURE = re.compile(rb"OggS\x00")
_OGG_HEADER = struct.Struct("<5sBq8xIB")
_OGG_FIRST_PAGE = 2
_BIT_REVERSAL = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass(frozen=True)
class Segment:
    """The bytes from `start` to `stop` of a file."""

    start: int
    stop: int
    format_name: str | None = None
    """The FFmpeg demuxer, or None to probe the content."""
    options: Mapping[str, str] = field(default_factory=dict)
    packet_count: int | None = None
    """The count in an MP3's Xing header, if the segment has the size that the header states."""
    is_truncated: bool = False
    has_lost_pages: bool = False
    has_lost_first_page: bool = False


class SegmentReader(io.RawIOBase):
    """A file object for one segment. It has no name, so FFmpeg cannot probe by extension."""

    def __init__(self, file: BinaryIO, segment: Segment) -> None:
        self._file, self._start, self._size = file, segment.start, segment.stop - segment.start
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        if self._position >= self._size:
            return 0
        self._file.seek(self._start + self._position)
        data = self._file.read(min(len(buffer), self._size - self._position))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def split_flac(file: BinaryIO, size: int) -> list[Segment]:
    """Split `file`, of `size` bytes, at each FLAC stream header."""
    return _split_at_headers(file, size, _FLAC_HEADER)


def split_wav(file: BinaryIO, size: int) -> list[Segment]:
    """Split `file`, of `size` bytes, at each RIFF header."""
    return _split_at_headers(file, size, _WAV_HEADER)


def split_mp3(file: BinaryIO, size: int) -> list[Segment]:
    """Split `file`, of `size` bytes, at each ID3 tag and Xing header. The segments exclude the tags."""
    tag_stops = {}
    for offset, match in _find_matches(file, _ID3_HEADER):
        tag_size = sum(byte << 7 * index for index, byte in enumerate(reversed(match[1])))
        tag_stops[offset] = offset + 10 + tag_size
    xing_counts = {
        offset: struct.unpack(">II", match[2])
        for offset, match in _find_matches(file, _XING_HEADER)
        if match[1][0] & _XING_HAS_COUNTS == _XING_HAS_COUNTS
    }
    segments, tag_stop = [], 0
    for start, stop in pairwise(sorted({0, *tag_stops, *xing_counts, size})):
        tag_stop = max(tag_stop, tag_stops.get(start, 0))
        start = max(start, tag_stop)
        if stop - start < _MIN_MP3_BYTES:
            continue
        packet_count, byte_count = xing_counts.get(start, (None, 0))
        missing_bytes = byte_count - (stop - start)
        if not -_MIN_MP3_BYTES < missing_bytes <= 0:  # an ID3v1 tag may follow
            packet_count = None
        is_truncated = missing_bytes > tag_stop + _ID3V1_BYTES  # some encoders count the tags
        segments.append(Segment(start, stop, "mp3", {}, packet_count, is_truncated))
    return segments or [Segment(0, size)]


def split_ogg(file: BinaryIO, size: int) -> list[Segment]:
    """Split `file`, of `size` bytes, at each link of the chain, and mark links with CRC failures."""
    segments = [Segment(0, size, "ogg")]
    expected_offset, has_audio = 0, False
    for offset, stop, flags, granule_position in _read_ogg_pages(file):
        segment = segments[-1]
        if flags & _OGG_FIRST_PAGE and has_audio:
            segments[-1] = replace(segment, stop=offset, is_truncated=offset > expected_offset)
            segments.append(Segment(offset, size, "ogg"))
            has_audio = False
        elif offset > expected_offset:
            is_first = segment.has_lost_first_page or not has_audio
            segments[-1] = replace(segment, has_lost_pages=True, has_lost_first_page=is_first)
        has_audio |= granule_position > 0
        expected_offset = stop
    file.seek(expected_offset)
    if file.read(3) not in (b"", b"TAG", b"APE", b"ID3"):
        segments[-1] = replace(segments[-1], stop=expected_offset, is_truncated=True)
    return segments if has_audio or len(segments) == 1 else segments[:-1]


def _read_ogg_pages(file: BinaryIO) -> Iterator[tuple[int, int, int, int]]:
    """Yield the start offset, stop offset, flags and granule position of each page with a valid CRC."""
    stop = 0
    for offset, _ in _find_matches(file, _OGG_CAPTURE):
        file.seek(offset)
        if offset < stop or len(header := file.read(_OGG_HEADER.size)) < _OGG_HEADER.size:
            continue
        _, flags, granule_position, checksum, lacing_count = _OGG_HEADER.unpack(header)
        lacing = file.read(lacing_count)
        page = header[:22] + bytes(4) + header[26:] + lacing + file.read(sum(lacing))
        # Ogg uses the polynomial of zlib, with the opposite bit order and no inversion.
        reversed_checksum = zlib.crc32(page.translate(_BIT_REVERSAL), 0xFFFFFFFF) ^ 0xFFFFFFFF
        if f"{reversed_checksum:032b}"[::-1] == f"{checksum:032b}":
            stop = offset + len(page)
            yield offset, stop, flags, granule_position


def _split_at_headers(file: BinaryIO, size: int, pattern: re.Pattern[bytes]) -> list[Segment]:
    offsets = {0, size} | {offset for offset, _ in _find_matches(file, pattern)}
    return [Segment(start, stop) for start, stop in pairwise(sorted(offsets))]


def _find_matches(file: BinaryIO, pattern: re.Pattern[bytes]) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield each match with its file offset. The caller may seek in `file` between matches."""
    for offset in range(0, file.seek(0, io.SEEK_END), _SCAN_BYTES):
        file.seek(offset)
        for match in pattern.finditer(file.read(_SCAN_BYTES + _MAX_MATCH_BYTES)):
            if match.start() < _SCAN_BYTES:
                yield offset + match.start(), match
