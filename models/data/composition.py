"""Generates random rhythms, melodies, chords and harmony parts. Times are in ticks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from unchoir.engine.methods.lead.note_segmentation import find_nonzero_runs
from unchoir.models.data.pitch import TICK_SECONDS
from unchoir.models.data.psola import Curve
from unchoir.models.data.voice import Ints

Spans = list[tuple[int, int]]

_MAJOR_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])
_PITCHES = np.arange(38, 86)
_BREATH_SECONDS = 0.15


class Harmony(NamedTuple):
    scale: Ints
    chords: NDArray[np.bool_]
    """(ticks, 12): the pitch classes of the chord."""


def generate_rhythm(rng: Generator, tick_count: int, beat_seconds: float, max_rest_seconds: float) -> Spans:
    """Return syllable spans over `tick_count` ticks, in phrases separated by up to `max_rest_seconds`."""
    spans, time, max_phrase_seconds = [], -rng.uniform(0, 4), rng.choice([3, 7, 7])
    while time < tick_count * TICK_SECONDS:
        phrase_end = time + rng.uniform(1.5, max_phrase_seconds)
        while time < phrase_end:
            duration = beat_seconds * rng.choice([0.5, 1, 1, 1, 1, 1.5, 2, 2, 3, 4])
            start, end = round(time / TICK_SECONDS), round((time + duration) / TICK_SECONDS)
            spans.append((max(0, start), min(tick_count, end)))
            time += duration
        time += _BREATH_SECONDS + max_rest_seconds * rng.random() ** 2
    return [(start, end) for start, end in spans if end - start > 8]


def generate_melody(rng: Generator, spans: Spans, tick_count: int, centre: float) -> Curve:
    """Return a random walk on a scale around `centre`: one note, or at times two, for each of `spans`."""
    scale = _PITCHES[np.isin((_PITCHES - rng.integers(12)) % 12, _MAJOR_SCALE)]
    centre_degree = int(np.abs(scale - centre).argmin())
    notes, degree = np.zeros(tick_count), centre_degree + rng.integers(-2, 3)
    for start, end in spans:
        for note_start in (
            (start, (start + end) // 2) if end - start > 50 and rng.random() < 0.2 else (start,)
        ):
            step = rng.choice([-4, -3, -2, -1, -1, -1, 0, 0, 1, 1, 1, 2, 3, 4])
            degree += step - int((degree - centre_degree) / 3)
            degree = np.clip(degree, 0, len(scale) - 1)
            notes[note_start:end] = scale[degree]
    return notes


def generate_harmony(rng: Generator, melody: Curve, chord_seconds: float) -> Harmony:
    """Return chords in the key of `melody`, at least `chord_seconds` long, that contain its notes."""
    histogram = np.bincount(melody[melody > 0].astype(int) % 12, minlength=12) + rng.random(12)
    scale = (max(range(12), key=lambda key: histogram[(_MAJOR_SCALE + key) % 12].sum()) + _MAJOR_SCALE) % 12
    chords, last_change = np.zeros((len(melody), 12), bool), -np.inf
    for start, _ in find_nonzero_runs(melody) or [(0, 0)]:
        if (start - last_change) * TICK_SECONDS >= chord_seconds:
            degree = int(np.abs((scale - melody[start] + 6) % 12 - 6).argmin()) - 2 * rng.integers(3)
            tones = scale[(degree + 2 * np.arange(4 if rng.random() < 0.2 else 3)) % 7]
            chords[start if last_change >= 0 else 0 :] = np.isin(range(12), tones)
            last_change = start
    return Harmony(scale, chords)


def generate_harmony_part(
    rng: Generator,
    spans: Spans,
    harmony: Harmony,
    centre: float,
    other_parts: Sequence[Curve],
    is_below: bool,
) -> Curve:
    """Return chord tones of `harmony` on `spans`, near `centre`, that seldom double `other_parts`.

    If `is_below`, they are seldom above the last of `other_parts`.
    """
    notes, previous_pitch = np.zeros(len(harmony.chords)), centre
    for start, end in spans:
        middle = (start + end) // 2
        is_passing_note = rng.random() < 0.12
        is_chord_tone = harmony.chords[middle][_PITCHES % 12]
        allowed = np.isin(_PITCHES % 12, harmony.scale) if is_passing_note else is_chord_tone
        distance = np.abs(_PITCHES - (previous_pitch + centre) / 2)
        cost = distance + rng.uniform(0, 3, len(_PITCHES)) + 99 * ~allowed
        for other_notes in other_parts:
            cost += 2.5 * (np.abs(_PITCHES - other_notes[middle]) < 1.5)
        if is_below and other_parts[-1][middle]:
            cost += 7 * (other_parts[-1][middle] < _PITCHES)
        notes[start:end] = previous_pitch = _PITCHES[cost.argmin()]
    return notes


def transpose_diatonically(rng: Generator, melody: Curve, scale: Ints, degrees: int) -> Curve:
    """Return `melody` shifted by `degrees` of `scale`; some notes are in unison or a step wider."""
    scale_pitches = np.flatnonzero(np.isin(np.arange(128) % 12, scale))
    notes, unison_probability = np.zeros(len(melody)), rng.choice([0, 0, 0.15, 0.4])
    for start, end in find_nonzero_runs(melody):
        step = degrees + np.sign(degrees) * (rng.random() < 0.25)
        shifted_pitch = scale_pitches[np.abs(scale_pitches - melody[start]).argmin() + step]
        is_unison = not degrees or rng.random() < unison_probability
        notes[start:end] = melody[start] if is_unison else max(shifted_pitch, 38)
    return notes


def stagger_spans(rng: Generator, spans: Spans, tick_count: int) -> Spans:
    """Return `spans` with an independent onset and tempo for each phrase."""
    staggered: Spans = []
    previous_end, phrase_start, delay, time_scale = -np.inf, 0, 0.0, 1.0
    for start, end in spans:
        if (start - previous_end) * TICK_SECONDS > _BREATH_SECONDS:
            phrase_start = start
            delay, time_scale = rng.normal(0, 0.15) / TICK_SECONDS, 2 ** rng.normal(0, 0.25)
        min_start = staggered[-1][1] if staggered else 0
        edges = phrase_start + delay + (np.array([start, end]) - phrase_start) * time_scale
        new_start, new_end = np.clip(edges, min_start, tick_count - 1)
        if new_end - new_start > 8:
            staggered.append((int(new_start), int(new_end)))
        previous_end = end
    return staggered


def jitter_spans(rng: Generator, spans: Spans, tick_count: int, jitter_seconds: float) -> Spans:
    """Return `spans` with normally distributed timing errors of about `jitter_seconds`."""
    mean_delay = rng.normal(0, jitter_seconds / 2)
    new_edges = {
        edge: int(np.clip(edge + rng.normal(mean_delay, jitter_seconds) / TICK_SECONDS, 0, tick_count - 1))
        for edge in sorted({edge for span in spans for edge in span})
    }
    return [(new_edges[start], max(new_edges[end], new_edges[start])) for start, end in spans]
