"""Each source's activity around a bin. A source that dominates the neighbourhood is likely in the bin too."""

import numpy as np

from unchoir.engine.methods.spatial.jit import EPSILON, ZERO, Reals, compile_kernel

MIN_ACTIVITY = np.float32(0.01)
"""Added to every average, so that no source has zero probability."""

_BAND_BINS = 32
_BAND_RADIUS = 2


@compile_kernel
def normalize_sources(values: Reals) -> None:
    """Scale `values` (sources, frames, bins) in place to sum to one over the sources."""
    source_count, frame_count, bin_count = values.shape
    total = np.empty(bin_count, np.float32)
    for t in range(frame_count):
        for k in range(bin_count):
            total[k] = EPSILON
        for i in range(source_count):
            for k in range(bin_count):
                total[k] += values[i, t, k]
        for i in range(source_count):
            for k in range(bin_count):
                values[i, t, k] /= total[k]


@compile_kernel
def average_over_frequency(ratios: Reals, out: Reals) -> None:
    """Average `ratios` (sources, frames, bins) over 160 bins, per band, into `out`, which may alias it."""
    source_count, frame_count, bin_count = ratios.shape
    band_count = (bin_count + _BAND_BINS - 1) // _BAND_BINS
    sums = np.empty(band_count, np.float32)
    for i in range(source_count):
        for t in range(frame_count):
            row, result = ratios[i, t], out[i, t]
            for band in range(band_count - 1):
                total = ZERO
                for k in range(_BAND_BINS):
                    total += row[np.uint64(band * _BAND_BINS + k)]
                sums[band] = total
            sums[-1] = ZERO
            for k in range((band_count - 1) * _BAND_BINS, bin_count):
                sums[-1] += row[k]
            for band in range(band_count):
                start_band, stop_band = max(band - _BAND_RADIUS, 0), min(band + _BAND_RADIUS + 1, band_count)
                total = ZERO
                for neighbour in range(start_band, stop_band):
                    total += sums[neighbour]
                width = np.float32(min(stop_band * _BAND_BINS, bin_count) - start_band * _BAND_BINS)
                mean = total / width + MIN_ACTIVITY
                for k in range(min(_BAND_BINS, bin_count - band * _BAND_BINS)):
                    result[np.uint64(band * _BAND_BINS + k)] = mean


@compile_kernel
def average_over_time(ratios: Reals, radius: int, out: Reals) -> None:
    """Average `ratios` (sources, frames, bins) over `radius` frames and one bin on each side, into `out`."""
    source_count, frame_count, bin_count = ratios.shape
    scale = np.float32(1 / (3 * (2 * radius + 1)))
    row_sum = np.empty(bin_count + 2, np.float32)
    for i in range(source_count):
        for k in range(bin_count + 2):
            row_sum[k] = ZERO
        for t in range(-radius, frame_count):
            if t + radius < frame_count:
                new_row = ratios[i, t + radius]
                for k in range(bin_count):
                    row_sum[k + 1] += new_row[k]
            if t >= 0:
                result = out[i, t]
                for k in range(bin_count):
                    result[k] = (row_sum[k] + row_sum[k + 1] + row_sum[k + 2]) * scale + MIN_ACTIVITY
            if t >= radius:
                old_row = ratios[i, t - radius]
                for k in range(bin_count):
                    row_sum[k + 1] -= old_row[k]
