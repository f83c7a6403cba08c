"""Recognises labels that are phonemes rather than words."""

import re
import unicodedata
from collections.abc import Sequence

from unchoir.engine.guides.guide import WORDLESS
from unchoir.engine.guides.phoneme_inventory import parse_phoneme_symbol

_IPA = {
    symbol: name
    for name, symbols in {
        **{"a": "ɑ ɐ ɒ", "ae": "æ", "ax": "ə ʌ", "er": "ɚ ɝ ɜ œ ø", "e": "ɛ", "ih": "ɪ ʏ", "i": "y ɨ"},
        **{"o": "ɔ", "u": "ʊ ɯ ʉ", "ay": "aɪ aj", "aw": "aʊ", "ey": "eɪ ej", "ow": "oʊ əʊ əw", "oy": "ɔɪ ɔj"},
        **{"ng": "ŋ", "n": "ɴ ɲ", "m": "ɱ", "l": "ɫ ʎ", "r": "ɹ ɾ ʁ ʀ ɻ", "y": "j", "g": "ɡ ɟ ɣ", "k": "c"},
        **{"th": "θ", "dh": "ð", "sh": "ʃ ɕ ʂ", "jh": "ʒ dʒ ʑ dʑ", "ch": "tʃ tɕ", "h": "x ç χ ɦ"},
        **{"f": "ɸ", "v": "β ʋ", "z": "dz", "cl": "ʔ"},
    }.items()
    for symbol in symbols.split()
}
_IPA_MARKS = re.compile(r"[ʰ-\u036f]")
_AMBIGUOUS_SYMBOLS = frozenset(("a", "i", "o", "ah", "ay", "aw", "eh", "er", "ow", "oy", "uh"))


def is_rest(symbol: str) -> bool:
    """Return whether the label `symbol` denotes silence."""
    return parse_phoneme_symbol(symbol) == ("sil",) or symbol.lower() in ("silb", "sile", "<eps>", "<p:>", "")


def try_parse_phonemes(labels: Sequence[str], is_phoneme_tier: bool = False) -> list[str] | None:
    """Return `labels` as Sinsy or ARPAbet symbols, or None if they are words.

    `is_phoneme_tier` means that the file declares phonemes, so fewer of them need to be known symbols.
    """
    symbols = [label.strip() for label in labels]
    unique_symbols = set(symbols)
    if any(not symbol.isascii() and _convert_ipa(symbol) != symbol for symbol in unique_symbols):
        symbols = [_convert_ipa(symbol) for symbol in symbols]
    candidates = [symbol for symbol in symbols if symbol not in ("", WORDLESS)]
    known_count = sum(parse_phoneme_symbol(symbol) is not None or is_rest(symbol) for symbol in candidates)
    if not candidates or known_count < (0.5 if is_phoneme_tier else 0.8) * len(candidates):
        return None
    # "Ah, ah" and "I" are words as well as symbols.
    is_ambiguous = _AMBIGUOUS_SYMBOLS.issuperset(map(str.lower, candidates))
    return symbols if is_phoneme_tier or not is_ambiguous else None


def _convert_ipa(symbol: str) -> str:
    if symbol in _IPA:
        return _IPA[symbol]
    base_symbol = _IPA_MARKS.sub("", symbol if symbol.isalpha() else unicodedata.normalize("NFD", symbol))
    return _IPA.get(base_symbol, base_symbol or symbol)
