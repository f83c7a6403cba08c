"""Helpers for formats with notes: pitches, tempo maps, and reduction to a monophonic line."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from unchoir.engine.guides.guide import Lyric, Note, Unit

CHORD_ONSET_SECONDS = 0.03
"""Notes whose starts differ by less than this are a chord, as played on a keyboard."""

_SEMITONES = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}
_NOTE_NAMES = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_MAX_BREATH_SECONDS = 0.25


def compute_pitch(step: str, alter: float, octave: float) -> float:
    """Return the MIDI pitch of the letter `step` in `octave`, raised by `alter` semitones."""
    return 12.0 * (octave + 1) + _SEMITONES[step] + alter


def format_pitch(pitch: float) -> str:
    """Return the name of the note nearest to the MIDI `pitch`, such as "F#4"."""
    octave, step = divmod(round(pitch), 12)
    return f"{_NOTE_NAMES[step]}{octave - 1}"


class TempoMap:
    """Converts a position, in ticks or beats, to seconds."""

    def __init__(self, changes: Mapping[float, float], initial: float) -> None:
        """`initial` is the duration of one unit in seconds; `changes` maps positions to new durations."""
        self._positions, self._unit_durations, self._times = [0.0], [initial], [0.0]
        for position, unit_duration in sorted(changes.items()):
            self._times.append(self.to_seconds(position))
            self._positions.append(max(position, 0.0))
            self._unit_durations.append(unit_duration)

    def to_seconds(self, position: float) -> float:
        """Return the time at `position`."""
        index = max(bisect_right(self._positions, position) - 1, 0)
        return self._times[index] + (position - self._positions[index]) * self._unit_durations[index]


def extract_top_line(notes: Iterable[Note]) -> tuple[Note, ...]:
    """Return the highest monophonic line of `notes`, which may overlap."""
    line: list[Note] = []
    for note in sorted(notes, key=lambda note: note.start):
        if note.end <= note.start:
            continue
        if line and note.start < line[-1].end:
            previous = line[-1]
            is_higher = note.pitch > previous.pitch
            if note.start - previous.start < CHORD_ONSET_SECONDS:
                line[-1] = note if is_higher else previous
                continue
            if not is_higher and previous.end >= (note.start + note.end) / 2:
                continue
            line[-1] = replace(previous, end=note.start)
        line.append(note)
    return tuple(line)


def count_lost_notes(notes: Iterable[Note], retained: Iterable[Note]) -> int:
    """Count the `notes` that `retained` lacks, or shortens by more than a legato overlap.

    A note that doubles a retained note of the same pitch is not lost.
    """
    notes_by_pitch: dict[float, list[Note]] = defaultdict(list)
    for note in sorted(retained, key=lambda note: (note.start, note.end)):
        notes_by_pitch[note.pitch].append(note)

    def is_lost(note: Note) -> bool:
        candidates = notes_by_pitch[note.pitch]
        index = bisect_right(candidates, note.start + CHORD_ONSET_SECONDS, key=lambda note: note.start)
        if index == 0 or candidates[index - 1].end <= note.start:
            return True
        return note.end - candidates[index - 1].end > max(_MAX_BREATH_SECONDS, (note.end - note.start) / 2)

    return sum(is_lost(note) for note in notes if note.end > note.start)


def describe_lost_notes(count: int) -> tuple[str, ...]:
    """Return the warning for `count` lost notes, or nothing if `count` is 0."""
    return (f"ignored {count} overlapping note{'s' * (count != 1)}: a guide is monophonic",) if count else ()


def make_monophonic(notes: Sequence[Note]) -> tuple[tuple[Note, ...], tuple[str, ...]]:
    """Return the top line of `notes`, and a warning if that loses any."""
    line = extract_top_line(notes)
    return line, describe_lost_notes(count_lost_notes(notes, line))


def extend_over_notes(lyrics: Sequence[Lyric], notes: Sequence[Note]) -> tuple[Lyric, ...]:
    """End each of `lyrics` with the last of its `notes`: before the next lyric, or at a rest."""
    midpoints = [(note.start + note.end) / 2 for note in notes]
    starts = [lyric.start or 0.0 for lyric in lyrics]
    extended = []
    for lyric, start, next_start in zip(lyrics, starts, [*starts[1:], float("inf")], strict=False):
        end = None
        index = bisect_right(midpoints, start)
        while index < len(notes) and midpoints[index] < next_start:
            # A line or a word continues after a rest, as in a long melisma.
            spans_rests = lyric.unit is Unit.LINE or (lyric.is_joined and end is not None)
            if notes[index].start > (end or start) + _MAX_BREATH_SECONDS and not spans_rests:
                break
            end = min(notes[index].end, next_start)
            index += 1
        extended.append(replace(lyric, end=end))
    return tuple(extended)
