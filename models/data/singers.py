"""Selects voices for the parts of an ensemble, and synthesizes melodies and harmonies with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from unchoir.engine.guides.phoneme_inventory import REST
from unchoir.models.data import composition
from unchoir.models.data.part_synthesis import Line, extract_recorded_line, synthesize_line
from unchoir.models.data.psola import PartTrack, apply_gain
from unchoir.models.data.voice import Ints, Voice

_KIND_WEIGHTS = {"song": 1.3, "syllables": 1.0, "speech": 0.5, "vowel": 0.8}
_FADE_TICKS = 12


@dataclass(eq=False)
class Part:
    track: PartTrack
    level_db: float
    low_pass_probability: float = 0.1
    """The probability of a low-pass filter, which imitates a hum or a soft head voice."""


@dataclass
class Ensemble:
    parts: list[Part]
    """The lead comes first."""
    tuning: float
    has_soloist: bool | None
    """False if the lead is the top voice among equals; None if the audio is ambiguous."""
    voice_parts: dict[str, Part | None] = field(default_factory=dict)
    """For a choir, the soprano, alto, tenor and bass parts; None for a part that is absent."""
    percussion_probability: float = 0.1


class Singers:
    """The pitched voices among `voices`, with the weights by which they are drawn."""

    def __init__(self, voices: Sequence[Voice]) -> None:
        self.voices = [voice for voice in voices if voice.kind != "percussion" and len(voice.syllables)]
        self._pitches = np.array([voice.median_pitch for voice in self.voices])
        self._weights = np.array(
            [min(len(voice.syllables), 2500) ** 0.5 * _KIND_WEIGHTS[voice.kind] for voice in self.voices]
        )
        self._label_weights = np.array(
            [1 if voice.has_consonants else 0.12 if voice.has_phonemes else 1e-6 for voice in self.voices]
        )
        self._phrase_weights = np.array([1 if voice.has_phrases else 1e-3 for voice in self.voices])

    def select_voice(
        self, rng: Generator, centre: float, needs_labels: bool = False, needs_phrases: bool = False
    ) -> Voice:
        """Draw a voice near the MIDI pitch `centre`. `needs_labels` and `needs_phrases` are soft."""
        weights = self._weights * (_compute_range_fit(self._pitches, centre) + 0.04)
        phrase_weights = self._phrase_weights if needs_phrases else 1
        weights *= (self._label_weights if needs_labels else 1) * phrase_weights
        return self.voices[rng.choice(len(weights), p=weights / weights.sum())]

    def synthesize_melody(
        self,
        rng: Generator,
        tick_count: int,
        centre: float,
        needs_labels: bool = False,
        recorded_probability: float = 0.5,
        beat_seconds: float | None = None,
        expression: float | None = None,
        voice: Voice | None = None,
    ) -> Line:
        """Return a recorded passage, with `recorded_probability`, or else a new melody around `centre`."""
        # Few voices have both phrases and phoneme labels, so they must not become the usual guided lead.
        is_recorded = rng.random() < recorded_probability * (0.8 if needs_labels else 1)
        voice = voice or self.select_voice(rng, centre, needs_labels, is_recorded)
        if is_recorded and voice.has_phrases:
            is_in_range = rng.random() < _compute_range_fit(np.array(voice.median_pitch), centre)
            return extract_recorded_line(rng, voice, tick_count, None if is_in_range else centre)
        beat_seconds = beat_seconds or 2 ** rng.uniform(-2.6, -0.7)
        spans = composition.generate_rhythm(rng, tick_count, beat_seconds, 2.5)
        notes = composition.generate_melody(rng, spans, tick_count, centre)
        tuning = rng.normal(0, 0.15)
        return synthesize_line(rng, voice, spans, notes, None, tuning, expression or rng.uniform(0.2, 1))

    def synthesize_harmony(
        self,
        rng: Generator,
        lines: Sequence[Line],
        harmony: composition.Harmony,
        spans: composition.Spans,
        syllable_labels: Ints | None,
        centre: float,
        expression: float,
        is_below: bool = False,
    ) -> Line:
        """Return chord tones around `centre` that complement `lines`; if `is_below`, under the last one."""
        jitter_seconds = 0.008 + 0.03 * expression * rng.random()
        spans = composition.jitter_spans(rng, spans, len(harmony.chords), jitter_seconds)
        other_parts = [line.track.notes for line in lines]
        notes = composition.generate_harmony_part(rng, spans, harmony, centre, other_parts, is_below)
        voice = self.select_voice(rng, centre, syllable_labels is not None and rng.random() < 0.6)
        return synthesize_line(rng, voice, spans, notes, syllable_labels, lines[0].tuning, expression)


def get_median_pitch(line: Line) -> float:
    """Return the median of the MIDI notes of `line`, or its voice's median pitch if it is silent."""
    return line.voice.compute_centre_pitch(line.track.notes)


def insert_rest(track: PartTrack, start_tick: int, stop_tick: int) -> None:
    """Silence the audio and labels of `track` from `start_tick` to `stop_tick`, in place."""
    ticks = np.arange(len(track.notes))
    gain = np.clip(np.maximum(start_tick - ticks, ticks - stop_tick) / _FADE_TICKS, 0, 1)
    apply_gain(track.audio, gain.astype(np.float32))
    track.pitch, track.notes = track.pitch * (gain > 0), track.notes * (gain > 0)
    track.phonemes = np.where(gain > 0, track.phonemes, REST)


def insert_random_rest(rng: Generator, line: Line) -> None:
    """Silence `line` between two of its syllable boundaries, or from or to an end of the example."""
    boundaries = [0, 0, *(start for start, _ in line.spans), len(line.track.notes)]
    start = int(rng.choice(boundaries)) if rng.random() < 0.6 else 0
    stop = boundaries[np.abs(np.array(boundaries) - start - rng.integers(150, 800)).argmin()]
    insert_rest(line.track, start, stop)


def _compute_range_fit(median_pitch: np.ndarray, centre: float) -> np.ndarray:
    """Near 1 where `centre` is in a voice's range. Shifting up sounds better than shifting down."""
    return np.asarray(np.exp(-(((centre - median_pitch - 3) / 7) ** 2)))
