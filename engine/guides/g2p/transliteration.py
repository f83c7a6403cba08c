"""Approximate G2P for any language: transliteration to ASCII, then each letter's most common phoneme."""

import re
import unicodedata
from itertools import zip_longest

from anyascii import anyascii

from unchoir.engine.guides.g2p.phonemes import Phonemes
from unchoir.engine.guides.g2p.rules import G2pRules

_SPELLINGS = {
    letter: spelling
    for spelling, letters in {
        **{"ch": "čć", "sh": "šśşșŝש", "zh": "žźż", "ts": "țţ", "ny": "ñńň", "w": "ł", "y": "j"},
        # Arabic and Hebrew letters that usually stand for vowels.
        **{"a": "اآىةعאע", "i": "يیےי", "u": "وו"},
    }.items()
    for letter in letters
}
"""Letters whose sound is lost in their ASCII form."""
_IMPLICIT_VOWEL_LETTER = re.compile("[\u05d0-\u05ea\u0620-\u06d3\u0900-\u0dff]")
"""Hebrew, Arabic and the Indic scripts, in which a vowel between two consonant letters is not written."""
# fmt: off
_apply_rules = G2pRules(
    {
        "shch|sch|s[hz]": "sh", "t?ch|c[sz]": "ch", "d?zh|rz": "zh", "t[sz]": "ts", "kh": "h", "ph": "f",
        "(?<=[bdgjt])h": "", "ng(?!V)|^ng": "ng", "qu": "k w", "c(?=[eiy])": "s", "ck": "k",
        "aa": "a", "ee": "e", "ii": "i", "oo": "o", "uu|ou": "u", "a[iy](?!V)": "ay", "e[iy](?!V)": "ey",
        "o[iy](?!V)": "oy", "au": "aw", "y(?=[aeiou])|(?<=V)y|i(?=[aeou])": "y", "y": "i",
    }
)
# fmt: on


def pronounce_transliterated(word: str) -> Phonemes:
    """Return approximate phonemes for the lower-case `word`, in any script."""
    spellings = [_SPELLINGS.get(letter) or anyascii(letter).lower() for letter in word]
    is_bare_consonant = [
        bool(_IMPLICIT_VOWEL_LETTER.match(letter))
        and unicodedata.category(letter) == "Lo"
        and not re.search("[aeiou]", spelling)
        for letter, spelling in zip(word, spellings, strict=True)
    ]
    letters = zip_longest(spellings, is_bare_consonant, is_bare_consonant[1:])
    return _apply_rules("".join(spelling + "a" * all(flags) for spelling, *flags in letters))
