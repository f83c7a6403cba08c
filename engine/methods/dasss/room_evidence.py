"""The inputs of the linear model that decides whether a candidate direction in a room is another source."""

import math

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.methods.dasss.onset_votes import sum_votes
from unchoir.engine.methods.dasss.room_search import (
    GRID_CANDIDATE_COUNT,
    MAX_COINCIDENT_DELAY_MS,
    RADII,
    RoomSearch,
    compute_pan_angles,
    is_inverted,
)
from unchoir.engine.methods.spatial.jit import Reals

Evidence = dict[str, NDArray[np.floating]]

_SCORE_FLOOR, _SHARP_RADIUS = 0.05, 0.012
_DIFFUSE_DELAY_FRACTION = 0.45
"""Of `RoomSearch.max_delay`, to remove its margin."""


def measure_evidence(search: RoomSearch, candidates: Reals) -> Evidence:
    """Return named values for each of `candidates`, which `search` has just proposed."""
    evidence = _measure_context(search) | _measure_votes(search, candidates)
    evidence |= _measure_geometry(search, candidates)
    score_deficits = np.maximum(evidence["highest_coarse_score"] - evidence["coarse_score"], 0)
    evidence["same_delay_score_deficit"] = evidence["same_delay"] * score_deficits
    evidence["chance_score"] = np.median(evidence["coarse_score"][:GRID_CANDIDATE_COUNT], keepdims=True)
    return {name: np.broadcast_to(values, len(candidates)).astype(float) for name, values in evidence.items()}


def _compress_scores(scores: Reals) -> Reals:
    return np.asarray(np.log(scores + _SCORE_FLOOR))


def _measure_context(search: RoomSearch) -> Evidence:
    """Return the values that all candidates of `search` share."""
    coarse, medium, fine = _compress_scores(search.point_scores).T
    return {
        "intercept": np.ones(1),
        "is_second": np.array(len(search.points) == 1, float),
        "highest_coarse_score": coarse.max(keepdims=True),
        "highest_fine_score": fine.max(keepdims=True),
        "lowest_medium_score": medium.min(keepdims=True),
        "unsuppressed_weight": np.log(search.weights[-1].sum(keepdims=True) + 0.01),
    }


def _measure_votes(search: RoomSearch, candidates: Reals) -> Evidence:
    """Return the scores of `candidates` at several radii, and how evenly the groups of onsets vote."""
    voter = search.voter
    vectors = voter.compute_vectors(candidates)
    votes = search.compute_votes(vectors)
    coarse, medium, _ = map(sum_votes, votes)
    coarse_sum, medium_sum, fine_sum = np.arcsinh(3 * votes.sum(axis=1) / votes.shape[1] ** 0.5)

    def compute_score(radius: float, weights: Reals) -> Reals:
        return _compress_scores(sum_votes(voter.compute_votes(vectors, radius, weights)))

    return {
        "coarse_score": _compress_scores(coarse),
        "medium_score": _compress_scores(medium),
        "sharp_score": compute_score(_SHARP_RADIUS, search.weights[-1]),
        "isolated_score": compute_score(RADII[1], search.weights[0]),
        "unsuppressed_score": compute_score(RADII[-1], voter.weights),
        "coarse_vote_sum": coarse_sum,
        "medium_vote_sum": medium_sum,
        "fine_vote_sum": fine_sum,
        "largest_group_fraction": np.maximum(votes[1].max(axis=0), 0) ** 2 / (medium + 1e-6),
    }


def _measure_geometry(search: RoomSearch, candidates: Reals) -> Evidence:
    """Return how well `candidates` fit the microphone pair that the points of `search` imply."""
    delays, accepted_delays = np.abs(candidates[:, 1]), np.abs(search.points[:, 1])
    longest_delay, resolution_ms = accepted_delays.max(), MAX_COINCIDENT_DELAY_MS
    reliability = 1 if len(search.points) > 1 else 0.5
    slope = search.estimate_slope()
    is_spaced, slope = float(slope is not None), slope or 0

    def measure_line_distances(points: Reals) -> Reals:
        return np.asarray(np.abs(compute_pan_angles(points) - slope * points[:, 1]))

    line_width = 0.015 + 0.3 * abs(slope) * delays + measure_line_distances(search.points).mean()
    # Reflections from the floor and ceiling reach spaced microphones with nearly their source's delay.
    gaps = np.abs(candidates[:, 1, None] - search.points[:, 1]).min(axis=1)
    return {
        "is_on_line": (np.arange(len(candidates)) >= GRID_CANDIDATE_COUNT).astype(float),
        "has_other_polarity": (is_inverted(candidates) != search.is_array_inverted).astype(float),
        "delay": delays,
        "delay_over_diffuse_limit": np.log(
            np.clip((delays + 0.01) / (_DIFFUSE_DELAY_FRACTION * search.max_delay + 0.01), 1, math.e)
        ),
        "delay_over_longest": reliability
        * np.log(np.clip((delays + resolution_ms) / (longest_delay + resolution_ms), 1, math.e**2)),
        "delay_if_coincident": (1 - is_spaced)
        * reliability
        * np.log1p(np.minimum(delays / resolution_ms, 10)),
        "same_delay": is_spaced * np.exp(-((gaps / (0.1 * longest_delay + 0.005)) ** 2)),
        "similar_delay": is_spaced * np.exp(-gaps / (0.2 * longest_delay + 0.01)),
        "line_distance": is_spaced * np.log1p(np.minimum(measure_line_distances(candidates) / line_width, 5)),
    }
