"""Locates model files: those bundled with the package, and those that the user added."""

import re
from pathlib import Path

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.filesystem import get_data_directory, sanitize_file_name
from unchoir.engine.inference.catalogue import CATALOGUE
from unchoir.engine.jobs.options import parse_path

BUNDLED_MODEL_DIRECTORY = Path(__file__).parents[2] / "models" / "weights"

_SUFFIX = ".onnx"
_NAME_PATTERN = re.compile(r"\w[\w.+-]*")


def get_user_model_directory() -> Path:
    """Return the directory of the models that the user added."""
    return get_data_directory() / "models"


def list_installed_models() -> dict[str, Path]:
    """Return the path of each installed model by name, the bundled ones first."""
    models: dict[str, Path] = {}
    for directory in (BUNDLED_MODEL_DIRECTORY, get_user_model_directory()):
        for path in sorted(directory.glob(f"[!.]*{_SUFFIX}")):
            models.setdefault(path.stem, path)
    return models


def find_model(name: str) -> Path:
    """Return the file for `name`: an installed model's name, in any letter case, or an ONNX file's path."""
    if name.lower().endswith(_SUFFIX):
        return parse_path(name)
    if path := _find_installed_model(name):
        return path
    if is_missing_catalogue_model(name):
        key = name.lower()
        raise UnchoirError(f"the model {key} is not installed; download it with `unchoir models pull {key}`")
    if Path(name).suffix.lower() in (".ckpt", ".pt", ".pth", ".safetensors"):
        raise UnchoirError(f"{name}: convert this checkpoint first, with `unchoir models import`")
    installed_names = ", ".join(list_installed_models()) or "none"
    raise UnchoirError(
        f"no model is called {name!r} (installed: {installed_names}); see `unchoir models list`"
    )


def check_catalogue_vocal_model(name: str) -> None:
    """Raise `UnchoirError` if `name` is a missing catalogue model that `--after` could not use."""
    if is_missing_catalogue_model(name) and (stem_name := CATALOGUE[name.lower()].stem_name) != "vocals":
        raise UnchoirError(f"{name} makes no vocals for --after, only {stem_name} and the rest")


def is_missing_catalogue_model(name: str) -> bool:
    """Return whether `name`, in any letter case, is in the catalogue and is not installed."""
    return name.lower() in CATALOGUE and not _find_installed_model(name)


def get_new_model_path(name: str) -> Path:
    """Return the destination for a new model called `name`, which must be valid and unused."""
    if (
        not _NAME_PATTERN.fullmatch(name)
        or name != sanitize_file_name(name)
        or name.lower().endswith(_SUFFIX)
    ):
        raise UsageError(f"{name!r} cannot name a model: use up to 50 letters, digits and - _ + .")
    if _find_installed_model(name):
        raise UnchoirError(f"a model called {name!r} is already installed; choose another name, or remove it")
    return get_user_model_directory() / f"{name}{_SUFFIX}"


def remove_model(name: str) -> Path:
    """Delete the user's model called `name`, and return its path."""
    path = _find_installed_model(name)
    if path is None:
        raise UnchoirError(f"no model is called {name!r}; see `unchoir models list`")
    if path.parent == BUNDLED_MODEL_DIRECTORY:
        raise UnchoirError(f"{name!r} is bundled with unchoir and cannot be removed")
    path.unlink()
    return path


def _find_installed_model(name: str) -> Path | None:
    return {path.stem.casefold(): path for path in list_installed_models().values()}.get(name.casefold())
