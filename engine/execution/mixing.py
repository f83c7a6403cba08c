"""Renders a separator's mixes from its stems."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.audio.wav_header import WaveTags
from unchoir.engine.audio.writer import AudioLayout, Writer
from unchoir.engine.methods.base import Mix

_INTEGER_CEILING = 0.999
_POLARITY_BLOCK_COUNT, _POLARITY_BLOCK_FRAMES = 32, 4096
_MAX_INVERTED_CORRELATION = -0.5


def open_mix_writer(
    mix: Mix, stem_layout: AudioLayout, open_target: Callable[[AudioLayout], Writer]
) -> Writer:
    """Return a writer for `mix` of stems with `stem_layout`. `open_target` opens its file or array.

    The writer changes the tempo, and limits the peaks that an integer format would clip.
    """
    layout = stem_layout
    if mix.right_gains is not None:
        layout = replace(layout, channel_count=2, tags=WaveTags(layout.tags.time_reference))
    target = open_target(replace(layout, frame_count=max(1, round(layout.frame_count / mix.speed))))
    if mix.speed == 1 and target.bit_depth == 32:
        return target
    from unchoir.engine.audio.filters import FilterWriter, make_limiter, make_tempo_filter  # imports PyAV

    filters = [] if mix.speed == 1 else [make_tempo_filter(mix.speed)]
    if target.bit_depth < 32:
        filters.append(make_limiter(_INTEGER_CEILING))
    return FilterWriter(layout, filters, target)


def render_mix(mix: Mix, stems: Samples, mono_weights: NDArray[np.float32]) -> Samples:
    """Return `mix` of `stems`, of shape (stems, frames, channels). `mono_weights` reduce a side to mono."""

    def sum_stems(gains: Sequence[float]) -> Samples:
        return np.tensordot(np.asarray(gains, np.float32), stems, axes=1)

    if mix.right_gains is None:
        return sum_stems(mix.gains)
    return np.column_stack([sum_stems(gains) @ mono_weights for gains in (mix.gains, mix.right_gains)])


def compute_mono_weights(source: Source, frame_range: range) -> NDArray[np.float32]:
    """Return weights that average the channels of `source`, and do not cancel one of inverted polarity.

    The polarity is measured on evenly spaced blocks of `frame_range`.
    """
    step = max(_POLARITY_BLOCK_FRAMES, len(frame_range) // _POLARITY_BLOCK_COUNT)
    blocks = [source.read(start, _POLARITY_BLOCK_FRAMES) for start in frame_range[::step]]
    samples = np.concatenate(blocks, dtype=np.float64)
    levels = np.linalg.norm(samples, axis=0)
    loudest = levels.argmax()
    is_inverted = samples[:, loudest] @ samples < _MAX_INVERTED_CORRELATION * levels * levels[loudest]
    return (np.where(is_inverted, -1, 1) / source.channel_count).astype(np.float32)
