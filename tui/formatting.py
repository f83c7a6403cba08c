"""Formatting and parsing of times, pans, notes and untrusted text."""

import re

from rich.cells import cell_len, set_cell_size

from unchoir.engine.errors import UsageError
from unchoir.engine.jobs.option_types import parse_number, parse_seconds

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def sanitize_text(text: object) -> str:
    """Replace control characters in `text`, so that a file name or lyric cannot send escape codes."""
    return _UNPRINTABLE.sub("\ufffd", str(text))


def fit_text(text: str, width: int) -> str:
    """Pad or truncate `text` to exactly `width` cells."""
    text = sanitize_text(text)
    if width <= 0:
        return ""
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def format_time(seconds: float, decimals: int = 0) -> str:
    """Format `seconds` as minutes:seconds, with `decimals` decimal digits."""
    minutes, remainder = divmod(round(max(seconds, 0), decimals), 60)
    return f"{minutes:.0f}:{remainder:0{3 + decimals if decimals else 2}.{decimals}f}"


def parse_time(text: str) -> float:
    """Parse `text` as [[hours:]minutes:]seconds, and return seconds."""
    try:
        return parse_seconds(text)
    except ValueError:
        raise UsageError(f"expected a time such as 83.5 or 1:23.5, got {text!r}") from None


def format_pan(pan: float) -> str:
    """Format `pan`, from -100 to 100, as 30L, C or 30R."""
    return f"{abs(pan):.0f}{'L' if pan < 0 else 'R'}" if round(pan) else "C"


def parse_pan(text: str) -> float:
    """Parse `text` as C, a signed number, or a number with L or R before or after it."""
    normalized = text.strip().upper()
    try:
        if re.fullmatch(r"[LR] ?[\d.,]*|[\d.,]+ ?[LR]", normalized):
            return parse_number(normalized.strip("LR ") or 100) * (-1 if "L" in normalized else 1)
        return 0 if normalized == "C" else parse_number(normalized)
    except ValueError:
        raise UsageError(f"expected a pan such as -30, 30L or C, got {text!r}") from None


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
