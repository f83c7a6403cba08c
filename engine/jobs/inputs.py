"""Expands the files and directories that users name into input files."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from unchoir.engine.audio.extensions import AUDIO_EXTENSIONS
from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.request import Request

MANIFEST_NAME = ".unchoir.json"
"""The file that marks a result directory."""


def expand_wildcards(patterns: list[str]) -> list[str]:
    """Expand `patterns` such as `*.wav` on Windows, whose shells do not."""
    if os.name != "nt":
        return patterns
    return [
        name
        for pattern in patterns
        for name in sorted(glob.glob(pattern.replace("[", "[[]"))) or [pattern]  # noqa: PTH207
    ]


def expand_directories(requests: Iterable[Request]) -> tuple[list[Request], list[tuple[Path, UnchoirError]]]:
    """Return one request per input file of `requests`, and an error for each directory without audio."""
    file_requests, errors = [], []
    for request in requests:
        try:
            file_requests += [replace(request, input=path) for path in find_audio_files(request.input)]
        except UnchoirError as error:
            errors.append((request.input, error))
    return file_requests, errors


def find_audio_files(path: Path) -> list[Path]:
    """Return the audio files under the directory `path`, without results and hidden files, or else `path`."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on some invalid names)
        return [path]
    files: list[Path] = []

    def on_error(error: OSError) -> None:
        files.append(Path(error.filename))  # its job then fails and reports the cause

    for directory, subdirectories, names in os.walk(path, onerror=on_error):
        subdirectories[:] = [
            name
            for name in sorted(subdirectories, key=_get_natural_sort_key)
            if not name.startswith(".") and not os.path.lexists(Path(directory, name, MANIFEST_NAME))
        ]
        files += [
            Path(directory, name)
            for name in sorted(names, key=_get_natural_sort_key)
            if not name.startswith(".") and Path(name).suffix.lower() in AUDIO_EXTENSIONS
        ]
    if not files:
        raise UnchoirError(f"{path}: the directory contains no audio files")
    return files


def _get_natural_sort_key(name: str) -> list[str | int]:
    """Sort numbers by value, so that `take 2` precedes `take 10`."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.casefold()))
    ]
