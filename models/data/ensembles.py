"""Training examples mixed from solo voices.

An example needs a unique target. A soloist and a choir's top voice can sound alike for a few seconds,
so they are separate targets, and each example defines only the targets that its ensemble has.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from unchoir.engine.guides.targets import ALL_VOICES, SOLOIST, TOP_VOICE
from unchoir.models.data import effects
from unchoir.models.data.accompaniment import Accompaniment
from unchoir.models.data.choirs import build_choir, build_duet
from unchoir.models.data.effects import db_to_gain
from unchoir.models.data.example import Guidance, TrainingExample
from unchoir.models.data.pitch import TICK_SECONDS, Floats, compute_rms
from unchoir.models.data.psola import apply_gain, choose_item, generate_smooth_noise
from unchoir.models.data.singers import Ensemble, Part, Singers, insert_rest
from unchoir.models.data.soloists import build_arrangement, build_loose_group, build_soloist, build_two_songs
from unchoir.models.data.voice import Voice

_BUILDERS = (build_soloist, build_arrangement, build_loose_group, build_two_songs, build_choir, build_duet)
_BUILDER_WEIGHTS = {
    Guidance.VOICE_PART: (0, 0, 0, 0, 1, 0),
    Guidance.ALL_VOICES: (3, 6, 0.5, 0, 5, 1),
    Guidance.MELODY: (2, 3, 1.2, 0.7, 5, 1.5),
    Guidance.PHONEMES: (2, 2, 1.6, 5, 1.1, 0.7),
    Guidance.ACTIVITY: (2.5, 3, 2.5, 0, 4, 1.3),
    Guidance.NONE: (2.5, 4.5, 4, 0, 3, 1.4),
}
"""The first row whose key the guidance includes applies."""


class EnsembleSource:
    """Mixes examples from `voices`, with the impulse responses `rooms` and optional `accompaniment`."""

    def __init__(
        self, voices: Sequence[Voice], rooms: Sequence[Floats], accompaniment: Accompaniment | None = None
    ) -> None:
        self.singers = Singers(voices)
        self._percussion_voices = [voice for voice in voices if voice.kind == "percussion"]
        self._rooms, self._accompaniment = rooms, accompaniment
        self._sample_rate = voices[0].sample_rate

    def generate_example(self, rng: Generator, tick_count: int, guidance: Guidance) -> TrainingExample:
        """Return a random ensemble of `tick_count` ticks whose target `guidance` identifies."""
        weights = np.array(next(row for key, row in _BUILDER_WEIGHTS.items() if key in guidance))
        build = _BUILDERS[rng.choice(len(weights), p=weights / weights.sum())]
        ensemble = build(rng, self.singers, tick_count, guidance)
        is_all_voices = Guidance.ALL_VOICES in guidance
        if is_all_voices and ensemble.has_soloist and rng.random() < 0.3:
            del ensemble.parts[1:]
            ensemble.has_soloist, ensemble.percussion_probability = None, 0
        target, target_parts = _select_target(rng, ensemble, guidance)
        parts = ensemble.parts
        if rng.random() < 0.02 and (target == SOLOIST or guidance):
            ensemble.has_soloist = None
            for part in parts if is_all_voices else parts[:1]:
                insert_rest(part.track, 0, tick_count)

        stems = np.zeros((2, round(tick_count * TICK_SECONDS * self._sample_rate)), np.float32)
        for index, part in enumerate(parts):
            stems[int(index > 0 and not is_all_voices)] += self._render_part(rng, part)
        is_choir = bool(ensemble.voice_parts)
        accompaniment_probability = 0.8 if is_all_voices else 0.3 if is_choir else 0.18
        has_accompaniment = rng.random() < accompaniment_probability and bool(self._accompaniment)
        if self._accompaniment and has_accompaniment:
            part_notes = [part.track.notes for part in parts]
            gain = db_to_gain(rng.uniform(-8, 5) + 2 * is_choir)
            stems[1] += self._accompaniment.render(rng, part_notes, ensemble.tuning, is_choir) * gain
        if self._percussion_voices and rng.random() < ensemble.percussion_probability:
            voice = choose_item(rng, self._percussion_voices)
            percussion = effects.generate_percussion(rng, voice, tick_count)
            stems[int(not is_all_voices)] += percussion * db_to_gain(rng.uniform(-16, 0))
        lead, backing = self._apply_recording_effects(rng, stems, is_choir) * 0.05

        indices = {name: parts.index(part) if part else len(parts) for name, part in target_parts.items()}
        tracks, target = [part.track for part in parts], ALL_VOICES if is_all_voices else target
        return TrainingExample(
            lead, backing, tracks, guidance, target, indices, ensemble.has_soloist, has_accompaniment
        )

    def _render_part(self, rng: Generator, part: Part) -> Floats:
        track, sample_rate, tick_count = part.track, self._sample_rate, len(part.track.notes)
        audio = effects.randomize_timbre(rng, track, sample_rate, rng.random() < part.low_pass_probability)
        if rng.random() < 0.5:
            effects.add_shimmer(rng, audio, sample_rate)
        if rng.random() < 0.2:
            effects.compress_dynamics(rng, audio, sample_rate, tick_count)
        levels = compute_rms(audio, sample_rate, tick_count)
        rms = np.sqrt(np.mean(levels[track.pitch > 0] ** 2)) if track.pitch.any() else 1
        drift_db = generate_smooth_noise(rng, tick_count, rng.uniform(0.4, 2)) * rng.uniform(0.5, 2)
        gain = 10 ** ((part.level_db + drift_db) / 20) / (max(rms, 0.1 * levels.max()) + 1e-6)
        apply_gain(audio, gain.astype(np.float32))
        track.pitch = track.pitch * (levels * gain > 0.02)
        return audio

    def _apply_recording_effects(self, rng: Generator, stems: Floats, is_choir: bool) -> Floats:
        sample_rate = self._sample_rate
        if rng.random() < (0.6 if is_choir else 0.42):
            is_distant = rng.random() < (0.55 if is_choir else 0.17)
            stems = effects.add_reverberation(rng, stems, self._rooms, sample_rate, is_distant)
        stems[1] += effects.generate_noise(rng, stems.shape[1], sample_rate)
        return effects.limit_bandwidth(rng, stems, sample_rate) if rng.random() < 0.25 else stems


def _select_target(
    rng: Generator, ensemble: Ensemble, guidance: Guidance
) -> tuple[str, dict[str, Part | None]]:
    """Move the part to be separated to the front of `ensemble.parts`.

    Returns its target name, and the part that each defined target refers to.
    """
    parts, target = ensemble.parts, TOP_VOICE if ensemble.has_soloist is False else SOLOIST
    selected = parts[0]
    target_parts = {target: selected, **ensemble.voice_parts}
    if Guidance.VOICE_PART in guidance:
        present_parts = [(name, part) for name, part in ensemble.voice_parts.items() if part]
        target, selected = choose_item(rng, present_parts)
        ensemble.has_soloist = None if guidance != Guidance.VOICE_PART else False
    elif Guidance.MELODY in guidance:
        if rng.random() < (0.75 if ensemble.voice_parts else 0.3):
            selected = choose_item(rng, parts)
            selected.level_db = max(selected.level_db, max(part.level_db for part in parts) - 6)
        target, ensemble.has_soloist = SOLOIST, None
        target_parts[SOLOIST] = selected
    parts.remove(selected)
    parts.insert(0, selected)
    return target, target_parts
