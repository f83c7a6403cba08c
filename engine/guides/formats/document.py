"""A guide file's content, converted on demand to the representation that a parser needs."""

import codecs
import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from xml.etree.ElementTree import Element

from unchoir.engine.guides.formats.errors import FormatError
from unchoir.engine.guides.formats.text import (
    Line,
    decode_text,
    detect_encoding,
    get_declared_encoding,
    parse_xml,
    split_lines,
    strip_invisible,
    strip_namespace,
)

_NOT_TEXT = re.compile(r"[\x00-\x08\ud800-\udfff]")
_XML_START = re.compile(r"\s*+<(\?xml|!DOCTYPE|!--|score-|(\w+:)?tt[\s>])")
_DETECTION_LINE_COUNT = 2000


@dataclass
class Document:
    data: bytes
    suffix: str
    """The file's extension, in lower case."""
    requested_encoding: str | None = None
    used_encoding: str | None = field(default=None, init=False)
    """The codec that decoded `text`, or None if `text` has not been read."""

    @cached_property
    def text(self) -> str:
        encoding = self.requested_encoding or get_declared_encoding(self.data) or detect_encoding(self.data)
        text = strip_invisible(decode_text(self.data, encoding))
        if _NOT_TEXT.search(text):
            raise FormatError("is not text, MIDI or a zipped score; if it is text, specify its --encoding")
        self.used_encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        return text

    @cached_property
    def lines(self) -> list[Line]:
        return split_lines(self.text)

    @cached_property
    def first_lines(self) -> list[Line]:
        """The non-empty lines that format detection examines."""
        return list(islice((line for line in self.lines if line[1].strip()), _DETECTION_LINE_COUNT))

    @cached_property
    def xml_root(self) -> Element | None:
        """The root element, or None if `text` is not XML."""
        return parse_xml(self.text) if _XML_START.match(self.text) else None

    @property
    def xml_tag(self) -> str | None:
        """The name of `xml_root`, without its namespace."""
        return None if self.xml_root is None else strip_namespace(self.xml_root.tag)
