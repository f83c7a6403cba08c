"""Computes a threshold for each (winner, runner-up), from the histogram of that pair's errors."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.methods.dasss.scoring import Indices, cancel_sources, score_bins
from unchoir.engine.methods.spatial.jit import Complexes, Reals, compile_kernel

BUCKET_COUNT = 40

_MIN_CLUSTER_HEIGHT = 0.4
"""Relative to the highest cluster."""
_MAX_VALLEY_HEIGHT = 0.6
"""Relative to the lower of the clusters on its two sides."""
_SINGLE_CLUSTER_QUANTILE = 0.9
"""With no second cluster, the first ends at this quantile."""


@dataclass(frozen=True)
class ErrorHistograms:
    histograms: NDArray[np.float64]
    """(winner, runner-up, `BUCKET_COUNT` errors from 0 to 1 / sources), weighted by each bin's magnitude."""
    energy_fractions: NDArray[np.float64]
    """(winner, runner-up)."""

    def compute_thresholds(self, scale: float) -> Reals:
        """Return the error at the end of each pair's first cluster, multiplied by `scale`."""
        end_indices = np.apply_along_axis(find_first_cluster_end, 2, self.histograms)
        errors = scale * end_indices / (BUCKET_COUNT * len(self.histograms))
        return np.asarray(np.round(errors, 5), np.float32)


def measure_errors(batches: Iterable[Complexes], gains: Complexes) -> ErrorHistograms:
    """Return the error histograms of the spectra in `batches`, for sources with the steering `gains`."""
    histograms, energy = np.zeros((len(gains), len(gains), BUCKET_COUNT)), np.zeros((len(gains), len(gains)))
    for spectra in batches:
        _accumulate_errors(spectra, *score_bins(cancel_sources(spectra, gains)), histograms, energy)
    return ErrorHistograms(histograms, energy / (energy.sum() or 1))


def find_first_cluster_end(histogram: NDArray[np.float64]) -> int:
    """Return the index at which the first large cluster of `histogram` ends: at a valley, or a quantile."""
    midpoint = len(histogram) // 2
    if histogram[:midpoint].sum() <= (1 - _SINGLE_CLUSTER_QUANTILE) * histogram.sum():
        return midpoint  # with so few small errors, no cluster consists of single-source bins
    density = np.convolve(np.pad(histogram, 2, "edge"), [1, 2, 3, 2, 1], "valid")
    lower_peak = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    is_between_clusters = lower_peak >= _MIN_CLUSTER_HEIGHT * density.max()
    is_valley = is_between_clusters & (density < _MAX_VALLEY_HEIGHT * lower_peak)
    if is_valley.any():
        start = int(is_valley.argmax())
        length = int(is_valley[start:].argmin())
        return start + int(density[start : start + length].argmin()) + 1
    return int(np.searchsorted(histogram.cumsum(), _SINGLE_CLUSTER_QUANTILE * histogram.sum())) + 1


@compile_kernel
def _accumulate_errors(
    spectra: Complexes,
    winner: Indices,
    runner_up: Indices,
    error: Reals,
    histograms: NDArray[np.float64],
    energy: NDArray[np.float64],
) -> None:
    scale = np.float32(BUCKET_COUNT * len(histograms))
    for t in range(error.shape[0]):
        for k in range(error.shape[1]):
            left, right = spectra[0, t, k], spectra[1, t, k]
            power = left.real**2 + left.imag**2 + right.real**2 + right.imag**2
            bucket = min(np.uint32(error[t, k] * scale), np.uint32(BUCKET_COUNT - 1))
            row, column = np.uint32(winner[t, k]), np.uint32(runner_up[t, k])
            histograms[row, column, bucket] += np.sqrt(power)
            energy[row, column] += power
