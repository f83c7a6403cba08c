"""The compact network as the model file that `engine.methods.lead.graph` runs."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from unchoir.engine.guides.phoneme_inventory import INVENTORY, SINGING
from unchoir.engine.inference.metadata import PITCH_FIRST, make_corrupt_model_error, read_metadata
from unchoir.models.compact import grid
from unchoir.models.compact.calibration import make_example_inputs
from unchoir.models.compact.candidates import CANDIDATE_COUNT
from unchoir.models.compact.network import Compact, CompactConfig
from unchoir.models.export.graph import Graph, write_graph
from unchoir.models.export.model_file import load_weights
from unchoir.models.export.optimization import join_graphs, loop_over_inputs, optimize_graph
from unchoir.models.export.quantization import quantize_graph
from unchoir.models.export.static_quantization import quantize_activations
from unchoir.models.export.trace import trace_module

TRACKER_OUTPUT_NAMES = (
    "voices",
    "pitch",
    "presence",
    "weights",
    "classes",
    "token_phonemes",
    "any_phonemes",
    "tokens",
    "gain",
)
_FORMAT_VERSION = 2
_STATIC_LAYERS = (
    r"salience\.(first|convolutions\.\d+)",
    r"tracker\..*\.mix\.0",
    r"masker\.(local|refine|from_bands\.1|trunk\..*\.net\.1)",
    r"masker\.stationarity\.(encode\.0|to_cells|hidden|from_cells)",
)
"""The layers with large outputs that pass through an activation function to the next layer."""
_DYNAMIC_LAYERS = r"(tokens\.voice|tracker\.stages|masker\.trunk\.layers)\..*"
"""The other costly layers. The heads stay in float32, since rounding their weights would bias them."""


class ExportedTracker(Compact):
    """The tracker, with probabilities as outputs where training uses logits."""

    def forward(self, spectrum: Tensor, phonemes: Tensor, notes: Tensor) -> tuple[Tensor, ...]:
        """Return TRACKER_OUTPUT_NAMES. The arguments are those of `track_voices`."""
        tracking = self.track_voices(spectrum, phonemes, notes)
        tracks = tracking.tracks
        pitched_phonemes = tracks.phonemes[:, :, :-1].softmax(-1)
        token_phonemes = torch.cat((pitched_phonemes, tracks.unpitched_phonemes.softmax(-1)[:, :, None]), 2)
        any_pitched = (tracking.presence.sigmoid()[..., None] * pitched_phonemes).amax(2)
        any_phonemes = torch.maximum(any_pitched, tracks.phonemes[:, :, -1].sigmoid())
        salience, tokens = tracking.salience.sigmoid(), tracks.tokens.half()
        voices = (salience, tracking.pitch, tracking.presence, tracking.weights, tracking.classes)
        any_phonemes = any_phonemes * (torch.arange(len(INVENTORY)) > SINGING)
        return *voices, token_phonemes, any_phonemes, tokens, tracking.gain

    def trace_graph(self) -> Graph:
        """Return the graph of `forward`, for a batch of one window."""
        shape = (1, 37)
        inputs = {
            "spectrum": torch.zeros(*shape, grid.BIN_COUNT, 2),
            "phonemes": torch.zeros(shape, dtype=torch.int64),
            "notes": torch.zeros(shape),
        }
        return trace_module(self, inputs, TRACKER_OUTPUT_NAMES, dict.fromkeys(inputs, (1,)))


class ExportedMasker(Compact):
    """The masker, which reads the tracker's tokens at half precision."""

    def forward(
        self,
        spectrum: Tensor,
        phonemes: Tensor,
        tokens: Tensor,
        pitch: Tensor,
        presence: Tensor,
        weights: Tensor,
        is_all_voices: Tensor,
        accompaniment: Tensor,
    ) -> Tensor:
        """Return the result of `compute_mask` for the same arguments."""
        return self.compute_mask(
            spectrum, phonemes, tokens.float(), pitch, presence, weights, is_all_voices, accompaniment
        )

    def trace_graph(self) -> Graph:
        """Return the graph of `forward`, for a batch of one segment."""
        shape = (1, 11)
        segments = {
            "segment_spectrum": torch.zeros(*shape, grid.BIN_COUNT, 2),
            "segment_phonemes": torch.zeros(shape, dtype=torch.int64),
            "segment_tokens": torch.zeros(*shape, CANDIDATE_COUNT + 1, self.config.token_dim).half(),
            "segment_pitch": torch.zeros(*shape, CANDIDATE_COUNT),
            "segment_presence": torch.zeros(*shape, CANDIDATE_COUNT),
            "segment_weights": torch.zeros(*shape, CANDIDATE_COUNT + 1),
        }
        inputs = segments | {name: torch.zeros(1, 1, 1) for name in ("is_all_voices", "accompaniment")}
        return trace_module(self, inputs, ["mask"], dict.fromkeys(segments, (1,)))


def export_compact(network: Compact, path: Path, run_frames: int, *, int8: bool = True) -> None:
    """Write `network` to `path`. `run_frames` is the masker's segment length.

    The graph computes in 8 bits if `int8`. The file also has every weight as float16, for `load_compact`.
    """
    weights = {key: weight.half() for key, weight in network.state_dict().items()}
    tracker, masker = ExportedTracker(network.config), ExportedMasker(network.config)
    for module in (tracker, masker):
        module.load_state_dict(weights)
    graphs = [tracker.trace_graph(), masker.trace_graph()]
    if int8:
        graphs = list(map(_convert_to_int8, graphs, make_example_inputs(tracker), strict=True))
    loop_over_inputs(graphs[1], ("segment_weights", "is_all_voices"))
    graph = join_graphs(graphs, PITCH_FIRST)
    graph.weights |= {key: weight.numpy() for key, weight in weights.items()}
    stft = {"rate": grid.SAMPLE_RATE, "window": grid.WINDOW_LENGTH, "hop": grid.HOP_LENGTH}
    settings = {"format": _FORMAT_VERSION, "architecture": PITCH_FIRST, "targets": network.config.targets}
    settings |= stft | {"run_frames": run_frames, "network": asdict(network.config)}
    write_graph(graph, settings | {"int8": int8, "optimized": int8, "target_batches": True}, path)


def load_compact(path: Path) -> Compact:
    """Return the network in the model file `path`, for further training."""
    network = Compact(CompactConfig.from_dict(read_metadata(path).settings["network"]))
    if load_weights(network, path):
        raise make_corrupt_model_error(path)
    return network


def _convert_to_int8(graph: Graph, examples: Sequence[Sequence[Tensor]]) -> Graph:
    names = [value.name for value in graph.proto.input]
    feeds = [{name: x.numpy() for name, x in zip(names, inputs, strict=True)} for inputs in examples]
    quantize_activations(graph, "|".join(_STATIC_LAYERS), feeds)
    quantize_graph(graph, _DYNAMIC_LAYERS)
    return optimize_graph(graph)
