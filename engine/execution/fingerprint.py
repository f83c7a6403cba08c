"""Fingerprints of a job, which decide whether a stored result is still valid."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import FileSignature, get_file_signature
from unchoir.engine.guides.sidecars import DirectoryListing, find_sidecars, list_directory
from unchoir.engine.inference.registry import find_model, get_user_model_directory, list_installed_models
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.request import Request

_VERSION_1_MODEL_DIGESTS = ["26fa01beac96d3f2b1b0fa47b2f79437d4d3a0496e097beaf186853dd1d6a8df"]
"""The bundled models that produced version 1 manifests, whose fingerprints do not include them."""

type _Description = list[str | int]


@dataclass(frozen=True)
class Fingerprint:
    """Both hashes cover the options and the bundled models. Input paths count relative to the output."""

    exact: str
    """Also covers each input file's path, size and modification time. A match needs no file to be read."""
    portable: str
    """Also covers each input file's path and size, so it survives a copy. `compute_digests` confirms it."""
    input_files: tuple[Path, ...]
    """The audio, the guides and the models that are not bundled."""

    def compute_digests(self) -> list[str] | None:
        """Return the SHA-256 of each of `input_files`, or None if one is not a readable regular file."""
        digests = list(filter(None, map(_compute_digest, self.input_files)))
        return digests if len(digests) == len(self.input_files) else None


def compute_fingerprint(
    request: Request, list_sidecar_directory: Callable[[Path], DirectoryListing] = list_directory
) -> Fingerprint:
    """Fingerprint `request` from file metadata. `list_sidecar_directory` may be a cached version."""
    named_files = {key: path for key, path in request.get_paths().items() if key not in ("output", "plot")}
    method = METHODS[request.method]
    uses_sidecars = method.uses_guides and not (request.lyrics or request.melody)
    sidecar_files = find_sidecars(request.input, list_sidecar_directory) if uses_sidecars else []
    model_files = [_find_imported_model(name) for name in (request.model, request.after) if name]

    settings: dict[str, object] = {"method": request.method, **request.to_options()}
    settings.pop("output", None)
    if request.plot:
        settings["plot"] = request.plot.name
    if method.uses_bundled_model and (digests := _compute_bundled_digests()) != _VERSION_1_MODEL_DIGESTS:
        settings["bundled"] = digests

    def hash_job(describe: Callable[[Path, Path], _Description]) -> str:
        job = settings | {key: describe(path, request.output) for key, path in named_files.items()}
        if uses_sidecars:
            job["sidecars"] = [describe(path, request.output) for path in sidecar_files]
        job["models"] = [describe(path, path.parent) if path else [] for path in model_files]
        return hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()

    input_files = (*named_files.values(), *sidecar_files, *filter(None, model_files))
    return Fingerprint(hash_job(_describe_exactly), hash_job(_describe_portably), input_files)


def _find_imported_model(name: str) -> Path | None:
    with suppress(UnchoirError):
        if (path := find_model(name)).parent == get_user_model_directory():
            return path
    return None


def _compute_bundled_digests() -> list[str | None]:
    """Bundled models count by content, because every install changes their modification time."""
    return [
        _compute_digest(path)
        for path in list_installed_models().values()
        if path.parent != get_user_model_directory()
    ]


def _describe_exactly(path: Path, base_directory: Path) -> _Description:
    """Return `path` relative to `base_directory`, then its size and modification time if it exists."""
    relative_path = path.absolute()
    with suppress(ValueError):  # Windows has no relative path to another drive
        relative_path = Path(os.path.relpath(path, base_directory))
    try:
        status = path.stat()
    except OSError:
        return [relative_path.as_posix()]
    return [relative_path.as_posix(), status.st_size, status.st_mtime_ns]


def _describe_portably(path: Path, base_directory: Path) -> _Description:
    """Like `_describe_exactly`, with links to directories resolved and without the modification time."""
    real_path = Path(os.path.realpath(path.parent), path.name)
    return _describe_exactly(real_path, Path(os.path.realpath(base_directory)))[:2]


def _compute_digest(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file() and (signature := get_file_signature(path)):  # reading a pipe would block
            return _hash_file(path, signature)
    return None


@lru_cache(maxsize=1 << 14)
def _hash_file(path: Path, signature: FileSignature) -> str:
    """`signature` is part of the cache key, so a rewritten file is read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
