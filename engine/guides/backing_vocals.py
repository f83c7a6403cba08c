"""Finds the backing vocals in lyrics, which are the text in parentheses."""

import re
from collections.abc import Sequence
from dataclasses import replace

from unchoir.engine.guides.g2p.japanese import KANA, KANJI
from unchoir.engine.guides.guide import Lyric

MASK = "\0"

_SEPARATOR = "\x01"
_PARENTHESES = re.compile(rf"(?P<reading>(?<=[{KANJI}])[(（][{KANA}]+[)）])|[(（][^()（）]{{1,200}}[)）]")
"""The length limit keeps an unmatched parenthesis from enclosing a verse. Kana after kanji are a reading."""


def mask_backing_vocals(texts: Sequence[str]) -> list[str]:
    """Return `texts` with MASK for each character of a backing vocal, which may span several texts."""

    def mask_match(match: re.Match[str]) -> str:
        return match["reading"] or re.sub(f"[^{_SEPARATOR}]", MASK, match[0])

    joined = _SEPARATOR.join(text.replace(_SEPARATOR, MASK) for text in texts)
    return _PARENTHESES.sub(mask_match, joined).split(_SEPARATOR) if texts else []


def remove_backing_vocals(lyrics: Sequence[Lyric]) -> list[Lyric]:
    """Return each of `lyrics` with only the text that the lead sings, which may be empty."""
    masked_texts = mask_backing_vocals([lyric.text for lyric in lyrics])
    return [
        replace(lyric, text=re.sub(f"{MASK}+", " ", text).strip()) if MASK in text else lyric
        for lyric, text in zip(lyrics, masked_texts, strict=True)
    ]
