"""HMM emissions from the model's phoneme posteriors. The columns are the inventory, then ONSET_COLUMN."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.alignment.forward_backward import Emissions
from unchoir.engine.guides.conditioning import FrameAnalyzer, FrameConditioning, Posteriors
from unchoir.engine.guides.phoneme_inventory import CONSONANTS, INDEX, INVENTORY, REST, SINGING, UNKNOWN

ONSET_COLUMN = len(INVENTORY)

VOWEL_WEIGHT, CONSONANT_WEIGHT = 0.18, 0.3
"""The likelihood exponent per frame. Errors are correlated across all frames of a vowel."""
LEAD_WEIGHT, GUIDED_LEAD_WEIGHT = 0.35, 0.6
"""The weight of the posteriors of the model's lead. The remainder goes to those of any voice."""
LIKELIHOOD_FLOOR = 0.1
MAX_REST_RATIO = 2.5
"""Limited because a masked lead is indistinguishable from a resting one."""
OFF_ONSET_RATIO = 0.05
"""The fraction of syllables that start inside a note, as where repeated notes are merged."""
LOCAL_FRAME_COUNT, LOCAL_WEIGHT = 351, 0.8
"""About eight seconds. A vowel that the backing sustains this long says little about the lead."""
CONFUSION_WEIGHT = 0.3
_CONFUSION_GROUPS = (
    *("a ae ax", "e ae", "i ih", "e ih", "ax er", "ax o", "u er", "m n ng", "l r", "d r dh", "w u", "y i"),
    *("b v", "b d g", "p t k cl", "f th h", "s z ts th", "sh ch jh"),
)
"""Phonemes that singers, G2P rules or the model confuse with each other."""


class PhonemeEmissions:
    """Computes emissions lazily, with the model conditioned on the melody if there is one."""

    def __init__(
        self,
        analyzer: FrameAnalyzer,
        melody: FrameConditioning,
        onsets: Sequence[int],
        raise_if_cancelled: Callable[[], None],
    ) -> None:
        """`onsets` are the start frames of the notes of `melody`. Long searches call `raise_if_cancelled`."""
        self._analyzer, self._melody, self._onsets = analyzer, melody, onsets
        self.frame_count, self.frame_rate = analyzer.frame_count, analyzer.frame_rate
        self.duration = self.frame_count / self.frame_rate
        self.raise_if_cancelled = raise_if_cancelled

    @cached_property
    def first_pass(self) -> Emissions:
        return _compute_emissions(
            self._analyzer.predict_posteriors(self._melody), bool(self._onsets), self._onsets
        )

    def compute_second_pass(self, phonemes: NDArray[np.int64]) -> Emissions:
        """Return emissions conditioned on `phonemes`, which keeps the model on one voice.

        A melody has the same effect, so with one the first pass is reused.
        """
        if self._onsets:
            return self.first_pass
        return _compute_emissions(
            self._analyzer.predict_posteriors(replace(self._melody, phonemes=phonemes)), True, ()
        )


def _compute_emissions(posteriors: Posteriors, is_guided: bool, onsets: Sequence[int]) -> Emissions:
    """Divide each posterior by its mean, which cancels the backing and the model's bias."""
    emissions = np.ones((len(posteriors.lead_phonemes), ONSET_COLUMN + 1), np.float32)
    lead, any_voice = _divide_by_mean(posteriors.lead_phonemes), _divide_by_mean(posteriors.any_phonemes)
    rest_posterior = posteriors.lead_phonemes[:, REST].astype(np.float32)
    lead[:, REST] = (rest_posterior / max(float(rest_posterior.mean()), 0.1)).clip(max=MAX_REST_RATIO)
    lead[:, SINGING] = (1 - rest_posterior) / max(1 - float(rest_posterior.mean()), 0.1)
    # Other voices may sing while the lead rests, so only their silence is informative.
    any_voice[:, SINGING] = posteriors.any_phonemes[:, SINGING + 1 :].sum(1, dtype=np.float32).clip(max=1)
    any_voice[:, REST] = MAX_REST_RATIO ** (1 - any_voice[:, SINGING])
    lead_weight = GUIDED_LEAD_WEIGHT if is_guided else LEAD_WEIGHT
    ratios = lead_weight * lead + (1 - lead_weight) * any_voice
    emissions[:, :ONSET_COLUMN] = (ratios + LIKELIHOOD_FLOOR) / (1 + LIKELIHOOD_FLOOR)
    emissions[:, :ONSET_COLUMN] **= np.where(np.isin(INVENTORY, CONSONANTS), CONSONANT_WEIGHT, VOWEL_WEIGHT)
    emissions[:, UNKNOWN] = 1
    emissions[:, ONSET_COLUMN] = _compute_onset_emissions(len(emissions), onsets)
    return emissions


def _divide_by_mean(probabilities: NDArray[np.float16]) -> NDArray[np.float32]:
    confusion = np.eye(len(INVENTORY), dtype=np.float32)
    for group in _CONFUSION_GROUPS:
        members = [INDEX[name] for name in group.split()]
        confusion[np.ix_(members, members)] = confusion[np.ix_(members, members)].clip(min=CONFUSION_WEIGHT)
    pooled = probabilities.astype(np.float32) @ confusion
    window = np.hanning(LOCAL_FRAME_COUNT).astype(np.float32)
    for column in pooled.T:
        padded = np.pad(column, LOCAL_FRAME_COUNT // 2, "symmetric")
        local_mean = np.convolve(padded, window / window.sum(), "valid")
        column /= LOCAL_WEIGHT * local_mean + (1 - LOCAL_WEIGHT) * column.mean() + 0.005
    return pooled


def _compute_onset_emissions(frame_count: int, onsets: Sequence[int]) -> NDArray[np.float32]:
    """Return the probability that a vowel starts at each frame, relative to the mean over frames."""
    impulses = np.zeros(frame_count + 4, np.float32)
    impulses[[onset + 2 for onset in onsets if 0 <= onset < frame_count]] = 1
    if not impulses.any():
        return np.ones(frame_count, np.float32)
    smoothed = np.convolve(impulses, np.array([1, 3, 4, 3, 1], np.float32), "valid")
    return np.asarray(OFF_ONSET_RATIO + (1 - OFF_ONSET_RATIO) * smoothed / smoothed.mean(), np.float32)
