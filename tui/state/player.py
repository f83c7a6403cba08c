"""The audio device, which plays a preview in a loop or a stream of finished stems."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import soxr

from unchoir.engine.audio.source import Samples
from unchoir.engine.audio.waveform import Excerpt, Track
from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.analysis import TimeSpan
from unchoir.tui.state.mixer import MixerState, convert_to_stereo
from unchoir.tui.state.stem_stream import StemStream

_LOOP_FADE_SECONDS = 0.01


class Player:
    """The audio thread calls `read_block`, which reads each attribute once, so no lock is needed."""

    def __init__(self) -> None:
        self.stem_stream: StemStream | None = None
        self._loop: Samples | None = None
        self._previous_loop: Samples | None = None
        self._frame_index = 0
        self.sample_rate = 48_000
        self._stream: Any = None
        self._loop_start = 0.0

    @property
    def is_playing(self) -> bool:
        return self._stream is not None and bool(self._stream.active)

    @property
    def position_seconds(self) -> float:
        """The position in the loop, in seconds of the input."""
        return self._loop_start + self._frame_index / self.sample_rate

    def open(self) -> None:
        """Open the default output device. It is silent until `load_loop` or `load_stream` is called."""
        self.close()
        try:
            # The import initializes PortAudio, which is slow, and missing on many Linux machines.
            import sounddevice
        except OSError:
            raise UnchoirError("no audio device: the PortAudio library is not installed") from None
        except Exception as error:  # PortAudioError, which cannot be named when the import itself raised it
            raise UnchoirError(f"no audio device: PortAudio failed to initialize ({error})") from None
        if sounddevice.default.device["output"] < 0:
            raise UnchoirError("no audio device: the system has no default output")
        try:
            self.sample_rate = round(sounddevice.query_devices(kind="output")["default_samplerate"])
            stream = sounddevice.OutputStream(
                self.sample_rate, channels=2, dtype="float32", callback=self._fill_buffer
            )
            stream.start()
        except sounddevice.PortAudioError as error:
            raise UnchoirError(f"no audio device: the default output failed to open ({error})") from None
        self._stream = stream

    def close(self) -> None:
        """Close the device, and discard the loop and the stream."""
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.close()
        self.load_stream(None)
        self._frame_index = 0

    def load_stream(self, stem_stream: StemStream | None) -> None:
        """Play `stem_stream` instead of the loop, and close any other stream."""
        previous_stream, self.stem_stream = self.stem_stream, stem_stream
        self._loop = self._previous_loop = None
        if previous_stream and previous_stream is not stem_stream:
            previous_stream.close()

    def load_loop(
        self, excerpt: Excerpt, stems: Sequence[Track], mixer: MixerState, span: TimeSpan | None = None
    ) -> None:
        """Play the `stems` of `excerpt` through `mixer`, or only their part in `span`.

        The position is kept, unless the loop starts at another time than the previous one.
        """
        sample_rate, start, end = excerpt.sample_rate, excerpt.start, excerpt.end
        if span and span.start < end and span.end > start:
            start, end = max(start, span.start), min(end, span.end)
        frames = slice(*(round((time - excerpt.start) * sample_rate) for time in (start, end)))
        loop = np.zeros((len(excerpt.mix.samples[frames]), 2), np.float32)
        for track, gain in zip([excerpt.mix, *stems], mixer.compute_gains(len(stems)), strict=True):
            if gain:
                loop += gain * convert_to_stereo(track.samples[frames])
        fade_length = min(len(loop), round(_LOOP_FADE_SECONDS * sample_rate))
        fade = np.linspace(0, 1, fade_length, dtype=np.float32)[:, None]
        loop[:fade_length] *= fade
        loop[::-1][:fade_length] *= fade
        if sample_rate != self.sample_rate:
            loop = soxr.resample(loop, sample_rate, self.sample_rate)
        if self.stem_stream:
            self.load_stream(None)
        if start != self._loop_start:
            self._loop_start, self._frame_index = start, 0
        self._loop = loop

    def read_block(self, frame_count: int) -> Samples:
        """Return the next `frame_count` frames. A new loop is crossfaded over one block, to avoid a click."""
        if stem_stream := self.stem_stream:
            return stem_stream.read_block(frame_count)
        loop, previous_loop, self._previous_loop = self._loop, self._previous_loop, self._loop
        if loop is None or not len(loop):
            return np.zeros((frame_count, 2), np.float32)
        indices = self._frame_index + np.arange(frame_count)
        self._frame_index = (self._frame_index + frame_count) % len(loop)
        block = loop.take(indices, axis=0, mode="wrap")
        if previous_loop is not loop:
            fade = np.linspace(0, 1, frame_count, dtype=np.float32)[:, None]
            block *= fade
            if previous_loop is not None and len(previous_loop):
                block += previous_loop.take(indices, axis=0, mode="wrap") * (1 - fade)
        return block

    def _fill_buffer(self, buffer: Samples, frame_count: int, *_: object) -> None:
        buffer[:] = self.read_block(frame_count).clip(-1, 1)
