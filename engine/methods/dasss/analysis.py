"""Builds the parts of a `DasssAnalysis`, which users view and edit."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.jobs.analysis import (
    MAX_HISTOGRAM_LEVEL,
    DirectionHistogram,
    PairThreshold,
    SourceDirection,
)
from unchoir.engine.jobs.option_types import MAX_DELAY_MS
from unchoir.engine.methods.dasss.demixer import Demixer
from unchoir.engine.methods.dasss.histogram import compute_histogram
from unchoir.engine.methods.dasss.input_analysis import InputAnalysis
from unchoir.engine.methods.dasss.peaks import MAX_SEARCH_DELAY_MS
from unchoir.engine.methods.dasss.sources import SourceEstimate
from unchoir.engine.methods.dasss.thresholds import ErrorHistograms
from unchoir.engine.methods.spatial.jit import Complexes, Reals

_DELAY_LIMITS_MS = (0.25, 0.5, 1.0, 2.0, MAX_SEARCH_DELAY_MS, 8.0, MAX_DELAY_MS)
_COLUMN_COUNT, _ROW_COUNT = 101, 33
_DELAYS_PER_ROW = 9
"""A cell is the maximum over this many delays, so that no narrow peak falls between two rows."""


def build_direction_histogram(
    analysis: InputAnalysis, sources: Sequence[SourceEstimate]
) -> DirectionHistogram:
    """Return the histogram of `analysis` for display, with a delay range that includes `sources`."""
    # The peaks are included too, so that the axis stays fixed while a pin is moved.
    directions = [*(source.direction for source in sources), *analysis.peaks.sources]
    max_delay = max(abs(direction.delay) for direction in directions)
    limit = next((limit for limit in _DELAY_LIMITS_MS if 1.08 * max_delay <= limit), _DELAY_LIMITS_MS[-1])
    delay_count, delay_step = _ROW_COUNT * _DELAYS_PER_ROW, 2 * limit / ((_ROW_COUNT - 1) * _DELAYS_PER_ROW)
    delays = ((np.arange(delay_count) - delay_count // 2) * delay_step).astype(np.float32)
    angles = np.linspace(0, np.pi / 2, _COLUMN_COUNT, dtype=np.float32)
    votes = compute_histogram(analysis.features, analysis.peaks.width, angles, delays)
    if not any(direction.is_inverted for direction in directions):
        votes = votes[:1]
    cells = votes.max(axis=0).reshape(_COLUMN_COUNT, _ROW_COUNT, _DELAYS_PER_ROW).max(axis=2).T
    if not analysis.is_dry:
        cells **= 3  # reverberation raises the floor, so increase the contrast
    return DirectionHistogram((-100, 100), (-limit, limit), tuple(map(tuple, _quantize_counts(cells))))


def build_source_direction(source: SourceEstimate) -> SourceDirection:
    """Return `source` for display, with no negative zero."""
    pan, delay = round(source.direction.pan, 6) + 0.0, source.direction.delay + 0.0
    return SourceDirection(source.name, pan, delay, source.direction.is_inverted, source.pin_index)


def build_pair_thresholds(
    errors: ErrorHistograms, automatic: Reals, applied: Reals
) -> tuple[PairThreshold, ...]:
    """Return each ordered pair's `errors`, with its `automatic` and its `applied` threshold."""
    return tuple(
        PairThreshold(
            winner=pair[0] + 1,
            runner_up=pair[1] + 1,
            value=round(float(applied[pair]), 6),
            automatic_value=round(float(automatic[pair]), 6),
            histogram=tuple(_quantize_counts(errors.histograms[pair])),
            energy_fraction=round(float(errors.energy_fractions[pair]), 4),
        )
        for pair in permutations(range(len(applied)), 2)
    )


def measure_energy_fractions(
    demixer: Demixer, batches: Iterable[Complexes], thread_count: int
) -> list[float]:
    """Return each stem's fraction of the energy that `demixer` outputs for `batches`."""

    def measure_batch(spectra: Complexes) -> list[float]:
        stems = (stem.reshape(-1).view(np.float32) for stem in demixer.separate_spectra(spectra))
        return [float(np.einsum("i,i", stem, stem)) for stem in stems]

    with ThreadPoolExecutor(thread_count, "dasss") as pool:
        energies = np.sum(list(pool.map(measure_batch, batches)), axis=0)
    return [round(float(fraction), 4) for fraction in energies / (energies.sum() or 1)]


def _quantize_counts(counts: NDArray[np.floating]) -> Any:
    """Return `counts` as integer levels. The square root keeps a quiet source visible beside a loud one."""
    return np.rint(MAX_HISTOGRAM_LEVEL * np.sqrt(counts / (counts.max() or 1))).astype(int).tolist()
