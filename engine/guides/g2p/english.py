"""English G2P: the CMU Pronouncing Dictionary, then its words with a suffix, then rules. Also numbers."""

import gzip
import re
from bisect import bisect_left
from functools import cache
from importlib.resources import files

from unchoir.engine.guides.g2p.phonemes import Phonemes, parse_phonemes
from unchoir.engine.guides.g2p.rules import G2pRules, strip_accents
from unchoir.engine.guides.phoneme_inventory import INVENTORY

_SILENT_E = "(?=[^aeiouyrwx]e[sd]?$|Cing$)"
# fmt: off
_apply_rules = G2pRules(
    {
        "tion": "sh ax n", "sion": "zh ax n", "ture$": "ch er", "ous$": "ax s", "(?<=C)le$": "ax l",
        "(?<=..[td])ed$": "ih d", "(?<=..[pkfsh])ed$": "t", "(?<=..[sczgh])es$": "ih z",
        "(?<=VC)e(?=[sd]?$)|(?<=VCC)e(?=[sd]?$)": "",
        "eigh": "ey", "igh": "ay", "[ao]ugh": "ao", "^gh": "g", "gh": "",
        "^kn|^gn|gn$": "n", "^wr": "r", "mb$": "m", "t?ch": "ch", "sh": "sh", "th": "th", "ph": "f",
        "wh": "w", "ck": "k", "qu": "k w", "ng": "ng", "n(?=k)": "ng", "dg|g(?=e[sd]?$)": "jh",
        "s?c(?=[eiy])": "s", "(?<=[bdglmnrvwe])s$": "z", "(?<=V)h+(?!V)": "",
        "ar(?!V)": "aa r", "or": "ao r", "[eiu]r(?!V)": "er", "a(?=ll|lk)|a[uw]": "ao",
        "e[ea]|ie|ey$": "iy", "[ae][iy]": "ey", "o[iy]": "oy", "oo|ew|u[ei]": "uw",
        "o[ae]|ow$": "ow", "o[uw]": "aw",
        f"a{_SILENT_E}": "ey", f"e{_SILENT_E}": "iy", f"[iy]{_SILENT_E}": "ay", f"o{_SILENT_E}": "ow",
        f"u{_SILENT_E}|u$": "uw", "a(?=h*$)": "aa", "o(?=h*$)": "ow", "y(?=V)": "y", "[eiy]$|i(?=V)": "iy",
        "a": "ae", "e": "eh", "[iy]": "ih", "o": "aa", "u": "ah",
    }
)
_SUFFIXES = {
    "'s": "z", "s": "z", "'d": "d", "ed": "d", "'ll": "l", "'ve": "v", "'re": "r", "n't": "n t",
    "ing": "ih ng", "in'": "ih n", "in": "ih n", "eth": "ih th", "est": "ih s t", "'st": "s t",
    "er": "er", "ly": "l iy", "ness": "n ax s", "less": "l ax s", "ful": "f ax l", "y": "iy",
}
# fmt: on
_SIBILANTS = {"s", "z", "sh", "ch", "jh"}
_VOICELESS = {"p", "t", "k", "f", "th", "s", "sh", "ch"}

_UNITS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"),
    *("twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = ((1_000_000, "million"), (1000, "thousand"), (100, "hundred"))
_ORDINALS = {
    **{"one": "first", "two": "second", "three": "third", "five": "fifth"},
    **{"eight": "eighth", "nine": "ninth", "twelve": "twelfth"},
}

NUMBER = r"(?P<digits>[0-9]+(?:,[0-9]{3})*)(?P<suffix>st|nd|rd|th|'?s)?"


@cache
def _load_dictionary() -> list[bytes]:
    """Return the sorted lines for binary search. Parsing all 135,000 takes longer than a song's lookups."""
    compressed = files(__package__).joinpath("cmudict.dict.gz").read_bytes()
    return sorted(gzip.decompress(compressed).splitlines())


def look_up_word(word: str) -> Phonemes:
    """Return the dictionary's first pronunciation of `word`, or an empty tuple."""
    entries, key = _load_dictionary(), f"{word} ".encode()
    index = bisect_left(entries, key)
    if index == len(entries) or not entries[index].startswith(key):
        return ()
    return parse_phonemes(entries[index].decode().partition("#")[0].split()[1:])


def pronounce_english(word: str) -> Phonemes:
    """Return the phonemes of the lower-case English `word`."""
    word = strip_accents(word)
    spellings = [word]
    if re.search(r"(.)\1\1", word):  # elongated: "looove", "sooo"
        spellings = [re.sub(r"(.)\1{2,}", letters, word) for letters in (r"\1", r"\1\1")]
    for spelling in spellings:
        phonemes = _look_up_variants(spelling) or _look_up_with_suffix(spelling)
        if phonemes := phonemes or _look_up_variants(spelling.strip("'")):
            return phonemes
    return _apply_rules(spellings[-1])


def _look_up_variants(word: str) -> Phonemes:
    if re.fullmatch("h?m+", word):  # humming, which the dictionary would spell out
        return tuple(phoneme._replace(is_nucleus=True) for phoneme in parse_phonemes(["m"]))
    has_elision = "'" in word[1:-1]  # "heav'nly"
    return look_up_word(word) or (look_up_word(word.replace("'", "e")) if has_elision else ())


def _look_up_with_suffix(word: str) -> Phonemes:
    for suffix, symbols in _SUFFIXES.items():
        stem = word.removesuffix(suffix)
        if stem == word or len(stem) < 3:
            continue
        stems = [stem]
        if suffix[0] in "eiy":
            stems = [stem + "e", stem, stem[:-1]] if stem[-1] == stem[-2] else [stem + "e", stem]
        if phonemes := next(filter(None, map(look_up_word, stems)), ()):
            return phonemes + parse_phonemes(_assimilate_suffix(symbols, INVENTORY[phonemes[-1].id]).split())
    return ()


def _assimilate_suffix(suffix: str, previous: str) -> str:
    """Return the symbols of `suffix` after `previous`. Only -s and -ed vary."""
    if (suffix == "z" and previous in _SIBILANTS) or (suffix == "d" and previous in ("t", "d")):
        return f"ih {suffix}"
    return {"z": "s", "d": "t"}.get(suffix, suffix) if previous in _VOICELESS else suffix


def spell_out_number(number_text: str, suffix: str | None) -> list[str]:
    """Return the words for `number_text` and `suffix`, the groups of a `NUMBER` match."""
    digits = number_text.replace(",", "")
    if digits[0] == "0" or len(digits) > 9:
        words = [_UNITS[int(digit)] for digit in digits]
    elif re.fullmatch("(1[1-9]|20)[1-9][0-9]", number_text):  # a year
        words = _spell_out_cardinal(int(digits[:2])) + _spell_out_cardinal(int(digits[2:]))
    else:
        words = _spell_out_cardinal(int(digits))
    if suffix in ("s", "'s"):
        words[-1] += "'s"
    elif suffix:
        words[-1] = _ORDINALS.get(words[-1]) or re.sub("y$", "ie", words[-1]) + "th"
    return words


def _spell_out_cardinal(number: int) -> list[str]:
    for size, name in _SCALES:
        if number >= size:
            return [*_spell_out_cardinal(number // size), name, *_spell_out_cardinal(number % size)]
    if number >= 20:
        return [_TENS[number // 10 - 2], *_spell_out_cardinal(number % 10)]
    return [_UNITS[number]] if number else []
