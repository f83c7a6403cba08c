"""The `dasss` method: locates the sources in a subsample, and builds the demixer for the selected mode."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import make_names_unique
from unchoir.engine.jobs.analysis import DasssAnalysis, PairThreshold
from unchoir.engine.jobs.events import ProgressReporter
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.base import Separator
from unchoir.engine.methods.dasss.analysis import (
    build_direction_histogram,
    build_pair_thresholds,
    build_source_direction,
    measure_energy_fractions,
)
from unchoir.engine.methods.dasss.classic import CancelledDemixer, ClassicDemixer
from unchoir.engine.methods.dasss.demixer import Demixer, IdentityDemixer, ProjectionDemixer, demix_blocks
from unchoir.engine.methods.dasss.direction import compute_steering_vectors
from unchoir.engine.methods.dasss.full_rank import FullRankDemixer, RoomModel, fit_room_model
from unchoir.engine.methods.dasss.input_analysis import DEFAULT_WINDOW_MS, analyze_input
from unchoir.engine.methods.dasss.pairs import PairsDemixer
from unchoir.engine.methods.dasss.sources import locate_sources
from unchoir.engine.methods.dasss.stft_config import StftConfig
from unchoir.engine.methods.dasss.thresholds import ErrorHistograms, measure_errors
from unchoir.engine.methods.spatial.jit import Complexes, Reals

_MAX_THREADS = 4
"""Each uses some tens of megabytes, and more would only wait for the disk."""
_LOCATE_FRACTION = 0.4
"""The fraction of the first pass's progress that locating the sources takes."""
_MAX_PANNED_DELAY_MS = 0.025
_ROOM_WINDOW_EXTENSION_MS = 100
"""Added to the window, so that it holds a sound together with its early reflections."""
_PAIRS_THRESHOLD_SCALE = 0.1
"""Relative to `classic`, since `pairs` can split a bin that contains a little of a second source."""


def create_separator(source: Source, request: Request, reporter: ProgressReporter) -> Separator:
    """Run the first pass of `request` over `source`, which must be stereo, reporting to `reporter`."""
    if source.channel_count == 1:
        raise UnchoirError(
            f"{source.name}: it is mono, and dasss separates by the differences between two channels; "
            "for voices in mono, use `unchoir lead`"
        )
    if source.channel_count != 2:
        raise UnchoirError(
            f"{source.name}: it has {source.channel_count} channels, and dasss takes stereo only"
        )
    return DasssSeparator(source, request, reporter)


