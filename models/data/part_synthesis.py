"""Synthesizes one part of an ensemble: from a recording, on new notes, or as an overdub."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from unchoir.engine.methods.lead.note_segmentation import estimate_tuning, find_nonzero_runs
from unchoir.models.data.composition import Spans
from unchoir.models.data.pitch import TICK_SECONDS
from unchoir.models.data.psola import (
    REST_POSITION,
    Curve,
    PartTrack,
    generate_pitch_curve,
    generate_smooth_noise,
    replay_recording,
    resynthesize_track,
    sample_values,
    transcribe_notes,
)
from unchoir.models.data.voice import Ints, Voice

_FORMANT_OCTAVES_PER_SEMITONE = 0.013


@dataclass
class Line:
    """A synthesized track, and the timing, syllables and tuning that other parts need to match it."""

    track: PartTrack
    voice: Voice
    position: Curve
    spans: Spans
    syllable_labels: Ints
    """(spans, 2): each syllable's first phoneme and vowel."""
    tuning: float


def extract_recorded_line(rng: Generator, voice: Voice, tick_count: int, centre: float | None) -> Line:
    """Return a segment of a song of `voice`: resampled, or transposed to `centre` if that is given."""
    shift = np.clip(rng.normal(1, 2), -3, 5) * (rng.random() < 0.7) if centre is None else 0
    speed = 2 ** (shift / 12) if centre is None else rng.uniform(0.65, 1.15)
    position = _select_segment(rng, voice, tick_count, speed)
    if centre is None:
        track = replay_recording(voice, position, speed)
    else:
        source_pitch = sample_values(voice.pitch, position)
        median_pitch = np.median(source_pitch[source_pitch > 0]) if source_pitch.any() else centre
        pitch = np.clip(_interpolate_unvoiced(source_pitch) + centre - median_pitch, 37, 88)
        notes = transcribe_notes(pitch * (source_pitch > 0))
        formant_ratio = _draw_formant_ratio(rng, voice, centre)
        track = resynthesize_track(voice, position, pitch, notes, formant_ratio, np.ones(tick_count))
    start_position = position[0]
    is_included = (voice.syllables[:, 2] > start_position) & (voice.syllables[:, 1] < position.max())
    vowel_to_end = (voice.syllables[is_included][:, [1, 3]] - start_position) / speed
    edges = np.clip(vowel_to_end, 0, tick_count - 1).astype(int)
    spans = [(start, end) for start, end in edges.tolist()]
    spans = [
        (start, next_start if next_start - end < 20 else end)
        for (start, end), (next_start, _) in zip(spans, [*spans[1:], (tick_count, 0)], strict=False)
    ]
    tuning = estimate_tuning(track.pitch, 1 / TICK_SECONDS)
    return Line(track, voice, position, spans, voice.syllable_phonemes[is_included], tuning)


