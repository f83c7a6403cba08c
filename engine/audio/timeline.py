"""Assembling decoded audio in a temporary file, with silence replacing lost audio."""

import shutil
import tempfile
from dataclasses import dataclass
from typing import IO

import av
import numpy as np

from unchoir.engine.errors import UnchoirError

MAX_SILENCE_SECONDS = 3600
_WAV_SPEAKERS = "FL FR FC LFE BL BR FLC FRC BC SL SR TC TFL TFC TFR TBL TBC TBR".split()  # noqa: SIM905
"""FFmpeg's channel names, in the order of the bits of a WAV channel mask."""
_SAMPLE_BYTES = 4


@dataclass
class Gap:
    start: int
    frame_count: int
    is_estimated: bool


class Timeline:
    """Interleaved float32 samples in `output`, in WAV channel order and in the format of the first frame."""

    def __init__(self, name: str, output: IO[bytes]) -> None:
        self.name = name
        self.sample_rate = self.channel_count = self.channel_mask = self.frame_count = 0
        self.gaps: list[Gap] = []
        self.warnings: list[str] = []
        self._output = output
        self._silent_frame_count = 0
        self._layout: av.AudioLayout | None = None
        self._channel_order: list[int] | None = None
        self._resampler: av.AudioResampler | None = None
        self._input_format: tuple[str, str, int] | None = None
        self._is_converted = False

    def set_format(self, frame: av.AudioFrame) -> None:
        """Take the sample rate and channel layout from `frame`, unless they are already set."""
        if self._layout is not None:
            return
        self._layout, self.sample_rate = frame.layout, frame.sample_rate
        self.channel_count = frame.layout.nb_channels
        names = [channel.name for channel in frame.layout.channels]
        if len(set(names) & set(_WAV_SPEAKERS)) == self.channel_count > 2:
            bits = [_WAV_SPEAKERS.index(name) for name in names]
            self.channel_mask = sum(1 << bit for bit in bits)
            if bits != sorted(bits):
                self._channel_order = np.argsort(bits).tolist()

    def append_frame(self, frame: av.AudioFrame) -> None:
        """Append `frame`, converted to the timeline's format. Warn on the first format change."""
        input_format = frame.format.name, frame.layout.name, frame.sample_rate
        if self._resampler is None or input_format != self._input_format:
            self.flush()
            self._input_format = input_format
            is_same_layout = frame.layout.nb_channels == self.channel_count
            layout = frame.layout if is_same_layout else self._layout
            self._resampler = av.AudioResampler("flt", layout, self.sample_rate)
            if not self._is_converted and not (is_same_layout and frame.sample_rate == self.sample_rate):
                self._is_converted = True
                self.warnings.append(
                    f"{self.name}: the format changes to {frame.sample_rate} Hz {frame.layout.name} at "
                    f"{self.frame_count / self.sample_rate:.2f} s; that audio is converted to "
                    f"{self.sample_rate} Hz with a channel count of {self.channel_count}"
                )
        frame.pts = None
        self._write_frames(self._resampler.resample(frame))

    def flush(self) -> None:
        """Write the samples that the resampler has buffered."""
        if self._resampler is not None:
            self._write_frames(self._resampler.resample(None))
            self._resampler = None

    def append_gap(self, duration_seconds: float, is_estimated: bool) -> None:
        """Append `duration_seconds` of silence. `is_estimated` marks a duration derived from the bit rate."""
        self.gaps.append(Gap(self.frame_count, 0, is_estimated))
        self.resize_last_gap(round(duration_seconds * self.sample_rate))

    def resize(self, frame_count: int) -> None:
        """Truncate, or pad with silence, to `frame_count` frames."""
        self.frame_count = frame_count
        self._output.truncate(self._seek_frame(frame_count))

    def resize_last_gap(self, frame_count_change: int) -> None:
        """Add `frame_count_change` frames to the last gap, and move the audio that follows it."""
        self._silent_frame_count += frame_count_change
        if self._silent_frame_count > MAX_SILENCE_SECONDS * self.sample_rate:
            raise UnchoirError(
                f"{self.name}: it is damaged: over {MAX_SILENCE_SECONDS} s of audio is missing"
            )
        gap, frame_count = self.gaps[-1], self.frame_count + frame_count_change
        with tempfile.TemporaryFile() as following:
            self._seek_frame(gap.start + gap.frame_count)
            shutil.copyfileobj(self._output, following)
            gap.frame_count += frame_count_change
            self.resize(gap.start)
            self.resize(gap.start + gap.frame_count)
            following.seek(0)
            shutil.copyfileobj(following, self._output)
        self.frame_count = frame_count

    def report_gaps(self) -> None:
        """Add one warning that covers all gaps."""
        if not self.gaps:
            return
        duration_seconds = sum(gap.frame_count for gap in self.gaps) / self.sample_rate
        location = f"at {self.gaps[0].start / self.sample_rate:.2f} s"
        if len(self.gaps) > 1:
            location = f"in {len(self.gaps)} gaps, the first {location}"
        warning = f"{self.name}: it is damaged {location}; {duration_seconds:.2f} s is replaced with silence"
        if any(gap.is_estimated for gap in self.gaps):
            warning += "; that duration is estimated from the bit rate, so later audio may be offset"
        self.warnings.append(warning)

    def _seek_frame(self, index: int) -> int:
        return self._output.seek(index * self.channel_count * _SAMPLE_BYTES)

    def _write_frames(self, frames: list[av.AudioFrame]) -> None:
        for frame in frames:
            data = memoryview(frame.planes[0])[: frame.samples * self.channel_count * _SAMPLE_BYTES]
            if self._channel_order:
                samples = np.frombuffer(data, np.float32).reshape(-1, self.channel_count)
                data = memoryview(samples[:, self._channel_order].tobytes())
            self._output.write(data)
            self.frame_count += frame.samples
