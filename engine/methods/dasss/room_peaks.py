"""Detects the sources in a room: accepts the likeliest candidate direction until none is likely enough."""

import json
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from unchoir.engine.jobs.option_types import MAX_SOURCE_COUNT
from unchoir.engine.methods.dasss.direction import Direction
from unchoir.engine.methods.dasss.features import compute_biweight
from unchoir.engine.methods.dasss.onsets import OnsetFeatures
from unchoir.engine.methods.dasss.peaks import PeakSet
from unchoir.engine.methods.dasss.room_evidence import measure_evidence
from unchoir.engine.methods.dasss.room_search import MAX_COINCIDENT_DELAY_MS, RADII, RoomSearch
from unchoir.engine.methods.spatial.jit import Reals

COEFFICIENTS_PATH = Path(__file__).with_name("room_coefficients.json")
"""The log odds per unit of each value of `measure_evidence`, from benchmarks/fit_room_coefficients.py."""

_MIN_LOG_ODDS = -0.25
"""Below zero, since a count is wrong if any one of its sources is rejected."""
_MIN_LONGER_DELAY_LOG_ODDS, _LONGER_DELAY_PENALTY = -1.2, 100
_MIN_OCTAVE_SPREAD, _NARROWBAND_PENALTY = 0.33, 3
"""Reflections displace a repeated note by the same amount each time, which makes a false peak."""
_MAX_REFINED_PAN, _PHASE_WIDTH, _ANGLE_WIDTH, _MEAN_SHIFT_ITERATIONS = 85, 0.25, 0.3, 4
_WIDTH_AT_UNIT_RADIUS = math.radians(29)
_MIN_SCORE = 2.5
_MIN_SCORE_RANGE = 15
"""The highest peak over the lowest. It is about 5 for diffuse noise, and over 80 for sources in a room."""


def find_room_peaks(features: OnsetFeatures) -> PeakSet:
    """Return the peaks of `features`. Each is the best direction after suppression of the earlier ones."""
    if not len(features.weights):
        return PeakSet((), (), _WIDTH_AT_UNIT_RADIUS)
    search, best_log_odds = RoomSearch(features), []
    while len(search.points) < MAX_SOURCE_COUNT:
        candidates = search.propose_candidates()
        log_odds = _estimate_log_odds(features, search, candidates)
        search.accept_point(candidates[log_odds.argmax()])
        best_log_odds.append(log_odds.max())

    source_count = 1 + int(np.cumprod(np.greater(best_log_odds, _MIN_LOG_ODDS)).sum())
    scores = search.point_scores[:, 0]
    if scores[0] < max(_MIN_SCORE_RANGE * scores.min(), _MIN_SCORE):
        source_count = 0
    directions = tuple(dict.fromkeys(map(convert_point, search.points)))
    directions = tuple(_refine_pan(features, peak, directions[:source_count]) for peak in directions)
    width = _WIDTH_AT_UNIT_RADIUS * math.sqrt(RADII[search.resolution])
    return PeakSet(directions[:source_count], directions[source_count:], width)


def _estimate_log_odds(features: OnsetFeatures, search: RoomSearch, candidates: Reals) -> Reals:
    """Return the log odds that each of `candidates` is a source in `features` that `search` lacks."""
    evidence = measure_evidence(search, candidates)
    log_odds = np.sum([weight * evidence[name] for name, weight in _load_coefficients().items()], axis=0)
    spreads = np.array(
        [features.measure_octave_spread(search.compute_support(point)) for point in candidates]
    )
    log_odds[spreads < _MIN_OCTAVE_SPREAD] -= _NARROWBAND_PENALTY
    # Only the delays found so far are known to be possible for these microphones.
    is_longer = np.abs(candidates[:, 1]) > np.abs(search.points[:, 1]).max() + MAX_COINCIDENT_DELAY_MS
    log_odds[is_longer & (log_odds < _MIN_LONGER_DELAY_LOG_ODDS)] -= _LONGER_DELAY_PENALTY
    return np.asarray(log_odds)


def _refine_pan(features: OnsetFeatures, direction: Direction, sources: Sequence[Direction]) -> Direction:
    """Return `direction` with the pan of the `features` at its phase, if no other of `sources` shares that.

    The highest score lies too far from the centre, since a wider pan tolerates larger phase errors.
    """
    gaps = [abs(source.delay - direction.delay) for source in sources if source != direction]
    if min(gaps, default=0) < 2 * MAX_COINCIDENT_DELAY_MS or abs(direction.pan) > _MAX_REFINED_PAN:
        return direction
    phase_errors = 2 * np.sin((features.phases - direction.compute_phase(features.frequencies_khz)) / 2)
    weights, angle = features.weights * compute_biweight(phase_errors**2, _PHASE_WIDTH), direction.angle
    for _ in range(_MEAN_SHIFT_ITERATIONS):
        nearby_weights = weights * compute_biweight((features.angles - angle) ** 2, _ANGLE_WIDTH)
        if nearby_weights.any():
            angle = float(np.average(features.angles, weights=nearby_weights))
    return Direction.from_pan(round(Direction(angle).pan, 2) + 0.0, direction.delay, direction.is_inverted)


def convert_point(point: Reals) -> Direction:
    """Return `point` as a direction, rounded so that a pin can reproduce it."""
    angle = math.remainder(point[0], math.pi)
    pan = round(Direction(abs(angle)).pan, 2) + 0.0
    return Direction.from_pan(pan, round(float(point[1]), 4) + 0.0, angle < 0)


@cache
def _load_coefficients() -> dict[str, float]:
    return dict(json.loads(COEFFICIENTS_PATH.read_bytes()))
