"""The part of the analysis that no option affects. The latest few are cached, for fast previews."""

import heapq
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.audio.stft import Stft
from unchoir.engine.filesystem import get_file_signature
from unchoir.engine.methods.dasss.direction import Direction
from unchoir.engine.methods.dasss.features import SpatialFeatures, extract_features
from unchoir.engine.methods.dasss.onsets import OnsetFeatures, extract_onset_features
from unchoir.engine.methods.dasss.peaks import PeakSet, find_dry_peaks
from unchoir.engine.methods.dasss.room_peaks import find_room_peaks
from unchoir.engine.methods.dasss.stft_config import OVERLAP, StftConfig
from unchoir.engine.methods.spatial.jit import Complexes

DEFAULT_WINDOW_MS = 96.0
_WINDOW_CHOICES_MS = (64.0, DEFAULT_WINDOW_MS, 144.0, 216.0)

_SEGMENT_COUNT, _SEGMENT_SECONDS, _MAX_SEGMENT_LENGTH = 32, 0.75, 72_000
_MIN_SEGMENT_LEVEL = 1e-3
_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2
_MAX_FULL_OVERLAP_SECONDS = 16
"""A longer subsample has enough frames with less overlap."""
_MAX_ROUNDING_POWER = 1e-7
"""The largest fraction of the power that rounding leaves when a single source is cancelled."""
_MIN_DRY_MASS = 0.2
"""The feature weight in narrow peaks. Most dry mixtures have a third or more, and rooms under a tenth."""
_LOW_BAND_KHZ = 3.0
_MAX_WINDOW_ANALYSIS_SECONDS = 12
_MAX_CACHED_INPUTS = 3


