"""Selects the candidate voices of each frame, and encodes them as the tokens that the tracker reads."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from unchoir.engine.guides.conditioning import MIN_PITCH, PITCH_STEPS, STEPS_PER_SEMITONE
from unchoir.models.compact.grid import (
    BIN_COUNT,
    BIN_HZ,
    compress_magnitude,
    compute_log_power,
    make_mel_frequencies,
    make_pitch_axis,
    make_triangular_filters,
    midi_to_hz,
)

CANDIDATE_COUNT = 7
"""One more token per frame represents everything unpitched: rests, consonants, percussion."""

_HARMONIC_COUNT, _LOW_HARMONIC_COUNT, _ENVELOPE_POINT_COUNT, _MEL_BAND_COUNT = 24, 12, 32, 64
_NOTE_BONUS = 6.0


class Candidates(NamedTuple):
    """Each field is (batch, time, CANDIDATE_COUNT)."""

    step: Tensor
    pitch: Tensor
    presence: Tensor


def compute_gaussian(distance: Tensor, width: float) -> Tensor:
    """Return a Gaussian of `distance` with peak 1 and standard deviation `width`."""
    return torch.exp(distance.square() * (-0.5 / width**2))


def select_candidates(salience: Tensor, notes: Tensor) -> Candidates:
    """Return the highest peaks of `salience`. The guide's `notes` always get one, however weak."""
    distance = make_pitch_axis(salience.device) - notes[..., None]
    score = salience + _NOTE_BONUS * compute_gaussian(distance, 0.7)
    step = (score - 100 * (score < functional.max_pool1d(score, 3, 1, 1))).topk(CANDIDATE_COUNT).indices
    neighbour_steps = (step[..., None] + torch.arange(-1, 2, device=step.device)).clamp(0, PITCH_STEPS - 1)
    probabilities = (
        salience.gather(-1, neighbour_steps.flatten(2)).reshape(neighbour_steps.shape).sigmoid() + 1e-6
    )
    mean_step = (probabilities.square() * neighbour_steps).sum(-1) / probabilities.square().sum(-1)
    return Candidates(step, MIN_PITCH + mean_step / STEPS_PER_SEMITONE, probabilities.amax(-1))


class TokenEncoder(nn.Module):
    """Encodes the spectrum at each candidate's harmonics, and the whole frame, as tokens."""

    to_mel: Tensor
    envelope_hz: Tensor

    def __init__(self, salience_dim: int, dim: int) -> None:
        super().__init__()
        mel_hz = make_mel_frequencies(40, 11_500, _MEL_BAND_COUNT)
        mel = make_triangular_filters(torch.arange(BIN_COUNT) * BIN_HZ, mel_hz)
        self.register_buffer("to_mel", mel / mel.sum(0), persistent=False)
        envelope_hz = make_mel_frequencies(200, 5000, _ENVELOPE_POINT_COUNT)
        self.register_buffer("envelope_hz", envelope_hz, persistent=False)
        feature_count = _HARMONIC_COUNT + 3 * _LOW_HARMONIC_COUNT + _ENVELOPE_POINT_COUNT + 20 + salience_dim
        self.voice = nn.Sequential(nn.Linear(feature_count, 2 * dim), nn.SiLU(), nn.Linear(2 * dim, dim))
        self.frame = nn.Sequential(nn.Linear(2 * _MEL_BAND_COUNT, dim), nn.SiLU(), nn.Linear(dim, 2 * dim))

    def forward(self, power: Tensor, candidates: Candidates, salience_features: Tensor) -> Tensor:
        """Return (batch, time, CANDIDATE_COUNT + 1, dim) tokens for `candidates` in the spectrum `power`."""
        indices = candidates.step[..., None].expand(-1, -1, -1, salience_features.shape[-1])
        harmonic_features = self._compute_features(power, candidates)
        features = torch.cat((harmonic_features, salience_features.gather(2, indices)), -1)
        mel = power @ self.to_mel
        frame_features = torch.cat((compute_log_power(mel), compress_magnitude(mel)), -1)
        shared, unpitched = self.frame(frame_features)[:, :, None].chunk(2, -1)
        return torch.cat((self.voice(features) + shared, unpitched), 2).float()

    def _compute_features(self, power: Tensor, candidates: Candidates) -> Tensor:
        _, pitch, presence = candidates
        f0 = midi_to_hz(pitch)[..., None]
        harmonics = torch.arange(1, _HARMONIC_COUNT + 1, device=pitch.device)
        low_harmonics = harmonics[:_LOW_HARMONIC_COUNT]
        partials = _sample_peak_power(power, f0 * harmonics)
        total_level = compute_log_power(partials.sum(-1, keepdim=True))

        # The spectral envelope, interpolated on a fixed frequency axis, so that it is independent of pitch.
        harmonic_position = (self.envelope_hz / f0).clamp_min(1)
        lower, upper = (
            compute_log_power(_sample_peak_power(power, f0 * (harmonic_position.floor() + step)))
            for step in (0, 1)
        )
        envelope = lower + (upper - lower) * (harmonic_position - harmonic_position.floor())

        # The overlap of each harmonic with the harmonics of the other candidates.
        other_presence = presence[:, :, None] * ((pitch[..., None] - pitch[:, :, None]).abs() > 0.01)
        other_f0 = f0[:, :, None]
        ratio = (f0 * low_harmonics)[:, :, :, None] / other_f0
        overlap = compute_gaussian((ratio - ratio.round().clamp_min(1)) * other_f0, BIN_HZ)
        total_overlap = (overlap * other_presence[..., None]).sum(3)

        exclusive_power = partials[..., :_LOW_HARMONIC_COUNT] / (1 + 3 * total_overlap)
        exclusive_level = compute_log_power(exclusive_power.sum(-1, keepdim=True))
        rankings = ((pitch[..., None], 2), (pitch[..., None], -2), (exclusive_level, 15), (total_level, 15))
        soft_ranks = [
            (other_presence * (value.transpose(2, 3) - value).mul(sharpness).sigmoid()).sum(-1, keepdim=True)
            for value, sharpness in rankings
        ]
        pitch_angles = (pitch[..., None] - 62) * 0.05 * 1.7 ** harmonics[:6].sub(1)
        return torch.cat(
            (
                compute_log_power(partials),
                compress_magnitude(partials[..., :_LOW_HARMONIC_COUNT]),
                compute_log_power(_sample_power(power, f0 * (low_harmonics - 0.5))),
                total_overlap,
                2 * (envelope - total_level) + 1.5,
                *soft_ranks,
                pitch_angles.sin(),
                pitch_angles.cos(),
                3 * total_level - 4,
                3 * exclusive_level - 4,
                2 * presence[..., None],
                pitch_angles[..., :1] * 2,
            ),
            -1,
        )


def _sample_power(power: Tensor, frequencies: Tensor) -> Tensor:
    bins = (frequencies / BIN_HZ + 0.5).long().clamp(0, BIN_COUNT - 1)
    return power.gather(-1, bins.flatten(2)).reshape(bins.shape)


def _sample_peak_power(power: Tensor, frequencies: Tensor) -> Tensor:
    """Return the maximum `power` within a tenth of a semitone of `frequencies`."""
    lower, upper = _sample_power(power, frequencies * 0.994), _sample_power(power, frequencies * 1.006)
    return torch.maximum(_sample_power(power, frequencies), torch.maximum(lower, upper))
