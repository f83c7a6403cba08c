"""Constructs that the MIDI and UltraStar specifications allow."""

import struct
from pathlib import Path

import pytest
from formats.samples import get_lyric_text, get_timed_notes, make_midi, make_track

from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.formats.text import get_declared_encoding
from unchoir.engine.guides.reader import read_parts

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "scores"
FIRST_NOTE, SECOND_NOTE, END_OF_TRACK = "00903c50 603c00", "003e50 603e00", "00ff2f00"
TWO_NOTES = [(0, 0.5, 60), (0.5, 1, 62)]


def make_chunk(chunk_type, data):
    return chunk_type + struct.pack(">I", len(data)) + data


def make_raw_midi(*tracks, format_type=1, header_padding=b""):
    header = make_chunk(b"MThd", struct.pack(">HHH", format_type, len(tracks), 96) + header_padding)
    return header + b"".join(make_chunk(b"MTrk", bytes.fromhex(events)) for events in tracks)


def test_read_unknown_meta_event_keeps_delta_time():
    (guide,) = read_parts(FIXTURE_DIRECTORY / "unknown-meta-event.mid")
    assert [note.start for note in guide.notes] == [0, 1.5, 2]


@pytest.mark.parametrize(
    "event",
    [
        "ff0f0141",
        "ff0000",
        "ff59020900",
        "ff5405ffffffffff",
        "ff5800",
        "ff510407a12000",
        "f0024310",
        "f701f8",
        "fe",
    ],
)
def test_read_event_between_notes_keeps_running_status(read_guide, event):
    assert (
        get_timed_notes(
            read_guide("a.mid", make_raw_midi(f"{FIRST_NOTE} 00{event} {SECOND_NOTE} {END_OF_TRACK}"))
        )
        == TWO_NOTES
    )


@pytest.mark.parametrize(
    "data",
    [
        make_raw_midi(FIRST_NOTE + SECOND_NOTE),
        make_raw_midi(FIRST_NOTE + SECOND_NOTE + END_OF_TRACK + "0090 4050"),
        make_raw_midi(FIRST_NOTE + SECOND_NOTE + END_OF_TRACK, header_padding=b"\0\0"),
        make_raw_midi(FIRST_NOTE + SECOND_NOTE + END_OF_TRACK) + make_chunk(b"XFIH", b"MTrk") + b"\x1a",
        make_raw_midi("00903c50 60b07b00 00903e50 60ff2f00"),
    ],
)
def test_read_unusual_midi_structure_gives_notes(read_guide, data):
    assert get_timed_notes(read_guide("a.mid", data)) == TWO_NOTES


def test_read_type_2_midi_uses_each_track_tempo(read_all_parts):
    parts = read_all_parts("a.mid", make_raw_midi("00ff51030f4240" + FIRST_NOTE, FIRST_NOTE, format_type=2))
    assert [get_timed_notes(part) for part in parts] == [[(0, 1, 60)], [(0, 0.5, 60)]]


def test_read_truncated_midi_raises(read_guide):
    data = make_raw_midi(FIRST_NOTE + END_OF_TRACK, "00ff03024142" + FIRST_NOTE + END_OF_TRACK)
    for length in range(8, len(data) - 1):
        with pytest.raises(UnchoirError, match="truncated MIDI file"):
            read_guide("a.mid", data[:length])


@pytest.mark.parametrize(
    ("notes", "warning_count"),
    [
        ([(0, 1.2, 64), (1, 2, 62), (2, 3, 65)], 0),
        ([(0, 1, 64), (0, 1, 64), (1, 2, 62)], 0),
        ([(0, 1, 64), (0, 1, 60), (1, 2, 62)], 1),
        ([(0, 4, 60), (1, 2, 64)], 1),
    ],
)
def test_read_overlapping_notes_warns_unless_legato_or_doubled(read_guide, notes, warning_count):
    assert len(read_guide("a.mid", make_midi(make_track("Piano", notes))).warnings) == warning_count


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# bpm : 15\n#GAP:\n: 0 1 0 a\n-\n: 1 1 2 b\nE\n#BPM:1\n: x", [(0, 1, 60), (1, 2, 62)]),
        ("#BPM:15\n:\t0\t1\t0\ta \nX 1 1 2 b\n", [(0, 1, 60)]),
        ("#BPM:15\n: 0 1 0 a \nB 1 30\n: 2 1 2 b\n", [(0, 1, 60), (1.5, 2, 62)]),
        (
            "#BPM:15\n#RELATIVE:yes\nP1\n: 0 1 0 a\n- 1 4\nP2\n: 0 1 4 c\nP1\n: 0 1 2 b\n",
            [(0, 1, 60), (4, 5, 62)],
        ),
    ],
)
def test_read_ultrastar_construct_gives_notes(read_guide, text, expected):
    guide = read_guide("a.txt", text)
    assert (get_lyric_text(guide), get_timed_notes(guide)) == ("a b", expected)


def test_read_ultrastar_named_third_voice_is_a_part(read_all_parts):
    text = "#BPM:15\n#P1:A\n#P2:B\n#P3:C\nP1\n: 0 1 0 a\nP2\n: 1 1 0 b\nP3\n: 2 1 0 c\n"
    assert [get_lyric_text(part) for part in read_all_parts("a.txt", text)] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ((FIXTURE_DIRECTORY / "ultrastar-cp1250.txt").read_bytes(), "cp1250"),
        (b"#TITLE:\xe9\r# encoding : cp1252\r", "cp1252"),
        ("#ENCODING:CP1250\n#TITLE:Łąka".encode(), "utf-8-sig"),
        (b"#ENCODING:Auto\n#TITLE:\xe9", None),
    ],
)
def test_get_declared_encoding_returns_codec(data, expected):
    assert get_declared_encoding(data) == expected
