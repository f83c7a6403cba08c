"""Parses the chunks and events of a Standard MIDI File.

mido is not used for reading: it rejects unknown chunks, invalid key signatures and running status after
SysEx, and drops the delta time of unknown meta events.
"""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from unchoir.engine.guides.formats.errors import MAX_ENTRIES, MAX_PARTS, FormatError, check_count

META = 0xFF
NOTE_OFF = 0x80
NOTE_ON = 0x90
CONTROL_CHANGE = 0xB0

_SYSEX_STATUSES = (0xF0, 0xF7)
_END_OF_TRACK = 0x2F
_NOTES_OFF_CONTROLLERS = (120, 123)
_MAX_MIDI_BYTES = 4 << 20
_MAX_EVENTS = 3 * MAX_ENTRIES
"""A note-on, a note-off and a lyric for each note."""
_SYSTEM_DATA_LENGTHS = {0xF1: 1, 0xF2: 2, 0xF3: 1}
_HEADER = struct.Struct(">4sIHHh")
_CHUNK_HEADER = struct.Struct(">4sI")
_TRUNCATED = "is a truncated MIDI file"


class Event(NamedTuple):
    tick: int
    """Absolute, from the start of the track."""
    status: int
    number: int
    """The meta event's type, or the channel message's first data byte."""
    data: bytes
    """The remaining data bytes."""


class MidiFile(NamedTuple):
    format_type: int
    division: int
    tracks: list[list[Event]]
    """Meta events, note events, and the control changes that end all notes."""


def parse_midi_file(data: bytes) -> MidiFile:
    """Parse `data` from its MThd chunk, which follows a RIFF header in an .rmi file."""
    check_count(len(data), "bytes of MIDI", _MAX_MIDI_BYTES)
    offset = data.index(b"MThd")
    tracks: list[list[Event]] = []
    try:
        _, length, format_type, track_count, division = _HEADER.unpack_from(data, offset)
        check_count(track_count, "tracks", MAX_PARTS)
        offset += _CHUNK_HEADER.size + length
        # Some writers declare too few tracks. Any other trailing data is ignored.
        while len(tracks) < track_count or data.startswith(b"MTrk", offset):
            chunk_type, length = _CHUNK_HEADER.unpack_from(data, offset)
            start, offset = offset + _CHUNK_HEADER.size, offset + _CHUNK_HEADER.size + length
            if chunk_type == b"MTrk":
                capacity = _MAX_EVENTS - sum(map(len, tracks))
                tracks.append(list(islice(_parse_events(data[start:offset], length), capacity + 1)))
                check_count(sum(map(len, tracks)), "note and meta events", _MAX_EVENTS)
                check_count(len(tracks), "tracks", MAX_PARTS)
    except struct.error, IndexError:
        raise FormatError(_TRUNCATED) from None
    return MidiFile(format_type, division, tracks)


def _parse_events(data: bytes, declared_length: int) -> Iterator[Event]:
    """Raise IndexError if `data` ends before both `declared_length` and an End of Track event."""
    offset = tick = running_status = 0
    while offset < declared_length:
        delta, offset = _parse_variable_length(data, offset)
        tick += delta
        status = running_status
        if data[offset] & 0x80:
            status, offset = data[offset], offset + 1
        if status == META:
            meta_type = data[offset]
            if meta_type == _END_OF_TRACK:
                yield Event(tick, META, meta_type, b"")
                return
            length, offset = _parse_variable_length(data, offset + 1)
            yield Event(tick, META, meta_type, data[offset : offset + length])
        elif status in _SYSEX_STATUSES:
            length, offset = _parse_variable_length(data, offset)
        elif status > 0xF0:
            length = _SYSTEM_DATA_LENGTHS.get(status, 0)
        elif status:
            running_status, length = status, 1 if 0xC0 <= status < 0xE0 else 2
            ends_all_notes = status & 0xF0 == CONTROL_CHANGE and data[offset] in _NOTES_OFF_CONTROLLERS
            if status & 0xF0 in (NOTE_OFF, NOTE_ON) or ends_all_notes:
                yield Event(tick, status, min(data[offset], 127), data[offset + 1 : offset + 2])
        else:
            raise FormatError(f"is a corrupt MIDI file (the event at tick {tick} has no status byte)")
        offset += length
    if offset > len(data):
        raise FormatError(_TRUNCATED)


def _parse_variable_length(data: bytes, offset: int) -> tuple[int, int]:
    """Return the variable-length quantity at `offset`, and the offset after it."""
    value = 0
    for index in range(offset, offset + 4):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    raise FormatError("is a corrupt MIDI file (a delta time or length is longer than 4 bytes)")
