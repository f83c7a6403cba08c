"""Builds the HMM of a melody: one step for each chord that it forms with the other parts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.alignment.forward_backward import MAX_COLUMNS, Emissions
from unchoir.engine.guides.alignment.hmm import NEUTRAL_COLUMN, Decoding, LeftToRightHmm, Step, pad_columns
from unchoir.engine.guides.alignment.pitch_emissions import PitchEmissions
from unchoir.engine.guides.alignment.time_map import TimeMapSegment
from unchoir.engine.guides.guide import Guide, Note, Span
from unchoir.engine.guides.spans import find_constant_runs

REST_COLUMN = 1
"""The emission column of a rest. It is all ones, since other voices may be singing."""

MIN_CHORD_SECONDS = 0.1
MIN_SEGMENT_CHORD_COUNT = 6
HOLD_SECONDS, BREATH_SECONDS, FILLER_SECONDS = 1.2, 0.3, 10.0
_JUMP_ANYWHERE, _JUMP_AT_REST, _JUMP_AT_REPEAT = 1e-7, 1e-4, 0.1
_JUMP_TO_FILLER = 0.3
"""The probability that a jump enters a filler, as when a choir stops in mid-phrase and someone talks."""
_BREATH, _FILLER = -1, -2


class MelodyHmm(NamedTuple):
    """The HMM of a chord sequence at one tempo and frame rate."""

    hmm: LeftToRightHmm
    chords: NDArray[np.int64]
    """The chord index of each step."""
    melody_columns: NDArray[np.int64]
    """The emission column of the melody's note at each step."""


