"""Divides a recording into the windows that the network runs on, and joins the resulting audio.

Each window is read, resampled and synthesized independently, on a grid that starts at the recording's first
sample. An excerpt therefore equals that part of the whole result bit for bit, and can share its cache.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.resample import get_resampled_length, resample
from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.audio.stft import Spectra, Stft
from unchoir.engine.guides.conditioning import FrameConditioning
from unchoir.engine.inference.metadata import PitchFirstMetadata

_CONTEXT_FRAMES = 32
"""Frames at each end of a window that are input to the network, and whose results are discarded."""
_OVERSAMPLING = 2
"""Audio is masked at this multiple of the network's sample rate; the mask's top bin is extended upwards."""
_FILTER_RADIUS = 256
"""An upper bound for half the length of the resampling filter, in samples at the lower rate."""
_MIN_CHANNEL_CORRELATION = -0.3
"""A channel with a lower correlation with the loudest one is assumed to have inverted polarity."""


@dataclass(frozen=True)
class Window:
    grid: WindowGrid
    span: slice
    """The frames of the recording for which this window gives results."""

    @property
    def input_frames(self) -> range:
        """`span` and its context, which may extend past the ends of the recording."""
        return range(self.span.start - _CONTEXT_FRAMES, self.span.stop + _CONTEXT_FRAMES)

    @property
    def output_frames(self) -> slice:
        """`span` as indices in `spectra`."""
        return slice(_CONTEXT_FRAMES, len(self.input_frames) - _CONTEXT_FRAMES)

    @cached_property
    def spectra(self) -> Spectra:
        """(channels, `input_frames`, bins)."""
        return self.grid.read_spectra(self.input_frames)

    @cached_property
    def downmix(self) -> Spectra:
        """(`input_frames`, the network's bins)."""
        return _downmix_spectra(self.spectra[..., : self.spectra.shape[2] // _OVERSAMPLING + 1])

    def slice_guide(self, guide: FrameConditioning) -> FrameConditioning:
        """Return `guide` at `input_frames`. Its ends extend past those of the recording."""
        frames = np.clip(self.input_frames, 0, len(guide.notes) - 1)
        return FrameConditioning(guide.phonemes[frames], guide.notes[frames])


class WindowGrid:
    """The `windows` of `source` for the model of `metadata`, each with up to `window_frame_count` results."""

    def __init__(self, source: Source, metadata: PitchFirstMetadata, window_frame_count: int) -> None:
        self.source = source
        self.frame_rate = metadata.sample_rate / metadata.hop_length
        self._stft_rate = metadata.sample_rate * _OVERSAMPLING
        self._stft = Stft(metadata.window_length * _OVERSAMPLING, metadata.hop_length * _OVERSAMPLING)
        self._length = get_resampled_length(source.frame_count, source.sample_rate, self._stft_rate)
        self.frame_count = self._stft.count_frames(self._length)
        self._spans = [
            slice(start, min(start + window_frame_count, self.frame_count))
            for start in range(0, self.frame_count, window_frame_count)
        ]
        # Samples at the two rates coincide once in each period, so resampling starts at a multiple of it.
        self._period = self._stft_rate // math.gcd(self._stft_rate, source.sample_rate)
        lower_rate = min(source.sample_rate, self._stft_rate)
        self._filter_radius = get_resampled_length(_FILTER_RADIUS, lower_rate, self._stft_rate)

    def find_spans(self, excerpt: range | None = None) -> list[slice]:
        """Return the `span` of each window that contributes to the samples in `excerpt` (default: all)."""
        return [
            span
            for span in self._spans
            if excerpt is None or intersect_ranges(self._get_source_range(span), excerpt)
        ]

    def read_spectra(self, frames: range) -> Spectra:
        """Return the STFT of the source at `frames`. It is zero outside the recording."""
        valid, hop_length = intersect_ranges(frames, range(self.frame_count)), self._stft.hop_length
        start = valid.start * hop_length - self._stft.fft_size // 2
        needed = range(start, start + (len(valid) - 1) * hop_length + self._stft.fft_size)
        offset, source_offset = self._align_position(start - self._filter_radius)
        source_stop = self._convert_position(needed.stop + self._filter_radius)
        first_sample = max(0, source_offset)
        samples = self.source.read(first_sample, source_stop - first_sample)
        samples = _crop_samples(samples, first_sample, range(source_offset, source_stop))
        samples = resample(samples, self.source.sample_rate, self._stft_rate)[: self._length - offset]
        samples[: max(0, -offset)] = 0
        spectra = self._stft.transform_frames(_crop_samples(samples, offset, needed))
        if valid == frames:
            return spectra
        return np.pad(spectra, ((0, 0), (valid.start - frames.start, frames.stop - valid.stop), (0, 0)))

    def synthesize_audio(self, span: slice, spectra: Spectra) -> tuple[range, Samples]:
        """Return a range of source samples, and the audio in it of `spectra`, the frames in `span`."""
        # The inverse STFT compensates for missing frames at its ends, which is right only at the recording's.
        hop_length = self._stft.hop_length
        radius = -(-self._stft.fft_size // hop_length)
        start, stop = max(0, span.start - radius), min(self.frame_count, span.stop + radius)
        spectra = np.pad(spectra, ((0, 0), (span.start - start, stop - span.stop), (0, 0)))
        end_position = self._length if stop == self.frame_count else (stop - 1) * hop_length
        samples = self._stft.invert_spectra(spectra, end_position - start * hop_length)
        offset, source_offset = self._align_position(start * hop_length - self._filter_radius)
        samples = _crop_samples(
            samples, start * hop_length, range(offset, end_position + self._filter_radius)
        )
        samples = resample(samples, self._stft_rate, self.source.sample_rate)
        source_range = self._get_source_range(span)
        return source_range, _crop_samples(samples, source_offset, source_range)

    def _get_source_range(self, span: slice) -> range:
        radius, hop_length = self._stft.fft_size // 2 + self._filter_radius, self._stft.hop_length
        start, stop = span.start * hop_length - radius, span.stop * hop_length + radius
        return range(self._convert_position(start), self._convert_position(stop))

    def _convert_position(self, position: int) -> int:
        """Convert the sample index `position` from the STFT's rate to the source's."""
        return get_resampled_length(position, self._stft_rate, self.source.sample_rate)

    def _align_position(self, position: int) -> tuple[int, int]:
        """Return the last multiple of the period up to `position`, at the STFT's rate and the source's."""
        position -= position % self._period
        return position, self._convert_position(position)


def join_audio(chunks: Iterable[tuple[range, Samples]], excerpt: range) -> Iterator[Samples]:
    """Overlap-add `chunks`, the results of `synthesize_audio` in order, and yield the part in `excerpt`."""
    position, buffered = excerpt.start, None
    for source_range, samples in chunks:
        start = max(position, source_range.start)
        samples = samples[start - source_range.start : excerpt.stop - source_range.start]
        if buffered is not None:
            yield buffered[: start - position]
            overlap = buffered[start - position :]
            samples[: len(overlap)] += overlap
        position, buffered = start, samples
    if buffered is not None:
        yield buffered


def intersect_ranges(first: range | slice, second: range | slice) -> range:
    """Return the indices that are in both `first` and `second`."""
    return range(max(first.start, second.start), min(first.stop, second.stop))


def _crop_samples(samples: Samples, offset: int, requested: range) -> Samples:
    """Return the `requested` part of a signal that is `samples` from index `offset`, and zero elsewhere."""
    result = np.zeros((len(requested), samples.shape[1]), np.float32)
    if overlap := intersect_ranges(requested, range(offset, offset + len(samples))):
        start, stop = overlap.start, overlap.stop
        result[start - requested.start : stop - requested.start] = samples[start - offset : stop - offset]
    return result


def _downmix_spectra(spectra: Spectra) -> Spectra:
    """Reduce (channels, frames, bins) to (frames, bins) with a peak near 1, without phase cancellation."""
    peak = max(spectra.real.max(), -spectra.real.min(), np.float32(1e-30))
    spectra = spectra * (1 / peak)
    if len(spectra) == 1:
        return np.ascontiguousarray(spectra[0])
    power = _compute_power(spectra)
    energy = power.sum((1, 2))
    loudest = energy.argmax()
    downmix = spectra[loudest].copy()
    for index, channel in enumerate(spectra):
        if index != loudest:
            threshold = _MIN_CHANNEL_CORRELATION * np.sqrt(energy[index] * energy[loudest])
            is_inverted = np.vdot(channel, spectra[loudest]).real < threshold
            (np.subtract if is_inverted else np.add)(downmix, channel, out=downmix)
    # A single out-of-phase voice would still cancel, so each bin is raised to the magnitude of the channels'
    # difference. The centre stays 3 dB above the sides, as in a plain sum.
    sum_power = _compute_power(downmix)
    magnitude = np.sqrt(np.maximum(2 * power.sum(0) - sum_power, sum_power))
    downmix += spectra[loudest] * ((magnitude - np.sqrt(sum_power)) / (np.sqrt(power[loudest]) + 1e-20))
    # The two terms differ in phase, so their sum is rescaled to the intended magnitude.
    downmix *= magnitude / (np.sqrt(_compute_power(downmix)) + 1e-20)
    return np.asarray(downmix)


def _compute_power(spectra: Spectra) -> NDArray[np.float32]:
    return np.asarray(np.square(spectra.real) + np.square(spectra.imag))
