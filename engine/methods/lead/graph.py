"""The inputs and outputs of a pitch-first model's ONNX graph, for each model file format."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.stft import Spectra
from unchoir.engine.guides.conditioning import (
    NOTE_UNKNOWN,
    FrameConditioning,
)
from unchoir.engine.guides.targets import ALL_VOICES, SOLOIST, TOP_VOICE, VOICE_PARTS
from unchoir.engine.inference.metadata import PitchFirstMetadata
from unchoir.engine.inference.onnx_session import Model
from unchoir.engine.methods.lead.tracking import (
    Floats,
    Tracking,
    WindowPredictions,
    build_predictions,
    compute_gates,
    get_pitch_steps,
)
from unchoir.engine.methods.lead.voice_parts import compute_target_weights
from unchoir.engine.methods.lead.windows import Window

type Activity = NDArray[np.bool_]
"""(output frames, targets): whether the guide lets a target sound."""

_MARGIN_FRAMES = 8
"""Frames at each end of a masker segment whose results are discarded."""
_WINDOW_FRAMES = 320
"""A window's output frames, before rounding to whole segments. More need more memory and delay a preview."""
_FORMAT_1_SEGMENT_COUNT = 5
_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(int64)": np.int64}


@dataclass(frozen=True)
class GraphInput:
    """One window, with a row for each frame."""

    window: Window
    phonemes: NDArray[np.int64]
    notes: Floats
    output_frames: slice
    """The frames that need results."""

    @classmethod
    def from_guide(cls, window: Window, guide: FrameConditioning) -> GraphInput:
        """Return the input for `window`, conditioned on `guide`, which covers the recording."""
        guide = window.slice_guide(guide)
        return cls(window, guide.phonemes, guide.notes, window.output_frames)

    @property
    def spectrum(self) -> Floats:
        return self.window.downmix[..., None].view(np.float32)

    @property
    def has_notes(self) -> bool:
        return bool((self.notes != NOTE_UNKNOWN).any())


