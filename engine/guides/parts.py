"""Part selection in a score, and expansion of a part's verses."""

from collections.abc import Sequence
from dataclasses import replace

from unchoir.engine.errors import UsageError
from unchoir.engine.guides.formats.errors import MAX_ENTRIES, quote_text
from unchoir.engine.guides.formats.voices import (
    get_voice_numbers,
    get_voice_types,
    is_instrument,
    is_voice,
    is_voice_type,
    select_sung_parts,
)
from unchoir.engine.guides.guide import Guide, Span
from unchoir.engine.guides.targets import SOLOIST, VOICE_PARTS

ALL = "all"
SCORELESS_PARTS = (SOLOIST, *VOICE_PARTS, ALL)
_MIN_DURATION_RATIO = 0.6
"""The minimum duration of a performance, relative to the score's written duration."""


def select_parts(parts: Sequence[Guide], requested: str | None) -> list[Guide]:
    """Return the `requested` part of `parts`, all vocal parts, or by default the first one with lyrics."""
    if not requested:
        vocal_parts = select_sung_parts(parts)
        return [
            min(vocal_parts, key=lambda part: (not part.lyrics, not part.lyrics and not is_voice(part.part)))
        ]
    name = requested.strip().casefold()
    if name == ALL:
        return select_sung_parts(parts)
    matches = find_parts(parts, requested)
    if len(matches) == 1:
        return matches
    source_name = parts[0].notes_source or parts[0].lyrics_source
    problem = "several parts match" if matches else "no part is called"
    raise UsageError(f"{source_name}: {problem} {quote_text(requested)}; it has {format_part_list(parts)}")


def parse_target(requested: str) -> str:
    """Return the name in SCORELESS_PARTS that `requested` spells ("A." is "alto"), or an empty string."""
    name = requested.strip().casefold()
    if is_voice_type(name) and not get_voice_numbers(name):
        name = min(get_voice_types(name), default="")
    return name if name in SCORELESS_PARTS else ""


def find_parts(parts: Sequence[Guide], requested: str) -> list[Guide]:
    """Return the parts that match `requested` by name, position, voice type or substring, in that order."""
    name = requested.strip().casefold()
    name_matches = [part for part in parts if part.part.casefold() == name]
    position_matches = [part for number, part in enumerate(parts, 1) if str(number) == name]
    if name_matches or position_matches:
        return name_matches or position_matches
    candidates = [part for part in parts if not part.is_divisi or "div" in name]
    if is_voice_type(name):
        matches = [part for part in candidates if _has_voice_type(part, name)]
        # A voice type is never a substring: "bass" must not select "Bassoon", nor "alto" "Alto Sax".
        if matches or len(name) > 2:
            return matches
        candidates = [part for part in candidates if not get_voice_types(part.part)]
        return [part for part in candidates if part.part.casefold().startswith(name)]
    prefix_matches = [part for part in candidates if part.part.casefold().startswith(name)]
    return prefix_matches or [part for part in candidates if name in part.part.casefold()]


def _has_voice_type(part: Guide, name: str) -> bool:
    """Return whether `part` has the voice type in `name`, and its number if `name` has one."""
    part_types, numbers = get_voice_types(part.part), get_voice_numbers(name)
    if is_instrument(part.part) and not part.lyrics:
        return False
    if numbers or is_instrument(part.part):
        # "Soprano/Alto 1" is the top line of a shared staff, not the first alto.
        return part_types == get_voice_types(name) and numbers in ([], get_voice_numbers(part.part))
    return get_voice_types(name) <= part_types


def format_part_list(parts: Sequence[Guide]) -> str:
    """Return the numbered names of `parts`, for messages."""
    return ", ".join(f"{number} {part.part or '(no name)'}" for number, part in enumerate(parts, 1))


def describe_warnings(guide: Guide) -> list[str]:
    """Return `guide.warnings`, each prefixed with the source and the part."""
    source = f"{guide.notes_source}, part {guide.part}" if guide.part else guide.notes_source
    return [f"{source}: {warning}" for warning in guide.warnings]


def expand_verses(guide: Guide, duration_seconds: float) -> Guide:
    """Return `guide` repeated once for each of its verses that fits in `duration_seconds`."""
    if not guide.verses or not guide.length:
        return guide
    min_verse_seconds = max(guide.length - sum(end - start for start, end in guide.skips), guide.length / 4)
    max_verse_count = min(
        int(duration_seconds / (min_verse_seconds * _MIN_DURATION_RATIO)),
        MAX_ENTRIES // (len(guide.notes) or 1),
    )
    verses = [guide.lyrics, *guide.verses][: max(max_verse_count, 1)]
    repeats = [
        replace(guide, lyrics=verse, verses=()).shift_times(index * guide.length)
        for index, verse in enumerate(verses)
    ]
    verse_spans = [Span(index * guide.length, (index + 1) * guide.length) for index in range(1, len(repeats))]
    return replace(
        guide,
        lyrics=tuple(lyric for repeat in repeats for lyric in repeat.lyrics),
        notes=tuple(note for repeat in repeats for note in repeat.notes),
        skips=tuple(sorted([*verse_spans, *(skip for repeat in repeats for skip in repeat.skips)])),
        other_parts=tuple(
            sum(notes, ()) for notes in zip(*(repeat.other_parts for repeat in repeats), strict=True)
        ),
        verses=(),
        length=guide.length * len(repeats),
    )
