"""Converts single words, with the rules that their script and the language of the whole text select."""

import re

from unchoir.engine.guides.g2p.english import NUMBER, look_up_word, pronounce_english, spell_out_number
from unchoir.engine.guides.g2p.japanese import KANA, KANJI, can_read_kanji, pronounce_kana, pronounce_kanji
from unchoir.engine.guides.g2p.korean import HANGUL
from unchoir.engine.guides.g2p.languages import (
    ENGLISH,
    JAPANESE,
    KOREAN,
    MANDARIN,
    PHONEMES,
    UNKNOWN_LANGUAGE,
    Language,
    get_language,
    guess_language_by_lines,
)
from unchoir.engine.guides.g2p.phonemes import ANY_SYLLABLE, Phonemes, Word
from unchoir.engine.guides.phoneme_inventory import parse_phoneme_symbol

_LETTER = "a-zA-ZÀ-ÖØ-öø-ʯḀ-ỿ"
_LATIN_WORD = rf"'?[{_LETTER}][{_LETTER}']*(?:-+[{_LETTER}][{_LETTER}']*)*"
_OTHER_LETTER = rf"[^\W\d_{_LETTER}{KANA}{KANJI}{HANGUL}]"
# `\w` excludes combining marks: accents, Hebrew and Arabic points, and the vowel signs of Asian scripts.
_MARK = (
    "[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u0670\u0900-\u0963\u0981-\u0fff"
    "\u102b-\u103e\u17b4-\u17d3\u200c\u200d]"
)
WORD_PATTERN = (
    rf"(?P<word>{NUMBER}(?![0-9{KANJI}])|(?P<kana_or_kanji>[0-9]*[{KANA}{KANJI}]+)|(?P<latin>{_LATIN_WORD})"
    rf"|(?P<hangul>[{HANGUL}]+)|(?P<other>{_OTHER_LETTER}(?:{_OTHER_LETTER}|{_MARK})*)|\d+|\*)"
)
"""Matches one word of NFKC text. `WordConverter.convert_word` needs its named groups."""
_DIGITS_PER_SYLLABLE = 2.5


class WordConverter:
    """Converts the words of `text` in the language `code`, or in the detected one if that is None."""

    def __init__(self, text: str, code: str | None) -> None:
        lines = [re.findall(_LATIN_WORD, line) for line in text.splitlines()]
        latin_lines = [[word.replace("-", "").lower() for word in line] for line in lines if line]
        requested = get_language(code) if code and code != "auto" else None
        script_language = _detect_script_language(text, requested)
        self.language: Language = requested or guess_language_by_lines(latin_lines)
        """The language of the words in Latin script."""
        if self.language is PHONEMES and not requested and not _is_mostly_phonemes(text):
            self.language = ENGLISH  # single Latin letters among other words
        is_pinyin = self.language is MANDARIN and not requested
        if script_language and self.language in (script_language, UNKNOWN_LANGUAGE) and not is_pinyin:
            self.language = ENGLISH
        main_language = script_language or (self.language if latin_lines or requested else None)
        self.name = main_language.name if main_language else ""
        self._is_japanese = script_language is JAPANESE
        self._can_read_kanji = self._is_japanese and can_read_kanji()
        self.notices: list[str] = []
        self.warnings: list[str] = []
        if self._is_japanese and not self._can_read_kanji and re.search(f"[{KANJI}]", text):
            self.warnings.append(
                "kanji only mark where the lead sings; to read them, install unchoir with its japanese extra"
            )
        if not requested and main_language not in (None, ENGLISH, UNKNOWN_LANGUAGE) and not self._is_japanese:
            self.notices.append(f"reading the lyrics as {self.name}; --language overrides that")
        if UNKNOWN_LANGUAGE in (requested, main_language) or re.search(_OTHER_LETTER, text):
            subject = repr(code) if requested is UNKNOWN_LANGUAGE else "the language of some or all words"
            self.notices.append(
                f"no spelling rules were found for {subject}, so the words are transliterated "
                "and their timing is approximate (see --language)"
            )

    def convert_word(self, match: re.Match[str]) -> list[Word]:
        """Return the words in `match`, a match of `WORD_PATTERN`. Each mora or Hanzi is a word."""
        text = match["word"]
        phonemes: Phonemes = ()
        if match["kana_or_kanji"]:
            return self._convert_kana_or_kanji(text)
        if match["latin"]:
            phonemes = self._convert_hyphenated(text.lower())
        elif match["hangul"]:
            phonemes = KOREAN.pronounce(text)
        elif match["other"]:
            phonemes = UNKNOWN_LANGUAGE.pronounce(text.lower())
        elif match["digits"] and self.language is MANDARIN and match.string[: match.start()][-1:].isalpha():
            return [Word(text, ())]  # a tone number
        elif match["digits"] and self.language is ENGLISH:
            number_words = spell_out_number(match["digits"], match["suffix"])
            phonemes = tuple(phoneme for word in number_words for phoneme in pronounce_english(word))
        return [Word(text, phonemes or (ANY_SYLLABLE,) * max(1, round(len(text) / _DIGITS_PER_SYLLABLE)))]

    def _convert_kana_or_kanji(self, text: str) -> list[Word]:
        if not self._is_japanese:
            return [Word(character, MANDARIN.pronounce(character) or (ANY_SYLLABLE,)) for character in text]
        needs_kanji_reading = self._can_read_kanji and re.search(f"[{KANJI}]", text)
        return pronounce_kanji(text) if needs_kanji_reading else pronounce_kana(text)

    def _convert_hyphenated(self, word: str) -> Phonemes:
        """Convert `word`, whose hyphens join syllables (hal-le-lu-jah) or words (merry-go-round)."""
        parts, joined_word = re.split("-+", word), word.replace("-", "")
        is_unlisted_compound = len(parts) > 1 and self.language is ENGLISH and not look_up_word(joined_word)
        if is_unlisted_compound and all(map(look_up_word, parts)):
            return tuple(phoneme for part in parts for phoneme in look_up_word(part))
        return self.language.pronounce(joined_word)


def _is_mostly_phonemes(text: str) -> bool:
    tokens = re.findall(r"\w+", text)
    return 2 * sum(bool(parse_phoneme_symbol(token)) for token in tokens) > len(tokens)


def _detect_script_language(text: str, requested: Language | None) -> Language | None:
    """Return the language of the words of `text` that are not in Latin script, or None if there are none."""
    if re.search(f"[{KANA}{KANJI}]" if requested is JAPANESE else f"[{KANA}]", text):
        return JAPANESE
    if re.search(f"[{HANGUL}]", text):
        return KOREAN
    if re.search(f"[{KANJI}]", text):
        return MANDARIN
    is_mostly_other = len(re.findall(_OTHER_LETTER, text)) > len(re.findall(f"[{_LETTER}]", text))
    return UNKNOWN_LANGUAGE if is_mostly_other else None
