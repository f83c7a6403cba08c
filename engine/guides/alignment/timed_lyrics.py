"""Alignment of lyrics that have exact or approximate times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.alignment.forward_backward import Emissions
from unchoir.engine.guides.alignment.lyric_hmm import LyricHmm, build_timed_hmm
from unchoir.engine.guides.alignment.phoneme_emissions import PhonemeEmissions
from unchoir.engine.guides.alignment.phrases import Phrase, build_timed_phrases, has_only_line_starts
from unchoir.engine.guides.alignment.pruning import find_unsung_lines
from unchoir.engine.guides.alignment.significance import (
    TEXT_NULL_COUNT,
    compute_timing_z_score,
    compute_z_score,
    shuffle_phonemes,
)
from unchoir.engine.guides.alignment.timing import (
    Labels,
    Segment,
    extract_segments,
    group_words,
    labels_to_segments,
    segments_to_labels,
    select_confident_labels,
)
from unchoir.engine.guides.display.lines import DisplayLine
from unchoir.engine.guides.display.schedule import schedule_lines
from unchoir.engine.guides.g2p.phonemes import Word
from unchoir.engine.guides.guide import WORDLESS, Lyric, Unit
from unchoir.engine.guides.phoneme_inventory import SINGING, UNKNOWN
from unchoir.engine.guides.spans import spans_to_mask

SPREAD_LOG_PRIORS = {0.015: 0.0, 0.05: -1.0, 0.2: -4.0}
"""The log prior of each timing error, in seconds: waveform labels, a karaoke editor, and tapped times."""
Z_SCORE_PER_ROOT_SYLLABLE, MAX_Z_THRESHOLD = 0.4, 3.0
"""The z-score of correct lyrics grows with the square root of their length, and so does the threshold."""
MIN_TESTED_SYLLABLES = 8
LINE_START_EXPONENT = np.float32(1.5)
"""Without end times the emissions need more weight, or backing voices stretch a line over its pause."""


@dataclass(frozen=True)
class LyricAlignment:
    phrases: Sequence[Phrase]
    segments: list[Segment]
    labels: Labels
    """Never REST, since rests also depend on the melody and on the guide's coverage of the recording."""
    rest_allowed_mask: NDArray[np.bool_]
    missing_lines: Sequence[str] = ()
    """The text of each line that was not found in the audio."""

    def build_display_lines(
        self, lyrics: Sequence[Lyric], words: Sequence[Sequence[Word]], duration_seconds: float
    ) -> tuple[DisplayLine, ...]:
        """Return the timed text of `lyrics` and their `words`, for `duration_seconds` of audio."""
        timed_words = [
            (phrase.positions[word_index], span)
            for phrase, word_index, span, _ in group_words(self.phrases, self.segments)
        ]
        word_texts = [[word.text for word in lyric_words] for lyric_words in words]
        return schedule_lines(lyrics, word_texts, timed_words, duration_seconds)


def align_timed_lyrics(
    lyrics: Sequence[Lyric],
    words: Sequence[Sequence[Word]],
    emission_source: PhonemeEmissions,
    follows_notes: bool,
) -> LyricAlignment | None:
    """Align `lyrics`, pronounced as `words`, to `emission_source`. None if not sung at these times.

    `follows_notes` means that the times come from an aligned melody.
    """
    phrases = build_timed_phrases(lyrics, words, emission_source.duration)
    if not phrases:
        return None
    if all(phrase.has_end and (phrase.unit == Unit.PHONEME or phrase.text == WORDLESS) for phrase in phrases):
        return _verify_labels(phrases, emission_source)
    # The threshold is that of all lines, or removing most of a wrong guide would exempt the remainder.
    z_threshold = 0.0 if follows_notes else _compute_z_threshold(phrases)
    unsung_indices = set() if follows_notes else find_unsung_lines(lyrics, words, emission_source)
    missing_lines = [lyrics[index].text for index in sorted(unsung_indices)]
    phrases = build_timed_phrases(lyrics, words, emission_source.duration, unsung_indices)
    alignment = _align_phrases(phrases, emission_source, follows_notes, z_threshold) if phrases else None
    return alignment and replace(alignment, missing_lines=missing_lines)


