"""The exception that parsers raise, and the limits on their input."""

from unchoir.engine.errors import UnchoirError

MAX_BYTES = 32 << 20
"""Limit for a file, and for the score inside a compressed one."""
MAX_TEXT_CHARACTERS = 8_000_000
"""Limit for a line-based file, and for the lyrics in an XML file or a TextGrid."""
MAX_LINE_CHARACTERS = 10_000
MAX_LINES = 500_000
MAX_XML_NODES = 1_000_000
"""Limit for the elements and attributes of an XML file."""
MAX_ENTRIES = 200_000
"""Limit for the lyrics or notes in a file, with repeats expanded."""
MAX_PARTS = 256
MAX_SECONDS = 24 * 3600.0


class FormatError(UnchoirError):
    """A guide file is invalid. The caller that opened the file prefixes its path."""

    def __init__(self, cause: str, line_number: int | None = None) -> None:
        super().__init__(cause if line_number is None else f"line {line_number}: {cause}")


def check_count(count: int, item_name: str, limit: int = MAX_ENTRIES) -> None:
    """Raise FormatError if `count`, a number of `item_name`, exceeds `limit`."""
    if count > limit:
        raise FormatError(f"exceeds the limit of {limit:,} {item_name}")


def quote_text(text: str) -> str:
    """Return `text` truncated, escaped and quoted, for a one-line message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
