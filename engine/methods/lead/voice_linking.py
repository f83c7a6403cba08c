"""Finds one singer among the tracker's candidate pitches, given the frames in which a correction names it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.methods.lead.note_segmentation import find_nonzero_runs
from unchoir.engine.methods.lead.tracking import UNISON_SEMITONES, Floats, get_pitch_line

_MIN_TARGET_AGREEMENT = 0.5
_LEAD_REST_WEIGHT = 0.3
"""The weight of the seed where the lead rests, and its pitch is interpolated."""
_SEED_BONUS, _TARGET_BONUS, _EXCLUSION_COST, _REST_COST, _RANGE_COST = 1.0, 4.0, 2.0, 2.0, 0.015
"""Per frame, in log-likelihood. `_RANGE_COST` is per squared semitone from the seed's mean pitch."""
_ONSET_COST, _NOTE_CHANGE_COST, _SEMITONE_COST = 4.0, 2.0, 0.3


@dataclass(frozen=True)
class Candidates:
    """The tracker's outputs for a range of frames."""

    pitch: Floats
    """(frames, candidates)."""
    presence: Floats
    """The probability that each of `pitch` is sung."""
    weights: Floats
    """(frames, candidates + 1, targets), for the targets that are one voice."""

    def __getitem__(self, frames: slice) -> Candidates:
        return Candidates(self.pitch[frames], self.presence[frames], self.weights[frames])

    def __setitem__(self, frames: slice, value: Candidates) -> None:
        self.pitch[frames], self.presence[frames] = value.pitch, value.presence
        self.weights[frames] = value.weights

    def allocate_zeros(self, frame_count: int) -> Candidates:
        """Return `frame_count` frames of zeros, with the other dimensions of this object."""
        arrays = self.pitch, self.presence, self.weights
        return Candidates(*(np.zeros((frame_count, *array.shape[1:]), np.float32) for array in arrays))

    def match_pitch(self, pitch: Floats) -> NDArray[np.bool_]:
        """Return a mask of the candidates in unison with `pitch`, which has one value for each frame."""
        return np.asarray(np.abs(self.pitch - pitch[:, None]) < UNISON_SEMITONES)

    def get_target_pitch(self, target_index: int) -> Floats:
        """Return the pitch line of the target at `target_index`."""
        return get_pitch_line(self.pitch, self.weights[..., target_index])


def find_adjacent_voice(candidates: Candidates, lead_pitch: Floats, direction: int) -> Floats:
    """Return a seed: the probability that each of `candidates` is the next voice from `lead_pitch`.

    `direction` is 1 for higher and -1 for lower. If the lead is silent throughout, the search starts from the
    opposite end, so that repeating it visits every voice.
    """
    is_active = lead_pitch > 0
    reference = np.full(len(lead_pitch), 0.0 if direction > 0 else 128.0)
    if is_active.any():
        reference = np.interp(np.arange(len(lead_pitch)), np.flatnonzero(is_active), lead_pitch[is_active])
    distance = direction * (candidates.pitch - reference[:, None])
    presence = candidates.presence * (distance > UNISON_SEMITONES)
    is_nearer = distance[:, None] < distance[..., None] - UNISON_SEMITONES
    return np.asarray(presence * (1 - presence[:, None] * is_nearer).prod(2), np.float32)


def count_sustained_frames(is_active: NDArray[np.bool_], min_run_length: int) -> int:
    """Return the number of frames of `is_active` that are in runs of at least `min_run_length`."""
    return sum(stop - start for start, stop in find_nonzero_runs(is_active) if stop - start >= min_run_length)


def follow_seed(candidates: Candidates, seed: Floats, excluded_pitch: Floats) -> tuple[int | None, Floats]:
    """Return the target index and the pitch line of the singer among `candidates` that `seed` marks most.

    The network's targets keep to one singer across rests and crossings, so one is used if it fits `seed`.
    Otherwise the index is None, and candidates are linked by pitch continuity, avoiding `excluded_pitch`.
    """
    if (excluded_pitch > 0).any():
        seed = seed * np.where(excluded_pitch > 0, 1, _LEAD_REST_WEIGHT).astype(np.float32)[:, None]
    agreement = np.tensordot(seed, candidates.weights[:, :-1], 2) / seed.sum()
    target_index = int(agreement.argmax())
    if agreement[target_index] > _MIN_TARGET_AGREEMENT:
        return target_index, candidates.get_target_pitch(target_index)
    scores = (
        np.log(candidates.presence + 0.01)
        + _SEED_BONUS * seed
        + _TARGET_BONUS * agreement[target_index] * candidates.weights[:, :-1, target_index]
        - _EXCLUSION_COST * candidates.match_pitch(excluded_pitch)
        - _RANGE_COST * (candidates.pitch - np.average(candidates.pitch, weights=seed)) ** 2
    )
    return None, _decode_path(candidates.pitch, scores)


def _decode_path(pitch: Floats, scores: NDArray[np.floating]) -> Floats:
    """Return the pitch line of the Viterbi path through `pitch` and a rest state, given emission `scores`."""
    scores = np.pad(scores, ((0, 0), (0, 1)), constant_values=-_REST_COST)
    costs = np.full((scores.shape[1],) * 2, _ONSET_COST)
    costs[-1, -1] = 0
    totals, predecessors = scores[0], np.zeros(scores.shape, np.int8)
    for frame in range(1, len(scores)):
        interval = np.abs(pitch[frame - 1, :, None] - pitch[frame])
        costs[:-1, :-1] = _NOTE_CHANGE_COST * np.minimum(interval, 1) + _SEMITONE_COST * np.minimum(
            interval, 12
        )
        extended = totals[:, None] - costs
        predecessors[frame], totals = extended.argmax(0), extended.max(0) + scores[frame]
    path = np.full(len(scores), totals.argmax())
    for frame in range(len(scores) - 1, 0, -1):
        path[frame - 1] = predecessors[frame, path[frame]]
    return np.asarray(np.pad(pitch, ((0, 0), (0, 1)))[np.arange(len(path)), path])
