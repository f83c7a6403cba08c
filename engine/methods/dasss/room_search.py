"""Proposes candidate directions in a room, one source at a time, from the onsets that are unexplained.

A microphone pair relates level to delay, so its sources lie near one line through the centre: the array line.
Few peaks fall on it by chance, so a weak one there is also proposed. `points` are as in `onset_votes`.
"""

import math
from itertools import product

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.methods.dasss.onset_votes import OnsetVoter, sum_votes
from unchoir.engine.methods.dasss.onsets import OnsetFeatures
from unchoir.engine.methods.dasss.peaks import MAX_SEARCH_DELAY_MS
from unchoir.engine.methods.spatial.jit import Reals

RADII = (0.3, 0.1, 0.035)
"""Of a vote at each resolution, as whitened distances. The first finds faint sources, the last close ones."""
_SUPPRESSION_RADII = (0.6, 0.33, 0.1)
_RADIUS_EXPONENT = 0.8
"""A peak's score grows as this power of the radius, at the radius that resolves it best."""

_ANGLES = np.radians(np.arange(-82.5, 91, 7.5))
_DELAYS = np.linspace(-MAX_SEARCH_DELAY_MS, MAX_SEARCH_DELAY_MS, 257)
_GRID = np.stack(np.meshgrid(_ANGLES, _DELAYS, indexing="ij"), axis=2, dtype=np.float32).reshape(-1, 2)
_NEIGHBOUR_STEPS = list(product((0, -1, 1), repeat=2))
_NEIGHBOUR_OFFSETS = (np.array(_NEIGHBOUR_STEPS) * (_GRID[len(_DELAYS) + 1] - _GRID[0])).astype(np.float32)
_REFINEMENT_STEPS = (0.5, 0.25, 0.125)
"""In cells of the grid or of the line."""
GRID_CANDIDATE_COUNT, _LINE_CANDIDATE_COUNT = 8, 3
_LINE_POSITIONS = np.linspace(-1, 1, 255, dtype=np.float32)[:, None]
_CENTRE = np.array([np.pi / 4, 0], np.float32)
_MAX_LINE_EXTENSION = 6
"""Relative to the longest accepted delay."""
MAX_COINCIDENT_DELAY_MS = 0.02
_MIN_INVERTED_CROSS_GAIN = 0.3
"""A point near a hard pan has no reliable polarity."""

_DELAY_PENALTY_PER_MS = 0.03
"""A hard pan fits any delay, so the shortest is preferred."""
_INVERTED_PRIOR, _IMPLAUSIBLE_DELAY_PRIOR = 0.6, 0.2
_DECORRELATED_COHERENCE, _MAX_DELAY_CYCLES = 0.5, 0.7
"""Diffuse sound falls to that coherence where the microphones' spacing is 0.3 cycles. This adds a margin."""


