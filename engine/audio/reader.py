"""Opening an audio file as a `Source`."""

import errno
import stat
import tempfile
import threading
import weakref
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
import soundfile

from unchoir.engine.audio.libsndfile import SoundFile, open_sound
from unchoir.engine.audio.probe import probe_file
from unchoir.engine.audio.segments import Segment
from unchoir.engine.audio.source import Samples, Source, check_layout, check_samples
from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import get_file_signature

_MAX_CACHED_SAMPLE_COUNT = 1 << 29
"""A temporary file of 2 GiB, which holds 93 minutes of 48 kHz stereo."""
_CHECKSUM_BLOCK_COUNT, _CHECKSUM_BLOCK_BYTES = 32, 4096
_MIN_MPEG1_SAMPLE_RATE, _MPEG1_PRE_ROLL_FRAMES = 32_000, 12 * 1152
"""The bit reservoir of MPEG-1 spans up to nine packets, which libsndfile does not decode after a seek."""

_cache_entry: tuple[object, Source] | None = None


@contextmanager
def open_audio(
    path: Path | str, raise_if_cancelled: Callable[[], None] = lambda: None, *, use_cache: bool = False
) -> Iterator[Source]:
    """Open `path` as a source. Decoding calls `raise_if_cancelled` periodically.

    With `use_cache`, decoded audio is cached until the next such file, so that previews do not decode it
    again.
    """
    global _cache_entry
    path = Path(path)
    cache_key = path, get_file_signature(path)
    if (entry := _cache_entry) and entry[0] == cache_key:
        yield entry[1]
        return
    with ExitStack() as stack, ExitStack() as temporary_stack:
        try:
            source = _open_source(path, stack, temporary_stack, raise_if_cancelled)
        except OSError as error:
            raise UnchoirError(f"{path}: {error.strerror}") from None
        check_layout(source)
        if (
            use_cache
            and isinstance(source, _DecodedSource)
            and source.frame_count * source.channel_count <= _MAX_CACHED_SAMPLE_COUNT
        ):
            weakref.finalize(source, temporary_stack.pop_all().close)
            _cache_entry = cache_key, source
        yield source


@contextmanager
def open_stem(path: Path) -> Iterator[Source]:
    """Open the stem at `path`. An MP3 is decoded on demand, since unchoir wrote its exact length."""
    with ExitStack() as stack:
        sound = open_sound(path, stack) if path.suffix == ".mp3" else None
        if sound is not None and sound.samplerate >= _MIN_MPEG1_SAMPLE_RATE:
            yield _SoundSource(path, _ChangeDetector(path), sound, _MPEG1_PRE_ROLL_FRAMES)
        else:
            yield stack.enter_context(open_audio(path))


def _open_source(
    path: Path, stack: ExitStack, temporary_stack: ExitStack, raise_if_cancelled: Callable[[], None]
) -> Source:
    status = path.stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise UnchoirError(f"{path}: it is a pipe or a device; save the audio as a file first")
    file = stack.enter_context(path.open("rb"))
    if not status.st_size:
        raise UnchoirError(f"{path}: the file is empty")
    detector = _ChangeDetector(path)
    source: Source
    try:
        probe = probe_file(path, file, stack)
        if probe.sound is None:
            output = temporary_stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            source = _decode_to_source(path, detector, file, probe.segments, output, raise_if_cancelled)
        else:
            source = _SoundSource(path, detector, probe.sound)
    finally:
        detector.raise_if_changed()
    source.tags = replace(probe.tags, channel_mask=probe.tags.channel_mask or source.tags.channel_mask)
    source.warnings.extend(probe.warnings)
    return source


def _decode_to_source(
    path: Path,
    detector: _ChangeDetector,
    file: BinaryIO,
    segments: list[Segment],
    output: IO[bytes],
    raise_if_cancelled: Callable[[], None],
) -> Source:
    """Decode `segments` once into `output`, since lossy formats have inexact lengths and seeking."""
    from unchoir.engine.audio.decoder import decode_file  # imports PyAV, which is slow

    try:
        timeline = decode_file(str(path), file, segments, output, raise_if_cancelled)
        output.flush()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EFBIG):
            raise
        raise UnchoirError(
            f"{path}: cannot decode it into {tempfile.gettempdir()}: {error.strerror}"
        ) from None
    source = _DecodedSource(
        path, detector, timeline.sample_rate, timeline.channel_count, timeline.frame_count, output
    )
    source.tags = replace(source.tags, channel_mask=timeline.channel_mask)
    source.warnings.extend(timeline.warnings)
    return source


