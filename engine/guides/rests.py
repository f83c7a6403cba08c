"""Classification of a guide's gaps as rests or as unknown.

Classifying a sung verse as a rest removes it from the lead stem, whereas classifying a rest as unknown only
leaves the model unguided there. An ambiguous gap is therefore unknown.
"""

from collections.abc import Iterable
from itertools import pairwise

from unchoir.engine.guides.guide import Span

MAX_PAUSE_SECONDS = 4.0
"""In any guide, a gap of up to this length between two entries is a rest."""
MAX_BREAK_SECONDS = 12.0
"""The limit for a guide that covers the recording. It also applies at the recording's start and end."""
MIN_COVERAGE = 0.8
"""A guide covers the recording if its entries, pauses and stated rests fill this fraction of it."""


def infer_rests(sung_spans: Iterable[Span], duration: float, stated_rests: Iterable[Span] = ()) -> list[Span]:
    """Return the lead's rests in a recording of `duration` seconds. Other gaps are unknown.

    `sung_spans` are the times of the lyrics or notes in the recording. `stated_rests` is `Guide.rests`.
    """
    sung_spans = _merge_spans(sung_spans, duration)
    known_spans = _merge_spans([*sung_spans, *stated_rests], duration)
    covered = _merge_spans(known_spans, duration, max_gap=MAX_PAUSE_SECONDS)
    if sung_spans and sum(end - start for start, end in covered) >= MIN_COVERAGE * duration:
        covered = _merge_spans(_pad_spans(known_spans, duration), duration, max_gap=MAX_BREAK_SECONDS)
    return _find_gaps(_merge_spans([*sung_spans, *_find_gaps(covered, duration)], duration), duration)


def _merge_spans(spans: Iterable[Span], duration: float, max_gap: float = 0.0) -> list[Span]:
    """Return `spans` clipped to `duration`, sorted, and merged across gaps of up to `max_gap` seconds."""
    merged: list[Span] = []
    for start, end in sorted((max(start, 0.0), min(end, duration)) for start, end in spans):
        if end < start:
            continue
        if merged and start <= merged[-1].end + max_gap:
            merged[-1] = Span(merged[-1].start, max(end, merged[-1].end))
        else:
            merged.append(Span(start, end))
    return merged


def _find_gaps(merged_spans: list[Span], duration: float) -> list[Span]:
    pairs = pairwise(_pad_spans(merged_spans, duration))
    return [Span(left.end, right.start) for left, right in pairs if right.start > left.end]


def _pad_spans(spans: list[Span], duration: float) -> list[Span]:
    return [Span(0.0, 0.0), *spans, Span(duration, duration)]
