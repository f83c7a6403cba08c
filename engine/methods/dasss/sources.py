"""Selects the sources to separate: the user's pins, supplemented by the peaks, named and ordered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from unchoir.engine.jobs.events import ProgressReporter
from unchoir.engine.jobs.option_types import MAX_SOURCE_COUNT, Pin
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.dasss.direction import Direction
from unchoir.engine.methods.dasss.input_analysis import InputAnalysis
from unchoir.engine.methods.dasss.peaks import PeakSet

_MIN_DRY_DISTANCE, _MIN_ROOM_DISTANCE = math.radians(2.5), math.radians(8)
"""Between two directions. A step of 10 in pan is 4.5 degrees."""


@dataclass(frozen=True)
class SourceEstimate:
    name: str
    direction: Direction
    pin_index: int | None
    """The index in `Request.source`, or None for a detected source."""


def locate_sources(
    analysis: InputAnalysis, request: Request, reporter: ProgressReporter
) -> list[SourceEstimate]:
    """Return the sources of `request` in `analysis`, left to right. Warn `reporter` of any doubt."""
    reason = analysis.single_source_reason
    source_count = 1 if reason and len(request.source) < 2 else request.sources
    sources = _select_sources(analysis.peaks, request.source, source_count)
    if len(sources) == 1 and request.sources != 1:
        reason = reason or f"no{' second' if analysis.peaks.sources else ''} direction was detected"
        advice = "" if analysis.is_silent else "; `unchoir lead` separates voices without stereo"
        reporter.report_notice(f"1 source, since {reason}{advice}", warning=True)
    elif len(sources) < (request.sources or 0):
        reporter.report_notice(
            f"detected only {len(sources)} directions, not {request.sources}", warning=True
        )
    if len(sources) > 1 and (problem := _describe_ambiguity(analysis, sources)):
        reporter.report_notice(f"the sources cannot be told apart: {problem}", warning=True)
    return sources


def _describe_ambiguity(analysis: InputAnalysis, sources: Sequence[SourceEstimate]) -> str | None:
    """Return why some stems of `sources` will be mixtures, or None if `analysis` shows no such cause."""
    min_distance = _MIN_DRY_DISTANCE if analysis.is_dry else _MIN_ROOM_DISTANCE
    for first, second in combinations(sources, 2):
        if first.direction.measure_distance(second.direction) < min_distance:
            return f"{first.name} ({first.direction}) and {second.name} ({second.direction}) are too close"
    uncertain_names = [
        source.name
        for source in sources
        if source.pin_index is None and source.direction not in analysis.peaks.sources
    ]
    if uncertain_names:
        return f"no clear direction was detected for {', '.join(uncertain_names)}"
    return None


def _select_sources(peaks: PeakSet, pins: Sequence[Pin], source_count: int | None) -> list[SourceEstimate]:
    """Two or more `pins` with no `source_count` are all the sources. There may be too few `peaks`."""
    directions = [Direction.from_pan(pin.pan, pin.delay, pin.inverted) for pin in pins]
    if source_count or len(pins) < 2:
        candidates = list(peaks.sources + (peaks.rejected if source_count else ()))
        for pin_direction in directions:
            nearest = min(candidates, key=pin_direction.measure_distance, default=None)
            if nearest and pin_direction.measure_distance(nearest) < peaks.merge_radius:
                candidates.remove(nearest)
        directions += candidates[: (source_count or MAX_SOURCE_COUNT) - len(pins)]
    directions = directions or [Direction.from_pan(0)]

    order = sorted(range(len(directions)), key=lambda index: directions[index].position)
    return [
        SourceEstimate(pins[index].name or f"source-{number}", directions[index], index)
        if index < len(pins)
        else SourceEstimate(f"source-{number}", directions[index], None)
        for number, index in enumerate(order, 1)
    ]
