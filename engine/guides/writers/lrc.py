"""Writes enhanced LRC: a timestamp before each line, and before and after its words."""

import re
from collections.abc import Sequence
from itertools import pairwise

from unchoir.engine.guides.display.lines import DisplayLine
from unchoir.engine.guides.writers.text import WORD_JOINER

_TAG_START = re.compile(r"\[|<(?= ?-?\d+:)")


def format_lrc(lines: Sequence[DisplayLine]) -> str:
    """Return the LRC file of `lines`."""
    rows = []
    for line, next_line in zip(lines, [*lines[1:], None], strict=False):
        start, end = line.span
        rows.append(f"[{_format_timestamp(start)}]{_format_words(line)}")
        has_end = _is_before(start, end) and (not next_line or _is_before(end, next_line.span.start))
        if has_end and not line.has_word_times:
            rows.append(f"[{_format_timestamp(end)}]")
    return "".join(row + "\n" for row in rows)


def _format_words(line: DisplayLine) -> str:
    """Return `line` with word timestamps. Untimed text has none, and follows the previous word."""
    texts = [_TAG_START.sub(rf"\g<0>{WORD_JOINER}", fragment.text) for fragment in line.fragments]
    spans = {index: fragment.span for index, fragment in enumerate(line.fragments) if fragment.span}
    for index, next_index in pairwise([*spans, len(texts)]):
        (start, end), next_span = spans[index], spans.get(next_index)
        texts[index] = f"<{_format_timestamp(start)}>{texts[index]}"
        if _is_before(start, end) and (not next_span or _is_before(end, next_span.start)):
            texts[next_index - 1] += f"<{_format_timestamp(end)}>"
    return "".join(texts)


def _is_before(time: float, other_time: float) -> bool:
    return round(time * 1000) < round(other_time * 1000)


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes:02}:{milliseconds / 1000:06.3f}"
