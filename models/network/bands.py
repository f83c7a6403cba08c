"""The frequency bands of BS- and Mel-Band RoFormers."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

Bands = tuple[tuple[int, int], ...]
"""The first bin of each band, and the bin after its last."""

# Slaney's mel scale is linear up to 1 kHz, which is 15 mel, and logarithmic from there.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


def make_disjoint_bands(widths: Sequence[int]) -> Bands:
    """Return adjacent bands of `widths` bins, from bin 0."""
    return tuple(pairwise(accumulate(widths, initial=0)))


DISJOINT_BANDS = make_disjoint_bands([2] * 24 + [4] * 12 + [12] * 8 + [24] * 8 + [48] * 8 + [128, 129])
"""The 62 default bands, for an FFT size of 2048."""


def make_mel_bands(band_count: int, sample_rate: int, fft_size: int) -> Bands:
    """Return the bins of each of `band_count` mel filters. The outer two extend to the spectrum's ends."""
    max_mel = _KNEE_MEL + np.log(sample_rate / 2 / _KNEE_HZ) / _LOG_STEP
    mels = np.linspace(0, max_mel, band_count + 2)
    linear, logarithmic = mels * (_KNEE_HZ / _KNEE_MEL), _KNEE_HZ * np.exp((mels - _KNEE_MEL) * _LOG_STEP)
    corner_frequencies = np.where(mels < _KNEE_MEL, linear, logarithmic)
    frequencies = np.fft.rfftfreq(fft_size, 1 / sample_rate)
    starts = np.searchsorted(frequencies, corner_frequencies[:-2], "right")
    stops = np.searchsorted(frequencies, corner_frequencies[2:], "left")
    starts[0], stops[-1] = 0, len(frequencies)
    return tuple(zip(starts.tolist(), stops.tolist(), strict=True))
