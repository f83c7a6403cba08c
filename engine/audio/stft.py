"""The short-time Fourier transform in float32, for a chunk, a whole array or a stream.

Samples have shape (..., samples, channels) and spectra (..., channels, frames, bins). Frame t is centred on
sample t * hop_length, the window is a periodic Hann, and the scale is that of `torch.stft`. An `Stft` is
stateless and its FFTs release the GIL, so threads can share one.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from unchoir.engine.audio.source import Samples

Spectra = NDArray[np.complex64]

_BATCH_SAMPLES = 1 << 16
"""Frames are transformed in batches of about this many samples, which fit in the L2 cache."""


class Stft:
    def __init__(self, fft_size: int, hop_length: int, window_size: int | None = None) -> None:
        """`hop_length` is at most half of `window_size`. A window shorter than `fft_size` is centred."""
        self.fft_size, self.hop_length, self.bin_count = fft_size, hop_length, fft_size // 2 + 1
        window_length = window_size or fft_size
        left_padding = (fft_size - window_length) // 2
        self.window = np.zeros(fft_size, np.float32)
        self.window[left_padding : left_padding + window_length] = np.hanning(window_length + 1)[:-1]
        # NumPy uses float32 (7x as fast) only with norm="forward". This factor cancels that scaling.
        self._analysis_window = self.window * np.float32(fft_size)
        self._hops_per_frame = -(-fft_size // hop_length)
        padded_power = np.pad(self.window**2, (0, self._hops_per_frame * hop_length - fft_size))
        self._window_power = padded_power.reshape(self._hops_per_frame, hop_length)
        overlapped_power = np.resize(self._window_power.sum(axis=0), fft_size)
        self._synthesis_window = (self.window / overlapped_power).astype(np.float32)
        self._batch_frames = max(16, _BATCH_SAMPLES // fft_size)

    def count_frames(self, sample_count: int) -> int:
        """Return the number of frames for `sample_count` samples.

        It equals that of `torch.stft`, except that a long hop adds frames so that no sample is covered only
        by a window's edge.
        """
        return (sample_count + max(0, self.hop_length - self.fft_size // 4)) // self.hop_length + 1

    def transform_frames(self, samples: Samples) -> Spectra:
        """Transform each complete frame of `samples`, unpadded: frame t starts at sample t * hop_length."""
        planar = np.ascontiguousarray(samples.swapaxes(-1, -2), np.float32)
        frame_count = max(0, (planar.shape[-1] - self.fft_size) // self.hop_length + 1)
        spectra = np.empty((*planar.shape[:-1], frame_count, self.bin_count), np.complex64)
        if frame_count:
            frames = sliding_window_view(planar, self.fft_size, axis=-1)[..., :: self.hop_length, :]
            for channel in np.ndindex(planar.shape[:-1]):
                for start_index in range(0, frame_count, self._batch_frames):
                    batch = (*channel, slice(start_index, start_index + self._batch_frames))
                    np.fft.rfft(frames[batch] * self._analysis_window, norm="forward", out=spectra[batch])
        return spectra

    def overlap_add(self, spectra: Spectra) -> Samples:
        """Invert `transform_frames`: return (frames - 1) * hop_length + fft_size samples for `spectra`.

        The result is a view of planar memory. Its first and last fft_size - hop_length samples lack the
        frames of adjacent chunks, so the caller must discard them or add those.
        """
        frame_count = spectra.shape[-2]
        planar = np.zeros(
            (*spectra.shape[:-2], frame_count + self._hops_per_frame - 1, self.hop_length), np.float32
        )
        for channel in np.ndindex(spectra.shape[:-2]):
            for start_index in range(0, frame_count, self._batch_frames):
                batch = spectra[channel][start_index : start_index + self._batch_frames]
                frames = np.fft.irfft(batch, self.fft_size)
                frames *= self._synthesis_window
                for hop_index in range(self._hops_per_frame):
                    segment = frames[:, hop_index * self.hop_length : (hop_index + 1) * self.hop_length]
                    row = start_index + hop_index
                    planar[channel][row : row + len(segment), : segment.shape[1]] += segment
        joined = planar.reshape(*spectra.shape[:-2], -1)
        return joined[..., : (frame_count - 1) * self.hop_length + self.fft_size].swapaxes(-1, -2)

    def compute_spectra(
        self, samples: Samples, pad_mode: Literal["constant", "reflect"] = "constant"
    ) -> Spectra:
        """Transform all of `samples`. A `pad_mode` of "reflect" matches the default of `torch.stft`."""
        left_padding, sample_count = self.fft_size // 2, samples.shape[-2]
        padded_length = (self.count_frames(sample_count) - 1) * self.hop_length + self.fft_size
        right_padding = max(0, padded_length - left_padding - sample_count)
        planar = samples.swapaxes(-1, -2)
        padded = np.pad(planar, [(0, 0)] * (planar.ndim - 1) + [(left_padding, right_padding)], pad_mode)
        return self.transform_frames(padded.swapaxes(-1, -2))

    def invert_spectra(self, spectra: Spectra, sample_count: int) -> Samples:
        """Invert `compute_spectra`: return `sample_count` samples for `spectra`."""
        return self._trim_and_normalize(self.overlap_add(spectra), 0, sample_count)

    def stream_spectra(self, blocks: Iterable[Samples]) -> Iterator[Spectra]:
        """Stream `compute_spectra` over `blocks` of shape (samples, channels), which may have any length."""
        buffer = None
        sample_count = emitted_count = 0
        for block in blocks:
            if buffer is None:
                buffer = np.zeros((block.shape[1], self.fft_size // 2), np.float32)
            buffer = np.concatenate([buffer, block.T], axis=1)
            sample_count += len(block)
            spectra = self.transform_frames(buffer.T)
            if frame_count := spectra.shape[-2]:
                buffer = buffer[:, frame_count * self.hop_length :]
                emitted_count += frame_count
                yield spectra
        if buffer is not None and (missing_count := self.count_frames(sample_count) - emitted_count):
            right_padding = (missing_count - 1) * self.hop_length + self.fft_size - buffer.shape[1]
            yield self.transform_frames(np.pad(buffer, ((0, 0), (0, right_padding))).T)

    def stream_samples(self, spectra_blocks: Iterable[Spectra], sample_count: int) -> Iterator[Samples]:
        """Invert `stream_spectra`: yield `sample_count` samples in total for `spectra_blocks`."""
        tail = None
        position = 0
        for spectra in spectra_blocks:
            samples = self.overlap_add(spectra)
            if tail is not None:
                samples[..., : tail.shape[-2], :] += tail
            complete_count = spectra.shape[-2] * self.hop_length
            tail = samples[..., complete_count:, :]
            block = self._trim_and_normalize(samples[..., :complete_count, :], position, sample_count)
            if block.size:
                yield block
            position += complete_count
        if tail is not None and (block := self._trim_and_normalize(tail, position, sample_count)).size:
            yield block

    def _trim_and_normalize(self, samples: Samples, position: int, sample_count: int) -> Samples:
        """Remove the padding from overlap-added `samples`, and compensate for missing frames at both ends.

        `position` is the index of their first sample, counted from the start of frame 0.
        """
        left_padding, frame_count = self.fft_size // 2, self.count_frames(sample_count)
        start_index = max(position, left_padding)
        stop_index = max(start_index, min(position + samples.shape[-2], left_padding + sample_count))
        samples = samples[..., start_index - position : stop_index - position, :]
        head_stop = min(stop_index, max(start_index, self.fft_size - self.hop_length))
        tail_start = max(head_stop, frame_count * self.hop_length)
        for edge_start, edge_stop in ((start_index, head_stop), (tail_start, stop_index)):
            if edge_start < edge_stop:
                hop_indices, hop_offsets = np.divmod(np.arange(edge_start, edge_stop), self.hop_length)
                frame_indices = hop_indices - np.arange(self._hops_per_frame)[:, None]
                power = self._window_power[:, hop_offsets]
                covered_power = (power * ((frame_indices >= 0) & (frame_indices < frame_count))).sum(axis=0)
                gain = power.sum(axis=0) / covered_power
                samples[..., edge_start - start_index : edge_stop - start_index, :] *= gain[:, None]
        return samples
