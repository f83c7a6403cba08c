"""Melody alignment: a fixed-tempo map if that matches the recording, and otherwise note by note."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.alignment.forward_backward import Emissions
from unchoir.engine.guides.alignment.key_search import KeyHypothesis, KeySearch, apply_shift_penalty
from unchoir.engine.guides.alignment.melody_hmm import ChordSequence
from unchoir.engine.guides.alignment.pitch_drift import track_pitch_drift
from unchoir.engine.guides.alignment.pitch_emissions import (
    PitchEmissions,
    Tuning,
    compute_pitch_emissions,
    estimate_tunings,
)
from unchoir.engine.guides.alignment.significance import compute_timing_z_score
from unchoir.engine.guides.alignment.time_map import TimeMapSegment, compute_mean_stretch
from unchoir.engine.guides.conditioning import Posteriors
from unchoir.engine.guides.guide import Guide
from unchoir.engine.guides.spans import span_to_slice, spans_to_mask

LEAD_WEIGHT = 0.5
FRAME_WEIGHT = 0.25
"""The likelihood exponent per frame. Adjacent frames are correlated, since their windows overlap."""
FRAMES_PER_STATE = 2.0
MIN_TESTED_NOTES = 8
MIN_Z_SCORE = 3.0
"""The z-score at which a melody is used unchanged although the key search is not significant."""
EXACT_TIMES_LOG_ODDS = 6.0
"""The prior log odds that a melody's times are those of the recording."""
MIN_OFFSET_SECONDS = 0.07
MIN_NOTE_POSTERIOR = 0.4
MIN_RELATIVE_SCORE = 0.75


@dataclass(frozen=True)
class MelodyAlignment:
    segments: list[TimeMapSegment]
    shift: int
    """The transposition from the score to the recording, in semitones."""
    tuning: Tuning
    """Added to `shift` at each frame."""
    confidence_mask: NDArray[np.bool_]
    """True at the frames whose aligned note or rest is probably correct."""

    def describe_changes(self) -> str:
        """Return how the recording differs from the score, as a clause that follows "which". May be empty."""
        first_segment = self.segments[0]
        delay = float(first_segment.recording_times[0, 0] - first_segment.score_times[0, 0])
        tempo_ratio, interval = 1 / compute_mean_stretch(self.segments), abs(self.shift)
        distance = "an octave" if interval == 12 else f"{interval} semitone{'s' * (interval > 1)}"
        changes = {
            f"starts {abs(delay):.1f} s {'later' if delay > 0 else 'earlier'}": abs(delay) > 0.15,
            f"is {distance} {'higher' if self.shift > 0 else 'lower'}": self.shift != 0,
            f"runs at {tempo_ratio:.0%} of its tempo": abs(tempo_ratio - 1) > 0.05,
            f"follows it in {len(self.segments)} segments": len(self.segments) > 1,
        }
        return ", ".join(change for change, applies in changes.items() if applies)


class _Candidate(NamedTuple):
    score: float
    alignment: MelodyAlignment


def align_melody(
    guide: Guide, posteriors: Posteriors, frame_rate: float, raise_if_cancelled: Callable[[], None]
) -> MelodyAlignment | None:
    """Align the notes of `guide` to `posteriors` at `frame_rate`. None if they do not match.

    `raise_if_cancelled` is called often.
    """
    chords, tunings = ChordSequence(guide), estimate_tunings(posteriors, frame_rate)
    unbiased = compute_pitch_emissions(posteriors, tunings[0], lead_weight=0)
    fixed_tempo = _FixedTempoAligner(chords, len(posteriors.voices), frame_rate)
    unchanged = fixed_tempo.align(unbiased, shift=0)
    if len(guide.notes) < MIN_TESTED_NOTES:
        overlaps_recording = guide.notes[0].start < fixed_tempo.duration and guide.notes[-1].end > 0
        return unchanged.alignment if overlaps_recording else None

    search = KeySearch(chords, frame_rate, raise_if_cancelled)
    best = search.find_best([compute_pitch_emissions(posteriors, tuning, LEAD_WEIGHT) for tuning in tunings])
    if best is None:
        return unchanged.alignment if fixed_tempo.compute_z_score(unbiased) > MIN_Z_SCORE else None
    best = track_pitch_drift(search, best, posteriors, frame_rate, LEAD_WEIGHT)
    warped = _align_by_hmm(chords, best, frame_rate)
    if not warped.alignment.segments:
        return None
    # A guide that is exact up to a transposition and an offset is more accurate than the HMM's result.
    transposed = fixed_tempo.align(best.emissions, best.shift)
    offsets = _list_offsets(warped.alignment.segments)
    delayed = [fixed_tempo.align(best.emissions, best.shift, offset) for offset in offsets]
    selected = max(unchanged, transposed, *delayed, warped, key=lambda candidate: candidate.score)
    # Do not transpose an exact guide to a doubling voice only because the model selects that voice.
    if (
        selected is transposed
        and best.shift
        and unchanged.score >= fixed_tempo.align(unbiased, best.shift).score
    ):
        return unchanged.alignment
    return selected.alignment


