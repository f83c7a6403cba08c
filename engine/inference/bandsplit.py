"""Runs a BS- or Mel-Band RoFormer on audio of any length, sample rate and channel count."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.resample import resample_blocks
from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.audio.stft import Stft
from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.phoneme_inventory import UNKNOWN
from unchoir.engine.inference.chunking import process_overlapping_chunks
from unchoir.engine.inference.metadata import BandSplitMetadata
from unchoir.engine.inference.onnx_session import Model
from unchoir.engine.jobs.request import Request

type LabelFunction = Callable[[NDArray[np.float64]], NDArray[np.int64]]
"""Maps times, in seconds from the start of the blocks, to indices in the phoneme inventory."""

_SILENCE_DB = -70
"""Relative to the input's peak, so that a quiet recording is still separated. 16-bit dither is under it."""


def measure_silence_level(source: Source, span: range, raise_if_cancelled: Callable[[], None]) -> float:
    """Return the magnitude up to which a sample in `span` of `source` counts as silent."""
    peak = 0.0
    for block in source.read_blocks(span=span):
        raise_if_cancelled()
        peak = max(peak, float(np.abs(block).max(initial=0)))
    return peak * math.pow(10, _SILENCE_DB / 20)


class BandSplitRunner:
    def __init__(
        self,
        model: Model,
        get_labels: LabelFunction = lambda times: np.full(len(times), UNKNOWN, np.int64),
        raise_if_cancelled: Callable[[], None] = lambda: None,
        silence_level: float = 0.0,
    ) -> None:
        """`get_labels` is called only if `model` has FiLM layers. `raise_if_cancelled` is polled in a run.

        The model is not run on a chunk whose peak is at most `silence_level`, and its outputs are zero there.
        """
        if not isinstance(metadata := model.metadata, BandSplitMetadata):
            raise UnchoirError(f"{model.path.stem} is a model for `unchoir lead --model`, and makes no stems")
        self.model, self._metadata = model, metadata
        self._get_labels, self._raise_if_cancelled = get_labels, raise_if_cancelled
        self._silence_level = silence_level
        self._output_count = len(metadata.stems) - 1
        self._stft = Stft(metadata.fft_size, metadata.hop_length, metadata.window_length)

    def separate_blocks(
        self, blocks: Iterable[Samples], sample_rate: int, frame_count: int, overlap: float = Request.overlap
    ) -> Iterator[list[Samples]]:
        """Yield each stem but the last. Like `blocks`, each has `frame_count` frames at `sample_rate`."""
        model_rate, chunk_length = self._metadata.sample_rate, self._metadata.chunk_length
        inputs = resample_blocks(blocks, sample_rate, model_rate)
        outputs = process_overlapping_chunks(
            inputs, self._separate_chunk, chunk_length, int(chunk_length / overlap)
        )
        for block in resample_blocks(outputs, model_rate, sample_rate, frame_count):
            yield np.hsplit(block, self._output_count)

    def _separate_chunk(self, chunk: Samples, offset: int) -> Samples:
        """Return the stems of `chunk`, which starts at frame `offset`, as (frames, stems * channels).

        A mono model processes each channel alone. A stereo model takes pairs, and duplicates an odd channel.
        """
        (frame_count, channel_count), group_size = chunk.shape, self._metadata.channel_count
        stems = np.zeros((self._output_count, frame_count, channel_count), np.float32)
        for first_channel in range(0, channel_count, group_size):
            group = slice(first_channel, first_channel + group_size)
            audio = chunk[:, group]
            if np.abs(audio).max() > self._silence_level:
                result = self._apply_masks(np.broadcast_to(audio, (frame_count, group_size)), offset)
                stems[..., group] = result if audio.shape[1] > 1 else result.mean(-1, keepdims=True)
        return np.hstack(tuple(stems))

    def _apply_masks(self, audio: Samples, offset: int) -> Samples:
        spectra = self._stft.compute_spectra(audio, "reflect")
        frames = np.ascontiguousarray(spectra.transpose(1, 2, 0))
        inputs: dict[str, NDArray[np.generic]] = {"spectrum": frames[None, ..., None].view(np.float32)}
        if self._metadata.label_count:
            times = (offset + self._metadata.hop_length * np.arange(len(frames))) / self._metadata.sample_rate
            inputs["labels"] = self._get_labels(times)[None]
        masks = self.model.run(inputs, self._raise_if_cancelled)["masks"].view(np.complex64)[0, ..., 0]
        if not np.isfinite(masks).all():
            raise UnchoirError(f"{self.model.path}: the model's output contains NaN or infinite values")
        return self._stft.invert_spectra(masks.transpose(0, 3, 1, 2) * spectra, len(audio))
