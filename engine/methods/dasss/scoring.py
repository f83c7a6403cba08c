"""Delay and scale subtraction scoring (Master, 2003), in a form that treats both channels alike.

With gains A_i of unit norm, C_i = A_i,right X_left - A_i,left X_right contains none of source i. It is the
paper's Y_i times A_i,right, so u_i = |C_i| stays finite for a hard pan. If only source g were in a bin, C_i
would be det(g, i) S_g, and it deviates from that in proportion to u_g. The error is f(g) = u_g / sum_i u_i.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.methods.spatial.jit import EPSILON, ZERO, Complexes, Reals, compile_kernel

Indices = NDArray[np.int32]

UNASSIGNED = -1


class Scores(NamedTuple):
    """Each field is (frames, bins)."""

    winner: Indices
    runner_up: Indices
    error: Reals
    """The winner's f(g), from 0 to 1 / sources."""

    def assign_bins(self, thresholds: Reals) -> Indices:
        """Return each bin's winner, or `UNASSIGNED` if its error reaches `thresholds[winner, runner_up]`."""
        assignments = np.empty_like(self.winner)
        _apply_thresholds(self.winner, self.runner_up, self.error, thresholds, assignments)
        return assignments


def cancel_sources(spectra: Complexes, gains: Complexes) -> Complexes:
    """Return C_i as (sources, frames, bins), for `spectra` and the steering `gains`."""
    cancelled = np.empty((len(gains), *spectra.shape[1:]), np.complex64)
    _cancel_sources(spectra, gains, cancelled)
    return cancelled


def compute_determinants(gains: Complexes) -> Complexes:
    """Return det(g, i) of `gains` as (sources, sources, bins): the gain of source g in C_i."""
    left, right = gains[:, 0], gains[:, 1]
    return left[:, None] * right - right[:, None] * left


def score_bins(cancelled: Complexes) -> Scores:
    """Return the scores for `cancelled`, the C_i of two or more sources."""
    shape = cancelled.shape[1:]
    scores = Scores(np.empty(shape, np.int32), np.empty(shape, np.int32), np.empty(shape, np.float32))
    _rank_sources(cancelled, np.empty((3, shape[1]), np.float32), *scores)
    return scores


@compile_kernel
def _cancel_sources(spectra: Complexes, gains: Complexes, out: Complexes) -> None:
    for t in range(spectra.shape[1]):
        for i in range(len(gains)):
            for k in range(spectra.shape[2]):
                out[i, t, k] = gains[i, 1, k] * spectra[0, t, k] - gains[i, 0, k] * spectra[1, t, k]


@compile_kernel
def _rank_sources(
    cancelled: Complexes, buffers: Reals, winner: Indices, runner_up: Indices, error: Reals
) -> None:
    source_count, frame_count, bin_count = cancelled.shape
    minimum, second_minimum, total = buffers[0], buffers[1], buffers[2]
    infinity = np.float32(1e30)
    for t in range(frame_count):
        winners, runners_up = winner[t], runner_up[t]
        for k in range(bin_count):
            minimum[k], second_minimum[k], total[k] = infinity, infinity, ZERO
            winners[k], runners_up[k] = 0, 0
        for i in range(source_count):
            row, index = cancelled[i, t], np.int32(i)
            for k in range(bin_count):
                magnitude = np.sqrt(row[k].real ** 2 + row[k].imag ** 2)
                lowest, second_lowest = minimum[k], second_minimum[k]
                lowest_index, second_index = winners[k], runners_up[k]
                second_index = index if magnitude < second_lowest else second_index
                runners_up[k] = lowest_index if magnitude < lowest else second_index
                winners[k] = index if magnitude < lowest else lowest_index
                minimum[k] = min(magnitude, lowest)
                second_minimum[k] = min(max(magnitude, lowest), second_lowest)
                total[k] += magnitude
        for k in range(bin_count):
            error[t, k] = minimum[k] / (total[k] + EPSILON)


@compile_kernel
def _apply_thresholds(
    winner: Indices, runner_up: Indices, error: Reals, thresholds: Reals, out: Indices
) -> None:
    for t in range(winner.shape[0]):
        for k in range(winner.shape[1]):
            source_index = winner[t, k]
            threshold = thresholds[np.uint32(source_index), np.uint32(runner_up[t, k])]
            out[t, k] = source_index if error[t, k] < threshold else np.int32(UNASSIGNED)
