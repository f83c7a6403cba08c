"""DUET's histogram of level and delay, extended to wrapped phase.

A feature does not fall into one cell: it votes, at its own angle, for every delay that would give its phase.
"""

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.methods.dasss.features import SpatialFeatures, compute_biweight
from unchoir.engine.methods.spatial.jit import ONE, ZERO, Reals, compile_kernel


def compute_histogram(features: SpatialFeatures, width: float, angles: Reals, delays: Reals) -> Reals:
    """Return the votes of `features` as (polarity, `angles`, `delays`), normal polarity first.

    Both axes are evenly spaced, `angles` from 0 to pi / 2. A vote spans `width` radians, or one delay step.
    """
    rows, frequencies_khz = np.rint(features.angles / angles[1]).astype(np.intp), features.frequencies_khz
    cycles = features.phases / np.float32(2 * np.pi)
    radius = np.float32(width / np.pi) / (np.abs(np.sin(2 * features.angles)) + 1e-6)
    precisions = 1 / (radius**2 + (0.75 * (delays[1] - delays[0]) * frequencies_khz) ** 2)
    votes = np.zeros((2, len(angles), len(delays)), np.float32)
    for polarity, plane in enumerate(votes):
        _add_votes(rows, cycles + polarity / 2, frequencies_khz, precisions, features.weights, delays, plane)
    smoothing = compute_biweight((angles[:, None] - angles) ** 2, width)
    # einsum, since a matrix product would start BLAS threads for a millisecond of work.
    return np.asarray(np.einsum("ab,pbd->pad", smoothing, votes))


@compile_kernel
def _add_votes(
    rows: NDArray[np.intp],
    cycles: Reals,
    frequencies_khz: Reals,
    precisions: Reals,
    weights: Reals,
    delays: Reals,
    votes: Reals,
) -> None:
    for n in range(len(rows)):
        row, phase, frequency = votes[rows[n]], cycles[n], frequencies_khz[n]
        precision, weight = precisions[n], weights[n]
        for d in range(len(delays)):
            error = phase + frequency * delays[d]
            error -= np.rint(error)
            height = max(ZERO, ONE - precision * error * error)
            row[d] += weight * height * height
