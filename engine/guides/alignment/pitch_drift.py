"""Follows a choir whose pitch sinks or rises, and which returns to the written key at a restart."""

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.alignment.key_search import POOL_SIZE, KeyHypothesis, KeySearch
from unchoir.engine.guides.alignment.pitch_emissions import compute_pitch_emissions, estimate_local_tuning
from unchoir.engine.guides.conditioning import Posteriors

_OFFSETS = np.arange(-2.5, 3, 0.5)
"""In semitones from the key that matches the whole recording best."""
_STEP_COST, _JUMP_COST = 4.0, 12.0
"""The negative log probability of a change to an adjacent offset, and to any other."""
_LOCAL_TUNING_SECONDS = 1.5


def track_pitch_drift(
    search: KeySearch, best: KeyHypothesis, posteriors: Posteriors, frame_rate: float, lead_weight: float
) -> KeyHypothesis:
    """Return `best` of `search`, with a tuning that follows the key in `posteriors` if that matches better.

    `lead_weight` is the one that the emissions of `best` were computed with.
    """
    tuning = best.emissions.tuning
    emissions = {0.0: best.emissions, 0.5: compute_pitch_emissions(posteriors, tuning + 0.5, lead_weight)}
    scores = [
        search.score_frames(
            best._replace(emissions=emissions[offset % 1], shift=best.shift + int(offset // 1))
        )
        for offset in _OFFSETS.tolist()
    ]
    path, cost = _find_best_path(np.transpose(scores))
    if not cost:
        return best
    coarse_tuning = tuning + best.shift + _OFFSETS[path].repeat(POOL_SIZE)[: len(tuning)]
    local_tuning = estimate_local_tuning(posteriors, frame_rate, _LOCAL_TUNING_SECONDS)
    transposition = local_tuning + np.round(coarse_tuning - local_tuning)
    # A recording that is in the written key at any time counts as drifting, not as transposed.
    shift = min(
        np.unique(np.round(coarse_tuning)).astype(int).tolist(), key=lambda key: (key % 12 != 0, abs(key))
    )
    drifting = compute_pitch_emissions(posteriors, (transposition - shift).astype(np.float32), lead_weight)
    (hypothesis,) = search.score_stretches(drifting, shift, [best.stretch])
    return hypothesis if hypothesis.score - cost > best.score else best


def _find_best_path(scores: NDArray[np.float32]) -> tuple[NDArray[np.int64], float]:
    """Return the Viterbi path through `scores`, (frames, offsets), and the cost of its changes."""
    indices = np.arange(len(_OFFSETS))
    costs = np.array([0, _STEP_COST, _JUMP_COST]).take(np.abs(indices[:, None] - indices), mode="clip")
    totals, predecessors = np.zeros(len(indices)), np.zeros(scores.shape, np.int8)
    for frame, frame_scores in enumerate(scores):
        candidates = totals - costs
        predecessors[frame], totals = candidates.argmax(1), candidates.max(1) + frame_scores
    path = np.full(len(scores), totals.argmax())
    for frame in range(len(scores) - 1, 0, -1):
        path[frame - 1] = predecessors[frame, path[frame]]
    return path, float(costs[path[1:], path[:-1]].sum())