class DasssSeparator(Separator):
    def __init__(self, source: Source, request: Request, reporter: ProgressReporter) -> None:
        self._request, self._thread_count = request, min(reporter.thread_count, _MAX_THREADS)
        self._input = analyze_input(
            source, lambda fraction: reporter.report_progress(_LOCATE_FRACTION * fraction)
        )
        sources = locate_sources(self._input, request, reporter)
        reporter.report_progress(_LOCATE_FRACTION)

        self._mode = mode = request.mode
        if mode == "auto":
            self._mode = mode = "classic" if request.cancelled else "pairs" if self._input.is_dry else "room"
        window_ms = request.window or self._select_window_ms()
        self._config = config = StftConfig.from_duration(window_ms, source.sample_rate)
        directions = [estimate.direction for estimate in sources]
        names = [estimate.name for estimate in sources]
        self._gains = compute_steering_vectors(directions, config.frequencies_khz)
        if len(sources) > 1:
            listing = ", ".join(map(str, directions))
            reporter.report_notice(
                f"{len(sources)} sources: {listing}; {mode} mode, {config.window_ms:.0f} ms window"
            )
            self._validate_thresholds(source.name, len(sources), reporter)
            if mode == "classic" and not request.cancelled:
                names.append("residual")
        self.stem_names = make_names_unique(names)
        self._sources = [
            replace(estimate, name=self.stem_names[index]) for index, estimate in enumerate(sources)
        ]
        if request.cancelled:
            self.sums_to_input, self.channel_count = False, 1
        self._demixer = self._build_demixer(reporter)

    def separate_blocks(self, blocks: Iterator[Samples]) -> Iterator[Sequence[Samples]]:
        """Yield the demixer's stems of `blocks`."""
        stem_count = len(self.stem_names) - self.sums_to_input
        return demix_blocks(blocks, self._demixer, self._config, stem_count, self._thread_count)

    def get_analysis(self) -> DasssAnalysis:
        """Return the directions, thresholds and energy fractions. The first call demixes the subsample."""
        return self._analysis

    def build_extra_files(self) -> Mapping[str | Path, bytes]:
        """Return the plot, if the request asks for one."""
        if self._request.plot is None:
            return {}
        from unchoir.engine.methods.dasss.plot import render_plot  # Pillow is slow to import

        return {self._request.plot: render_plot(self._analysis)}

    def _select_window_ms(self) -> float:
        if self._mode == "classic":
            return DEFAULT_WINDOW_MS
        return self._input.sparsest_window_ms + (_ROOM_WINDOW_EXTENSION_MS if self._mode == "room" else 0)

    def _validate_thresholds(self, input_name: str, source_count: int, reporter: ProgressReporter) -> None:
        for threshold in self._request.threshold:
            if max(threshold.winner, threshold.runner_up) > source_count:
                raise UnchoirError(
                    f"{input_name}: threshold {threshold} is invalid for {source_count} sources"
                )
        if self._request.threshold and self._mode == "room":
            reporter.report_notice(
                "room mode has no thresholds; they apply to classic and pairs", warning=True
            )

    def _build_demixer(self, reporter: ProgressReporter) -> Demixer:
        demixer: Demixer
        if len(self._sources) == 1:
            demixer = IdentityDemixer()
        elif self._mode == "classic":
            demixer_class = CancelledDemixer if self._request.cancelled else ClassicDemixer
            return demixer_class(self._gains, self._thresholds)
        elif self._mode == "pairs":
            demixer = PairsDemixer(
                self._gains, self._config.frequencies_khz, self._thresholds, self._iterate_batches()
            )
        else:
            demixer = FullRankDemixer(self._fit_room_model(reporter))
        return ProjectionDemixer(demixer, self._gains) if self._request.cancelled else demixer

    def _fit_room_model(self, reporter: ProgressReporter) -> RoomModel:
        def on_progress(fraction: float) -> None:
            reporter.report_progress(_LOCATE_FRACTION + (1 - _LOCATE_FRACTION) * fraction)

        is_panned = all(abs(source.direction.delay) < _MAX_PANNED_DELAY_MS for source in self._sources)
        batches = list(self._iterate_batches())
        return fit_room_model(self._gains, batches, is_panned, self._thread_count, on_progress)

    def _iterate_batches(self) -> Iterator[Complexes]:
        return self._config.split_batches(self._input.get_spectra(self._config))

    @cached_property
    def _errors(self) -> ErrorHistograms:
        return measure_errors(self._iterate_batches(), self._gains)

    @cached_property
    def _automatic_thresholds(self) -> Reals:
        return self._errors.compute_thresholds(_PAIRS_THRESHOLD_SCALE if self._mode == "pairs" else 1)

    @cached_property
    def _thresholds(self) -> Reals:
        thresholds = self._automatic_thresholds.copy()
        for threshold in self._request.threshold:
            thresholds[threshold.winner - 1, threshold.runner_up - 1] = threshold.value
        return thresholds

    @cached_property
    def _analysis(self) -> DasssAnalysis:
        thresholds: tuple[PairThreshold, ...] = ()
        if len(self._sources) > 1 and self._mode != "room":
            thresholds = build_pair_thresholds(self._errors, self._automatic_thresholds, self._thresholds)
        fractions = measure_energy_fractions(self._demixer, self._iterate_batches(), self._thread_count)
        return DasssAnalysis(
            mode=self._mode,
            window_ms=round(self._config.window_ms, 1),
            cancelled=self._request.cancelled,
            histogram=build_direction_histogram(self._input, self._sources),
            sources=tuple(map(build_source_direction, self._sources)),
            error_range=(0, 1 / len(self._sources)),
            thresholds=thresholds,
            energy_fractions=dict(zip(self.stem_names, fractions, strict=True)),
        )
