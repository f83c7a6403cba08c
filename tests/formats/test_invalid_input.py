import math
import random
import re
from itertools import pairwise

import pytest
from formats.samples import (
    CHOIR,
    EQUIVALENT_FILES,
    ULTRASTAR,
    UST,
    make_context_label,
    make_midi,
    make_mxl,
    make_note,
    make_score,
    make_track,
)

from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.formats.errors import MAX_BYTES
from unchoir.engine.guides.parts import expand_verses

ENTITIES = '<?xml version="1.0"?><!DOCTYPE s [<!ENTITY a "aaaa">]><score-partwise>&a;</score-partwise>'
ENDLESS_REPEAT = '<barline><repeat direction="backward" times="999999999"/></barline>'
MIDI_FILE = make_midi(
    make_track("Voice", [(0, 1, 60), (1, 2, 62)], lyrics=[(0, "la "), (1, "/lo")], set_tempo=[(1, 400_000)])
)

INVALID_FILES = {
    "bars.csv": ("#,Name,Start\nM1,la la,9.3.50\n", "line 2: '9.3.50' is in bars and beats"),
    "frames.csv": ("#,Name,Start\nM1,la la,00:00:05:12\n", "line 2: '00:00:05:12' is a timecode"),
    "samples.csv": ("#,Name,Start\nM1,la la,441000\n", "line 2: '441000' is past the limit of 24 hours"),
    "commas.csv": ("#,Name,Start,End\nR1,la,1,5,2,5\n", "line 2: commas separate both cells and decimals"),
    "clock.csv": ("#,Name,Start,End\nM1,la,0:01,500,\n", "line 2: commas separate both cells and decimals"),
    "bare.csv": ("1,5,2,5,la\n3,5,4,5,lo\n", "line 1: commas separate both cells and decimals"),
    "backwards.txt": ("1\t2\tla\n5\t4\tlo\n", "line 2: ends at 4 s, before its start"),
    "nan.txt": ("1\t2\tla\nnan\t4\tlo\n", "line 2: 'nan' is not a time"),
    "no start.txt": ("\t2\tla\n3\t4\tlo\n", "line 1: has no time"),
    "stamp.lrc": ("[00:01.00]la\n[00:o2.00]lo\n", r"line 2: '\[00:o2.00\]lo' is not a timestamp"),
    "timing.srt": ("1\n00:00:01,000 --> soon\nla\n", "line 2: 'soon' is not a time"),
    "short.TextGrid": (EQUIVALENT_FILES["short.TextGrid"][:-30], "truncated TextGrid"),
    "no tempo.txt": (ULTRASTAR.replace("#BPM", "#X"), "no #BPM"),
    "note.txt": (ULTRASTAR.replace("* 4 4", "* 4 x"), "line 5: .* is not a note"),
    "broken.xml": ("<score-partwise>\n<part>\n</score-partwise>", "line 3: malformed XML: mismatched tag"),
    "step.xml": (make_score(Alto=[make_note("C4"), make_note("H4")]), "Alto, bar 2: 'H' is not a note name"),
    "other.xml": ("<?xml version='1.0'?><museScore/>", "export it as MusicXML"),
    "entities.xml": (ENTITIES, "entities"),
    "entities16.xml": (ENTITIES.encode("utf-16"), "entities"),
    "entities.mxl": (make_mxl(ENTITIES), "entities"),
    "forever.xml": (
        make_score(Alto=[make_note("C4") * 2, make_note("C4") + ENDLESS_REPEAT]),
        "limit of 50,000 bars",
    ),
    "cut.mid": (MIDI_FILE[:-9], "truncated MIDI file"),
    "text.mid": ("la la", "is not a MIDI file"),
    "audio.wav": (b"RIFF\0\0\0\0WAVE", "is not text"),
    "page.rtf": ("{\\rtf1 la la}", "save it as plain text"),
    "score.pdf": (b"%PDF-1.7\n%\xe2\xe3\nstream\n\0\1\2", "is a PDF; .* MusicXML or MIDI"),
    "song.ass": (
        "[Script Info]\n[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,,,0,0,0,,la\n",
        "use LRC or SRT",
    ),
    "wide.txt": ("la " * 4000, "line 1: is longer than the limit"),
    "empty.lrc": ("", "contains no lyrics and no notes"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_read_invalid_file_reports_name_line_and_cause(read_guide, name):
    content, cause = INVALID_FILES[name]
    with pytest.raises(UnchoirError, match=f"{re.escape(name)}: .*{cause}"):
        read_guide(name, content)


def test_read_oversized_file_raises(read_guide):
    padding = b" " * (MAX_BYTES + 1)
    with pytest.raises(UnchoirError, match="larger than the limit of 32 MB"):
        read_guide("large.txt", padding)
    with pytest.raises(UnchoirError, match="unzips to more than the limit of 32 MB"):
        read_guide("large.mxl", make_mxl(padding))


REPEATS = make_score(
    Voice=[
        '<barline><repeat direction="forward"/></barline>'
        + make_note("C4", "a-", "b")
        + '<sound segno="1" fine="yes"/>',
        '<barline><ending number="1" type="start"/><repeat direction="backward" times="2"/></barline>'
        + make_note("D4", "c"),
        make_note("E4", extra='<tie type="stop"/>')
        + '<backup><duration>1</duration></backup><sound dalsegno="1"/>',
    ]
)
VALID_FILES = {
    **EQUIVALENT_FILES,
    "words.lrc": "[offset:20]\n[0:01][0:09]<0:01.0>Hal<0:01.5>lo <0:02.0>Welt<0:03.0>\n[0:04][solo]\n",
    "full.lab": make_context_label(0, 1, "pau", "xx")
    + make_context_label(1, 2, "k", "A4")
    + make_context_label(1, 2, "a", "A4"),
    "plain.txt": "Verse two\nG D Em\nla la (x2)\n\nChorus:\n(ooh) lo\n",
    "ultrastar.txt": ULTRASTAR,
    "a.ust": UST,
    "choir.xml": CHOIR,
    "repeats.xml": REPEATS,
    "choir.mxl": make_mxl(CHOIR),
    "song.mid": MIDI_FILE,
}
REPLACEMENT_TOKENS = [
    *(b"", b"0", b"-1", b"0.5", b"1e999", b"1e-300", b"nan", b"9" * 30, b"9" * 5000),
    *("²".encode(), b"\xff", b"\0"),
    *(bytes([mark]) for mark in b'\n\t ,;:"[]<>()/\\#-~*|'),
]


def mutate_bytes(data, rng):
    tokens = re.findall(rb"\d+|[A-Za-z]+|.", data, re.DOTALL)
    for _ in range(rng.randint(1, 3)):
        position = rng.randrange(len(tokens))
        match rng.randrange(5):
            case 0:
                tokens[position] = rng.choice(REPLACEMENT_TOKENS)
            case 1:
                tokens[position] = rng.choice(tokens)
            case 2:
                tokens[position] = bytes([rng.randrange(256)])
            case 3:
                tokens[position : position + rng.randint(1, 20)] = [b""]
            case _:
                number_indices = [index for index, token in enumerate(tokens) if token.isdigit()]
                tokens[rng.choice(number_indices or [position])] = rng.choice(REPLACEMENT_TOKENS[:9])
    return b"".join(tokens)


def assert_valid_guide(guide):
    starts = [lyric.start for lyric in guide.lyrics]
    assert set(starts) == {None} or starts == sorted(starts)
    for lyric in guide.lyrics:
        assert lyric.text and lyric.text.isprintable()
        assert lyric.end is None or (math.isfinite(lyric.end) and lyric.end >= lyric.start)
    assert all(note.start < note.end and 0 <= note.pitch <= 127 for note in guide.notes)
    assert all(previous.end <= current.start + 1e-6 for previous, current in pairwise(guide.notes))


@pytest.mark.parametrize("name", VALID_FILES)
def test_read_mutated_file_gives_valid_guide_or_one_line_error(read_all_parts, name, iteration_count=200):
    original = VALID_FILES[name].encode() if isinstance(VALID_FILES[name], str) else VALID_FILES[name]
    rng = random.Random(name)
    for _ in range(iteration_count):
        try:
            parts = read_all_parts(name, mutate_bytes(original, rng))
        except UnchoirError as error:
            assert str(error).isprintable() and len(str(error)) < 400
        else:
            for part in parts:
                assert_valid_guide(expand_verses(part, 100))
