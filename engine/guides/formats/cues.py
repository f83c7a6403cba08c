"""Builds a guide from timed texts, to which label files, marker lists and subtitles are all reduced."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from unchoir.engine.guides.formats.annotations import SQUARE_BRACKETS, Kind, classify_lines
from unchoir.engine.guides.formats.errors import (
    MAX_LINE_CHARACTERS,
    MAX_TEXT_CHARACTERS,
    FormatError,
    check_count,
)
from unchoir.engine.guides.formats.phonemes import is_rest, try_parse_phonemes
from unchoir.engine.guides.formats.spelling import partition_text, restore_spacing
from unchoir.engine.guides.formats.syllables import MELISMA_MARKS, Token, build_lyrics, classify_unit
from unchoir.engine.guides.formats.text import normalize_text
from unchoir.engine.guides.guide import WORDLESS, Guide, Lyric, Span, Unit

_MAX_WORD_GAP_SECONDS = 1.0
_MAX_WORD_SECONDS = 4.0
_MAX_WORDS_PER_LINE = 100
_REST_LABELS = ("sil", "pau", "sp", "SP", "AP", "br")
_PUNCTUATION = ".,;!?'\"-"


@dataclass(frozen=True, slots=True)
class Cue:
    start: float
    end: float | None
    text: str
    words: Sequence[Token] = ()
    """The tokens of `text`, if it has word timestamps."""
    original_text: str = ""
    """The text before it was normalized. Set by `build_guide`."""


def make_cue(start: float, end: float | None, text: str, line_number: int | None = None) -> Cue:
    """Return a cue, with no end if `end` equals `start`. Raise for `line_number` if `end` is earlier."""
    if end is not None and end < start:
        raise FormatError(f"ends at {end:g} s, before its start at {start:g} s", line_number)
    return Cue(start, None if end == start else end, text)


def build_guide(cues: Iterable[Cue], is_phoneme_tier: bool = False, *, daw_markers: bool = True) -> Guide:
    """Sort `cues`, separate the annotations, and determine whether they are lines, words or phonemes.

    `is_phoneme_tier` means that the file declares phonemes. Studio notes are removed only if `daw_markers`.
    """
    cues = list(cues)
    check_count(sum(len(cue.words) or 1 for cue in cues), "lyrics")
    check_count(sum(len(cue.text) for cue in cues), "characters", MAX_TEXT_CHARACTERS)
    check_count(max((len(cue.text) for cue in cues), default=0), "characters in a lyric", MAX_LINE_CHARACTERS)
    unique_cues = {(cue.start, cue.end, normalize_text(cue.text)): cue for cue in cues}
    sorted_cues = sorted(
        (Cue(*key, cue.words, cue.text) for key, cue in unique_cues.items()), key=_get_sort_key
    )
    labels = [label for cue in sorted_cues for label in _split_words(cue)]
    # Rehearsal letters resemble phonemes, but have no duration or last for several bars.
    may_be_phonemes = is_phoneme_tier or 2 * sum(map(_has_word_duration, labels)) >= len(labels)
    if may_be_phonemes and (symbols := try_parse_phonemes([label.text for label in labels], is_phoneme_tier)):
        return _build_phoneme_guide(labels, symbols)
    if not any(cue.text for cue in sorted_cues):
        sorted_cues = [replace(cue, text=WORDLESS) for cue in sorted_cues if cue.end is not None]
    return _build_lyric_guide(_drop_duplicated_lines(sorted_cues), daw_markers)


def _get_sort_key(cue: Cue) -> tuple[float, float]:
    """Sort by start. A line precedes its first word, and a blank `cue` precedes all others."""
    return cue.start, -(cue.end or cue.start) if cue.text else float("-inf")


def _split_words(cue: Cue) -> list[Cue]:
    words = [word for word in cue.words if word.text.strip()]
    return [Cue(start or 0.0, end, normalize_text(text)) for start, end, text in words] or [cue]


def _has_word_duration(cue: Cue) -> bool:
    return cue.end is not None and cue.end - cue.start < _MAX_WORD_SECONDS


def _build_phoneme_guide(cues: Sequence[Cue], symbols: Sequence[str]) -> Guide:
    lyrics, rests = [], []
    for cue, symbol in zip(cues, symbols, strict=True):
        if not is_rest(symbol):
            ipa = "" if symbol == cue.text else cue.text
            lyrics.append(Lyric(cue.start, cue.end, symbol, Unit.PHONEME, ipa=ipa))
        elif symbol and cue.end is not None:
            rests.append(Span(cue.start, cue.end))
    lyrics.sort(key=lambda lyric: lyric.start or 0.0)
    return Guide(tuple(lyrics), rests=tuple(rests))


def _drop_duplicated_lines(cues: Sequence[Cue]) -> list[Cue]:
    """Drop each line of `cues` that is also there word by word: Audacity exports all tracks as one list."""
    letters = ["".join(filter(str.isalnum, cue.text)).casefold() for cue in cues]
    retained = []
    for index, cue in enumerate(cues):
        inner_words: list[str] = []
        for word_index in range(index + 1, min(index + 1 + len(letters[index]), len(cues))):
            if cue.end is None or cues[word_index].start >= cue.end or len(inner_words) > _MAX_WORDS_PER_LINE:
                break
            inner_words.append(letters[word_index])
        if len(inner_words) < 2 or "".join(inner_words) != letters[index]:
            retained.append(cue)
    return retained


def _build_lyric_guide(cues: Sequence[Cue], daw_markers: bool) -> Guide:
    line_results = classify_lines([cue.text for cue in cues], daw_markers)
    classified = list(map(_classify_cue, cues, line_results, strict=True))
    units = [classify_unit(text) for kind, text in classified if kind is Kind.LYRIC]
    is_word_level = bool(units) and units.count(Unit.LINE) <= len(units) / 4
    lyric_cues: list[Cue] = []
    rests, annotations = [], []
    for cue, next_cue, (kind, text) in zip(cues, [*cues[1:], None], classified, strict=False):
        if kind is Kind.LYRIC or (is_word_level and _is_within_line(cue, kind, lyric_cues, next_cue)):
            lyric_cues.append(replace(cue, text=text))
            continue
        is_last_open = lyric_cues and lyric_cues[-1].end is None and lyric_cues[-1].start < cue.start
        if is_last_open and kind in (Kind.BLANK, Kind.REST):
            lyric_cues[-1] = replace(lyric_cues[-1], end=cue.start)
        if kind is Kind.REST and (rest_end := cue.end or (next_cue and next_cue.start)):
            rests.append(Span(cue.start, rest_end))
        if kind is not Kind.BLANK and text not in _REST_LABELS:
            annotations.append(Lyric(cue.start, cue.end, text))
    if is_word_level and not any(cue.words for cue in lyric_cues):
        tokens = [Token(cue.start, cue.end, cue.text) for cue in lyric_cues]
        lyrics = build_lyrics(tokens, space_delimited=False)
    else:
        lyrics = [lyric for cue in lyric_cues for lyric in _convert_line(cue)]
        lyrics.sort(key=lambda lyric: lyric.start or 0.0)
    return Guide(tuple(lyrics), rests=tuple(rests), annotations=tuple(annotations))


def _classify_cue(cue: Cue, line_result: tuple[Kind, str]) -> tuple[Kind, str]:
    if cue.text == WORDLESS or cue.text in MELISMA_MARKS:
        return Kind.LYRIC, cue.text
    if cue.text in _REST_LABELS:
        return Kind.REST, cue.text
    kind, text = line_result
    # Headings have no word timestamps, although the credits in karaoke files do.
    is_timed_lyric = (
        cue.words and kind in (Kind.ANNOTATION, Kind.AMBIGUOUS) and not re.search(r"[:：(\[]", text)
    )
    return Kind.LYRIC if is_timed_lyric else kind, text


def _is_within_line(cue: Cue, kind: Kind, lyric_cues: Sequence[Cue], next_cue: Cue | None) -> bool:
    """Return whether `cue`, which resembles a heading, is a sung word, as in "London Bridge is falling"."""
    if not cue.text.strip(_PUNCTUATION).isalpha() or (next_cue is not None and next_cue.start == cue.start):
        return False
    gap = cue.start - (lyric_cues[-1].end or lyric_cues[-1].start) if lyric_cues else float("inf")
    if kind is Kind.AMBIGUOUS:
        has_word_timing = gap < _MAX_WORD_GAP_SECONDS if cue.end is None else _has_word_duration(cue)
        return has_word_timing or cue.text.islower() or cue.text == "A"
    # Even "chorus" is a lyric if it has a word's duration and adjoins the previous word.
    return kind is Kind.ANNOTATION and _has_word_duration(cue) and gap == 0


def _convert_line(cue: Cue) -> list[Lyric]:
    if not cue.words:
        written_text = restore_spacing(cue.text, cue.original_text)
        return (
            []
            if cue.text in MELISMA_MARKS
            else [Lyric(cue.start, cue.end, cue.text, written_text=written_text)]
        )
    tokens = _remove_annotations(cue)
    words = _restore_text(build_lyrics(tokens, space_delimited=True), "".join(token.text for token in tokens))
    if words:
        last_word = words[-1]
        uses_cue_end = last_word.end is None and cue.end is not None and cue.end > (last_word.start or 0.0)
        words[-1] = replace(last_word, end=cue.end if uses_cue_end else last_word.end, ends_line=True)
    return words


def _restore_text(words: Sequence[Lyric], original: str) -> list[Lyric]:
    """Return `words` with their parts of the line `original`, including its hyphens and spaces."""
    text = normalize_text(original)
    text = (restore_spacing(text, original) or text) + "\n"
    restored = []
    for word, word_slice in zip(words, partition_text(text, [word.text for word in words]), strict=True):
        written_text = text[word_slice].rstrip()
        separator = text[word_slice][len(written_text) :]
        restored.append(
            replace(word, written_text=written_text, separator=separator) if written_text else word
        )
    return restored


def _remove_annotations(cue: Cue) -> list[Token]:
    """Return `cue.words` without bracketed text, and without the prefix that `cue.text` has lost."""
    joined = "\0".join(token.text.replace("\0", "") for token in cue.words)
    joined = SQUARE_BRACKETS.sub(lambda match: "\0" * match[0].count("\0"), joined)
    letters, lyric_letters = ("".join(filter(str.isalnum, text)) for text in (joined, cue.text))
    label_length = len(letters) - len(lyric_letters)
    if lyric_letters and label_length and letters.endswith(lyric_letters):
        label = re.match(rf"(?:[\W_]*+[^\W_]){{{label_length}}}[\0 ]*[:：)）]?", joined)
        joined = "\0" * label[0].count("\0") + joined[label.end() :] if label else joined
    tokens = [token._replace(text=text) for token, text in zip(cue.words, joined.split("\0"), strict=True)]
    return [token for token in tokens if token.text]


def make_word_timed_cue(
    start: float, end: float | None, texts: Sequence[str], timestamps: Sequence[float]
) -> Cue:
    """Return a cue from `start` to `end`, in which `timestamps` are the boundaries between `texts`."""
    if not timestamps:
        return Cue(start, end, texts[0])
    tokens = [
        Token(token_start, token_end if token_end is not None and token_end > token_start else None, text)
        for token_start, token_end, text in zip([start, *timestamps], [*timestamps, None], texts, strict=True)
    ]
    return Cue(start, end, "".join(texts), tokens)
