"""Finds timed lines that are not sung, such as headings and credits, by a likelihood ratio test."""

from collections.abc import Sequence
from functools import cache
from itertools import starmap

import numpy as np

from unchoir.engine.guides.alignment.lyric_hmm import build_timed_hmm, estimate_syllable_seconds
from unchoir.engine.guides.alignment.phoneme_emissions import PhonemeEmissions
from unchoir.engine.guides.alignment.phrases import build_timed_phrases
from unchoir.engine.guides.g2p.phonemes import ANY_SYLLABLE, Word
from unchoir.engine.guides.guide import WORDLESS, Lyric, Unit
from unchoir.engine.guides.phoneme_inventory import REST
from unchoir.engine.guides.spans import span_to_slice

SPREAD_SECONDS, TAIL_SECONDS = 0.1, 1.0
MIN_PRIOR_LOG_ODDS, MAX_PRIOR_LOG_ODDS, PRIOR_LOG_ODDS_PER_SECOND = -1.0, 8.0, 3.5
"""The prior log odds that a line is sung.

They grow with the time until the next line, as does the cost of removing the line wrongly. A line that starts
together with the previous one has the minimum, since at most one of the two is sung.
"""
RECOGNITION_ERROR_LOG_ODDS = -4.0
"""The log odds that the model misrecognizes a sung line. They bound the penalty of its phonemes."""
MAX_ROUND_COUNT = 8
"""A round removes no two adjacent lines, since each removal changes its neighbours' ratios."""


def find_unsung_lines(
    lyrics: Sequence[Lyric], words: Sequence[Sequence[Word]], emission_source: PhonemeEmissions
) -> set[int]:
    """Return the indices of the `lyrics`, with their `words`, that `emission_source` is likelier without.

    Each line is tested on the audio from the previous line to the next.
    """
    frame_rate, duration_seconds = emission_source.frame_rate, emission_source.duration
    phrases = build_timed_phrases(lyrics, words, duration_seconds)
    if not phrases:
        return set()
    syllable_seconds, starts = estimate_syllable_seconds(phrases), [lyric.start or 0.0 for lyric in lyrics]

    def compute_log_ratio(
        indices: Sequence[int], line_words: Sequence[Sequence[Word]], start: float, end: float
    ) -> float:
        """Return the log likelihood ratio of these lyrics to unknown labels, from `start` to `end`."""
        emissions = emission_source.first_pass[span_to_slice((start, end), frame_rate)]
        shifted_lyrics = [lyrics[index].shift_times(-start) for index in indices]
        phrases = build_timed_phrases(shifted_lyrics, line_words, end - start)
        if not phrases or not len(emissions):
            return max(0.0, float(np.log(emissions[:, REST]).sum()))
        hmm = build_timed_hmm(phrases, frame_rate, SPREAD_SECONDS, False, syllable_seconds)
        # Each anchor lowers the score whatever the audio is. The score of flat emissions cancels that.
        return hmm.compute_score(emissions) - hmm.compute_score(np.ones_like(emissions))

    @cache
    def compute_unsung_log_odds(previous: int | None, index: int, following: int | None) -> float:
        lyric = lyrics[index]
        if lyric.unit != Unit.LINE or lyric.text == WORDLESS or not words[index]:
            return -np.inf
        if not 0 <= starts[index] < duration_seconds:
            return -np.inf
        emission_source.raise_if_cancelled()
        context = [] if previous is None else [previous]
        start = max(0.0, starts[index if previous is None else previous] - 2 * SPREAD_SECONDS)
        next_start = np.inf if following is None else starts[following]
        end = min(duration_seconds, next_start, np.inf if lyric.end is None else lyric.end + TAIL_SECONDS)
        prior_log_odds = MIN_PRIOR_LOG_ODDS
        if previous is None or starts[index] - starts[previous] > SPREAD_SECONDS:
            prior_log_odds += PRIOR_LOG_ODDS_PER_SECOND * (next_start - starts[index])
        prior_log_odds = min(prior_log_odds, MAX_PRIOR_LOG_ODDS)
        indices, context_words = [*context, index], [words[index] for index in context]
        syllable_count = sum(phoneme.is_nucleus for word in words[index] for phoneme in word.phonemes)
        wordless = [Word(lyric.text, (ANY_SYLLABLE,) * max(1, syllable_count))]
        unsung_ratio = compute_log_ratio(context, context_words, start, end)
        sung_ratio = compute_log_ratio(indices, [*context_words, words[index]], start, end)
        if unsung_ratio - sung_ratio > prior_log_odds:
            wordless_ratio = compute_log_ratio(indices, [*context_words, wordless], start, end)
            sung_ratio = max(sung_ratio, wordless_ratio + RECOGNITION_ERROR_LOG_ODDS)
        return unsung_ratio - sung_ratio - prior_log_odds

    unsung: set[int] = set()
    for _ in range(MAX_ROUND_COUNT):
        retained = [index for index in range(len(lyrics)) if index not in unsung]
        neighbours = zip([None, *retained], retained, [*retained[1:], None], strict=False)
        log_odds = np.array([0, *starmap(compute_unsung_log_odds, neighbours), 0]).clip(min=0)
        is_peak = (log_odds[1:-1] > log_odds[:-2]) & (log_odds[1:-1] >= log_odds[2:])
        if not is_peak.any():
            break
        unsung.update(retained[position] for position in np.flatnonzero(is_peak))
    return unsung
