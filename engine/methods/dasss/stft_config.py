"""Converts a window length in milliseconds to an efficient STFT size at any sample rate."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unchoir.engine.audio.stft import Stft
from unchoir.engine.methods.spatial.jit import Complexes, Reals

OVERLAP = 3
"""The smallest overlap factor at which squared Hann windows sum to a constant."""

_FAST_FFT_SIZES = np.array([odd << exponent for odd in (3, 9, 15, 27, 45, 75) for exponent in range(2, 20)])


@dataclass(frozen=True)
class StftConfig:
    sample_rate: int
    fft_size: int

    @classmethod
    def from_duration(cls, window_ms: float, sample_rate: int) -> StftConfig:
        """Return the configuration with the fast FFT size nearest to `window_ms` at `sample_rate`."""
        log_distances = np.abs(np.log(_FAST_FFT_SIZES / (window_ms * sample_rate / 1000)))
        return cls(sample_rate, int(_FAST_FFT_SIZES[log_distances.argmin()]))

    @property
    def window_ms(self) -> float:
        return 1000 * self.fft_size / self.sample_rate

    @cached_property
    def stft(self) -> Stft:
        return Stft(self.fft_size, self.fft_size // OVERLAP)

    @cached_property
    def frequencies_khz(self) -> Reals:
        return np.fft.rfftfreq(self.fft_size, 1000 / self.sample_rate).astype(np.float32)

    @property
    def batch_frame_count(self) -> int:
        """Frames per batch: enough to amortize a call, and few enough to fit the CPU cache."""
        return min(max(220_000 // len(self.frequencies_khz), 40), 1000)

    def split_batches(self, spectra: Complexes) -> Iterator[Complexes]:
        """Yield contiguous batches of the frames of `spectra`."""
        for start in range(0, spectra.shape[1], self.batch_frame_count):
            yield np.ascontiguousarray(spectra[:, start : start + self.batch_frame_count])