class _ChangeDetector:
    """Detects that the content of `path` was overwritten after this object was created."""

    def __init__(self, path: Path) -> None:
        self._name, self._path = str(path), path.absolute()
        self._status = self._path.stat()
        self._checksum = self._compute_checksum()

    def raise_if_changed(self) -> None:
        """Raise `UnchoirError` if the content changed. A deleted or moved file counts as unchanged."""
        try:
            status, previous_status = self._path.stat(), self._status
        except FileNotFoundError:  # its open descriptor still reads the same data
            return
        # chmod and extended attributes also update ctime, so the content decides if mtime is unchanged.
        if (status.st_size, status.st_mtime_ns) != (previous_status.st_size, previous_status.st_mtime_ns) or (
            status.st_ctime_ns != previous_status.st_ctime_ns and self._compute_checksum() != self._checksum
        ):
            raise UnchoirError(f"{self._name}: the file changed while it was being read; run the job again")
        self._status = status

    def _compute_checksum(self) -> int:
        """Return the CRC of evenly spaced blocks, so that the cost is independent of the file size."""
        checksum, size = 0, self._status.st_size
        with self._path.open("rb") as file:
            for offset in range(0, size, max(size // _CHECKSUM_BLOCK_COUNT, _CHECKSUM_BLOCK_BYTES)):
                file.seek(offset)
                checksum = zlib.crc32(file.read(_CHECKSUM_BLOCK_BYTES), checksum)
        return checksum


class _FileSource(Source):
    path: Path

    def __init__(
        self, path: Path, detector: _ChangeDetector, sample_rate: int, channel_count: int, frame_count: int
    ) -> None:
        self.name, self.path, self.sample_rate, self.channel_count, self.frame_count = (
            str(path),
            path,
            sample_rate,
            channel_count,
            frame_count,
        )
        self._detector = detector
        self._lock = threading.Lock()

    def read(self, start_frame: int, frame_count: int) -> Samples:
        frame_count = min(frame_count, self.frame_count - start_frame)
        if frame_count <= 0:
            return np.empty((0, self.channel_count), np.float32)
        with self._lock:
            try:
                samples = self._read_frames(start_frame, frame_count)
            finally:
                self._detector.raise_if_changed()
        if len(samples) < frame_count:
            raise UnchoirError(
                f"{self.name}: it is truncated at {(start_frame + len(samples)) / self.sample_rate:.1f} s"
            )
        check_samples(self, samples, start_frame)
        return samples

    @abstractmethod
    def _read_frames(self, start_frame: int, frame_count: int) -> Samples: ...


class _SoundSource(_FileSource):
    def __init__(
        self, path: Path, detector: _ChangeDetector, sound: SoundFile, pre_roll_frames: int = 0
    ) -> None:
        super().__init__(path, detector, sound.samplerate, sound.channels, sound.frames)
        self._sound, self._pre_roll_frames = sound, pre_roll_frames
        self._position = 0

    def _read_frames(self, start_frame: int, frame_count: int) -> Samples:
        try:
            if start_frame != self._position:
                pre_roll_frames = min(start_frame, self._pre_roll_frames)
                self._sound.seek(start_frame - pre_roll_frames)
                self._sound.read(pre_roll_frames, "float32")
            samples: Samples = self._sound.read(frame_count, "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise UnchoirError(f"{self.name}: it is damaged ({error.error_string.rstrip('.')})") from None
        self._position = start_frame + len(samples)
        return samples


class _DecodedSource(_FileSource):
    """Interleaved float32 samples in the temporary file `raw_file`."""

    def __init__(
        self,
        path: Path,
        detector: _ChangeDetector,
        sample_rate: int,
        channel_count: int,
        frame_count: int,
        raw_file: IO[bytes],
    ) -> None:
        super().__init__(path, detector, sample_rate, channel_count, frame_count)
        self._raw_file = raw_file

    def _read_frames(self, start_frame: int, frame_count: int) -> Samples:
        self._raw_file.seek(4 * self.channel_count * start_frame)
        samples = np.frombuffer(self._raw_file.read(4 * self.channel_count * frame_count), np.float32)
        return samples.reshape(-1, self.channel_count).copy()
