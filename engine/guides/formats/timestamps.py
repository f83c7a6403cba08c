"""Parses numbers and times in the notations that people and programs use."""

import re
import unicodedata

from unchoir.engine.guides.formats.errors import MAX_SECONDS, FormatError, quote_text

_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,3})?")
_CLOCK_TIME = re.compile(r"(-?)(?:(\d{1,4}):)?(\d{1,5}):(\d\d?(?:[.,]\d+)?)")
_UNSUPPORTED_TIMES = {
    r"-?\d+[.,:]\d{1,2}[.,]\d+": "is in bars and beats, and the file has no tempo",
    r"\d+:\d\d:\d\d[:;]\d+": "is a timecode, and the file has no frame rate",
}


def _normalize_digits(text: str) -> str:
    """Convert the full-width digits of Japanese keyboards and the Unicode minus in `text` to ASCII."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-").strip()


def try_parse_number(text: str) -> float | None:
    """Return the number `text`, which may have a decimal point or comma, or None if it is not one."""
    text = _normalize_digits(text)
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    return number if abs(number) < 1e15 else None


def try_parse_time(text: str) -> float | None:
    """Return the seconds in `text`, such as `83.5`, `1:23.5` or `0:01:23.5`, or None."""
    text = _normalize_digits(text)
    if ":" not in text:
        return try_parse_number(text)
    if not (clock := _CLOCK_TIME.fullmatch(text)):
        return None
    sign, hours, minutes, seconds = clock.groups("0")
    total_seconds = int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
    return -total_seconds if sign else total_seconds


def parse_time(text: str, line_number: int | None, units_per_second: float = 1.0) -> float:
    """Return the time `text` divided by `units_per_second`, or raise FormatError for `line_number`."""
    text = text.strip()
    time = try_parse_time(text)
    if time is None:
        for pattern, cause in _UNSUPPORTED_TIMES.items():
            if re.fullmatch(pattern, text):
                raise FormatError(f"{quote_text(text)} {cause}; export the times in seconds", line_number)
        raise FormatError(f"{quote_text(text)} is not a time" if text else "has no time", line_number)
    time /= units_per_second
    if abs(time) > MAX_SECONDS:
        cause = "is past the limit of 24 hours; if it counts samples, export the times in seconds"
        raise FormatError(f"{quote_text(text)} {cause}", line_number)
    return time
