"""Choosing the decoder of a file from its content. libsndfile reads only what it reads exactly."""

import io
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from unchoir.engine.audio.headers import (
    DataChunk,
    find_data_chunk,
    has_metadata_after,
    read_chunks,
    read_flac_channel_mask,
)
from unchoir.engine.audio.libsndfile import SoundFile, can_read_last_frame, open_sound
from unchoir.engine.audio.segments import Segment, split_flac, split_wav
from unchoir.engine.audio.wav_header import WaveTags, read_tags

_PCM_SUBTYPES = {
    "PCM_S8": ("s8", 1),
    "PCM_U8": ("u8", 1),
    "ULAW": ("mulaw", 1),
    "ALAW": ("alaw", 1),
    "PCM_16": ("s16", 2),
    "PCM_24": ("s24", 3),
    "PCM_32": ("s32", 4),
    "FLOAT": ("f32", 4),
    "DOUBLE": ("f64", 8),
}
"""FFmpeg's raw format, without its byte order, and the bytes per sample of each libsndfile subtype."""
_FORMATS_WITH_UNREAD_LAYOUT = ("AIFF", "CAF", "W64")
_MAX_TRAILING_JUNK_BYTES = 4096


@dataclass
class Probe:
    segments: list[Segment]
    """What PyAV decodes if `sound` is None."""
    tags: WaveTags
    sound: SoundFile | None = None
    warnings: list[str] = field(default_factory=list)


def probe_file(path: Path, file: BinaryIO, stack: ExitStack) -> Probe:
    """Inspect `file`, which is the open `path`. `stack` closes the resulting `sound`."""
    size = file.seek(0, io.SEEK_END)
    probe = Probe([Segment(0, size)], read_tags(file))
    file.seek(0)
    if file.read(4) == b"fLaC":
        probe.segments = split_flac(file, size)
        if (sound := _open_pcm(path, stack)) is not None:
            if sound.channels > 2:
                probe.tags = WaveTags(channel_mask=read_flac_channel_mask(file, sound.channels))
            if len(probe.segments) == 1 and can_read_last_frame(sound):
                probe.sound = sound
    elif data := find_data_chunk(file):
        probe.segments = [Segment(0, size, is_truncated=data.offset + (data.size or 0) > size)]
        if any(name == b"RIFF" for name, _, _ in read_chunks(file)):
            probe.segments = split_wav(file, size)
        elif (sound := _open_pcm(path, stack)) is not None:
            _probe_pcm(probe, path, file, data, sound)
    return probe


def _open_pcm(path: Path, stack: ExitStack) -> SoundFile | None:
    sound = open_sound(path, stack)
    return sound if sound is not None and sound.subtype in _PCM_SUBTYPES else None


def _probe_pcm(probe: Probe, path: Path, file: BinaryIO, data: DataChunk, sound: SoundFile) -> None:
    """Compare the stated size of `data` with the bytes that `file` holds."""
    size = file.seek(0, io.SEEK_END)
    raw_format, sample_bytes = _PCM_SUBTYPES[sound.subtype]
    bytes_per_second = sample_bytes * sound.channels * sound.samplerate
    if sound.channels <= 2 or sound.format not in _FORMATS_WITH_UNREAD_LAYOUT or not sound.frames:
        probe.sound = sound
    stored_bytes = size - data.offset
    stated_bytes = sound.frames * sample_bytes * sound.channels if data.size is None else data.size
    mismatch = (
        f"its header states {stated_bytes / bytes_per_second:.2f} s "
        f"and it holds {stored_bytes / bytes_per_second:.2f} s"
    )
    if stored_bytes < stated_bytes and probe.sound is not None:
        probe.warnings.append(f"{path}: it is truncated: {mismatch}")
    elif stored_bytes - stated_bytes > (_MAX_TRAILING_JUNK_BYTES if stated_bytes else 0):
        file.seek(data.offset + stated_bytes)
        following = file.read(_MAX_TRAILING_JUNK_BYTES)
        if (any(following) or not stated_bytes) and not has_metadata_after(file, data, size):
            if sample_bytes > 1:
                byte_order = data.byte_order if sound.endian == "FILE" else sound.endian.lower()
                raw_format += "le" if byte_order == "little" else "be"
            options = {"sample_rate": str(sound.samplerate), "ch_layout": f"{sound.channels}C"}
            stop = size - stored_bytes % (sample_bytes * sound.channels)
            probe.sound, probe.segments = None, [Segment(data.offset, stop, raw_format, options)]
            if data.size is not None:
                probe.warnings.append(f"{path}: it was not finalized: {mismatch}, all of which is read")
