"""Tests whether a guide matches the recording better than chance.

Absolute scores depend on the model weights and on the mix. A guide's score is therefore compared with those
of null samples: the same guide and emissions, with the time shifted or the phonemes shuffled.
"""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.alignment.forward_backward import Emissions
from unchoir.engine.guides.alignment.phrases import Phrase
from unchoir.engine.guides.g2p.phonemes import Word

TIMING_NULL_COUNT, TEXT_NULL_COUNT = 16, 12
EXCERPT_COUNT, EXCERPT_SECONDS = 8, 30.0
_MAX_SAMPLED_FRACTION = 0.6

type FrameSelection = slice | NDArray[np.int64]


def list_search_frames(frame_count: int, frame_rate: float) -> list[FrameSelection]:
    """Return the selections of `frame_count` frames at `frame_rate` to search, until a guide matches one.

    A search takes dozens of passes, so a long recording is first represented by evenly spaced excerpts.
    """
    length = round(EXCERPT_SECONDS * frame_rate)
    if EXCERPT_COUNT * length > _MAX_SAMPLED_FRACTION * frame_count:
        return [slice(None)]
    starts = np.linspace(0, frame_count - length, EXCERPT_COUNT, dtype=np.int64)
    return [(starts[:, None] + np.arange(length)).ravel(), slice(None)]


def compute_z_score(score: float, null_scores: Sequence[float]) -> float:
    """Return the z-score of `score` among `null_scores`, with 1 added to their standard deviation."""
    return float((score - np.mean(null_scores)) / (np.std(null_scores) + 1.0))


def compute_timing_z_score(compute_score: Callable[[Emissions], float], emissions: Emissions) -> float:
    """Return the z-score of `compute_score(emissions)` among circular shifts, half of them reversed."""
    null_scores = []
    for index in range(TIMING_NULL_COUNT):
        shift = len(emissions) * (index + 1) // (TIMING_NULL_COUNT + 1)
        null_scores.append(compute_score(np.roll(emissions if index % 2 else emissions[::-1], shift, axis=0)))
    return compute_z_score(compute_score(emissions), null_scores)


def shuffle_phonemes(phrases: Sequence[Phrase], seed: int) -> list[Phrase]:
    """Return `phrases` with the nuclei permuted, and likewise the other phonemes, by random `seed`."""
    phonemes = [phoneme for phrase in phrases for phoneme in phrase.phonemes]
    Random(seed).shuffle(phonemes)
    nuclei = (phoneme for phoneme in phonemes if phoneme.is_nucleus)
    consonants = (phoneme for phoneme in phonemes if not phoneme.is_nucleus)
    pools = {True: nuclei, False: consonants}

    def resample_word(word: Word) -> Word:
        return word._replace(phonemes=tuple(next(pools[phoneme.is_nucleus]) for phoneme in word.phonemes))

    return [phrase._replace(words=list(map(resample_word, phrase.words))) for phrase in phrases]
