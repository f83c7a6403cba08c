"""Streams the input and its finished stems from disk to the audio thread, through a bounded queue."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.resample import resample_blocks
from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.errors import UnchoirError
from unchoir.engine.inference.chunking import iterate_chunks
from unchoir.tui.state.mixer import convert_to_stereo

_BLOCK_FRAMES, _MAX_QUEUED_BLOCKS = 8192, 12
_POLL_INTERVAL_SECONDS = 0.1


class StemStream:
    """Mixes after the queue, so that a change of `gains` is heard in the next audio buffer."""

    def __init__(
        self, tracks: Sequence[tuple[Source, range]], start_seconds: float, sample_rate: int
    ) -> None:
        """Read the frame range of each source in `tracks`, from `start_seconds` into it, at `sample_rate`."""
        self.gains = self._previous_gains = np.zeros(len(tracks), np.float32)
        """One per track."""
        self.position_seconds, self.is_finished, self.error = start_seconds, False, ""
        self._sample_rate = sample_rate
        self._buffer = np.zeros((0, len(tracks), 2), np.float32)
        self._queue: Queue[NDArray[np.float32] | None] = Queue(_MAX_QUEUED_BLOCKS)
        self._closed = Event()
        Thread(target=self._fill_queue, args=(tracks, start_seconds), daemon=True).start()

    def read_block(self, frame_count: int) -> Samples:
        """Return the next `frame_count` frames without blocking. Frames not read yet are silent."""
        with suppress(Empty):
            while len(self._buffer) < frame_count:
                if (block := self._queue.get_nowait()) is None:
                    self.is_finished = True
                    break
                self._buffer = np.concatenate([self._buffer, block])
        frames, self._buffer = self._buffer[:frame_count], self._buffer[frame_count:]
        output, gains = np.zeros((frame_count, 2), np.float32), self.gains
        if len(frames):
            ramp = np.linspace(self._previous_gains, gains, len(frames), dtype=np.float32)
            output[: len(frames)] = np.einsum("ftc,ft->fc", frames, ramp)
            self._previous_gains = gains
            self.position_seconds += len(frames) / self._sample_rate
        return output

    def close(self) -> None:
        """End the reader thread."""
        self._closed.set()

    def _fill_queue(self, tracks: Sequence[tuple[Source, range]], start_seconds: float) -> None:
        readers = [_read_track(*track, start_seconds, self._sample_rate) for track in tracks]
        try:
            for blocks in zip(*readers, strict=False):
                frame_count = min(map(len, blocks))  # tracks at different rates may differ by a frame
                if not self._put_block(np.stack([block[:frame_count] for block in blocks], axis=1)):
                    return
        except UnchoirError as error:
            self.error = str(error)
        self._put_block(None)

    def _put_block(self, block: NDArray[np.float32] | None) -> bool:
        """Wait for capacity and queue `block`. Returns False if the stream was closed first."""
        while not self._closed.is_set():
            with suppress(Full):
                self._queue.put(block, timeout=_POLL_INTERVAL_SECONDS)
                return True
        return False


def _read_track(source: Source, span: range, start_seconds: float, sample_rate: int) -> Iterator[Samples]:
    blocks = source.read_blocks(_BLOCK_FRAMES, span[round(start_seconds * source.sample_rate) :])
    resampled = resample_blocks(map(convert_to_stereo, blocks), source.sample_rate, sample_rate)
    return (chunk for chunk, _ in iterate_chunks(resampled, _BLOCK_FRAMES, _BLOCK_FRAMES))
