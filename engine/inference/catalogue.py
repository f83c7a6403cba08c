"""The checkpoints for `unchoir models pull`: only those whose authors state a licence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class CatalogueEntry:
    summary: str
    licence: str
    repository: str
    """On Hugging Face."""
    revision: str
    checkpoint: str
    size_bytes: int
    sha256: str
    config_file: str | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    """Sections that replace those of `config_file`."""

    @property
    def stem_name(self) -> str:
        """The stem that the model predicts."""
        return str(self.config["training"]["target_instrument"])


CATALOGUE = {
    "kim-vocals": CatalogueEntry(
        "vocals and instrumental; Mel-Band RoFormer by Kimberley Jensen",
        "MIT",
        "KimberleyJSN/melbandroformer",
        "ac9b0614ab3cd7f77219e18ba494dfd93956c348",
        "MelBandRoformer.ckpt",
        913_106_900,
        "87201f4d31afb5bc79993230fc49446918425574db48c01c405e44f365c7559e",
        config={
            "audio": {"chunk_size": 352_800, "sample_rate": 44_100},
            "model": {
                "dim": 384,
                "depth": 6,
                "stereo": True,
                "time_transformer_depth": 1,
                "freq_transformer_depth": 1,
                "stft_hop_length": 441,
                "mask_estimator_depth": 2,
            },
            "training": {"target_instrument": "vocals"},
        },
    ),
    "anvuew-vocals": CatalogueEntry(
        "vocals and instrumental; BS-RoFormer by anvuew",
        "GPL-3.0",
        "anvuew/BS-RoFormer",
        "24988f47270cb3529b62c4f3bbb8234f4586de9b",
        "bs_roformer_ft1_anvuew_sdr_12.55.ckpt",
        204_493_312,
        "60347271e8493fdff28ef558c3b2297afb869a1f4462594ed548038264bec395",
        "config.yaml",
        {"training": {"target_instrument": "vocals"}},
    ),
    "anvuew-karaoke": CatalogueEntry(
        "the lead voice and all the rest; BS-RoFormer by anvuew",
        "GPL-3.0",
        "anvuew/karaoke_bs_roformer",
        "0d4423d42e12cf2ba39ae09171028507b8a2a7be",
        "karaoke_bs_roformer_anvuew.ckpt",
        204_486_925,
        "206d04757cb5f75ca3b55f8a0a48f5c26aa2351d4ff3c7adbfc9affa30ea3ae4",
        "karaoke_bs_roformer_anvuew.yaml",
        {"training": {"target_instrument": "lead"}},  # its own config calls the lead "Vocals"
    ),
}
