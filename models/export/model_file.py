"""Loads a PyTorch module's weights from a model file."""

from pathlib import Path

import torch
from torch import nn

from unchoir.models.export.graph import TRANSPOSED_SUFFIX, read_graph
from unchoir.models.export.quantization import dequantize_weight


def load_weights(module: nn.Module, path: Path) -> list[str]:
    """Load the weights of `module` from the model file `path`, and return the missing keys."""
    stored_weights = read_graph(path).weights
    state = {}
    for key in module.state_dict():
        if key + TRANSPOSED_SUFFIX in stored_weights:
            state[key] = torch.tensor(dequantize_weight(key + TRANSPOSED_SUFFIX, stored_weights).T)
        elif key in stored_weights:
            state[key] = torch.tensor(stored_weights[key])
    return list(module.load_state_dict(state, strict=False).missing_keys)
