"""`table.Parser` for MIDI and MusicXML, whose modules are imported only on a match."""

from unchoir.engine.guides.formats import table
from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import FormatError
from unchoir.engine.guides.guide import Guide

_MIDI_SUFFIXES = (".mid", ".midi", ".kar", ".rmi", ".vsq")
_ZIP_SIGNATURE = b"PK\3\4"


def _has_midi_header(data: bytes) -> bool:
    return b"MThd" in data[:132] and b"\0" in data


class Midi:
    @staticmethod
    def count_matches(document: Document) -> int:
        return _has_midi_header(document.data) + (document.suffix in _MIDI_SUFFIXES)

    @staticmethod
    def read_parts(document: Document) -> list[Guide]:
        if not _has_midi_header(document.data):
            raise FormatError("is not a MIDI file")
        from unchoir.engine.guides.formats import midi

        return midi.read_midi(document.data, document.suffix, document.requested_encoding)


class MusicXml:
    @staticmethod
    def count_matches(document: Document) -> int:
        return int(document.xml_tag in ("score-partwise", "score-timewise"))

    @staticmethod
    def read_parts(document: Document) -> list[Guide]:
        from unchoir.engine.guides.formats.musicxml import score

        assert document.xml_root is not None
        return score.read_score(document.xml_root)


class CompressedMusicXml:
    @staticmethod
    def count_matches(document: Document) -> int:
        return int(document.data.startswith(_ZIP_SIGNATURE))

    @staticmethod
    def read_parts(document: Document) -> list[Guide]:
        from unchoir.engine.guides.formats.musicxml.archive import extract_score

        entry = Document(extract_score(document.data), ".musicxml")
        if entry.data.startswith(_ZIP_SIGNATURE):
            raise FormatError("contains another zip file where the MusicXML score should be")
        return table.parse_document(entry)
