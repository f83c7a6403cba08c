"""Resolves each `--follow` correction to the singer that the lead follows in its range."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unchoir.engine.guides.conditioning import FrameConditioning
from unchoir.engine.guides.spans import span_to_slice
from unchoir.engine.guides.targets import TRACKED_TARGETS
from unchoir.engine.jobs.analysis import CorrectionResult
from unchoir.engine.jobs.events import ProgressReporter
from unchoir.engine.jobs.option_types import Correction, format_option_value
from unchoir.engine.methods.lead.classification import FIXED_TARGETS
from unchoir.engine.methods.lead.network import LeadNetwork
from unchoir.engine.methods.lead.tracking import UNISON_SEMITONES, Floats, Tracking, get_pitch_line
from unchoir.engine.methods.lead.voice_linking import (
    Candidates,
    count_sustained_frames,
    find_adjacent_voice,
    follow_seed,
)
from unchoir.engine.methods.lead.voice_parts import compute_target_weights
from unchoir.engine.methods.lead.windows import Window, intersect_ranges

_DIRECTIONS = {"higher": 1, "lower": -1}
_MIN_RUN_FRAMES = 6
"""A shorter run is usually the decay of the lead's previous note."""
_MIN_SUNG_FRACTION, _SUFFICIENT_FRAME_COUNT = 0.15, 80
"""Another voice must sing for this fraction of the range, or for this many frames."""


@dataclass(frozen=True)
class CorrectedVoice:
    """The singer that replaces the lead in `span`, a range of the recording's frames."""

    span: slice
    target_index: int | None
    """The network's target that follows this singer, if there is one."""
    pitch: Floats
    """For each frame of `span`; 0 in a rest."""

    def compute_weights(self, tracking: Tracking, input_frames: range) -> Floats:
        """Return this singer's token weights in `tracking`, which has a row for each of `input_frames`."""
        if self.target_index is not None:
            return compute_target_weights(tracking, [TRACKED_TARGETS[self.target_index]])[..., 0]
        pitch = self.pitch.take(np.subtract(input_frames, self.span.start), mode="clip")
        distances = np.abs(tracking.pitch - pitch[:, None])
        distances = np.pad(distances, ((0, 0), (0, 1)), constant_values=UNISON_SEMITONES)
        return np.eye(distances.shape[1], dtype=np.float32)[distances.argmin(1)]


@dataclass(frozen=True)
class ResolvedCorrections:
    voices: Sequence[CorrectedVoice] = ()
    """Those that apply. A later one overrides an earlier one."""
    results: tuple[CorrectionResult, ...] = ()


def resolve_corrections(
    corrections: Sequence[Correction],
    network: LeadNetwork,
    guide: FrameConditioning,
    target: str | None,
    excerpt: range,
    reporter: ProgressReporter,
) -> ResolvedCorrections:
    """Apply `corrections` in order to the lead of `guide` and `target`, as far as `excerpt` needs them.

    A correction that cannot apply is a warning to `reporter`.
    """
    grid = network.grid
    duration_seconds, excerpt_spans = grid.source.duration_seconds, grid.find_spans(excerpt)
    is_needed = np.zeros(grid.frame_count, bool)
    is_needed[excerpt_spans[0].start : excerpt_spans[-1].stop] = True
    is_corrected = np.zeros_like(is_needed)
    relevant: list[tuple[Correction, slice | None]] = []
    for correction in reversed(corrections):  # one depends on the earlier ones that it overlaps
        span = span_to_slice((correction.start, min(correction.end, duration_seconds + 1)), grid.frame_rate)
        span = slice(span.start, min(span.stop, grid.frame_count))
        if correction.start >= duration_seconds or correction.end <= 0:
            relevant.append((correction, None))
        elif span.start >= span.stop or is_needed[span].any():
            is_needed[span] = is_corrected[span] = True
            relevant.append((correction, span))
    spans = [span for span in grid.find_spans() if is_corrected[span].any()]
    candidates, lead_pitch = _track_candidates(network, guide, target, spans, reporter)

    voices, results = [], []
    for correction, corrected_span in reversed(relevant):
        voice, reason = None, f"it is outside the audio, which ends at {duration_seconds:.1f} s"
        if corrected_span and corrected_span.start >= corrected_span.stop:
            reason = f"it is shorter than one frame of {1000 / grid.frame_rate:.0f} ms"
        elif corrected_span:
            voice = _find_voice(correction.target, corrected_span, candidates, lead_pitch)
            reason = f"no {_describe_voice(correction.target)} sings there"
        error = "" if voice else f"ignored --follow {correction}: {reason}"
        if voice:
            lead_pitch[voice.span] = voice.pitch
            voices.append(voice)
        else:
            reporter.report_notice(error, warning=True)
        who = format_option_value(correction.target)
        results.append(CorrectionResult(correction.start, correction.end, who, error))
    return ResolvedCorrections(voices, tuple(results))


