"""A writer that streams its samples through FFmpeg's filters. Importing this module loads PyAV."""

from collections.abc import Sequence
from contextlib import closing, suppress
from fractions import Fraction

import av
import av.filter
import numpy as np

from unchoir.engine.audio.source import Samples
from unchoir.engine.audio.writer import AudioLayout, Writer

type Filter = tuple[str, str]
"""The name and the arguments of an FFmpeg filter."""

_TAIL_SECONDS = 0.25
"""Silence appended to the input, because filters drop an incomplete last window."""


def make_tempo_filter(speed: float) -> Filter:
    """Return a filter that multiplies the tempo by `speed`, 0.5 or more, at unchanged pitch."""
    return "atempo", str(speed)


def make_limiter(ceiling: float) -> Filter:
    """Return a look-ahead limiter with no delay, which changes only the audio near peaks above `ceiling`."""
    return "alimiter", f"limit={ceiling}:level=false:latency=true"


def make_frame(samples: Samples, sample_rate: int, position: int) -> av.AudioFrame:
    """Return `samples` at `sample_rate` as a frame whose first sample has the index `position`."""
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", get_layout_name(samples.shape[1]))
    frame.sample_rate, frame.time_base, frame.pts = sample_rate, Fraction(1, sample_rate), position
    return frame


def get_layout_name(channel_count: int) -> str:
    """Return FFmpeg's name for `channel_count` channels, with no speaker positions above two."""
    return {1: "mono", 2: "stereo"}.get(channel_count, f"{channel_count}C")


class FilterWriter(Writer):
    """Passes audio of `layout` through `filters`, and writes exactly the length of `target` to it."""

    def __init__(self, layout: AudioLayout, filters: Sequence[Filter], target: Writer) -> None:
        super().__init__(layout)
        self._target = target
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        graph.link_nodes(
            graph.add_abuffer(
                sample_rate=layout.sample_rate,
                format="flt",
                layout=get_layout_name(layout.channel_count),
                time_base=Fraction(1, layout.sample_rate),
            ),
            graph.add("apad", f"pad_dur={_TAIL_SECONDS}"),
            *(graph.add(*audio_filter) for audio_filter in filters),
            graph.add("aformat", "sample_fmts=flt"),
            graph.add("abuffersink"),
        ).configure()

    def _store_values(self, values: Samples) -> None:
        self._push_frame(make_frame(values, self.layout.sample_rate, self.frame_count - len(values)))

    def _push_frame(self, frame: av.AudioFrame | None) -> None:
        """Filter `frame`, or end the stream if it is None, and write all output that is ready."""
        self._graph.push(frame)
        layout = self._target.layout
        with suppress(av.BlockingIOError, av.EOFError):
            while remaining_count := layout.frame_count - self._target.frame_count:
                output = self._graph.pull()
                assert isinstance(output, av.AudioFrame)
                samples = np.asarray(output.to_ndarray(), np.float32).reshape(-1, layout.channel_count)
                self._target.write(samples[:remaining_count])

    def close(self) -> None:
        with closing(self._target):
            if self.is_complete:
                self._push_frame(None)
                assert self._target.is_complete, "the appended silence outlasts the filters' windows"