class InputAnalysis:
    """The spectra, features and peaks of `subsample`, each computed on first use."""

    def __init__(self, subsample: Samples, sample_rate: int) -> None:
        peak = np.abs(subsample).max()
        self.is_silent = not peak
        self._subsample = subsample / (peak or 1)  # at any level, powers then stay within float32
        self._sample_rate = sample_rate
        self._cached_spectra: tuple[StftConfig, Complexes] | None = None

    def get_spectra(self, config: StftConfig) -> Complexes:
        """Return the subsample's STFT for `config`. The latest result is cached."""
        entry = self._cached_spectra
        if entry is None or entry[0] != config:
            overlap = OVERLAP if len(self._subsample) <= _MAX_FULL_OVERLAP_SECONDS * self._sample_rate else 2
            stft = Stft(config.fft_size, config.fft_size // overlap)
            entry = self._cached_spectra = config, stft.compute_spectra(self._subsample)
        return entry[1]

    @cached_property
    def single_source_reason(self) -> str | None:
        """Why the channels cannot distinguish sources, or None if they can."""
        left, right = self._subsample.T
        left_energy, right_energy, cross_energy = (
            float(np.einsum("i,i", *pair, dtype=np.float64))
            for pair in ((left, left), (right, right), (left, right))
        )
        total_energy = left_energy + right_energy
        floor = _MAX_ROUNDING_POWER * total_energy
        if self.is_silent:
            return "it is silent"
        if min(left_energy, right_energy) <= floor:
            return f"its {'left' if left_energy < right_energy else 'right'} channel is silent"
        if total_energy / 2 - cross_energy <= floor:
            return "its two channels are the same (dual mono)"
        if (left_energy * right_energy - cross_energy**2) / total_energy <= floor:
            return "its two channels differ only in gain"
        return None

    @cached_property
    def sparsest_window_ms(self) -> float:
        """The window that concentrates the energy in the fewest bins: long for sustained notes."""
        return min(_WINDOW_CHOICES_MS, key=self._measure_spread)

    def _measure_spread(self, window_ms: float) -> float:
        """Return the L1 norm of the STFT with `window_ms`, on a scale that is independent of it for noise."""
        fft_size = StftConfig.from_duration(window_ms, self._sample_rate).fft_size
        excerpt = self._subsample[: _MAX_WINDOW_ANALYSIS_SECONDS * self._sample_rate]
        magnitudes = np.abs(Stft(fft_size, fft_size // 2).compute_spectra(excerpt))
        return float(magnitudes.sum() / fft_size**0.5)

    @property
    def features(self) -> SpatialFeatures:
        return self._dry_features if self.is_dry else self._room_features

    @property
    def peaks(self) -> PeakSet:
        return self._dry_peaks if self.is_dry else self._room_peaks

    @cached_property
    def is_dry(self) -> bool:
        """Whether each source has a single direction, as `pairs` assumes."""
        if self.single_source_reason:
            return True
        narrow_peaks = self._dry_peaks.sources
        if not self._has_dry_mass(narrow_peaks):
            return False
        if len(narrow_peaks) == 1:  # a song may have one dry voice, with reverberation on everything else
            return len(self._room_peaks.sources) < 2
        # In a room, a sustained note makes a narrow peak at an arbitrary delay, but its onset does not.
        panned_peaks = [peak for peak in narrow_peaks if not peak.delay]
        if len(panned_peaks) > 1 and self._has_dry_mass(panned_peaks):
            return True
        onset_peaks = self._room_peaks.sources + self._room_peaks.rejected
        confirmed_peaks = [
            peak
            for peak in narrow_peaks
            if any(peak.measure_distance(other) < self._dry_peaks.merge_radius for other in onset_peaks)
        ]
        return len(confirmed_peaks) > 1 and self._has_dry_mass(confirmed_peaks)

    def _has_dry_mass(self, peaks: Sequence[Direction]) -> bool:
        """Return whether `peaks` hold enough of all features, or of the band that a codec does not blur."""
        return any(
            sum(features.compute_mass(peak, self._dry_peaks.width) for peak in peaks)
            > _MIN_DRY_MASS * features.weights.sum()
            for features in (self._dry_features, self._dry_features.select_below(_LOW_BAND_KHZ))
        )

    @cached_property
    def _dry_features(self) -> SpatialFeatures:
        config = StftConfig.from_duration(DEFAULT_WINDOW_MS, self._sample_rate)
        return extract_features(self.get_spectra(config), config.frequencies_khz)

    @cached_property
    def _dry_peaks(self) -> PeakSet:
        return find_dry_peaks(self._dry_features)

    @cached_property
    def _room_features(self) -> OnsetFeatures:
        segment_length = _get_segment_length(self._sample_rate)
        is_segmented = len(self._subsample) > (_SEGMENT_COUNT - 1) * segment_length
        return extract_onset_features(
            self._subsample, self._sample_rate, segment_length if is_segmented else len(self._subsample)
        )

    @cached_property
    def _room_peaks(self) -> PeakSet:
        return find_room_peaks(self._room_features)


_cache: OrderedDict[object, InputAnalysis] = OrderedDict()
_cache_lock = threading.Lock()


def analyze_input(source: Source, on_progress: Callable[[float], None]) -> InputAnalysis:
    """Return the analysis of `source`, from the cache if its file has not changed."""
    if (key := source.path and get_file_signature(source.path)) is None:
        return InputAnalysis(read_subsample(source, on_progress), source.sample_rate)
    with _cache_lock:
        analysis = _cache.pop(key, None)
    analysis = analysis or InputAnalysis(read_subsample(source, on_progress), source.sample_rate)
    with _cache_lock:
        _cache[key] = analysis
        while len(_cache) > _MAX_CACHED_INPUTS:
            _cache.popitem(last=False)
    return analysis


def _get_segment_length(sample_rate: int) -> int:
    return min(int(_SEGMENT_SECONDS * sample_rate) + 1, _MAX_SEGMENT_LENGTH)


def read_subsample(source: Source, on_progress: Callable[[float], None]) -> Samples:
    """Return all of a short `source`, or audible segments from throughout a long one, concatenated.

    Each join is a small click, but it has the same directions as the sources.
    """
    length = _get_segment_length(source.sample_rate)
    if source.frame_count <= _SEGMENT_COUNT * length:
        return source.read(0, source.frame_count)

    # Every prefix of this order is evenly distributed. A mostly silent DAW track is read in full.
    order = np.argsort(np.arange(-(-source.frame_count // length)) * _GOLDEN_RATIO_CONJUGATE % 1)
    heap: list[tuple[float, int, Samples]] = []
    for read_count, index in enumerate(order):
        segment = source.read(int(index) * length, length)
        heapq.heappush(heap, (float(np.abs(segment).mean(dtype=np.float64)), int(index), segment))
        if len(heap) > _SEGMENT_COUNT:
            heapq.heappop(heap)
        if len(heap) == _SEGMENT_COUNT and heap[0][0] >= _MIN_SEGMENT_LEVEL:
            break
        on_progress(read_count / len(order))
    return np.concatenate([segment for _, _, segment in sorted(heap, key=lambda entry: entry[1])])
