"""The input of every method: random-access audio of known length, from a file or from memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.wav_header import WaveTags
from unchoir.engine.errors import UnchoirError

Samples = NDArray[np.float32]
"""Audio of shape (frames, channels)."""

BLOCK_FRAMES = 1 << 17
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE, MAX_CHANNEL_COUNT = 1000, 768_000, 64
_MAX_MAGNITUDE = 2.0**31
"""The range of unscaled 32-bit integers. Larger samples are corrupt, and would overflow power spectra."""


class Source(ABC):
    name: str
    """The name used in messages."""
    path: Path | None
    sample_rate: int
    channel_count: int
    frame_count: int
    tags: WaveTags = WaveTags()

    @cached_property
    def warnings(self) -> list[str]:
        """Defects of the input that were repaired, one line each. Complete once the source has been read."""
        return []

    @property
    def duration_seconds(self) -> float:
        return self.frame_count / self.sample_rate

    @abstractmethod
    def read(self, start_frame: int, frame_count: int) -> Samples:
        """Return `frame_count` frames from `start_frame`, or fewer at the end. Thread-safe."""

    def read_blocks(self, block_frames: int = BLOCK_FRAMES, span: range | None = None) -> Iterator[Samples]:
        """Yield the frames in `span` (default: all) in blocks of `block_frames`."""
        span = range(self.frame_count) if span is None else span
        for start_frame in span[::block_frames]:
            yield self.read(start_frame, min(block_frames, span.stop - start_frame))


class ArraySource(Source):
    """A source for `samples` in memory, at `sample_rate`."""

    def __init__(self, samples: Samples, sample_rate: int, name: str = "the audio") -> None:
        self._samples = samples
        self.name, self.path, self.sample_rate = name, None, sample_rate
        self.frame_count, self.channel_count = samples.shape

    def read(self, start_frame: int, frame_count: int) -> Samples:
        return self._samples[start_frame : start_frame + frame_count]


def check_layout(source: Source) -> None:
    """Raise `UnchoirError` if `source` is empty, or its sample rate or channel count is unsupported."""
    if not source.frame_count:
        raise UnchoirError(f"{source.name}: it holds no samples")
    if not MIN_SAMPLE_RATE <= source.sample_rate <= MAX_SAMPLE_RATE:
        limits = f"{MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
        raise UnchoirError(f"{source.name}: its sample rate of {source.sample_rate} Hz is outside {limits}")
    if not 1 <= source.channel_count <= MAX_CHANNEL_COUNT:
        raise UnchoirError(
            f"{source.name}: it has {source.channel_count} channels; the limit is {MAX_CHANNEL_COUNT}"
        )


def check_samples(source: Source, samples: Samples, start_frame: int) -> None:
    """Raise `UnchoirError` if `samples`, read from `source` at `start_frame`, hold an invalid value."""
    if not -_MAX_MAGNITUDE <= samples.min() <= samples.max() <= _MAX_MAGNITUDE:
        frame_index = int((np.abs(samples) <= _MAX_MAGNITUDE).all(axis=1).argmin())
        problem = (
            "out of range (above 2**31)" if np.isfinite(samples[frame_index]).all() else "NaN or infinite"
        )
        time = (start_frame + frame_index) / source.sample_rate
        raise UnchoirError(f"{source.name}: the sample at {time:.3f} s is {problem}")
