"""Writes the model file of a band-split network from its config and weights, without PyTorch."""

from dataclasses import asdict
from pathlib import Path

from onnx import TensorProto, helper

from unchoir.engine.inference.metadata import BAND_SPLIT
from unchoir.models.export.graph import Graph, Weights, write_graph
from unchoir.models.export.onnx_backend import OnnxBackend
from unchoir.models.export.quantization import quantize_graph
from unchoir.models.network.config import BandSplitConfig
from unchoir.models.network.forward import compute_masks
from unchoir.models.network.layout import describe_band_split, get_constants


def write_band_split_model(config: BandSplitConfig, weights: Weights, path: Path, *, int8: bool) -> None:
    """Write the network of `config` to `path`. `weights` is its state dict, stored in 8 bits if `int8`."""
    backend = OnnxBackend(weights | get_constants(describe_band_split(config)))
    compute_masks(backend, config, "spectrum", "labels")
    backend.rename_result("masks")
    spectrum_shape: list[int | str] = ["frames", config.n_fft // 2 + 1, config.channels, 2]
    inputs = [helper.make_tensor_value_info("spectrum", TensorProto.FLOAT, [1, *spectrum_shape])]
    if config.labels:
        inputs.append(helper.make_tensor_value_info("labels", TensorProto.INT64, [1, "frames"]))
    masks = helper.make_tensor_value_info("masks", TensorProto.FLOAT, [1, len(config.stems), *spectrum_shape])
    graph = Graph(helper.make_graph(backend.nodes, BAND_SPLIT, inputs, [masks]), backend.weights)
    if int8:
        quantize_graph(graph)
    write_graph(graph, {"architecture": BAND_SPLIT, **asdict(config), "int8": int8}, path)
