"""Assembles one input file for the engine, from the spans that a DAW script exported or from stems."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import reduce
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import soundfile
from numpy.typing import NDArray

from unchoir.daw_bridge.time_mapping import TimeMap
from unchoir.engine.audio.libsndfile import encode_file_name
from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.source import Samples
from unchoir.engine.audio.wav_header import WaveTags
from unchoir.engine.audio.writer import AudioLayout, open_writer
from unchoir.engine.errors import UnchoirError

BLOCK_FRAMES = 1 << 16
LENGTH_TOLERANCE_FRAMES = 2
"""A DAW may round the length of a render by this much."""
SILENCE_THRESHOLD = 1e-6
"""A peak of -120 dB. Ardour's denormal protection keeps a silent bus from being exactly zero."""


class FileChannel(TypedDict):
    path: str
    channel: int


class FileSegment(TypedDict):
    """A segment of a span that is read directly from the project's audio files."""

    offset: int
    """The segment's first frame within the span."""
    length: int
    channels: list[FileChannel]
    """Where each channel is read from. An empty list means silence."""
    skip: int
    """The segment's first frame within the files."""
    gain: float


class ExportedSpan(TypedDict):
    """One selected span, as described in job.json. Positions and lengths are in frames."""

    start: int
    length: int
    layers: list[list[str]]
    """Paths of temporary files. The layers are summed; the files of one layer hold consecutive channels."""
    channels: int
    """The channel count of each file, which is either WAV or raw little-endian float32."""
    skip: NotRequired[int]
    """The number of pre-roll frames at the start of each file."""
    originals: NotRequired[list[FileSegment]]
    """The segments that the layers omit, sorted by offset."""


def assemble_audio(
    spans: Sequence[ExportedSpan],
    time_map: TimeMap,
    sample_rate: int,
    output_path: Path,
    raise_if_cancelled: Callable[[], None],
) -> bool:
    """Write `spans` to the WAV file `output_path` at `sample_rate`, at the offsets that `time_map` gives.

    Calls `raise_if_cancelled` once per block. Returns False if all of the audio is silent.
    """
    channel_count = count_channels(spans[0])
    layout = AudioLayout(sample_rate, channel_count, time_map.frame_count, WaveTags())
    position, has_signal = 0, False
    with closing(open_writer(output_path, "wav", layout)) as writer:
        for span, segment in zip(spans, time_map.segments, strict=True):
            for block_size in _iterate_block_sizes(segment.offset - position):
                writer.write(np.zeros((block_size, channel_count), np.float32))
            for block in _read_span(span, sample_rate, channel_count):
                raise_if_cancelled()
                has_signal = has_signal or not np.abs(block).max() < SILENCE_THRESHOLD
                writer.write(block)
            position = segment.offset + segment.length
    return has_signal


def count_channels(span: ExportedSpan) -> int:
    """Return the number of channels of `span`."""
    return span["channels"] * len(span["layers"][0])


def sum_files(
    files: Sequence[list[FileChannel]],
    layout: AudioLayout,
    output_path: Path,
    raise_if_cancelled: Callable[[], None],
) -> None:
    """Write the sum of `files`, which all have `layout`, to the WAV file `output_path`.

    Each file is given as its channels. Calls `raise_if_cancelled` once per block.
    """
    readers = [
        _read_file_segment(
            FileSegment(offset=0, length=layout.frame_count, channels=channels, skip=0, gain=1),
            layout.channel_count,
        )
        for channels in files
    ]
    with closing(open_writer(output_path, "wav", layout)) as writer:
        for blocks in zip(*readers, strict=True):
            raise_if_cancelled()
            writer.write(reduce(np.add, blocks))


def blend_file(
    path: Path,
    original: FileSegment,
    compute_weights: Callable[[NDArray[np.int64]], Samples],
    raise_if_cancelled: Callable[[], None],
) -> None:
    """Replace the WAV file `path` with a cross-fade of it and `original`, which has the same length.

    `compute_weights` maps frame indices in `original`'s files to the weights of `path`, as a column.
    """
    temporary_path, position = path.with_suffix(".tmp"), 0
    with open_audio(path) as source:
        layout = AudioLayout(source.sample_rate, source.channel_count, source.frame_count, WaveTags())
        with closing(open_writer(temporary_path, "wav", layout)) as writer:
            for block in _read_file_segment(original, source.channel_count):
                raise_if_cancelled()
                weights = compute_weights(original["skip"] + position + np.arange(len(block)))
                writer.write(weights * source.read(position, len(block)) + (1 - weights) * block)
                position += len(block)
    temporary_path.replace(path)


def _read_span(span: ExportedSpan, sample_rate: int, channel_count: int) -> Iterator[Samples]:
    file_segments = span.get("originals", [])
    layer_frame_count = span["length"] - sum(segment["length"] for segment in file_segments)
    with ExitStack() as stack:
        layers = [
            [
                stack.enter_context(_open_temporary_file(Path(path), span, sample_rate, layer_frame_count))
                for path in paths
            ]
            for paths in span["layers"]
        ]
        position = 0
        for segment in file_segments:
            yield from _read_layers(layers, segment["offset"] - position)
            yield from _read_file_segment(segment, channel_count)
            position = segment["offset"] + segment["length"]
        yield from _read_layers(layers, span["length"] - position)


def _read_layers(layers: list[list[soundfile.SoundFile]], frame_count: int) -> Iterator[Samples]:
    for block_size in _iterate_block_sizes(frame_count):
        layer_blocks = (
            np.hstack([file.read(block_size, "float32", True, fill_value=0) for file in files])
            for files in layers
        )
        yield reduce(np.add, layer_blocks)


def _read_file_segment(segment: FileSegment, channel_count: int) -> Iterator[Samples]:
    with ExitStack() as stack:
        paths = {source["path"] for source in segment["channels"]}
        files = {path: stack.enter_context(open_audio(Path(path))) for path in paths}
        position, gain = segment["skip"], np.float32(segment["gain"])
        for block_size in _iterate_block_sizes(segment["length"]):
            samples_by_path = {path: file.read(position, block_size) for path, file in files.items()}
            position += block_size
            block = np.zeros((block_size, channel_count), np.float32)
            for index, source in enumerate(segment["channels"]):
                block[:, index] = samples_by_path[source["path"]][:, source["channel"]] * gain
            yield block


def _iterate_block_sizes(frame_count: int) -> Iterator[int]:
    return (min(BLOCK_FRAMES, frame_count - position) for position in range(0, frame_count, BLOCK_FRAMES))


@contextmanager
def _open_temporary_file(
    path: Path, span: ExportedSpan, sample_rate: int, frame_count: int
) -> Iterator[soundfile.SoundFile]:
    """Open the layer file `path`, which must hold `frame_count` frames of `span`. Delete it after use."""
    raw_format = () if path.suffix == ".wav" else (sample_rate, span["channels"], "FLOAT", "LITTLE", "RAW")
    pre_roll_frames = span.get("skip", 0)
    with soundfile.SoundFile(encode_file_name(path), "r", *raw_format) as file:
        if file.frames < pre_roll_frames + frame_count - LENGTH_TOLERANCE_FRAMES:
            raise UnchoirError("The render was stopped before its end, so no stems were added.")
        file.seek(pre_roll_frames)
        yield file
    path.unlink()
