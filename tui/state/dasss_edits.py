"""Translates edits of `dasss` sources and thresholds into option changes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from unchoir.engine.jobs.analysis import DasssAnalysis, DirectionHistogram, SourceDirection
from unchoir.engine.jobs.option_types import Pin, Threshold
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.dasss.direction import Direction
from unchoir.tui.state.rows import Changes

type Pair = tuple[int, int]
"""The numbers of the winner and the runner-up, from 1."""

_MIN_PAN_DISTANCE, _MIN_DELAY_DISTANCE = 12, 0.12
"""From a suggested source to the others. The delay distance is a fraction of the delay axis."""


def suggest_source(histogram: DirectionHistogram, sources: Iterable[Pin]) -> Pin:
    """Return the strongest direction in `histogram` that is not near any of `sources`."""
    cells, (low, high) = np.array(histogram.cells), histogram.delay_range
    pans, delays = np.meshgrid(np.linspace(-100, 100, cells.shape[1]), np.linspace(low, high, cells.shape[0]))
    for source in sources:
        is_near_delay = abs(delays - source.delay) < _MIN_DELAY_DISTANCE * (high - low)
        cells[is_near_delay & (abs(pans - source.pan) < _MIN_PAN_DISTANCE)] = -1
    return Pin(round(float(pans.flat[cells.argmax()]), 1), round(float(delays.flat[cells.argmax()]), 3))


def is_fully_pinned(request: Request) -> bool:
    """Whether `request` pins every source."""
    return len(request.source) == (request.sources or max(2, len(request.source)))


def list_sources(request: Request, analysis: DasssAnalysis) -> list[Pin]:
    """Return the sources from left to right. The pins of `request` are newer than `analysis`, so they win."""
    if is_fully_pinned(request):
        return sorted(request.source, key=_get_position)
    return [_make_pin(source) for source in analysis.sources]


def pin_sources(request: Request, sources: Mapping[int, Pin]) -> tuple[Changes, dict[int, int]]:
    """Return the changes that pin `sources`, which are keyed by their old numbers, and each new number.

    The thresholds of `request` are renumbered with their two sources, and dropped if either is removed.
    """
    order = sorted(sources, key=lambda number: _get_position(sources[number]))
    numbers = {old: new for new, old in enumerate(order, 1)}
    thresholds = [
        replace(threshold, winner=numbers[threshold.winner], runner_up=numbers[threshold.runner_up])
        for threshold in request.threshold
        if threshold.winner in numbers and threshold.runner_up in numbers
    ]
    pins = [sources[number] for number in order]
    return {"source": pins, "sources": len(pins), "threshold": thresholds or None}, numbers


def get_manual_thresholds(request: Request) -> dict[Pair, float]:
    """Return the thresholds that `request` sets."""
    return {(threshold.winner, threshold.runner_up): threshold.value for threshold in request.threshold}


def change_threshold(request: Request, pair: Pair, value: float | None) -> Changes:
    """Return the changes to `request` that set the threshold of `pair` to `value`. None is automatic."""
    values = sorted((get_manual_thresholds(request) | {pair: value}).items())
    return {"threshold": [Threshold(*pair, value) for pair, value in values if value is not None] or None}


def _get_position(source: Pin) -> float:
    return Direction.from_pan(source.pan, source.delay).position


def _make_pin(source: SourceDirection) -> Pin:
    """A default name is omitted, because it depends on the order of the sources."""
    name = None if re.fullmatch(r"source-\d", source.name) else source.name
    return Pin(round(source.pan, 2), round(source.delay, 4), name, source.is_inverted)
