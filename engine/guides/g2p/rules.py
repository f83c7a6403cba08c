"""Rule-based G2P: patterns are tried in order at each letter, and the first match gives the phonemes."""

import re
import unicodedata
from collections.abc import Mapping
from functools import cached_property

from unchoir.engine.guides.g2p.phonemes import Phonemes, parse_phonemes

_DEFAULT_SYMBOLS = {
    **{letter: letter for letter in "abdefghiklmnoprstuvwyz"},
    **{"c": "k", "j": "jh", "q": "k", "x": "k s"},
}
_LIGATURES = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ß": "ss", "ı": "i", "ł": "l"})


def strip_accents(word: str) -> str:
    """Return `word` with ligatures expanded and combining marks removed."""
    letters = unicodedata.normalize("NFD", word.translate(_LIGATURES))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


class G2pRules:
    """`rules` maps patterns, which must have no capturing groups, to ARPAbet or Sinsy symbols.

    In a pattern, V is any vowel letter and C any other letter. A letter with no rule has its default phoneme,
    a doubled consonant is one phoneme, and only the letters in `accented` retain their accents.
    """

    def __init__(self, rules: Mapping[str, str], accented: str = "") -> None:
        self._accented = accented
        self._rules = {**rules, **{f"{letter}(?={letter})": "" for letter in "bcdfgklmnprstvz"}}
        self._rules |= {
            letter: symbols for letter, symbols in _DEFAULT_SYMBOLS.items() if letter not in rules
        }

    @cached_property
    def _compiled_rules(self) -> tuple[re.Pattern[str], list[Phonemes]]:
        vowels = "aeiouy" + "".join(letter for letter in self._accented if strip_accents(letter) in "aeiou")
        pattern = "|".join(f"({rule})" for rule in self._rules)
        pattern = pattern.replace("V", f"[{vowels}]").replace("C", f"[^{vowels}]")
        return re.compile(pattern), [parse_phonemes(symbols.split()) for symbols in self._rules.values()]

    def __call__(self, word: str) -> Phonemes:
        pattern, rule_phonemes = self._compiled_rules
        letters = "".join(letter if letter in self._accented else strip_accents(letter) for letter in word)
        matches = pattern.finditer(letters.replace("'", ""))
        return tuple(phoneme for match in matches for phoneme in rule_phonemes[(match.lastindex or 0) - 1])
