"""Keeps activations in 8 bits from one layer to the next, with ranges that are measured on example inputs.

Unlike dynamic quantization, this also speeds up convolutions, and the elementwise operations between layers.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, helper

from unchoir.engine.inference.onnx_session import CPU
from unchoir.models.export.graph import CONTRIB_DOMAIN, Graph, make_model, replace_nodes
from unchoir.models.export.quantization import quantize_columns

type Feed = Mapping[str, NDArray[Any]]

_MEASURED_OPERATORS = {"Add", "Conv", "Gelu", "MatMul", "Mul"}
_LAYOUT_OPERATORS = {"Reshape", "Slice", "Transpose", "Unsqueeze"}
"""They only move the elements of their first input."""
_HEADROOM = 1.1
_MIN_RANGE, _MIN_WEIGHT_SCALE = 1.0, 1e-5
"""They keep a bias within 32 bits if a layer's inputs or weights are zero."""
_MIN_ACTIVATION_INPUT = -7.0
"""SiLU and GELU are within 0.007 of zero below this value, so their input may saturate there."""
_GELU_SLOPE = 1.702
"""GELU is within 0.021 of `x * sigmoid(_GELU_SLOPE * x)`."""
_CHANNEL_MULTIPLE = 4
"""ONNX Runtime's direct 8-bit convolution needs a multiple of this many input channels."""


class _Statistics(NamedTuple):
    low: float
    high: float
    rank: int


class _Encoding(NamedTuple):
    """An integer `q` stands for `scale * (q - zero_point)`."""

    scale: float
    zero_point: int


class _Quantized(NamedTuple):
    name: str
    encoding: _Encoding


def quantize_activations(graph: Graph, layer_pattern: str, feeds: Iterable[Feed]) -> None:
    """Give 8-bit outputs to the layers of `graph` whose names match the regular expression `layer_pattern`.

    Values stay in 8 bits through sums, SiLU and GELU, up to and including the next linear layer's product.
    They saturate slightly beyond the range that they have for the example inputs `feeds`.
    """
    nodes = _Quantizer(graph, layer_pattern, _measure_values(graph, feeds)).convert_nodes()
    used_names, used_nodes = {value.name for value in graph.proto.output}, []
    for node in reversed(nodes):
        if used_names.intersection(node.output):
            used_names.update(node.input)
            used_nodes.append(node)
    replace_nodes(graph.proto, used_nodes[::-1])
    graph.weights = {name: weight for name, weight in graph.weights.items() if name in used_names}


def _measure_values(graph: Graph, feeds: Iterable[Feed]) -> dict[str, _Statistics]:
    """Return the statistics over `feeds` of the inputs and outputs of the _MEASURED_OPERATORS in `graph`."""
    proto, statistics = graph.to_proto(), dict[str, _Statistics]()
    nodes = [node for node in proto.node if node.op_type in _MEASURED_OPERATORS]
    names = sorted({name for node in nodes for name in (*node.input, *node.output)})
    del proto.output[:]
    proto.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # errors are raised as exceptions
    session = onnxruntime.InferenceSession(make_model(proto).SerializeToString(), options, [CPU])
    for feed in feeds:
        for name, array in zip(names, session.run(names, feed), strict=True):
            low, high, _ = statistics.get(name, (0, _MIN_RANGE, 0))
            statistics[name] = _Statistics(
                min(low, float(array.min())), max(high, float(array.max())), array.ndim
            )
    return statistics


