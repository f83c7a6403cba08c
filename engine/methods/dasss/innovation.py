"""The part of each bin that its past cannot predict: weighted prediction error (Nakatani, Yoshioka et al.).

Reverberation and sustained notes are predictable, so the rest has a larger fraction of direct sound.
"""

import numpy as np

from unchoir.engine.methods.spatial.jit import Complexes

_LAGS = range(2, 14, 2)
"""In frames. A lag of 1 overlaps the frame so much that it would also predict the direct sound."""
_BLOCK_BINS = 8
_PAST_POWER_WEIGHT, _POWER_FLOOR, _DIAGONAL_LOADING = 0.1, 1e-3, 2e-4


def compute_innovation(spectra: Complexes) -> Complexes:
    """Return the prediction error of `spectra` (segments, channels, frames, bins), with the same shape."""
    blocks = np.split(spectra.transpose(3, 1, 0, 2), range(_BLOCK_BINS, spectra.shape[3], _BLOCK_BINS))
    return np.concatenate([_subtract_prediction(block) for block in blocks]).transpose(2, 1, 3, 0)


def _subtract_prediction(block: Complexes) -> Complexes:
    """Return the error of one linear predictor for each bin of `block` (bins, channels, segments, frames)."""
    current = np.ascontiguousarray(block)
    lagged = np.zeros((len(block), len(_LAGS), *block.shape[1:]), np.complex64)
    for index, lag in enumerate(_LAGS):
        lagged[:, index, ..., lag:] = current[..., :-lag]
    current, past = current.reshape(len(block), 2, -1), lagged.reshape(len(block), 2 * len(_LAGS), -1)

    power = (np.abs(current) ** 2 + _PAST_POWER_WEIGHT * np.abs(past[:, :2]) ** 2).sum(axis=1, keepdims=True)
    weighted = past.conj() * (1 / (power + _POWER_FLOOR * power.mean(axis=2, keepdims=True) + 1e-12))
    correlations = weighted @ past.mT
    diagonals = np.einsum("kii->ki", correlations)
    diagonals += _DIAGONAL_LOADING * diagonals.mean(axis=1, keepdims=True) + 1e-9
    filters = np.linalg.solve(correlations, weighted @ current.mT)
    return np.asarray(current - filters.mT @ past, np.complex64).reshape(block.shape)
