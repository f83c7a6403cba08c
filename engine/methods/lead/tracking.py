"""The tracker's outputs for a window, and the predictions that follow from them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.conditioning import MIN_PITCH, PITCH_STEPS, STEPS_PER_SEMITONE
from unchoir.engine.guides.phoneme_inventory import SINGING

type Floats = NDArray[np.float32]

UNISON_SEMITONES = 0.8
"""Closer pitches count as one voice."""

_MIN_LIKELIHOOD, _MARGIN_WEIGHT = 0.03, 10
_MAX_SOLO_VOICE_COUNT, _SOLO_LOGIT = 1.25, 4.0
_LEAP_FRAMES, _LEAP_SEMITONES = 4, 4.5
"""A leap is a larger interval than this, over that many frames."""
_MAX_SOLOIST_LEAP_EXCESS, _LEAP_WEIGHT = 0.05, 25
"""A mean `leap_excess` above the first counts against the soloist, at the second in logits per unit."""
_CHANCE_MARGIN = 0.15
"""The log-likelihood margin per frame that the soloist target reaches when all parts sing the same words."""
_REST_RADIUS_FRAMES, _REST_PROBABILITIES = 16, (0.05, 0.3)
"""A part fades out over this range of the highest probability, within the radius, that it has a pitch."""


@dataclass(frozen=True)
class WindowPredictions:
    """A row for each of a window's output frames. `Posteriors` describes the last three fields."""

    pitch: Floats
    """The MIDI pitch of each voice that the network considered."""
    lead: Floats
    """The probability that each of those is the lead; and, last, that the lead has no pitch."""
    presence: Floats
    """The probability that each of `pitch` is sung."""
    disagreement: Floats
    """The probability that the soloist and the top voice differ."""
    voices: Floats
    lead_phonemes: Floats
    any_phonemes: Floats


class SoloistEvidence(NamedTuple):
    """Sums over frames, for the choice between the soloist and the top voice."""

    activity: float = 0.0
    """The number of frames in which anyone sings. It is the total weight of the next three sums."""
    class_logit: float = 0.0
    voice_count: float = 0.0
    leap_excess: float = 0.0
    """The probability that the soloist target leaps, less that of the top voice."""
    phoneme_frame_count: float = 0.0
    """The number of frames in which the guide has a phoneme. It is the total weight of `phoneme_margin`."""
    phoneme_margin: float = 0.0
    """The log-likelihood of those phonemes under the soloist, less that under the top voice."""

    def compute_logit(self) -> float:
        """Return the log odds of the soloist against the top voice.

        The classifier alone takes some real choirs for a soloist, but that target then leaps between parts.
        A guide whose phonemes fit the soloist much better than the top voice overrules the classifier.
        So does a single voice, for which the classifier and the top voice target are not trained.
        """
        if self.voice_count < _MAX_SOLO_VOICE_COUNT * self.activity:
            return _SOLO_LOGIT
        margin = self.phoneme_margin / (self.phoneme_frame_count + 1)
        leap_penalty = _LEAP_WEIGHT * max(0, self.leap_excess - _MAX_SOLOIST_LEAP_EXCESS * self.activity)
        class_logit = (self.class_logit - leap_penalty) / (self.activity + 1)
        return class_logit + _MARGIN_WEIGHT * max(0, margin - _CHANCE_MARGIN)


