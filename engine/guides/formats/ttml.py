"""Parses TTML (Timed Text Markup Language), timed by line or by word."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from xml.etree.ElementTree import Element

from unchoir.engine.guides.formats.cues import Cue, build_guide, make_cue
from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import (
    MAX_LINE_CHARACTERS,
    MAX_TEXT_CHARACTERS,
    FormatError,
    check_count,
    quote_text,
)
from unchoir.engine.guides.formats.syllables import Token
from unchoir.engine.guides.formats.text import strip_namespace
from unchoir.engine.guides.formats.timestamps import parse_time, try_parse_number
from unchoir.engine.guides.guide import Guide

_FRAME_TIME = re.compile(r"(\d+:\d\d:\d\d):(\d{1,9})(?:\.(\d{1,9}))?")
_NON_LEAD_ROLES = frozenset(("x-bg", "x-translation", "x-roman", "description", "sound", "title", "source"))
_RUBY_ANNOTATIONS = ("text", "textContainer", "delimiter")
_CLOCK_UNITS_PER_SECOND = {"ms": 1000.0, "s": 1.0, "": 1.0, "m": 1 / 60, "h": 1 / 3600}
_MAX_DEPTH = 32
_MAX_LEAD_IN_SECONDS = 1.0
"""How far an absolute child time may precede its parent's start."""


class _Rates(NamedTuple):
    """Units per second."""

    frame_rate: float
    subframe_rate: float
    tick_rate: float


def count_matches(document: Document) -> int:
    """Return 1 if the root element of `document` is `tt`, else 0."""
    return int(document.xml_tag == "tt")


def read_parts(document: Document) -> list[Guide]:
    """Return the one guide of the TTML `document`."""
    root = document.xml_root
    assert root is not None
    check_count(sum(1 for _ in root.iter()), "elements")
    check_count(sum(map(len, root.itertext())), "characters", MAX_TEXT_CHARACTERS)
    rates = _read_rates(root)
    cues = [
        line
        for body in root.iterfind("{*}body")
        for line in _read_lines(body, _read_interval(body, rates), rates, depth=0)
    ]
    return [build_guide(cues, daw_markers=False)]


def _get_attribute(element: Element, name: str) -> str:
    """Return the attribute `name` of `element` in any namespace, or an empty string."""
    return next((value for key, value in element.items() if strip_namespace(key) == name), "")


def _read_rates(root: Element) -> _Rates:
    def parse_rate(name: str, default: float) -> float:
        value = _get_attribute(root, name)
        numbers = [try_parse_number(text) or 0.0 for text in value.split(maxsplit=2)]
        if len(numbers) > 2 or any(number < 1 for number in numbers):
            raise FormatError(f"ttp:{name} is {quote_text(value)}, not a positive number")
        return numbers[0] / [*numbers, 1.0][1] if numbers else default

    frame_rate = parse_rate("frameRate", 30.0) * parse_rate("frameRateMultiplier", 1.0)
    subframe_rate = frame_rate * parse_rate("subFrameRate", 1.0)
    tick_rate = parse_rate("tickRate", subframe_rate if _get_attribute(root, "frameRate") else 1.0)
    return _Rates(frame_rate, subframe_rate, tick_rate)


def _parse_time_expression(text: str | None, rates: _Rates) -> float | None:
    if text is None:
        return None
    text = text.strip()
    if time := _FRAME_TIME.fullmatch(text):
        frame_seconds = int(time[2]) / rates.frame_rate
        return parse_time(time[1], None) + frame_seconds + int(time[3] or 0) / rates.subframe_rate
    number = text.rstrip("mshft")
    units = _CLOCK_UNITS_PER_SECOND | {"f": rates.frame_rate, "t": rates.tick_rate}
    unit = text[len(number) :]
    return parse_time(number if unit in units else text, None, units.get(unit, 1.0))


def _read_interval(element: Element, rates: _Rates) -> Cue | None:
    """Return the times of `element` as written, or None if it has none."""
    start, end, duration = (
        _parse_time_expression(element.get(key), rates) for key in ("begin", "end", "dur")
    )
    if start is None and end is None:
        return None
    start = start or 0.0
    return make_cue(start, start + duration if end is None and duration else end, "")


def _read_children(element: Element, interval: Cue | None, rates: _Rates) -> list[Cue | None]:
    """Return the absolute times of each child of `element`, or None for a child that has none.

    The standard counts from the start of `interval`, but lyric services write absolute times. The times are
    relative if a child would otherwise start before its parent.
    """
    children = [_read_interval(child, rates) if _is_lead(child) else None for child in element]
    origin = interval.start if interval else 0.0
    if all(
        child is None or child.start >= origin - min(_MAX_LEAD_IN_SECONDS, origin / 2) for child in children
    ):
        return children
    return [child and Cue(child.start + origin, child.end and child.end + origin, "") for child in children]


def _is_lead(element: Element) -> bool:
    return (
        strip_namespace(element.tag) in ("div", "p", "span", "br")
        and _NON_LEAD_ROLES.isdisjoint(_get_attribute(element, "role").split())
        and _get_attribute(element, "ruby") not in _RUBY_ANNOTATIONS
    )


def _read_lines(element: Element, interval: Cue | None, rates: _Rates, depth: int) -> Iterator[Cue]:
    check_count(depth, "levels of nesting", _MAX_DEPTH)
    children = _read_children(element, interval, rates)
    if strip_namespace(element.tag) != "p":
        for child, child_interval in zip(element, children, strict=True):
            if _is_lead(child):
                yield from _read_lines(child, child_interval or interval, rates, depth + 1)
        return
    text = _get_text(element, depth)
    check_count(len(text), "characters in a lyric", MAX_LINE_CHARACTERS)
    words: list[Token] = []
    untimed_text = element.text or ""
    for child, time in zip(element, children, strict=True):
        if time:
            words.append(Token(time.start, time.end, _get_text(child, depth + 1)))
        gap = ("" if time else _get_text(child, depth + 1)) + _collapse_spaces(child.tail)
        if words:
            words[-1] = words[-1]._replace(text=re.sub(" +", " ", words[-1].text + gap))
        else:
            untimed_text += gap
    if line := interval or next(filter(None, children), None):
        yield replace(line, text=text, words=() if untimed_text.strip() else words)


def _get_text(element: Element, depth: int) -> str:
    """Return the lead's text inside `element`, with a line break for each `br`."""
    check_count(depth, "levels of nesting", _MAX_DEPTH)
    if not _is_lead(element):
        return ""
    texts = [_get_text(child, depth + 1) + _collapse_spaces(child.tail) for child in element]
    text = re.sub(" +", " ", _collapse_spaces(element.text) + "".join(texts))
    return "\n" if strip_namespace(element.tag) == "br" else text


def _collapse_spaces(text: str | None) -> str:
    """Return `text` with one space for each run of XML whitespace, which is only indentation."""
    return re.sub(r"[ \t\r\n]+", " ", text or "")
