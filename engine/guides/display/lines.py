"""The lines that karaoke files show."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from unchoir.engine.guides.guide import Span


class Fragment(NamedTuple):
    text: str
    """A word or syllable, with its punctuation and the spaces after it."""
    span: Span | None = None
    """None for a backing vocal, and for a word that was not found. An empty span has only a start."""


class DisplayLine(NamedTuple):
    span: Span
    fragments: tuple[Fragment, ...]
    is_estimated: bool = False
    """The lead's words were not found, so `span` comes from the guide or from the neighbouring lines."""

    @property
    def text(self) -> str:
        return "".join(fragment.text for fragment in self.fragments)

    @property
    def has_word_times(self) -> bool:
        return any(fragment.span for fragment in self.fragments)


def count_columns(text: str) -> int:
    """Return the width of `text`, in which an East Asian character counts as two."""
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)


def crop_lines(lines: Iterable[DisplayLine], excerpt: Span) -> list[DisplayLine]:
    """Return the `lines` that overlap `excerpt`, timed from its start. Words outside it lose their times."""

    def crop_span(span: Span | None) -> Span | None:
        if span is None or span.start >= excerpt.end or (span.end <= excerpt.start > span.start):
            return None
        return Span(max(span.start, excerpt.start), min(span.end, excerpt.end)).shift_times(-excerpt.start)

    return [
        line._replace(
            span=span, fragments=tuple(item._replace(span=crop_span(item.span)) for item in line.fragments)
        )
        for line in lines
        if (span := crop_span(line.span))
    ]


def find_omitted_texts(texts: Sequence[str], lines: Iterable[DisplayLine]) -> list[str]:
    """Return the `texts` that `lines` do not show, once for each missing occurrence, in order."""
    omitted_counts, unmatched_texts = Counter(texts), []
    for line in lines:
        if omitted_counts[line.text]:
            omitted_counts[line.text] -= 1
        else:
            unmatched_texts.append(line.text)
    # The other lines were divided differently, so their texts are compared without line breaks.
    shown = re.sub(r"\s", "", "".join(unmatched_texts))
    for text in sorted(+omitted_counts, key=len, reverse=True):  # a short line may be part of a longer one
        parts = shown.split(re.sub(r"\s", "", text), omitted_counts[text])
        omitted_counts[text] -= len(parts) - 1
        shown = "\0".join(parts)
    return list(omitted_counts.elements())