def _align_phrases(
    phrases: Sequence[Phrase], emission_source: PhonemeEmissions, follows_notes: bool, z_threshold: float
) -> LyricAlignment | None:
    emissions, frame_rate = emission_source.first_pass, emission_source.frame_rate
    hmms = {
        spread: build_timed_hmm(phrases, frame_rate, spread, follows_notes) for spread in SPREAD_LOG_PRIORS
    }
    spread = max(hmms, key=lambda spread: SPREAD_LOG_PRIORS[spread] + hmms[spread].compute_score(emissions))
    hmm = hmms[spread]

    def compute_score(emissions: Emissions, hmm: LyricHmm = hmm) -> float:
        emission_source.raise_if_cancelled()
        return hmm.compute_score(emissions)

    def compute_text_z_score() -> float:
        null_texts = (shuffle_phonemes(phrases, seed) for seed in range(TEXT_NULL_COUNT))
        null_hmms = (build_timed_hmm(text, frame_rate, spread, False) for text in null_texts)
        null_scores = [compute_score(emissions, null_hmm) for null_hmm in null_hmms]
        return compute_z_score(compute_score(emissions), null_scores)

    if z_threshold:
        # Two songs may have the same pauses, so a moderate timing z-score needs support from the text.
        timing_z_score = compute_timing_z_score(compute_score, emissions)
        if timing_z_score < 2 * z_threshold and timing_z_score + compute_text_z_score() < 2 * z_threshold:
            return None
    exponent = LINE_START_EXPONENT if has_only_line_starts(phrases) else 1
    decoding = hmm.decode(emissions**exponent)
    if any(phrase.unit == Unit.LINE for phrase in phrases):
        second_pass = emission_source.compute_second_pass(select_confident_labels(decoding)[0])
        decoding = hmm.decode(second_pass**exponent)
    labels, silent_mask = select_confident_labels(decoding)
    marked_spans = [(phrase.start, phrase.end) for phrase in phrases if phrase.has_end]
    marked_mask = spans_to_mask(marked_spans, len(labels), frame_rate)
    labels[marked_mask & ~silent_mask & (labels == UNKNOWN)] = SINGING
    segments = extract_segments(hmm, decoding, frame_rate)
    return LyricAlignment(phrases, segments, labels, silent_mask & ~marked_mask)


def _verify_labels(phrases: Sequence[Phrase], emission_source: PhonemeEmissions) -> LyricAlignment | None:
    """Return phoneme or activity labels without alignment, or None if they do not match the recording."""
    segments = labels_to_segments(phrases)
    labels = segments_to_labels(segments, emission_source.frame_count, emission_source.frame_rate)

    def compute_score(emissions: Emissions) -> float:
        return float(np.log(np.take_along_axis(emissions, labels[:, None], axis=1)).sum())

    z_threshold = _compute_z_threshold(phrases)
    if z_threshold and compute_timing_z_score(compute_score, emission_source.first_pass) < z_threshold:
        return None
    return LyricAlignment(phrases, segments, labels, labels == UNKNOWN)


def _compute_z_threshold(phrases: Sequence[Phrase]) -> float:
    """Return the minimum z-score for `phrases`, or zero if they have too few syllables to test."""
    phonemes = [phoneme for phrase in phrases for phoneme in phrase.phonemes]
    syllable_count = sum(phoneme.is_nucleus and phoneme.id != SINGING for phoneme in phonemes)
    if syllable_count < MIN_TESTED_SYLLABLES:
        return 0.0
    return min(Z_SCORE_PER_ROOT_SYLLABLE * math.sqrt(syllable_count), MAX_Z_THRESHOLD)
