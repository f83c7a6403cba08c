import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from unchoir.engine.evaluation.metrics import compute_sdr
from unchoir.models.export.graph import Graph, make_model
from unchoir.models.export.onnx_backend import OnnxBackend
from unchoir.models.export.optimization import join_graphs, loop_over_inputs, optimize_graph
from unchoir.models.export.static_quantization import quantize_activations

SHAPE = (1, 6, 10, 16)


def make_graph(activation="Gelu", weight_scale=0.25, suffix=""):
    """Return conv(x) + y through a perceptron. The convolution has 6 input channels, which need padding."""
    rng = np.random.default_rng(0)
    shapes = {"conv.weight": (6, 6, 3, 3), "first.weight": (32, 16), "last.weight": (8, 32)}
    arrays = {name: weight_scale * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    arrays |= {
        name.replace("weight", "bias"): np.ones(shape[0], np.float32) for name, shape in shapes.items()
    }
    backend = OnnxBackend(arrays)
    parameters = map(backend.get_constant, ("conv.weight", "conv.bias"))
    backend.nodes.append(helper.make_node("Conv", [f"x{suffix}", *parameters], ["conv"], pads=[1] * 4))
    hidden = backend.apply_linear("first", backend.add("conv", f"y{suffix}"))
    activated = backend.apply_function(activation, hidden)
    backend.apply_linear(
        "last", backend.multiply(hidden, activated) if activation == "Sigmoid" else activated
    )
    backend.rename_result(f"z{suffix}")
    inputs = [
        helper.make_tensor_value_info(name + suffix, TensorProto.FLOAT, [1, "rows", 10, 16]) for name in "xy"
    ]
    output = helper.make_tensor_value_info(f"z{suffix}", TensorProto.FLOAT, None)
    return Graph(helper.make_graph(backend.nodes, "test", inputs, [output]), backend.weights)


def make_feed(seed, suffix=""):
    rng = np.random.default_rng(seed)
    return {name + suffix: rng.standard_normal(SHAPE, np.float32) for name in "xy"}


def run_graph(graph, feed):
    return onnxruntime.InferenceSession(make_model(graph.to_proto()).SerializeToString()).run(None, feed)


@pytest.mark.parametrize("weight_scale", [0.25, 0])
@pytest.mark.parametrize("activation", ["Gelu", "Sigmoid"])
def test_quantize_activations_on_unseen_input_matches_float_graph(activation, weight_scale):
    graph, feed = make_graph(activation, weight_scale), make_feed(0)
    (expected,) = run_graph(graph, feed)
    quantize_activations(graph, "conv|first", map(make_feed, range(1, 5)))
    assert not {node.op_type for node in graph.proto.node} & {"Conv", "MatMul", "Mul", activation}
    assert compute_sdr(expected, run_graph(optimize_graph(graph), feed)[0]) > 25


def test_loop_over_inputs_with_batch_equals_separate_runs_and_shares_convolution():
    graph, x, batch = make_graph(), make_feed(0)["x"], [make_feed(seed)["y"] for seed in range(3)]
    expected = np.concatenate([run_graph(graph, {"x": x, "y": y})[0] for y in batch])
    loop_over_inputs(graph, ["y"])
    assert "Conv" in [node.op_type for node in graph.proto.node]
    np.testing.assert_allclose(run_graph(graph, {"x": x, "y": np.concatenate(batch)})[0], expected, atol=1e-4)


def test_join_graphs_with_one_minimal_input_runs_only_other_graph():
    joined = join_graphs([make_graph(suffix="0"), make_graph("Sigmoid", suffix="1")], "joined")
    minimal_feed = {name: array[:, :1] for name, array in make_feed(0, "0").items()}
    skipped, actual = run_graph(joined, minimal_feed | make_feed(1, "1"))
    assert skipped.size == 0
    np.testing.assert_allclose(actual, run_graph(make_graph("Sigmoid"), make_feed(1))[0], atol=1e-4)
