"""An ONNX graph with its weights, and its model file: each weight under its own name, and the settings."""

import copy
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from unchoir.engine.errors import UnchoirError
from unchoir.engine.execution.output import create_staging_directory
from unchoir.engine.inference.metadata import METADATA_KEY, append_checksum, read_metadata, verify_checksum

OPSET_VERSION = 20
CONTRIB_DOMAIN = "com.microsoft"
TRANSPOSED_SUFFIX = ".T"
"""The name suffix of a linear layer's weight, which is stored as (inputs, outputs)."""
_IR_VERSION = 10
_MAX_WEIGHT_BYTES = 2_100_000_000  # protobuf's limit is 2 GiB

type Weights = dict[str, NDArray[Any]]


@dataclass
class Graph:
    """The initializers are in `weights` and not in `proto`, which would copy them."""

    proto: onnx.GraphProto
    weights: Weights

    @classmethod
    def from_proto(cls, proto: onnx.GraphProto) -> Graph:
        """Return the graph of `proto`, from which the initializers are removed."""
        weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.initializer}
        del proto.initializer[:]
        return cls(proto, weights)

    def to_proto(self) -> onnx.GraphProto:
        """Return a copy of `proto` that has `weights` as its initializers."""
        proto = copy.deepcopy(self.proto)
        proto.initializer.extend(numpy_helper.from_array(array, name) for name, array in self.weights.items())
        return proto


def iterate_graph_protos(proto: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yield `proto`, and the bodies of its loops and branches."""
    yield proto
    for node in proto.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from iterate_graph_protos(attribute.g)


def replace_nodes(proto: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    """Make `nodes`, which may include its own, the nodes of `proto`."""
    old_count = len(proto.node)
    proto.node.extend(nodes)
    del proto.node[:old_count]


def make_model(proto: onnx.GraphProto) -> onnx.ModelProto:
    """Return a model of a copy of `proto`, with the operator sets that model files use."""
    opsets = [helper.make_opsetid("", OPSET_VERSION), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
    return helper.make_model(proto, ir_version=_IR_VERSION, opset_imports=opsets)


def read_graph(path: Path) -> Graph:
    """Return the graph in the model file `path`. Raises `UnchoirError` if it is corrupt or too new."""
    read_metadata(path)
    verify_checksum(path)
    return Graph.from_proto(onnx.load(path, format="protobuf").graph)


def write_graph(graph: Graph, settings: Mapping[str, Any], path: Path) -> None:
    """Write `graph` and the JSON-serializable `settings` to the model file `path`, atomically."""
    size_bytes = sum(weight.nbytes for weight in graph.weights.values())
    if size_bytes > _MAX_WEIGHT_BYTES:
        hint = "" if settings["int8"] else "; --int8 reduces it to a quarter"
        raise UnchoirError(
            f"the model needs {size_bytes / 1e9:.1f} GB, but an ONNX file is limited to 2.1 GB{hint}"
        )
    model = make_model(graph.proto)
    helper.set_model_props(model, {METADATA_KEY: json.dumps({"format": 1, **settings})})
    with create_staging_directory(path.parent) as staging_directory:
        staged_path = staging_directory / path.name
        with staged_path.open("wb") as file:
            file.write(model.SerializeToString())
            # Protobuf merges the fragments on reading. One message would copy all weights three times.
            for name, weight in graph.weights.items():
                fragment = onnx.ModelProto()
                fragment.graph.initializer.append(numpy_helper.from_array(weight, name))
                file.write(fragment.SerializeToString())
        append_checksum(staged_path)
        staged_path.replace(path)
