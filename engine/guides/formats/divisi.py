"""Decides how many parts a polyphonic staff or MIDI track holds, and names them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from unchoir.engine.guides.formats.errors import quote_text
from unchoir.engine.guides.formats.melody import describe_lost_notes
from unchoir.engine.guides.formats.voices import is_instrument, split_voice_names

MAX_LINES_PER_STAFF = 4
"""Unless the part's name lists more voices."""

type VoiceLine[T] = dict[tuple[float, ...], T]
"""A monophonic line. A note that several lines share has the same key in each."""


class Split[T](NamedTuple):
    lines: list[VoiceLine[T]]
    """From the top down."""
    lost_count: int
    """Notes that are in no line."""
    ambiguous_counts: Sequence[int]
    """For each line, the notes that may belong to another line instead."""


class Staff[T](NamedTuple):
    polyphony: int
    """The maximum number of simultaneous voices."""
    split: Callable[[int], Split[T]]
    """Takes the number of lines."""
    written_voice_count: int = 0
    """The voices that the file itself tells apart."""


class Voice[T](NamedTuple):
    name: str
    line: VoiceLine[T]
    warnings: tuple[str, ...] = ()
    is_divisi: bool = False


def divide_part[T](name: str, staves: Sequence[Staff[T]], min_distinct_ratio: float) -> list[Voice[T]]:
    """Return a voice for each name in `name`, or for each independent line if there are more of those.

    A line is independent if more than `min_distinct_ratio` of its notes are not in the line above it.
    Notes that no such voice takes go to additional voices with `is_divisi` set.
    """
    all_lines = [staff.split(min(staff.polyphony, MAX_LINES_PER_STAFF)).lines for staff in staves]
    counts = [_count_independent_lines(lines, min_distinct_ratio) for lines in all_lines]
    staff_names = _distribute_names(split_voice_names(name), counts)
    voices: list[Voice[T]] = []
    for index, (staff, names) in enumerate(zip(staves, staff_names, strict=True)):
        count = counts[index]
        staff_name = "/".join(names) if names and len(staves) > 1 else name
        if names and (count <= len(names) or staff.written_voice_count == len(names)):
            split = staff.split(len(names))
            if all(line.keys() == split.lines[0].keys() for line in split.lines):
                names = [staff_name]  # in unison throughout
        else:
            split = staff.split(count)
            first, total = (1, count) if names else (sum(counts[:index]) + 1, sum(counts))
            numbers = range(first, first + count)
            names = [f"{staff_name or 'Part'} {number}" for number in numbers] if total > 1 else [name]
        has_divisi = split.lost_count and name and not is_instrument(name)
        divisi = _find_divisi(staff_name, all_lines[index], split.lines) if has_divisi else []
        for rank, line_name in enumerate(names):
            voices.append(Voice(line_name, split.lines[rank], _build_warnings(split, rank, divisi)))
        voices += divisi
    return voices


def _count_independent_lines[T](lines: Sequence[VoiceLine[T]], min_distinct_ratio: float) -> int:
    count = 0
    line_above: VoiceLine[T] = {}
    for line in lines:
        if len(line.keys() - line_above.keys()) > min_distinct_ratio * len(line):
            count, line_above = count + 1, line
    return max(count, 1)


def _distribute_names(names: Sequence[str], line_counts: Sequence[int]) -> list[list[str]]:
    """Return the names of each staff's voices, or empty lists if `names` does not cover every staff."""
    if len(names) < max(len(line_counts), 2):
        return [[] for _ in line_counts]
    if sum(line_counts) != len(names):
        quotient, remainder = divmod(len(names), len(line_counts) or 1)
        line_counts = [quotient + (index < remainder) for index in range(len(line_counts))]
    remaining = iter(names)
    return [[next(remaining) for _ in range(count)] for count in line_counts]


def _find_divisi[T](
    name: str, candidates: Sequence[VoiceLine[T]], main_lines: Sequence[VoiceLine[T]]
) -> list[Voice[T]]:
    covered_keys = {key for line in main_lines for key in line}
    voices: list[Voice[T]] = []
    for line in candidates:
        if line.keys() - covered_keys:
            covered_keys.update(line)
            suffix = f" {len(voices) + 1}" if voices else ""
            voices.append(Voice(f"{name} divisi{suffix}", line, is_divisi=True))
    return voices


def _build_warnings[T](split: Split[T], rank: int, divisi: Sequence[Voice[T]]) -> tuple[str, ...]:
    hint = f"; --part {quote_text(divisi[0].name)} selects the other line" if divisi else ""
    warnings = [warning + hint for warning in describe_lost_notes(split.lost_count)]
    if count := split.ambiguous_counts[rank]:
        warnings.append(f"assumed unison at {count} of its notes, where there are fewer notes than voices")
    return tuple(warnings)
