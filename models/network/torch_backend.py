"""Creates the PyTorch modules of a layout, and computes the operations of `Backend` with them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from unchoir.models.network.backend import NORM_FLOOR, Backend, ElementwiseFunction
from unchoir.models.network.config import TrunkConfig
from unchoir.models.network.layout import EmbeddingLayer, Layout, LinearLayer, NormLayer

_FUNCTIONS: dict[ElementwiseFunction, Callable[[Tensor], Tensor]] = {
    "Cos": torch.cos,
    "Gelu": functional.gelu,
    "Sigmoid": torch.sigmoid,
    "Sin": torch.sin,
    "Tanh": torch.tanh,
}


class Norm(nn.Module):
    """RMS norm, with `NORM_FLOOR` as the lower bound on a vector's length."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.scale = dim**0.5
        self.gamma = nn.Parameter(torch.ones(dim))

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        inverse_length = x.square().sum(-1, keepdim=True).clamp_min(NORM_FLOOR**2).rsqrt()
        output: Tensor = x * inverse_length * (self.gamma * self.scale)
        return output


def add_layers(module: nn.Module, layout: Mapping[str, Layout]) -> None:
    """Add the layers of `layout` to `module`, and its constants as buffers outside the state dict."""
    for name, child in layout.items():
        if isinstance(child, np.ndarray):
            module.register_buffer(name, torch.tensor(child), persistent=False)
        else:
            module.add_module(name, _create_module(child))


def _create_module(layout: Layout) -> nn.Module:
    match layout:
        case LinearLayer(input_dim, output_dim, has_bias, is_zero_initialized):
            linear = nn.Linear(input_dim, output_dim, has_bias)
            if is_zero_initialized:
                for parameter in linear.parameters():
                    nn.init.zeros_(parameter)
            return linear
        case NormLayer(dim):
            return Norm(dim)
        case EmbeddingLayer(label_count, dim):
            return nn.Embedding(label_count, dim)
        case list():
            return nn.ModuleList(map(_create_module, layout))
    assert isinstance(layout, dict)
    container = nn.Module()
    add_layers(container, layout)
    return container


class TorchBackend(Backend[Tensor]):
    """Computes with the layers that `add_layers` added to `module`."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module

    def get_constant(self, name: str) -> Tensor:
        return self._module.get_buffer(name)

    def apply_linear(self, name: str, x: Tensor) -> Tensor:
        return self._call_layer(name, x)

    def apply_norm(self, name: str, x: Tensor, *, may_be_silent: bool = False) -> Tensor:
        return self._call_layer(name, x)

    def embed_labels(self, name: str, labels: Tensor, default_label: int) -> Tensor:
        label_count = len(self._get_weight(name))
        return self._call_layer(name, torch.where(labels < label_count, labels, default_label))

    def apply_attention(
        self, name: str, x: Tensor, rotary: tuple[Tensor, Tensor], config: TrunkConfig
    ) -> Tensor:
        weight = _reorder_qkv_weight(self._get_weight(name), config)
        q, k, v = functional.linear(x, weight).unflatten(-1, (3, config.heads, -1)).unbind(2)
        cos, sin = (table[:, None] for table in rotary)
        return functional.scaled_dot_product_attention(
            _rotate_halves(q, cos, sin).transpose(1, 2),
            _rotate_halves(k, cos, sin).transpose(1, 2),
            v.transpose(1, 2),
            dropout_p=config.attn_dropout if self._module.training else 0.0,
        ).transpose(1, 2)

    def map_sequences(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        return function(x.flatten(0, 1)).reshape(x.shape)

    def create_positions(self, x: Tensor, axis: int) -> Tensor:
        return torch.arange(x.shape[axis], dtype=torch.float32, device=x.device)[:, None]

    def apply_function(self, function: ElementwiseFunction, x: Tensor) -> Tensor:
        return _FUNCTIONS[function](x)

    def apply_dropout(self, x: Tensor, probability: float) -> Tensor:
        return functional.dropout(x, probability, self._module.training)

    def cast_to_float32(self, x: Tensor) -> Tensor:
        return x.float()

    def add(self, x: Tensor, y: Tensor | float) -> Tensor:
        return x + y

    def multiply(self, x: Tensor, y: Tensor) -> Tensor:
        return x * y

    def reshape(self, x: Tensor, kept_axis_count: int, sizes: Sequence[int]) -> Tensor:
        return x.reshape(*x.shape[:kept_axis_count], *sizes)

    def swap_middle_axes(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2)

    def slice_features(self, x: Tensor, start: int, stop: int) -> Tensor:
        return x[..., start:stop]

    def split_features(self, x: Tensor, part_count: int) -> Sequence[Tensor]:
        return x.chunk(part_count, -1)

    def select(self, x: Tensor, axis: int, index: Tensor | int) -> Tensor:
        return x.select(axis, index) if isinstance(index, int) else x.index_select(axis, index)

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(tensors), axis)

    def stack(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return torch.stack(list(tensors), axis)

    def _call_layer(self, name: str, x: Tensor) -> Tensor:
        output: Tensor = self._module.get_submodule(name)(x)
        return output

    def _get_weight(self, name: str) -> Tensor:
        return self._module.get_parameter(f"{name}.weight")


def _reorder_qkv_weight(weight: Tensor, config: TrunkConfig) -> Tensor:
    """Return the projection `weight`, with each rotary pair of q and k moved to the two halves of its head.

    Scores do not depend on the order of a head's features, and halves are contiguous in memory.
    """
    qk, v = weight.split(2 * config.heads * config.dim_head)
    halves = qk.unflatten(0, (-1, config.dim_head // 2, 2)).transpose(1, 2).flatten(0, 2)
    return torch.cat((halves, v))


def _rotate_halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first_half, second_half = x.chunk(2, -1)
    rotated = torch.cat((first_half * cos - second_half * sin, second_half * cos + first_half * sin), -1)
    return rotated.to(x.dtype)
