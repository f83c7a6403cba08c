"""Classifies a whole recording with the tracker, and selects the targets that a job separates."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from unchoir.engine.guides.conditioning import FrameConditioning
from unchoir.engine.guides.parts import ALL
from unchoir.engine.guides.targets import SOLOIST, TOP_VOICE, VOICE_PARTS
from unchoir.engine.jobs.events import ProgressReporter
from unchoir.engine.methods.lead.network import LeadNetwork
from unchoir.engine.methods.lead.tracking import SoloistEvidence, Tracking
from unchoir.engine.methods.lead.voice_parts import PART_SETS, name_parts, score_part_sets
from unchoir.engine.methods.lead.windows import Window

FIXED_TARGETS = {SOLOIST: SOLOIST, "soprano": TOP_VOICE}
"""The parts that need no classification. The top voice also exists in a duet or a men's choir."""
_MAX_SAMPLED_WINDOWS = 8


@dataclass(frozen=True)
class Classification:
    soloist_probability: float
    """That the lead is a soloist, and not the top voice of an ensemble of equals."""
    parts: Mapping[str, str]
    """The target of each voice part that the recording has, by stem name, highest first."""
    has_accompaniment: bool


def classify_recording(
    network: LeadNetwork,
    guide: FrameConditioning,
    excerpt: range | None,
    is_sampled: bool,
    on_progress: Callable[[float], None],
) -> Classification:
    """Track the recording of `network` under the phonemes of `guide`, and pool the classifications over it.

    `excerpt` restricts it to those samples. If `is_sampled`, only a few evenly spaced windows are used.
    """

    def track_window(window: Window) -> tuple[SoloistEvidence, slice, Tracking]:
        tracking, frames = network.track_voices(window, guide, with_notes=False), window.output_frames
        return tracking.sum_evidence(window.slice_guide(guide).phonemes, frames), frames, tracking

    spans = network.grid.find_spans(excerpt)
    if is_sampled and len(spans) > _MAX_SAMPLED_WINDOWS:
        spans = [
            spans[int((index + 0.5) * len(spans) / _MAX_SAMPLED_WINDOWS)]
            for index in range(_MAX_SAMPLED_WINDOWS)
        ]
    part_indices = [network.graph.targets.index(part) for part in VOICE_PARTS]
    evidence, accompaniment_logit_sum = SoloistEvidence(), 0.0
    part_set_scores = np.zeros(len(PART_SETS))
    pitch_sums, pitch_weight_sums = np.zeros((2, len(VOICE_PARTS)))
    for index, (window_evidence, frames, tracking) in enumerate(network.map_windows(track_window, spans)):
        evidence = SoloistEvidence(*map(operator.add, evidence, window_evidence, strict=True))
        presence, weights = tracking.compute_presence()[frames], tracking.weights[frames][..., part_indices]
        accompaniment_logit_sum += float(presence.max(1) @ tracking.classes[frames, 1])
        part_set_scores += score_part_sets(weights, presence)
        pitch_weights = presence[..., None] * weights[:, :-1] ** 2
        pitch_sums += np.tensordot(tracking.pitch[frames], pitch_weights, 2)
        pitch_weight_sums += pitch_weights.sum((0, 1))
        on_progress((index + 1) / len(spans))
    mean_pitches = dict(zip(VOICE_PARTS, (pitch_sums / (pitch_weight_sums + 1e-9)).tolist(), strict=True))
    return Classification(
        soloist_probability=1 / (1 + math.exp(-evidence.compute_logit())),
        parts=name_parts(PART_SETS[part_set_scores.argmax()], mean_pitches),
        has_accompaniment=accompaniment_logit_sum > 0,
    )


def select_lead_target(
    requested_part: str, classification: Classification, reporter: ProgressReporter
) -> str:
    """Return the target for `requested_part` or, if that is empty, the one that `classification` implies."""
    if not requested_part:
        if classification.soloist_probability >= 0.5:
            reporter.report_notice("following the soloist; --part soprano selects the top voice instead")
            return SOLOIST
        reporter.report_notice("following the top voice; --part soloist selects a soloist instead")
        return TOP_VOICE
    if requested_part not in VOICE_PARTS:
        return requested_part
    for name, target in classification.parts.items():
        if name.startswith(requested_part):
            return target
    reporter.report_notice(f"found little or no {requested_part} in the recording", warning=True)
    return requested_part


def select_voice_parts(classification: Classification, reporter: ProgressReporter) -> Mapping[str, str]:
    """Return the `parts` of `classification`, or all four if it has fewer than two."""
    if len(classification.parts) < 2:
        reporter.report_notice(f"found fewer than two voice parts for --part {ALL}", warning=True)
        return {part: part for part in VOICE_PARTS}
    reporter.report_notice(f"found these voice parts: {', '.join(classification.parts)}")
    return classification.parts
