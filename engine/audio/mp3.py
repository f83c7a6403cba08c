"""Writing gapless, tagged MP3 files with PyAV."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import numpy as np

from unchoir.engine.audio.filters import FilterWriter, get_layout_name, make_frame, make_limiter
from unchoir.engine.audio.headers import DEFAULT_CHANNEL_MASKS
from unchoir.engine.audio.resample import get_resampled_length
from unchoir.engine.audio.source import Samples
from unchoir.engine.audio.writer import AudioLayout, Writer, flush_file

_SAMPLE_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_ENCODER_OPTIONS = {"flags": "+qscale", "global_quality": str(2 * 118)}
"""LAME's variable bit rate V2, in FFmpeg's unit of 1/118. At a constant bit rate, the encoder of PyAV 19
is four times as slow, lowers the level, and overflows its output buffer at the end of a stereo file."""
_CEILING = 0.8
"""About -2 dBFS. Encoding raises the peaks, and players clip at full scale."""
_REENCODED_PEAK = 0.9
_LEFT_SPEAKERS, _RIGHT_SPEAKERS = 0x9251, 0x244A2
"""Bits of a WAV channel mask."""


class Mp3Writer(FilterWriter):
    """Converts audio of `layout` to what MP3 can hold, and writes it to `path` with the ID3 `text_tags`."""

    def __init__(self, path: Path, layout: AudioLayout, text_tags: Mapping[str, str]) -> None:
        sample_rate = _choose_sample_rate(layout.sample_rate)
        self._downmix = _build_downmix(layout) if layout.channel_count > 2 else None
        filter_layout = replace(layout, channel_count=min(layout.channel_count, 2))
        frame_count = get_resampled_length(layout.frame_count, layout.sample_rate, sample_rate)
        file_layout = replace(filter_layout, sample_rate=sample_rate, frame_count=frame_count)
        self._path, self._open_encoder = path, partial(_Mp3Encoder, path, file_layout, text_tags)
        filters = [("aresample", str(sample_rate)), make_limiter(_CEILING)]
        super().__init__(filter_layout, filters, self._open_encoder())
        if sample_rate != layout.sample_rate:
            self.warnings.append(
                f"MP3 has no sample rate of {layout.sample_rate} Hz, so the files are at {sample_rate} Hz"
            )
        if layout.tags.time_reference:
            self.warnings.append("MP3 stems cannot carry the input's BWF time stamp; WAV stems do")
        if self._downmix is not None:
            self.warnings.append(
                f"MP3 cannot hold {layout.channel_count} channels, so the files are mixed down to stereo"
            )

    def _store_values(self, values: Samples) -> None:
        self.clipped_count += int(np.count_nonzero(np.abs(values) > 1))
        super()._store_values(values if self._downmix is None else values @ self._downmix)

    def describe_clipping(self) -> str:
        return f"MP3 needs a limiter on {self.clipped_count} of its samples"

    def close(self) -> None:
        super().close()
        if self.is_complete:
            self._reencode_if_clipped()
            flush_file(self._path)

    def _reencode_if_clipped(self) -> None:
        """Lower the file's level until it decodes below full scale. Dense, loud audio needs this."""
        loud_path, gain = self._path.with_suffix(".loud"), 1.0
        while (peak := max(float(np.abs(block).max()) for block in _decode_blocks(self._path))) >= 1:
            if gain == 1:
                self._path.rename(loud_path)
            gain *= _REENCODED_PEAK / peak
            with closing(self._open_encoder()) as encoder:
                for block in _decode_blocks(loud_path):
                    encoder.write(block * np.float32(gain))
        loud_path.unlink(missing_ok=True)


class _Mp3Encoder(Writer):
    def __init__(self, path: Path, layout: AudioLayout, text_tags: Mapping[str, str]) -> None:
        super().__init__(layout)
        # Windows Explorer and many car stereos do not read ID3v2.4.
        self._container = av.open(f"file:{path}", "w", "mp3", container_options={"id3v2_version": "3"})
        self._container.metadata.update(
            {key: text.encode(errors="replace").decode() for key, text in text_tags.items()}
        )
        stream = self._container.add_stream(
            "libmp3lame", layout.sample_rate, _ENCODER_OPTIONS, layout=get_layout_name(layout.channel_count)
        )
        assert isinstance(stream, av.AudioStream)
        self._stream = stream
        self._has_packets = False

    def _store_values(self, values: Samples) -> None:
        self._encode_frame(make_frame(values, self.layout.sample_rate, self.frame_count - len(values)))

    def _encode_frame(self, frame: av.AudioFrame | None) -> None:
        for packet in self._stream.encode(frame):
            if (delay := -(packet.pts or 0)) > 0:
                # Below 32 kHz the encoder's delay spans two packets, but the muxer reads only the first.
                side_data = packet.get_sidedata("skip_samples")
                skipped_count = 0 if self._has_packets else delay
                side_data.update(skipped_count.to_bytes(4, "little") + bytes(side_data)[4:])
                packet.set_sidedata(side_data)
            self._has_packets = True
            self._container.mux(packet)

    def close(self) -> None:
        with self._container:
            if self.is_complete:
                self._encode_frame(None)


def _decode_blocks(path: Path) -> Iterator[Samples]:
    with av.open(f"file:{path}", "r", "mp3") as container:
        for frame in container.decode(audio=0):
            yield np.asarray(frame.to_ndarray(), np.float32).T


def _choose_sample_rate(sample_rate: int) -> int:
    """Return the lowest rate of MP3 that is at least `sample_rate`, or else 48 or 44.1 kHz."""
    default_rate = 48000 if sample_rate % 44100 else 44100
    return min((rate for rate in _SAMPLE_RATES if rate >= sample_rate), default=default_rate)


def _build_downmix(layout: AudioLayout) -> Samples:
    """Return gains of shape (channels, 2). A channel with no side in `layout` goes to the centre."""
    mask = layout.tags.channel_mask or DEFAULT_CHANNEL_MASKS.get(layout.channel_count, 0)
    speakers = [1 << bit for bit in range(mask.bit_length()) if mask >> bit & 1]
    gains = np.full((layout.channel_count, 2), np.sqrt(0.5), np.float32)
    for channel, speaker in enumerate(speakers[: layout.channel_count]):
        if speaker & (_LEFT_SPEAKERS | _RIGHT_SPEAKERS):
            gains[channel] = (1, 0) if speaker & _LEFT_SPEAKERS else (0, 1)
    return gains / np.float32(np.linalg.norm(gains, axis=0).max())
