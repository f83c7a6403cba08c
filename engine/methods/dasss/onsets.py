"""Features for localization in a room: the bins at onsets, where direct sound precedes its reflections."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.source import Samples
from unchoir.engine.audio.stft import Stft
from unchoir.engine.methods.dasss.features import SpatialFeatures
from unchoir.engine.methods.dasss.innovation import compute_innovation
from unchoir.engine.methods.dasss.stft_config import StftConfig
from unchoir.engine.methods.spatial.covariance import compute_covariances, normalize_power, smooth_planes
from unchoir.engine.methods.spatial.jit import EPSILON, Reals

_WINDOW_MS, _OVERLAP = 32.0, 4
_MIN_FREQUENCY_KHZ, _MAX_FREQUENCY_KHZ = 0.08, 7.8
_FEATURE_COUNT = 5000
_LAG_FRAMES = 2
"""A bin's power is compared with the decaying maximum from this many frames earlier."""
_DECAY_PER_FRAME = np.float32(0.85)
_BACKGROUND_LEVEL_EXPONENT = np.float32(0.1)
_LEVEL_EXPONENT, _INNOVATION_EXPONENT, _RISE_EXPONENT, _AGREEMENT_EXPONENT = 0.04, 0.3, 0.18, 0.25
_MAX_POWER_RATIO, _MIN_DISTANCE = 150, 0.02
_NEIGHBOUR_BINS = 2
"""The nearest bin that the window's main lobe leaves nearly independent."""
_BACKGROUND_BINS, _MAX_BACKGROUND_COHERENCE = 13, 0.98


@dataclass(frozen=True)
class OnsetFeatures(SpatialFeatures):
    """In order of time."""

    backgrounds: Reals
    """(4, features): the input's mean covariance at each feature's frequency, with unit power."""


def extract_onset_features(samples: Samples, sample_rate: int, segment_length: int) -> OnsetFeatures:
    """Return the onsets of the stereo `samples`, which are discontinuous every `segment_length` samples."""
    config = StftConfig.from_duration(_WINDOW_MS, sample_rate)
    stft = Stft(config.fft_size, config.fft_size // _OVERLAP)
    band = slice(*np.searchsorted(config.frequencies_khz, (_MIN_FREQUENCY_KHZ, _MAX_FREQUENCY_KHZ)))
    starts = range(0, len(samples), segment_length)
    frame_count = stft.count_frames(segment_length)
    spectra = np.zeros((len(starts), 2, frame_count, band.stop - band.start), np.complex64)
    for start, out in zip(starts, spectra, strict=True):
        segment_spectra = stft.transform_frames(samples[start : start + segment_length])[:, :, band]
        out[:, : segment_spectra.shape[1]] = segment_spectra
    segments = [compute_covariances(segment) for segment in compute_innovation(spectra)]
    strengths = np.concatenate([_compute_onset_strengths(segment[0]) for segment in segments])
    covariances = np.concatenate(segments, axis=1)
    power = covariances[0].copy()
    backgrounds = _estimate_background(normalize_power(covariances), power**_BACKGROUND_LEVEL_EXPONENT)

    frames, bins = np.nonzero(strengths)
    input_power = np.concatenate(np.square(np.abs(spectra)).sum(axis=1))
    weights = strengths[frames, bins] * _estimate_directness(
        covariances, power, input_power, backgrounds, frames, bins
    )
    if len(weights) > _FEATURE_COUNT:
        weights -= np.partition(weights, -_FEATURE_COUNT)[-_FEATURE_COUNT]
    frames, bins, weights = (values[weights > 0] for values in (frames, bins, weights))
    _, balance, real, imaginary = covariances[:, frames, bins]
    return OnsetFeatures(
        angles=np.arctan2(np.hypot(real, imaginary), balance) / 2,
        phases=-np.arctan2(imaginary, real),
        frequencies_khz=config.frequencies_khz[band][bins],
        weights=weights / (weights.sum() + EPSILON),
        power_fractions=power[frames, bins] / (power[frames, bins].sum() + EPSILON),
        frame_indices=frames,
        backgrounds=backgrounds.take(bins, axis=1),
    )


def _compute_onset_strengths(power: Reals) -> Reals:
    """Return the fraction of each bin's `power` (frames, bins) that exceeds the preceding sound."""
    envelope = power.copy()
    np.maximum(envelope[:, 1:], power[:, :-1], out=envelope[:, 1:])
    np.maximum(envelope[:, :-1], power[:, 1:], out=envelope[:, :-1])
    for previous_row, row in pairwise(envelope):
        np.maximum(row, _DECAY_PER_FRAME * previous_row, out=row)
    strengths = np.zeros_like(power)
    current = power[_LAG_FRAMES:]
    strengths[_LAG_FRAMES:] = np.maximum(current - envelope[:-_LAG_FRAMES], 0) / (current + EPSILON)
    return strengths


def _estimate_directness(
    covariances: Reals,
    power: Reals,
    input_power: Reals,
    backgrounds: Reals,
    frames: NDArray[np.intp],
    bins: NDArray[np.intp],
) -> Reals:
    """Return a weight for each of `frames` and `bins` that is high where direct sound dominates.

    There, the innovation's `power` is much of the `input_power`, it rises steeply, and the direction in the
    unit-power `covariances` agrees with that of nearby frequencies.
    """
    level = power[frames, bins]
    innovation_ratios = np.minimum(level / (input_power[frames, bins] + EPSILON), _MAX_POWER_RATIO)
    rise_ratios = level / (power[frames - 1, bins] + level / _MAX_POWER_RATIO)
    weights = level**_LEVEL_EXPONENT * innovation_ratios**_INNOVATION_EXPONENT * rise_ratios**_RISE_EXPONENT
    observed, background = covariances[1:, frames, bins], backgrounds[1:, bins]
    for offset in (-_NEIGHBOUR_BINS, _NEIGHBOUR_BINS):
        neighbours = covariances[1:, frames, np.clip(bins + offset, 0, power.shape[1] - 1)]
        distances = measure_whitened_distances(observed, neighbours, background)
        weights /= (np.maximum(distances, 0) + _MIN_DISTANCE) ** _AGREEMENT_EXPONENT
    return np.asarray(weights)


def measure_whitened_distances(first: Reals, second: Reals, backgrounds: Reals) -> Reals:
    """Return the distances, 0 to 2, from `first` to `second` after whitening by `backgrounds`.

    Each has the last three Stokes parameters of unit-power covariances on its first axis.
    """

    def multiply(a: Reals, b: Reals) -> Reals:
        return np.asarray(1 - (a * b).sum(axis=0))

    scales = multiply(backgrounds, backgrounds) / (
        multiply(backgrounds, first) * multiply(backgrounds, second)
    )
    return multiply(first, second) * scales


def _estimate_background(covariances: Reals, weights: Reals) -> Reals:
    """Return the mean of `covariances` with `weights` over time and nearby bins, as (4, bins)."""
    sums = np.einsum("ctk,tk->ck", covariances, weights)[:, None]
    for _ in range(_BACKGROUND_BINS):
        sums = normalize_power(smooth_planes(sums, 0, 1))
    sums[0] = 1
    sums[1:] *= _MAX_BACKGROUND_COHERENCE
    return np.asarray(sums[:, 0])
