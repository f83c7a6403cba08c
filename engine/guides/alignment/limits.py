"""Limits on the size of a guide, in proportion to the audio's duration, which bound the alignment's work."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from unchoir.engine.guides.guide import Guide, Lyric, Note

BASE_TEXT_BYTES, TEXT_BYTES_PER_SECOND = 8000, 60
"""In UTF-8, a byte is about one phoneme in any script. The base lets an excerpt use a whole song's text."""
BASE_NOTE_COUNT, NOTES_PER_SECOND = 2000, 20
BASE_SCORE_SECONDS, SCORE_SECONDS_PER_SECOND = 900, 3


def limit_lyrics(lyrics: tuple[Lyric, ...], duration_seconds: float) -> tuple[Lyric, ...]:
    """Return as many `lyrics` as the limit for `duration_seconds` allows, from the one at time 0 onward."""
    capacity = int(BASE_TEXT_BYTES + TEXT_BYTES_PER_SECOND * duration_seconds)
    selected = _truncate_text(lyrics, capacity)
    if selected == lyrics or lyrics[0].start is None:
        return selected
    return _truncate_text(lyrics[_find_start_index(lyrics) :], capacity)


def limit_notes(guide: Guide, duration_seconds: float) -> Guide:
    """Return `guide` with each part cut to the note count and length limits for `duration_seconds`."""
    max_count = int(BASE_NOTE_COUNT + NOTES_PER_SECOND * duration_seconds)
    max_seconds = BASE_SCORE_SECONDS + SCORE_SECONDS_PER_SECOND * duration_seconds
    notes = guide.notes
    if len(notes) > max_count or notes[-1].end - notes[0].start > max_seconds:
        notes = notes[_find_start_index(notes) :][:max_count]
    start, end = notes[0].start - max_seconds, notes[0].start + max_seconds
    if len(notes) < len(guide.notes):
        start, end = notes[0].start, min(end, notes[-1].end)

    def clip_part(part: Sequence[Note]) -> tuple[Note, ...]:
        overlapping = [note for note in part if note.end >= start and note.start <= end][:max_count]
        return tuple(
            replace(note, start=max(note.start, start), end=min(note.end, end)) for note in overlapping
        )

    return replace(
        guide,
        notes=clip_part(notes),
        other_parts=tuple(filter(None, map(clip_part, guide.other_parts))),
        skips=tuple(span for span in guide.skips if span.end >= start and span.start <= end)[:max_count],
    )


def _find_start_index(items: Sequence[Lyric] | Sequence[Note]) -> int:
    """Return the index of the last of `items` that starts before time 0, or 0 if none or all do."""
    index = bisect_left(items, 0.0, key=attrgetter("start"))
    return max(index - 1, 0) if index < len(items) else 0


def _truncate_text(lyrics: Sequence[Lyric], capacity: int) -> tuple[Lyric, ...]:
    """Return the first `capacity` bytes of `lyrics`, counting one separator for each."""
    selected: list[Lyric] = []
    for lyric in lyrics:
        encoded = lyric.text.encode(errors="replace")
        if len(encoded) > capacity:
            if not selected:
                selected.append(replace(lyric, text=encoded[:capacity].decode(errors="ignore")))
            break
        selected.append(lyric)
        capacity -= len(encoded) + 1
    return tuple(selected)
