"""Training a band-split network: FiLM layers, and loading it from a model file."""

from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from unchoir.engine.guides.phoneme_inventory import INDEX, INVENTORY, REST, SINGING  # noqa: E402
from unchoir.engine.inference.onnx_session import open_model  # noqa: E402
from unchoir.models.export.bandsplit import load_network, save_network  # noqa: E402
from unchoir.models.network.bandsplit import BandSplitNetwork  # noqa: E402
from unchoir.models.network.config import BandSplitConfig, TrunkConfig  # noqa: E402

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "inference" / "samples"


def make_labels(label_index):
    return torch.full((1, 32), label_index)


@pytest.fixture
def audio():
    return torch.tensor(np.load(SAMPLE_DIRECTORY / "expected-v1.npz")["input"].T[None])


def test_band_split_network_with_defaults_has_published_size():
    with torch.device("meta"):
        network = BandSplitNetwork(BandSplitConfig(TrunkConfig(192, 6), channels=2))
    assert len(network.band_split) == 62
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6, 1) == 24.6


def test_load_network_from_format_1_reproduces_output(audio):
    with torch.no_grad():
        lead = load_network(SAMPLE_DIRECTORY / "guided-v1.onnx").separate(audio[:, :1], make_labels(0))
    np.testing.assert_allclose(
        lead[0, 0].T, np.load(SAMPLE_DIRECTORY / "expected-v1.npz")["guided"], atol=1e-5
    )


@pytest.mark.slow
def test_add_film_starts_as_identity_then_trains_and_exports(audio, tmp_path):
    torch.manual_seed(0)
    original = load_network(SAMPLE_DIRECTORY / "song-v1.onnx")
    network = original.add_film(len(INVENTORY), 8)
    assert len(network.trunk.films) == original.config.trunk.depth + 1
    original_stems = original.separate(audio).detach()
    assert torch.equal(network.separate(audio, make_labels(INDEX["a"])), original_stems)

    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(25):
        optimizer.zero_grad()
        vowel_stems, rest_stems = (
            network.separate(audio, make_labels(label)) for label in (INDEX["a"], REST)
        )
        ((vowel_stems - audio).abs().mean() + rest_stems.abs().mean()).backward()
        optimizer.step()
    assert rest_stems.std() < 0.2 * vowel_stems.std()

    save_network(network, tmp_path / "trained.onnx")
    torch.testing.assert_close(load_network(tmp_path / "trained.onnx").state_dict(), network.state_dict())
    for frame_count in (1, 400, 1100):  # one tile, several with a short last one, and longer than a tile
        spectrum, frame_labels = (
            torch.randn(1, frame_count, 65, 2, 2),
            torch.randint(len(INVENTORY), (1, frame_count)),
        )
        inputs = {"spectrum": spectrum.numpy(), "labels": frame_labels.numpy()}
        masks = open_model(tmp_path / "trained.onnx", 1).run(inputs)["masks"]
        np.testing.assert_allclose(masks, network(spectrum, frame_labels).detach(), atol=1e-4)


def test_separate_with_activity_labels_treats_phonemes_as_singing(audio):
    network = load_network(SAMPLE_DIRECTORY / "song-v1.onnx").add_film(3, 4)
    torch.nn.init.normal_(network.trunk.films[0].to_scale_and_bias.weight)
    singing, vowel, rest = (
        network.separate(audio, make_labels(label)) for label in (SINGING, INDEX["o"], REST)
    )
    assert torch.equal(singing, vowel) and not torch.allclose(singing, rest)
