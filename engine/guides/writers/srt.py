"""Writes SubRip subtitles, with one cue for each line."""

import re
from collections.abc import Sequence

from unchoir.engine.guides.display.lines import DisplayLine
from unchoir.engine.guides.guide import Span
from unchoir.engine.guides.writers.text import WORD_JOINER, format_clock_time

MIN_UNTIMED_SECONDS = 1.0
"""A shorter line without word times, such as an echo between two lines, shares the previous cue."""

_MARKUP_START = re.compile(r"<(?=.*>)|\\(?=[Nnh{}])|&(?=#?\w+;)|--(?=>)", re.DOTALL)
_CLOSED_BRACES = re.compile(r"\{.*\}", re.DOTALL)
_FULL_WIDTH_BRACES = str.maketrans("{}", "｛｝")


def format_srt(lines: Sequence[DisplayLine]) -> str:
    """Return the SRT file of `lines`."""
    cues: list[tuple[Span, str]] = []
    for line in lines:
        span, text = line.span, line.text
        is_brief = not line.has_word_times and span.end - span.start < MIN_UNTIMED_SECONDS
        if cues and is_brief:
            previous_span, previous_text = cues.pop()
            span, text = (
                Span(previous_span.start, max(span.end, previous_span.end)),
                f"{previous_text}\n{text}",
            )
        cues.append((span, text))
    return "".join(
        f"{number}\n{_format_timestamp(start)} --> {_format_timestamp(end)}\n{_escape_text(text)}\n\n"
        for number, ((start, end), text) in enumerate(cues, 1)
    )


def _escape_text(text: str) -> str:
    """SRT has no escapes. FFmpeg converts it to ASS unchanged, where a pair of braces hides its content."""
    text = _CLOSED_BRACES.sub(lambda match: match[0].translate(_FULL_WIDTH_BRACES), text)
    return _MARKUP_START.sub(rf"\g<0>{WORD_JOINER}", text)


def _format_timestamp(seconds: float) -> str:
    return format_clock_time(seconds, 2, ",", 3)
