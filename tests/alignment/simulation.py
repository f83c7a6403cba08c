"""Synthetic performances with known labels, and a fake analyzer that predicts them with noise."""

from dataclasses import dataclass, replace

import numpy as np

from unchoir.engine.execution.runner import JobReporter
from unchoir.engine.guides.alignment.aligner import align_guide
from unchoir.engine.guides.conditioning import NOTE_UNKNOWN, PITCHES, Posteriors
from unchoir.engine.guides.guide import Lyric, Note, Unit
from unchoir.engine.guides.phoneme_inventory import INDEX, INVENTORY, REST, SINGING, UNKNOWN

FRAME_RATE = 42.0
BLOCK_FRAME_COUNT = 100


@dataclass(frozen=True)
class Syllable:
    """The consonant lasts from `start` to `vowel`, where the note starts."""

    text: str
    start: float
    vowel: float
    end: float
    pitch: float
    line: int


def make_song(seed, line_count=6, start=1.0, min_pitch=60):
    """Return `line_count` lines of eight romaji syllables, on a random walk through a major scale."""
    rng = np.random.default_rng(seed)
    scale = [min_pitch + step for step in (0, 2, 4, 5, 7, 9, 11, 12, 14)]
    syllables, time, degree = [], start, 4
    for line in range(line_count):
        for index in range(8):
            degree = int(np.clip(degree + rng.choice([-3, -2, -1, 1, 2, 3]), 0, 8))
            end = time + (1.0 if index == 7 else rng.choice([0.3, 0.3, 0.45, 0.6]))
            text = rng.choice(list("kmnrbgp")) + rng.choice(list("aiueo"))
            syllables.append(Syllable(text, time, time + 0.08, end, scale[degree], line))
            time = end
        time += 0.6
    return syllables


def warp_times(syllables, map_time):
    """Return `syllables` with `map_time` applied to each time."""
    return [
        replace(
            syllable,
            start=map_time(syllable.start),
            vowel=map_time(syllable.vowel),
            end=map_time(syllable.end),
        )
        for syllable in syllables
    ]


def transpose_song(syllables, shift):
    """Return `syllables` transposed by `shift`: semitones, or a function from time to semitones."""
    return [
        replace(syllable, pitch=syllable.pitch + (shift(syllable.start) if callable(shift) else shift))
        for syllable in syllables
    ]


def make_notes(syllables):
    """Return a note for each of `syllables`."""
    return tuple(Note(syllable.vowel, syllable.end, syllable.pitch) for syllable in syllables)


def make_words(syllables):
    """Return a timed word for each of `syllables`."""
    return tuple(Lyric(syllable.start, syllable.end, syllable.text, Unit.WORD) for syllable in syllables)


def make_lines(syllables):
    """Return the timed lines of `syllables`."""
    line_numbers = sorted({syllable.line for syllable in syllables})
    grouped = [[syllable for syllable in syllables if syllable.line == number] for number in line_numbers]
    return tuple(
        Lyric(line[0].start, line[-1].end, " ".join(syllable.text for syllable in line)) for line in grouped
    )


def make_plain_text(syllables):
    """Return the lines of `syllables` without times."""
    return tuple(Lyric(None, None, line.text) for line in make_lines(syllables))


def make_frame_labels(syllables, frame_count):
    """Return the phoneme and the pitch, or zero, of `syllables` at each of `frame_count` frames."""
    phonemes, pitches = np.full(frame_count, REST), np.zeros(frame_count)
    for syllable in syllables:
        start, vowel, end = (
            int(np.ceil(time * FRAME_RATE - 1e-6)) for time in (syllable.start, syllable.vowel, syllable.end)
        )
        phonemes[start:vowel], phonemes[vowel:end] = INDEX[syllable.text[0]], INDEX[syllable.text[1]]
        pitches[vowel:end] = syllable.pitch
    return phonemes, pitches


class FakeAnalyzer:
    """Selects each voice in turn as the lead, unless the conditioning's phonemes match one better."""

    frame_rate = FRAME_RATE

    def __init__(self, *voices, duration=None, gains=(0.9, 0.9, 0.9, 0.9)):
        self.frame_count = int((duration or max(voice[-1].end for voice in voices) + 1) * FRAME_RATE)
        self.pass_count, self._has_unguided = 0, False
        rng = np.random.default_rng(0)
        voice_labels = [make_frame_labels(voice, self.frame_count) for voice in voices]
        self.phonemes, self.pitches = voice_labels[0]
        salience = 0.05 * rng.random((self.frame_count, len(PITCHES)), np.float32)
        posteriors = []
        for (phonemes, pitches), gain in zip(voice_labels, gains, strict=False):
            vibrato_pitch = (pitches + 0.2 * np.sin(np.arange(self.frame_count) * 0.8)).astype(np.float32)
            salience = np.maximum(salience, gain * np.exp(-(((PITCHES - vibrato_pitch[:, None]) / 0.3) ** 2)))
            noise = rng.normal(size=(self.frame_count // 3 + 1, len(INVENTORY))).repeat(3, 0)[
                : self.frame_count
            ]
            weights = np.exp(4 * np.eye(len(INVENTORY))[phonemes] + noise)
            weights[:, [0, SINGING]] = 0
            posteriors.append(weights / weights.sum(axis=1, keepdims=True))
        self._salience = salience.astype(np.float16)
        self.phoneme_posteriors = np.array(posteriors, np.float16)
        self._voice_phonemes = np.array([phonemes for phonemes, _ in voice_labels])

    def predict_posteriors(self, guide):
        """Return the posteriors given the conditioning `guide`, and count the pass."""
        # As in the real analyzer, the unguided predictions are computed once.
        is_unguided = (guide.phonemes == UNKNOWN).all() and (guide.notes == NOTE_UNKNOWN).all()
        self.pass_count += not (is_unguided and self._has_unguided)
        self._has_unguided |= is_unguided
        frame_indices = np.arange(self.frame_count)
        match_counts = np.add.reduceat(
            self._voice_phonemes == guide.phonemes, frame_indices[::BLOCK_FRAME_COUNT], axis=1, dtype=int
        )
        default_voices = np.arange(match_counts.shape[1]) % len(match_counts)
        lead_voices = np.where(match_counts.any(axis=0), match_counts.argmax(axis=0), default_voices)
        lead_phonemes = self.phoneme_posteriors[
            lead_voices[frame_indices // BLOCK_FRAME_COUNT], frame_indices
        ]
        return Posteriors(self._salience, self._salience, lead_phonemes, self.phoneme_posteriors.max(axis=0))

    def align(self, guide, language="ja"):
        """Return the alignment of `guide` in `language`, and all notices as one string."""
        reporter = JobReporter()
        return align_guide(guide, self, language, reporter), "\n".join(reporter.notices)

    def compute_phoneme_accuracy(self, alignment):
        """Return the fraction of sung frames that have the correct phoneme in `alignment`."""
        return (alignment.frames.phonemes == self.phonemes)[self.phonemes != REST].mean()

    def compute_false_rest_rate(self, alignment):
        """Return the fraction of sung frames that are rests in `alignment`."""
        return (alignment.frames.phonemes == REST)[self.phonemes != REST].mean()

    def compute_note_accuracy(self, alignment):
        """Return the fraction of pitched frames that are within 0.35 semitones in `alignment`."""
        return (abs(alignment.frames.notes - self.pitches) < 0.35)[self.pitches > 0].mean()
