"""Converts lyrics to words with phonemes, in the requested language or else the detected one."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from unchoir.engine.guides.backing_vocals import remove_backing_vocals
from unchoir.engine.guides.g2p.japanese import KANA, KANJI
from unchoir.engine.guides.g2p.languages import PHONEMES
from unchoir.engine.guides.g2p.phonemes import Phonemes, Word, parse_phonemes
from unchoir.engine.guides.g2p.words import WORD_PATTERN, WordConverter
from unchoir.engine.guides.guide import WORDLESS, Lyric, Unit
from unchoir.engine.guides.phoneme_inventory import parse_phoneme_symbol

_TOKEN = re.compile(rf"{WORD_PATTERN}(?P<punctuation>[.,;:!?、。]*)")
_EXPLICIT_PHONEMES = re.compile(r"(?<![^\s}])[^\s{}]*\{([^{}]*)\}|(?<!\S)/([^\s/](?:[^/]*[^\s/])?)/(?!\S)")
_FURIGANA = re.compile(f"(?<![{KANJI}])[{KANJI}]+[(《]([{KANA}]+)[)》]")
_APOSTROPHES = str.maketrans("’‘`´ʼ", "'''''")
_MAX_REPORTED_SYMBOLS = 8


@dataclass(frozen=True)
class Pronunciation:
    words: list[list[Word]]
    """For each lyric. Backing vocals have none, nor has a dash that extends the previous lyric."""
    language: str
    """The language's English name."""
    notices: list[str]
    warnings: list[str]
    """About text that could not be converted."""


def pronounce_lyrics(lyrics: Sequence[Lyric], language: str | None = None) -> Pronunciation:
    """Convert `lyrics` in `language`, or None to detect it. Unconvertible words become unknown syllables."""
    groups = list(_group_joined_lyrics(remove_backing_vocals(lyrics)))
    texts = ("".join(lyric.text for lyric in group) for group in groups if group[0].unit != Unit.PHONEME)
    text = "\n".join(map(_normalize_text, texts))
    converter = _Converter(_EXPLICIT_PHONEMES.sub(" ", text), language)
    words = [words for group in groups for words in converter.convert_group(group)]
    warnings = converter.warnings + _describe_unknown_phonemes(lyrics)
    return Pronunciation(words, converter.name, converter.notices, warnings)


def _describe_unknown_phonemes(lyrics: Sequence[Lyric]) -> list[str]:
    """Return a warning, not an error, since label sets have custom symbols for creaks and breaths."""
    symbols = dict.fromkeys(lyric.text for lyric in lyrics if lyric.unit == Unit.PHONEME)
    unknown_symbols = [repr(symbol) for symbol in symbols if not parse_phoneme_symbol(symbol)]
    unknown = ", ".join(unknown_symbols[:_MAX_REPORTED_SYMBOLS])
    return [f"not an ARPAbet or Sinsy phoneme, so treated as unknown singing: {unknown}"] if unknown else []


def _normalize_text(text: str) -> str:
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).replace("&", " and ")
    return _FURIGANA.sub(r"\1", text)


def _find_explicit_phonemes(text: str) -> Iterator[tuple[re.Match[str], list[str]]]:
    """Yield the phonemes between braces or slashes in `text`, with the match.

    Both are also punctuation, so an invalid symbol counts as a typing error only in braces.
    """
    for match in _EXPLICIT_PHONEMES.finditer(text):
        braced, slashed = match.groups()
        symbols = (slashed or braced).split()
        invalid_count = sum(not parse_phoneme_symbol(symbol) for symbol in symbols)
        if not invalid_count or (braced and 2 * invalid_count < len(symbols)):
            yield match, symbols


def _group_joined_lyrics(lyrics: Sequence[Lyric]) -> Iterator[Sequence[Lyric]]:
    ends = [index + 1 for index, lyric in enumerate(lyrics[:-1]) if not lyric.is_joined]
    return (lyrics[start:end] for start, end in pairwise([0, *ends, len(lyrics)]) if end > start)


def _split_syllables(phonemes: Phonemes) -> list[Phonemes]:
    """Split `phonemes` into syllables. The last consonant before a nucleus starts the next syllable."""
    nuclei = [index for index, phoneme in enumerate(phonemes) if phoneme.is_nucleus]
    boundaries = [nucleus if phonemes[nucleus - 1].is_nucleus else nucleus - 1 for nucleus in nuclei[1:]]
    return [phonemes[start:end] for start, end in pairwise([0, *boundaries, len(phonemes)])]


class _Converter(WordConverter):
    def convert_group(self, group: Sequence[Lyric]) -> list[list[Word]]:
        """Return the words of each lyric in `group`, converting them as one word if syllable counts match."""
        if group[0].unit == Unit.PHONEME:
            symbols = [
                lyric.text if parse_phoneme_symbol(lyric.text) not in (None, ("?",)) else WORDLESS
                for lyric in group
            ]
            return [[Word(symbol, parse_phonemes([symbol]))] for symbol in symbols]
        if len(group) > 1:
            joined_words = self.convert_text("".join(lyric.text for lyric in group))
            syllables = _split_syllables(tuple(phoneme for word in joined_words for phoneme in word.phonemes))
            if len(syllables) == len(group):
                return [[Word(lyric.text, syllables[index])] for index, lyric in enumerate(group)]
        return [self.convert_text(lyric.text) for lyric in group]

    def convert_text(self, text: str) -> list[Word]:
        """Return the words of `text` that have phonemes."""
        text = _normalize_text(text)
        words: list[Word] = []
        position = 0
        for match, symbols in _find_explicit_phonemes(text):
            words += self._convert_graphemes(text[position : match.start()])
            words.append(Word(match[0], parse_phonemes(symbols)))
            position = match.end()
        return [word for word in words + self._convert_graphemes(text[position:]) if word.phonemes]

    def _convert_graphemes(self, text: str) -> list[Word]:
        if self.language is PHONEMES:
            symbols = re.findall(r"\w+|\*", text)
            return [Word(" ".join(symbols), parse_phonemes(symbols))]
        words = []
        for token in _TOKEN.finditer(text):
            *leading_words, last_word = self.convert_word(token)
            words += [*leading_words, last_word._replace(text=last_word.text + token["punctuation"])]
        return words
