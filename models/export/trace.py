"""Traces a module to ONNX, except for its trunks, norms and linear layers, which `OnnxBackend` writes."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain

import onnx_ir as ir
import torch
from onnx import helper
from onnx_ir.passes import common as passes
from onnxscript.optimizer import fold_constants
from torch import Tensor, nn

from unchoir.models.export.graph import OPSET_VERSION, Graph, replace_nodes
from unchoir.models.export.onnx_backend import OnnxBackend
from unchoir.models.network.forward import apply_trunk
from unchoir.models.network.torch_backend import Norm
from unchoir.models.network.trunk import Trunk

_PLACEHOLDER_DOMAIN = "unchoir"
"""The placeholders' ONNX domain. Each one names its layer in the attribute `layer`."""
_PLACEHOLDER_TYPES = (Trunk, Norm, nn.RMSNorm, nn.Linear)


class _UntiledBackend(OnnxBackend):
    """For the short segments of a traced trunk, whose activations fit in the processor's cache."""

    def map_sequences(self, function: Callable[[str], str], x: str) -> str:
        return self._add_node("Reshape", function(self._flatten_sequences(x)), self._add_node("Shape", x))


def trace_module(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, Sequence[int]],
) -> Graph:
    """Return the graph of `module`, which must be on the CPU.

    `inputs` are examples of its arguments, in order, and `output_names` name its results. `dynamic_axes`
    gives each input's variable-length axes; their examples must be longer than 1.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns that torchvision is absent
    with _patch_with_placeholders(module), warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(output_names),
            dynamic_shapes=[
                dict.fromkeys(dynamic_axes.get(name, ()), torch.export.Dim.DYNAMIC) or None for name in inputs
            ],
            opset_version=OPSET_VERSION,
            optimize=False,  # it would merge and rename weights
            verbose=False,
        )
    assert program is not None
    model: ir.Model = program.model
    weight_names = set(module.state_dict())

    def should_fold(node: ir.Node) -> bool | None:
        return (
            False if any(value is not None and value.name in weight_names for value in node.inputs) else None
        )

    passes.InlinePass()(model)
    fold_constants(model, should_fold=should_fold)
    passes.CommonSubexpressionEliminationPass()(model)
    passes.RemoveUnusedNodesPass()(model)
    passes.NameFixPass()(model)
    passes.ClearMetadataAndDocStringPass()(model)  # the tracer's metadata contains local paths
    graph = Graph.from_proto(ir.to_proto(model.graph))
    for value in (*graph.proto.input, *graph.proto.output, *graph.proto.value_info):
        del value.metadata_props[:]
    _replace_placeholders(graph, module)
    return graph


def _replace_placeholders(graph: Graph, module: nn.Module) -> None:
    tensors = chain(module.named_parameters(), module.named_buffers())
    backend = _UntiledBackend({name: tensor.detach().numpy() for name, tensor in tensors})
    for node in graph.proto.node:
        if node.domain != _PLACEHOLDER_DOMAIN:
            backend.nodes.append(node)
            continue
        name = helper.get_node_attr_value(node, "layer").decode()
        if isinstance(layer := module.get_submodule(name), Trunk):
            condition = node.input[1] if len(node.input) > 1 else None
            apply_trunk(backend, f"{name}.", layer.config, node.input[0], condition)
        elif isinstance(layer, nn.RMSNorm):
            assert layer.eps is not None
            backend.apply_rms_norm(f"{name}.weight", node.input[0], layer.eps)
        elif isinstance(layer, Norm):
            backend.apply_norm(name, node.input[0])
        else:
            backend.apply_linear(name, node.input[0])
        backend.rename_result(node.output[0])
    replace_nodes(graph.proto, backend.nodes)
    graph.weights |= backend.weights


@contextmanager
def _patch_with_placeholders(module: nn.Module) -> Iterator[None]:
    layers = {name: layer for name, layer in module.named_modules() if type(layer) in _PLACEHOLDER_TYPES}
    was_training = module.training
    module.eval()
    for name, layer in layers.items():
        layer.forward = partial(_emit_placeholder, name, layer)
    try:
        yield
    finally:
        for layer in layers.values():
            del layer.forward
        module.train(was_training)


def _emit_placeholder(name: str, layer: nn.Module, x: Tensor, condition: Tensor | None = None) -> Tensor:
    width = layer.out_features if isinstance(layer, nn.Linear) else x.shape[-1]
    return torch.onnx.ops.symbolic(
        f"{_PLACEHOLDER_DOMAIN}::Layer",
        (x,) if condition is None else (x, condition),
        {"layer": name},
        dtype=x.dtype,
        shape=(*x.shape[:-1], width),
        version=1,
    )
