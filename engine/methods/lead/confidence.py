"""Finds the spans in which the lead may be the wrong singer."""

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.guide import Span
from unchoir.engine.guides.spans import find_constant_runs, mask_to_spans
from unchoir.engine.methods.lead.tracking import Floats

_MIN_CONFIDENCE, _WINDOW_SECONDS = 0.72, 1.0
"""Confidence is low where its mean over the lead's pitched frames in the window is below this limit."""
_PRIOR_FRACTION = 0.03
"""The mean includes this fraction of the window at full confidence, so that a few frames do not decide."""
_MIN_SPAN_SECONDS, _MAX_GAP_SECONDS = 0.4, 0.25
_RANGE_RADIUS_SECONDS = 10
_RANGE_SEMITONES, _RANGE_ERRORS = (7, 14), (0, 0.5)
"""The probability of a wrong singer rises over this distance from the lead's median pitch."""
_MIN_LEAP_SEMITONES, _LEAP_RADIUS_SECONDS, _LEAP_ERROR = 3, 0.1, 0.5


def measure_range_error(pitch: Floats, frame_rate: float) -> Floats:
    """Return the probability that each of `pitch` is another singer's, from its distance to those nearby.

    The tracker sees a few seconds, and can be confident of a voice that is two octaves from the lead.
    """
    errors = np.zeros_like(pitch)
    step, radius = round(frame_rate), round(_RANGE_RADIUS_SECONDS * frame_rate)
    for start in range(0, len(pitch), step):
        block, nearby = pitch[start : start + step], pitch[max(0, start - radius) : start + step + radius]
        if block.any():
            distance = np.abs(block - np.median(nearby[nearby > 0]))
            errors[start : start + step] = np.interp(distance, _RANGE_SEMITONES, _RANGE_ERRORS)
    return errors


def measure_leap_error(pitch: Floats, frame_rate: float) -> Floats:
    """Return the probability that each of `pitch` is another singer's, from the leaps near it.

    A singer glides between notes, so a leap from one frame to the next suggests a change of singer.
    """
    is_leap = (np.abs(np.diff(pitch)) > _MIN_LEAP_SEMITONES) & (pitch[1:] > 0) & (pitch[:-1] > 0)
    errors, radius = np.zeros_like(pitch), round(_LEAP_RADIUS_SECONDS * frame_rate)
    for frame in np.flatnonzero(is_leap) + 1:
        errors[max(0, frame - radius) : frame + radius + 1] = _LEAP_ERROR
    return errors


def find_low_confidence_spans(
    confidence: Floats, is_pitched: NDArray[np.bool_], is_corrected: NDArray[np.bool_], frame_rate: float
) -> list[Span]:
    """Return the spans of low `confidence` among the frames that are `is_pitched` and not `is_corrected`."""
    window = np.ones(min(round(_WINDOW_SECONDS * frame_rate), len(confidence)))
    weights = is_pitched & ~is_corrected
    total_weights = np.convolve(weights, window, "same") + _PRIOR_FRACTION * len(window)
    is_low = np.convolve((1 - confidence) * weights, window, "same") > (1 - _MIN_CONFIDENCE) * total_weights
    for is_set, start, stop in find_constant_runs(is_low)[1:-1]:
        if not is_set and stop - start <= _MAX_GAP_SECONDS * frame_rate:
            is_low[start:stop] = True
    spans = mask_to_spans(is_low & ~is_corrected, frame_rate)
    return [span for span in spans if span.end - span.start >= _MIN_SPAN_SECONDS]
