"""The forward pass of each network, for any backend: PyTorch to train it, and ONNX to write a model file.

A `prefix` is the start of the names of a part's layers, such as `trunk.`.
"""

from functools import reduce

from unchoir.engine.guides.phoneme_inventory import SINGING
from unchoir.models.network.backend import Backend
from unchoir.models.network.config import BandSplitConfig, TrunkConfig


def compute_masks[T](backend: Backend[T], config: BandSplitConfig, spectrum: T, labels: T | None) -> T:
    """Return each stem's complex mask, on axis 1, for `spectrum` (batch, frames, bins, channels, 2).

    `labels` are (batch, frames) indices into the inventory. Those beyond `config.labels` count as singing.
    """
    features, values_per_bin = backend.reshape(spectrum, 2, [-1]), 2 * config.channels
    bands = []
    for index, (start, stop) in enumerate(config.bands):
        band = backend.slice_features(features, start * values_per_bin, stop * values_per_bin)
        band = backend.apply_norm(f"band_split.{index}.0", band, may_be_silent=True)
        bands.append(backend.apply_linear(f"band_split.{index}.1", band))
    condition = None
    if config.labels and labels is not None:
        condition = backend.embed_labels("embedding", labels, SINGING)
    x = backend.cast_to_float32(backend.stack(bands, 2))
    x = apply_trunk(backend, "trunk.", config.trunk, x, condition)
    if not config.trunk.norm_output:
        x = backend.apply_norm("final_norm", x)
    stem_masks = [_apply_head(backend, f"heads.{index}.", config, x) for index in range(len(config.stems))]
    band_masks = backend.cast_to_float32(backend.stack(stem_masks, 1))
    masks = _average_bands(backend, config, backend.reshape(band_masks, 3, [-1, values_per_bin]))
    return backend.reshape(masks, 4, [config.channels, 2])


def apply_trunk[T](backend: Backend[T], prefix: str, config: TrunkConfig, x: T, condition: T | None) -> T:
    """Transform `x` (batch, time, bands, dim) under `condition` (batch, time, condition_dim).

    Each block is a transformer along time for each band, then one across the bands for each frame. With a
    `condition`, there is a FiLM layer before the first block and after each.
    """
    if condition is not None:
        condition = backend.reshape(condition, 2, [1, config.condition_dim])

    def modulate_features(index: int, x: T) -> T:
        return x if condition is None else apply_film(backend, f"{prefix}films.{index}.", x, condition)

    frequencies = backend.get_constant(f"{prefix}rotary")
    x = modulate_features(0, x)
    skip_sum: T | None = None
    for index in range(config.depth):
        if skip_sum is not None:
            x = backend.add(x, skip_sum)
        for axis, depth in enumerate((config.time_depth, config.band_depth)):
            x = backend.swap_middle_axes(x)
            x = _apply_transformer(backend, f"{prefix}layers.{index}.{axis}.", config, depth, x, frequencies)
        x = modulate_features(index + 1, x)
        if config.skip_connection:
            skip_sum = x if skip_sum is None else backend.add(skip_sum, x)
    return x


def apply_film[T](backend: Backend[T], prefix: str, x: T, condition: T) -> T:
    """Scale and shift `x` (..., dim) by a linear map of `condition`. Their other axes must broadcast."""
    modulation = backend.cast_to_float32(backend.apply_linear(f"{prefix}to_scale_and_bias", condition))
    scale, bias = backend.split_features(modulation, 2)
    return backend.add(backend.multiply(x, backend.add(scale, 1.0)), bias)


def _apply_transformer[T](
    backend: Backend[T], prefix: str, config: TrunkConfig, depth: int, x: T, frequencies: T
) -> T:
    """Apply `depth` pre-norm residual attention and feed-forward layers along axis 2 of `x`."""
    angles = backend.multiply(backend.create_positions(x, 2), frequencies)
    rotary = backend.apply_function("Cos", angles), backend.apply_function("Sin", angles)

    def transform_sequences(x: T) -> T:
        for index in range(depth):
            x = backend.add(x, _apply_attention(backend, f"{prefix}layers.{index}.0.", config, x, rotary))
            x = backend.add(x, _apply_feed_forward(backend, f"{prefix}layers.{index}.1.net.", config, x))
        return backend.apply_norm(f"{prefix}norm", x) if config.norm_output else x

    return backend.map_sequences(transform_sequences, x)


def _apply_attention[T](
    backend: Backend[T], prefix: str, config: TrunkConfig, x: T, rotary: tuple[T, T]
) -> T:
    """Apply self-attention with rotary positions and a sigmoid gate on each head."""
    x = backend.apply_norm(f"{prefix}norm", x)
    attended = backend.apply_attention(f"{prefix}to_qkv", x, rotary, config)
    gates = backend.apply_function("Sigmoid", backend.apply_linear(f"{prefix}to_gates", x))
    gated = backend.multiply(attended, backend.reshape(gates, 2, [config.heads, 1]))
    output = backend.apply_linear(
        f"{prefix}to_out.0", backend.reshape(gated, 2, [config.heads * config.dim_head])
    )
    return backend.apply_dropout(output, config.attn_dropout)


def _apply_feed_forward[T](backend: Backend[T], prefix: str, config: TrunkConfig, x: T) -> T:
    x = backend.apply_linear(f"{prefix}1", backend.apply_norm(f"{prefix}0", x))
    x = backend.apply_dropout(backend.apply_function("Gelu", x), config.ff_dropout)
    return backend.apply_dropout(backend.apply_linear(f"{prefix}4", x), config.ff_dropout)


def _apply_head[T](backend: Backend[T], prefix: str, config: BandSplitConfig, x: T) -> T:
    """Return one stem's masks of all bands, concatenated: for each band, a perceptron that ends in a GLU."""
    masks = []
    for band_index in range(len(config.bands)):
        band = backend.select(x, 2, band_index)
        for index in range(config.head_layers):
            band = backend.apply_linear(f"{prefix}{band_index}.{2 * index}", band)
            band = backend.apply_function("Tanh", band)
        band = backend.apply_linear(f"{prefix}{band_index}.{2 * config.head_layers}", band)
        values, gates = backend.split_features(band, 2)
        masks.append(backend.multiply(values, backend.apply_function("Sigmoid", gates)))
    return backend.concatenate(masks, -1)


def _average_bands[T](backend: Backend[T], config: BandSplitConfig, band_masks: T) -> T:
    """Map axis 3 of `band_masks` from the bins of all bands to the bins of the spectrum."""
    indices, weights = backend.get_constant("mask_indices"), backend.get_constant("mask_weights")
    terms = [
        backend.multiply(
            backend.select(band_masks, 3, backend.select(indices, 0, row)), backend.select(weights, 0, row)
        )
        for row in range(config.max_bands_per_bin)
    ]
    return reduce(backend.add, terms)
