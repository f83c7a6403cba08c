"""Decodes audio for display: peak envelopes, and short excerpts with their spectrograms."""

from dataclasses import dataclass
from pathlib import Path
from threading import Event

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.errors import Cancelled

_COLUMN_COUNT, _BAND_COUNT = 320, 64
_SPECTRUM_COUNT = _COLUMN_COUNT // 2
_SNIPPET_SECONDS = 0.125
_MIN_HZ, _MAX_HZ = 60, 12_000
_RANGE_DB = 60
_PEAKS_PER_SECOND = 100


@dataclass(frozen=True, eq=False)
class Track:
    """A few seconds of a stem or of the mix. Levels range from 0 to 1, which is the maximum of the mix."""

    name: str
    samples: Samples
    peaks: NDArray[np.float32]
    spectrogram: NDArray[np.float32]
    """Shape (bands, times), with logarithmic frequency and level."""


@dataclass(frozen=True, eq=False)
class PeakEnvelope:
    """The normalized peaks of a whole input."""

    peaks: NDArray[np.float32]
    duration_seconds: float

    def slice_peaks(self, start: float, end: float) -> NDArray[np.float32]:
        """Return the peaks from `start` to `end`, in seconds. They are zero outside the input."""
        start_index, stop_index = (round(t / self.duration_seconds * len(self.peaks)) for t in (start, end))
        indices = np.arange(start_index, max(stop_index, start_index + 1))
        return self.peaks.take(indices, mode="clip") * ((indices >= 0) & (indices < len(self.peaks)))


class Excerpt:
    """A few seconds of the input. Its maxima normalize the levels of its stems."""

    def __init__(self, samples: Samples, sample_rate: int, start: float, end: float | None = None) -> None:
        """`samples` begin at `start` seconds. Pass `end` if they are snippets of a longer span."""
        self.sample_rate, self.start = sample_rate, start
        self.end = start + len(samples) / sample_rate if end is None else end
        self._max_peak = np.abs(samples).max() or 1
        self._max_magnitude = _compute_magnitudes(samples, sample_rate).max() or 1
        self.mix = self.make_track("mix", samples)

    def make_track(self, name: str, samples: Samples) -> Track:
        """Return the track `name` for `samples`, which are a stem of this excerpt."""
        peaks = _compute_peaks(samples, max(1, len(samples) // _COLUMN_COUNT)) / self._max_peak
        decibels = 20 * np.log10(_compute_magnitudes(samples, self.sample_rate) / self._max_magnitude + 1e-9)
        return Track(name, samples, peaks, (1 + decibels / _RANGE_DB).clip(0, 1))

    def read_track(self, name: str, path: Path) -> Track:
        """Decode the stem file at `path` as the track `name`."""
        with open_audio(path) as source:
            return self.make_track(name, source.read(0, source.frame_count))


def read_excerpt(path: Path, start: float, duration_seconds: float) -> Excerpt:
    """Decode up to `duration_seconds` of the file at `path`, from `start` seconds."""
    with open_audio(path, use_cache=True) as source:
        start_index = round(min(start * source.sample_rate, source.frame_count))
        stop_index = round(min(start_index + duration_seconds * source.sample_rate, source.frame_count))
        return Excerpt(source.read(start_index, stop_index - start_index), source.sample_rate, start)


def read_snippets(source: Source, span: range) -> Samples:
    """Return evenly spaced snippets of the frames `span` of `source`, joined: one per spectrogram column.

    Their total length is bounded, and a shorter `span` is returned whole.
    """
    frame_count = round(_SNIPPET_SECONDS * source.sample_rate)
    if len(span) <= frame_count * _SPECTRUM_COUNT:
        return source.read(span.start, len(span))
    start_frames = np.linspace(span.start, span.stop - frame_count, _SPECTRUM_COUNT, dtype=int)
    return np.concatenate([source.read(start_frame, frame_count) for start_frame in start_frames.tolist()])


def read_envelope(path: Path, cancel: Event) -> PeakEnvelope:
    """Decode the whole file at `path` into its peak envelope. Raises `Cancelled` once `cancel` is set."""

    def raise_if_cancelled() -> None:
        if cancel.is_set():
            raise Cancelled

    with open_audio(path, raise_if_cancelled, use_cache=True) as source:
        hop_length, block_peaks = max(1, source.sample_rate // _PEAKS_PER_SECOND), []
        for block in source.read_blocks(hop_length * 512):
            raise_if_cancelled()
            block_peaks.append(_compute_peaks(block, hop_length))
        peaks = np.concatenate(block_peaks)
        return PeakEnvelope(peaks / (peaks.max() or 1), source.duration_seconds)


def _compute_peaks(samples: Samples, hop_length: int) -> NDArray[np.float32]:
    magnitudes = np.abs(samples).reshape(-1)
    return np.maximum.reduceat(magnitudes, np.arange(0, len(magnitudes), hop_length * samples.shape[1]))


def _compute_magnitudes(samples: Samples, sample_rate: int) -> NDArray[np.float32]:
    fft_size = 1 << max(6, (sample_rate // 24).bit_length())
    # Use the loudest channel: a sum would cancel a source whose polarity is inverted.
    channel = np.abs(samples[::61]).sum(axis=0).argmax()
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples[:, channel], fft_size // 2), fft_size)
    frames = frames[((np.arange(_SPECTRUM_COUNT) + 0.5) * len(frames) / _SPECTRUM_COUNT).astype(int)]
    spectra = np.abs(np.fft.rfft(frames * np.hanning(fft_size).astype(np.float32), norm="forward"))
    edges_hz = np.geomspace(min(_MIN_HZ, sample_rate / 8), min(_MAX_HZ, sample_rate / 2), _BAND_COUNT + 1)
    edges = (edges_hz * fft_size / sample_rate).astype(int)
    return np.asarray(np.maximum.reduceat(spectra[:, : edges[-1] + 1], edges[:-1], axis=1).T, np.float32)
