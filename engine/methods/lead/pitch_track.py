"""The pitch of every tracked voice, and which of them is the lead."""

import numpy as np

from unchoir.engine.guides.guide import Note, Span
from unchoir.engine.jobs.analysis import PitchLine
from unchoir.engine.methods.lead.confidence import (
    find_low_confidence_spans,
    measure_leap_error,
    measure_range_error,
)
from unchoir.engine.methods.lead.note_segmentation import find_nonzero_runs, quantize_pitch
from unchoir.engine.methods.lead.pitch_lines import build_line, link_candidates
from unchoir.engine.methods.lead.tracking import UNISON_SEMITONES, Floats, WindowPredictions, get_pitch_line

_MIN_NOTE_SECONDS = 0.08
_MAX_CANDIDATE_COUNT = 7
_TARGET_ERROR_WEIGHT = 0.7
"""A close choice of target is right more often than the classifier's probability says."""


class LeadTrack:
    """Filled window by window. Frames outside `excerpt` or every window have no pitch and no uncertainty."""

    def __init__(
        self, frame_count: int, frame_rate: float, excerpt: slice | None = None, target_uncertainty: float = 0
    ) -> None:
        """`target_uncertainty` is the probability that the choice of soloist or top voice is wrong."""
        self._frame_rate, self._target_uncertainty = frame_rate, target_uncertainty
        self._is_included, self._is_corrected = np.zeros((2, frame_count), bool)
        self._is_included[excerpt or slice(None)] = True
        self._pitch, self._uncorrected_pitch = np.zeros((2, frame_count), np.float32)
        self._probability, self._disagreement = np.zeros((2, frame_count), np.float32)
        # Of the candidates that are sung: the pitch, and the probability of being the lead.
        self._voices, self._voice_weights = np.zeros((2, frame_count, _MAX_CANDIDATE_COUNT), np.float16)

    def add_predictions(self, span: slice, predictions: WindowPredictions) -> None:
        """Store `predictions` at the frames in `span`."""
        pitch, weights = get_pitch_line(predictions.pitch, predictions.lead), predictions.lead[:, :-1]
        self._probability[span] = (weights * (np.abs(predictions.pitch - pitch[:, None]) < 1)).sum(1)
        self._pitch[span], self._uncorrected_pitch[span] = pitch * self._is_included[span], pitch
        self._disagreement[span] = predictions.disagreement
        is_sung, count = (predictions.presence > 0.5) & self._is_included[span, None], weights.shape[1]
        self._voices[span, :count], self._voice_weights[span, :count] = predictions.pitch * is_sung, weights

    def apply_correction(self, span: slice, pitch: Floats) -> None:
        """Replace the lead with `pitch` at the frames in `span`, after their predictions were added."""
        self._pitch[span] = pitch * self._is_included[span]
        self._is_corrected[span], self._voice_weights[span] = True, 0

    def extract_notes(self) -> list[Note]:
        """Return the notes of the lead."""
        note_numbers, frame_rate = quantize_pitch(self._pitch, self._frame_rate), self._frame_rate
        return [
            Note(max(0, start - 0.5) / frame_rate, (stop - 0.5) / frame_rate, float(note_numbers[start]))
            for start, stop in find_nonzero_runs(note_numbers)
            if stop - start >= _MIN_NOTE_SECONDS * frame_rate
        ]

    def extract_lines(self) -> list[PitchLine]:
        """Return the lines of the lead and of the other voices, in order of their start."""
        confidence, frame_rate = self._compute_confidence(), self._frame_rate
        lines = [
            build_line(start, self._pitch[start:stop], confidence[start:stop], frame_rate, is_lead=True)
            for start, stop in find_nonzero_runs(self._pitch > 0)
            if stop - start >= _MIN_NOTE_SECONDS * frame_rate
        ]
        backing = self._voices * (np.abs(self._voices - self._pitch[:, None]) >= UNISON_SEMITONES)
        lines += link_candidates(backing, self._voice_weights, frame_rate)
        return sorted(lines, key=lambda line: line.start)

    def find_low_confidence_spans(self) -> list[Span]:
        """Return the spans, in seconds, in which another voice may be the lead."""
        return find_low_confidence_spans(
            self._compute_confidence(), self._pitch > 0, self._is_corrected, self._frame_rate
        )

    def _compute_confidence(self) -> Floats:
        """Return the probability that each frame's pitch is right or, if lower, that its singer is."""
        range_error = measure_range_error(self._uncorrected_pitch, self._frame_rate)
        leap_error = measure_leap_error(self._uncorrected_pitch, self._frame_rate)
        target_error = _TARGET_ERROR_WEIGHT * self._target_uncertainty * self._disagreement
        voice_probability = (1 - target_error) * (1 - range_error) * (1 - leap_error)
        return np.where(self._is_corrected, np.float32(1), np.minimum(self._probability, voice_probability))
