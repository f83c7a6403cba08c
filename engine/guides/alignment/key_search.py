"""A coarse search for the transposition and tempo of a melody, with a test of whether it is sung at all."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.alignment.melody_hmm import ChordSequence
from unchoir.engine.guides.alignment.pitch_emissions import PitchEmissions
from unchoir.engine.guides.alignment.significance import list_search_frames

SHIFTS = np.arange(-26, 27)
COMMON_SHIFTS, EXTRA_SHIFT_COUNT = (-12, *range(-6, 7), 12), 8
"""The shifts that are always tried, and the number of further ones selected by mean salience."""
STRETCHES = (1.0, 0.78, 1.3, 0.6, 1.7, 0.46, 2.2)
"""Ratios of the performance's duration to the written one. The HMM itself tolerates about 25%."""
POOL_SIZE = 4
"""The search merges this many frames into one."""
FRAMES_PER_STATE = 1.5
FRAME_WEIGHT = 0.12
"""Low, and durations are strict, since with free rhythm any melody can be matched in a choir."""

OCTAVE_PENALTY, KEY_PENALTY = 0.9, 0.55
NULL_MARGIN = 7.0
SHIFT_MARGIN, KEY_MARGIN, KEY_FACTOR, TEMPO_MARGIN = 3.0, 3.0, 0.4, 6.0
"""Added to NULL_MARGIN, since a wrong melody often matches partly in some key and tempo."""


class KeyHypothesis(NamedTuple):
    score: float
    emissions: PitchEmissions
    shift: int
    """The transposition from the score to the recording, in semitones."""
    stretch: float


def apply_shift_penalty(score: float, shift: int) -> float:
    """Reduce `score` for a non-zero `shift`, since a louder part may double the melody at an interval."""
    return min(score, score * (1.0 if shift == 0 else KEY_PENALTY if shift % 12 else OCTAVE_PENALTY))


class KeySearch:
    def __init__(
        self, chords: ChordSequence, frame_rate: float, raise_if_cancelled: Callable[[], None]
    ) -> None:
        self._chords, self._frame_rate, self._raise_if_cancelled = chords, frame_rate, raise_if_cancelled
        self._hmms = {
            stretch: chords.build_hmm(frame_rate / POOL_SIZE * stretch, FRAMES_PER_STATE).hmm
            for stretch in STRETCHES
        }

    def find_best(self, emissions_by_tuning: Sequence[PitchEmissions]) -> KeyHypothesis | None:
        """Return the best key and tempo over `emissions_by_tuning`, or None if they are not significant."""
        for frames in list_search_frames(len(emissions_by_tuning[0].tuning), self._frame_rate):
            selections = [emissions.select_frames(frames) for emissions in emissions_by_tuning]
            hypotheses = self._score_hypotheses(selections)
            best = max(
                hypotheses, key=lambda hypothesis: apply_shift_penalty(hypothesis.score, hypothesis.shift)
            )
            if self._is_significant(best):
                index = [selection is best.emissions for selection in selections].index(True)
                return self.score_stretches(emissions_by_tuning[index], best.shift, [best.stretch])[0]
        return None

    def _is_significant(self, best: KeyHypothesis) -> bool:
        """Test `best` against time-reversed emissions, then more strictly against inverted ones.

        The second test is for melodies that are nearly symmetric in time.
        """
        is_new_key = best.shift % 12 != 0
        margin = NULL_MARGIN + SHIFT_MARGIN * (best.shift != 0) + KEY_MARGIN * is_new_key
        margin += TEMPO_MARGIN * (best.stretch not in STRETCHES[:3])
        null_samples = (best.emissions.reverse_time(), best.emissions.invert_pitch())
        for null_sample, factor in zip(null_samples, (1.3, 2.0), strict=True):
            null_score = max(0.0, *(hypothesis.score for hypothesis in self._score_hypotheses([null_sample])))
            if best.score > (factor + KEY_FACTOR * is_new_key) * null_score + margin:
                return True
        return False

    def score_frames(self, hypothesis: KeyHypothesis) -> NDArray[np.float32]:
        """Return the log likelihood ratio of each POOL_SIZE frames, on the path of `hypothesis`."""
        self._raise_if_cancelled()
        emissions = self._chords.compute_emissions(
            hypothesis.emissions, hypothesis.shift, FRAME_WEIGHT, POOL_SIZE
        )
        hmm = self._hmms[hypothesis.stretch]
        return hmm.score_path(emissions, hmm.decode(emissions).steps)

    def _score_hypotheses(self, emissions_by_tuning: Sequence[PitchEmissions]) -> list[KeyHypothesis]:
        """Score the candidate keys at the written tempo, then the best of them at every tempo."""
        keys = [
            self.score_stretches(pitch_emissions, shift, STRETCHES[:1])[0]
            for pitch_emissions in emissions_by_tuning
            for shift in self._select_shifts(pitch_emissions)
        ]
        keys.sort(key=lambda key: -key.score)
        for key in keys[:3] + [key for key in keys[3:] if key.shift == 0][:1]:
            keys += self.score_stretches(key.emissions, key.shift, STRETCHES[1:])
        return keys

    def _select_shifts(self, pitch_emissions: PitchEmissions) -> list[int]:
        log_means = pitch_emissions.get_log_means(self._chords.pitches + SHIFTS[:, None])
        salience = log_means @ self._chords.pitch_durations
        return sorted({*COMMON_SHIFTS, *SHIFTS[np.argsort(-salience)[:EXTRA_SHIFT_COUNT]].tolist()})

    def score_stretches(
        self, pitch: PitchEmissions, shift: int, ratios: Sequence[float]
    ) -> list[KeyHypothesis]:
        """Score the melody on `pitch`, transposed by `shift`, at each of `ratios` from STRETCHES."""
        self._raise_if_cancelled()
        emissions = self._chords.compute_emissions(pitch, shift, FRAME_WEIGHT, POOL_SIZE)
        return [
            KeyHypothesis(self._hmms[ratio].compute_score(emissions), pitch, shift, ratio) for ratio in ratios
        ]