def _align_by_hmm(chords: ChordSequence, hypothesis: KeyHypothesis, frame_rate: float) -> _Candidate:
    melody_hmm = chords.build_hmm(frame_rate * hypothesis.stretch, FRAMES_PER_STATE)
    emissions = chords.compute_emissions(hypothesis.emissions, hypothesis.shift, FRAME_WEIGHT)
    decoding = melody_hmm.hmm.decode(emissions)
    segments = chords.extract_segments(melody_hmm, decoding, frame_rate)
    frame_indices = np.arange(len(decoding.steps))
    columns = melody_hmm.melody_columns[decoding.steps]
    frame_scores = melody_hmm.hmm.score_path(emissions, decoding.steps)
    scores = [float(frame_scores[span_to_slice(segment.span, frame_rate)].mean()) for segment in segments]
    segments = _remove_false_repeats(segments, scores)
    confidence_mask = decoding.posteriors[frame_indices, columns] > MIN_NOTE_POSTERIOR
    confidence_mask &= spans_to_mask([segment.span for segment in segments], len(frame_indices), frame_rate)
    # No note can have been missed before the melody's first note or after its last.
    if segments and segments[0].score_times[0, 0] <= chords.span.start:
        confidence_mask |= frame_indices < segments[0].span.start * frame_rate
    if segments and segments[-1].score_times[-1, 1] >= chords.span.end:
        confidence_mask |= frame_indices >= segments[-1].span.end * frame_rate
    alignment = MelodyAlignment(segments, hypothesis.shift, hypothesis.emissions.tuning, confidence_mask)
    return _Candidate(apply_shift_penalty(decoding.score, hypothesis.shift), alignment)


def _remove_false_repeats(segments: list[TimeMapSegment], scores: list[float]) -> list[TimeMapSegment]:
    """Remove the `segments` whose `scores` are far below another's for the same score time.

    A true repeat scores about as well as the first occurrence. A much lower score indicates other music.
    """

    def is_false_repeat(segment: TimeMapSegment, score: float) -> bool:
        return any(
            original.score_times[0, 0] <= segment.score_times.mean() <= original.score_times[-1, 1]
            for original, original_score in zip(segments, scores, strict=True)
            if score < MIN_RELATIVE_SCORE * original_score
        )

    return [
        segment
        for segment, score in zip(segments, scores, strict=True)
        if not is_false_repeat(segment, score)
    ]


def _list_offsets(segments: Sequence[TimeMapSegment]) -> list[float]:
    offsets = [segment.recording_times[:, 0] - segment.score_times[:, 0] for segment in segments]
    median = np.median(np.concatenate(offsets))
    return (median + np.linspace(-0.05, 0.05, 5)).tolist() if abs(median) > MIN_OFFSET_SECONDS else []


class _FixedTempoAligner:
    """Scores a melody at its written tempo throughout."""

    def __init__(self, chords: ChordSequence, frame_count: int, frame_rate: float) -> None:
        self._chords, self._times = chords, np.arange(frame_count) / frame_rate
        self.duration = frame_count / frame_rate

    def align(self, pitch_emissions: PitchEmissions, shift: int, offset: float = 0.0) -> _Candidate:
        """Score the melody on `pitch_emissions`, `shift` semitones higher and `offset` seconds later."""
        emissions = self._chords.compute_emissions(pitch_emissions, shift, FRAME_WEIGHT)
        score = self._compute_score(emissions, offset)
        segment = TimeMapSegment.from_offset(self._chords.span, offset)
        alignment = MelodyAlignment([segment], shift, pitch_emissions.tuning, np.ones(len(emissions), bool))
        return _Candidate(apply_shift_penalty(score + EXACT_TIMES_LOG_ODDS * (offset == 0), shift), alignment)

    def compute_z_score(self, pitch_emissions: PitchEmissions) -> float:
        """Return the z-score of the unchanged melody on `pitch_emissions`."""
        emissions = self._chords.compute_emissions(pitch_emissions, 0, FRAME_WEIGHT)
        return compute_timing_z_score(self._compute_score, emissions)

    def _compute_score(self, emissions: Emissions, offset: float = 0.0) -> float:
        columns = self._chords.get_columns_at(self._times - offset)
        return float(np.log(np.take_along_axis(emissions, columns, axis=1)).sum())
