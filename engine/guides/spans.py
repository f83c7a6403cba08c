"""Conversion between time spans and frame ranges. Frame t is centred on t / frame_rate seconds."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.guide import Span


def find_constant_runs(values: NDArray[Any]) -> list[tuple[Any, int, int]]:
    """Return the value, start index and stop index of each run of equal `values`."""
    boundaries = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return [(values[start].item(), start, stop) for start, stop in pairwise(boundaries) if stop > start]


def span_to_slice(span: tuple[float, float], frame_rate: float) -> slice:
    """Return the frames, at `frame_rate`, whose centres lie in `span`."""
    start, stop = (max(0, int(np.ceil(seconds * frame_rate - 1e-6))) for seconds in span)
    return slice(start, stop)


def spans_to_mask(
    spans: Iterable[tuple[float, float]], frame_count: int, frame_rate: float
) -> NDArray[np.bool_]:
    """Return a mask of `frame_count` frames at `frame_rate` that is true within `spans`."""
    mask = np.zeros(frame_count, np.bool_)
    for span in spans:
        mask[span_to_slice(span, frame_rate)] = True
    return mask


def mask_to_spans(mask: NDArray[np.bool_], frame_rate: float) -> list[Span]:
    """Return the time spans in which `mask`, at `frame_rate`, is true."""
    return [
        frames_to_span(start, stop, frame_rate) for is_set, start, stop in find_constant_runs(mask) if is_set
    ]


def frames_to_span(start: int, stop: int, frame_rate: float) -> Span:
    """Return the time span of the frames from `start` up to `stop`, at `frame_rate`."""
    return Span(round(max(0, start - 0.5) / frame_rate, 4), round((stop - 0.5) / frame_rate, 4))
