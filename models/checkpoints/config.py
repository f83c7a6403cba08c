"""Reads the YAML file that comes with a checkpoint, as Music-Source-Separation-Training writes it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from unchoir.engine.errors import UnchoirError
from unchoir.models.network.bands import DISJOINT_BANDS, Bands, make_disjoint_bands, make_mel_bands
from unchoir.models.network.config import BandSplitConfig, TrunkConfig

_MAX_CONFIG_BYTES = 1 << 20
MAX_CHUNK_FRAMES = 8192

# Each key of `model` must be in one of these three tables, since an unknown key may change the output.
_SUPPORTED_KEYS = {
    *("dim", "depth", "heads", "dim_head", "time_transformer_depth", "freq_transformer_depth"),
    *("stereo", "num_stems", "freqs_per_bands", "num_bands", "sample_rate", "skip_connection", "zero_dc"),
    *("stft_n_fft", "stft_hop_length", "stft_win_length", "mask_estimator_depth", "mlp_expansion_factor"),
}
_IGNORED_KEYS = re.compile(  # stft_normalized too: each band is normalised anyway
    "multi_stft_.*|.*_dropout|flash_attn|sage_attention|use_torch_checkpoint|dim_freqs_in"
    "|stft_normalized|match_input_audio_length"
)
_VARIANTS = {  # each with the value that disables it
    "linear_transformer_depth": ("linear attention", 0),
    "use_pope": ("PoPE", False),
    "use_value_residual_learning": ("value residual", False),
    "num_residual_streams": ("hyper-connection", 1),
    "stft_window_fn": ("custom window", None),
}


class _Loader(yaml.SafeLoader):
    """The safe loader, plus the `python/tuple` tag that these files use."""


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.yaml_constructors["tag:yaml.org,2002:seq"])


def read_config(path: Path) -> dict[str, Any]:
    """Return the YAML document in `path`, which must have a `model` section."""
    try:
        if path.stat().st_size > _MAX_CONFIG_BYTES:
            raise UnchoirError(f"{path}: too large for a config; give the checkpoint's .yaml file")
        document = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise UnchoirError(f"{path}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UnchoirError(f"{path}: cannot be read as YAML: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict) or not isinstance(document.get("model"), dict):
        raise UnchoirError(f"{path}: not a RoFormer config: it has no `model` section")
    return document


def parse_network_config(document: Mapping[str, Any], *, is_mel: bool) -> BandSplitConfig:
    """Return the network that `document` describes: Mel-Band if `is_mel`. Raises `ValueError`."""
    model, audio, training, inference = (
        _Section.from_document(document, name) for name in ("model", "audio", "training", "inference")
    )
    _reject_variants(model, is_mel)
    trunk = TrunkConfig(
        dim=model.get_integer("dim", None, 4096),
        depth=model.get_integer("depth", None, 64),
        heads=model.get_integer("heads", 8, 64),
        dim_head=model.get_integer("dim_head", 64, 512),
        time_depth=model.get_integer("time_transformer_depth", 2, 8),
        band_depth=model.get_integer("freq_transformer_depth", 2, 8),
        norm_output=is_mel,
        skip_connection=model.get_boolean("skip_connection", False),
    )
    n_fft = model.get_integer("stft_n_fft", 2048, 16384)
    window = model.get_integer("stft_win_length", 2048, n_fft)
    hop = model.get_integer("stft_hop_length", 512, window // 2)
    chunk_section = inference if inference.values.get("chunk_size") else audio
    stems, remainder = _parse_stem_names(training, model.get_integer("num_stems", 1, 64))
    return BandSplitConfig(
        trunk,
        stems=stems,
        remainder=remainder,
        rate=audio.get_integer(
            "sample_rate", model.get_integer("sample_rate", 44100, 192_000), 192_000, minimum=8000
        ),
        channels=2 if model.get_boolean("stereo", False) else 1,
        chunk=chunk_section.get_integer("chunk_size", None, MAX_CHUNK_FRAMES * hop, minimum=n_fft),
        n_fft=n_fft,
        window=window,
        hop=hop,
        bands=_parse_bands(model, n_fft, is_mel),
        head_layers=model.get_integer("mask_estimator_depth", 1 if is_mel else 2, 8) - (0 if is_mel else 1),
        head_expansion=model.get_integer("mlp_expansion_factor", 4, 16),
        zero_dc=model.get_boolean("zero_dc", True),
    )


@dataclass(frozen=True)
class _Section:
    name: str
    values: Mapping[str, Any]

    @classmethod
    def from_document(cls, document: Mapping[str, Any], name: str) -> _Section:
        values = document.get(name) or {}
        if not isinstance(values, dict):
            raise ValueError(f"`{name}` must be a mapping")
        return cls(name, values)

    def get_integer(self, key: str, default: int | None, maximum: int, minimum: int = 1) -> int:
        value = self.values.get(key, default)
        if value is None:
            raise ValueError(f"{self.name}.{key} is missing")
        if type(value) is not int or not minimum <= value <= maximum:
            raise ValueError(f"{self.name}.{key} must be an integer from {minimum} to {maximum}")
        return value

    def get_boolean(self, key: str, default: bool) -> bool:
        value = self.values.get(key, default)
        if value not in (True, False):
            raise ValueError(f"{self.name}.{key} must be true or false")
        return bool(value)


def _reject_variants(model: _Section, is_mel: bool) -> None:
    for key, value in model.values.items():
        if key in _VARIANTS:
            variant, disabled_value = _VARIANTS[key]
            if value != disabled_value:
                raise ValueError(f"the {variant} variant is not supported (model.{key})")
        elif key not in _SUPPORTED_KEYS and not _IGNORED_KEYS.fullmatch(str(key)):
            raise ValueError(f"model.{key} belongs to a variant or architecture that is not supported")
    if (other_family_key := "freqs_per_bands" if is_mel else "num_bands") in model.values:
        family = "Mel-Band" if is_mel else "BS"
        raise ValueError(
            f"has model.{other_family_key}, but the checkpoint is a {family} RoFormer, which has none"
        )


def _parse_bands(model: _Section, n_fft: int, is_mel: bool) -> Bands:
    bin_count, widths = n_fft // 2 + 1, model.values.get("freqs_per_bands")
    if is_mel:
        sample_rate = model.get_integer("sample_rate", 44100, 192_000, minimum=8000)
        bands = make_mel_bands(model.get_integer("num_bands", 60, 512), sample_rate, n_fft)
    elif widths is None:
        bands = DISJOINT_BANDS
    elif isinstance(widths, list | tuple) and widths and all(type(width) is int for width in widths):
        bands = make_disjoint_bands(widths)
    else:
        raise ValueError("model.freqs_per_bands must be a list of integers")
    if bands[-1][1] != bin_count or any(stop <= start for start, stop in bands):
        raise ValueError(f"the bands do not divide the {bin_count} bins of model.stft_n_fft")
    return bands


def _parse_stem_names(training: _Section, stem_count: int) -> tuple[tuple[str, ...], str]:
    """Return the names of the model's `stem_count` outputs, and the name of the residual."""
    instrument_list = training.values.get("instruments")
    instruments = (
        [_sanitize_stem_name(name) for name in instrument_list] if isinstance(instrument_list, list) else []
    )
    target = training.values.get("target_instrument")
    stems = [_sanitize_stem_name(target)] if target and stem_count == 1 else instruments
    if len(set(stems)) != stem_count or len(stems) != stem_count:
        raise ValueError(f"training.target_instrument or training.instruments must name {stem_count} stem(s)")
    other_instruments = [name for name in instruments if name not in stems]
    if stem_count > 1:
        remainder = "residual"
    elif stems == ["vocals"] and (other_instruments == ["other"] or len(other_instruments) != 1):
        remainder = "instrumental"
    else:
        remainder = other_instruments[0] if len(other_instruments) == 1 else "rest"
    return tuple(stems), "remainder" if remainder in stems else remainder


def _sanitize_stem_name(name: object) -> str:
    words = re.findall(r"\w+", name.lower()) if isinstance(name, str) else []
    if not words:
        raise ValueError("each of training.instruments must be a name")
    return "-".join(words)[:60]
