"""Stores linear layers as int8, with one scale per output. Their inputs are quantized dynamically."""

import re

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, helper

from unchoir.models.export.graph import (
    CONTRIB_DOMAIN,
    TRANSPOSED_SUFFIX,
    Graph,
    Weights,
    iterate_graph_protos,
    replace_nodes,
)

_MAX_MAGNITUDE = 64
"""Not 127: x86 processors without VNNI add two products in 16 bits, and larger weights saturate there.
ONNX Runtime's own guard, `session.x64quantprecision`, halves the products' speed even with VNNI."""
_MIN_WIDTH = 32
"""Narrower layers, such as the attention gates, are cheap and stay in float32."""
_INNER_LAYERS = r"(?!band_split\.).*"
"""The input layers stay in float32 too: they are cheap, and their error affects every later layer."""
_SCALE_SUFFIX = ".scale"


def quantize_graph(graph: Graph, layer_pattern: str = _INNER_LAYERS) -> None:
    """Convert the wide linear layers of `graph` whose names match `layer_pattern` to int8, in place."""
    for name, matrix in list(graph.weights.items()):
        if (
            name.endswith(TRANSPOSED_SUFFIX)
            and re.fullmatch(layer_pattern, name.removesuffix(".weight" + TRANSPOSED_SUFFIX))
            and matrix.dtype == np.float32
            and min(matrix.shape) >= _MIN_WIDTH
        ):
            graph.weights[name], graph.weights[name + _SCALE_SUFFIX] = quantize_columns(matrix)
    for proto in iterate_graph_protos(graph.proto):
        _replace_products(proto, graph.weights)


def quantize_columns(
    matrix: NDArray[np.float32], min_scale: float = 1e-37
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return `matrix` as integers, and the scale of each column, which is at least `min_scale`."""
    scale = np.maximum(np.abs(matrix).max(0) / _MAX_MAGNITUDE, min_scale)
    return np.rint(matrix / scale).astype(np.int8), scale


def dequantize_weight(name: str, weights: Weights) -> NDArray[np.float32]:
    """Return the matrix `name` of `weights`, multiplied by its scales if it is quantized."""
    matrix: NDArray[np.float32] = weights[name]
    return matrix * weights[name + _SCALE_SUFFIX] if name + _SCALE_SUFFIX in weights else matrix


def _replace_products(proto: GraphProto, weights: Weights) -> None:
    """Replace each MatMul of a quantized weight, and the Add of its bias that follows it, with one node."""
    nodes, old_nodes = [], iter(proto.node)
    for node in old_nodes:
        if node.op_type == "MatMul" and (name := node.input[1]) + _SCALE_SUFFIX in weights:
            inputs, outputs = [*node.input, name + _SCALE_SUFFIX], node.output
            if (bias_name := name.removesuffix("weight" + TRANSPOSED_SUFFIX) + "bias") in weights:
                addition = next(old_nodes)
                assert list(addition.input) == [*node.output, bias_name]
                inputs, outputs = [*inputs, "", bias_name], addition.output
            node = helper.make_node("DynamicQuantizeMatMul", inputs, outputs, domain=CONTRIB_DOMAIN)
        nodes.append(node)
    replace_nodes(proto, nodes)
