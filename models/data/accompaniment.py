"""Instrumental accompaniment. It has no pitch labels, so the network learns to reject it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
import soxr
from numpy.random import Generator

from unchoir.engine.methods.lead.note_segmentation import find_nonzero_runs
from unchoir.models.data.effects import apply_random_equalizer, db_to_gain
from unchoir.models.data.pitch import TICK_SECONDS, Floats
from unchoir.models.data.psola import Curve, choose_item

SAMPLED_NOTES = range(34, 86, 3)
"""The MIDI notes that an instrument's file holds, in order, SECONDS_PER_NOTE each."""
SECONDS_PER_NOTE = 3
_SUSTAIN_SECONDS, _RELEASE_SECONDS = 2.8, 0.08

type Event = tuple[float, int, int]
"""MIDI pitch, start tick and stop tick."""


@dataclass(frozen=True)
class Accompaniment:
    """Mono `recordings`, and sampled `instruments` that each hold SAMPLED_NOTES."""

    sample_rate: int
    recordings: Sequence[Floats]
    instruments: Sequence[Floats]

    def render(self, rng: Generator, part_notes: Sequence[Curve], tuning: float, is_choir: bool) -> Floats:
        """Return unit-RMS audio: recordings, an instrument doubling `part_notes`, or a band on their chords.

        `tuning` is the singers' offset in semitones. A choir (`is_choir`) is more often doubled.
        """
        sample_count = round(len(part_notes[0]) * TICK_SECONDS * self.sample_rate)
        style = rng.choice(3, p=[0.15, 0.6, 0.25] if is_choir else [0.5, 0.1, 0.4])
        if self.recordings and (style == 0 or not self.instruments):
            layers = [self._cut_recording(rng, sample_count) for _ in range(rng.choice([1, 1, 2]))]
        else:
            scores = [_double_parts(part_notes)] if style == 1 else _compose_band(rng, part_notes)
            layers = [self._play_events(rng, events, tuning, sample_count) for events in scores]
        if style != 1 and rng.random() < (0.15 if is_choir else 0.5):
            layers.append(_synthesize_drums(rng, sample_count, self.sample_rate))
        audio = sum(_normalize(layer) * db_to_gain(rng.uniform(-8, 0)) for layer in layers)
        return _normalize(apply_random_equalizer(rng, np.asarray(audio), self.sample_rate))

    def _cut_recording(self, rng: Generator, sample_count: int) -> Floats:
        recording, speed = choose_item(rng, self.recordings), 2 ** rng.uniform(-0.6, 0.6)
        source_count = int(sample_count * speed) + 8
        start = rng.integers(max(1, len(recording) - source_count))
        return np.resize(soxr.resample(recording[start : start + source_count], speed, 1, "LQ"), sample_count)

    def _play_events(
        self, rng: Generator, events: Sequence[Event], tuning: float, sample_count: int
    ) -> Floats:
        """Play `events` on one instrument, varied in timbre, decay and distortion."""
        audio, sample_rate = np.zeros(sample_count, np.float32), self.sample_rate
        instrument, timbre_shift = choose_item(rng, self.instruments), rng.normal(0, 4)
        decay = np.exp(-rng.choice([0, 0, 1, 4]) * rng.random() / sample_rate)
        tuning += rng.normal(0, 0.08)
        for pitch, start, stop in events:
            index = int(np.abs(np.array(SAMPLED_NOTES) - pitch - timbre_shift).argmin())
            sample_start = index * SECONDS_PER_NOTE * sample_rate
            sample = instrument[sample_start : sample_start + int(_SUSTAIN_SECONDS * sample_rate)]
            offset = max(0, round((start * TICK_SECONDS + rng.normal(0, 0.012)) * sample_rate))
            note_seconds = (stop - start) * TICK_SECONDS + _RELEASE_SECONDS
            output = audio[offset : offset + round(note_seconds * sample_rate)]
            speed = 2 ** ((pitch + tuning - SAMPLED_NOTES[index]) / 12)
            attack = sample[: sample_rate // 2]
            gain = rng.uniform(0.5, 1) / (float(attack.std()) + 1e-6) if len(sample) else 0
            _add_note(output, sample, speed, gain, decay, _RELEASE_SECONDS * sample_rate)
        return np.tanh(_normalize(audio) * rng.uniform(0.5, 5)) if rng.random() < 0.15 else audio


def _double_parts(part_notes: Sequence[Curve]) -> list[Event]:
    return [(notes[start], start, stop) for notes in part_notes for start, stop in find_nonzero_runs(notes)]


def _compose_band(rng: Generator, part_notes: Sequence[Curve]) -> list[list[Event]]:
    """Return the events of one to three players: chords, arpeggios or a bass line on the singers' notes."""
    players, beat_ticks = [], int(rng.integers(35, 80))
    for is_bass in (False, True, False)[: rng.integers(1, 4)]:
        step_ticks, events = beat_ticks * int(rng.choice([1, 1, 2, 4])), []
        pitch_classes = {0, 4, 7}
        for start in range(rng.integers(step_ticks), len(part_notes[0]), step_ticks):
            sung_classes = {round(notes[start]) % 12 for notes in part_notes if notes[start]}
            pitch_classes = sung_classes or pitch_classes
            note_range = range(28, 48) if is_bass else range(45, 86)
            chord = [note for note in note_range if note % 12 in pitch_classes]
            pitches = rng.choice(chord, 1 if is_bass or step_ticks < 60 else 3, replace=False)
            stop = start + int(step_ticks * rng.uniform(0.7, 1 if is_bass else 2))
            events += [(float(pitch), start, stop) for pitch in pitches]
        players.append(events)
    return players


def _synthesize_drums(rng: Generator, sample_count: int, sample_rate: int) -> Floats:
    """Return a looped pattern of a kick, a snare and a cymbal."""
    time = np.arange(sample_rate // 2) / sample_rate
    noise = rng.standard_normal(len(time))
    sweep = np.cumsum(rng.uniform(40, 70) + rng.uniform(40, 150) * np.exp(-time / 0.03)) / sample_rate
    hits = (
        3 * np.sin(2 * np.pi * sweep) * np.exp(-time / rng.uniform(0.04, 0.15)),
        (noise + np.sin(2 * np.pi * rng.uniform(150, 260) * time)) * np.exp(-time / rng.uniform(0.03, 0.12)),
        np.diff(noise, 2, prepend=[0, 0]) * np.exp(-time / 2 ** rng.uniform(-6, -2)) * rng.uniform(0.03, 0.2),
    )
    audio = np.zeros(sample_count + len(time), np.float32)
    step_samples = int(rng.uniform(0.12, 0.35) * sample_rate)
    pattern = rng.random((8, 3)) < [0.35, 0.25, 0.8]
    for index, start in enumerate(range(rng.integers(step_samples), sample_count, step_samples)):
        for hit in np.flatnonzero(pattern[index % 8]):
            audio[start : start + len(time)] += hits[hit] * rng.uniform(0.6, 1)
    return audio[:sample_count]


def _normalize(audio: Floats) -> Floats:
    return audio / np.float32(audio.std() + 1e-6)


@numba.njit(cache=True, fastmath=True)
def _add_note(
    output: Floats, sample: Floats, speed: float, gain: float, decay: float, release_samples: float
) -> None:
    length = min(len(output), int((len(sample) - 2) / speed))
    for index in range(length):
        left = int(index * speed)
        value = sample[left] + (index * speed - left) * (sample[left + 1] - sample[left])
        output[index] += value * gain * min((length - index) / release_samples, 1.0)
        gain *= decay
