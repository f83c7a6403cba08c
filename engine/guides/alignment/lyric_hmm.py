"""Builds the HMM of lyrics: one step per phoneme, with optional steps for rests and unlisted words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unchoir.engine.guides.alignment.hmm import Anchor, LeftToRightHmm, Step
from unchoir.engine.guides.alignment.phoneme_emissions import ONSET_COLUMN
from unchoir.engine.guides.alignment.phrases import Phrase, has_only_line_starts
from unchoir.engine.guides.g2p.phonemes import Phoneme
from unchoir.engine.guides.guide import Unit
from unchoir.engine.guides.phoneme_inventory import INDEX, REST, UNKNOWN
from unchoir.engine.guides.rests import MAX_PAUSE_SECONDS

_CONSONANT_SECONDS = {
    INDEX[name]: duration
    for names, duration in (("s sh ch ts", 0.12), ("p t k f th h cl jh", 0.095), ("r d dh b g", 0.055))
    for name in names.split()
}
_DEFAULT_CONSONANT_SECONDS = 0.075
_LAST_VOWEL_RATIO = 2.4
"""The typical duration of a line's last vowel, relative to the other vowels."""
_SUNG_FRACTION = 0.8
"""The typical fraction of the time between two line starts that is sung. The remainder is a pause."""
_MAX_STATES_PER_VOWEL = 4
_FILLER_SKIP, _JUMP_FROM_LINE, _JUMP_FROM_FILLER = 0.98, 1e-3, 1e-2
_UNSUNG_LINE_PROBABILITY = 0.05
BREATH_SECONDS = 0.3
MIN_GAP_SECONDS = 0.06
FILLER_SECONDS = 8.0


class PhonemePosition(NamedTuple):
    """The position in the lyrics of a step's phoneme, and its index in the inventory."""

    phrase_index: int
    word_index: int
    phoneme: int


def get_consonant_seconds(phoneme: Phoneme) -> float:
    """Return the typical duration of `phoneme`, or 0 if it is a nucleus."""
    return 0.0 if phoneme.is_nucleus else _CONSONANT_SECONDS.get(phoneme.id, _DEFAULT_CONSONANT_SECONDS)


class LyricHmm(LeftToRightHmm):
    def __init__(self, steps: Sequence[Step], positions: Sequence[PhonemePosition | None]) -> None:
        """`positions` has an entry for each of `steps`, which is None between words."""
        super().__init__(steps)
        self.positions = positions


def estimate_syllable_seconds(phrases: Sequence[Phrase]) -> float:
    """Return the median syllable duration of `phrases`, limited to 1 second.

    For lines with no end time it is the lower quartile, since their durations include pauses and interludes.
    """
    durations = [(phrase.end - phrase.start) / phrase.syllable_count for phrase in phrases]
    return min(1.0, float(np.quantile(durations, 0.25 if has_only_line_starts(phrases) else 0.5)))


def build_timed_hmm(
    phrases: Sequence[Phrase], frame_rate: float, spread: float, at_vowels: bool, syllable_seconds: float = 0
) -> LyricHmm:
    """Build the HMM of `phrases` at `frame_rate`, with times accurate to about `spread` seconds.

    If `at_vowels`, times are vowel onsets, as in a score. A `syllable_seconds` of 0 is estimated.
    """
    builder = _HmmBuilder(frame_rate)
    syllable_seconds = syllable_seconds or estimate_syllable_seconds(phrases)
    sung_fraction = _SUNG_FRACTION if has_only_line_starts(phrases) else 1.0

    def make_anchor(time: float) -> Anchor:
        return Anchor(time * frame_rate + 0.5, max(spread * frame_rate, 0.5))

    builder.add_gap(phrases[0].start)
    next_starts = [phrase.start for phrase in phrases[1:]] + [phrases[-1].end + MAX_PAUSE_SECONDS]
    for phrase_index, (phrase, next_start) in enumerate(zip(phrases, next_starts, strict=True)):
        duration = phrase.end - phrase.start
        if not phrase.has_end:
            duration = sung_fraction * min(duration, 1.5 * syllable_seconds * phrase.syllable_count)
        steps = builder.add_phrase(phrase_index, phrase, duration)
        first_vowel = next((step for step in steps if step.onset_column == ONSET_COLUMN), steps[0])
        (first_vowel if at_vowels else steps[0]).anchor = make_anchor(phrase.start)

        if phrase.has_end and next_start - phrase.end > MIN_GAP_SECONDS:
            if phrase.unit == Unit.LINE:
                builder.add_filler(REST, BREATH_SECONDS, skip=0.95)  # a subtitle outlasts its words
            builder.add_gap(next_start - phrase.end).anchor = make_anchor(phrase.end)
        elif phrase.has_end:
            builder.add_filler(REST, BREATH_SECONDS, skip=0.95)
        else:
            gap_seconds = next_start - phrase.start - duration
            skip = 0.5 if phrase.unit == Unit.LINE else 0.8
            builder.add_filler(REST, max(gap_seconds, BREATH_SECONDS), skip)
            if gap_seconds > MAX_PAUSE_SECONDS / 2:
                builder.add_filler(UNKNOWN, gap_seconds, skip=0.5)
    return builder.build()


