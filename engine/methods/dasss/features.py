"""Features for localization: the spectral peaks whose neighbourhood has nearly a single direction."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.methods.dasss.direction import Direction
from unchoir.engine.methods.spatial.covariance import compute_covariances, smooth_planes
from unchoir.engine.methods.spatial.jit import EPSILON, Complexes, Reals

_MAX_FREQUENCY_KHZ = 12.0
"""Above this there is little energy, and the histogram's delay steps would be too coarse."""
_MAX_FEATURE_COUNT = 20_000
_MIN_SPREAD = 0.03


@dataclass(frozen=True)
class SpatialFeatures:
    """Each field has one value per spectral peak."""

    angles: Reals
    phases: Reals
    """Of the right channel relative to the left, in radians."""
    frequencies_khz: Reals
    weights: Reals
    """They sum to one until they are scaled."""
    power_fractions: Reals
    frame_indices: NDArray[np.intp]

    def compute_proximity(self, direction: Direction, width: float) -> Reals:
        """Return 1 for a feature at `direction`, falling smoothly to 0 at `width` radians from it."""
        cross_gain = np.sin(2 * self.angles) * np.float32(np.sin(2 * direction.angle))
        phase_term = np.sin((self.phases - direction.compute_phase(self.frequencies_khz)) / 2)
        # A squared sine: the fraction of each feature's power that remains when `direction` is cancelled.
        squared_distance = np.sin(self.angles - np.float32(direction.angle)) ** 2 + cross_gain * phase_term**2
        return compute_biweight(squared_distance, width)

    def compute_mass(self, direction: Direction, width: float) -> float:
        """Return the total weight within `width` radians of `direction`."""
        return float((self.weights * self.compute_proximity(direction, width)).sum())

    def measure_octave_spread(self, weights: Reals) -> float:
        """Return the mean absolute deviation of the frequencies with `weights`, in octaves."""
        octaves, weights = np.log2(self.frequencies_khz), weights + EPSILON
        return float(np.average(np.abs(octaves - np.average(octaves, weights=weights)), weights=weights))

    def select_below(self, frequency_khz: float) -> SpatialFeatures:
        """Return a copy in which the features from `frequency_khz` up have no weight."""
        return self.scale_weights((self.frequencies_khz < frequency_khz).astype(np.float32))

    def scale_weights(self, gains: Reals) -> SpatialFeatures:
        """Return a copy with the weights multiplied by `gains`."""
        return replace(self, weights=self.weights * gains)


def compute_biweight(squared_distance: Reals, width: float) -> Reals:
    """Return the biweight kernel of radius `width` at `squared_distance`, with a peak of 1."""
    return np.asarray(np.maximum(0, 1 - squared_distance / np.float32(width**2)) ** 2)


def extract_features(spectra: Complexes, frequencies_khz: Reals) -> SpatialFeatures:
    """Return the most reliable features of stereo `spectra`, whose bins are at `frequencies_khz`."""
    bin_count = np.searchsorted(frequencies_khz, _MAX_FREQUENCY_KHZ)
    local_covariances = smooth_planes(compute_covariances(spectra[:, :, :bin_count]), 1, 1)
    power = local_covariances[0]
    is_peak = np.zeros(power.shape, bool)
    is_peak[:, 2:-1] = (power[:, 2:-1] > power[:, 1:-2]) & (power[:, 2:-1] > power[:, 3:])
    indices = np.flatnonzero(is_peak)
    values = local_covariances.reshape(4, -1).take(indices, axis=1)
    balance, real, imaginary = values[1:] / (values[0] + EPSILON)
    # Parabolic interpolation: with microphones a metre apart, half a bin is already a tenth of a radian.
    below, centre, above = (np.log(power.take(indices + step) + EPSILON) for step in (-1, 0, 1))
    offsets_khz = frequencies_khz[1] * (above - below) / (2 * (2 * centre - below - above) + 1e-6)
    peaks_khz = frequencies_khz[indices % power.shape[1]] + offsets_khz

    coherence = np.sqrt(balance**2 + real**2 + imaginary**2)
    spread = np.sqrt(np.maximum(1 - coherence, 0) / (1 + coherence))
    # A compressed magnitude gives quiet sources weight, and high frequencies resolve delays.
    weights = np.sqrt(np.sqrt(values[0]) * np.minimum(peaks_khz, 2)) / (spread + _MIN_SPREAD)
    has_excess = len(weights) > _MAX_FEATURE_COUNT
    best = np.argpartition(-weights, _MAX_FEATURE_COUNT)[:_MAX_FEATURE_COUNT] if has_excess else slice(None)
    return SpatialFeatures(
        angles=np.arctan2(np.hypot(real[best], imaginary[best]), balance[best]) / 2,
        phases=-np.arctan2(imaginary[best], real[best]),
        frequencies_khz=peaks_khz[best],
        weights=weights[best] / (weights[best].sum() + EPSILON),
        power_fractions=values[0, best] / (values[0, best].sum() + EPSILON),
        frame_indices=indices[best] // power.shape[1],
    )
