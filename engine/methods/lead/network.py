"""Runs the pitch-first network on the windows of a recording."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from unchoir.engine.audio.source import Source
from unchoir.engine.audio.stft import Spectra
from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.conditioning import NOTE_UNKNOWN, FrameConditioning
from unchoir.engine.inference.metadata import PitchFirstMetadata
from unchoir.engine.inference.onnx_session import open_model
from unchoir.engine.methods.lead.graph import Activity, Format1Graph, Graph, GraphInput
from unchoir.engine.methods.lead.tracking import Tracking, WindowPredictions
from unchoir.engine.methods.lead.tracking_cache import TrackingCache
from unchoir.engine.methods.lead.windows import Window, WindowGrid

_MAX_CONCURRENT_WINDOWS = 4
"""Windows parallelize better than one window's small operations do, but each needs its own memory."""


class LeadNetwork:
    """The pitch-first model at `path`, applied to `source` on up to `thread_count` threads."""

    def __init__(self, path: Path, source: Source, thread_count: int) -> None:
        self._worker_count = min(thread_count, _MAX_CONCURRENT_WINDOWS)
        self.model = open_model(path, thread_count // self._worker_count)
        metadata = self.model.metadata
        if not isinstance(metadata, PitchFirstMetadata):
            raise UnchoirError(
                f"{self.model.path}: this unchoir cannot run a model of its design; upgrade to use it"
            )
        self.graph = (Format1Graph if metadata.format_version == 1 else Graph)(self.model, metadata)
        self.grid = WindowGrid(source, metadata, self.graph.output_frame_count)
        self.tracking_cache: TrackingCache | None = None
        """If set, the tracker runs once for each window and guide. Only for a model that has targets."""

    def map_windows[Result](
        self, function: Callable[[Window], Result], spans: Iterable[slice]
    ) -> Iterator[Result]:
        """Yield `function(window)` in order, for the windows of `grid` at `spans`."""
        windows = (Window(self.grid, span) for span in spans)
        with ThreadPoolExecutor(self._worker_count, "lead") as pool:
            yield from pool.map(function, windows, buffersize=self._worker_count)

    def track_voices(self, window: Window, guide: FrameConditioning, with_notes: bool = True) -> Tracking:
        """Track `window` under the phonemes of `guide` and, if `with_notes`, its notes. Needs targets."""
        graph_input = GraphInput.from_guide(window, guide)
        if not with_notes:
            graph_input = replace(graph_input, notes=np.full_like(graph_input.notes, NOTE_UNKNOWN))
        if not (cache := self.tracking_cache):
            return self.graph.track_voices(graph_input)
        key = window.span.start, graph_input.has_notes
        digest = hashlib.sha256(graph_input.phonemes.tobytes() + graph_input.notes.tobytes()).digest()
        if not (tracking := cache.load_tracking(key, digest)):
            tracking = self.graph.track_voices(graph_input)
            cache.store_tracking(key, digest, tracking)
        return tracking

    def predict_window(
        self, window: Window, guide: FrameConditioning, target: str | None
    ) -> WindowPredictions:
        """Return the predictions for `target` under `guide`. For None, it is classified within `window`."""
        tracking = self.track_voices(window, guide) if self.tracking_cache else None
        return self.graph.predict_window(GraphInput.from_guide(window, guide), target, tracking)

    def compute_masks(
        self, window: Window, guide: FrameConditioning, targets: Sequence[str | None], activity: Activity
    ) -> list[tuple[WindowPredictions, Spectra]]:
        """Return, for each of `targets` under `guide`, the result of `Graph.compute_masks`."""
        tracking = self.track_voices(window, guide) if self.tracking_cache else None
        return self.graph.compute_masks(GraphInput.from_guide(window, guide), targets, activity, tracking)
