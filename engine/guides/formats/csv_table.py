"""Splits delimited text into cells, and parses tables with a header: REAPER's markers, and spreadsheets."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from unchoir.engine.guides.formats.cues import Cue, build_guide, make_cue
from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import FormatError, check_count
from unchoir.engine.guides.formats.text import Line
from unchoir.engine.guides.formats.timestamps import parse_time, try_parse_time
from unchoir.engine.guides.guide import Guide

SEPARATORS = "\t;|, "
DETECTION_ROW_COUNT = 40

_ROW = re.compile(r'(?![ "]*\\)\W*+\w')
_LITERAL_QUOTES = re.compile(r'[^"]+"[^",;\t]*"')
_MAX_CELL_LINES = 10
_COLUMN_PATTERNS = {
    "start": r"(word |line )?(start|begin|onset|position|in|from|tmin|xmin)( time)?|time|timestamp",
    "end": r"(word |line )?(end|stop|offset|out|to|tmax|xmax)( time)?",
    "length": r"length|duration",
    "colour": r"colou?r",
    "text": r"(marker |region )?name|text|label|lyrics?( line)?|line|words?|syllable|phoneme|phone|title",
}
_MARKER_COLUMNS = ("name", "label", "title")
"""Names of the text column that identify a DAW's marker list."""
_UNIT_SUFFIX = re.compile(r" (s|secs?|seconds|ms|milliseconds)$")


class _Header(NamedTuple):
    row_index: int
    separator: str
    columns: dict[str, int]
    column_count: int
    units_per_second: float
    daw_markers: bool


def count_matches(document: Document) -> int:
    """Return 1 if `document` has a header row that names a start column, else 0."""
    return int(_find_header(filter_rows(document.first_lines)) is not None)


def read_parts(document: Document) -> list[Guide]:
    """Return the one guide of the table `document`."""
    rows = filter_rows(document.lines)
    header = _find_header(rows)
    assert header is not None
    cues = _parse_cues(_join_multiline_rows(rows[header.row_index + 1 :], header.separator), header)
    return [build_guide(cues, daw_markers=header.daw_markers)]


def filter_rows(lines: Sequence[Line]) -> list[Line]:
    """Return `lines` without empty rows and Audacity's frequency rows, which start with a backslash."""
    rows = [row for row in lines if _ROW.match(row[1])]
    check_count(len(rows), "rows")
    return rows


def split_cells(line: str, separator: str) -> list[str]:
    """Split `line` at `separator`. Only well-formed CSV quotes count: Audacity does not escape its text."""
    if separator == " ":
        return line.split()
    if '"' in line and not (separator == "\t" and _LITERAL_QUOTES.fullmatch(line)):
        with suppress(csv.Error):
            reader = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True, strict=True)
            return next(reader)
    return line.split(separator)


def is_time_like(cell: str) -> bool:
    """Return whether `cell` is a time, or a bar position or timecode that `parse_time` will report."""
    return try_parse_time(cell) is not None or bool(re.fullmatch(r"\d+[.:]\d+([.:;]\d+){1,2}", cell.strip()))


def make_ambiguous_comma_error(line_number: int) -> FormatError:
    """Return the error for a row at `line_number` whose cells cannot be separated."""
    message = "commas separate both cells and decimals; save it with tabs or semicolons"
    return FormatError(message, line_number)


def _find_header(rows: Sequence[Line]) -> _Header | None:
    for row_index, (_, line) in enumerate(rows[:DETECTION_ROW_COUNT]):
        # A lyric such as "In, out" is not a header: it follows a time, or no times follow it.
        if re.match(r"\W*\d", line):
            continue
        for separator in SEPARATORS.strip(" "):
            names = [" ".join(re.findall(r"[a-z]+", cell.lower())) for cell in split_cells(line, separator)]
            columns = _find_columns(names)
            if "start" not in columns or len(columns) < 2:
                continue
            next_rows = rows[row_index + 1 : row_index + 4]
            next_cells = (cell for _, text in next_rows for cell in split_cells(text, separator))
            if len(rows) == 1 or any(map(is_time_like, next_cells)):
                units_per_second = 1e3 if names[columns["start"]].endswith((" ms", " milliseconds")) else 1.0
                daw_markers = "text" in columns and names[columns["text"]].endswith(_MARKER_COLUMNS)
                return _Header(row_index, separator, columns, len(names), units_per_second, daw_markers)
    return None


def _find_columns(names: Sequence[str]) -> dict[str, int]:
    """Map each role to the index of its first column in `names`. Word times precede line times."""
    columns: dict[str, int] = {}
    for index, name in sorted(enumerate(names), key=lambda column: column[1].startswith("line ")):
        for role, pattern in _COLUMN_PATTERNS.items():
            if re.fullmatch(pattern, _UNIT_SUFFIX.sub("", name)):
                columns.setdefault(role, index)
    return columns


def _join_multiline_rows(rows: Sequence[Line], separator: str) -> list[Line]:
    """Join the `rows` that a quoted cell with line breaks spans."""
    joined: list[Line] = []
    for line_number, line in rows:
        first_number, previous = joined[-1] if joined else (0, "")
        is_open = previous.count('"') % 2 and f'{separator}"' in separator + previous
        leading_cells = line.partition('"')[0].split(separator)
        is_near = line_number - first_number < _MAX_CELL_LINES
        if is_open and is_near and not any(map(is_time_like, leading_cells)):
            joined[-1] = first_number, f"{previous} {line}"
        else:
            joined.append((line_number, line))
    return joined


def _parse_cues(rows: Sequence[Line], header: _Header) -> list[Cue]:
    cues = []
    for line_number, line in rows:
        cells = split_cells(line, header.separator)
        if line.startswith("#") and len(cells) < header.column_count:
            continue
        if header.separator == "," and len(cells) > header.column_count:
            cells = _rejoin_text_cells(cells, header, line_number)
        values = {role: cells[index].strip() for role, index in header.columns.items() if index < len(cells)}
        if not any(values.values()):
            continue
        start = parse_time(values.get("start", ""), line_number, header.units_per_second)
        end = None
        if values.get("end", "").lower() not in ("", "-", "nan"):
            end = parse_time(values["end"], line_number, header.units_per_second)
        elif values.get("length", "") not in ("", "-"):
            end = start + parse_time(values["length"], line_number, header.units_per_second)
        cues.append(make_cue(start, end, values.get("text", ""), line_number))
    return cues


def _rejoin_text_cells(cells: list[str], header: _Header, line_number: int) -> list[str]:
    """Rejoin the excess `cells` that commas in the text made. Raise if they are decimal commas."""
    is_text_last = header.columns.get("text") == header.column_count - 1
    if is_text_last and not "".join(cells[header.column_count :]).strip():
        return cells
    first_index = header.columns.get("text", 0)
    last_index = first_index + len(cells) - header.column_count
    text = cells[first_index : last_index + 1]
    if "text" not in header.columns or any(map(is_time_like, text)):
        raise make_ambiguous_comma_error(line_number)
    return [*cells[:first_index], ",".join(text), *cells[last_index + 1 :]]