class ChordSequence:
    def __init__(self, guide: Guide) -> None:
        parts = [guide.notes, *guide.other_parts]
        self.span = Span(guide.notes[0].start, guide.notes[-1].end)
        self._boundaries = _find_boundaries(parts)
        midpoints = (self._boundaries[:-1] + self._boundaries[1:]) / 2
        self._note_indices = _find_active_notes(guide.notes, midpoints)
        self._has_fermata = np.array([note.fermata for note in guide.notes] + [False])[self._note_indices]
        chord_pitches = np.array(
            [_round_pitches(part)[_find_active_notes(part, midpoints)] for part in parts]
        )
        melody = chord_pitches[0]
        chords = [sorted(set(pitches[1:]) - {0, pitches[0]}) for pitches in chord_pitches.T.tolist()]
        self.pitches = np.unique(melody[melody > 0])
        self.pitch_durations = (self.pitches[:, None] == melody) @ np.diff(self._boundaries)
        self._other_pitches = np.array(sorted({pitch for chord in chords for pitch in chord}), np.int64)
        melody_columns = np.where(melody > 0, 2 + self.pitches.searchsorted(melody), REST_COLUMN)
        other_offset = 2 + len(self.pitches)
        self._columns = [
            (column, *(other_offset + self._other_pitches.searchsorted(chord[1 - MAX_COLUMNS :])).tolist())
            for column, chord in zip(melody_columns.tolist(), chords, strict=True)
        ]
        self._jump_probabilities = self._compute_jump_probabilities(guide)

    def _compute_jump_probabilities(self, guide: Guide) -> NDArray[np.float64]:
        """Return a probability per boundary: highest at repeats and both ends, then at long rests."""
        jump_out = np.full(len(self._boundaries), _JUMP_ANYWHERE)
        long_rests = np.flatnonzero((self._note_indices < 0) & (np.diff(self._boundaries) >= 0.25))
        jump_out[np.concatenate([long_rests, long_rests + 1])] = _JUMP_AT_REST
        for time in (*self._boundaries[[0, -1]], *(time for skip in guide.skips for time in skip)):
            jump_out[np.abs(self._boundaries - time).argmin()] = _JUMP_AT_REPEAT
        return jump_out

    def compute_emissions(
        self, pitch_emissions: PitchEmissions, shift: int, weight: float, pool_size: int = 1
    ) -> Emissions:
        """Return the HMM's emissions from `pitch_emissions`, with the score transposed by `shift`.

        `weight` is the likelihood exponent per frame, and each `pool_size` frames are merged into one.
        """
        melody = pitch_emissions.get_log_ratios(self.pitches + shift)
        # Another part may be missing from the recording, so the penalty for its absence is limited.
        other_parts = pitch_emissions.get_log_ratios(self._other_pitches + shift).clip(min=-0.7) / 2
        log_ratios = np.hstack([np.zeros((len(melody), 2), np.float32), melody, other_parts])
        return np.exp(weight * np.add.reduceat(log_ratios, np.arange(0, len(log_ratios), pool_size)))

    def build_hmm(self, frame_rate: float, frames_per_state: float) -> MelodyHmm:
        """Build the HMM at `frame_rate`, in score time. Lower `frames_per_state` make durations stricter."""
        jump_in = np.sqrt(self._jump_probabilities[:-1])
        jump_in *= (1 - _JUMP_TO_FILLER) / jump_in.sum()
        filler_jump_in = _JUMP_TO_FILLER / (1 + (self._jump_probabilities[1:] >= _JUMP_AT_REST).sum())
        steps, chords = [], []

        def add_step(chord: int, step: Step) -> None:
            steps.append(step)
            chords.append(chord)

        def make_filler(skip: float) -> Step:
            return Step(
                (NEUTRAL_COLUMN,),
                FILLER_SECONDS * frame_rate,
                skip=skip,
                jump_in=filler_jump_in,
                jump_out=0.1,
            )

        add_step(_FILLER, make_filler(skip=0.3))
        for chord, duration in enumerate(np.diff(self._boundaries).tolist()):
            columns, jump_out = self._columns[chord], self._jump_probabilities[chord + 1]
            state_count = max(1, round(duration * frame_rate / frames_per_state))
            step = Step(
                columns, duration * frame_rate, state_count, jump_in=jump_in[chord], jump_out=jump_out
            )
            if columns[0] == REST_COLUMN and duration > HOLD_SECONDS:
                # Unaccompanied singers often shorten long rests.
                step.state_count, step.skip = 2, 0.05
            add_step(chord, step)
            is_note_end = self._note_indices[chord] not in self._note_indices[chord + 1 : chord + 2]
            if columns[0] != REST_COLUMN and is_note_end:
                hold_skip, breath_skip = (0.4, 0.5) if self._has_fermata[chord] else (0.997, 0.98)
                add_step(chord, Step(columns, HOLD_SECONDS * frame_rate, skip=hold_skip, jump_out=jump_out))
                breath_length = BREATH_SECONDS * frame_rate
                add_step(_BREATH, Step((REST_COLUMN,), breath_length, skip=breath_skip, jump_out=jump_out))
            if jump_out >= _JUMP_AT_REST:
                add_step(_FILLER, make_filler(skip=0.0 if chord + 1 == len(self._columns) else 0.999))
        melody_columns = np.array([step.columns[0] for step in steps])
        return MelodyHmm(LeftToRightHmm(steps), np.array(chords), melody_columns)

    def extract_segments(
        self, melody_hmm: MelodyHmm, decoding: Decoding, frame_rate: float
    ) -> list[TimeMapSegment]:
        """Return the time map for a `decoding` of `melody_hmm` at `frame_rate`.

        A few chords match almost anywhere, so short segments are dropped if there is a longer one.
        """
        groups: list[list[tuple[int, int, int]]] = [[]]
        for chord, start, end in find_constant_runs(melody_hmm.chords[decoding.steps]):
            if chord == _BREATH:
                continue
            if groups[-1] and not 0 < chord - groups[-1][-1][0] <= 3:
                groups.append([])
            if chord != _FILLER:
                groups[-1].append((chord, start, end))
        min_count = max(1, min(MIN_SEGMENT_CHORD_COUNT, max(map(len, groups))))
        tables = [np.array(group) for group in groups if len(group) >= min_count]
        return [
            TimeMapSegment(self._boundaries[table[:, :1] + [0, 1]], (table[:, 1:] - 0.5) / frame_rate)
            for table in tables
        ]

    def get_columns_at(self, times: NDArray[np.float64]) -> NDArray[np.int64]:
        """Return the emission columns at each of the score `times`, with shape (times, MAX_COLUMNS)."""
        table = np.array([pad_columns(columns) for columns in [(), *self._columns, ()]])
        return table[self._boundaries.searchsorted(times, "right")]


def _find_boundaries(parts: Sequence[Sequence[Note]]) -> NDArray[np.float64]:
    """Return the chord boundaries of `parts`. Nearby note boundaries are merged at their midpoint."""
    times = sorted({time for part in parts for note in part for time in (note.start, note.end)})
    groups = [times[:1]]
    for time in times[1:]:
        if time - groups[-1][0] >= MIN_CHORD_SECONDS:
            groups.append([])
        groups[-1].append(time)
    inner_times = [(group[0] + group[-1]) / 2 for group in groups[1:-1]]
    return np.array([times[0], *inner_times, max(times[-1], times[0] + MIN_CHORD_SECONDS)])


def _find_active_notes(notes: Sequence[Note], times: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return the index in `notes` at each of `times`, or -1."""
    indices = np.searchsorted([note.start for note in notes], times, "right") - 1
    return np.where(times < np.array([note.end for note in notes] + [-np.inf])[indices], indices, -1)


def _round_pitches(notes: Sequence[Note]) -> NDArray[np.int64]:
    """Return the integer pitches of `notes`, with a zero appended for index -1."""
    return np.array([round(note.pitch) for note in notes] + [0])
