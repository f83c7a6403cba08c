"""Maps between project time and the time in the engine's input audio."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unchoir.engine.jobs.option_types import Marker, Note

MAX_GAP_SECONDS = 2.0
"""Longer gaps between selected spans are shortened to this, to save processing time."""
MAX_LINE_SECONDS = 5.0
"""The assumed duration of a point marker's lyric line, unless the next point marker comes sooner."""
ALIGNED_MARKER_PREFIX = "♪ "
"""The name prefix of the markers that the bridge adds for aligned lyrics."""
UNCERTAIN_MARKER_PREFIX = "Uncertain lead: "
"""The name prefix of the markers that the bridge adds for low-confidence spans. They are not lyrics."""
_TIME_IN_RANGE = re.compile(r"\b\d+:\d\d(?=-\d+:\d\d\b)|(?<=:\d\d-)\d+:\d\d\b")


class Segment(NamedTuple):
    """One selected span. All values are in frames."""

    start: int
    """Its position in the project."""
    length: int
    offset: int
    """Its position in the input audio."""


class TimeMap:
    """The layout of one source's `spans`, sorted (start, length) pairs in frames at `sample_rate`.

    With `shorten_gaps`, no gap between them is longer than MAX_GAP_SECONDS.
    """

    def __init__(self, spans: Iterable[tuple[int, int]], sample_rate: int, shorten_gaps: bool = True) -> None:
        self.segments: list[Segment] = []
        self.frame_count = 0
        for start, length in spans:
            if self.segments:
                gap_frames = start - self.segments[-1].start - self.segments[-1].length
                max_gap_frames = round(MAX_GAP_SECONDS * sample_rate) if shorten_gaps else gap_frames
                self.frame_count += min(gap_frames, max_gap_frames)
            self.segments.append(Segment(start, length, self.frame_count))
            self.frame_count += length
        self._project_spans = [
            (start / sample_rate, (start + length) / sample_rate) for start, length, _ in self.segments
        ]
        self._project_times = np.ravel(self._project_spans)
        audio_spans = [(offset, offset + length) for _, length, offset in self.segments]
        self._audio_times = np.ravel(audio_spans) / sample_rate

    def to_audio_time(self, project_time: float) -> float:
        """Return the time in the input audio of `project_time`. Both are in seconds."""
        return _interpolate_time(project_time, self._project_times, self._audio_times)

    def to_project_time(self, audio_time: float) -> float:
        """Return the time in the project of `audio_time`. Both are in seconds."""
        return _interpolate_time(audio_time, self._audio_times, self._project_times)

    def to_project_spans(self, audio_start: float, audio_end: float) -> list[tuple[float, float]]:
        """Return the selected project times from `audio_start` to `audio_end`, as (start, end) in seconds."""
        return self._clip_to_selection(self.to_project_time(audio_start), self.to_project_time(audio_end))

    def map_time_ranges(self, message: str) -> str:
        """Return the engine's `message` with each range such as 0:41-0:44 in project time."""

        def convert_time(match: re.Match[str]) -> str:
            minutes, seconds = map(int, match[0].split(":"))
            project_seconds = round(self.to_project_time(60 * minutes + seconds))
            return f"{project_seconds // 60}:{project_seconds % 60:02}"

        return _TIME_IN_RANGE.sub(convert_time, message)

    def map_markers(self, markers: Iterable[Marker]) -> list[Marker]:
        """Return those of the project's `markers` that overlap the selection, in audio time."""
        named_markers = sorted(set(filter(_can_hold_lyrics, markers)), key=_get_sort_key)
        point_markers = [marker for marker in named_markers if marker.end is None]
        next_starts = {marker: next_marker.start for marker, next_marker in pairwise(point_markers)}
        mapped_markers = []
        for marker in named_markers:
            assumed_end = min(next_starts.get(marker, np.inf), marker.start + MAX_LINE_SECONDS)
            if self._overlaps_selection(marker.start, assumed_end if marker.end is None else marker.end):
                end = None if marker.end is None else self.to_audio_time(marker.end)
                mapped_markers.append(Marker(self.to_audio_time(marker.start), end, marker.text))
        return _prefer_aligned_markers(mapped_markers)

    def map_notes(self, notes: Iterable[Note]) -> list[Note]:
        """Return the project's `notes`, clipped to the selection, in audio time."""
        return [
            Note(self.to_audio_time(start), self.to_audio_time(end), note.pitch)
            for note in sorted(notes, key=lambda note: note.start)
            for start, end in self._clip_to_selection(note.start, note.end)
        ]

    def _clip_to_selection(self, start_time: float, end_time: float) -> list[tuple[float, float]]:
        return [
            (max(start_time, span_start), min(end_time, span_end))
            for span_start, span_end in self._project_spans
            if start_time < span_end and end_time > span_start
        ]

    def _overlaps_selection(self, start_time: float, end_time: float) -> bool:
        return any(
            start_time < span_end and (end_time > span_start or start_time >= span_start)
            for span_start, span_end in self._project_spans
        )


def _interpolate_time(time: float, input_times: np.ndarray, output_times: np.ndarray) -> float:
    """Map `time` linearly from `input_times` to `output_times`, extrapolating with a slope of 1."""
    excess = time - np.clip(time, input_times[0], input_times[-1])
    return round(float(np.interp(time, input_times, output_times) + excess), 6)


def _can_hold_lyrics(marker: Marker) -> bool:
    return bool(marker.text.strip()) and not marker.text.startswith(UNCERTAIN_MARKER_PREFIX)


def _get_sort_key(marker: Marker) -> tuple[float, float, str]:
    return marker.start, marker.end or marker.start, marker.text


def _prefer_aligned_markers(markers: Sequence[Marker]) -> list[Marker]:
    """Drop each of `markers` that an aligned one overlaps, since the user may have corrected the latter."""
    aligned_words = [marker for marker in markers if marker.text.startswith(ALIGNED_MARKER_PREFIX)]

    def is_superseded(marker: Marker) -> bool:
        end = marker.start + 1 if marker.end is None else marker.end
        return any(word.start < end and (word.end or word.start) > marker.start for word in aligned_words)

    return [
        Marker(marker.start, marker.end, marker.text.removeprefix(ALIGNED_MARKER_PREFIX))
        for marker in markers
        if marker.text.startswith(ALIGNED_MARKER_PREFIX) or not is_superseded(marker)
    ]
