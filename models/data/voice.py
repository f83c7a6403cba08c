"""One singer's recordings, with the pitch, pulse and syllable analysis that PSOLA needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_closing, binary_dilation, uniform_filter1d

from unchoir.engine.guides.guide import Lyric
from unchoir.engine.guides.phoneme_inventory import INDEX, REST, SINGING, VOWELS, parse_phoneme_symbol
from unchoir.engine.methods.lead.note_segmentation import find_nonzero_runs
from unchoir.models.data.pitch import TICK_SECONDS, Floats, compute_rms, find_pulses, track_pitch

Ints = NDArray[np.int64]

_VOWELS = {INDEX[vowel] for vowel in VOWELS}
_GLIDES = {INDEX["y"], INDEX["w"]}
_MIN_HUM_TICKS, _MIN_VOWEL_TICKS, _MAX_ONSET_TICKS, _SPLIT_TICKS = 40, 9, 25, 90
_MIN_PHRASE_SECONDS = 5
FULL_SCALE = 16384
"""Half of the 16-bit range: resampling overshoots, and multitracks must keep their balance."""
VOICE_KINDS = ("song", "syllables", "vowel", "speech", "percussion")


@dataclass
class Voice:
    """Concatenated clips. Positions are in ticks unless noted. Array field names are cache file keys."""

    sample_rate: int
    audio: NDArray[np.int16]
    pitch: Floats
    level: Floats
    phonemes: Ints
    pulses: NDArray[np.float64]
    """In samples."""
    clips: Ints
    """(clips, 2): start and end."""
    syllables: Ints
    """(syllables, 4): start, the vowel's start, the vowel's end, end."""
    kind: str = "song"

    @cached_property
    def has_phrases(self) -> bool:
        """Whether the clips are continuous singing, which can be used as recorded."""
        mean_clip_seconds = len(self.pitch) * TICK_SECONDS / len(self.clips)
        return self.kind == "song" or (self.kind == "vowel" and mean_clip_seconds > _MIN_PHRASE_SECONDS)

    @cached_property
    def has_consonants(self) -> bool:
        return bool(set(np.unique(self.phonemes[self.phonemes > SINGING]).tolist()) - _VOWELS)

    @cached_property
    def has_phonemes(self) -> bool:
        return bool((self.phonemes > SINGING).any())

    @cached_property
    def pitch_fluctuation(self) -> Floats:
        """The high-pass filtered pitch, in semitones."""
        voiced = (self.pitch > 0).astype(np.float32)
        smoothed = uniform_filter1d(self.pitch, 31) / np.maximum(uniform_filter1d(voiced, 31), 0.01)
        pitch_fluctuation: Floats = np.clip(self.pitch - smoothed, -0.6, 0.6) * voiced
        return pitch_fluctuation

    @cached_property
    def syllable_pitches(self) -> Floats:
        return np.array([np.median(self.pitch[start:end]) for _, start, end, _ in self.syllables], np.float32)

    @cached_property
    def median_pitch(self) -> float:
        return float(np.median(self.pitch[self.pitch > 0]))

    @cached_property
    def syllable_phonemes(self) -> Ints:
        """(syllables, 2): the first phoneme and the vowel."""
        return self.phonemes[self.syllables[:, :2]]

    def compute_centre_pitch(self, notes: NDArray[np.floating]) -> float:
        """Return the median of the MIDI `notes`, or the voice's median pitch if they are all rests."""
        return float(np.median(notes[notes > 0])) if notes.any() else self.median_pitch

    def get_samples(self, start_tick: int, tick_count: int) -> Floats:
        """Return `tick_count` ticks of audio from `start_tick`, as floats."""
        start_index = round(start_tick * TICK_SECONDS * self.sample_rate)
        segment = self.audio[start_index : start_index + round(tick_count * TICK_SECONDS * self.sample_rate)]
        return np.divide(segment, FULL_SCALE, dtype=np.float32)


def analyze_clip(audio: Floats, sample_rate: int, labels: Sequence[Lyric]) -> Voice:
    """Analyze mono `audio` at `sample_rate`. `labels` are its timed phonemes, or empty if unknown."""
    # Five ticks are an integer number of samples at every common sample rate, so clips join exactly.
    tick_count = 5 * int(len(audio) / (5 * TICK_SECONDS * sample_rate) + 1)
    padding = round(tick_count * TICK_SECONDS * sample_rate) - len(audio)
    audio = np.pad(audio, (0, padding)) / max(1, np.abs(audio).max() / 1.99)
    level = compute_rms(audio, sample_rate, tick_count)
    pitch = track_pitch(audio, sample_rate, level)
    phonemes, syllables = _segment_by_labels(labels, tick_count) if labels else _segment_by_voicing(pitch)
    return Voice(
        sample_rate,
        np.round(audio * FULL_SCALE).astype(np.int16),
        pitch,
        level,
        phonemes,
        find_pulses(audio, sample_rate, pitch),
        np.array([[0, tick_count]]),
        _trim_vowels(syllables, pitch),
    )


