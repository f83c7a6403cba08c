"""Lists the suffixes of guide files, and finds the sidecars of a recording. Imports no parser."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from unchoir.engine.guides.formats.table import FORMATS

SUFFIXES = tuple(suffix for guide_format in FORMATS for suffix in guide_format.suffixes)
"""In lower case, ordered from the finest typical timing to the coarsest."""

_SIDECAR_SUFFIXES = tuple(guide_format.suffixes[0] for guide_format in FORMATS if guide_format.is_sidecar)

type DirectoryListing = dict[str, list[str]]
"""The file names in a directory, keyed by their lower-case form."""


def list_directory(directory: Path) -> DirectoryListing:
    """Return the names in `directory`, or none if it cannot be read."""
    listing: DirectoryListing = {}
    with suppress(OSError):
        for name in os.listdir(directory):  # noqa: PTH208 (names alone are quicker)
            listing.setdefault(name.lower(), []).append(name)
    return listing


def find_sidecars(
    audio_path: Path, list_names: Callable[[Path], DirectoryListing] = list_directory
) -> list[Path]:
    """Return the sidecars of `audio_path` in any letter case: `.lead.*`, `.TextGrid`, `.lab`, then `.lrc`.

    For many recordings, pass a caching `list_names`, or each call lists the whole directory.
    """
    suffixes = [f".lead{suffix}" for suffix in SUFFIXES] + list(_SIDECAR_SUFFIXES)
    listing, stem_length = list_names(audio_path.parent), len(audio_path.stem)
    # If song.wav and SONG.wav both exist, SONG.lrc belongs only to the second.
    stems = {name[:stem_length] for name in listing.get(audio_path.name.lower(), ())}
    other_stems = stems - {audio_path.stem} if len(stems) > 1 else set()
    matches = [
        name for suffix in suffixes for name in sorted(listing.get(f"{audio_path.stem}{suffix}".lower(), ()))
    ]
    return [audio_path.with_name(name) for name in matches if name[:stem_length] not in other_stems]
