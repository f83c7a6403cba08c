"""Alignment of lyrics that have no times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unchoir.engine.guides.alignment.forward_backward import Emissions
from unchoir.engine.guides.alignment.lyric_hmm import LyricHmm, build_untimed_hmm
from unchoir.engine.guides.alignment.phoneme_emissions import PhonemeEmissions
from unchoir.engine.guides.alignment.phrases import Phrase
from unchoir.engine.guides.alignment.significance import (
    TEXT_NULL_COUNT,
    compute_z_score,
    list_search_frames,
    shuffle_phonemes,
)
from unchoir.engine.guides.alignment.timed_lyrics import LyricAlignment
from unchoir.engine.guides.alignment.timing import Segment, extract_segments, select_confident_labels
from unchoir.engine.guides.guide import Span
from unchoir.engine.guides.phoneme_inventory import UNKNOWN
from unchoir.engine.guides.spans import span_to_slice, spans_to_mask

SYLLABLE_SECONDS = (0.2, 0.32, 0.5, 0.8, 1.3, 2.0)
"""The candidate syllable durations. The longest are for melismas."""
EMISSION_EXPONENT = np.float32(1.3)
"""Without anchors the emissions need more weight, or the HMM would skip every line."""
MIN_Z_SCORE = 2.8
MIN_NULL_COUNT, CONCLUSIVE_Z_SCORE = 4, 12.0
"""From this many null samples on, this z-score ends the test early."""
MIN_RELATIVE_SCORE = 0.7
MAX_SHORT_SYLLABLES, MIN_SHORT_SCORE = 2, 0.25
"""A line this short matches somewhere by chance, so it needs this fraction of the lines' median score."""
FILLER_LIKELIHOOD = 0.95
"""The per-frame likelihood of singing that is not in the text. Below 1, as most texts are complete.

It applies only when locating lines. In the significance test it would mask a text that is only one verse.
"""


class _Line(NamedTuple):
    phrase_index: int
    segments: list[Segment]
    score: float
    """The mean log emission of its frames."""

    @property
    def span(self) -> Span:
        return Span(self.segments[0][1].start, self.segments[-1][1].end)


def align_untimed_lyrics(
    phrases: Sequence[Phrase], emission_source: PhonemeEmissions
) -> LyricAlignment | None:
    """Align `phrases` to `emission_source`. Return None if they are not found."""
    if not phrases:
        return None
    emissions, frame_rate = emission_source.first_pass**EMISSION_EXPONENT, emission_source.frame_rate
    for frames in list_search_frames(len(emissions), frame_rate):
        if syllable_seconds := _find_syllable_seconds(phrases, emissions[frames], emission_source):
            break
    else:
        return None
    lyric_hmm = build_untimed_hmm(phrases, frame_rate, syllable_seconds)
    if (first_alignment := _locate_lines(phrases, lyric_hmm, emissions, frame_rate)) is None:
        return None
    emissions = emission_source.compute_second_pass(first_alignment.labels) ** EMISSION_EXPONENT
    return _locate_lines(phrases, lyric_hmm, emissions, frame_rate)


def _find_syllable_seconds(
    phrases: Sequence[Phrase], emissions: Emissions, emission_source: PhonemeEmissions
) -> float | None:
    """Return the best of SYLLABLE_SECONDS, or None unless `phrases` match `emissions` better than chance."""

    def compute_score(lines: Sequence[Phrase], syllable_seconds: float) -> float:
        emission_source.raise_if_cancelled()
        return build_untimed_hmm(lines, emission_source.frame_rate, syllable_seconds).compute_score(emissions)

    best_score, syllable_seconds = max((compute_score(phrases, value), value) for value in SYLLABLE_SECONDS)
    null_scores = []
    for seed in range(TEXT_NULL_COUNT):
        null_scores.append(compute_score(shuffle_phonemes(phrases, seed), syllable_seconds))
        z_score = compute_z_score(best_score, null_scores)
        if len(null_scores) >= MIN_NULL_COUNT and z_score >= CONCLUSIVE_Z_SCORE:
            break
    return syllable_seconds if z_score >= MIN_Z_SCORE else None


def _locate_lines(
    phrases: Sequence[Phrase], lyric_hmm: LyricHmm, emissions: Emissions, frame_rate: float
) -> LyricAlignment | None:
    emissions = emissions.copy()
    emissions[:, UNKNOWN] = FILLER_LIKELIHOOD
    decoding = lyric_hmm.decode(emissions)
    segments = extract_segments(lyric_hmm, decoding, frame_rate)
    lines = _filter_lines(_group_lines(segments, emissions, frame_rate), phrases)
    if not lines:
        return None
    labels, _ = select_confident_labels(decoding)
    labels[~spans_to_mask([line.span for line in lines], len(labels), frame_rate)] = UNKNOWN
    segments = [segment for line in lines for segment in line.segments]
    found_texts = {phrases[line.phrase_index].text for line in lines}
    missing_lines = [phrase.text for phrase in phrases if phrase.text not in found_texts]
    # No rests are allowed, since line ends are uncertain and a line may have been missed.
    return LyricAlignment(phrases, segments, labels, np.zeros(len(labels), np.bool_), missing_lines)


def _group_lines(segments: Sequence[Segment], emissions: Emissions, frame_rate: float) -> list[_Line]:
    lines: list[list[Segment]] = []
    for segment in segments:
        position, previous = segment[0], lines[-1][-1][0] if lines else None
        if not previous or position.phrase_index != previous.phrase_index or position[:2] < previous[:2]:
            lines.append([])
        lines[-1].append(segment)

    def score_line(line: Sequence[Segment]) -> float:
        values = [emissions[span_to_slice(span, frame_rate), position.phoneme] for position, span in line]
        return float(np.log(np.concatenate(values)).mean())

    return [_Line(line[0][0].phrase_index, line, score_line(line)) for line in lines]


def _filter_lines(lines: Sequence[_Line], phrases: Sequence[Phrase]) -> list[_Line]:
    """Remove fragments and spurious matches, since any line can be warped to match other words weakly.

    A line must be mostly complete, score above the filler, and score nearly as well as its best occurrence.
    """
    min_short_score = MIN_SHORT_SCORE * np.median([line.score for line in lines] or [0.0])
    candidates = [
        line
        for line in lines
        if 2 * len(line.segments) > min(len(phrases[line.phrase_index].phonemes), 16)
        and line.score > np.log(FILLER_LIKELIHOOD)
        and (phrases[line.phrase_index].syllable_count > MAX_SHORT_SYLLABLES or line.score > min_short_score)
    ]
    best_lines = {line.phrase_index: line for line in sorted(candidates, key=lambda line: line.score)}
    return [
        line
        for line in candidates
        if line is (best := best_lines[line.phrase_index]) or line.score > MIN_RELATIVE_SCORE * best.score
    ]
