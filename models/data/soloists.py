"""Ensembles whose lead is a soloist, or a singer whom only the guide identifies."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from unchoir.engine.guides.phoneme_inventory import INDEX
from unchoir.models.data import composition
from unchoir.models.data.example import Guidance
from unchoir.models.data.part_synthesis import Line, synthesize_line, synthesize_overdub
from unchoir.models.data.psola import choose_item
from unchoir.models.data.singers import Ensemble, Part, Singers, get_median_pitch, insert_random_rest
from unchoir.models.data.voice import Ints

_SCAT_ONSETS = [INDEX[name] for name in ("d", "d", "t", "b", "p", "r", "l", "n", "m", "w", "h", "ch")]
_SCAT_VOWELS = [INDEX[name] for name in "uuuaaaoi"]
_HOMOPHONIC, _SCAT, _SUSTAINED, _RESTING = range(4)


def build_soloist(rng: Generator, singers: Singers, tick_count: int, guidance: Guidance) -> Ensemble:
    """Return a louder lead in any register, over up to five homophonic, scat or sustained parts."""
    lead = singers.synthesize_melody(rng, tick_count, rng.uniform(48, 74), Guidance.PHONEMES in guidance)
    harmony = composition.generate_harmony(rng, lead.track.notes, rng.uniform(0.2, 1.6))
    shared_syllables = _compose_backing_syllables(rng, lead, tick_count)
    expression, is_overdubbed = rng.random() ** 1.2, rng.random() < 0.15
    voice_count = rng.choice(6, p=[0.03, 0.1, 0.15, 0.3, 0.34, 0.08])
    lines = [lead]
    for centre in rng.permutation([72, 65, 57, 47, 61])[:voice_count] + rng.normal(rng.uniform(-4, 2), 2):
        if rng.random() < 0.15:  # otherwise a voice that is not resynthesized would always be the lead
            lines.append(singers.synthesize_melody(rng, tick_count, centre, recorded_probability=1))
        elif is_overdubbed:
            degrees = int(rng.choice([-7, -5, -4, -2, -2, 0, 2, 2, 4]))
            notes = composition.transpose_diatonically(rng, lead.track.notes, harmony.scale, degrees)
            lines.append(synthesize_overdub(rng, lead, notes))
        else:
            spans, syllable_labels = (
                shared_syllables if rng.random() < 0.75 else _compose_backing_syllables(rng, lead, tick_count)
            )
            lines.append(
                singers.synthesize_harmony(rng, lines, harmony, spans, syllable_labels, centre, expression)
            )
    if rng.random() < 0.2:
        insert_random_rest(rng, lead)
    margin_db = rng.uniform(2, 5) + 8 * rng.random() ** 3 + 3 * (voice_count == 1) + (voice_count == 2)
    margin_db -= rng.uniform(0, 4) * (Guidance.PHONEMES in guidance)
    backing = [Part(line.track, -margin_db - rng.uniform(0, 2), 0.2) for line in lines[1:]]
    has_soloist = True if backing else None
    return Ensemble([Part(lead.track, 0), *backing], lead.tuning, has_soloist, percussion_probability=0.3)


def build_arrangement(rng: Generator, singers: Singers, tick_count: int, guidance: Guidance) -> Ensemble:
    """Return contemporary a cappella: a melody inside four backing parts, with a loud bass."""
    centre = rng.uniform(60, 71) if rng.random() < 0.7 else rng.uniform(53, 62)
    lead = singers.synthesize_melody(rng, tick_count, centre, Guidance.PHONEMES in guidance, 0.45)
    harmony = composition.generate_harmony(rng, lead.track.notes, rng.uniform(0.3, 1.6))
    shared_syllables, expression = _compose_backing_syllables(rng, lead, tick_count), rng.uniform(0.05, 0.9)
    top_centre = max(65, get_median_pitch(lead) + rng.uniform(0, 6))
    # Centre pitch, range of levels in dB, and probability of a low-pass filter.
    settings = ((top_centre, -8, -1, 0.35), (63, -9, -3, 0.25), (56, -8, -2, 0.2), (45, -5, 2, 0.3))
    lines, parts, backing_db = [lead], [Part(lead.track, 0, 0.03)], rng.uniform(-4, 0.5)
    for index, (part_centre, min_db, max_db, low_pass_probability) in enumerate(settings):
        part_centre += rng.normal(0, 2)
        if index < 3 and rng.random() < (0.25, 0.12, 0.06)[index]:
            degrees = int(rng.choice(([2, 2, 2, 3, 5], [-2, -2, -3, 0], [-5, -7, -7])[index]))
            notes = composition.transpose_diatonically(rng, lead.track.notes, harmony.scale, degrees)
            spans = composition.jitter_spans(rng, lead.spans, tick_count, 0.015)
            voice = singers.select_voice(rng, part_centre, lead.voice.has_phonemes and rng.random() < 0.7)
            line = synthesize_line(rng, voice, spans, notes, lead.syllable_labels, lead.tuning, expression)
        elif rng.random() < 0.07:
            line = singers.synthesize_melody(rng, tick_count, part_centre, recorded_probability=1)
        else:
            is_independent = rng.random() < (0.7 if index == 3 else 0.12)
            spans, syllable_labels = (
                _compose_backing_syllables(rng, lead, tick_count) if is_independent else shared_syllables
            )
            line = singers.synthesize_harmony(
                rng, lines, harmony, spans, syllable_labels, part_centre, expression, index == 3
            )
        lines.append(line)
        if index == 3 or rng.random() < 0.93:
            parts.append(Part(line.track, backing_db + rng.uniform(min_db, max_db), low_pass_probability))
    if rng.random() < 0.3:
        insert_random_rest(rng, lead)
    return Ensemble(parts, lead.tuning, True, percussion_probability=0.6)


def build_loose_group(rng: Generator, singers: Singers, tick_count: int, guidance: Guidance) -> Ensemble:
    """Return singers with independent timing. With phoneme `guidance` the lead may be no louder."""
    has_phonemes = Guidance.PHONEMES in guidance
    lead = singers.synthesize_melody(rng, tick_count, rng.uniform(48, 72), has_phonemes, 0.35)
    harmony = composition.generate_harmony(rng, lead.track.notes, rng.uniform(0.2, 1.6))
    lines = [lead]
    for centre in rng.permutation([70, 63, 56, 48])[: rng.choice([2, 3, 3, 4])] + rng.uniform(-4, 2):
        spans, expression = composition.stagger_spans(rng, lead.spans, tick_count), rng.uniform(0.4, 1)
        if rng.random() < 0.5:  # otherwise the voice that moves most would always be the lead
            notes = composition.generate_melody(rng, spans, tick_count, centre)
            voice = singers.select_voice(rng, centre)
            lines.append(synthesize_line(rng, voice, spans, notes, None, lead.tuning, expression))
        else:
            lines.append(singers.synthesize_harmony(rng, lines, harmony, spans, None, centre, expression))
    margin_db = rng.uniform(0, 3) if Guidance.PHONEMES in guidance else rng.uniform(2, 5)
    backing = [Part(line.track, -margin_db - rng.uniform(0, 1.5)) for line in lines[1:]]
    return Ensemble([Part(lead.track, 0), *backing], lead.tuning, True)


def build_two_songs(rng: Generator, singers: Singers, tick_count: int, guidance: Guidance) -> Ensemble:
    """Return unrelated lines of similar level and timbre, so that only a guide identifies the lead."""
    needs_labels = Guidance.PHONEMES in guidance
    lead = singers.synthesize_melody(rng, tick_count, rng.uniform(50, 73), needs_labels)
    parts = [Part(lead.track, 0)]
    for _ in range(rng.choice([1, 1, 1, 2])):
        voice = lead.voice if rng.random() < 0.45 else None
        centre = get_median_pitch(lead) + rng.normal(0, 3)
        line = singers.synthesize_melody(
            rng, tick_count, centre, needs_labels and rng.random() < 0.85, voice=voice
        )
        parts.append(Part(line.track, rng.normal(0, 2)))
    return Ensemble(parts, lead.tuning, True)


def _compose_backing_syllables(rng: Generator, lead: Line, tick_count: int) -> tuple[composition.Spans, Ints]:
    """Return a backing part's rhythm and syllables, whose style may change twice in the example."""
    change_ticks = np.sort(rng.integers(tick_count, size=rng.choice([0, 0, 1, 2])))
    spans: composition.Spans = []
    syllable_labels = []
    for start, stop in pairwise([0, *change_ticks, tick_count]):
        style = rng.choice(4, p=[0.36, 0.3, 0.28, 0.06] if len(change_ticks) else [0.4, 0.35, 0.25, 0])
        if style == _HOMOPHONIC:
            rhythm, syllables = lead.spans, lead.syllable_labels.tolist()
        elif style == _SCAT:
            beat_seconds = 2 ** rng.uniform(-2.4, -0.7)
            rhythm = composition.generate_rhythm(rng, tick_count, beat_seconds, float(rng.choice([0.3, 1.2])))
            syllables = [
                [choose_item(rng, _SCAT_ONSETS), choose_item(rng, _SCAT_VOWELS)]
                for _ in range(rng.integers(1, 5))
            ]
        elif style == _SUSTAINED:
            rhythm = composition.generate_rhythm(rng, tick_count, rng.uniform(0.45, 1.1), 0.4)
            syllables = [[choose_item(rng, _SCAT_VOWELS)] * 2]
        else:
            continue
        for index, (span_start, span_stop) in enumerate(rhythm):
            if start <= span_start < stop - 10:
                spans.append((span_start, min(span_stop, int(stop))))
                syllable_labels.append(syllables[index % len(syllables)])
    return spans, np.array(syllable_labels, np.int64).reshape(-1, 2)
