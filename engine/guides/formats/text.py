"""Decodes bytes to text, and parses text into lines or XML."""

import codecs
import re
import unicodedata
from itertools import islice
from xml.etree import ElementTree
from xml.parsers.expat import errors as xml_errors

from charset_normalizer import from_bytes

from unchoir.engine.errors import UsageError
from unchoir.engine.guides.formats.errors import (
    MAX_LINE_CHARACTERS,
    MAX_LINES,
    MAX_TEXT_CHARACTERS,
    MAX_XML_NODES,
    FormatError,
    check_count,
    quote_text,
)

_CANDIDATE_ENCODINGS = [
    *("utf_8", "utf_16", "utf_32", "cp932", "gb18030", "cp949", "cp950"),
    *("cp1252", "cp1251", "koi8_r", "cp1253", "cp1255", "cp1256"),
]
"""Only one Latin code page: with cp1250 as a candidate, French and Spanish lyrics are decoded as cp1250."""
_NON_ASCII_TAIL = re.compile(rb"[\x80-\xff][^\r\n<>=]{0,200}+[0-9?-\xff]*+")
"""Ends at a space or a punctuation mark, which is never part of a multibyte character."""
_KANA_LEAD_BYTE = re.compile(rb"[\x82\x83]")
_WIDE_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_MAX_SAMPLE_SEGMENTS = 1000
_ENCODING_HEADER = re.compile(
    rb"(?:^|[\r\n])[ \t]*#[ \t]*ENCODING[ \t]*:[ \t]*(UTF-?8|(?:CP|WINDOWS)-?125[0-8])\b", re.IGNORECASE
)
_MAX_HEADER_BYTES = 1 << 16
_INVISIBLE = re.compile(
    r"[\x1b\ufeff\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069]"
    r"(?:(?<=\x1b)(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\([0B]))?"
)

type Line = tuple[int, str]
"""A line's number, from 1, and its text."""


def get_declared_encoding(data: bytes) -> str | None:
    """Return the codec that UltraStar's `#ENCODING` names, or None if it is absent, `Auto` or unknown.

    A code page is also ignored when `data` is valid UTF-8: editors convert files and keep the header.
    """
    header = _ENCODING_HEADER.search(data, 0, _MAX_HEADER_BYTES)
    if header is None:
        return None
    if header[1].upper().startswith(b"UTF") or "\ufffd" not in data.decode("utf-8", "replace"):
        return "utf-8-sig"
    return f"cp{header[1][-4:].decode()}"


def detect_encoding(data: bytes) -> str:
    """Return the name of the codec that `data` is most likely in."""
    sample = _sample_text(data)
    # Lyrics score as noise (timestamps, note symbols, repeated accents), so `threshold` rejects no candidate
    # and UTF-8 ranks first. A declaration is ignored, because it stays when a file is converted.
    matches = from_bytes(
        sample, cp_isolation=_CANDIDATE_ENCODINGS, threshold=100.0, preemptive_behaviour=False
    )
    if not matches:
        raise FormatError("is not in a known text encoding; specify its --encoding")
    # Candidates tie on a few accented letters, and the library then ranks them alphabetically.
    preferred = "cp932" if _KANA_LEAD_BYTE.search(sample) else "cp1252"
    ranks = {
        encoding: (encoding != "utf_8", match.chaos, -match.coherence, encoding != preferred, index)
        for index, match in enumerate(matches)
        for encoding in match.could_be_from_charset
    }
    return min(ranks, key=ranks.__getitem__)


def _sample_text(data: bytes) -> bytes:
    """Return the lines and XML texts of `data` that are not ASCII. A score's markup would outweigh them."""
    if data.startswith(_WIDE_BYTE_ORDER_MARKS):
        return data
    return b"\n".join(
        re.split(rb"[\r\n<>=]", data[max(tail.start() - 200, 0) : tail.start()])[-1] + tail[0]
        for tail in islice(_NON_ASCII_TAIL.finditer(data), _MAX_SAMPLE_SEGMENTS)
    )


def decode_text(data: bytes, encoding: str | None) -> str:
    """Return `data` as text with no byte-order mark. If `encoding` is None, detect it."""
    encoding = encoding or detect_encoding(data)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise UsageError(f"--encoding: {quote_text(encoding)} is not a known text encoding") from None
    except UnicodeError:
        raise FormatError(f"is not in the encoding {encoding}") from None


def strip_invisible(text: str) -> str:
    """Remove terminal escape sequences, byte-order marks, zero-width spaces and direction marks."""
    return _INVISIBLE.sub("", text)


def split_lines(text: str) -> list[Line]:
    """Return the lines of `text` with their numbers. Raise FormatError past the size limits."""
    check_count(len(text), "characters", MAX_TEXT_CHARACTERS)
    check_count(max(text.count("\n"), text.count("\r")), "lines", MAX_LINES)
    lines = list(enumerate(re.split(r"\r{0,2}\n|\r", text.rstrip("\x1a")), 1))
    for line_number, line in lines:
        if len(line) > MAX_LINE_CHARACTERS:
            raise FormatError(f"is longer than the limit of {MAX_LINE_CHARACTERS:,} characters", line_number)
    return lines


def normalize_text(text: str) -> str:
    """Return `text` as one printable line in NFC, the form that pronunciation dictionaries use."""
    words = " ".join(unicodedata.normalize("NFC", strip_invisible(text)).split())
    return words if words.isprintable() else "".join(filter(str.isprintable, words)).strip()


def strip_namespace(name: str) -> str:
    """Return the XML tag or attribute `name` without its `{namespace}`."""
    return name.rpartition("}")[2]


def parse_xml(text: str) -> ElementTree.Element:
    """Return the root of `text`. Nothing is fetched, and entities are rejected, so nothing expands."""
    if "<!ENTITY" in text:
        raise FormatError("declares XML entities, which are not accepted")
    node_count = text.count("<") - text.count("</") + text.count("=")
    check_count(node_count, "XML elements and attributes", MAX_XML_NODES)
    try:
        # The parser rejects a declaration after any other text, even a blank line.
        return ElementTree.fromstring(re.sub(r"<\?xml\s[^>]{0,200}>", "", text, count=1))
    except ElementTree.ParseError as error:
        raise FormatError(f"malformed XML: {xml_errors.messages[error.code]}", error.position[0]) from None
