"""Scores directions by the agreement of simultaneous onsets.

Distances are measured after whitening by the input's mean covariance, under which reverberation is uniform
at any microphone spacing. Each group of onsets gives a direction a z-score, and the direction's score is
the sum of their squares. An aliased delay fits only some frequencies of a group, and so scores little.

`points` are (directions, 2): an angle, which is negative for inverted polarity, and a delay in milliseconds.
"""

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.methods.dasss.onsets import OnsetFeatures, measure_whitened_distances
from unchoir.engine.methods.spatial.jit import EPSILON, ONE, ZERO, Reals, compile_kernel

_GROUP_FRAMES = 4
_FREQUENCY_EXPONENT = -0.5
"""Most onset bins are treble, which would otherwise outvote a source that has none."""
_MEAN_HEIGHT_PER_RADIUS = 1 / 4
"""Subtracted from each vote. Uniform reverberation has 1/6, but reflections cluster."""
_BLOCK_POINTS = 128
"""So that a block's vectors fit the CPU cache."""


class OnsetVoter:
    def __init__(self, features: OnsetFeatures) -> None:
        weights = features.weights * features.frequencies_khz**_FREQUENCY_EXPONENT
        self.weights = weights / weights.sum()
        group_starts = np.flatnonzero(np.diff(features.frame_indices // _GROUP_FRAMES, prepend=-1))
        self._group_bounds = np.append(group_starts, len(features.weights))
        squared_weights = self.weights**2
        # The extra term keeps a group of very few features from scoring by chance.
        group_norms = np.add.reduceat(squared_weights, group_starts) + 4 * squared_weights.mean()
        self._group_scales = (1 / np.sqrt(group_norms + EPSILON)).astype(np.float32)
        self._frequencies_khz, self._bins = np.unique(features.frequencies_khz, return_inverse=True)
        self._observed = _compute_vectors(features.angles, -features.phases)
        self._backgrounds = backgrounds = features.backgrounds[1:]
        self._scales = (1 - np.square(backgrounds).sum(axis=0)) / (
            1 - (backgrounds * self._observed).sum(axis=0)
        )

    def compute_vectors(self, points: Reals) -> list[Reals]:
        """Return the vectors of `points`, in blocks of (3, bins, points)."""
        slopes = np.float32(2 * np.pi) * self._frequencies_khz[:, None]
        blocks = np.split(points, range(_BLOCK_POINTS, len(points), _BLOCK_POINTS))
        return [_compute_vectors(block[:, 0], slopes * block[:, 1]) for block in blocks]

    def compute_votes(self, vectors: list[Reals], radius: float, weights: Reals) -> Reals:
        """Return the z-scores (groups, points) at `vectors`, of features with `weights` within `radius`."""
        blocks = [np.zeros((len(self._group_scales), block.shape[2]), np.float32) for block in vectors]
        scales = self._scales / np.float32(radius)
        for block_vectors, votes in zip(vectors, blocks, strict=True):
            _add_votes(
                block_vectors,
                self._bins,
                self._observed,
                self._backgrounds,
                scales,
                weights,
                self._group_bounds,
                self._group_scales,
                np.float32(radius * _MEAN_HEIGHT_PER_RADIUS),
                votes,
            )
        return np.concatenate(blocks, axis=1)

    def compute_suppression_gains(self, point: Reals, radius: float) -> Reals:
        """Return a gain for each feature, which rises from 0 at `point` to 1 at `radius` from it."""
        vectors = self.compute_vectors(point[None])[0][:, self._bins, 0]
        distances = measure_whitened_distances(self._observed, vectors, self._backgrounds)
        return np.asarray((1 - np.maximum(0, 1 - distances / radius) ** 2) ** 2)


def sum_votes(votes: Reals) -> Reals:
    """Return the score of each point from its `votes` (groups, points)."""
    return np.asarray(np.square(np.maximum(votes, 0)).sum(axis=0))


def _compute_vectors(angles: Reals, phase_lags: Reals) -> Reals:
    """Return the last three Stokes parameters at `angles`, with the right channel's `phase_lags`."""
    cross_gains = np.sin(2 * angles)
    balances = np.broadcast_to(np.cos(2 * angles), phase_lags.shape)
    return np.stack([balances, cross_gains * np.cos(phase_lags), cross_gains * np.sin(phase_lags)])


@compile_kernel
def _add_votes(
    vectors: Reals,
    bins: NDArray[np.intp],
    observed: Reals,
    backgrounds: Reals,
    scales: Reals,
    weights: Reals,
    group_bounds: NDArray[np.intp],
    group_scales: Reals,
    mean_height: np.float32,
    out: Reals,
) -> None:
    """Add each group's z-scores to `out`. `mean_height` is subtracted from the kernel."""
    for group in range(len(group_scales)):
        votes = out[group]
        for n in range(group_bounds[group], group_bounds[group + 1]):
            x, y, z = vectors[0, bins[n]], vectors[1, bins[n]], vectors[2, bins[n]]
            u1, u2, u3 = observed[0, n], observed[1, n], observed[2, n]
            b1, b2, b3 = backgrounds[0, n], backgrounds[1, n], backgrounds[2, n]
            scale, weight = scales[n], weights[n] * group_scales[group]
            for d in range(len(votes)):
                distance = (ONE - u1 * x[d] - u2 * y[d] - u3 * z[d]) / (
                    ONE - b1 * x[d] - b2 * y[d] - b3 * z[d]
                )
                height = max(ZERO, ONE - scale * distance)
                votes[d] += weight * (height * height - mean_height)
