"""Compressed MusicXML: a zip file whose container entry names the score."""

import io
import zipfile
import zlib

from unchoir.engine.guides.formats.errors import MAX_BYTES, MAX_XML_NODES, FormatError, check_count
from unchoir.engine.guides.formats.text import decode_text, parse_xml

_CONTAINER = "META-INF/container.xml"


def extract_score(data: bytes) -> bytes:
    """Return the score in the zip file `data`."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = archive.namelist()
            score_names = [
                name for name in names if name.lower().endswith((".xml", ".musicxml")) and "/" not in name
            ]
            if _CONTAINER in names:
                container = parse_xml(decode_text(_read_entry(archive, _CONTAINER), None))
                root_paths = [entry.get("full-path", "") for entry in container.iterfind(".//{*}rootfile")]
                score_names = [name for name in root_paths[:1] if name in names] or score_names
            if not score_names:
                raise FormatError("is a zip file with no MusicXML score in it")
            return _read_entry(archive, score_names[0])
    except zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError:
        raise FormatError("is a corrupt or encrypted zip file") from None


def _read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    # Only these two methods are read in bounded steps, and they are all that the format allows.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FormatError("is compressed by a method that MusicXML does not use")
    with archive.open(name) as entry:
        data = entry.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise FormatError(f"unzips to more than the limit of {MAX_BYTES >> 20} MB")
    # An element has at most two tags. `parse_xml` applies the exact limit, but after the slow decoding.
    check_count(data.count(b"<") // 2, "XML elements and attributes", MAX_XML_NODES)
    return data
