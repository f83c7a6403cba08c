"""Matches a public checkpoint with its config, or reports why they differ."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.errors import UnchoirError
from unchoir.models.checkpoints.config import parse_network_config
from unchoir.models.checkpoints.weights import ROTARY_SUFFIX, read_weights, translate_key
from unchoir.models.export.graph import Weights
from unchoir.models.network.config import BandSplitConfig
from unchoir.models.network.layout import describe_band_split, get_weight_shapes


def load_checkpoint(
    checkpoint_path: Path, document: Mapping[str, Any], config_name: str
) -> tuple[BandSplitConfig, Weights]:
    """Return the config and the state dict of the network in `checkpoint_path`.

    `document` is the checkpoint's YAML config, which errors call `config_name`.
    """
    weights = read_weights(checkpoint_path)
    try:
        config = parse_network_config(document, is_mel="final_norm.gamma" not in weights)
    except ValueError as error:
        raise UnchoirError(f"{config_name}: {error}") from None
    rotary_tables = [weights.pop(key) for key in list(weights) if key.endswith(ROTARY_SUFFIX)]
    if mismatch := _find_mismatch(config, weights, rotary_tables):
        raise UnchoirError(
            f"{checkpoint_path} does not match {config_name}, or is an unsupported variant: {mismatch}"
        )
    if rotary_tables:  # half-precision checkpoints store rounded tables, which the reference uses
        config = replace(config, trunk=replace(config.trunk, rotary=tuple(rotary_tables[0].tolist())))
    return config, {translate_key(key): weight for key, weight in weights.items()}


def _find_mismatch(
    config: BandSplitConfig, weights: Weights, rotary_tables: list[NDArray[np.float32]]
) -> str | None:
    expected_shapes = get_weight_shapes(describe_band_split(config))
    for key, weight in weights.items():
        shape = expected_shapes.pop(translate_key(key), None)
        if shape is None:
            return f"unexpected weight {key}"
        if shape != weight.shape:
            return f"{key} is {list(weight.shape)}, where the config needs {list(shape)}"
    if expected_shapes:
        return (
            f"it lacks {len(expected_shapes)} of the config's weights, such as {next(iter(expected_shapes))}"
        )
    if any(
        table.shape != (config.trunk.dim_head / 2,) or not np.array_equal(table, rotary_tables[0])
        for table in rotary_tables
    ):
        return f"its {ROTARY_SUFFIX} are not one table that covers all features of a head"
    return None
