"""The networks that a run can start from."""

from dataclasses import replace
from pathlib import Path

from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.phoneme_inventory import INVENTORY, SINGING
from unchoir.engine.inference.metadata import PitchFirstMetadata, read_metadata
from unchoir.engine.inference.vocals import VOCAL_STEM_NAMES
from unchoir.models.compact.export import load_compact
from unchoir.models.compact.network import PRESET, Compact, CompactConfig
from unchoir.models.data.example import Guidance
from unchoir.models.export.bandsplit import load_network
from unchoir.models.network.bandsplit import BandSplitNetwork
from unchoir.models.network.config import BandSplitConfig, TrunkConfig
from unchoir.models.training.bandsplit_task import BandSplitTask
from unchoir.models.training.compact_task import CompactTask
from unchoir.models.training.task import TrainingTask
from unchoir.models.training.trainer import read_state

_PAPER_CONFIG = BandSplitConfig(TrunkConfig(dim=192, depth=6, attn_dropout=0.1, ff_dropout=0.1))
_EMBEDDING_DIM = 36
PAPER_PRESETS = {
    "paper": (_PAPER_CONFIG.add_labels(len(INVENTORY), _EMBEDDING_DIM), Guidance.PHONEMES),
    "paper-activity": (_PAPER_CONFIG.add_labels(SINGING + 1, _EMBEDDING_DIM), Guidance.ACTIVITY),
    "paper-audio": (_PAPER_CONFIG, Guidance.NONE),
}


def create_preset_task(name: str) -> TrainingTask:
    """Return the task of the preset `name`, with newly initialized weights."""
    if name == "compact":
        return CompactTask(Compact(PRESET))
    config, guidance = PAPER_PRESETS[name]
    return BandSplitTask(BandSplitNetwork(config), {guidance: 1})


def load_model_task(path: Path) -> TrainingTask:
    """Return a task that fine-tunes the model file `path`. A checkpoint gains identity FiLM layers."""
    if isinstance(read_metadata(path), PitchFirstMetadata):
        return CompactTask(load_compact(path))
    network = _keep_lead_head(load_network(path), path)
    if not network.config.labels:
        network = network.add_film(len(INVENTORY), _EMBEDDING_DIM)
    guidance = {Guidance.NONE: 1.0, Guidance.ACTIVITY: 1.0, Guidance.PHONEMES: 3.0}
    return BandSplitTask(network, guidance, error_probability=0.4)


def match_saved_state(task: TrainingTask, state_path: Path) -> TrainingTask:
    """Return `task`, or a task with the network config of the run in `state_path` if that exists.

    The `compact` preset and the bundled model change between releases, and a run keeps its own network.
    """
    if not isinstance(task, CompactTask) or not state_path.exists():
        return task
    config = read_state(state_path)["config"]
    if config and "reaches" not in config:
        return task
    return CompactTask(Compact(CompactConfig.from_dict(config) if config else CompactConfig()))


def _keep_lead_head(network: BandSplitNetwork, path: Path) -> BandSplitNetwork:
    stems = network.config.stems
    index = next((index for index, stem in enumerate(stems) if stem in ("lead", *VOCAL_STEM_NAMES)), None)
    if index is None:
        raise UnchoirError(f"{path.stem} has no vocal stem to train on, only {' and '.join(stems)}")
    network.heads = network.heads[index : index + 1]
    network.config = replace(network.config, stems=("lead",), remainder="backing")
    return network
