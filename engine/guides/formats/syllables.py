"""Converts the timed tokens of karaoke formats to words and syllables."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from unchoir.engine.guides.formats.text import normalize_text
from unchoir.engine.guides.guide import WORDLESS, Lyric, Unit

MELISMA_MARKS = frozenset(("-", "~", "_", "+", "ー", "−", "–", "—", "--", "__"))
"""The text of a note that sustains the previous syllable."""

_UNSPACED_SCRIPT = re.compile(r"[ぁ-ヿ㐀-鿿가-힣]")
_LINE_BREAKS = "/\\\r\n"


class Token(NamedTuple):
    start: float | None
    end: float | None
    text: str
    """Includes the surrounding spaces, hyphens and line breaks."""


def is_space_delimited(tokens: Sequence[Token]) -> bool:
    """Return whether spaces delimit the words of `tokens` ("lit", "tle ", "star"), rather than hyphens."""
    spaced_count = sum(token.text.startswith(" ") or token.text.endswith(" ") for token in tokens)
    return spaced_count > 0.15 * len(tokens)


def classify_unit(text: str) -> Unit:
    """Return the unit of `text`. CJK text has no spaces, so its length decides."""
    character_count = len(_UNSPACED_SCRIPT.findall(text))
    if " " in text or character_count > 5:
        return Unit.LINE
    return Unit.SYLLABLE if 0 < character_count <= 3 else Unit.WORD


def build_lyrics(tokens: Sequence[Token], space_delimited: bool) -> list[Lyric]:
    """Return the lyrics in `tokens`. If `space_delimited`, tokens with no space between are one word."""
    lyrics: list[Lyric] = []
    in_word = False
    for start, end, raw_text in tokens:
        # A slash is a line break, unless a pair of them encloses typed phonemes.
        stripped = raw_text.strip()
        is_phonemes = len(stripped) > 2 and stripped[0] == stripped[-1] == "/"
        text = stripped if is_phonemes else stripped.strip(_LINE_BREAKS + " ")
        prefix, _, suffix = raw_text.partition(text) if text else (raw_text, "", "")
        if lyrics and prefix:
            ends_line = lyrics[-1].ends_line or any(mark in prefix for mark in _LINE_BREAKS)
            lyrics[-1] = replace(lyrics[-1], ends_line=ends_line)
            in_word = in_word and lyrics[-1].is_joined and not ends_line
        if text not in MELISMA_MARKS and (text == WORDLESS or any(map(str.isalnum, text))):
            is_continuation = bool(lyrics) and (in_word or text[0] == "-")
            if is_continuation:
                lyrics[-1] = replace(lyrics[-1], is_joined=True, unit=_demote_to_syllable(lyrics[-1].unit))
            words = normalize_text(text.replace("~", "").strip("-_"))
            unit = _demote_to_syllable(classify_unit(words)) if is_continuation else classify_unit(words)
            lyrics.append(Lyric(start, end, words, unit, is_joined=text[-1] == "-"))
            in_word = space_delimited or text[-1] == "-"
        elif text and lyrics:
            lyrics[-1] = replace(lyrics[-1], end=end)
            if text not in MELISMA_MARKS:  # punctuation
                written_text = (lyrics[-1].written_text or lyrics[-1].text) + normalize_text(text)
                lyrics[-1] = replace(lyrics[-1], written_text=written_text)
        if lyrics and suffix:
            lyrics[-1] = replace(lyrics[-1], ends_line=any(mark in suffix for mark in _LINE_BREAKS))
            in_word = in_word and lyrics[-1].is_joined
    if lyrics:
        lyrics[-1] = replace(lyrics[-1], is_joined=False)
    return lyrics


def _demote_to_syllable(unit: Unit) -> Unit:
    return Unit.SYLLABLE if unit is Unit.WORD else unit
