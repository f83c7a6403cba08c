"""Small checkpoints with random weights, made by the classes of `msst` 0.1.0."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")
yaml = pytest.importorskip("yaml")
reference_classes = pytest.importorskip("msst.models.bs_roformer")

SAMPLE_RATE, HOP_LENGTH, CHUNK_LENGTH = 16000, 55, 55 * 120
INSTRUMENTS = ["Vocals", "drums", "other"]


@dataclass
class Checkpoint:
    model: torch.nn.Module
    document: dict
    path: Path
    config_path: Path

    def separate_audio(self, audio):
        """Return (stems, samples, channels) for `audio` of (samples, channels)."""
        with torch.no_grad():
            stems = self.model(torch.tensor(audio.T[None]))
        return stems.reshape(-1, *stems.shape[-2:]).transpose(1, 2).numpy()

    def get_import_arguments(self, name):
        return "models", "import", self.path, "--config", self.config_path, "--name", name


def make_checkpoint(directory, family="bs", is_stereo=True, stem_count=1, **settings):
    torch.manual_seed(0)
    bands = (
        {"freqs_per_bands": (8, 24, 97)} if family == "bs" else {"num_bands": 3, "sample_rate": SAMPLE_RATE}
    )
    settings = {
        **dict(dim=32, depth=1, heads=2, dim_head=16, time_transformer_depth=1, freq_transformer_depth=1),
        **dict(
            stft_n_fft=256,
            stft_win_length=256,
            stft_hop_length=HOP_LENGTH,
            stereo=is_stereo,
            num_stems=stem_count,
        ),
        **bands,
        **settings,
    }
    model = (reference_classes.BSRoformer if family == "bs" else reference_classes.MelBandRoformer)(
        **settings
    ).eval()
    for name, weight in model.named_parameters():
        if name.endswith("gamma"):
            weight.data.uniform_(0.5, 1.5)
    document = {
        "audio": {
            "chunk_size": CHUNK_LENGTH,
            "sample_rate": SAMPLE_RATE,
            "hop_length": 441,
        },  # an unused, wrong hop
        "model": settings,
        "training": {"instruments": INSTRUMENTS[: max(stem_count, 2)], "target_instrument": None},
    }
    if stem_count == 1:
        document["training"] = {"instruments": ["Vocals", "other"], "target_instrument": "Vocals"}
    checkpoint = Checkpoint(model, document, directory / "model.ckpt", directory / "model.yaml")
    torch.save(model.state_dict(), checkpoint.path)
    checkpoint.config_path.write_text(yaml.dump(document))
    return checkpoint


def make_noise(frame_count, channel_count, level=0.1):
    return (level * np.random.default_rng(0).standard_normal((frame_count, channel_count))).astype(np.float32)


def compute_agreement_db(reference, estimate):
    """Return the ratio of the power of `reference` to that of the error of `estimate`, in dB."""
    reference = np.asarray(reference, np.float64)
    return 10 * np.log10(np.sum(reference**2) / (np.sum((reference - estimate) ** 2) + 1e-300))