def build_untimed_hmm(phrases: Sequence[Phrase], frame_rate: float, syllable_seconds: float) -> LyricHmm:
    """Build the HMM of `phrases` at `frame_rate`, with a mean syllable duration of `syllable_seconds`.

    Lines occur in order, but may be omitted, repeated, or separated by words that are not in the text.
    """
    builder = _HmmBuilder(frame_rate)
    for phrase_index, phrase in enumerate(phrases):
        builder.add_filler(UNKNOWN, FILLER_SECONDS, skip=_FILLER_SKIP).jump_out = _JUMP_FROM_FILLER
        pause = builder.add_filler(REST, 2 * BREATH_SECONDS, skip=0.3)
        pause.jump_in = 1 / len(phrases)
        steps = builder.add_phrase(phrase_index, phrase, syllable_seconds * phrase.syllable_count)
        steps[0].bypass, steps[0].rejoins = _UNSUNG_LINE_PROBABILITY, True
        steps[-1].jump_out = _JUMP_FROM_LINE
    builder.add_filler(REST, 2 * BREATH_SECONDS, skip=0.3).rejoins = True
    builder.add_filler(UNKNOWN, FILLER_SECONDS).jump_out = _JUMP_FROM_FILLER
    return builder.build()


class _HmmBuilder:
    def __init__(self, frame_rate: float) -> None:
        self._frame_rate = frame_rate
        self._steps: list[Step] = []
        self._positions: list[PhonemePosition | None] = []

    def build(self) -> LyricHmm:
        """Return the HMM of the steps added so far."""
        return LyricHmm(self._steps, self._positions)

    def add_filler(self, column: int, duration: float, skip: float = 0.0) -> Step:
        """Add a step of `duration` seconds that emits `column`, and is skipped with probability `skip`."""
        frame_count = duration * self._frame_rate
        return self._add_step(Step((column,), frame_count, 2 if skip and frame_count > 4 else 1, skip), None)

    def add_gap(self, duration: float) -> Step:
        """Add the gap of `duration` seconds between two timed lyrics."""
        column = REST if duration <= MAX_PAUSE_SECONDS else UNKNOWN
        return self._add_step(Step((column,), max(duration * self._frame_rate, 2), skip=0.01), None)

    def add_phrase(self, phrase_index: int, phrase: Phrase, duration: float) -> list[Step]:
        """Add and return the steps of `phrase`, number `phrase_index`, which lasts `duration` seconds."""
        frame_count = duration * self._frame_rate
        if len(phrase.phonemes) > max(frame_count, 3):  # impossibly fast: the times or the words are wrong
            phrase = phrase.remove_phonemes()
        consonant_seconds = sum(map(get_consonant_seconds, phrase.phonemes))
        consonant_scale = min(1.0, 0.6 * duration / consonant_seconds) if consonant_seconds else 1.0
        vowel_seconds = duration - consonant_scale * consonant_seconds
        vowel_length = vowel_seconds * self._frame_rate / (phrase.syllable_count + _LAST_VOWEL_RATIO - 1)
        remaining_vowel_count, start_index = phrase.syllable_count, len(self._steps)
        for word_index, word in enumerate(phrase.words):
            if word_index:
                self.add_filler(REST, BREATH_SECONDS, skip=0.98)
            for phoneme in word.phonemes:
                remaining_vowel_count -= phoneme.is_nucleus
                if phoneme.is_nucleus:
                    length = vowel_length * (1 if remaining_vowel_count else _LAST_VOWEL_RATIO)
                    state_count = max(1, min(_MAX_STATES_PER_VOWEL, int(length / 2)))
                    step = Step((phoneme.id,), length, state_count, onset_column=ONSET_COLUMN)
                else:
                    length = consonant_scale * get_consonant_seconds(phoneme) * self._frame_rate
                    step = Step((phoneme.id,), length, 2 if length > 2 else 1)
                self._add_step(step, PhonemePosition(phrase_index, word_index, phoneme.id))
        return self._steps[start_index:]

    def _add_step(self, step: Step, position: PhonemePosition | None) -> Step:
        self._steps.append(step)
        self._positions.append(position)
        return step
