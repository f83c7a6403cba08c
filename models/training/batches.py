"""Converts training examples to batches of tensors at a network's frame rate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from unchoir.engine.guides.phoneme_inventory import REST
from unchoir.engine.guides.targets import TARGETS, TRACKED_TARGETS
from unchoir.models.data.example import ExampleSource, Guidance, make_noisy_guide
from unchoir.models.data.pitch import TICK_SECONDS

MAX_VOICES = 6


class Batch(NamedTuple):
    lead: Tensor
    """(batch, samples), as is `backing`."""
    backing: Tensor
    phonemes: Tensor
    """The guide, as (batch, frames), with `notes`."""
    notes: Tensor
    pitches: Tensor
    """The labels of each voice, as (batch, frames, voices), with `voice_phonemes`. The lead comes first."""
    voice_phonemes: Tensor
    target: Tensor
    """(batch,): the index in TARGETS of the target that `lead` holds."""
    voice_indices: Tensor
    """(batch, TRACKED_TARGETS): each target's index among the voices, or -1 where it is undefined."""
    classes: Tensor
    """(batch, 2): whether the lead is a soloist, and whether instruments play; 1, 0, or -1 for unknown."""

    def to(self, device: torch.device) -> Batch:
        """Return this batch on `device`, without blocking."""
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


@dataclass(frozen=True)
class BatchBuilder:
    """Builds batches of examples of `sample_count` samples, with labels every `hop_length` samples."""

    sample_rate: int
    hop_length: int
    sample_count: int
    guidance_weights: Mapping[Guidance, float]
    """The relative frequency of each kind of guide."""
    error_probability: float = 0.0
    gain_range: tuple[float, float] = (1.0, 1.0)
    """The range from which the lead and the backing each draw a gain."""

    def build_batch(self, source: ExampleSource, rng: Generator, batch_size: int) -> Batch:
        """Return `batch_size` examples from `source`."""
        examples = [self._generate_arrays(source, rng) for _ in range(batch_size)]
        return Batch(*(torch.from_numpy(np.stack(field)) for field in zip(*examples, strict=True)))

    def _generate_arrays(self, source: ExampleSource, rng: Generator) -> tuple[np.ndarray, ...]:
        frame_samples = np.arange(self.sample_count // self.hop_length + 1) * self.hop_length
        frame_ticks = np.round(frame_samples / self.sample_rate / TICK_SECONDS).astype(int)
        kinds, weights = list(self.guidance_weights), np.array(list(self.guidance_weights.values()))
        tick_count = int(self.sample_count / self.sample_rate / TICK_SECONDS) + 2
        guidance = kinds[rng.choice(len(kinds), p=weights / weights.sum())]
        example = source.generate_example(rng, tick_count, guidance)
        guide = make_noisy_guide(rng, example, self.error_probability)
        pitches = np.zeros((len(frame_ticks), MAX_VOICES), np.float32)
        voice_phonemes = np.full((len(frame_ticks), MAX_VOICES), REST, np.int64)
        for index, track in enumerate(example.tracks[:MAX_VOICES]):
            pitches[:, index] = track.pitch[frame_ticks]
            voice_phonemes[:, index] = track.phonemes[frame_ticks]
        lead = example.lead[: self.sample_count] * rng.uniform(*self.gain_range)
        backing = example.backing[: self.sample_count] * rng.uniform(*self.gain_range)
        phonemes, notes = guide.phonemes[frame_ticks].astype(np.int64), guide.notes[frame_ticks]
        target = np.array(TARGETS.index(example.target))
        voice_indices = np.array([example.track_indices.get(name, -1) for name in TRACKED_TARGETS])
        labels = (example.has_soloist, example.has_accompaniment)
        classes = np.array([-1 if label is None else label for label in labels], np.float32)
        return lead, backing, phonemes, notes, pitches, voice_phonemes, target, voice_indices, classes
