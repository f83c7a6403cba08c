"""Supplies training batches: examples are generated in parallel, and may be replayed from a buffer.

The batch of a step depends only on the seed and the step, whatever the number of workers, so a resumed
run continues exactly. To that end it first regenerates the buffer.
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from unchoir.models.data.example import ExampleSource
from unchoir.models.training.batches import Batch, BatchBuilder
from unchoir.models.training.task import TrainingTask

_CHUNKS_PER_REUSE = 48
"""The buffer's size, so that an example recurs about once in this many steps."""
_PREFETCHED_CHUNKS = 6


@dataclass(frozen=True)
class _ChunkDataset(Dataset[Batch]):
    """The new examples of each step."""

    batch_builder: BatchBuilder
    source: ExampleSource
    seed: int
    chunk_size: int

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng((self.seed, index))
        return self.batch_builder.build_batch(self.source, rng, self.chunk_size)


def generate_batches(
    task: TrainingTask,
    source: ExampleSource,
    steps: range,
    seed: int,
    worker_count: int,
    reuse_count: int,
    device: torch.device,
) -> Iterator[Batch]:
    """Yield a batch on `device` for each of `steps`, with PyTorch's generators seeded for that step.

    `worker_count` processes draw the examples from `source`, or this process if it is 0. With a
    `reuse_count` above 1, a step adds only that fraction of a batch to the buffer, and samples from it.
    """
    if not steps:
        return
    chunk_size = math.ceil(task.batch_size / reuse_count)
    chunk_count = _CHUNKS_PER_REUSE * reuse_count if reuse_count > 1 else 1
    indices = range(steps.start, steps.stop + chunk_count - 1)
    loader = DataLoader(
        _ChunkDataset(task.batch_builder, source, seed, chunk_size),
        batch_size=None,
        sampler=indices,
        num_workers=worker_count,
        pin_memory=device.type == "cuda",
        prefetch_factor=_PREFETCHED_CHUNKS if worker_count else None,
        # Forked workers share the voices' audio; spawned ones each get a copy.
        multiprocessing_context="fork" if worker_count and sys.platform == "linux" else None,
    )
    buffers: list[torch.Tensor] = []
    for index, chunk in zip(indices, loader, strict=True):
        buffers = buffers or [field.new_empty((chunk_count, *field.shape), device=device) for field in chunk]
        for buffer, field in zip(buffers, chunk, strict=True):
            buffer[index % chunk_count].copy_(field, non_blocking=True)
        if (step := index - chunk_count + 1) in steps:
            torch.manual_seed(np.random.default_rng((seed, step, 1)).integers(2**31))
            rows = torch.randperm(chunk_count * chunk_size, device=device)[: task.batch_size]
            yield Batch(*(buffer.flatten(0, 1).index_select(0, rows) for buffer in buffers))
