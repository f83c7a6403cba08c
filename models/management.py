"""Lists, imports and downloads models. The converter is imported only when it is needed."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from unchoir.engine.errors import UnchoirError
from unchoir.engine.inference.catalogue import CATALOGUE
from unchoir.engine.inference.metadata import ModelMetadata, read_metadata
from unchoir.engine.inference.registry import list_installed_models


class InstalledModel(NamedTuple):
    """A model file, with its metadata or the error that reading it raised."""

    path: Path
    size_bytes: int
    metadata: ModelMetadata | UnchoirError


def list_models() -> Iterator[InstalledModel]:
    """Yield every installed model, including those whose file is corrupt."""
    for path in list_installed_models().values():
        size_bytes = path.stat().st_size if path.exists() else 0
        try:
            yield InstalledModel(path, size_bytes, read_metadata(path))
        except UnchoirError as error:
            yield InstalledModel(path, size_bytes, error)


def import_checkpoint(checkpoint_path: Path, config_path: Path, path: Path, is_int8: bool) -> None:
    """Convert `checkpoint_path`, with the YAML file `config_path`, to the model file `path`."""
    from unchoir.models.checkpoints.config import read_config
    from unchoir.models.checkpoints.convert import load_checkpoint
    from unchoir.models.export.assembly import write_band_split_model

    config, weights = load_checkpoint(checkpoint_path, read_config(config_path), str(config_path))
    write_band_split_model(config, weights, path, int8=is_int8)


def pull_checkpoint(entry_name: str, path: Path, is_int8: bool, on_progress: Callable[[float], None]) -> None:
    """Download the catalogue's `entry_name`, and convert it to the model file `path`.

    `on_progress` is called with the downloaded fraction.
    """
    from unchoir.models.checkpoints.config import read_config
    from unchoir.models.checkpoints.convert import load_checkpoint
    from unchoir.models.checkpoints.download import download_checkpoint, download_config
    from unchoir.models.export.assembly import write_band_split_model

    entry = CATALOGUE[entry_name]
    directory = path.with_name(f".download-{entry_name}")  # remains after a failure, so a retry resumes
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(directory / "lock", blocking=False):
            document = read_config(download_config(entry, directory)) if entry.config_file else {}
            checkpoint_path = download_checkpoint(entry, directory, on_progress)
            config_name = f"the config of {entry.repository}"
            config, weights = load_checkpoint(checkpoint_path, {**document, **entry.config}, config_name)
            write_band_split_model(config, weights, path, int8=is_int8)
    except Timeout:
        raise UnchoirError(f"another process is already downloading {entry_name}") from None
    shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def require_train_extra(action: str) -> Iterator[None]:
    """Translate a failed import into an error that says that `action` needs the `train` extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnchoirError(f"{action} needs {error.name}; install unchoir with its `train` extra") from error
