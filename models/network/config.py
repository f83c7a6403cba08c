"""The settings of the networks. Model files store their field names."""

from dataclasses import dataclass, replace
from typing import Any, Self

from unchoir.models.network.bands import DISJOINT_BANDS, Bands


@dataclass(frozen=True)
class TrunkConfig:
    dim: int
    depth: int
    """Blocks, each a transformer along time and then one across the bands."""
    heads: int = 8
    dim_head: int = 64
    ff_mult: int = 4
    condition_dim: int = 0
    """The size of the FiLM layers' condition; 0 for no FiLM."""
    time_depth: int = 1
    band_depth: int = 1
    norm_output: bool = False
    """End each transformer with a norm, as Mel-Band models do."""
    skip_connection: bool = False
    """Add the output of every earlier block to a block's input."""
    attn_dropout: float = 0.0
    ff_dropout: float = 0.0
    rotary: tuple[float, ...] = ()
    """Radians per position for each pair of a head's features, if a checkpoint stores its own."""

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """Return the config whose `asdict` is `values`, also after a round trip through JSON."""
        return replace(cls(**values), rotary=tuple(values["rotary"]))


@dataclass(frozen=True)
class BandSplitConfig:
    """The defaults are those of the mono BS-RoFormer that was published for lead vocals."""

    trunk: TrunkConfig
    stems: tuple[str, ...] = ("lead",)
    remainder: str = "backing"
    """The name of the residual: the input minus the stems."""
    rate: int = 48_000
    channels: int = 1
    chunk: int = 131_584
    """The input length in samples."""
    n_fft: int = 2048
    window: int = 2048
    hop: int = 512
    bands: Bands = DISJOINT_BANDS
    head_layers: int = 1
    """Hidden layers in each band's mask head."""
    head_expansion: int = 4
    zero_dc: bool = True
    labels: int = 0
    """The number of phoneme labels that condition the FiLM layers: 0 for none, 3 for activity."""

    @property
    def max_bands_per_bin(self) -> int:
        """1 for disjoint bands, and more for mel bands, which overlap."""
        return max(sum(start <= first < stop for start, stop in self.bands) for first, _ in self.bands)

    def add_labels(self, label_count: int, embedding_dim: int) -> Self:
        """Return a copy whose FiLM layers embed `label_count` labels in `embedding_dim` dimensions."""
        return replace(self, labels=label_count, trunk=replace(self.trunk, condition_dim=embedding_dim))

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """Return the config whose `asdict` is `values`, also after a round trip through JSON."""
        field_values = {name: values[name] for name in cls.__dataclass_fields__ if name in values}
        nested: dict[str, Any] = {
            "trunk": TrunkConfig.from_dict(values["trunk"]),
            "stems": tuple(values["stems"]),
            "bands": tuple((start, stop) for start, stop in values["bands"]),
        }
        return cls(**field_values | nested)
