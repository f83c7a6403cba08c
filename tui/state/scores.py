"""Finds the score that has the name of a recording, such as `song.mid` for `song.wav`."""

from functools import lru_cache
from pathlib import Path

from unchoir.engine.filesystem import get_file_signature
from unchoir.engine.guides.sidecars import DirectoryListing, find_sidecars, list_directory
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.request import Request
from unchoir.tui.state.rows import Changes, Row

_SCORE_SUFFIXES = (".musicxml", ".mxl", ".mid", ".midi", ".kar", ".xml")
"""In order of precedence. `.xml` is last, because recorders also write metadata under that name."""


def find_unused_score(row: Row) -> Path | None:
    """Return the score beside the input of `row`, if its method takes a melody and it names none."""
    if not METHODS[row.method].uses_guides or "melody" in row.options:
        return None
    listing = _list_names(row.input.parent)
    names = (listing.get(f"{row.input.stem}{suffix}".lower()) for suffix in _SCORE_SUFFIXES)
    return next((row.input.with_name(min(matches)) for matches in names if matches), None)


def build_score_changes(row: Row) -> Changes:
    """Return the changes that make `row` use its unused score. They are empty if it has none."""
    if (score := find_unused_score(row)) is None:
        return {}
    changes: Changes = {"melody": score}
    if row.request and (lyrics := _find_sidecar_lyrics(row.request)):
        changes["lyrics"] = lyrics  # the engine reads no sidecar once the request names a guide
    return changes


def _find_sidecar_lyrics(request: Request) -> Path | None:
    sidecars = [] if request.lyrics or request.marker else find_sidecars(request.input, _list_names)
    return next((path for path in sidecars if path.suffix.lower() not in _SCORE_SUFFIXES), None)


def _list_names(directory: Path) -> DirectoryListing:
    return _list_names_cached(directory, get_file_signature(directory))


@lru_cache(maxsize=128)
def _list_names_cached(directory: Path, signature: object) -> DirectoryListing:
    return list_directory(directory)
