"""Streams audio through a function of whole chunks, and cross-fades the results."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.source import Samples


def iterate_chunks[Scalar: np.generic](
    blocks: Iterable[NDArray[Scalar]], size: int, step: int
) -> Iterator[tuple[NDArray[Scalar], int]]:
    """Yield (chunk, offset) for chunks of `size` frames of `blocks`, one every `step` frames.

    The last chunk is the first to reach the end of the input, and may be shorter.
    """
    buffer: list[NDArray[Scalar]] = []
    buffered_count = offset = 0
    for block in blocks:
        buffer.append(block)
        buffered_count += len(block)
        while buffered_count > size:
            frames = buffer[0] if len(buffer) == 1 else np.concatenate(buffer)
            yield frames[:size], offset
            buffer, buffered_count, offset = [frames[step:]], buffered_count - step, offset + step
    if buffered_count:
        yield np.concatenate(buffer), offset


def process_overlapping_chunks(
    blocks: Iterable[Samples], process_chunk: Callable[[Samples, int], Samples], size: int, step: int
) -> Iterator[Samples]:
    """Overlap-add `process_chunk(chunk, offset)` over the chunks of `blocks`, preserving the total length.

    A result has its chunk's length, and any further axes. `step` is at most `size`.
    """
    fade = _create_fade(size, min(size - step, size // 2))
    total: Samples | None = None
    weight = np.zeros(size, np.float32)
    pending_count = 0
    for chunk, offset in iterate_chunks(blocks, size, step):
        result = process_chunk(chunk, offset)
        if total is None:
            total = np.zeros((size, *result.shape[1:]), np.float32)
        length = len(chunk)
        total[:length] += (result.T * fade[:length]).T
        weight[:length] += fade[:length]
        ready_count = min(step, length)
        yield (total[:ready_count].T / weight[:ready_count]).T
        for accumulator in (total, weight):
            accumulator[:-ready_count] = accumulator[ready_count:]
            accumulator[-ready_count:] = 0
        pending_count = length - ready_count
    if total is not None and pending_count:
        yield (total[:pending_count].T / weight[:pending_count]).T


def _create_fade(size: int, ramp_length: int) -> Samples:
    """Return a trapezoid of `size` frames that is never zero, so that the input's ends keep a weight."""
    edge_distance = np.minimum(np.arange(size), np.arange(size)[::-1]) + 1
    return np.asarray(np.minimum(edge_distance / (ramp_length + 1), 1), np.float32)
