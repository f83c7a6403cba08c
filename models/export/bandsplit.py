"""Saves a band-split module as a model file, whose metadata is enough to rebuild it."""

from pathlib import Path

from unchoir.engine.errors import UnchoirError
from unchoir.engine.inference.metadata import BandSplitMetadata, make_corrupt_model_error, read_metadata
from unchoir.models.export.assembly import write_band_split_model
from unchoir.models.export.model_file import load_weights
from unchoir.models.network.bandsplit import BandSplitNetwork
from unchoir.models.network.config import BandSplitConfig


def save_network(network: BandSplitNetwork, path: Path, *, int8: bool = False) -> None:
    """Write `network`, which must be on the CPU, to the model file `path`, with 8-bit weights if `int8`."""
    weights = {key: weight.numpy() for key, weight in network.state_dict().items()}
    write_band_split_model(network.config, weights, path, int8=int8)


def load_network(path: Path) -> BandSplitNetwork:
    """Return the network in `path`, for further training. An 8-bit file gives its rounded weights."""
    metadata = read_metadata(path)
    if not isinstance(metadata, BandSplitMetadata):
        raise UnchoirError(f"{path}: not a BS- or Mel-Band RoFormer")
    network = BandSplitNetwork(BandSplitConfig.from_dict(metadata.settings))
    if load_weights(network, path):
        raise make_corrupt_model_error(path)
    return network
