"""Relates the normalized text of lyrics to the text as it is written in the file."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

_SPACING = re.compile(r"[\s\u200c\u200d]+")
"""Persian and the Indic scripts need the zero-width non-joiner and joiner."""


def restore_spacing(text: str, original: str) -> str:
    """Return `text`, a normalized part of `original`, with the spaces and line breaks of `original`.

    Return an empty string if that changes nothing.
    """
    original = unicodedata.normalize("NFC", original).strip()
    if original == text:
        return ""
    restored, position = "", 0
    for space, character in re.findall(r"( ?)(\S)", text):
        index = original.find(character, position)
        if index < 0:
            return ""
        gap, position = original[position:index], index + 1
        is_restored = restored and _SPACING.fullmatch(gap) and (space or not re.search(r"\s", gap))
        restored += (_normalize_spacing(gap) if is_restored else space) + character
    return "" if restored == text else restored


def _normalize_spacing(spacing: str) -> str:
    """Return one line break if `spacing` has any, or else `spacing` with spaces for control characters."""
    return "\n" if re.search("[\r\n]", spacing) else re.sub("[\0-\x1f\x85\u2028\u2029]", " ", spacing)


def _extract_letters(text: str) -> str:
    """Return the letters and digits of `text`, in lower case and without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.replace("&", "and")).casefold()))


def partition_text(text: str, words: Sequence[str]) -> list[slice]:
    """Return consecutive slices that cover `text`, one for each of its `words`, with their punctuation.

    The words may be normalized, and `text` may have others. A word that is not in `text` has an empty slice.
    """
    if len(words) < 2:
        return [slice(0, len(text))] * len(words)
    word_letters = list(map(_extract_letters, words))
    positions = _match_letters(text, "".join(word_letters))
    starts: list[int | None] = []
    previous_stop = 0
    for start, stop in pairwise([0, *accumulate(map(len, word_letters))]):
        matches = [positions[index] for index in range(start, stop) if index in positions]
        if matches := [position for position in matches if position >= previous_stop]:
            starts.append(_find_word_start(text, previous_stop, matches[0]) if previous_stop else 0)
            previous_stop = matches[-1] + 1
        else:
            starts.append(None)
    boundaries = [len(text)]
    for word_start in reversed(starts[1:]):
        boundaries.append(boundaries[-1] if word_start is None else word_start)
    return [slice(*pair) for pair in pairwise([0, *reversed(boundaries)])]


def _match_letters(text: str, letters: str) -> dict[int, int]:
    """Return the index in `text` for each index of `letters` that has a counterpart there."""
    indexed = [
        (index, letter) for index, character in enumerate(text) for letter in _extract_letters(character)
    ]
    text_letters = "".join(letter for _, letter in indexed)
    blocks: Sequence[tuple[int, int, int]] = [(0, 0, len(letters))]
    if letters != text_letters:
        blocks = SequenceMatcher(
            None, letters, text_letters, autojunk=len(letters) > 2000
        ).get_matching_blocks()
    return {
        start + offset: indexed[text_start + offset][0]
        for start, text_start, count in blocks
        for offset in range(count)
    }


def _find_word_start(text: str, previous_stop: int, first_letter: int) -> int:
    """Return the index in `text` at which the word of `first_letter` starts, with its opening punctuation."""
    gap = range(previous_stop, first_letter)
    if spaces := [index for index in gap if text[index].isspace()]:
        return spaces[-1] + 1
    return next((index for index in gap if unicodedata.category(text[index]) in ("Ps", "Lo")), first_letter)