@dataclass(frozen=True)
class Tracking:
    """The tracker's outputs for every frame of a window. They cover all targets at once."""

    voices: Floats
    pitch: Floats
    presence: Floats
    """For each of `pitch`, the logit that it is sung."""
    weights: Floats
    """(frames, tokens, targets)."""
    classes: Floats
    """Two logits: that the lead is a soloist and not the top voice, and that instruments play."""
    token_phonemes: Floats
    any_phonemes: Floats
    tokens: NDArray[np.float16]
    gain: Floats

    def compute_presence(self) -> Floats:
        """Return the probability that each of `pitch` is sung."""
        return _sigmoid(self.presence)

    def compute_accompaniment(self) -> float:
        """Return the probability that instruments play in this window."""
        activity = self.compute_presence().max(1)
        return float(_sigmoid(activity @ self.classes[:, 1] / (activity.sum() + 1)))

    def sum_evidence(self, phonemes: NDArray[np.int64], frames: slice) -> SoloistEvidence:
        """Return the evidence in `frames`. `phonemes` is the guide of the window."""
        presence, has_phoneme = self.compute_presence()[frames], phonemes[frames] > SINGING
        activity = presence.max(1)
        matches = self.token_phonemes[np.arange(len(phonemes)), :-1, phonemes]
        likelihoods = (matches[..., None] * self.weights[:, :-1, :2]).sum(1)[frames] + _MIN_LIKELIHOOD
        leaps = self._compute_leap_probabilities()[frames]
        return SoloistEvidence(
            activity=float(activity.sum()),
            class_logit=float(activity @ self.classes[frames, 0]),
            voice_count=float(activity @ presence.sum(1)),
            leap_excess=float(activity @ (leaps[:, 0] - leaps[:, 1])),
            phoneme_frame_count=float(has_phoneme.sum()),
            phoneme_margin=float(np.log(likelihoods[:, 0] / likelihoods[:, 1]) @ has_phoneme),
        )

    def _compute_leap_probabilities(self) -> Floats:
        """Return (frames, 2): the probability that the soloist leaps, and that the top voice does."""
        earlier = np.maximum(np.arange(len(self.pitch)) - _LEAP_FRAMES, 0)
        weights = self.weights[:, :-1, :2]
        is_leap = np.abs(self.pitch[:, :, None] - self.pitch[earlier, None]) > _LEAP_SEMITONES
        return np.asarray((weights * (is_leap @ weights[earlier])).sum(1))


def get_pitch_line(pitch: Floats, weights: Floats) -> Floats:
    """Return the one of `pitch` with the highest of `weights` in each frame, or 0 if the voice rests."""
    best_pitch = np.take_along_axis(pitch, weights[:, :-1].argmax(1)[:, None], 1)[:, 0]
    return np.asarray(best_pitch * (weights[:, -1] < 0.5))


def get_pitch_steps(pitch: Floats) -> NDArray[np.int64]:
    """Return the nearest index in the model's pitch grid for each of `pitch`."""
    return np.clip(np.round((pitch - MIN_PITCH) * STEPS_PER_SEMITONE), 0, PITCH_STEPS - 1).astype(np.int64)


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def compute_gates(pitch_probabilities: Floats) -> Floats:
    """Return a gain for each of `pitch_probabilities`, (frames, parts). It is 0 well inside a rest."""
    padded = np.pad(pitch_probabilities, ((_REST_RADIUS_FRAMES,) * 2, (0, 0)))
    peaks = np.lib.stride_tricks.sliding_window_view(padded, 2 * _REST_RADIUS_FRAMES + 1, 0).max(-1)
    return np.asarray(np.interp(peaks, _REST_PROBABILITIES, (0, 1)), np.float32)


def build_predictions(
    tracking: Tracking, weights: Floats, frames: slice, has_notes: bool
) -> WindowPredictions:
    """Return the predictions in `frames` for the voice with `weights`. `has_notes` describes the guide."""
    pitch, target_weights = tracking.pitch[frames], tracking.weights[frames, :-1]
    disagreement = np.zeros(len(pitch), np.float32)
    if target_weights.shape[2] > 1 and not has_notes:
        soloist, top_voice = target_weights[..., 0], target_weights[..., 1]
        is_different = np.abs(pitch[:, :, None] - pitch[:, None]) > 1
        disagreement = (soloist[:, :, None] * top_voice[:, None] * is_different).sum((1, 2))
    return WindowPredictions(
        pitch,
        weights[frames],
        tracking.compute_presence()[frames],
        disagreement,
        tracking.voices[frames],
        (weights[frames, None] @ tracking.token_phonemes[frames])[:, 0],
        tracking.any_phonemes[frames],
    )
