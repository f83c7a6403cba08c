"""Writing one stem, block by block."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from unchoir.engine.audio.libsndfile import can_read_last_frame, encode_file_name, open_sound
from unchoir.engine.audio.source import Samples
from unchoir.engine.audio.wav_header import WaveTags, build_header

FORMATS = {
    "wav": (".wav", 32),
    "wav24": (".wav", 24),
    "wav16": (".wav", 16),
    "flac": (".flac", 24),
    "flac16": (".flac", 16),
    "mp3": (".mp3", 32),
}
"""The extension and bit depth of each format. A bit depth of 32 means floats."""

_FLAC_WRITE_ERROR = "the FLAC encoder could not write; is the disk full?"


@dataclass(frozen=True)
class AudioLayout:
    """The format and length of an audio file to write."""

    sample_rate: int
    channel_count: int
    frame_count: int
    tags: WaveTags


class Writer(ABC):
    """Writes samples of `layout` at `bit_depth`. All failures raise OSError."""

    def __init__(self, layout: AudioLayout, bit_depth: int = 32) -> None:
        self.layout, self.bit_depth = layout, bit_depth
        self.frame_count = 0
        self.clipped_count = 0
        """The number of samples outside the range of the format."""
        self.warnings: list[str] = []
        """What the format loses of `layout`, one line each."""

    @property
    def is_complete(self) -> bool:
        return self.frame_count >= self.layout.frame_count

    def describe_clipping(self) -> str:
        """Return a clause that says what happened to the `clipped_count` samples."""
        return f"{self.bit_depth} bits clip {self.clipped_count} of its samples"

    def write(self, samples: Samples) -> Samples:
        """Write `samples`, and return them rounded and clipped, so that another stem can absorb the error."""
        samples = _interleave(samples.astype(np.float32, copy=False))
        self.frame_count += len(samples)
        if self.bit_depth == 32:
            self._store_values(samples)
            return samples
        scale = np.float32(2 ** (self.bit_depth - 1))
        rounded = np.rint(samples * scale)
        quantized = np.clip(rounded, -scale, scale - 1)
        self.clipped_count += int(np.count_nonzero(quantized != rounded))
        self._store_values(quantized)
        return np.asarray(quantized / scale, np.float32)

    @abstractmethod
    def _store_values(self, values: Samples) -> None:
        """Store `values`, which are floats at 32 bits and integer sample values otherwise."""

    @abstractmethod
    def close(self) -> None:
        """Raise OSError unless all samples were stored. A complete file is flushed to disk."""


def open_writer(
    path: Path, format_name: str, layout: AudioLayout, text_tags: Mapping[str, str] = {}
) -> Writer:
    """Create the file `path` with `layout`, in the format `format_name` of `FORMATS`.

    Only MP3 stores `text_tags`, whose keys are FFmpeg's, such as `title`.
    """
    extension, bit_depth = FORMATS[format_name]
    if extension == ".mp3":
        from unchoir.engine.audio.mp3 import Mp3Writer  # imports PyAV, which is slow

        return Mp3Writer(path, layout, text_tags)
    return (_FlacWriter if extension == ".flac" else _WaveWriter)(path, bit_depth, layout)


def flush_file(path: Path) -> None:
    """Write the closed file `path` to disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


class ArrayWriter(Writer):
    """Collects the audio of `layout` in the array `samples`."""

    def __init__(self, layout: AudioLayout) -> None:
        super().__init__(layout)
        self.samples = np.empty((layout.frame_count, layout.channel_count), np.float32)

    def _store_values(self, values: Samples) -> None:
        self.samples[self.frame_count - len(values) : self.frame_count] = values

    def close(self) -> None:
        """Do nothing, since an array has no resource to release."""


class _WaveWriter(Writer):
    """Writes floats directly from their array, which libsndfile would first scan and copy."""

    def __init__(self, path: Path, bit_depth: int, layout: AudioLayout) -> None:
        super().__init__(layout, bit_depth)
        self._file = path.open("xb")
        self._file.write(
            build_header(layout.sample_rate, layout.channel_count, layout.frame_count, bit_depth, layout.tags)
        )

    def _store_values(self, values: Samples) -> None:
        if self.bit_depth == 24:
            sample_bytes = values.astype("<i4").view(np.uint8).reshape(-1, 4)
            self._file.write(_interleave(sample_bytes[:, :3]).data)
        else:
            self._file.write(values.astype("<f4" if self.bit_depth == 32 else "<i2", copy=False).data)

    def close(self) -> None:
        with self._file:
            self._file.write(bytes(self._file.tell() % 2))
            if self.is_complete:  # a cancelled job does not wait for the disk
                self._file.flush()
                os.fsync(self._file.fileno())


class _FlacWriter(Writer):
    def __init__(self, path: Path, bit_depth: int, layout: AudioLayout) -> None:
        super().__init__(layout, bit_depth)
        self._path = path
        if layout.tags.time_reference:
            self.warnings.append("FLAC stems cannot carry the input's BWF time stamp; WAV stems do")
        try:
            self._sound = soundfile.SoundFile(
                encode_file_name(path),
                "w",
                layout.sample_rate,
                layout.channel_count,
                f"PCM_{bit_depth}",
                format="FLAC",
            )
        except soundfile.LibsndfileError:
            raise OSError(
                errno.EINVAL,
                f"FLAC cannot hold {layout.channel_count} channels at {layout.sample_rate} Hz; use WAV",
            ) from None

    def _store_values(self, values: Samples) -> None:
        try:
            self._sound.write(values.astype(np.int32) << (32 - self.bit_depth))
        except soundfile.LibsndfileError, AssertionError:  # soundfile asserts on a partial write
            raise OSError(errno.EIO, _FLAC_WRITE_ERROR) from None

    def close(self) -> None:
        try:
            self._sound.close()
        except soundfile.LibsndfileError:
            raise OSError(errno.EIO, _FLAC_WRITE_ERROR) from None
        if not (self.frame_count and self.is_complete):
            return
        # libsndfile ignores a failure of the encoder's last write, so the end of the file is read back.
        with ExitStack() as stack:
            sound = open_sound(self._path, stack)
            if sound is None or sound.frames != self.frame_count or not can_read_last_frame(sound):
                raise OSError(errno.EIO, _FLAC_WRITE_ERROR)
        flush_file(self._path)


def _interleave[Scalar: np.generic](samples: NDArray[Scalar]) -> NDArray[Scalar]:
    """Return `samples` in C order. A copy per channel is several times as fast as NumPy's transposition."""
    if samples.flags.c_contiguous:
        return samples
    result = np.empty(samples.shape, samples.dtype)
    for channel in range(samples.shape[1]):
        result[:, channel] = samples[:, channel]
    return result
