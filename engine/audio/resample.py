"""Sample rate conversion with no delay and an exact output length."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from unchoir.engine.audio.source import Samples


def get_resampled_length(frame_count: int, input_rate: int, output_rate: int) -> int:
    """Return `frame_count` converted from `input_rate` to `output_rate`, rounded up to cover the input."""
    return -(-frame_count * output_rate // input_rate)


def resample(samples: Samples, input_rate: int, output_rate: int, frame_count: int | None = None) -> Samples:
    """Resample all of `samples` from `input_rate` to `output_rate`. See `resample_blocks`."""
    return np.concatenate([samples[:0], *resample_blocks([samples], input_rate, output_rate, frame_count)])


def resample_blocks(
    blocks: Iterable[Samples], input_rate: int, output_rate: int, frame_count: int | None = None
) -> Iterator[Samples]:
    """Resample `blocks`, of shape (frames, channels) or (frames,), from `input_rate` to `output_rate`.

    The output has `frame_count` frames in total, so a round trip can restore the original length. The default
    is `get_resampled_length`. The input is padded with silence as needed.
    """
    stream = None
    input_frame_count = output_frame_count = 0
    for block in blocks:
        if stream is None:
            channel_shape = block.shape[1:]
            stream = soxr.ResampleStream(
                input_rate, output_rate, channel_shape[0] if channel_shape else 1, "float32"
            )
        input_frame_count += len(block)
        output_block = (
            block
            if input_rate == output_rate
            else stream.resample_chunk(np.ascontiguousarray(block, np.float32))
        )
        if frame_count is not None:
            output_block = output_block[: frame_count - output_frame_count]
        if len(output_block):
            output_frame_count += len(output_block)
            yield output_block
    if stream is None:
        return
    missing_frame_count = (
        get_resampled_length(input_frame_count, input_rate, output_rate)
        if frame_count is None
        else frame_count
    ) - output_frame_count
    if missing_frame_count > 0:
        silence = np.zeros(
            (get_resampled_length(missing_frame_count + 1, output_rate, input_rate), *channel_shape),
            np.float32,
        )
        yield stream.resample_chunk(silence, last=True)[:missing_frame_count]
