"""Ensembles of equals, whose lead is the top voice: choirs and duets."""

import numpy as np
from numpy.random import Generator

from unchoir.engine.guides.targets import VOICE_PARTS
from unchoir.models.data import composition, effects
from unchoir.models.data.example import Guidance
from unchoir.models.data.part_synthesis import Line, synthesize_line, synthesize_overdub
from unchoir.models.data.psola import apply_gain, choose_item, generate_smooth_noise
from unchoir.models.data.singers import Ensemble, Part, Singers, get_median_pitch, insert_random_rest

# Weight, and from the top down each line's voice part and centre pitch. A second soprano, a second
# tenor or a baritone has no part of its own.
_VOICINGS: tuple[tuple[float, tuple[tuple[str | None, float], ...]], ...] = (
    (70, (("soprano", 70), ("alto", 64), ("tenor", 58), ("bass", 50.5))),
    (6, (("soprano", 71.5), (None, 68), ("alto", 63), ("tenor", 57.5), ("bass", 50))),
    (7, (("soprano", 70), ("alto", 64), ("bass", 52))),
    (6, (("soprano", 72), (None, 67.5), ("alto", 62))),
    (2, (("soprano", 70), ("alto", 64))),
    (4, (("tenor", 62), (None, 58), (None, 53), ("bass", 47))),
    (3, (("tenor", 61), (None, 55), ("bass", 48.5))),
    (2, (("tenor", 59), ("bass", 50))),
)
_RECORDED_PROBABILITY = 0.45
"""That the top line is a recorded passage. It equals a soloist's, or natural singing would imply one."""


def build_choir(rng: Generator, singers: Singers, tick_count: int, guidance: Guidance) -> Ensemble:
    """Return equal parts from the top down, in chords or counterpoint, some with several singers."""
    weights = np.array([weight for weight, _ in _VOICINGS])
    voicing = _VOICINGS[rng.choice(len(weights), p=weights / weights.sum())][1]
    centres = -np.sort(-rng.normal([centre for _, centre in voicing], 1.2)) + rng.normal(0, 1.6)
    beat_seconds, expression = 2 ** rng.uniform(-2, 0), rng.uniform(0.15, 1)
    needs_labels = Guidance.PHONEMES in guidance
    top_line = singers.synthesize_melody(
        rng, tick_count, centres[0], needs_labels, _RECORDED_PROBABILITY, beat_seconds, expression
    )
    centres[1:] += np.clip(get_median_pitch(top_line) - centres[0], -4, 0)
    harmony = composition.generate_harmony(rng, top_line.track.notes, rng.uniform(0.1, 1.2))
    lines, homophony_probability = [top_line], rng.choice([1, 1, 0.7, 0.2])
    # Amateurs are up to 0.1 s apart. Without such choirs, loose timing would imply a soloist.
    jitter_seconds = rng.uniform(0, 0.06)
    for centre in centres[1:]:
        if rng.random() < homophony_probability:
            spans = composition.jitter_spans(rng, top_line.spans, tick_count, jitter_seconds)
            syllable_labels = top_line.syllable_labels
        elif rng.random() < 0.35:  # otherwise an expressive inner voice would always be a soloist
            lines.append(
                singers.synthesize_melody(rng, tick_count, centre - 1, False, 0.5, beat_seconds, expression)
            )
            continue
        else:
            rhythms = (
                composition.generate_rhythm(rng, tick_count, beat_seconds, 2),
                composition.stagger_spans(rng, top_line.spans, tick_count),
            )
            spans, syllable_labels = choose_item(rng, rhythms), None
        part_expression = float(np.clip(rng.normal(expression, 0.2), 0.05, 1))
        lines.append(
            singers.synthesize_harmony(
                rng, lines, harmony, spans, syllable_labels, centre, part_expression, True
            )
        )

    singers_per_part, swell_db = rng.choice([1, 2, 3, 5], p=[0.62, 0.18, 0.1, 0.1]), rng.uniform(0.5, 4)
    for line in lines:
        _add_unison_singers(rng, line, int(singers_per_part) - 1)
        if rng.random() < (0.05 if homophony_probability == 1 else 0.25):
            insert_random_rest(rng, line)
        # In a choir the loudest voice changes over time, whereas a soloist stays the loudest.
        swell = 10 ** (generate_smooth_noise(rng, tick_count, 1.2) * swell_db / 20)
        apply_gain(line.track.audio, swell.astype(np.float32))
    parts = [Part(line.track, rng.normal(0, 1.6)) for line in lines]
    # Levels that are equal over a piece differ over seconds, especially where a soprano sings low.
    parts[0].level_db += rng.uniform(0, 0.8) * np.clip(centres[0] - voicing[0][1] - 2, -7, 3)
    named_parts = {name: part for (name, _), part in zip(voicing, parts, strict=True)}
    return Ensemble(parts, top_line.tuning, False, {name: named_parts.get(name) for name in VOICE_PARTS}, 0)


def build_duet(rng: Generator, singers: Singers, tick_count: int, guidance: Guidance) -> Ensemble:
    """Return a melody and a second voice below it at about the same level, both from `singers`."""
    top_line = singers.synthesize_melody(rng, tick_count, rng.uniform(55, 74), Guidance.PHONEMES in guidance)
    harmony = composition.generate_harmony(rng, top_line.track.notes, 1)
    degrees = int(rng.choice([-2, -2, -2, -2, -3, -4, -5, -7]))
    notes = composition.transpose_diatonically(rng, top_line.track.notes, harmony.scale, degrees)
    centre = get_median_pitch(top_line) - 4
    if (style := rng.random()) < 0.4:
        second_line = synthesize_overdub(rng, top_line, notes)
    elif style < 0.6:
        spans = composition.generate_rhythm(rng, tick_count, rng.uniform(0.3, 0.9), 1.5)
        second_line = singers.synthesize_harmony(rng, [top_line], harmony, spans, None, centre, 0.7, True)
    else:
        spans = composition.jitter_spans(rng, top_line.spans, tick_count, 0.02)
        voice = singers.select_voice(rng, centre)
        second_line = synthesize_line(
            rng, voice, spans, notes, top_line.syllable_labels, top_line.tuning, rng.uniform(0.5, 1)
        )
    parts = [Part(top_line.track, 0, 0.2), Part(second_line.track, rng.uniform(-4, 3.5))]
    return Ensemble(parts, top_line.tuning, False)


def _add_unison_singers(rng: Generator, line: Line, singer_count: int) -> None:
    """Resynthesize one more singer on the notes of `line`. Any others are delayed copies, which cost less."""
    if singer_count:
        double = synthesize_overdub(rng, line, line.track.notes).track.audio
        line.track.audio += double * (rng.uniform(0.6, 1.2) * line.track.audio.std() / (double.std() + 1e-9))
    if singer_count > 1:
        line.track.audio = effects.add_chorus(
            rng, line.track.audio, line.voice.sample_rate, singer_count // 2
        )