def concatenate_clips(clips: Sequence[Voice], kind: str) -> Voice:
    """Concatenate the analyzed `clips` into one voice of `kind`."""
    starts = np.cumsum([0, *(len(clip.pitch) for clip in clips)])
    offset_clips = list(zip(starts, clips, strict=False))
    return Voice(
        clips[0].sample_rate,
        np.concatenate([clip.audio for clip in clips]),
        np.concatenate([clip.pitch for clip in clips]),
        np.concatenate([clip.level for clip in clips]),
        np.concatenate([clip.phonemes for clip in clips]),
        np.concatenate(
            [clip.pulses + start * TICK_SECONDS * clip.sample_rate for start, clip in offset_clips]
        ),
        np.concatenate([clip.clips + start for start, clip in offset_clips]),
        np.concatenate([clip.syllables + start for start, clip in offset_clips]),
        kind,
    )


def split_long_vowels(syllables: Ints) -> Ints:
    """Split `syllables` whose vowel spans a whole scale, so that each note is a syllable."""
    rows = []
    for start, vowel_start, vowel_end, end in syllables:
        boundary_count = 2 + (vowel_end - vowel_start) // _SPLIT_TICKS
        boundaries = np.linspace(vowel_start, vowel_end, boundary_count).astype(int)
        rows += [
            [start if left == vowel_start else left, left, right, end if right == vowel_end else right]
            for left, right in pairwise(boundaries)
        ]
    return np.array(rows, np.int64).reshape(-1, 4)


def _segment_by_labels(labels: Sequence[Lyric], tick_count: int) -> tuple[Ints, list[list[int]]]:
    phonemes = np.full(tick_count, REST)
    syllables: list[list[int]] = []
    consonants: list[tuple[int, int]] = []  # since the last vowel or rest: start and phoneme
    for label in labels:
        start, end = (min(tick_count, round((time or 0) / TICK_SECONDS)) for time in (label.start, label.end))
        label_phonemes = [INDEX[name] or SINGING for name in parse_phoneme_symbol(label.text) or "*"]
        phonemes[start:end] = label_phonemes[0]
        phonemes[(start + 2 * end) // 3 : end] = label_phonemes[-1]
        if start and phonemes[start - 1] == REST:
            consonants = []
        if label_phonemes[0] in _VOWELS or (label_phonemes == [INDEX["n"]] and end - start > _MIN_HUM_TICKS):
            onset = consonants[-2:] if consonants and consonants[-1][1] in _GLIDES else consonants[-1:]
            syllable_start = max(onset[0][0], start - _MAX_ONSET_TICKS) if onset else start
            if syllables:
                syllables[-1][3] = min(syllables[-1][3], syllable_start)
            syllables.append([syllable_start, start, end, end])
            consonants = []
        elif label_phonemes[0] > SINGING:
            if syllables and syllables[-1][3] == start:
                syllables[-1][3] = end
            consonants.append((start, label_phonemes[0]))
    return phonemes, syllables


def _segment_by_voicing(pitch: Floats) -> tuple[Ints, list[list[int]]]:
    singing = binary_closing(binary_dilation(pitch > 0, iterations=5), iterations=15)
    syllables = []
    for start, end in find_nonzero_runs(pitch > 0):
        boundaries = np.linspace(start, end, 2 + (end - start) // _SPLIT_TICKS).astype(int)
        syllables += [
            [max(0, left - 10 * (left == start)), left, right, right] for left, right in pairwise(boundaries)
        ]
    return np.where(singing, SINGING, REST), syllables


def _trim_vowels(syllables: list[list[int]], pitch: Floats) -> Ints:
    """Trim each vowel to its longest voiced segment, which is the part that is time-stretched."""
    trimmed = []
    for start, vowel_start, vowel_end, end in syllables:
        voiced_runs = find_nonzero_runs(pitch[vowel_start:vowel_end] > 0)
        voiced_start, voiced_end = max(voiced_runs, key=lambda run: run[1] - run[0], default=(0, 0))
        if voiced_end - voiced_start >= _MIN_VOWEL_TICKS and voiced_start < _MAX_ONSET_TICKS:
            new_end = vowel_start + voiced_end
            trimmed.append([start, vowel_start + voiced_start, new_end, end if end > vowel_end else new_end])
    return np.array(trimmed, np.int64).reshape(-1, 4)
