"""Parses rows of start, end and text with no header, such as Audacity and HTK labels."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from unchoir.engine.guides.formats import htk
from unchoir.engine.guides.formats.csv_table import (
    DETECTION_ROW_COUNT,
    SEPARATORS,
    filter_rows,
    is_time_like,
    make_ambiguous_comma_error,
    split_cells,
)
from unchoir.engine.guides.formats.cues import Cue, build_guide, make_cue
from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import FormatError
from unchoir.engine.guides.formats.text import Line
from unchoir.engine.guides.formats.timestamps import parse_time, try_parse_number
from unchoir.engine.guides.guide import Guide

_COMMENT = re.compile(r'[ "]*(//|#(?![A-Z/0!?]+\t))')  # but not a spreadsheet's #VALUE!


def count_matches(document: Document) -> int:
    """Return 1 if the first rows of `document` start with a time, else 0."""
    return int(_find_separator(_get_rows(document.first_lines)[:DETECTION_ROW_COUNT]) is not None)


def _get_rows(lines: Sequence[Line]) -> list[Line]:
    return [(line_number, line) for line_number, line in filter_rows(lines) if not _COMMENT.match(line)]


def read_parts(document: Document) -> list[Guide]:
    """Return the one guide of the label file `document`."""
    rows = _get_rows(document.lines)
    separator = _find_separator(rows[:DETECTION_ROW_COUNT])
    if separator is None:
        raise FormatError("has rows with no times")
    table = [(line_number, split_cells(line, separator)) for line_number, line in rows]
    # A title may precede the first row.
    table = list(dropwhile(lambda row: len(row[1]) < 2 or not any(map(is_time_like, row[1][:2])), table))
    has_ends = 2 * sum(len(cells) > 1 and is_time_like(cells[1]) for _, cells in table) > len(table)
    if has_ends and htk.has_htk_units([cells for _, cells in table], document.suffix):
        return [htk.read_labels(table)]
    cues = [_parse_row(line_number, cells, separator, has_ends) for line_number, cells in table]
    return [build_guide(cues, daw_markers=document.suffix != ".lab")]


def _find_separator(rows: Sequence[Line]) -> str | None:
    rows_by_separator = {separator: _find_timed_rows(rows, separator) for separator in SEPARATORS}
    first_cells = [cells[0].strip(" .") for cells in rows_by_separator["\t"] if not is_time_like(cells[1])]
    row_numbers = [str(index + 1) for index in range(len(rows_by_separator["\t"]))]
    if 0 < 2 * len(first_cells) <= len(rows) and first_cells == row_numbers:
        return None  # Verse numbers, each followed by a tab.
    # Prefer tabs: splitting at whitespace loses empty cells, and plain lyrics contain no tabs.
    if 2 * len(rows_by_separator["\t"]) > len(rows_by_separator[" "]):
        return "\t"
    time_counts = {
        separator: sum(1 + is_time_like(cells[1]) for cells in table)
        for separator, table in rows_by_separator.items()
    }
    best_separator = max(time_counts, key=time_counts.__getitem__)
    return best_separator if time_counts[best_separator] > len(rows) / 2 else None


def _find_timed_rows(rows: Sequence[Line], separator: str) -> list[list[str]]:
    table = [split_cells(line, separator) for _, line in rows]
    table = [cells for cells in table if len(cells) > 1 and is_time_like(cells[0])]
    if separator not in ", ":
        return table
    # Lyrics may also start with small integers: "99 bottles", "1, 2, 3, go".
    table = [cells for cells in table if not cells[0].endswith((",", "."))]
    integer_rows = [cells for cells in table if cells[0].strip().isdigit() and len(cells[1]) < 6]
    span_count = sum(is_time_like(cells[1]) for cells in integer_rows)
    if span_count > max(1, len(rows) / 2):
        return table
    return [
        cells
        for cells in table
        if cells not in integer_rows and (is_time_like(cells[1]) or not cells[0].isdigit())
    ]


def _parse_row(line_number: int, cells: Sequence[str], separator: str, has_ends: bool) -> Cue:
    start = parse_time(cells[0], line_number)
    # A point label among spans may omit its end.
    has_end = (
        has_ends and len(cells) > 1 and (len(cells) > 2 or not cells[1].strip() or is_time_like(cells[1]))
    )
    end = parse_time(cells[1], line_number) if has_end and cells[1].strip() else None
    text_cells = list(cells[1 + has_end :])
    while text_cells and not text_cells[-1].strip():
        text_cells.pop()
    if separator == "," and len(text_cells) > 1 and try_parse_number(text_cells[0]) is not None:
        raise make_ambiguous_comma_error(line_number)
    return make_cue(start, end, separator.join(text_cells), line_number)
