"""Prepares graphs at export, so that a model file loads quickly and a call runs only what it needs."""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from unchoir.engine.inference.onnx_session import CPU
from unchoir.models.export.graph import Graph, iterate_graph_protos, make_model, replace_nodes


def optimize_graph(graph: Graph) -> Graph:
    """Return `graph` after ONNX Runtime's optimizations for the CPU that suit every processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.log_severity_level = 4  # errors are raised as exceptions
    # The rewrites around quantization nodes would duplicate them, and prevent the fusion of the activations.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "optimized.onnx"))
        onnxruntime.InferenceSession(make_model(graph.to_proto()).SerializeToString(), options, [CPU])
        return Graph.from_proto(onnx.load(options.optimized_model_filepath).graph)


def loop_over_inputs(graph: Graph, input_names: Collection[str]) -> None:
    """Let the inputs `input_names` of `graph`, whose batch size is 1, and its one output have any batch size.

    The nodes that depend on those inputs run once for each batch element, and all other nodes once in total.
    """
    inputs, (output,) = (
        [value for value in graph.proto.input if value.name in input_names],
        graph.proto.output,
    )
    new_names = {value.name: f"{value.name}.element" for value in (*inputs, output)}
    shared_nodes, body_nodes, dependent_names = [], [], set(input_names)
    for node in graph.proto.node:
        if dependent_names.isdisjoint(node.input):
            shared_nodes.append(node)
            continue
        body_nodes.append(node)
        dependent_names.update(node.output)
        for names in (node.input, node.output):
            names[:] = [new_names.get(name, name) for name in names]
    *body_inputs, body_output = (_describe_value(new_names[value.name], value) for value in (*inputs, output))
    body = helper.make_graph(body_nodes, "element", body_inputs, [body_output])
    stacked_names = [f"{value.name}.stacked" for value in inputs]
    for value, stacked_name in zip(inputs, stacked_names, strict=True):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
        shared_nodes.append(helper.make_node("Unsqueeze", [value.name, "batch_axis"], [stacked_name]))
    loop = helper.make_node("Scan", stacked_names, ["stacked"], body=body, num_scan_inputs=len(inputs))
    replace_nodes(
        graph.proto,
        [*shared_nodes, loop, helper.make_node("Squeeze", ["stacked", "batch_axis"], [output.name])],
    )
    graph.weights["batch_axis"] = np.array([1], np.int64)
    output.type.tensor_type.ClearField("shape")


def join_graphs(graphs: Sequence[Graph], name: str) -> Graph:
    """Return the graph `name`, which has the inputs and outputs of all `graphs`.

    Each of `graphs` runs only if axis 1 of its first input is longer than 1. Otherwise its outputs are empty.
    """
    nodes = []
    for index, graph in enumerate(graphs):
        prefix, output_names = f"{index}/", [value.name for value in graph.proto.output]
        length, condition = f"length.{index}", f"condition.{index}"
        branches = {
            "then_branch": _make_branch(graph, prefix),
            "else_branch": _make_empty_branch(graph, f"empty.{prefix}"),
        }
        nodes += [
            helper.make_node("Shape", [graph.proto.input[0].name], [length], start=1, end=2),
            helper.make_node("Greater", [length, "one"], [condition]),
            helper.make_node("If", [condition], output_names, **branches),
        ]
    inputs = [value for graph in graphs for value in graph.proto.input]
    outputs = [_describe_value(value.name, value) for graph in graphs for value in graph.proto.output]
    return Graph(helper.make_graph(nodes, name, inputs, outputs), {"one": np.array(1, np.int64)})


def _make_branch(graph: Graph, prefix: str) -> onnx.GraphProto:
    """Return `graph` as a subgraph that reads its inputs from the outer scope. Other names get `prefix`."""
    branch, kept_names = graph.to_proto(), {"", *(value.name for value in graph.proto.input)}
    del branch.input[:], branch.value_info[:]
    for proto in iterate_graph_protos(branch):
        for node in proto.node:
            for names in (node.input, node.output):
                names[:] = [name if name in kept_names else prefix + name for name in names]
        for value in (*proto.input, *proto.output, *proto.initializer):
            value.name = prefix + value.name
    return branch


def _make_empty_branch(graph: Graph, prefix: str) -> onnx.GraphProto:
    outputs = [_describe_value(prefix + value.name, value) for value in graph.proto.output]
    tensors = [helper.make_tensor(value.name, value.type.tensor_type.elem_type, [0], []) for value in outputs]
    nodes = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in tensors]
    return helper.make_graph(nodes, prefix, [], outputs)


def _describe_value(name: str, template: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    """Return the value `name` with the element type of `template`, and any shape."""
    return helper.make_tensor_value_info(name, template.type.tensor_type.elem_type, None)
