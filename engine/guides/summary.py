"""Describes a parsed guide, as JSON data or as text."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from unchoir.engine.guides.formats.melody import format_pitch
from unchoir.engine.guides.guide import Guide, Lyric, compute_latest_ends
from unchoir.engine.guides.parts import format_part_list
from unchoir.engine.guides.reader import GuideFile


def serialize_guide(guide: Guide, file: GuideFile) -> dict[str, Any]:
    """Return the JSON data of `guide`, which is a part of `file`."""
    return {
        "lyrics": [
            _serialize_times(lyric.start, end)
            | {"text": lyric.ipa or lyric.text, "unit": lyric.unit, "joined": lyric.is_joined}
            for lyric, end in zip(guide.lyrics, compute_latest_ends(guide.lyrics), strict=True)
        ],
        "notes": [
            {
                **_serialize_times(note.start, note.end),
                "pitch": note.pitch if note.pitch % 1 else int(note.pitch),
            }
            for note in guide.notes
        ],
        "part": guide.part,
        "parts": [part.part for part in file.parts],
        "warnings": guide.warnings,
        "unsung": [
            {**_serialize_times(annotation.start, annotation.end), "text": annotation.text}
            for annotation in guide.annotations
        ],
        "encoding": file.encoding,
    }


def _serialize_times(start: float | None, end: float | None) -> dict[str, Any]:
    return {key: time and round(time, 7) for key, time in (("start", start), ("end", end))}


def format_guide(guide: Guide, file: GuideFile) -> Iterator[str]:
    """Yield the lines of text that describe `guide`, which is a part of `file`."""
    counts = Counter(str(lyric.unit) for lyric in guide.lyrics) + Counter(note=len(guide.notes))
    summary = ", ".join(f"{count} {unit}{'s' * (count != 1)}" for unit, count in counts.items())
    yield f"{guide.lyrics_source}: {summary or 'nothing that is sung'}"
    if file.encoding:
        yield f"encoding: {file.encoding}"
    yield from (f"warning: {warning}" for warning in guide.warnings)
    if len(file.parts) > 1:
        yield f"part: {guide.part}, of {format_part_list(file.parts)}"
    if guide.skips:
        yield "repeats that singers may leave out: " + ", ".join(
            f"{start:.1f} to {end:.1f} s" for start, end in guide.skips
        )
    if guide.verses:
        yield f"verses: {len(guide.verses) + 1}, of which the first is shown"
    for title, lyrics in (("lyrics", guide.lyrics), ("not lyrics", guide.annotations)):
        if lyrics:
            yield f"\n{title}"
            yield from map(_format_lyric, lyrics)
    if guide.notes:
        yield "\nnotes"
    for note in guide.notes:
        yield f"{note.start:9.3f} {note.end:9.3f}  {format_pitch(note.pitch)}"


def _format_lyric(lyric: Lyric) -> str:
    if lyric.start is None:
        return f"  {lyric.text}"
    end = "" if lyric.end is None else f"{lyric.end:.3f}"
    return f"{lyric.start:9.3f} {end:>9}  {lyric.ipa or lyric.text}{'-' * lyric.is_joined}"
