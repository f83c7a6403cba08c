"""Runs the lead model over a whole recording, for the predictions that guides are aligned with."""

from collections.abc import Callable, Iterator

import numpy as np

from unchoir.engine.audio.source import Source
from unchoir.engine.guides.conditioning import NOTE_UNKNOWN, PITCH_STEPS, FrameConditioning, Posteriors
from unchoir.engine.guides.phoneme_inventory import INVENTORY, UNKNOWN
from unchoir.engine.inference.metadata import BandSplitMetadata, read_metadata
from unchoir.engine.inference.registry import find_model
from unchoir.engine.methods.lead.network import LeadNetwork
from unchoir.engine.methods.lead.pitch_track import LeadTrack
from unchoir.engine.methods.lead.tracking import Floats, WindowPredictions, get_pitch_steps
from unchoir.engine.methods.lead.windows import Window

BUNDLED_MODEL = "lead"


class ModelAnalyzer:
    """The `FrameAnalyzer` that runs `network`. `on_progress` may raise to cancel a pass."""

    def __init__(self, network: LeadNetwork, on_progress: Callable[[float], None]) -> None:
        self.source, self.network, self._on_progress = network.grid.source, network, on_progress
        self.frame_rate, self.frame_count = network.grid.frame_rate, network.grid.frame_count
        self.unguided_posteriors: Posteriors | None = None
        self._pass_count = 0

    def predict_posteriors(self, guide: FrameConditioning) -> Posteriors:
        """Return the posteriors under `guide`. Those for an empty guide are cached."""
        if (guide.phonemes != UNKNOWN).any() or (guide.notes != NOTE_UNKNOWN).any():
            return self._infer_posteriors(guide)
        self.unguided_posteriors = self.unguided_posteriors or self._infer_posteriors(guide)
        return self.unguided_posteriors

    def track_lead(
        self, guide: FrameConditioning, target: str | None, excerpt: range, track: LeadTrack
    ) -> None:
        """Fill `track` with the voice that `guide` and `target` select, for the samples in `excerpt`."""
        for span, predictions in self._predict_windows(guide, target, excerpt):
            track.add_predictions(span, predictions)

    def _infer_posteriors(self, guide: FrameConditioning) -> Posteriors:
        widths = (PITCH_STEPS, PITCH_STEPS, len(INVENTORY), len(INVENTORY))
        posteriors = Posteriors(*(np.zeros((self.frame_count, width), np.float16) for width in widths))
        for span, predictions in self._predict_windows(guide):
            posteriors.voices[span] = predictions.voices
            posteriors.lead[span] = _compute_lead_pitch_probabilities(predictions)
            posteriors.lead_phonemes[span] = predictions.lead_phonemes
            posteriors.any_phonemes[span] = predictions.any_phonemes
        return posteriors

    def _predict_windows(
        self, guide: FrameConditioning, target: str | None = None, excerpt: range | None = None
    ) -> Iterator[tuple[slice, WindowPredictions]]:
        def predict_window(window: Window) -> tuple[slice, WindowPredictions]:
            return window.span, self.network.predict_window(window, guide, target)

        for span, predictions in self.network.map_windows(
            predict_window, self.network.grid.find_spans(excerpt)
        ):
            # The number of alignment passes is not known in advance, so each gets half of the remainder.
            self._on_progress(1 - 0.5**self._pass_count * (1 - 0.5 * span.stop / self.frame_count))
            yield span, predictions
        self._pass_count += 1


def create_analyzer(
    source: Source,
    model_name: str | None,
    thread_count: int,
    on_progress: Callable[[float], None] = lambda _: None,
) -> ModelAnalyzer:
    """Return an analyzer of `source`. If `model_name` is None or band-split, it uses the bundled model."""
    path = find_model(model_name or BUNDLED_MODEL)
    if isinstance(read_metadata(path), BandSplitMetadata):  # it predicts only masks
        path = find_model(BUNDLED_MODEL)
    return ModelAnalyzer(LeadNetwork(path, source, thread_count), on_progress)


def _compute_lead_pitch_probabilities(predictions: WindowPredictions) -> Floats:
    steps = get_pitch_steps(predictions.pitch)
    probabilities = np.zeros((len(steps), PITCH_STEPS), np.float32)
    np.add.at(probabilities, (np.arange(len(steps))[:, None], steps), predictions.lead[:, :-1])
    return probabilities
