"""Records the operations of `Backend` as ONNX nodes, with ONNX Runtime's fused kernels."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper

from unchoir.models.export.graph import CONTRIB_DOMAIN, TRANSPOSED_SUFFIX, Weights
from unchoir.models.network.backend import NORM_FLOOR, Backend, ElementwiseFunction
from unchoir.models.network.config import TrunkConfig

_TOKENS_PER_TILE = 1024


class OnnxBackend(Backend[str]):
    """A tensor is the name of a value in the graph. `arrays` has the network's weights and constants."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.nodes: list[NodeProto] = []
        self.weights: Weights = {}
        """The initializers that `nodes` use."""
        self._arrays = arrays
        self._value_names = (f"value.{index}" for index in count())

    def rename_result(self, name: str) -> None:
        """Give the output of the last operation the name `name`."""
        self.nodes[-1].output[0] = name

    def get_constant(self, name: str) -> str:
        self.weights[name] = self._arrays[name]
        return name

    def apply_linear(self, name: str, x: str) -> str:
        weight_name, bias_name = f"{name}.weight{TRANSPOSED_SUFFIX}", f"{name}.bias"
        self.weights[weight_name] = self._arrays[f"{name}.weight"].T
        product = self._add_node("MatMul", x, weight_name)
        return self.add(product, self.get_constant(bias_name)) if bias_name in self._arrays else product

    def apply_norm(self, name: str, x: str, *, may_be_silent: bool = False) -> str:
        gamma = self.get_constant(f"{name}.gamma")
        dim = len(self.weights[gamma])
        if not may_be_silent:  # the fused kernel adds the floor, instead of clamping to it
            return self.apply_rms_norm(gamma, x, NORM_FLOOR**2 / dim)
        length = self._add_node("ReduceL2", x, self._add_integers(-1))
        direction = self._add_node("Div", x, self._add_node("Max", length, self._add_scalar(NORM_FLOOR)))
        return self.multiply(direction, self.multiply(gamma, self._add_scalar(dim**0.5)))

    def apply_rms_norm(self, gain_name: str, x: str, epsilon: float) -> str:
        """Normalize `x`, adding `epsilon` to its mean square, and scale it by the weight `gain_name`."""
        gain = self.get_constant(gain_name)
        return self._add_node("SimplifiedLayerNormalization", x, gain, epsilon=epsilon, axis=-1)

    def embed_labels(self, name: str, labels: str, default_label: int) -> str:
        table = self.get_constant(f"{name}.weight")
        is_known = self._add_node("Less", labels, self._add_scalar(len(self.weights[table])))
        return self.select(
            table, 0, self._add_node("Where", is_known, labels, self._add_scalar(default_label))
        )

    def apply_attention(self, name: str, x: str, rotary: tuple[str, str], config: TrunkConfig) -> str:
        *unrotated, v = self.split_features(self.apply_linear(name, x), 3)
        offset = self._add_integers(0)
        q, k = (
            self._add_node("RotaryEmbedding", part, offset, *rotary, domain=CONTRIB_DOMAIN, interleaved=1)
            for part in unrotated
        )
        attended = self._add_node(
            "MultiHeadAttention", q, k, v, domain=CONTRIB_DOMAIN, num_heads=config.heads
        )
        return self.reshape(attended, 2, [config.heads, config.dim_head])

    def map_sequences(self, function: Callable[[str], str], x: str) -> str:
        """Record a loop over tiles of a few sequences.

        A tile's activations stay in the processor's cache, and peak memory depends on the size of a tile.
        """
        add_node, one = self._add_node, self._add_integers(1)
        sequences = self._flatten_sequences(x)
        sequence_count, length = add_node("Shape", sequences, end=1), add_node("Shape", x, start=2, end=3)
        tile_size = add_node("Max", add_node("Div", self._add_integers(_TOKENS_PER_TILE), length), one)
        tile_count = add_node("Div", self.add(sequence_count, add_node("Sub", tile_size, one)), tile_size)
        shape, body = add_node("Shape", x), self._build_loop_body(function, sequences, tile_size)
        tiles = add_node("Loop", add_node("Squeeze", tile_count), "", add_node("SequenceEmpty"), body=body)
        return add_node("Reshape", add_node("ConcatFromSequence", tiles, axis=0), shape)

    def create_positions(self, x: str, axis: int) -> str:
        length = self._add_node("Squeeze", self._add_node("Shape", x, start=axis, end=axis + 1))
        indices = self._add_node("Range", self._add_scalar(0), length, self._add_scalar(1))
        return self.reshape(self._add_node("Cast", indices, to=TensorProto.FLOAT), 1, [1])

    def apply_function(self, function: ElementwiseFunction, x: str) -> str:
        return self._add_node(function, x)

    def apply_dropout(self, x: str, probability: float) -> str:
        return x

    def cast_to_float32(self, x: str) -> str:
        return x

    def add(self, x: str, y: str | float) -> str:
        return self._add_node("Add", x, y if isinstance(y, str) else self._add_scalar(float(y)))

    def multiply(self, x: str, y: str) -> str:
        return self._add_node("Mul", x, y)

    def reshape(self, x: str, kept_axis_count: int, sizes: Sequence[int]) -> str:
        return self._add_node("Reshape", x, self._add_integers(*[0] * kept_axis_count, *sizes))

    def swap_middle_axes(self, x: str) -> str:
        return self._add_node("Transpose", x, perm=[0, 2, 1, 3])

    def slice_features(self, x: str, start: int, stop: int) -> str:
        return self._add_node("Slice", x, *map(self._add_integers, (start, stop, -1)))

    def split_features(self, x: str, part_count: int) -> Sequence[str]:
        parts = [next(self._value_names) for _ in range(part_count)]
        self.nodes.append(helper.make_node("Split", [x], parts, axis=-1, num_outputs=part_count))
        return parts

    def select(self, x: str, axis: int, index: str | int) -> str:
        return self._add_node(
            "Gather", x, index if isinstance(index, str) else self._add_scalar(index), axis=axis
        )

    def concatenate(self, tensors: Sequence[str], axis: int) -> str:
        return self._add_node("Concat", *tensors, axis=axis)

    def stack(self, tensors: Sequence[str], axis: int) -> str:
        axes = self._add_integers(axis)
        return self.concatenate([self._add_node("Unsqueeze", x, axes) for x in tensors], axis)

    def _add_node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        output = next(self._value_names)
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def _add_integers(self, *values: int) -> str:
        return self._add_node("Constant", value_ints=values)

    def _add_scalar(self, value: float) -> str:
        return self._add_node("Constant", **{"value_int" if isinstance(value, int) else "value_float": value})

    def _flatten_sequences(self, x: str) -> str:
        """Merge the first two of the four axes of `x`."""
        shape = self.concatenate([self._add_integers(-1), self._add_node("Shape", x, start=2)], 0)
        return self._add_node("Reshape", x, shape)

    def _build_loop_body(self, function: Callable[[str], str], sequences: str, tile_size: str) -> GraphProto:
        """Return the body that appends `function` of the next `tile_size` of `sequences` to a list."""
        outer_nodes, self.nodes = self.nodes, []
        index, condition, tiles = (next(self._value_names) for _ in range(3))
        start = self.multiply(index, tile_size)
        tile = function(self._add_node("Slice", sequences, start, self.add(start, tile_size)))
        next_condition = self._add_node("Identity", condition)
        next_tiles = self._add_node("SequenceInsert", tiles, tile)
        inputs = [
            helper.make_tensor_value_info(index, TensorProto.INT64, []),
            helper.make_tensor_value_info(condition, TensorProto.BOOL, []),
            helper.make_tensor_sequence_value_info(tiles, TensorProto.FLOAT, None),
        ]
        outputs = [
            helper.make_value_info(next_condition, inputs[1].type),
            helper.make_value_info(next_tiles, inputs[2].type),
        ]
        body_nodes, self.nodes = self.nodes, outer_nodes
        return helper.make_graph(body_nodes, "tile", inputs, outputs)
