"""Reads a guide file into a guide for each of its parts."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import MAX_BYTES, MAX_SECONDS, FormatError, check_count
from unchoir.engine.guides.formats.table import parse_document
from unchoir.engine.guides.formats.voices import make_names_unique
from unchoir.engine.guides.guide import Guide, Lyric, Note


class GuideFile(NamedTuple):
    parts: list[Guide]
    """A guide for each of the file's parts, from the top down. There is at least one."""
    encoding: str | None
    """The codec that decoded the file, or None for a binary format."""


def read_parts(path: Path, encoding: str | None = None) -> list[Guide]:
    """Return the guides in the file at `path`. See `read_guide_file` for `encoding`."""
    return read_guide_file(path, encoding).parts


def read_guide_file(path: Path, encoding: str | None = None) -> GuideFile:
    """Read the file at `path` in any format. If `encoding` is None, use the declared or detected one."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise FormatError(f"is larger than the limit of {MAX_BYTES >> 20} MB for a guide")
        document = Document(data, path.suffix.lower(), encoding)
        parts = [part for part in parse_document(document) if _has_content(part)]
        if not parts:
            raise FormatError("contains no lyrics and no notes")
        for part in parts:
            _validate_guide(part)
    except OSError as error:
        raise UnchoirError(f"{path}: {error.strerror}") from None
    except FormatError as error:
        raise UnchoirError(f"{path}: {error}") from None
    parts = [
        replace(part, lyrics_source=path.name, notes_source=path.name) for part in make_names_unique(parts)
    ]
    return GuideFile(parts, document.used_encoding)


def _has_content(guide: Guide) -> bool:
    return bool(guide.lyrics or guide.notes or guide.annotations or guide.rests)


def _validate_guide(guide: Guide) -> None:
    check_count(len(guide.lyrics), "lyrics")
    check_count(len(guide.notes), "notes")
    events: list[Lyric | Note] = [*guide.lyrics, *guide.notes]
    times = [time for event in events for time in (event.start, event.end) if time]
    if max(map(abs, times), default=0.0) > MAX_SECONDS:
        raise FormatError("has times past the limit of 24 hours")
    for note in guide.notes:
        if not 0 <= note.pitch <= 127:
            raise FormatError(f"the note at {note.start:.2f} s has a pitch outside MIDI's 0 to 127")