class _Quantizer:
    """Writes each node in 8 bits where it can, followed by a conversion that restores its float output."""

    def __init__(self, graph: Graph, layer_pattern: str, statistics: Mapping[str, _Statistics]) -> None:
        self._graph, self._layer_pattern, self._statistics = graph, layer_pattern, statistics
        self._producers = {name: node for node in graph.proto.node for name in node.output}
        activations = (node for node in graph.proto.node if node.op_type in ("Gelu", "Sigmoid"))
        self._activation_inputs = {node.input[0] for node in activations}
        self._names = (f"quantized.{index}" for index in count())
        self._nodes: list[NodeProto] = []
        self._values: dict[str, _Quantized] = {}
        """The 8-bit version of each float value that is computed in 8 bits."""
        self._encoded_names: dict[tuple[str, _Encoding], str] = {}

    def convert_nodes(self) -> list[NodeProto]:
        """Return the new nodes of the graph. Many of them are unused."""
        for node in self._graph.proto.node:
            match self._convert_node(node):
                case _Quantized() as value:
                    self._values[node.output[0]] = value
                    self._add_node("DequantizeLinear", *self._add_operand(value))
                    self._nodes[-1].output[0] = node.output[0]
                case str():
                    self._nodes[-1].output[0] = node.output[0]
                case None:
                    self._nodes.append(node)
        return self._nodes

    def _convert_node(self, node: NodeProto) -> _Quantized | str | None:
        """Add the replacement of `node` and return its output, which is a name if it is float; or None."""
        weights, output = self._graph.weights, node.output[0]
        if node.op_type == "Conv":
            return self._convert_convolution(node)
        if node.op_type == "Add" and node.input[1].endswith(".bias"):  # the end of a linear layer
            return self._convert_linear(self._producers[node.input[0]], node.input[1], output)
        if not node.input or not (x := self._values.get(node.input[0])):
            return None
        match node.op_type:
            case "Sigmoid":
                return self._add_sigmoid(x, 1)
            case "Gelu":
                return self._add_elementwise(
                    "Mul", [x, self._add_sigmoid(x, _GELU_SLOPE)], self._compute_encoding(output)
                )
            case "Add" | "Mul" if node.input[1] in self._values or node.input[1] in weights:
                operands = [x, self._quantize_value(node.input[1])]
                return self._add_elementwise(node.op_type, operands, self._compute_encoding(output))
            case "Pad" if not any(node.input[2:]):
                zero = self._add_constant(np.uint8(x.encoding.zero_point))
                return x._replace(name=self._copy_node(node, x.name, node.input[1], zero))
            case operator if operator in _LAYOUT_OPERATORS:
                return x._replace(name=self._copy_node(node, x.name, *node.input[1:]))
        return None

    def _convert_linear(self, product: NodeProto, bias_name: str, output: str) -> _Quantized | str | None:
        input_name, weight_name = product.input
        matrix = self._graph.weights[weight_name]
        if re.fullmatch(self._layer_pattern, bias_name.removesuffix(".bias")):
            kernel = matrix.T.reshape(*matrix.T.shape, *[1] * (self._statistics[output].rank - 2))
            return self._add_convolution(self._quantize_value(input_name), kernel, bias_name, output)
        if not (x := self._values.get(input_name)):
            return None
        integers, scales = (self._add_constant(array) for array in quantize_columns(matrix))
        _, scale, zero_point = self._add_operand(x)
        inputs = x.name, integers, scale, scales, zero_point, "", bias_name
        return self._add_node("MatMulIntegerToFloat", *inputs, domain=CONTRIB_DOMAIN)

    def _convert_convolution(self, node: NodeProto) -> _Quantized | None:
        input_name, kernel_name, bias_name = node.input
        if not re.fullmatch(self._layer_pattern, bias_name.removesuffix(".bias")):
            return None
        x, kernel = self._quantize_value(input_name), self._graph.weights[kernel_name]
        name = x.name
        if missing_count := -kernel.shape[1] % _CHANNEL_MULTIPLE:
            padding = np.array([(0, 0), (0, missing_count), (0, 0), (0, 0)], np.int64)
            kernel = np.pad(kernel, padding)
            name = self._add_node("Pad", name, self._add_constant(padding.T.ravel()))
        x = x._replace(name=self._add_node("Transpose", name, perm=[0, 2, 3, 1]))
        y = self._add_convolution(x, kernel, bias_name, node.output[0])
        self._nodes[-1].attribute.extend(node.attribute)
        return y._replace(name=self._add_node("Transpose", y.name, perm=[0, 3, 1, 2]))

    def _add_convolution(
        self, x: _Quantized, kernel: NDArray[np.float32], bias_name: str, output: str
    ) -> _Quantized:
        """Convolve `x`, whose channels are last, into the encoding of the value `output`."""
        columns, scales = quantize_columns(kernel.reshape(len(kernel), -1).T, _MIN_WEIGHT_SCALE)
        bias = np.rint(self._graph.weights[bias_name] / (x.encoding.scale * scales)).astype(np.int32)
        arrays: list[ArrayLike] = [columns.T.reshape(kernel.shape), scales, np.int8(0)]
        weight = map(self._add_constant, arrays)
        encoding = self._compute_encoding(output)
        inputs = *self._add_operand(x), *weight, *self._add_encoding(encoding), self._add_constant(bias)
        return _Quantized(
            self._add_node("QLinearConv", *inputs, domain=CONTRIB_DOMAIN, channels_last=1), encoding
        )

    def _add_sigmoid(self, x: _Quantized, slope: float) -> _Quantized:
        scaled = x._replace(encoding=x.encoding._replace(scale=slope * x.encoding.scale))
        return self._add_elementwise("Sigmoid", [scaled], _Encoding(1 / 255, 0))

    def _add_elementwise(
        self, operator: str, operands: Sequence[_Quantized], encoding: _Encoding
    ) -> _Quantized:
        inputs = [name for operand in operands for name in self._add_operand(operand)]
        name = self._add_node(
            f"QLinear{operator}", *inputs, *self._add_encoding(encoding), domain=CONTRIB_DOMAIN
        )
        return _Quantized(name, encoding)

    def _quantize_value(self, name: str) -> _Quantized:
        if name in self._values:
            return self._values[name]
        encoding = self._compute_encoding(name)
        return _Quantized(self._encode_value(name, encoding), encoding)

    def _encode_value(self, name: str, encoding: _Encoding) -> str:
        """Return the float value `name` in `encoding`. It is encoded before it is copied or rearranged."""
        if (name, encoding) not in self._encoded_names:
            node = self._producers.get(name)
            if node and node.op_type in {*_LAYOUT_OPERATORS, "Concat"}:
                data_count = len(node.input) if node.op_type == "Concat" else 1
                data = [self._encode_value(input_name, encoding) for input_name in node.input[:data_count]]
                encoded_name = self._copy_node(node, *data, *node.input[data_count:])
            else:
                encoded_name = self._add_node("QuantizeLinear", name, *self._add_encoding(encoding))
            self._encoded_names[name, encoding] = encoded_name
        return self._encoded_names[name, encoding]

    def _compute_encoding(self, name: str) -> _Encoding:
        low, high = _HEADROOM * self._statistics[name].low, _HEADROOM * self._statistics[name].high
        if name in self._activation_inputs:
            low = max(low, _MIN_ACTIVATION_INPUT)
        scale = (high - low) / 255
        return _Encoding(scale, round(-low / scale))

    def _add_operand(self, x: _Quantized) -> tuple[str, str, str]:
        return x.name, *self._add_encoding(x.encoding)

    def _add_encoding(self, encoding: _Encoding) -> tuple[str, str]:
        return self._add_constant(np.float32(encoding.scale)), self._add_constant(
            np.uint8(encoding.zero_point)
        )

    def _add_constant(self, array: ArrayLike) -> str:
        name = next(self._names)
        self._graph.weights[name] = np.asarray(array)
        return name

    def _add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = next(self._names)
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _copy_node(self, node: NodeProto, *inputs: str) -> str:
        name = self._add_node(node.op_type, *inputs)
        self._nodes[-1].attribute.extend(node.attribute)
        return name
