"""The table of guide formats, and detection by content. Parsers are imported when they are first used.

To add a format, write a module with `count_matches(document)` and `read_parts(document)`, and add its row.
"""

import re
from dataclasses import dataclass
from enum import IntEnum, auto
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol, cast

from unchoir.engine.guides.formats.errors import FormatError, quote_text

if TYPE_CHECKING:
    from unchoir.engine.guides.formats.document import Document
    from unchoir.engine.guides.guide import Guide

_ASS_HEADER = re.compile(r"\s*+\[Script Info\]", re.IGNORECASE)


class Parser(Protocol):
    def count_matches(self, document: Document) -> int:
        """Return how many signatures or lines of `document` identify the format, or 0 if none does."""

    def read_parts(self, document: Document) -> list[Guide]:
        """Return a guide for each part in `document`."""


class Unsupported:
    """The `Parser` for formats that are detected only to tell the user how to convert them."""

    @staticmethod
    def count_matches(document: Document) -> int:
        is_formatted = re.match(r"\s*+(?:\{\\rtf|<html\b)", document.text, re.IGNORECASE)
        return int(document.xml_tag is not None or bool(is_formatted or _ASS_HEADER.match(document.text)))

    @staticmethod
    def read_parts(document: Document) -> list[Guide]:
        if document.xml_tag is not None:
            raise FormatError(f"is XML with the root {quote_text(document.xml_tag)}; export it as MusicXML")
        if _ASS_HEADER.match(document.text):
            raise FormatError("is an ASS subtitle file, which is not read; use LRC or SRT")
        raise FormatError("is a formatted document; save it as plain text")


class Pdf:
    """The `Parser` that refuses a PDF file, which may not decode as text."""

    @staticmethod
    def count_matches(document: Document) -> int:
        return int(document.data.startswith(b"%PDF"))

    @staticmethod
    def read_parts(document: Document) -> list[Guide]:
        raise FormatError(
            "is a PDF; use plain text for lyrics, and MusicXML or MIDI for a score (--part needs no score)"
        )


class Signature(IntEnum):
    """What identifies a format, from the most specific to the least."""

    MAGIC_BYTES = auto()
    HEADER = auto()
    UNSUPPORTED_HEADER = auto()
    LINE_SYNTAX = auto()
    COLUMN_NAMES = auto()
    TIME_COLUMN = auto()
    NONE = auto()


@dataclass(frozen=True)
class Format:
    parser_name: str
    """A module of this package, or `module:object`, that implements `Parser`."""
    signature: Signature
    suffixes: tuple[str, ...] = ()
    """Extensions for file pickers and `song.lead.*` sidecars, in lower case."""
    is_sidecar: bool = False
    """The first suffix always means lyrics, so `song.<suffix>` is a sidecar too."""

    def load_parser(self) -> Parser:
        """Import and return the parser that `parser_name` names."""
        return cast("Parser", resolve_name(f"{__package__}.{self.parser_name}"))


FORMATS = (
    Format("textgrid", Signature.HEADER, (".textgrid",), is_sidecar=True),
    Format("labels", Signature.TIME_COLUMN, (".lab",), is_sidecar=True),
    Format("lrc", Signature.LINE_SYNTAX, (".lrc", ".elrc"), is_sidecar=True),
    Format("ttml", Signature.HEADER, (".ttml",)),
    Format("subtitles", Signature.LINE_SYNTAX, (".vtt", ".srt")),
    Format("csv_table", Signature.COLUMN_NAMES, (".csv", ".tsv")),
    Format("plain", Signature.NONE, (".txt",)),
    Format("ultrastar", Signature.LINE_SYNTAX),
    Format("score_parsers:MusicXml", Signature.HEADER, (".musicxml", ".xml")),
    Format("score_parsers:CompressedMusicXml", Signature.MAGIC_BYTES, (".mxl",)),
    Format("score_parsers:Midi", Signature.MAGIC_BYTES, (".kar", ".mid", ".midi", ".vsq")),
    Format("vocaloid", Signature.LINE_SYNTAX, (".ust",)),
    Format("table:Pdf", Signature.MAGIC_BYTES),
    Format("table:Unsupported", Signature.UNSUPPORTED_HEADER),
)
"""The order is the precedence of sidecars: finest timing first. Detection does not depend on it."""


def parse_document(document: Document) -> list[Guide]:
    """Parse `document` in the format with the most specific signature, then the most matches."""
    for signature in Signature:
        parsers = {row.parser_name: row.load_parser() for row in FORMATS if row.signature is signature}
        match_count, name = max((parser.count_matches(document), name) for name, parser in parsers.items())
        if match_count:
            return parsers[name].read_parts(document)
    raise FormatError("has no times in a known format; if it is plain lyrics, name it .txt")
