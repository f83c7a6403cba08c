"""A model file's metadata: JSON in an ONNX metadata entry, and a checksum.

The JSON is read without loading the network, which may be a gigabyte, or too new to load. A second entry ends
the file and holds the CRC-32 of all preceding bytes, since a corrupt weight would load without an error.
"""

import json
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.targets import SOLOIST

MAX_FORMAT_VERSION = 2
"""Format 2 differs from format 1 only in the graph of a pitch-first model."""
METADATA_KEY, CHECKSUM_KEY = "unchoir", "crc32"
BAND_SPLIT, PITCH_FIRST = "band-split", "pitch-first"
"""The stored values of `architecture`."""

_METADATA_FIELD = 14  # of ModelProto in onnx.proto
_KEY_FIELD, _VALUE_FIELD = 1, 2  # of StringStringEntryProto
_VARINT, _LENGTH_DELIMITED = 0, 2
_MAX_ENTRY_BYTES = _READ_BYTES = 1 << 20
_CHECKSUM_ENTRY = b"\x72\x11\x0a\x05crc32\x12\x08%08x"  # protobuf-encoded


@dataclass(frozen=True)
class ModelMetadata:
    """What every model file stores. An unknown architecture gets this type: it can be listed, but not run."""

    settings: dict[str, Any]
    """The whole JSON object, from which the `models` package rebuilds the network."""
    is_int8: bool
    stems: tuple[str, ...]
    """The last one is the input minus the others."""

    @property
    def is_optimized(self) -> bool:
        """Whether ONNX Runtime optimized the graph at export, so that loading need not."""
        return bool(self.settings.get("optimized"))


@dataclass(frozen=True)
class BandSplitMetadata(ModelMetadata):
    """A BS- or Mel-Band RoFormer: an imported checkpoint, or a lead model with that architecture."""

    sample_rate: int
    channel_count: int
    chunk_length: int
    fft_size: int
    hop_length: int
    window_length: int
    label_count: int
    """The number of phoneme labels that its FiLM layers accept; 0 without such layers."""


@dataclass(frozen=True)
class PitchFirstMetadata(ModelMetadata):
    """A lead model with a pitch tracker and a masker, such as the bundled one."""

    format_version: int
    sample_rate: int
    hop_length: int
    window_length: int
    segment_frame_count: int
    targets: tuple[str, ...]
    has_target_batches: bool
    """One call of the masker takes several targets, which share the work that is independent of them."""


def read_metadata(path: Path) -> ModelMetadata:
    """Return the metadata of the model file at `path`, without verifying its checksum."""
    try:
        with path.open("rb") as file:
            text = _read_entries(file).get(METADATA_KEY)
        if text is None:
            raise UnchoirError(f"{path}: not an unchoir model; `unchoir models import` converts checkpoints")
        settings = dict(json.loads(text))
        if settings["format"] > MAX_FORMAT_VERSION:
            raise UnchoirError(f"{path}: made by a later unchoir; upgrade to use this model")
        return _parse_metadata(settings)
    except OSError as error:
        raise UnchoirError(f"{path}: cannot read the model: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise make_corrupt_model_error(path) from error


def append_checksum(path: Path) -> None:
    """Append the checksum entry to the model file at `path`."""
    with path.open("r+b") as file:
        file.write(_compute_checksum_entry(file, path.stat().st_size))


def verify_checksum(path: Path) -> None:
    """Raise `UnchoirError` unless the model file at `path` ends with its checksum entry."""
    with path.open("rb") as file:
        if _compute_checksum_entry(file, path.stat().st_size - len(_CHECKSUM_ENTRY % 0)) != file.read():
            raise make_corrupt_model_error(path)


def make_corrupt_model_error(path: Path) -> UnchoirError:
    """Return the error for a corrupt model file at `path`."""
    return UnchoirError(f"{path}: the model file is damaged, or is not ONNX; install or import it again")


def _parse_metadata(settings: dict[str, Any]) -> ModelMetadata:
    architecture, is_int8, lead_stems = settings.get("architecture"), settings["int8"], ("lead", "backing")
    if architecture == BAND_SPLIT:
        return BandSplitMetadata(
            settings,
            is_int8,
            stems=(*settings["stems"], settings["remainder"]),
            sample_rate=settings["rate"],
            channel_count=settings["channels"],
            chunk_length=settings["chunk"],
            fft_size=settings["n_fft"],
            hop_length=settings["hop"],
            window_length=settings["window"],
            label_count=settings["labels"],
        )
    if architecture == PITCH_FIRST:
        return PitchFirstMetadata(
            settings,
            is_int8,
            lead_stems,
            format_version=settings["format"],
            has_target_batches=settings.get("target_batches", False),
            sample_rate=settings["rate"],
            hop_length=settings["hop"],
            window_length=settings["window"],
            segment_frame_count=settings["run_frames"],
            targets=tuple(settings.get("targets", [SOLOIST])),
        )
    return ModelMetadata(settings, is_int8, lead_stems)


def _compute_checksum_entry(file: BinaryIO, byte_count: int) -> bytes:
    checksum = 0
    for offset in range(0, byte_count, _READ_BYTES):
        checksum = zlib.crc32(file.read(min(_READ_BYTES, byte_count - offset)), checksum)
    return _CHECKSUM_ENTRY % checksum


def _read_entries(file: BinaryIO) -> dict[str, str]:
    entries = {}
    for field_number, offset, size in _iterate_fields(file, 0, file.seek(0, os.SEEK_END)):
        if field_number == _METADATA_FIELD and size <= _MAX_ENTRY_BYTES:
            entry = {number: file.read(length) for number, _, length in _iterate_fields(file, offset, size)}
            entries[entry[_KEY_FIELD].decode()] = entry.get(_VALUE_FIELD, b"").decode()
    return entries


def _iterate_fields(file: BinaryIO, offset: int, size: int) -> Iterator[tuple[int, int, int]]:
    """Yield (number, offset, size) of each length-delimited protobuf field, with `file` at that offset."""
    if not size:
        raise ValueError("empty message")
    end_offset = offset + size
    while offset < end_offset:
        file.seek(offset)
        field_number, wire_type = divmod(_read_varint(file), 8)
        if field_number == 0 or wire_type not in (_VARINT, _LENGTH_DELIMITED):
            raise ValueError(f"unexpected field {field_number} with wire type {wire_type}")
        value = _read_varint(file)
        offset = file.tell()
        if wire_type == _LENGTH_DELIMITED:
            if offset + value > end_offset:
                raise ValueError(f"field {field_number} is truncated")
            yield field_number, offset, value
            offset += value


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        (byte,) = file.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("varint is longer than 10 bytes")
