"""Parses Praat TextGrids. Both the long and the short form are a sequence of numbers and quoted strings."""

import re
from dataclasses import replace

from unchoir.engine.guides.formats.cues import Cue, build_guide, make_cue
from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import (
    MAX_PARTS,
    MAX_TEXT_CHARACTERS,
    FormatError,
    check_count,
    quote_text,
)
from unchoir.engine.guides.formats.text import normalize_text
from unchoir.engine.guides.formats.timestamps import parse_time, try_parse_number
from unchoir.engine.guides.guide import WORDLESS, Guide, Unit

_VALUE = re.compile(
    r'(?:[\s=]++|![^\n]*+|\[(?:[^\[\]\n]*+\])?|[^-+.\d\s"=\[][^\s"=\[]*+){0,10000}+'
    r'("(?:[^"]++|"")*+"|[-+.\d][^\s"=\[]*+)'
)
"""Skips a bounded number of names, indices and comments, then captures a string or a number."""
_PHONEME_TIER = re.compile(r"phon|segment|\bmau\b", re.IGNORECASE)
_LEVEL = re.compile(
    r"phon\w*|segments?|syll\w*|words?|lines?|phrases?|sentences?|lyrics?|text", re.IGNORECASE
)
_COMMENT_TIER = re.compile(r"comments?|notes?|remarks?|sections?|translations?|pitch|tones?", re.IGNORECASE)


class _Scanner:
    """Reads the numbers and strings of a TextGrid in order."""

    def __init__(self, text: str) -> None:
        self._text, self._line_number, self._start, self._end = text, 1, 0, 0

    def read_token(self) -> tuple[str, int]:
        """Return the next value and its line number."""
        if not (value := _VALUE.match(self._text, self._end)):
            raise FormatError("is a truncated TextGrid")
        self._line_number += self._text.count("\n", self._start, value.start(1))
        self._start, self._end = value.span(1)
        return value[1], self._line_number

    def read_string(self) -> str:
        text, line_number = self.read_token()
        if not text.startswith('"'):
            raise FormatError(f"expected a quoted string, got {quote_text(text)}", line_number)
        return text[1:-1].replace('""', '"')

    def read_count(self) -> int:
        text, line_number = self.read_token()
        if not re.fullmatch(r"\d{1,9}", text):
            raise FormatError(f"expected a count, got {quote_text(text)}", line_number)
        return int(text)


def count_matches(document: Document) -> int:
    """Return the number of Praat headers at the start of `document`."""
    return document.text.count('"ooTextFile', 0, 1000)


def read_parts(document: Document) -> list[Guide]:
    """Return a guide for each singer in `document`, from the tier with the finest timing."""
    text = document.text
    check_count(text.count('"') // 2, "labels")
    check_count(sum(map(len, text.split('"')[1::2])), "characters", MAX_TEXT_CHARACTERS)
    header_offset = text.index('"ooTextFile')
    scanner = _Scanner("\n" * text.count("\n", 0, header_offset) + text[header_offset:])
    scanner.read_string()
    if (object_class := scanner.read_string()) != "TextGrid":
        raise FormatError(f"is a Praat {quote_text(object_class)}, not a TextGrid")
    scanner.read_token(), scanner.read_token()
    tier_count = scanner.read_count()
    check_count(tier_count, "tiers", MAX_PARTS)
    guides_by_singer: dict[str, list[Guide]] = {}
    comment_guides = []
    for _ in range(tier_count):
        name, cues = _read_tier(scanner)
        labels = [cue.text.split(maxsplit=1)[0] for cue in cues if cue.text.strip()]
        if not labels or all(try_parse_number(label) is not None for label in labels):
            continue
        guide = build_guide(cues, is_phoneme_tier=bool(_PHONEME_TIER.search(name)), daw_markers=False)
        singer = _LEVEL.sub("", name).strip(' -_:."')
        if _COMMENT_TIER.fullmatch(name):
            comment_guides.append(guide)
        else:
            guides_by_singer.setdefault(singer, []).append(replace(guide, part=singer))
    return [max(guides, key=_get_resolution) for guides in guides_by_singer.values()] or comment_guides[:1]


def _read_tier(scanner: _Scanner) -> tuple[str, list[Cue]]:
    has_ends = scanner.read_string() == "IntervalTier"
    name = normalize_text(scanner.read_string())
    scanner.read_token(), scanner.read_token()
    cues = []
    for _ in range(scanner.read_count()):
        start_text, line_number = scanner.read_token()
        end = parse_time(*scanner.read_token()) if has_ends else None
        cues.append(make_cue(parse_time(start_text, line_number), end, scanner.read_string(), line_number))
    return name, cues


def _get_resolution(guide: Guide) -> tuple[bool, int]:
    text_lyrics = [lyric for lyric in guide.lyrics if lyric.text != WORDLESS]
    return any(lyric.unit is Unit.PHONEME for lyric in text_lyrics), len(text_lyrics)
