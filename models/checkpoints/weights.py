"""Reads a checkpoint's weights without executing its code, and translates their keys."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from unchoir.engine.errors import UnchoirError
from unchoir.models.checkpoints.torch_file import ForbiddenGlobalError, read_torch_file
from unchoir.models.export.graph import Weights

ROTARY_SUFFIX = "rotary_embed.freqs"

_WRAPPER_KEYS = ("state", "state_dict", "model_state_dict")
_KEY_SUBSTITUTIONS = (
    (r"^band_split\.to_features\.", "band_split."),
    (r"^layers\.", "trunk.layers."),
    (r"^mask_estimators\.(\d+)\.to_freqs\.(\d+)\.0\.", r"heads.\1.\2."),
)
_VARIANTS = {
    "value_residual": "value residual",
    "static_alpha|branch\\.": "hyper-connection",
    "segm|hyperace": "HyperACE",
    "fno": "FNO",
    "pope": "PoPE",
    "temperature": "linear attention",
    "conformer|conv_module|\\.conv\\.": "Conformer",
}


def read_weights(path: Path) -> Weights:
    """Return the weights in the checkpoint file `path` as float32, by the checkpoint's own keys."""
    state = _load_state(path)
    for wrapper_key in _WRAPPER_KEYS:
        if isinstance(state, Mapping) and wrapper_key in state:
            state = state[wrapper_key]
    items = state.items() if isinstance(state, Mapping) else ()
    # Multi-GPU training and torch.compile leave a prefix on every key.
    weights = {
        re.sub(r"^(module\.|_orig_mod\.|model\.)+", "", str(key)): value.astype(np.float32, copy=False)
        for key, value in items
        if isinstance(value, np.ndarray)
    }
    for pattern, variant in _VARIANTS.items():
        if key := next((key for key in weights if re.search(pattern, key, re.IGNORECASE)), None):
            raise UnchoirError(f"{path}: the {variant} variant is not supported (it has {key})")
    if not any(key.startswith("band_split.to_features.") for key in weights):
        raise UnchoirError(f"{path}: not a BS- or Mel-Band RoFormer, the only kinds that unchoir imports")
    if key := next((key for key, value in weights.items() if not np.isfinite(value).all()), None):
        raise UnchoirError(f"{path}: {key} contains NaN or infinite values")
    return weights


def translate_key(key: str) -> str:
    """Return the network's state-dict key for a checkpoint's `key`."""
    for pattern, replacement in _KEY_SUBSTITUTIONS:
        key = re.sub(pattern, replacement, key)
    return key


def _load_state(path: Path) -> object:
    try:
        path.open("rb").close()
    except OSError as error:
        raise UnchoirError(f"{path}: {error.strerror}") from error
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.numpy.load_file(path)
        return read_torch_file(path)
    except ForbiddenGlobalError as error:
        raise UnchoirError(
            f"{path}: contains code ({error}) as well as weights, so it is not loaded"
        ) from error
    except Exception as error:  # a corrupt file fails in any of the readers' layers
        raise UnchoirError(f"{path}: not a checkpoint, or corrupt; was the download truncated?") from error
