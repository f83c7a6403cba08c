"""The layers and constants of each network, as a tree.

Names and indices are those of public BS- and Mel-Band RoFormer checkpoints. They are the keys of stored
weights, and their order is that of a stored optimizer state, so neither may change.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unchoir.models.network.config import BandSplitConfig, TrunkConfig

_ROTARY_BASE = 10_000.0


@dataclass(frozen=True)
class LinearLayer:
    input_dim: int
    output_dim: int
    has_bias: bool = True
    is_zero_initialized: bool = False


@dataclass(frozen=True)
class NormLayer:
    dim: int


@dataclass(frozen=True)
class EmbeddingLayer:
    label_count: int
    dim: int


type Leaf = LinearLayer | NormLayer | EmbeddingLayer | NDArray[Any]
"""An array is a constant that follows from the config, and is not trained."""
type Layout = Leaf | list[Layout] | dict[str, Layout]


def describe_film(condition_dim: int, dim: int) -> dict[str, Layout]:
    """Return the layout of a FiLM layer that modulates `dim` features by `condition_dim` features."""
    return {"to_scale_and_bias": LinearLayer(condition_dim, 2 * dim, is_zero_initialized=True)}


def describe_trunk(config: TrunkConfig) -> dict[str, Layout]:
    """Return the layout of the trunk of `config`."""
    block: Layout = [_describe_transformer(config, depth) for depth in (config.time_depth, config.band_depth)]
    film: Layout = describe_film(config.condition_dim, config.dim)
    default_rotary = _ROTARY_BASE ** -(np.arange(0, config.dim_head, 2) / config.dim_head)
    return {
        "layers": [block] * config.depth,
        "films": [film] * (config.depth + 1 if config.condition_dim else 0),
        "rotary": np.array(config.rotary or default_rotary, np.float32),
    }


def describe_band_split(config: BandSplitConfig) -> dict[str, Layout]:
    """Return the layout of the band-split network of `config`."""
    dim = config.trunk.dim
    widths = [2 * config.channels * (stop - start) for start, stop in config.bands]
    layout: dict[str, Layout] = {
        "band_split": [[NormLayer(width), LinearLayer(width, dim)] for width in widths]
    }
    if config.labels:
        layout["embedding"] = EmbeddingLayer(config.labels, config.trunk.condition_dim)
    layout["trunk"] = describe_trunk(config.trunk)
    if not config.trunk.norm_output:
        layout["final_norm"] = NormLayer(dim)
    layout["heads"] = [[_describe_head(config, width) for width in widths] for _ in config.stems]
    layout["mask_indices"], layout["mask_weights"] = _build_band_averaging(config)
    return layout


def get_weight_shapes(layout: Layout) -> dict[str, tuple[int, ...]]:
    """Return the shape of each trained weight of `layout`, by its state-dict key."""
    shapes: dict[str, tuple[int, ...]] = {}
    for name, leaf in _iterate_leaves(layout):
        match leaf:
            case LinearLayer(input_dim, output_dim, has_bias):
                shapes[f"{name}.weight"] = (output_dim, input_dim)
                if has_bias:
                    shapes[f"{name}.bias"] = (output_dim,)
            case NormLayer(dim):
                shapes[f"{name}.gamma"] = (dim,)
            case EmbeddingLayer(label_count, dim):
                shapes[f"{name}.weight"] = (label_count, dim)
    return shapes


def get_constants(layout: Layout) -> dict[str, NDArray[Any]]:
    """Return the constants of `layout` by name."""
    return {name: leaf for name, leaf in _iterate_leaves(layout) if isinstance(leaf, np.ndarray)}


def _iterate_leaves(layout: Layout, *path: str) -> Iterator[tuple[str, Leaf]]:
    if isinstance(layout, list | dict):
        for key, child in enumerate(layout) if isinstance(layout, list) else layout.items():
            yield from _iterate_leaves(child, *path, str(key))
    else:
        yield ".".join(path), layout


def _describe_transformer(config: TrunkConfig, depth: int) -> Layout:
    dim, inner_dim, hidden_dim = config.dim, config.heads * config.dim_head, config.dim * config.ff_mult
    attention: Layout = {
        "norm": NormLayer(dim),
        "to_qkv": LinearLayer(dim, 3 * inner_dim, has_bias=False),
        "to_gates": LinearLayer(dim, config.heads),
        "to_out": [LinearLayer(inner_dim, dim, has_bias=False)],
    }
    feed_forward: Layout = {
        "net": {"0": NormLayer(dim), "1": LinearLayer(dim, hidden_dim), "4": LinearLayer(hidden_dim, dim)}
    }
    layout: dict[str, Layout] = {"layers": [[attention, feed_forward] for _ in range(depth)]}
    if config.norm_output:
        layout["norm"] = NormLayer(dim)
    return layout


def _describe_head(config: BandSplitConfig, width: int) -> Layout:
    """The odd indices belong to the activations, which have no weights."""
    dim = config.trunk.dim
    sizes = [dim, *[dim * config.head_expansion] * config.head_layers, 2 * width]
    return {str(2 * index): LinearLayer(*pair) for index, pair in enumerate(pairwise(sizes))}


def _build_band_averaging(config: BandSplitConfig) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return each bin's indices in the concatenated bands, and the weights that average its masks.

    They are (`config.max_bands_per_bin`, bins) and (`config.max_bands_per_bin`, bins, 1).
    """
    bin_count = config.n_fft // 2 + 1
    indices = np.zeros((config.max_bands_per_bin, bin_count), np.int64)
    weights = np.zeros(indices.shape, np.float32)
    band_bins = np.concatenate([np.arange(*band) for band in config.bands])
    for bin_index in range(int(config.zero_dc), bin_count):
        matches = np.flatnonzero(band_bins == bin_index)
        indices[: len(matches), bin_index] = matches
        weights[: len(matches), bin_index] = 1 / max(1, len(matches))
    return indices, weights[..., None]
