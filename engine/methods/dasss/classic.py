"""The published method: a bin is assigned to its winner if its error is below the threshold."""

from collections.abc import Iterator

import numpy as np

from unchoir.engine.methods.dasss.scoring import (
    UNASSIGNED,
    Indices,
    cancel_sources,
    compute_determinants,
    score_bins,
)
from unchoir.engine.methods.spatial.jit import ONE, ZERO, Complexes, Reals, compile_kernel

_MIN_DETERMINANT = 0.05
"""Where two directions are closer than this, cancelling one would amplify the other signals in the bin."""


class ClassicDemixer:
    context_frame_count = 0

    def __init__(self, gains: Complexes, thresholds: Reals) -> None:
        self._gains, self._thresholds = gains, thresholds

    def separate_spectra(self, spectra: Complexes) -> Iterator[Complexes]:
        """Yield each source's bins of `spectra` in stereo, and then the unassigned bins."""
        assignments = score_bins(cancel_sources(spectra, self._gains)).assign_bins(self._thresholds)
        for source_index in (*range(len(self._gains)), UNASSIGNED):
            stem = np.empty_like(spectra)
            _select_bins(spectra, assignments, np.int32(source_index), stem)
            yield stem


class CancelledDemixer:
    context_frame_count = 0

    def __init__(self, gains: Complexes, thresholds: Reals) -> None:
        self._gains, self._thresholds = gains, thresholds
        # S_g = C_i / det(g, i). As the determinant nears zero, this tends to the projection onto A_g.
        determinant = compute_determinants(gains)[:, :, None]
        cancellers = np.stack([gains[:, 1], -gains[:, 0]], axis=1)
        regularizer = _MIN_DETERMINANT**4
        numerator = np.abs(determinant) ** 2 * determinant.conj() * cancellers
        weights = (numerator + regularizer * gains.conj()[:, None]) / (np.abs(determinant) ** 4 + regularizer)
        self._weights = weights.astype(np.complex64)  # (winner, runner-up, channels, bins)

    def separate_spectra(self, spectra: Complexes) -> Iterator[Complexes]:
        """Yield each source's bins of `spectra` in mono, from the signal with the runner-up cancelled."""
        scores = score_bins(cancel_sources(spectra, self._gains))
        assignments = scores.assign_bins(self._thresholds)
        rendered = np.empty_like(spectra[:1])
        _render_winners(spectra, scores.winner, scores.runner_up, self._weights, rendered[0])
        for source_index in range(len(self._gains)):
            stem = np.empty_like(rendered)
            _select_bins(rendered, assignments, np.int32(source_index), stem)
            yield stem


@compile_kernel
def _select_bins(spectra: Complexes, assignments: Indices, source_index: np.int32, out: Complexes) -> None:
    for channel in range(spectra.shape[0]):
        for t in range(spectra.shape[1]):
            for k in range(spectra.shape[2]):
                mask = ONE if assignments[t, k] == source_index else ZERO
                out[channel, t, k] = spectra[channel, t, k] * mask


@compile_kernel
def _render_winners(
    spectra: Complexes, winner: Indices, runner_up: Indices, weights: Complexes, out: Complexes
) -> None:
    for t in range(spectra.shape[1]):
        for k in range(spectra.shape[2]):
            g, i = np.uint32(winner[t, k]), np.uint32(runner_up[t, k])
            out[t, k] = weights[g, i, 0, k] * spectra[0, t, k] + weights[g, i, 1, k] * spectra[1, t, k]
