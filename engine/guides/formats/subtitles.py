"""Parses SRT and WebVTT, whose syntaxes are nearly the same."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from unchoir.engine.guides.formats.cues import Cue, build_guide, make_cue, make_word_timed_cue
from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import MAX_ENTRIES, FormatError, check_count, quote_text
from unchoir.engine.guides.formats.timestamps import parse_time
from unchoir.engine.guides.guide import Guide

_TIMING = re.compile(r"\s*(-?\d\S*?)\s*(?:--?>|→)\s*(\S*)")
_BARE_TIMING = re.compile(r"\s*\d+:\d\d:\d\d[.,]\d+\s")
_WORD_TIMESTAMP = re.compile(r"<(\d+:[\d:.,]+)>")
_MARKUP = re.compile(r"<rt>[^<]*|</?[A-Za-z][^<>]*>|\{\\[^{}]*\}|\{[A-Za-z]:[^{}]*\}|&#\d{9,};?")
_SPEAKER_MARK = re.compile(r"^\s*(?:[-–—]|>>|&gt;&gt;) ")
_SINGING_MARK = re.compile(r"^\s*#+(?!\d)|(?<![A-G#])#+\s*$")
_HIGHLIGHT = re.compile(r"<(?:u|b|font)\b")
_MAX_TRANSITION_SECONDS = 0.05
_MAX_ROLLING_LINES = 4


class _Caption(NamedTuple):
    start: float
    end: float
    lines: list[str]
    """The non-empty lines, with their markup."""
    line_number: int


def count_matches(document: Document) -> int:
    """Return how many of `document.first_lines` are cue timings."""
    return sum(_is_timing(line) for _, line in document.first_lines)


def _is_timing(line: str) -> bool:
    timing = _TIMING.match(line)
    return timing is not None and ":" in timing[1]


def read_parts(document: Document) -> list[Guide]:
    """Return the one guide of the subtitle file `document`."""
    lines = document.lines
    check_count(_WORD_TIMESTAMP.subn("", document.text, count=MAX_ENTRIES + 1)[1], "timestamps")
    timing_indices = [index for index, (_, line) in enumerate(lines) if _is_timing(line)]
    check_count(len(timing_indices), "lyrics")
    for line_number, line in lines:
        if ("-->" in line or _BARE_TIMING.match(line)) and not _is_timing(line) and re.search(r"\d:\d", line):
            message = f"{quote_text(line.strip())} is not like 00:01:23,450 --> 00:01:25,000"
            raise FormatError(message, line_number)
    captions = []
    for index, next_index in zip(timing_indices, [*timing_indices[1:], len(lines)], strict=True):
        line_number, line = lines[index]
        timing = _TIMING.match(line)
        assert timing
        start, end = (parse_time(text, line_number) for text in timing.groups())
        if make_cue(start, end, "", line_number).end is None:
            continue  # a cue with no duration is never displayed, and is a comment
        body = [text for _, text in lines[index + 1 : next_index]]
        payload = _extract_payload(body, is_last=next_index == len(lines))
        captions.append(_Caption(start, end, [text for text in payload if text.strip()], line_number))
    captions.sort(key=lambda caption: caption.start)
    return [
        build_guide(map(_convert_caption, _merge_highlights(_unroll_captions(captions))), daw_markers=False)
    ]


def _convert_caption(caption: _Caption) -> Cue:
    lines = [re.sub(r"\\[nh]", " ", _MARKUP.sub("", line)).replace(r"\N", "\n") for line in caption.lines]
    lines = [_SINGING_MARK.sub("", _SPEAKER_MARK.sub("", line)) for line in lines]
    fields = _WORD_TIMESTAMP.split("\n".join(lines))
    timestamps = [parse_time(timestamp, caption.line_number) for timestamp in fields[1::2]]
    texts = [html.unescape(text) for text in fields[::2]]
    return make_word_timed_cue(caption.start, caption.end, texts, timestamps)


def _strip_markup(lines: Sequence[str]) -> list[str]:
    return [" ".join(_WORD_TIMESTAMP.sub("", _MARKUP.sub("", line)).split()) for line in lines]


def _count_repeated_lines(previous: _Caption, caption: _Caption) -> int:
    """Return how many first lines of `caption` only show the last lines of `previous` again."""
    if caption.start - previous.end > _MAX_TRANSITION_SECONDS:
        return 0
    old_lines, new_lines = _strip_markup(previous.lines), _strip_markup(caption.lines)
    # A caption that stays on screen adds a line, unless it only loses its word timestamps.
    has_timestamps = [any(map(_WORD_TIMESTAMP.search, item.lines)) for item in (previous, caption)]
    may_add_nothing = _is_transition(caption) or has_timestamps == [True, False]
    max_count = min(len(new_lines) - (not may_add_nothing), _MAX_ROLLING_LINES)
    return next((count for count in range(max_count, 0, -1) if old_lines[-count:] == new_lines[:count]), 0)


def _is_transition(caption: _Caption) -> bool:
    return caption.end - caption.start <= _MAX_TRANSITION_SECONDS


def _unroll_captions(captions: list[_Caption]) -> list[_Caption]:
    """If `captions` scroll, as automatic and live captions do, keep each line only where it is new."""
    pairs = list(pairwise(captions))
    counts = [_count_repeated_lines(*pair) for pair in pairs]
    scrolled = [
        caption
        for (previous, caption), count in zip(pairs, counts, strict=True)
        if count and (caption.lines != previous.lines or _is_transition(caption))
    ]
    if not any(map(_is_transition, scrolled)) and len(scrolled) <= max(1, len(pairs) / 2):
        return captions
    return [
        caption._replace(lines=caption.lines[count:])
        for caption, count in zip(captions, [0, *counts], strict=True)
        if count < len(caption.lines)
    ]


def _merge_highlights(captions: list[_Caption]) -> list[_Caption]:
    """Merge consecutive captions that show one line, each with a later word highlighted."""
    merged: list[_Caption] = []
    last_position = -1
    for caption in captions:
        highlight = _HIGHLIGHT.search(" ".join(caption.lines))
        position = highlight.start() if highlight else -1
        advances = position > last_position or position < 0 <= last_position
        if (
            advances
            and merged
            and caption.start - merged[-1].end <= _MAX_TRANSITION_SECONDS
            and _strip_markup(caption.lines) == _strip_markup(merged[-1].lines)
        ):
            merged[-1] = merged[-1]._replace(end=caption.end)
            position = max(position, last_position)
        else:
            merged.append(caption)
        last_position = position
    return merged


def _extract_payload(body: list[str], is_last: bool) -> Iterator[str]:
    """Yield the cue's text from `body`, the lines between its timing and the next."""
    text_indices = [index for index, line in enumerate(body) if line.strip()]
    if text_indices and not is_last:
        last_index = text_indices[-1]
        is_identifier = last_index == len(body) - 1 and last_index > 0 and not body[last_index - 1].strip()
        is_number = body[last_index].strip().isdigit() and last_index > 0
        if is_identifier or is_number:
            body = body[:last_index]  # the next cue's number or identifier
    after_blank = False
    for line in body:
        if after_blank and re.match(r"(NOTE|STYLE|REGION)\b", line):
            return
        after_blank = not line.strip()
        yield line
