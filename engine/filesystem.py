"""Paths, file names, atomic writes and file signatures."""

import errno
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from platformdirs import user_data_path

_UNSAFE_CHARACTER = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]')
_WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_MAX_NAME_LENGTH = 50
_FLUSH_UNSUPPORTED = (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)

FileSignature = tuple[Path, int, int, int, int]


def get_data_directory() -> Path:
    """Return `UNCHOIR_HOME` or the per-user data directory, which may not exist yet."""
    override = os.environ.get("UNCHOIR_HOME")
    return Path(override).expanduser().absolute() if override else user_data_path("unchoir", appauthor=False)


def get_file_signature(path: Path) -> FileSignature | None:
    """Return a value that changes on any write to `path`, even with equal size and mtime. None if missing."""
    try:
        stat_result = path.stat()
    except OSError:
        return None
    return (
        path.resolve(),
        stat_result.st_ino,
        stat_result.st_size,
        stat_result.st_mtime_ns,
        stat_result.st_ctime_ns,
    )


def flush_directory(directory: Path) -> None:
    """Write the entries of `directory` to disk. Windows and some network file systems do not support it."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _FLUSH_UNSUPPORTED:
            raise


def normalize_path(path: Path) -> Path:
    """Return `path` absolute and without `..`, naming the file that the operating system would open.

    POSIX applies `..` to the target of a symbolic link. Links that no `..` follows are kept.
    """
    normalized = Path()
    for part in path.absolute().parts:
        if part != "..":
            normalized /= part
        elif os.name != "nt" and normalized.is_symlink():
            normalized = Path(os.path.realpath(normalized)).parent
        else:
            normalized = normalized.parent
    return normalized


def write_new_file(path: Path, content: bytes) -> Path:
    """Write `content` to `path`, or to a numbered name if `path` exists. Return the path written."""
    for candidate in generate_numbered_names(path.stem):
        with suppress(FileExistsError):
            path.with_stem(candidate).touch(exist_ok=False)
            break
    path = path.with_stem(candidate)
    try:
        write_atomically(path, content)
    except BaseException:
        path.unlink()
        raise
    return path


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path`, so that a crash leaves either the old content or the new."""
    path = path.resolve()
    temporary_path = path.with_name(f".unchoir-{os.urandom(6).hex()}.tmp")
    try:
        with temporary_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
        flush_directory(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)


def generate_numbered_names(name: str) -> Iterator[str]:
    """Yield `name`, `name (2)` and so on. `name-2` and `name 2` would collide with other inputs' names."""
    yield name
    yield from (f"{name} ({number})" for number in count(2))


def make_names_unique(names: Iterable[str]) -> list[str]:
    """Return `names`, numbered where they would collide on a case-insensitive file system."""
    unique_names: dict[str, str] = {}
    for name in names:
        unique_name = next(
            candidate
            for candidate in generate_numbered_names(name)
            if candidate.casefold() not in unique_names
        )
        unique_names[unique_name.casefold()] = unique_name
    return list(unique_names.values())


def sanitize_file_name(name: str, max_length: int = _MAX_NAME_LENGTH) -> str:
    """Return up to `max_length` characters of the untrusted `name`, as a file name valid on every system."""
    safe_name = _UNSAFE_CHARACTER.sub("_", name)[:max_length].strip(". ") or "_"
    return f"_{safe_name}" if _WINDOWS_DEVICE_NAME.match(safe_name) else safe_name
