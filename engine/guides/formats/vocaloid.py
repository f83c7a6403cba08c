"""Parses singing synthesiser sequences, which are sections of `key=value`: UTAU's UST and Vocaloid's VSQ."""

import re
from collections.abc import Sequence

from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import FormatError, quote_text
from unchoir.engine.guides.formats.melody import TempoMap, make_monophonic
from unchoir.engine.guides.formats.syllables import Token, build_lyrics
from unchoir.engine.guides.formats.text import Line, normalize_text, split_lines
from unchoir.engine.guides.formats.timestamps import try_parse_number
from unchoir.engine.guides.guide import Clock, Guide, Note

_TICKS_PER_BEAT = 480
_CHUNK_PREFIX = re.compile(r"DM:\d+:")

type _Sections = dict[str, dict[str, str]]


def count_matches(document: Document) -> int:
    """Return the number of `document.first_lines` if they include a UST's settings section, else 0."""
    return len(document.first_lines) * any("[#SETTING]" in line for _, line in document.first_lines)


def read_parts(document: Document) -> list[Guide]:
    """Return the one guide of the UST `document`."""
    lyric_notes = []
    time, tempo = 0.0, 120.0
    for name, section in _parse_sections(document.lines).items():
        tempo = max(try_parse_number(section.get("Tempo", "")) or tempo, 1.0)
        if "Length" not in section:
            continue
        start, time = time, time + _read_number(section, "Length", name) * 60 / tempo / _TICKS_PER_BEAT
        # Some voice banks prefix the preceding vowel: "a か".
        lyric = section.get("Lyric", "").rpartition(" ")[2]
        if lyric not in ("R", "r", ""):
            lyric_notes.append((Note(start, time, _read_number(section, "NoteNum", name)), lyric))
    return [_build_guide(lyric_notes, "")]


def extract_sequence(tokens: Sequence[Token]) -> bytes:
    """Return the VSQ text in the numbered chunks among a MIDI track's text `tokens`, or no bytes."""
    chunks = [token.text[prefix.end() :] for token in tokens if (prefix := _CHUNK_PREFIX.match(token.text))]
    return "".join(chunks).encode("latin-1")


def read_sequence(text: str, tempo_map: TempoMap) -> Guide:
    """Return the guide of the VSQ `text`, timed by `tempo_map`."""
    sections = _parse_sections(split_lines(text))
    # The count-in bars are not part of the song. They are assumed to be in 4/4.
    count_in_bars = try_parse_number(sections.get("Master", {}).get("PreMeasure", "")) or 0
    count_in = tempo_map.to_seconds(count_in_bars * 4 * _TICKS_PER_BEAT)
    lyric_notes = []
    for position, names in sections.get("EventList", {}).items():
        for name in names.split(","):
            event, tick = sections.get(name, {}), try_parse_number(position)
            if event.get("Type") == "Anote" and tick is not None:
                end = tempo_map.to_seconds(tick + _read_number(event, "Length", name))
                note = Note(tempo_map.to_seconds(tick), end, _read_number(event, "Note#", name))
                lyric = sections.get(event.get("LyricHandle", ""), {}).get("L0", "").split(",")[0].strip('"')
                lyric_notes.append((note.shift_times(-count_in), lyric))
    return _build_guide(lyric_notes, sections.get("Common", {}).get("Name", ""))


def _parse_sections(lines: Sequence[Line]) -> _Sections:
    sections: _Sections = {}
    section: dict[str, str] = {}
    for _, line in lines:
        key, equals, value = line.strip().partition("=")
        if equals:
            section[key] = value
        elif key.startswith("["):
            section = sections.setdefault(key.strip("[]"), {})
    return sections


def _read_number(section: dict[str, str], key: str, section_name: str) -> float:
    number = try_parse_number(section.get(key, ""))
    if number is None or number < 0:
        raise FormatError(f"section {quote_text(section_name)} has no valid {key}")
    return number


def _build_guide(lyric_notes: Sequence[tuple[Note, str]], name: str) -> Guide:
    lyric_notes = [(note, text) for note, text in lyric_notes if note.end > note.start]
    lyric_notes.sort(key=lambda pair: pair[0].start)
    tokens = [Token(note.start, note.end, normalize_text(text)) for note, text in lyric_notes]
    lyrics = tuple(build_lyrics(tokens, space_delimited=False))
    notes, warnings = make_monophonic([note for note, _ in lyric_notes])
    part_name = normalize_text(name)
    return Guide(lyrics, notes, part_name, lyric_clock=Clock.SCORE, is_complete_part=True, warnings=warnings)
