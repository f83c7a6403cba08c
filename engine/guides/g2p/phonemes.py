"""The output types of grapheme-to-phoneme conversion."""

from collections.abc import Iterable
from typing import NamedTuple

from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.phoneme_inventory import CONSONANTS, INDEX, SINGING, parse_phoneme_symbol


class Phoneme(NamedTuple):
    id: int
    """An index into the inventory."""
    is_nucleus: bool
    """A syllable nucleus lasts as long as its note. Consonants and a diphthong's off-glide are short."""


Phonemes = tuple[Phoneme, ...]

ANY_SYLLABLE = Phoneme(SINGING, is_nucleus=True)


class Word(NamedTuple):
    text: str
    phonemes: Phonemes


def parse_phonemes(symbols: Iterable[str]) -> Phonemes:
    """Return the phonemes of the Sinsy or ARPAbet `symbols`. Raise `UnchoirError` for any other symbol."""
    phonemes = []
    for symbol in symbols:
        names = parse_phoneme_symbol(symbol)
        if names is None:
            raise UnchoirError(f"{symbol!r} is not an ARPAbet or Sinsy phoneme")
        first_name, *other_names = names
        phonemes.append(Phoneme(INDEX[first_name], is_nucleus=first_name not in CONSONANTS))
        phonemes += [Phoneme(INDEX[name], is_nucleus=False) for name in other_names]
    return tuple(phonemes)
