"""Parses UltraStar songs: `#KEY:value` headers, then note lines of type, beat, length, pitch and text."""

import re
from collections import defaultdict

from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import FormatError, quote_text
from unchoir.engine.guides.formats.melody import TempoMap, make_monophonic
from unchoir.engine.guides.formats.syllables import Token, build_lyrics
from unchoir.engine.guides.formats.text import Line, normalize_text
from unchoir.engine.guides.formats.timestamps import try_parse_number
from unchoir.engine.guides.guide import Clock, Guide, Note

_HEADER = re.compile(r"\s*#\s*([\w-]+)\s*:(.*)")
_NOTE_FIELDS = r"(-?\d{1,9})\s+(-?\d{1,9})\s+([-+]?\d{1,3})(?:\s(.*))?"
_NOTE = re.compile(rf"\s*([:*FRG])\s*{_NOTE_FIELDS}", re.IGNORECASE)
_UNKNOWN_NOTE = re.compile(rf"\s*([!\"$-,.-~])\s+{_NOTE_FIELDS}")
"""The specification allows any visible ASCII character as the type. Unknown types are read as freestyle."""
_BREAK = re.compile(r"\s*-\s*(?:(-?\d{1,9})(?:\s+(-?\d{1,9}))?\s*)?")
_TEMPO_CHANGE = re.compile(r"\s*B\s+(\d{1,9})\s+(\d{1,9}(?:[.,]\d+)?)\s*")
_PLAYER = re.compile(r"\s*(?:#\s*)?P\s*(\d)\s*", re.IGNORECASE)
_PITCHED_TYPES = ":*"
_MIDDLE_C = 60.0


def count_matches(document: Document) -> int:
    """Return the number of `document.first_lines` if they include a header and a note, else 0."""
    lines = [line for _, line in document.first_lines]
    return len(lines) * (any(map(_HEADER.match, lines)) and any(map(_NOTE.fullmatch, lines)))


def read_parts(document: Document) -> list[Guide]:
    """Return a guide for each player in `document`."""
    lines = document.lines
    end_index = next((index for index, (_, line) in enumerate(lines) if line.strip() in ("E", "e")), None)
    lines = lines[:end_index]
    headers = {
        tag[1].upper(): (line_number, tag[2].strip())
        for line_number, line in lines
        if (tag := _HEADER.match(line)) and tag[2].strip()
    }
    header_values = {key: value for key, (_, value) in headers.items()}
    if "BPM" not in headers:
        raise FormatError("is an UltraStar song with no #BPM line")
    tempo, gap = _parse_header_number(headers, "BPM"), _parse_header_number(headers, "GAP") / 1000
    if tempo < 1:
        raise FormatError("#BPM must be 1 or more", headers["BPM"][0])
    # Before version 2 the tempo counted groups of four beats.
    scale = 60 if header_values.get("VERSION", "").startswith("2") else 15
    changes = [change for _, line in lines if (change := _TEMPO_CHANGE.fullmatch(line))]
    beat_durations = {
        float(change[1]): scale / max(try_parse_number(change[2]) or 1, 1) for change in changes
    }
    tempo_map = TempoMap(beat_durations, scale / tempo)
    is_relative = header_values.get("RELATIVE", "").lower() == "yes"
    if changes and is_relative:
        raise FormatError("has tempo changes (B lines) with #RELATIVE:yes; save it with absolute beats")

    tokens: dict[str, list[Token]] = defaultdict(list)
    notes: dict[str, list[Note]] = defaultdict(list)
    origins: dict[str, int] = defaultdict(int)
    player = "1"
    for line_number, line in lines:
        if note := _NOTE.fullmatch(line) or _UNKNOWN_NOTE.fullmatch(line):
            beat = origins[player] + int(note[2])
            start, end = (gap + tempo_map.to_seconds(beat + offset) for offset in (0, max(int(note[3]), 1)))
            tokens[player].append(Token(start, end, note[5] or "~"))
            if note[1] in _PITCHED_TYPES:
                notes[player].append(Note(start, end, _MIDDLE_C + int(note[4])))
        elif line_break := _BREAK.fullmatch(line):
            if tokens[player]:
                start = tokens[player][-1].start or 0.0
                if line_break[1] and not is_relative:  # The lines may be out of order.
                    start = min(start, gap + tempo_map.to_seconds(int(line_break[1])))
                tokens[player].append(Token(start, None, "\n"))
            origins[player] += int(line_break[2] or line_break[1] or 0) if is_relative else 0
        elif change := _PLAYER.fullmatch(line):
            player = change[1]
        elif re.match(r"\s*[:*FRGB-]\s+-?\d|\s*[:*]", line) and not _TEMPO_CHANGE.fullmatch(line):
            raise FormatError(f"{quote_text(line.strip())} is not a note like ': 12 4 7 la'", line_number)
    names = {
        player: header_values.get(f"P{player}") or header_values.get(f"DUETSINGERP{player}", "")
        for player in "0123456789"
    }
    if max(tokens, default="") == "3" and not names["3"]:
        # In older duets, P3 means both singers.
        shared_tokens = tokens.pop("3")
        for player in "12":
            tokens[player] += shared_tokens
            notes[player] += notes["3"]
    return [_build_guide(tokens[player], notes[player], names.get(player, "")) for player in sorted(tokens)]


def _parse_header_number(headers: dict[str, Line], key: str) -> float:
    line_number, text = headers.get(key, (0, ""))
    number = try_parse_number(text or "0")
    if number is None:
        raise FormatError(f"#{key} is {quote_text(text)}, not a number", line_number)
    return number


def _build_guide(tokens: list[Token], notes: list[Note], name: str) -> Guide:
    texts = [token.text for token in tokens if token.text != "\n"]
    if all(text.endswith(" ") for text in texts) and any(text.startswith(" ") for text in texts):
        # Leading spaces delimit the words here, so trailing spaces are an editor's padding.
        tokens = [token._replace(text=token.text.rstrip(" ")) for token in tokens]
    lyrics = build_lyrics(sorted(tokens, key=lambda token: token.start or 0.0), space_delimited=True)
    line, warnings = make_monophonic(notes)
    return Guide(tuple(lyrics), line, normalize_text(name), lyric_clock=Clock.SCORE, warnings=warnings)
