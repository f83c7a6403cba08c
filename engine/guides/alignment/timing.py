"""Converts a decoded lyric HMM to timed phonemes and words, and to per-frame labels."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.alignment.hmm import Decoding
from unchoir.engine.guides.alignment.lyric_hmm import LyricHmm, PhonemePosition, get_consonant_seconds
from unchoir.engine.guides.alignment.phrases import Phrase
from unchoir.engine.guides.g2p.phonemes import Phoneme
from unchoir.engine.guides.guide import Lyric, Span, Unit
from unchoir.engine.guides.phoneme_inventory import INVENTORY, SINGING, UNKNOWN
from unchoir.engine.guides.spans import find_constant_runs, frames_to_span, span_to_slice

MIN_PHONEME_POSTERIOR = 0.55
MIN_SINGING_POSTERIOR = 0.6
MIN_SILENCE_POSTERIOR = 0.85
"""The model tolerates a phoneme that is slightly early or late, but not a rest where the lead sings."""
MIN_BREATH_SECONDS = 0.08

Labels = NDArray[np.int64]
Segment = tuple[PhonemePosition, Span]


def extract_segments(lyric_hmm: LyricHmm, decoding: Decoding, frame_rate: float) -> list[Segment]:
    """Return the phoneme segments in a `decoding` of `lyric_hmm` at `frame_rate`.

    A gap shorter than a breath is alignment noise, and is added to the preceding phoneme.
    """
    runs = [
        (position, start, end)
        for step, start, end in find_constant_runs(decoding.steps)
        if (position := lyric_hmm.positions[step])
    ]
    next_starts = [start for _, start, _ in runs[1:]] + [len(decoding.steps)]
    min_gap = MIN_BREATH_SECONDS * frame_rate
    return [
        (position, frames_to_span(start, end if next_start - end >= min_gap else next_start, frame_rate))
        for (position, start, end), next_start in zip(runs, next_starts, strict=False)
    ]


def labels_to_segments(phrases: Sequence[Phrase]) -> list[Segment]:
    """Return the segments of `phrases` that are phoneme labels. `ky` and `ay` are two phonemes each."""
    segments = []
    for phrase_index, phrase in enumerate(phrases):
        start, phonemes = phrase.start, phrase.phonemes
        durations = _divide_duration(phonemes, phrase.end - phrase.start)
        for phoneme, duration in zip(phonemes, durations, strict=True):
            segments.append((PhonemePosition(phrase_index, 0, phoneme.id), Span(start, start + duration)))
            start += duration
    return segments


def _divide_duration(phonemes: Sequence[Phoneme], duration: float) -> list[float]:
    nucleus_count = sum(phoneme.is_nucleus for phoneme in phonemes)
    if not nucleus_count:
        return [duration / len(phonemes)] * len(phonemes)
    max_length = duration / (len(phonemes) + 1)
    consonant_lengths = [min(get_consonant_seconds(phoneme), max_length) for phoneme in phonemes]
    return [length or (duration - sum(consonant_lengths)) / nucleus_count for length in consonant_lengths]


def segments_to_labels(segments: Iterable[Segment], frame_count: int, frame_rate: float) -> Labels:
    """Return the phoneme of `segments`, or UNKNOWN, for `frame_count` frames at `frame_rate`."""
    labels = np.full(frame_count, UNKNOWN, np.int64)
    for position, span in segments:
        labels[span_to_slice(span, frame_rate)] = position.phoneme
    return labels


def select_confident_labels(decoding: Decoding) -> tuple[Labels, NDArray[np.bool_]]:
    """Return each frame's label in `decoding`, and a mask of the frames that are confidently silent.

    At low confidence, the label is SINGING or UNKNOWN.
    """
    phoneme_posteriors = decoding.posteriors[:, SINGING:]
    singing_posterior = phoneme_posteriors.sum(axis=1, dtype=np.float32)
    labels = SINGING + phoneme_posteriors.argmax(axis=1)
    labels[phoneme_posteriors.max(axis=1) <= MIN_PHONEME_POSTERIOR] = SINGING
    labels[singing_posterior <= MIN_SINGING_POSTERIOR] = UNKNOWN
    return labels, singing_posterior < 1 - MIN_SILENCE_POSTERIOR


def build_timed_phonemes(segments: Iterable[Segment]) -> tuple[Lyric, ...]:
    """Return a phoneme lyric for each of `segments`."""
    return tuple(Lyric(*span, INVENTORY[position.phoneme], Unit.PHONEME) for position, span in segments)


def group_words(
    phrases: Sequence[Phrase], segments: Iterable[Segment]
) -> Iterator[tuple[Phrase, int, Span, list[int]]]:
    """Yield the phrase, word index, span and phonemes of each word of `phrases` in `segments`."""
    for (phrase_index, word_index), group in groupby(segments, key=lambda segment: segment[0][:2]):
        phrase, word_segments = phrases[phrase_index], list(group)
        if phrase.unit != Unit.PHONEME:
            span = Span(word_segments[0][1].start, word_segments[-1][1].end)
            yield phrase, word_index, span, [position.phoneme for position, _ in word_segments]


def build_timed_words(
    phrases: Sequence[Phrase], segments: Sequence[Segment], labels: Labels, frame_rate: float
) -> tuple[tuple[Lyric, ...], frozenset[int]]:
    """Return the words of `phrases` timed by `segments`, and the indices of the low-confidence words.

    Those are the words for which most `labels`, at `frame_rate`, are not one of their phonemes.
    """
    words: list[Lyric] = []
    low_confidence_indices = set()
    for phrase, word_index, span, phoneme_ids in group_words(phrases, segments):
        is_labelled = np.isin(labels[span_to_slice(span, frame_rate)], phoneme_ids)
        if 2 * is_labelled.sum() < len(is_labelled):
            low_confidence_indices.add(len(words))
        word, is_last = phrase.words[word_index], word_index + 1 == len(phrase.words)
        unit = Unit.WORD if phrase.unit == Unit.LINE else phrase.unit
        is_joined, ends_line = is_last and phrase.is_joined, is_last and phrase.ends_line
        words.append(Lyric(*span, word.text, unit, is_joined, ends_line))
    return tuple(words), frozenset(low_confidence_indices)
