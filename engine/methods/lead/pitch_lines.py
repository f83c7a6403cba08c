"""Reduces the pitches of each frame to the compact lines of the analysis."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unchoir.engine.guides.spans import frames_to_span
from unchoir.engine.jobs.analysis import PitchLine

_FRAMES_PER_POINT = 4
_MIN_LINE_FRAMES, _MAX_GAP_FRAMES, _MAX_STEP_SEMITONES = 8, 3, 2.5


@dataclass
class _OpenLine:
    start_frame: int
    pitches: list[float] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)


def build_line(
    start_frame: int, pitches: ArrayLike, confidences: ArrayLike, frame_rate: float, is_lead: bool
) -> PitchLine:
    """Return the line that has `pitches` and `confidences` in the frames from `start_frame`."""
    pitches = np.asarray(pitches, float)
    point_count = max(1, round(len(pitches) / _FRAMES_PER_POINT))
    points = pitches[((np.arange(point_count) + 0.5) * len(pitches) / point_count).astype(int)]
    start, end = frames_to_span(start_frame, start_frame + len(pitches), frame_rate)
    confidence = round(float(np.asarray(confidences).mean()), 2)
    return PitchLine(start, end, tuple(points.round(1).tolist()), is_lead, confidence)


def link_candidates(
    pitches: NDArray[np.floating], weights: NDArray[np.floating], frame_rate: float
) -> Iterator[PitchLine]:
    """Yield backing lines through `pitches`, (frames, candidates), which is 0 for one that is not sung.

    The nearest pitches of successive frames are linked. `weights` has each one's probability as the lead.
    """
    for line in _link_frames(pitches, weights):
        if len(line.pitches) >= _MIN_LINE_FRAMES:
            yield build_line(line.start_frame, line.pitches, line.weights, frame_rate, is_lead=False)


def _link_frames(pitches: NDArray[np.floating], weights: NDArray[np.floating]) -> Iterator[_OpenLine]:
    lines: list[_OpenLine] = []
    for frame in np.flatnonzero(pitches.any(1)).tolist():
        min_stop = frame - _MAX_GAP_FRAMES
        yield from (line for line in lines if line.start_frame + len(line.pitches) < min_stop)
        lines = [line for line in lines if line.start_frame + len(line.pitches) >= min_stop]
        unlinked = dict(zip(pitches[frame].tolist(), weights[frame].tolist(), strict=True))
        unlinked.pop(0.0, None)
        pairs = (
            (step, index, pitch)
            for index, line in enumerate(lines)
            for pitch in unlinked
            if (step := abs(pitch - line.pitches[-1])) <= _MAX_STEP_SEMITONES
        )
        for _, index, pitch in sorted(pairs):
            line = lines[index]
            if pitch in unlinked and (count := frame + 1 - line.start_frame - len(line.pitches)):
                line.pitches += [pitch] * count
                line.weights += [unlinked.pop(pitch)] * count
        lines += [_OpenLine(frame, [pitch], [weight]) for pitch, weight in unlinked.items()]
    yield from lines