def _track_candidates(
    network: LeadNetwork,
    guide: FrameConditioning,
    target: str | None,
    spans: Sequence[slice],
    reporter: ProgressReporter,
) -> tuple[Candidates, Floats]:
    """Return the candidates and the uncorrected lead's pitch. Both are 0 outside the windows at `spans`."""

    def track_window(window: Window) -> tuple[slice, Candidates, Floats]:
        # A guide's notes draw every target to the lead, so other voices are tracked without them.
        tracking = network.track_voices(window, guide, with_notes=False)
        lead = network.predict_window(window, guide, target)
        candidates = Candidates(
            tracking.pitch, tracking.compute_presence(), compute_target_weights(tracking, TRACKED_TARGETS)
        )
        return window.span, candidates[window.output_frames], get_pitch_line(lead.pitch, lead.lead)

    frame_count = network.grid.frame_count
    result, lead_pitch = Candidates(*np.zeros((3, 0), np.float32)), np.zeros(frame_count, np.float32)
    for index, (span, candidates, pitch) in enumerate(network.map_windows(track_window, spans)):
        if not index:
            result = candidates.allocate_zeros(frame_count)
        result[span], lead_pitch[span] = candidates, pitch
        reporter.report_progress((index + 1) / len(spans))
    return result, lead_pitch


def _find_voice(
    who: str | float, span: slice, candidates: Candidates, lead_pitch: Floats
) -> CorrectedVoice | None:
    """Return the singer that `who` names in `span`, or None if there is none."""
    candidates, lead_pitch = candidates[span], lead_pitch[span]
    silence = np.zeros_like(lead_pitch)

    def is_sung(probabilities: Floats) -> bool:
        sung_count = count_sustained_frames(probabilities > 0.5, min(_MIN_RUN_FRAMES, len(silence)))
        return sung_count >= min(_MIN_SUNG_FRACTION * len(silence), _SUFFICIENT_FRAME_COUNT)

    if who == "none":
        return CorrectedVoice(span, None, silence)
    if not isinstance(who, str):
        seed = candidates.presence * candidates.match_pitch(silence + np.float32(who))
        is_found = count_sustained_frames(seed.max(1) > 0.5, min(_MIN_RUN_FRAMES, len(silence)) // 2)
        return CorrectedVoice(span, *follow_seed(candidates, seed, silence)) if is_found else None
    if who in _DIRECTIONS:
        seed = find_adjacent_voice(candidates, lead_pitch, _DIRECTIONS[who])
        return (
            CorrectedVoice(span, *follow_seed(candidates, seed, lead_pitch)) if is_sung(seed.sum(1)) else None
        )
    target_index = TRACKED_TARGETS.index(FIXED_TARGETS.get(who, who))
    pitch = candidates.get_target_pitch(target_index)
    has_other_voice = is_sung((candidates.presence * ~candidates.match_pitch(lead_pitch)).max(1))
    return CorrectedVoice(span, target_index, pitch) if has_other_voice and is_sung(pitch) else None


def _describe_voice(who: str | float) -> str:
    if not isinstance(who, str):
        return f"voice at pitch {who:g}"
    return f"{who} voice" if who in _DIRECTIONS else f"separate {who}"


def select_visible_voices(
    voices: Sequence[CorrectedVoice], span: slice
) -> list[tuple[CorrectedVoice, range]]:
    """Return each of `voices` with its frames in `span`, unless later ones override all of those."""
    visible, is_covered = [], np.zeros(span.stop - span.start, bool)
    for voice in reversed(voices):
        if frames := intersect_ranges(voice.span, span):
            indices = slice(frames.start - span.start, frames.stop - span.start)
            if not is_covered[indices].all():
                visible.append((voice, frames))
            is_covered[indices] = True
    return visible[::-1]
