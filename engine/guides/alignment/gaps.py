"""Checks the rests that are inferred from gaps in a guide against the audio.

A gap is either a rest or a line that the guide lacks. The model is run with the guide around the gap, which
identifies the lead, and with the gap unknown. Its prediction of the lead is not enough, since it may switch
to a backing voice in a rest. So voices are counted too: in a rest there is one fewer than around it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.conditioning import (
    NOTE_REST,
    NOTE_UNKNOWN,
    PITCH_STEPS,
    STEPS_PER_SEMITONE,
    FrameAnalyzer,
    FrameConditioning,
    Posteriors,
)
from unchoir.engine.guides.guide import Span
from unchoir.engine.guides.phoneme_inventory import REST, UNKNOWN
from unchoir.engine.guides.spans import find_constant_runs, frames_to_span

MIN_GAP_SECONDS = 0.8
"""A shorter gap is treated as a breath."""
ACTIVITY_WINDOW_SECONDS, MIN_ACTIVITY = 0.6, 0.75
"""A gap has singing if its activity, relative to the guided frames, exceeds MIN_ACTIVITY in any window."""
COUNT_WINDOW_SECONDS, CONTEXT_SECONDS = 2.0, 6.0
MIN_REST_COUNT_CHANGE, MAX_REST_COUNT_CHANGE = -1.4, -0.2
"""The change in the voice count that is explained by the lead's rest alone.

The interval's centre is above -1, because the gap's count is the maximum over its windows.
"""

Mask = NDArray[np.bool_]
Values = NDArray[np.float32]


def clear_sung_rests(
    frames: FrameConditioning, stated_mask: Mask, analyzer: FrameAnalyzer
) -> tuple[FrameConditioning, list[Span]]:
    """Return `frames` with the gaps in which `analyzer` detects singing unknown, and their spans.

    Rests in `stated_mask` always remain.
    """
    frame_rate = analyzer.frame_rate
    sung_mask = (frames.phonemes > REST) | (frames.notes > NOTE_REST)
    rest_mask = ~sung_mask & ((frames.phonemes == REST) | (frames.notes == NOTE_REST))
    gaps = [
        slice(start, stop)
        for is_gap, start, stop in find_constant_runs(rest_mask & ~stated_mask)
        if is_gap and stop - start >= MIN_GAP_SECONDS * frame_rate
    ]
    if not gaps or not sung_mask.any():
        return frames, []
    # The unguided predictions are cached, so gaps in which nobody sings cost no pass of the model.
    salience = (
        analyzer.predict_posteriors(FrameConditioning.make_unknown(analyzer.frame_count))
        .voices.max(axis=1)
        .astype(np.float32)
    )
    voiced_mask = salience > salience[sung_mask].mean() / 2
    if gaps := [gap for gap in gaps if _has_singing(voiced_mask[gap].astype(np.float32), frame_rate)]:
        posteriors = analyzer.predict_posteriors(_clear_gaps(frames, gaps))
        activity = (1 - posteriors.lead_phonemes[:, REST].astype(np.float32)) * voiced_mask
        activity /= activity[sung_mask].mean() + 1e-6
        gaps = [
            gap
            for gap in gaps
            if _has_singing(activity[gap], frame_rate)
            and not _lacks_one_voice(gap, posteriors, activity, sung_mask, frame_rate)
        ]
    return _clear_gaps(frames, gaps), [frames_to_span(gap.start, gap.stop, frame_rate) for gap in gaps]


def _has_singing(activity: Values, frame_rate: float) -> bool:
    return bool(_compute_moving_mean(activity, ACTIVITY_WINDOW_SECONDS * frame_rate).max() > MIN_ACTIVITY)


def _lacks_one_voice(
    gap: slice, posteriors: Posteriors, activity: Values, sung_mask: Mask, frame_rate: float
) -> bool:
    """Return whether `gap` has about one voice fewer than the nearest frames of `sung_mask`."""
    sung_indices = np.flatnonzero(sung_mask)
    position, radius = int(sung_indices.searchsorted(gap.start)), round(CONTEXT_SECONDS * frame_rate)
    context = sung_indices[max(0, position - radius) : position + radius]
    voices, weights = posteriors.voices[context].astype(np.float32), activity[context] + 1e-6
    lead_steps = posteriors.lead[context].argmax(axis=1)[:, None]
    lead_mask = np.abs(np.arange(PITCH_STEPS) - lead_steps) <= STEPS_PER_SEMITONE
    lead_salience = np.average((voices * lead_mask).sum(axis=1), weights=weights)
    context_salience = np.average(voices.sum(axis=1), weights=weights)

    window_length = COUNT_WINDOW_SECONDS * frame_rate
    mean_activity = _compute_moving_mean(activity[gap], window_length)
    weighted_salience = posteriors.voices[gap].sum(axis=1, dtype=np.float32) * activity[gap]
    is_active = mean_activity >= 0.8 * mean_activity.max()
    gap_salience = (
        _compute_moving_mean(weighted_salience, window_length)[is_active] / mean_activity[is_active]
    ).max()
    change = gap_salience - context_salience
    return bool(MIN_REST_COUNT_CHANGE * lead_salience < change < MAX_REST_COUNT_CHANGE * lead_salience)


def _compute_moving_mean(values: Values, window_length: float) -> Values:
    length = min(len(values), round(window_length))
    return np.convolve(values, np.full(length, 1 / length, np.float32), "valid")


def _clear_gaps(frames: FrameConditioning, gaps: Sequence[slice]) -> FrameConditioning:
    phonemes, notes = frames.phonemes.copy(), frames.notes.copy()
    for gap in gaps:
        phonemes[gap], notes[gap] = UNKNOWN, NOTE_UNKNOWN
    return FrameConditioning(phonemes, notes)