def synthesize_line(
    rng: Generator,
    voice: Voice,
    spans: Spans,
    notes: Curve,
    syllable_labels: Ints | None,
    tuning: float,
    expression: float,
) -> Line:
    """Return `notes` sung by `voice`, one recorded syllable for each of `spans`.

    The syllables best match `syllable_labels`, or are consecutive if that is None. `tuning` is an offset in
    semitones, and `expression` ranges from 0 (steady) to 1 (a soloist).
    """
    tick_count = len(notes)
    centre = voice.compute_centre_pitch(notes)
    syllable_indices = _select_syllables(rng, voice, len(spans), syllable_labels, centre)
    position, gain = np.full(tick_count, REST_POSITION), np.ones(tick_count)
    is_staccato, onset_scale = rng.random() < 0.15, rng.uniform(0.7, 1.3)
    previous_start = 0
    for (start, end), (syllable_start, vowel_start, vowel_end, syllable_end) in zip(
        spans, voice.syllables[syllable_indices], strict=True
    ):
        end -= min((end - start) // 3, int(rng.integers(25))) * is_staccato
        onset = min(round((vowel_start - syllable_start) * onset_scale), max(0, start - previous_start) // 2)
        coda = min(syllable_end - vowel_end, (end - start) // 3)
        vowel_ticks = end - coda - start
        position[start - onset : start] = np.linspace(syllable_start, vowel_start, onset, endpoint=False)
        position[start : end - coda] = vowel_start + _stretch_vowel(vowel_ticks, vowel_end - vowel_start - 1)
        position[end - coda : end] = np.linspace(vowel_end, syllable_end, coda, endpoint=False)
        vowel_level = voice.level[vowel_start:vowel_end].mean() + 1e-5
        syllable_gain = 10 ** (rng.normal(0, 1 + expression) / 20) / vowel_level
        swell_db = np.linspace(0, rng.normal(-1, 3) * expression, end - start + onset)
        gain[start - onset : end] = syllable_gain * 10 ** (swell_db / 20)
        previous_start = start
    for start, end in find_nonzero_runs(position >= 0):
        gain[start:end] *= np.minimum(np.arange(end - start, 0, -1) / rng.uniform(4, 25), 1)
    pitch = generate_pitch_curve(rng, notes, expression) + tuning + rng.normal(0, 0.04 + 0.1 * expression)
    if voice.kind != "speech":
        pitch += sample_values(voice.pitch_fluctuation, position) * rng.uniform(0.2, 1)
    drift_db = generate_smooth_noise(rng, tick_count, 0.15) * expression
    gain *= 10 ** (drift_db / 20) * _compute_pitch_gain(rng, pitch - centre, expression)
    formant_ratio = _draw_formant_ratio(rng, voice, centre)
    track = resynthesize_track(voice, position, pitch, notes * (position >= 0), formant_ratio, gain)
    return Line(track, voice, position, spans, voice.syllable_phonemes[syllable_indices], tuning)


def synthesize_overdub(rng: Generator, line: Line, notes: Curve) -> Line:
    """Return the voice, syllables and ornaments of `line` on other `notes`, with timing errors."""
    tick_count, lead = len(notes), line.track
    timing_noise = generate_smooth_noise(rng, tick_count, 0.7) + rng.normal()
    tick_offsets = timing_noise * rng.uniform(0.01, 0.035) / TICK_SECONDS
    source_ticks = np.clip(np.arange(tick_count) + tick_offsets, 0, tick_count - 1).astype(int)
    notes, position = notes[source_ticks], line.position[source_ticks]
    ornament = np.clip(lead.pitch - lead.notes - line.tuning, -1.5, 1.5) * (lead.pitch * lead.notes > 0)
    plain_pitch = generate_pitch_curve(rng, notes, rng.uniform(0.3, 0.8)) + line.tuning
    pitch = plain_pitch + ornament[source_ticks] * rng.uniform(0, 0.7)
    centre = line.voice.compute_centre_pitch(notes)
    drift_db = generate_smooth_noise(rng, tick_count, 0.5) * 2
    gain = 10 ** (drift_db / 20) / _compute_syllable_levels(line.voice, position)
    formant_ratio = _draw_formant_ratio(rng, line.voice, centre)
    track = resynthesize_track(line.voice, position, pitch, notes, formant_ratio, gain)
    return Line(track, line.voice, position, line.spans, line.syllable_labels, line.tuning)


def _compute_pitch_gain(rng: Generator, semitones: Curve, expression: float) -> Curve:
    """Return a gain that rises with the pitch offset `semitones`, by up to about 1 dB per semitone."""
    gain: Curve = 10 ** (np.clip(semitones, -9, 9) * rng.uniform(0, 0.4 + 0.8 * expression) / 20)
    return gain


def _compute_syllable_levels(voice: Voice, position: Curve) -> Curve:
    """Return the level to normalize by: each syllable's in a syllable bank, and 1 in a song."""
    if voice.has_phrases:
        return np.ones(len(position))
    syllable = np.clip(np.searchsorted(voice.syllables[:, 0], position, "right") - 1, 0, None)
    levels: Curve = voice.level[voice.syllables[syllable, 1:3].mean(1).astype(int)] + 1e-3
    return levels


def _select_segment(rng: Generator, voice: Voice, tick_count: int, speed: float) -> Curve:
    """Return source positions that advance through one clip from shortly before a syllable."""
    vowel_start = voice.syllables[rng.integers(len(voice.syllables)), 1]
    start, end = voice.clips[np.searchsorted(voice.clips[:, 1], vowel_start, "right")]
    max_start = end - int(tick_count * speed * 0.9)
    start_position = max(start, min(vowel_start - rng.integers(tick_count * 2 // 3), max_start))
    position = start_position + speed * np.arange(tick_count)
    return np.where(position < end - 1, position, REST_POSITION)


def _interpolate_unvoiced(pitch: Curve) -> Curve:
    voiced = np.flatnonzero(pitch)
    return np.interp(np.arange(len(pitch)), voiced, pitch[voiced]) if len(voiced) else pitch + 60


def _draw_formant_ratio(rng: Generator, voice: Voice, centre: float) -> float:
    """Return the formant ratio for `voice` at the pitch `centre`: higher voices have shorter tracts."""
    octaves = (centre - voice.median_pitch) * _FORMANT_OCTAVES_PER_SEMITONE + rng.normal(0.02, 0.1)
    return float(2 ** np.clip(octaves, -0.3, 0.45))


def _stretch_vowel(tick_count: int, source_tick_count: int) -> Curve:
    """Return offsets into a vowel: its attack at the recorded speed, and the rest stretched to fit."""
    attack_ticks = min(tick_count, source_tick_count) / 4
    source_offsets = [0, attack_ticks, min(tick_count, source_tick_count)]
    return np.interp(np.arange(tick_count), [0, attack_ticks, tick_count], source_offsets)


def _select_syllables(
    rng: Generator, voice: Voice, syllable_count: int, syllable_labels: Ints | None, centre: float
) -> Ints:
    distance = np.abs(voice.syllable_pitches - centre)
    if syllable_labels is None and voice.kind != "syllables":
        return (rng.integers(len(distance)) + np.arange(syllable_count)) % len(distance)
    pool = np.argsort(distance + rng.uniform(0, 10, len(distance)))[:600]
    if syllable_labels is None:
        return rng.choice(pool[:300], syllable_count)
    pool_labels = voice.syllable_phonemes[pool]
    scores = (pool_labels[:, 0] == syllable_labels[:, :1]) + 2 * (pool_labels[:, 1] == syllable_labels[:, 1:])
    syllable_indices: Ints = pool[(scores + rng.random(scores.shape)).argmax(1)]
    return syllable_indices
