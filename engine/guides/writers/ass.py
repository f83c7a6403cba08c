r"""Writes Advanced SubStation Alpha subtitles, with a `\k` tag for each word that the lead sings."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby

from unchoir.engine.guides.display.lines import DisplayLine, Fragment, count_columns
from unchoir.engine.guides.writers.text import WORD_JOINER, format_clock_time

LEAD_IN_SECONDS, HOLD_SECONDS = 1.5, 0.3
"""How long a line is shown before and after it is sung. The renderer stacks lines that overlap."""

_MAX_ROW_COLUMNS = 48
_ESCAPES = str.maketrans({"{": r"\{", "}": r"\}", "\\": "\\" + WORD_JOINER})
"""libass has no escape for a backslash."""
_DEFAULT_ENCODING, _BIDIRECTIONAL_ENCODING = 1, -1
"""By default, libass orders the text between tags from left to right. -1 applies Unicode's bidi algorithm."""
_HEADER = """\
[Script Info]
ScriptType: v4.00+
PlayResX: 1920
PlayResY: 1080
WrapStyle: 0
ScaledBorderAndShadow: yes
YCbCr Matrix: None

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, \
Bold, Italic, Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, \
Alignment, MarginL, MarginR, MarginV, Encoding
Style: Default,Arial,72,&H0000D7FF,&H00FFFFFF,&H00000000,&H80000000,-1,0,0,0,100,100,0,0,1,4,2,2,80,80,70,\
{encoding}
Style: Untimed,Arial,72,&H00FFD8A8,&H00FFD8A8,&H00000000,&H80000000,0,0,0,0,100,100,0,0,1,4,2,2,80,80,70,\
{encoding}

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""
"""Colours are &HAABBGGRR. A word changes from SecondaryColour to PrimaryColour when it is sung."""


def format_ass(lines: Sequence[DisplayLine], duration_seconds: float) -> str:
    """Return the ASS file of `lines`. No line is held past `duration_seconds`, unless that is 0."""
    events = []
    for line in lines:
        start = max(line.span.start - LEAD_IN_SECONDS, 0.0)
        end = max(line.span.end, min(line.span.end + HOLD_SECONDS, duration_seconds or math.inf))
        times = ",".join(format_clock_time(time, 1, ".", 2) for time in (start, end))
        text = "".join(_format_fragments(_escape_and_wrap(line), start))
        events.append(f"Dialogue: 0,{times},Default,,0,0,0,,{text}\n")
    text = "".join(line.text for line in lines)
    has_right_to_left = any(unicodedata.bidirectional(character) in ("R", "AL") for character in text)
    encoding = _BIDIRECTIONAL_ENCODING if has_right_to_left else _DEFAULT_ENCODING
    return _HEADER.format(encoding=encoding) + "".join(events)


def _escape_and_wrap(line: DisplayLine) -> Iterator[Fragment]:
    """Yield the fragments of `line` as ASS text. Most builds of libass wrap only at spaces."""
    width = count_columns(line.text)
    needs_breaks = any(count_columns(part) > _MAX_ROW_COLUMNS for part in line.text.split(" "))
    row_columns = width / math.ceil(width / _MAX_ROW_COLUMNS) if needs_breaks else math.inf
    column = 0
    for fragment in line.fragments:
        starts_row = column >= row_columns
        column = count_columns(fragment.text) + (0 if starts_row else column)
        yield fragment._replace(text=r"\N" * starts_row + fragment.text.translate(_ESCAPES))


def _format_fragments(fragments: Iterator[Fragment], event_start: float) -> Iterator[str]:
    r"""Yield `fragments` with tags. Times are rounded before subtraction, as `\k` durations accumulate."""
    position = round(event_start * 100)
    for span, group in groupby(fragments, key=lambda fragment: fragment.span):
        text = "".join(fragment.text for fragment in group)
        if span is None:
            yield rf"{{\rUntimed}}{text}{{\r}}"
            continue
        start, end = (max(round(time * 100), position) for time in span)
        if start > position:
            yield rf"{{\k{start - position}}}"
        yield rf"{{\k{end - start}}}{text}"
        position = end
