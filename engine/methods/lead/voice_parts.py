"""Assigns the tracker's pitches to voice parts jointly, and finds the parts that a choir has.

The tracker gives each part a distribution over a frame's tokens, independently of the other parts. Their
product is reweighted here, against two parts on one pitch and against a sung pitch that no part takes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.conditioning import NOTE_REST, NOTE_UNKNOWN
from unchoir.engine.guides.targets import TARGETS, VOICE_PARTS
from unchoir.engine.methods.lead.tracking import Floats, Tracking

type PartSet = tuple[str, ...]

PART_SETS: tuple[PartSet, ...] = tuple(
    parts for count in range(1, len(VOICE_PARTS) + 1) for parts in combinations(VOICE_PARTS, count)
)
_UNISON_WEIGHT, _UNASSIGNED_WEIGHT = 0.6, 0.1
_COUNTING_UNISON_WEIGHT = 0.3
"""Lower when parts are counted, or an absent part could double another."""
_TEMPERING_EXPONENT = 0.75
"""The parts' errors are correlated, so the plain product of their weights is overconfident."""
_MIN_WEIGHT = 1e-4
_NOTE_SEMITONES, _NOTE_TIMING_WEIGHTS = 0.6, (0.1, 0.2, 0.4, 0.2, 0.1)
"""The standard deviation of a sung pitch from its note, and the distribution of timing errors in frames."""
_WRONG_NOTE_WEIGHT, _CONSONANT_WEIGHT = 0.01, 0.03
_BLOCK_FRAME_COUNT, _FRAME_STRIDE = 192, 6
_VOICE_COUNT_QUANTILE = 0.75
"""Of a block's frames, since unisons and rests hide voices."""
_PART_COST = 0.1
"""The log-likelihood that a part must add, per sung frame of the recording, to count as present."""
_MAX_MEN_PITCH, _MIN_WOMEN_PITCH = 63.5, 65.0
"""Limits on the mean MIDI pitch of the highest part of a men's choir, and of all parts of a women's."""
_MIN_SOPRANO_PITCH = 66.0
"""Above the men of a mixed choir, a highest part with a lower mean pitch is an alto."""
_MEN_NAMES = (("tenor", "bass"), ("tenor", "baritone", "bass"), ("tenor-1", "tenor-2", "baritone", "bass"))
_WOMEN_NAMES = (
    ("soprano", "alto"),
    ("soprano-1", "soprano-2", "alto"),
    ("soprano-1", "soprano-2", "alto-1", "alto-2"),
)


def apply_score(tracking: Tracking, notes_by_part: Mapping[str, Floats]) -> Tracking:
    """Return the unguided `tracking` with each part's weights multiplied by the likelihood of its notes.

    That is as accurate as a guided pass of the tracker for each part, at a fraction of the cost.
    """
    weights, radius = tracking.weights.copy(), len(_NOTE_TIMING_WEIGHTS) // 2
    for part, notes in notes_by_part.items():
        nearby_notes = np.lib.stride_tricks.sliding_window_view(np.pad(notes, radius, "edge"), 2 * radius + 1)
        distances = (tracking.pitch[..., None] - nearby_notes[:, None]) / _NOTE_SEMITONES
        unpitched = (nearby_notes == NOTE_REST)[:, None] + _CONSONANT_WEIGHT
        likelihoods = np.concatenate([np.exp(-0.5 * distances**2), unpitched], 1) @ _NOTE_TIMING_WEIGHTS
        index, is_known = TARGETS.index(part), notes != NOTE_UNKNOWN
        # The square root tempers the tracker, which is overconfident where voices cross.
        products = np.sqrt(weights[..., index] + _WRONG_NOTE_WEIGHT) * (likelihoods + _WRONG_NOTE_WEIGHT)
        weights[is_known, :, index] = (products / products.sum(1, keepdims=True))[is_known]
    return replace(tracking, weights=weights)


def compute_target_weights(tracking: Tracking, targets: Sequence[str]) -> Floats:
    """Return (frames, tokens, `targets`) from `tracking`, with the voice parts decided jointly.

    A single part is decided against all the others, because its own weights often stray to a neighbour.
    """
    weights = tracking.weights.copy()
    if parts := [part for part in VOICE_PARTS if part in targets]:
        indices = [TARGETS.index(part) for part in (parts if len(parts) > 1 else VOICE_PARTS)]
        weights[..., indices] = assign_tokens(weights[..., indices], tracking.compute_presence())
    return weights[..., [TARGETS.index(target) for target in targets]]


