"""Piecewise linear maps from score time to recording time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.guide import Guide, Lyric, Note, Span

_EPSILON_SECONDS = 1e-6
_MARGIN_SECONDS = 0.05
_MAX_REST_STRETCH = 1.3
"""The maximum duration of a rest outside the aligned segments, relative to that at the mean tempo."""


@dataclass(frozen=True)
class TimeMapSegment:
    """A part of the score that was sung without jumps, as adjacent intervals of constant tempo."""

    score_times: NDArray[np.float64]
    """(intervals, 2): start and end times in the score."""
    recording_times: NDArray[np.float64]
    """The same in the recording, where there may be a breath between intervals."""

    @classmethod
    def from_offset(cls, score_span: Span, offset: float = 0.0) -> TimeMapSegment:
        """Return the segment that shifts `score_span` by `offset` seconds, at the written tempo."""
        return cls(np.array([score_span]), np.array([score_span]) + offset)

    @property
    def span(self) -> Span:
        return Span(float(self.recording_times[0, 0]), float(self.recording_times[-1, 1]))

    def map_items[Timed: (Lyric, Note)](self, items: Sequence[Timed]) -> list[Timed]:
        """Return the `items` that start in this segment, in recording time."""
        starts = np.array([item.start for item in items], float)
        ends = np.array([item.end for item in items], float)
        min_start, max_start = self.score_times[[0, -1], [0, 1]] - _EPSILON_SECONDS
        indices = np.flatnonzero((starts >= min_start) & (starts < max_start))
        # A breath has zero score duration. A start there maps to after it, and an end to before it.
        new_starts = self._map_times(starts[indices] + _EPSILON_SECONDS)
        new_ends = self._map_times(ends[indices] - _EPSILON_SECONDS)
        return [
            replace(items[index], start=start, end=None if items[index].end is None else max(start, end))  # type: ignore[arg-type]
            for index, start, end in zip(indices.tolist(), new_starts, new_ends, strict=True)
        ]

    def _map_times(self, times: NDArray[np.float64]) -> list[float]:
        """Map `times`. Only an interval's middle is stretched, so a fermata does not delay its onset."""
        stretch_ratio = np.ptp(self.recording_times) / np.ptp(self.score_times)
        min_durations = np.minimum(np.diff(self.score_times), np.diff(self.recording_times) / stretch_ratio)
        margins = np.minimum(min_durations / 2, _MARGIN_SECONDS) * [0, 1, -1, 0]
        score_times = (self.score_times.repeat(2, axis=1) + margins).ravel()
        recording_times = (self.recording_times.repeat(2, axis=1) + margins * stretch_ratio).ravel()
        return [round(time, 4) for time in np.interp(times, score_times, recording_times).tolist()]


def compute_mean_stretch(segments: Sequence[TimeMapSegment]) -> float:
    """Return the ratio of the recording duration of `segments` to their score duration."""
    recording_duration = sum(np.ptp(segment.recording_times) for segment in segments)
    return float(recording_duration / sum(np.ptp(segment.score_times) for segment in segments))


def map_items[T: (Lyric, Note)](segments: Sequence[TimeMapSegment], items: Sequence[T]) -> list[T]:
    """Return `items` in recording time, once for each of `segments` that contains them."""
    return [item for segment in segments for item in segment.map_items(items)]


def map_notes(segments: Sequence[TimeMapSegment], notes: Sequence[Note]) -> list[Note]:
    """Return `map_items(segments, notes)`, with the remainder of a note in which a segment begins."""
    mapped_notes = []
    for segment in segments:
        start = float(segment.score_times[0, 0])
        sustained = [
            replace(note, start=start)
            for note in notes
            if note.start < start - _EPSILON_SECONDS and note.end > start + _MARGIN_SECONDS
        ]
        mapped_notes += segment.map_items([*sustained, *notes])
    return mapped_notes


def find_outer_rests(segments: Sequence[TimeMapSegment], guide: Guide) -> list[Span]:
    """Return the written rests before the first note of `guide` and after its last, in recording time.

    Each is omitted unless that note is also the first, or the last, that `segments` align.
    """
    aligned = [(segment, notes) for segment in segments if (notes := segment.map_items(guide.notes))]
    if not aligned:
        return []
    stretch = _MAX_REST_STRETCH * compute_mean_stretch(segments)
    first_note, last_note = guide.notes[0], guide.notes[-1]
    rests = []
    segment, notes = aligned[0]
    if segment.map_items([first_note]):
        score_start = min([0.0, *(part[0].start for part in guide.other_parts)])
        rests.append(Span(notes[0].start - stretch * (first_note.start - score_start), notes[0].start))
    segment, notes = aligned[-1]
    if segment.map_items([last_note]):
        score_end = max([guide.length, *(part[-1].end for part in guide.other_parts)])
        rests.append(Span(notes[-1].end, notes[-1].end + stretch * (score_end - last_note.end)))
    return [span for span in rests if span.end > span.start]
