"""A training example: a lead, its backing, every voice's labels, and a guide with realistic errors."""

from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Protocol

import numpy as np
from numpy.random import Generator

from unchoir.engine.guides.conditioning import NOTE_REST, NOTE_UNKNOWN, FrameConditioning
from unchoir.engine.guides.phoneme_inventory import INVENTORY, REST, SINGING, UNKNOWN
from unchoir.engine.guides.targets import SOLOIST
from unchoir.engine.methods.lead.note_segmentation import find_nonzero_runs
from unchoir.models.data.pitch import TICK_SECONDS, Floats
from unchoir.models.data.psola import PartTrack, generate_smooth_noise
from unchoir.models.data.voice import Ints


class Guidance(Flag):
    """What the guide and the options specify about an example's target."""

    NONE = 0
    ACTIVITY = auto()
    PHONEMES = auto()
    MELODY = auto()
    VOICE_PART = auto()
    ALL_VOICES = auto()


@dataclass
class TrainingExample:
    lead: Floats
    backing: Floats
    tracks: list[PartTrack]
    """The labels of each voice; the lead's come first."""
    guidance: Guidance
    target: str = SOLOIST
    """The target whose audio `lead` holds."""
    track_indices: dict[str, int] = field(default_factory=lambda: {SOLOIST: 0})
    """The index in `tracks` of each target that the example defines. `len(tracks)` is an absent part."""
    has_soloist: bool | None = None
    """False if the lead is the top voice of an ensemble of equals; None if undefined."""
    has_accompaniment: bool | None = None


class ExampleSource(Protocol):
    def generate_example(self, rng: Generator, tick_count: int, guidance: Guidance) -> TrainingExample:
        """Return a random example of `tick_count` ticks with the given `guidance`."""


def make_noisy_guide(rng: Generator, example: TrainingExample, error_probability: float) -> FrameConditioning:
    """Return the guide of `example`, per tick. Each kind of error occurs with `error_probability`."""
    lead, tick_count = example.tracks[0], len(example.tracks[0].notes)
    phonemes, notes = np.full(tick_count, UNKNOWN), np.full(tick_count, NOTE_UNKNOWN, np.float32)
    if Guidance.PHONEMES in example.guidance:
        phonemes = lead.phonemes.copy()
        for start, end in find_nonzero_runs(phonemes) if rng.random() < error_probability else ():
            if phonemes[start] > SINGING and rng.random() < 0.15:
                phonemes[start:end] = rng.choice([SINGING, int(rng.integers(SINGING, len(INVENTORY)))])
    elif Guidance.ACTIVITY in example.guidance:
        phonemes = np.where(lead.phonemes == REST, REST, SINGING)
        for start, end in find_nonzero_runs(phonemes == REST):
            if (end - start) * TICK_SECONDS < 0.2:
                phonemes[start:end] = SINGING
    if Guidance.MELODY in example.guidance:
        notes = _perturb_notes(rng, lead, error_probability)
    phonemes = phonemes[_jitter_ticks(rng, tick_count, error_probability)]
    notes = notes[_jitter_ticks(rng, tick_count, error_probability)]
    for values, unknown in ((phonemes, UNKNOWN), (notes, NOTE_UNKNOWN)):
        if rng.random() < error_probability / 2:
            start = int(rng.integers(-tick_count // 4, tick_count))
            values[max(0, start) : max(0, start + rng.integers(tick_count // 2))] = unknown
    note_indices = np.flatnonzero(notes > NOTE_REST)
    if len(note_indices) and rng.random() < error_probability / 4:  # a single note, typed as a hint
        distance = np.abs(np.arange(tick_count) - rng.choice(note_indices))
        notes[distance * TICK_SECONDS > rng.uniform(0.15, 1)] = NOTE_UNKNOWN
    return FrameConditioning(phonemes, notes)


def _perturb_notes(rng: Generator, lead: PartTrack, error_probability: float) -> Floats:
    notes = lead.notes.astype(np.float32)
    if rng.random() < 0.5:  # a score sustains its notes through consonants; a transcription does not
        for start, end in find_nonzero_runs(notes == NOTE_REST):
            if start and (end - start) * TICK_SECONDS < 0.2:
                notes[start:end] = notes[start - 1]
    for start, end in find_nonzero_runs(notes) if rng.random() < error_probability else ():
        if rng.random() < 0.08:
            notes[start:end] += rng.choice([-2, -1, 1, 2])
    return notes


def _jitter_ticks(rng: Generator, tick_count: int, error_probability: float) -> Ints:
    """Return the source tick of each tick, with a smooth timing error."""
    jitter_seconds = rng.uniform(0.01, 0.06) * (rng.random() < error_probability)
    offsets = generate_smooth_noise(rng, tick_count, 0.5) * jitter_seconds / TICK_SECONDS
    return np.clip(np.arange(tick_count) + offsets, 0, tick_count - 1).astype(np.int64)
