"""Decoding compressed audio and the first audio track of a video with PyAV."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import IO, BinaryIO

import av
from av.container import InputContainer

from unchoir.engine.audio.segments import Segment, SegmentReader, split_mp3, split_ogg
from unchoir.engine.audio.timeline import Gap, Timeline
from unchoir.engine.errors import Cancelled, UnchoirError

# No playlist formats: they would open files and URLs that the user never named.
_ALLOWED_FORMATS = (
    "mov,matroska,mp3,aac,loas,asf,avi,mpegts,mpeg,flv,mxf,ac3,eac3,dts,truehd,wv,ape,tta,tak,mpc,mpc8,amr,"
    "flac,caf,ogg,wav,w64,aiff,au,dsf,iff,voc,ircam,nistsphere,pvf,avr,sds"
)
_FORMATS_WITHOUT_TIMESTAMPS = ("mp3", "aac", "loas", "ac3", "eac3", "dts", "amr")
"""Their packet timestamps only count packets, so a loss is measured in bytes."""
_TAG = re.compile(rb"\0*(?:ID3|TAG|APETAGEX|LYRICSBEGIN)")
_MAX_JITTER_SECONDS = 0.1
_MAX_JITTER_SECONDS_AFTER_ERROR = 0.011
_RECOVERY_SECONDS = 2.0
"""How long after an error the smaller jitter limit applies."""
_MAX_TRANSPORT_STREAM_GAP_SECONDS = 10.0
"""A larger jump is a clock discontinuity between two recordings."""
_MAX_PADDING_FRAMES = 8192
_CORE_AUDIO_MASKS = {0x603: 0x33, 0x607: 0x37, 0x60F: 0x3F}
"""Core Audio's surround channels are WAV's back channels, but FFmpeg reports them as side channels."""
_POLL_SECONDS = 0.05


def decode_file(
    name: str,
    file: BinaryIO,
    segments: list[Segment],
    output: IO[bytes],
    raise_if_cancelled: Callable[[], None],
) -> Timeline:
    """Decode the `segments` of `file` into `output`, polling `raise_if_cancelled`. Messages use `name`."""
    timeline, stop_event = Timeline(name, output), threading.Event()
    # FFmpeg reads through a Python callback, which would discard a KeyboardInterrupt on the main thread.
    with ThreadPoolExecutor(1) as executor:
        try:
            raise_if_cancelled()
            future = executor.submit(_decode_segments, file, segments, timeline, stop_event)
            while not wait([future], _POLL_SECONDS).done:
                raise_if_cancelled()
        finally:
            stop_event.set()
    future.result()
    return timeline


def _decode_segments(
    file: BinaryIO, segments: list[Segment], timeline: Timeline, stop_event: threading.Event
) -> None:
    try:
        if len(segments) == 1 and segments[0].format_name is None:
            segments = _split_by_format(file, segments[0])
        for segment in segments:
            if stop_event.is_set():
                raise Cancelled
            try:
                container = _open_container(file, segment)
            except av.FFmpegError:
                timeline.warnings.append(_describe_skipped_segment(timeline.name, segment))
                continue
            with container:
                if not container.streams.audio:
                    raise UnchoirError(f"{timeline.name}: it has no audio track")
                _SegmentDecoder(file, segment, container, timeline).decode_packets(stop_event)
    except av.FFmpegError:
        timeline.frame_count = 0
    if not timeline.frame_count:
        raise UnchoirError(f"{timeline.name}: it is damaged, or not audio")
    timeline.report_gaps()


def _open_container(file: BinaryIO, segment: Segment, **options: str) -> InputContainer:
    options |= {"format_whitelist": segment.format_name or _ALLOWED_FORMATS, **segment.options}
    return av.open(SegmentReader(file, segment), "r", segment.format_name, container_options=options)


def _split_by_format(file: BinaryIO, segment: Segment) -> list[Segment]:
    with _open_container(file, segment) as container:
        format_name = container.format.name
    match format_name:
        case "mp3":
            return split_mp3(file, segment.stop)
        case "ogg":
            return split_ogg(file, segment.stop)
        case "aac":  # The parser would hide the bytes that the demuxer skips from `Packet.pos`.
            return [Segment(0, segment.stop, "aac", {"fflags": "+noparse+nofillin"})]
    return [segment]


class _SegmentDecoder:
    """Appends one segment to `timeline`, and continues past packets that cannot be decoded."""

    def __init__(
        self, file: BinaryIO, segment: Segment, container: InputContainer, timeline: Timeline
    ) -> None:
        self._file, self._segment, self._container, self._timeline = file, segment, container, timeline
        self._stream = container.streams.audio[0]
        if self._stream.codec_context is None:
            raise UnchoirError(f"{timeline.name}: the codec of its audio track is not supported")
        self._stream.codec_context.options = {"err_detect": "crccheck"}
        is_mp3_in_wav = (container.format.name, self._stream.codec_context.name) == ("wav", "mp3float")
        self._has_timestamps = not (container.format.name in _FORMATS_WITHOUT_TIMESTAMPS or is_mp3_in_wav)
        self._start_frame, self._start_gap_count = timeline.frame_count, len(timeline.gaps)
        self._has_pending_error = False
        self._is_truncated = segment.is_truncated
        self._decoded_seconds = self._frame_seconds = 0.0
        self._recovery_end_seconds = -1.0
        self._next_time: float | None = 0.0 if segment.has_lost_first_page else None
        self._next_offset: int | None = None
        self._decoded_bytes = self._decoded_packet_count = self._lost_bytes = 0

    def decode_packets(self, stop_event: threading.Event) -> None:
        """Decode all packets, or raise `Cancelled` once `stop_event` is set."""
        exact_seconds = self._get_exact_duration()
        for packet in self._read_packets():
            if stop_event.is_set():
                raise Cancelled
            if exact_seconds is not None and self._has_timestamps:
                _clear_end_trimming(packet)
            for frame in self._decode_packet(packet):
                self._append_frame(frame)
        self._timeline.flush()
        if self._container.format.name in ("aiff", "caf"):
            mask = self._timeline.channel_mask
            self._timeline.channel_mask = _CORE_AUDIO_MASKS.get(mask, mask)
        if not self._decoded_seconds:
            self._timeline.warnings.append(_describe_skipped_segment(self._timeline.name, self._segment))
            return
        if not self._has_pending_error:
            self._correct_estimated_gap()
            self._trim_to_duration(exact_seconds)
        self._report_damage()

    def _read_packets(self) -> Iterator[av.Packet[av.AudioStream]]:
        try:
            yield from self._container.demux(self._stream)
        except av.FFmpegError:
            self._is_truncated = True

    def _decode_packet(self, packet: av.Packet[av.AudioStream]) -> list[av.AudioFrame]:
        if not self._has_timestamps and packet.pos is not None:
            if self._next_offset is not None and packet.pos > self._next_offset:
                self._count_lost_bytes(self._next_offset, packet.pos - self._next_offset)
            self._next_offset = packet.pos + packet.size
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            if self._has_timestamps:
                self._has_pending_error = True
                if self._next_time is None and self._stream.start_time is not None:
                    self._next_time = self._convert_to_seconds(self._stream.start_time)
            else:
                self._count_lost_bytes(packet.pos or 0, packet.size)
            return []
        if packet.is_corrupt:
            self._recovery_end_seconds = self._decoded_seconds + _RECOVERY_SECONDS
        if packet.size:
            self._decoded_bytes += packet.size
            self._decoded_packet_count += 1
        return frames

    def _count_lost_bytes(self, offset: int, size: int) -> None:
        self._file.seek(self._segment.start + offset)
        if not _TAG.match(self._file.read(64)):
            self._has_pending_error = True
            self._lost_bytes += size

    def _append_frame(self, frame: av.AudioFrame) -> None:
        self._timeline.set_format(frame)
        frame_seconds = frame.samples / frame.sample_rate
        self._frame_seconds = max(self._frame_seconds, frame_seconds)
        gap_seconds = self._measure_gap(frame) if self._has_timestamps else self._estimate_gap()
        if gap_seconds or self._has_pending_error:
            self._timeline.append_gap(gap_seconds, is_estimated=not self._has_timestamps)
        self._has_pending_error, self._lost_bytes = False, 0
        self._decoded_seconds += frame_seconds
        self._timeline.append_frame(frame)

    def _measure_gap(self, frame: av.AudioFrame) -> float:
        """Return the seconds from the end of the previous frame to the timestamp of `frame`; 0 for jitter."""
        time = self._next_time if frame.pts is None else self._convert_to_seconds(frame.pts)
        if time is None:
            return 0.0
        gap_seconds = 0.0 if self._next_time is None else time - self._next_time
        self._next_time = time + frame.samples / frame.sample_rate
        if self._has_pending_error:
            self._recovery_end_seconds = self._decoded_seconds + _RECOVERY_SECONDS
        if self._container.format.name == "mpegts" and gap_seconds > _MAX_TRANSPORT_STREAM_GAP_SECONDS:
            return 0.0
        is_damaged = self._segment.has_lost_pages or self._decoded_seconds < self._recovery_end_seconds
        max_jitter = _MAX_JITTER_SECONDS_AFTER_ERROR if is_damaged else _MAX_JITTER_SECONDS
        return gap_seconds if gap_seconds > (0 if self._has_pending_error else max_jitter) else 0.0

    def _estimate_gap(self) -> float:
        """Return the duration of the whole packets that the lost bytes would hold at the mean bit rate."""
        if not (self._lost_bytes and self._decoded_bytes):
            return 0.0
        return (
            round(self._lost_bytes * self._decoded_packet_count / self._decoded_bytes) * self._frame_seconds
        )

    def _get_exact_duration(self) -> float | None:
        """Return the sample-exact duration in the header, where FFmpeg's trimming may differ from it."""
        codec_name = self._stream.codec_context.name
        if not self._stream.duration:
            return None
        duration = self._convert_to_seconds(self._stream.duration)
        if self._segment.packet_count:
            return duration
        if (self._container.format.name, codec_name) == ("ogg", "vorbis"):
            return duration + (self._get_start_time() if self._segment.has_lost_first_page else 0)
        if self._container.format.name.startswith("mov") and codec_name == "aac":
            # An edit list may be rounded to 1 ms. The track's duration less the encoder delay is exact.
            with (
                suppress(av.FFmpegError),
                _open_container(self._file, self._segment) as edited,
                _open_container(self._file, self._segment, ignore_editlist="1") as unedited,
            ):
                first_timestamp = next(edited.demux(audio=0)).pts or 0
                exact = self._convert_to_seconds((unedited.streams.audio[0].duration or 0) + first_timestamp)
                return exact if abs(exact - duration) <= 0.001 else None
        return None

    def _correct_estimated_gap(self) -> None:
        """Give the last gap the duration that makes the packet count equal that of the Xing header."""
        if not self._segment.packet_count:
            return
        timeline = self._timeline
        lost_count = self._segment.packet_count - self._decoded_packet_count
        if len(timeline.gaps) == self._start_gap_count and lost_count > 1:
            timeline.gaps.append(Gap(self._start_frame, 0, True))  # the demuxer skips damage at the start
        if gaps := timeline.gaps[self._start_gap_count :]:
            lost_frames = round(lost_count * self._frame_seconds * timeline.sample_rate)
            change = lost_frames - sum(gap.frame_count for gap in gaps)
            if change >= -gaps[-1].frame_count:
                timeline.resize_last_gap(change)
                gaps[-1].is_estimated = False

    def _trim_to_duration(self, exact_seconds: float | None) -> None:
        if exact_seconds is not None:
            stop_frame = self._start_frame + round(exact_seconds * self._timeline.sample_rate)
            if abs(stop_frame - self._timeline.frame_count) <= _MAX_PADDING_FRAMES:
                self._timeline.resize(stop_frame)

    def _report_damage(self) -> None:
        """Warn of the damage that left no gap."""
        timeline, format_name = self._timeline, self._container.format.name
        decoded_seconds = (timeline.frame_count - self._start_frame) / timeline.sample_rate
        stated_seconds = self._get_stated_duration() if self._has_timestamps and format_name != "ogg" else 0
        # AVI timestamps only count packets, so a loss shows nowhere but in the duration.
        tolerance = {"flac": 0.001, "avi": 2 * self._frame_seconds}.get(
            format_name, 2 * self._frame_seconds + _MAX_JITTER_SECONDS
        )
        if stated_seconds - decoded_seconds > tolerance:
            timeline.warnings.append(
                f"{timeline.name}: it is truncated or damaged: its header states {stated_seconds:.2f} s "
                f"and it holds {decoded_seconds:.2f} s"
            )
        elif self._is_truncated or self._has_pending_error:
            timeline.warnings.append(
                f"{timeline.name}: it is truncated or damaged at "
                f"{timeline.frame_count / timeline.sample_rate:.2f} s, where its audio stream ends early"
            )
        if self._segment.has_lost_pages and len(timeline.gaps) == self._start_gap_count:
            timeline.warnings.append(f"{timeline.name}: it is damaged: Ogg pages with a bad CRC were skipped")

    def _get_stated_duration(self) -> float:
        if self._stream.duration:
            return self._convert_to_seconds(self._stream.duration)
        is_only_stream = len(self._container.streams) == 1
        return (
            (self._container.duration or 0) / av.time_base - self._get_start_time() if is_only_stream else 0
        )

    def _get_start_time(self) -> float:
        return self._convert_to_seconds(self._stream.start_time or 0)

    def _convert_to_seconds(self, timestamp: int) -> float:
        return timestamp * float(self._stream.time_base or 0)


def _describe_skipped_segment(name: str, segment: Segment) -> str:
    return f"{name}: bytes {segment.start} to {segment.stop} cannot be decoded and were skipped"


def _clear_end_trimming(packet: av.Packet[av.AudioStream]) -> None:
    """Make the decoder return the samples that the demuxer marked as padding at the end of `packet`."""
    if packet.has_sidedata("skip_samples"):
        side_data = packet.get_sidedata("skip_samples")
        content = bytes(side_data)
        side_data.update(content[:4] + bytes(4) + content[8:])
        packet.set_sidedata(side_data)