class Graph:
    """Format 2: a tracker and a masker in one graph. A call runs one, and gives the other a minimal input."""

    def __init__(self, model: Model, metadata: PitchFirstMetadata) -> None:
        self._model, self.targets = model, metadata.targets
        self._segment_step = metadata.segment_frame_count - 2 * _MARGIN_FRAMES
        self._has_target_batches = metadata.has_target_batches

    @property
    def output_frame_count(self) -> int:
        return self._segment_step * max(1, round(_WINDOW_FRAMES / self._segment_step))

    @property
    def has_targets(self) -> bool:
        """False for a model with one learned lead, which may be a soloist or the top voice."""
        return len(self.targets) > 1

    def track_voices(self, window: GraphInput) -> Tracking:
        """Run the tracker on `window`."""
        outputs = self._run_graph(
            spectrum=window.spectrum[None], phonemes=window.phonemes[None], notes=window.notes[None]
        )
        return Tracking(*(outputs[field.name][0] for field in fields(Tracking)))

    def predict_window(
        self, window: GraphInput, target: str | None, tracking: Tracking | None
    ) -> WindowPredictions:
        """Return the predictions for `target` in `window`, without a mask. `tracking` is its cached one."""
        tracking = tracking or self.track_voices(window)
        weights = self._select_weights(window, tracking, [target])[..., 0]
        return build_predictions(tracking, weights, window.output_frames, window.has_notes)

    def compute_masks(
        self, window: GraphInput, targets: Sequence[str | None], activity: Activity, tracking: Tracking | None
    ) -> list[tuple[WindowPredictions, Spectra]]:
        """Return the predictions and the mask in `window` for each of `targets`.

        A mask is zero where its `activity` is false and, with several voice parts, where its part rests.
        """
        tracking = tracking or self.track_voices(window)
        weights = self._select_weights(window, tracking, targets)
        gates = np.ones((len(window.notes), len(targets)), np.float32)
        is_part = np.array([target in VOICE_PARTS for target in targets])
        if is_part.sum() > 1 and not window.has_notes:
            gates[:, is_part] = compute_gates(1 - weights[:, -1, is_part])
        gates[window.output_frames] *= activity
        is_all_voices = np.array([target == ALL_VOICES for target in targets])
        masks = self._run_masker(window, tracking, weights, is_all_voices, gates)
        return [
            (build_predictions(tracking, weights[..., index], window.output_frames, window.has_notes), mask)
            for index, mask in enumerate(masks)
        ]

    def compute_mask(self, window: GraphInput, tracking: Tracking, weights: Floats) -> Spectra:
        """Return the mask in `window` of the voice that has `weights` on the tokens of `tracking`."""
        gates = np.ones((len(weights), 1), np.float32)
        return self._run_masker(window, tracking, weights[..., None], np.zeros(1, bool), gates)[0]

    def _run_masker(
        self,
        window: GraphInput,
        tracking: Tracking,
        weights: Floats,
        is_all_voices: NDArray[np.bool_],
        gates: Floats,
    ) -> list[Spectra]:
        """Return each target's mask times its `gates`. The targets are on the last axis of each array."""
        frame_count = len(window.notes[window.output_frames])
        segment_count = -(-frame_count // self._segment_step)
        segments = _get_segment_frames(window, segment_count, -(-frame_count // segment_count))
        masks = np.zeros((len(is_all_voices), *segments.shape, *window.spectrum.shape[1:]), np.float32)
        for segment_index, frames in enumerate(segments):
            active = np.flatnonzero(gates[frames[_MARGIN_FRAMES:-_MARGIN_FRAMES]].any(0))
            for batch in [active] if self._has_target_batches and active.size else active[:, None]:
                masks[batch, segment_index] = self._run_graph(
                    segment_spectrum=window.spectrum[None, frames] * tracking.gain,
                    segment_phonemes=window.phonemes[None, frames],
                    segment_tokens=tracking.tokens[None, frames],
                    segment_pitch=tracking.pitch[None, frames],
                    segment_presence=tracking.presence[None, frames],
                    segment_weights=np.moveaxis(weights[frames], -1, 0)[batch],
                    is_all_voices=is_all_voices[batch, None, None].astype(np.float32),
                    accompaniment=np.full((1, 1, 1), tracking.compute_accompaniment(), np.float32),
                )["mask"]
        masks *= gates.T[:, segments, None, None]
        return [_join_segments(mask, window) for mask in masks]

    def _select_weights(
        self, window: GraphInput, tracking: Tracking, targets: Sequence[str | None]
    ) -> Floats:
        """Return (frames, tokens, `targets`). Notes override a target; with neither, the window decides."""

        def resolve_target(target: str | None) -> str:
            if not self.has_targets or (window.has_notes and target != ALL_VOICES):
                return SOLOIST
            if target is None:
                logit = tracking.sum_evidence(window.phonemes, slice(None)).compute_logit()
                return SOLOIST if logit >= 0 else TOP_VOICE
            return target

        return compute_target_weights(tracking, [resolve_target(target) for target in targets])

    def _run_graph(self, **inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Run the graph on those of `inputs` that it has, and on a minimal value for each other input."""
        feed = {}
        for spec in self._model.session.get_inputs():
            shape = [size if isinstance(size, int) else 1 for size in spec.shape]
            feed[spec.name] = (
                inputs[spec.name] if spec.name in inputs else np.zeros(shape, _DTYPES[spec.type])
            )
        return self._model.run(feed)


class Format1Graph(Graph):
    """One call tracks a window and masks a fixed number of its segments. There are no targets."""

    @property
    def output_frame_count(self) -> int:
        return self._segment_step * _FORMAT_1_SEGMENT_COUNT

    def predict_window(
        self, window: GraphInput, target: str | None, tracking: Tracking | None
    ) -> WindowPredictions:
        return self._run_window(window, np.zeros((_FORMAT_1_SEGMENT_COUNT, 2), np.int64))[0]

    def compute_masks(
        self, window: GraphInput, targets: Sequence[str | None], activity: Activity, tracking: Tracking | None
    ) -> list[tuple[WindowPredictions, Spectra]]:
        predictions, mask = self._run_window(
            window, _get_segment_frames(window, _FORMAT_1_SEGMENT_COUNT, self._segment_step)
        )
        return [(predictions, _join_segments(mask, window) * activity)]

    def _run_window(self, window: GraphInput, frames: NDArray[np.int64]) -> tuple[WindowPredictions, Floats]:
        outputs = self._run_graph(
            spectrum=window.spectrum[None],
            phonemes=window.phonemes[None],
            notes=window.notes[None],
            masked=frames,
        )
        names = "pitch", "lead", "voices", "lead_phonemes", "any_phonemes"
        arrays = {name: outputs[name][0, window.output_frames] for name in names}
        presence = np.take_along_axis(arrays["voices"], get_pitch_steps(arrays["pitch"]), 1)
        disagreement = np.zeros(len(presence), np.float32)
        return WindowPredictions(**arrays, presence=presence, disagreement=disagreement), outputs["mask"]


def _get_segment_frames(window: GraphInput, segment_count: int, step: int) -> NDArray[np.int64]:
    starts = window.output_frames.start + step * np.arange(segment_count)
    frames = starts[:, None] + np.arange(-_MARGIN_FRAMES, step + _MARGIN_FRAMES)
    return np.asarray(np.minimum(frames, len(window.notes) - 1))


def _join_segments(mask: Floats, window: GraphInput) -> Spectra:
    """Return the segments of `mask` as (output frames, bins of `window`), repeating its top bin."""
    segments = mask.view(np.complex64)[:, _MARGIN_FRAMES:-_MARGIN_FRAMES, :, 0]
    joined = segments.reshape(-1, segments.shape[-1])[: len(window.notes[window.output_frames])]
    return np.pad(joined, ((0, 0), (0, window.window.spectra.shape[2] - joined.shape[1])), "edge")