class RoomSearch:
    """A greedy search of the nonempty `features`, which starts by accepting the highest peak."""

    def __init__(self, features: OnsetFeatures) -> None:
        self.voter = OnsetVoter(features)
        self.max_delay = _estimate_max_delay(features)
        self.weights = [self.voter.weights] * len(RADII)
        """At each resolution, the weights of the features after suppression of `points`."""
        self.points = np.empty((0, 2), np.float32)
        self.point_scores = np.empty((0, len(RADII)), np.float32)
        """The scores of each of `points` when it was accepted."""
        self._grid_vectors = self.voter.compute_vectors(_GRID)
        self._grid_priors = 1 - _DELAY_PENALTY_PER_MS * np.abs(_GRID[:, 1])
        self._grid_priors[is_inverted(_GRID)] *= _INVERTED_PRIOR
        self._grid_priors[np.abs(_GRID[:, 1]) > self.max_delay] *= _IMPLAUSIBLE_DELAY_PRIOR

        highest = self._find_grid_maxima(1)[:1]
        refined = [self._refine_points(highest, _NEIGHBOUR_OFFSETS, index) for index in range(len(RADII))]
        heights = [
            self._score_points(points, index)[0] / RADII[index] ** _RADIUS_EXPONENT
            for index, points in enumerate(refined)
        ]
        self.resolution = int(np.argmax(heights))
        """The index in `RADII` that matches the width of the highest peak."""
        self.accept_point(refined[self.resolution][0])

    @property
    def is_array_inverted(self) -> bool:
        """Whether `points` are mostly inverted, as they all are if one microphone is wired in reverse."""
        return bool(np.sin(2 * self.points[:, 0]).sum() < -_MIN_INVERTED_CROSS_GAIN)

    def accept_point(self, point: Reals) -> None:
        """Add `point` to `points`, and suppress the features near it."""
        scores = sum_votes(self.compute_votes(self.voter.compute_vectors(point[None]))[..., 0].T)
        self.point_scores = np.vstack([self.point_scores, scores])
        self.points = np.vstack([self.points, point])
        self.weights = [
            weights * self.voter.compute_suppression_gains(point, radius)
            for weights, radius in zip(self.weights, _SUPPRESSION_RADII, strict=True)
        ]

    def compute_votes(self, vectors: list[Reals]) -> Reals:
        """Return the unsuppressed features' votes for points' `vectors`, as (resolutions, groups, points)."""
        return np.stack([self._compute_votes(vectors, resolution) for resolution in range(len(RADII))])

    def compute_support(self, point: Reals) -> Reals:
        """Return the weight with which each unsuppressed feature votes for `point`."""
        return np.asarray(self.weights[1] * (1 - self.voter.compute_suppression_gains(point, RADII[1])))

    def propose_candidates(self) -> Reals:
        """Return `GRID_CANDIDATE_COUNT` maxima of the grid, then each resolution's maxima on the line."""
        candidates = [self._refine_points(self._find_grid_maxima(0), _NEIGHBOUR_OFFSETS, self.resolution)]
        line = _CENTRE + _LINE_POSITIONS * self._estimate_line_end()
        if self.is_array_inverted:
            line[:, 0] *= -1
        vectors, offsets = self.voter.compute_vectors(line), line[[1, 0, 2]] - line[1]
        for resolution in range(len(RADII)):
            scores = sum_votes(self._compute_votes(vectors, resolution))
            is_maximum = (scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1))
            maxima = line[np.argsort(-scores * is_maximum)[:_LINE_CANDIDATE_COUNT]]
            candidates.append(self._refine_points(maxima, offsets, resolution))
        return np.concatenate(candidates)

    def estimate_slope(self) -> float | None:
        """Return the array line's radians per millisecond, or None if `points` have no delay."""
        delays = self.points[:, 1]
        if np.abs(delays).max() < MAX_COINCIDENT_DELAY_MS:
            return None
        return float(compute_pan_angles(self.points) @ delays / (delays @ delays))

    def _estimate_line_end(self) -> Reals:
        """Return one end of the array line, relative to the centre."""
        if (slope := self.estimate_slope()) is None:
            return _CENTRE
        delay = min(
            MAX_SEARCH_DELAY_MS,
            self.max_delay,
            _MAX_LINE_EXTENSION * np.abs(self.points[:, 1]).max(),
            np.pi / 4 / (abs(slope) + 1e-6),
        )
        return np.array([slope * delay, delay], np.float32)

    def _find_grid_maxima(self, resolution: int) -> Reals:
        scores = sum_votes(self._compute_votes(self._grid_vectors, resolution)) * self._grid_priors
        plane = scores.reshape(len(_ANGLES), -1)
        is_maximum = plane >= np.max([np.roll(plane, step, (0, 1)) for step in _NEIGHBOUR_STEPS], axis=0)
        return _GRID[np.argsort(-scores * is_maximum.ravel())[:GRID_CANDIDATE_COUNT]]

    def _refine_points(self, points: Reals, offsets: Reals, resolution: int) -> Reals:
        """Return `points` moved to their maxima at `resolution`, by fractions of `offsets`."""
        for step in _REFINEMENT_STEPS:
            neighbours = points[:, None] + step * offsets
            scores = self._score_points(neighbours.reshape(-1, 2), resolution).reshape(len(points), -1)
            points = neighbours[np.arange(len(points)), scores.argmax(axis=1)]
        return points

    def _score_points(self, points: Reals, resolution: int) -> Reals:
        return sum_votes(self._compute_votes(self.voter.compute_vectors(points), resolution))

    def _compute_votes(self, vectors: list[Reals], resolution: int) -> Reals:
        return self.voter.compute_votes(vectors, RADII[resolution], self.weights[resolution])


def compute_pan_angles(points: Reals) -> Reals:
    """Return the angles of `points` from the centre, -pi / 4 to pi / 4, at either polarity."""
    return np.asarray(np.arccos(np.cos(2 * points[:, 0])) / 2 - np.pi / 4)


def is_inverted(points: Reals) -> NDArray[np.bool_]:
    """Return whether each of `points` has inverted polarity."""
    return np.asarray(np.sin(2 * points[:, 0]) < -1e-3)


def _estimate_max_delay(features: OnsetFeatures) -> float:
    """Return the longest plausible delay in ms, from the frequency at which the channels decorrelate."""
    _, balance, real, _ = features.backgrounds
    is_decorrelated = np.abs(real) < _DECORRELATED_COHERENCE * np.sqrt(1 - balance**2)
    frequencies_khz = features.frequencies_khz
    if not is_decorrelated[frequencies_khz.argmin()]:
        return _MAX_DELAY_CYCLES / float(frequencies_khz[is_decorrelated].min(initial=frequencies_khz.max()))
    return math.inf