def assign_tokens(weights: Floats, presence: Floats) -> Floats:
    """Return the joint version of `weights`, which is (frames, tokens, parts).

    `presence` is the probability that each token is sung. It omits the last token, which has no pitch.
    """
    joint = _compute_joint_weights(weights**_TEMPERING_EXPONENT, presence, _UNISON_WEIGHT)
    token_indices = _list_assignments(*weights.shape[1:])
    marginals = np.tensordot(joint, np.eye(weights.shape[1], dtype=np.float32)[token_indices], 1)
    return np.asarray(marginals.swapaxes(1, 2) / joint.sum(1)[:, None, None])


def score_part_sets(weights: Floats, presence: Floats) -> NDArray[np.float64]:
    """Return a log-likelihood for each of PART_SETS, which can be summed over a recording.

    The arguments are those of `assign_tokens`, for all VOICE_PARTS. A part may rest for a block of frames at
    no cost, and no more parts sing in a block than it has voices.
    """
    weights, presence = weights[::_FRAME_STRIDE], presence[::_FRAME_STRIDE]
    activity = _FRAME_STRIDE * presence.max(1)
    block_starts = np.arange(0, len(presence), _BLOCK_FRAME_COUNT // _FRAME_STRIDE)
    blocks = np.split(presence.sum(1), block_starts[1:])
    voice_counts = np.array([max(1, round(np.quantile(block, _VOICE_COUNT_QUANTILE))) for block in blocks])
    block_scores = {}
    for parts in PART_SETS:
        part_weights = weights[..., [VOICE_PARTS.index(part) for part in parts]]
        joint = _compute_joint_weights(part_weights, presence, _COUNTING_UNISON_WEIGHT)
        frame_scores = activity * np.log(joint.sum(1))
        scores = np.add.reduceat(frame_scores, block_starts)
        block_scores[parts] = np.where(len(parts) <= voice_counts, scores, -np.inf)
    return np.array(
        [
            np.max([scores for subset, scores in block_scores.items() if set(subset) <= set(parts)], 0).sum()
            - _PART_COST * len(parts) * activity.sum()
            for parts in PART_SETS
        ],
        np.float64,
    )


def name_parts(targets: PartSet, mean_pitches: Mapping[str, float]) -> dict[str, str]:
    """Return `targets` by stem name, given each one's MIDI pitch in `mean_pitches`.

    The targets also follow the lines of a men's or a women's choir, which have other names.
    """
    names = targets
    if len(targets) > 1 and mean_pitches[targets[0]] < _MAX_MEN_PITCH:
        names = _MEN_NAMES[len(targets) - 2]
    elif len(targets) > 1 and np.mean([mean_pitches[target] for target in targets]) > _MIN_WOMEN_PITCH:
        names = _WOMEN_NAMES[len(targets) - 2]
    elif targets[-1] == "bass" and len(targets) in (2, 3) and mean_pitches[targets[0]] < _MIN_SOPRANO_PITCH:
        names = ("alto", "tenor", "bass") if len(targets) == 3 else ("alto", "bass")
    return dict(zip(names, targets, strict=True))


@cache
def _list_assignments(token_count: int, part_count: int) -> NDArray[np.int64]:
    """Return (assignments, parts): every way to give each part a token."""
    return np.array(list(product(range(token_count), repeat=part_count)))


def _compute_joint_weights(weights: Floats, presence: Floats, unison_weight: float) -> Floats:
    """Return (frames, assignments): the unnormalized probability of each of `_list_assignments`."""
    token_indices = _list_assignments(*weights.shape[1:])
    part_counts = (token_indices[..., None] == np.arange(presence.shape[1])).sum(1, dtype=np.float32)
    unassigned = np.log1p((_UNASSIGNED_WEIGHT - 1) * presence) @ (part_counts == 0).T.astype(np.float32)
    joint = np.exp(unassigned) * unison_weight ** np.maximum(part_counts - 1, 0).sum(1)
    for part_index, tokens in enumerate(token_indices.T):
        joint *= (weights[..., part_index] + _MIN_WEIGHT).take(tokens, axis=1)
    return np.asarray(joint)
