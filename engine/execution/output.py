"""Staging directories, which make each result appear atomically under an unused name."""

import glob
import hashlib
import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from unchoir.engine.filesystem import flush_directory, generate_numbered_names

_STAGING_PREFIX = ".unchoir-partial-"
_UNLOCKED_STALE_SECONDS = 600
_REMOTE_STALE_SECONDS = 24 * 3600
"""How long another host's staging directory must be unmodified before it is deleted."""


@contextmanager
def create_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a hidden directory in `output_directory` for `commit_output`. Delete what is not committed."""
    output_directory.mkdir(parents=True, exist_ok=True)
    remove_stale_staging_directories(output_directory)
    staging_directory = output_directory / f"{_STAGING_PREFIX}{_get_host_id()}.{os.urandom(6).hex()}"
    staging_directory.mkdir()  # on Windows, the stems would inherit the owner-only ACL of mkdtemp
    try:
        with FileLock(staging_directory / "lock"):
            (staging_directory / "stems").mkdir()
            yield staging_directory / "stems"
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def remove_stale_staging_directories(output_directory: Path, lock_timeout: float = 0) -> None:
    """Delete the staging directories of terminated jobs in `output_directory`.

    A running job holds a lock. Skip a directory whose lock is not acquired within `lock_timeout` seconds.
    """
    # Path.glob would raise on an invalid name.
    for name in glob.glob(f"{_STAGING_PREFIX}*", root_dir=output_directory):  # noqa: PTH207
        staging_directory = output_directory / name
        with suppress(OSError):
            if _is_lock_conclusive(staging_directory):
                with FileLock(staging_directory / "lock", timeout=lock_timeout):
                    pass
                shutil.rmtree(staging_directory, ignore_errors=True)


def _is_lock_conclusive(staging_directory: Path) -> bool:
    """Return whether a free lock on `staging_directory` means that its job has terminated."""
    host_id = staging_directory.name.removeprefix(_STAGING_PREFIX).rpartition(".")[0]
    if host_id and host_id != _get_host_id():  # on FUSE and NFS `nolock`, other hosts' locks are invisible
        paths = [staging_directory, *staging_directory.rglob("*")]
        return time.time() - max(path.stat().st_mtime for path in paths) > _REMOTE_STALE_SECONDS
    # The owner creates `stems` after it has acquired the lock.
    age_seconds = time.time() - staging_directory.stat().st_mtime
    return (staging_directory / "stems").exists() or age_seconds > _UNLOCKED_STALE_SECONDS


def _get_host_id() -> str:
    """Return a short hash of the host name, which is valid in a file name."""
    return hashlib.sha256(os.fsencode(socket.gethostname())).hexdigest()[:8]


def get_result_directory_name(input_path: Path) -> str:
    """Return the stem of `input_path` without leading dots, which would hide the directory."""
    name = input_path.stem.lstrip(".")
    return (name.rstrip(". ") if os.name == "nt" else name) or "_"


def commit_output(staged_directory: Path, output_directory: Path, name: str) -> Path:
    """Rename `staged_directory` to `name` in `output_directory`, or to a numbered name if that exists.

    Its files must already be flushed to disk.
    """
    flush_directory(staged_directory)
    for candidate in generate_numbered_names(name):
        destination = output_directory / candidate
        if not os.path.lexists(destination):
            try:
                staged_directory.rename(destination)
            except OSError:
                if not os.path.lexists(destination):  # otherwise another job won the race for the name
                    raise
            else:
                flush_directory(output_directory)
                return destination
    raise AssertionError
