"""Mandarin G2P: rules over pinyin. A Hanzi has one reading whatever its context, and tones are ignored."""

import re

from anyascii import anyascii

from unchoir.engine.guides.g2p.phonemes import Phonemes
from unchoir.engine.guides.g2p.rules import G2pRules

_SYLLABLE = re.compile(
    "(?:[zcs]h|[bpmfdtnlgkhjqxrzcsyw])?"
    "(?:(?:[iu]?a|i?o|[ei])ng(?![aeou])|(?:[iu]?a|[eiu])n(?![aeiou])|u?ai|i?ao|ei|ou|^er|[iu][aeiou]|ve?|[aeiou])"
)
# fmt: off
_apply_rules = G2pRules(
    {
        "zh|j": "jh", "ch|q": "ch", "sh|x": "sh", "[cz]": "ts", "ng": "ng", "er": "er",
        "(?<=[zcsrh])i|(?<=[jqxy])u(?![ae])|v$": "ih", "(?<=[jqxy])u|v": "y",
        "(?:(?<=[iy])|(?<=[jqxy]u))a(?=n$)": "e", "ai": "ay", "ao": "aw", "ei": "ey", "ou": "ow",
        "iu": "y ow", "ui": "w ey", "un": "w ax n", "o(?=ng)": "u", "(?<=[iuvy])e": "e", "e": "ax",
        "i(?=V)": "y", "u(?=V)": "w",
    }
)
# fmt: on


def is_pinyin(word: str) -> bool:
    """Return whether the lower-case `word` consists of pinyin syllables, with or without tone marks."""
    return not _SYLLABLE.sub("", anyascii(word)).strip("'")


def pronounce_mandarin(word: str) -> Phonemes:
    """Return the phonemes of `word`, which is one Hanzi or lower-case pinyin."""
    syllables = _SYLLABLE.findall(anyascii(word).lower())
    return tuple(phoneme for syllable in syllables for phoneme in _apply_rules(syllable))
