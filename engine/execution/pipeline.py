"""Streams a source through a separator into writers. Reading and writing run in their own threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.audio.writer import Writer
from unchoir.engine.errors import UnchoirError
from unchoir.engine.execution.mixing import compute_mono_weights, render_mix
from unchoir.engine.methods.base import Mix, Separator

_MAX_PENDING_WRITES = 4


def stream_separation(
    source: Source,
    frame_range: range,
    separator: Separator,
    writers: Sequence[Writer],
    on_progress: Callable[[float], None],
    thread_count: int,
) -> None:
    """Separate `frame_range` of `source` with `separator`, into `writers`: one per stem, then one per mix.

    `on_progress` may raise to stop the job. Up to `thread_count` files are written at a time.
    """
    pending_input: deque[Samples] = deque()
    writes: deque[Future[None]] = deque()
    written_count = 0
    stem_count = len(separator.stem_names)
    is_panned = any(mix.right_gains is not None for mix in separator.mixes)
    mono_weights = compute_mono_weights(source, frame_range) if is_panned else np.ones(1, np.float32)

    def read_input() -> Iterator[Samples]:
        for block in _read_ahead(source.read_blocks(span=frame_range), read_executor):
            on_progress(written_count / len(frame_range))
            if separator.sums_to_input:
                pending_input.append(block)
            yield block

    def write_block(stems: Sequence[Samples], mixture: Sequence[Samples]) -> None:
        _write_stems(source, writers[:stem_count], stems, mixture, encode_executor)
        if separator.mixes:  # from the stems before an integer format has clipped them
            remainder = [np.concatenate(mixture) - sum(stems)] if len(stems) < stem_count else []
            all_stems = np.stack([*stems, *remainder])

            def write_mix(mix: Mix, writer: Writer) -> None:
                writer.write(render_mix(mix, all_stems, mono_weights))

            list(encode_executor.map(write_mix, separator.mixes, writers[stem_count:]))

    with (
        ThreadPoolExecutor(thread_count, "encode") as encode_executor,
        ThreadPoolExecutor(1, "read") as read_executor,
        ThreadPoolExecutor(1, "write") as write_executor,
    ):
        if separator.sums_to_input and stem_count == 1:
            separated: Iterator[Sequence[Samples]] = ([block] for block in read_input())
        else:
            separated = separator.separate_blocks(read_input())
        for stems in separated:
            if not (frame_count := len(stems[0])):
                continue
            mixture = _pop_frames(pending_input, frame_count)
            writes.append(write_executor.submit(write_block, stems, mixture))
            if len(writes) > _MAX_PENDING_WRITES:
                writes.popleft().result()
            written_count += frame_count
            on_progress(written_count / len(frame_range))
        for write in writes:
            write.result()
    if written_count != len(frame_range):
        raise RuntimeError(
            f"{type(separator).__name__} produced {written_count} frames of {len(frame_range)}"
        )


def _read_ahead(blocks: Iterator[Samples], read_executor: ThreadPoolExecutor) -> Iterator[Samples]:
    next_block = read_executor.submit(next, blocks, None)
    while (block := next_block.result()) is not None:
        next_block = read_executor.submit(next, blocks, None)
        yield block


def _pop_frames(blocks: deque[Samples], frame_count: int) -> list[Samples]:
    """Remove the first `frame_count` frames from `blocks`, and return them as chunks."""
    chunks = []
    while frame_count and blocks:
        block = blocks.popleft()
        if len(block) > frame_count:
            blocks.appendleft(block[frame_count:])
        chunks.append(block[:frame_count])
        frame_count -= len(chunks[-1])
    return chunks


def _write_stems(
    source: Source,
    writers: Sequence[Writer],
    stems: Sequence[Samples],
    mixture: Sequence[Samples],
    executor: ThreadPoolExecutor,
) -> None:
    @np.errstate(all="ignore")
    def write_stem(writer: Writer, stem: Samples) -> Samples:
        return writer.write(stem)

    stored = list(executor.map(write_stem, writers, stems))
    with np.errstate(all="ignore"):
        if len(stored) < len(writers):
            remainder = np.concatenate(mixture)
            for stem in stored:
                remainder -= stem
            stems = [remainder]  # a non-finite sample in any stem propagates to it
            writers[-1].write(remainder)
        if not all(np.isfinite(stem).all() for stem in stems):
            raise UnchoirError(f"{source.name}: the separation produced NaN or infinite samples")
