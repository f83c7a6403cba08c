"""Reads Standard MIDI Files: notes by track and channel, with lyric events or `.kar` text events."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median

from unchoir.engine.guides.formats import smf, vocaloid
from unchoir.engine.guides.formats.cues import Cue, build_guide
from unchoir.engine.guides.formats.divisi import divide_part
from unchoir.engine.guides.formats.errors import MAX_PARTS, FormatError, check_count
from unchoir.engine.guides.formats.melody import TempoMap, extend_over_notes, extract_top_line
from unchoir.engine.guides.formats.polyphony import build_staff
from unchoir.engine.guides.formats.syllables import Token, build_lyrics, is_space_delimited
from unchoir.engine.guides.formats.text import decode_text, normalize_text
from unchoir.engine.guides.formats.voices import is_instrument, is_voice, split_voice_names
from unchoir.engine.guides.guide import Clock, Guide, Lyric, Note

_DRUM_CHANNEL = 9
_TEXT_EVENTS = {0x01: "text", 0x03: "track_name", 0x04: "instrument_name", 0x05: "lyrics", 0x06: "marker"}
_SET_TEMPO = 0x51
_MIN_DISTINCT_RATIO = 0.5
"""A lower line is a separate part if it differs from the one above on this fraction of its notes."""
_ONSET_TOLERANCE_SECONDS = 0.1
_MIN_MELODY_PITCH = 48


@dataclass
class _Track:
    channels: dict[int, list[Note]] = field(default_factory=lambda: defaultdict(list))
    texts: dict[str, list[Token]] = field(default_factory=lambda: defaultdict(list))
    """Keyed by event type."""


@dataclass
class _Voice:
    track_index: int
    name: str
    notes: list[Note]
    lyrics: Sequence[Lyric] = ()


def read_midi(data: bytes, suffix: str, encoding: str | None) -> list[Guide]:
    """Return a guide for each voice in `data`. `suffix` identifies `.kar`; `encoding` decodes its text."""
    file = smf.parse_midi_file(data)
    tempo_map = _build_tempo_map(file.tracks, file.division)
    # The tracks of a type 2 file are independent sequences, each with its own tempo.
    tracks = [
        _parse_track(
            events, _build_tempo_map([events], file.division) if file.format_type == 2 else tempo_map
        )
        for events in file.tracks
    ]
    if sequences := [text for track in tracks if (text := vocaloid.extract_sequence(track.texts["text"]))]:
        return [vocaloid.read_sequence(decode_text(text, encoding), tempo_map) for text in sequences]
    check_count(sum(len(notes) for track in tracks for notes in track.channels.values()), "notes")
    voices = [
        _Voice(index, _get_voice_name(track, channel, file.format_type, encoding), notes)
        for index, track in enumerate(tracks)
        for channel, notes in sorted(track.channels.items())
        if channel != _DRUM_CHANNEL or len(tracks) == len(track.channels) == 1
    ]
    check_count(len(voices), "parts", MAX_PARTS)
    for index, lyrics in _extract_lyrics(tracks, suffix, encoding).items():
        if lyric_voice := _find_lyric_voice(lyrics, index, voices):
            lyric_voice.lyrics = lyrics
        else:
            voices.append(_Voice(index, "Lyrics", [], lyrics))
    if not voices:
        # Several DAWs export their markers only this way.
        markers = _decode_tokens([marker for track in tracks for marker in track.texts["marker"]], encoding)
        return [build_guide(Cue(marker.start or 0.0, None, marker.text) for marker in markers)]
    guides = [guide for voice in voices for guide in _build_guides(voice, whole_part=len(voices) > 1)]
    return sorted(guides, key=lambda guide: guide.is_divisi)


def _build_tempo_map(tracks: Sequence[Sequence[smf.Event]], division: int) -> TempoMap:
    if division < 0 and division & 0xFF:  # negated frames per second, then ticks per frame
        frame_rate = -(division >> 8)
        return TempoMap({}, 1 / ((29.97 if frame_rate == 29 else frame_rate) * (division & 0xFF)))
    if division <= 0:
        raise FormatError("is a corrupt MIDI file (its time division has 0 ticks)")
    changes: dict[float, float] = {
        event.tick: int.from_bytes(event.data[:3]) / 1e6 / division
        for events in tracks
        for event in events
        if (event.status, event.number) == (smf.META, _SET_TEMPO) and any(event.data[:3])
    }
    return TempoMap(changes, 0.5 / division)


def _parse_track(events: Sequence[smf.Event], tempo_map: TempoMap) -> _Track:
    track = _Track()
    active_notes: dict[int, dict[int, deque[float]]] = defaultdict(lambda: defaultdict(deque))

    def release_notes(channel: int, end: float) -> None:
        for pitch, starts in active_notes.pop(channel, {}).items():
            for start in starts:
                track.channels[channel].append(Note(start, end, float(pitch)))

    for tick, status, number, data in events:
        time, message_type, channel = tempo_map.to_seconds(tick), status & 0xF0, status & 0x0F
        if status == smf.META:
            if number in _TEXT_EVENTS:
                track.texts[_TEXT_EVENTS[number]].append(Token(time, None, data.decode("latin-1")))
        elif message_type == smf.CONTROL_CHANGE:
            release_notes(channel, time)
        elif message_type == smf.NOTE_ON and data[0]:
            active_notes[channel][number].append(time)
        elif starts := active_notes[channel][number]:
            track.channels[channel].append(Note(starts.popleft(), time, float(number)))
    for channel in list(active_notes):
        release_notes(channel, tempo_map.to_seconds(events[-1].tick))
    return track


def _decode_tokens(tokens: Sequence[Token], encoding: str | None) -> list[Token]:
    """Decode `tokens`, whose bytes are stored as Latin-1, together: one is too short for detection."""
    joined = "\0".join(token.text.replace("\0", "") for token in tokens)
    texts = decode_text(joined.encode("latin-1"), encoding).split("\0")
    if tokens and len(texts) != len(tokens):
        raise FormatError("has text events in an encoding that MIDI does not support")
    return [token._replace(text=text) for token, text in zip(tokens, texts, strict=False)]


def _get_voice_name(track: _Track, channel: int, format_type: int, encoding: str | None) -> str:
    names = (track.texts["track_name"] or track.texts["instrument_name"])[:1]
    with suppress(FormatError):  # an undecodable name does not invalidate the notes
        names = _decode_tokens(names, encoding)
    name = normalize_text(names[0].text) if names else ""
    if len(track.channels) == 1:
        return name
    if len(voice_names := split_voice_names(name)) == len(track.channels):
        # "Soprano/Alto" with a channel for each voice lists them from the top down.
        channels = sorted(track.channels, key=lambda key: -median(note.pitch for note in track.channels[key]))
        return voice_names[channels.index(channel)]
    # The one track of a type 0 file is named after the song.
    return f"{name if format_type else ''} Channel {channel + 1}".strip()


def _extract_lyrics(tracks: Sequence[_Track], suffix: str, encoding: str | None) -> dict[int, list[Lyric]]:
    """Return the lyrics of `tracks`, by track index."""
    streams = [track.texts["lyrics"] for track in tracks]
    if not any(token.text.strip() for stream in streams for token in stream):
        texts = [track.texts["text"] for track in tracks]
        is_karaoke = suffix == ".kar" or any(
            token.text[:2] in ("@K", "@T", "@L") for stream in texts for token in stream
        )
        # A karaoke file's lyrics are in one track. Text events in other tracks are credits.
        longest = max(texts, key=len, default=[])
        streams = [stream if is_karaoke and stream is longest else [] for stream in texts]
    lyrics_by_track = {}
    for index, stream in enumerate(streams):
        tokens = [
            token
            for token in _decode_tokens(stream, encoding)
            if not token.text.strip().startswith(("@", "{#", "{@", "["))
        ]
        if lyrics := build_lyrics(tokens, is_space_delimited(tokens)):
            lyrics_by_track[index] = lyrics
    return lyrics_by_track


def _find_lyric_voice(lyrics: Sequence[Lyric], track_index: int, voices: Sequence[_Voice]) -> _Voice | None:
    """Return the one of `voices` that sings `lyrics`: in `track_index`, or else with matching onsets."""

    def score_voice(voice: _Voice) -> float:
        onsets = [note.start for note in extract_top_line(voice.notes)]
        starts = [lyric.start or 0.0 for lyric in lyrics]
        match_count = sum(_count_onsets(onsets, start, start) > 0 for start in starts)
        if match_count < 0.6 * len(lyrics):
            return 0.0
        # Basses and chords often match the onsets too, but are too low or too dense for a melody.
        is_low = median(note.pitch for note in voice.notes) < _MIN_MELODY_PITCH
        is_dense = len(voice.notes) > 2.5 * len(onsets)
        name_bonus = is_voice(voice.name) - is_instrument(voice.name)
        dice_coefficient = 2 * match_count / (len(lyrics) + _count_onsets(onsets, starts[0], starts[-1]))
        return dice_coefficient + 0.1 * name_bonus - 0.3 * (is_low + is_dense)

    unassigned = [voice for voice in voices if voice.notes and not voice.lyrics]
    in_track = [voice for voice in unassigned if voice.track_index == track_index]
    candidates = in_track or unassigned
    if len(candidates) == 1 and (in_track or len(voices) == 1):
        return candidates[0]
    best_voice = max(candidates, key=score_voice, default=None)
    return best_voice if best_voice and score_voice(best_voice) >= 0.6 else None


def _count_onsets(onsets: Sequence[float], start: float, end: float) -> int:
    start_index = bisect_left(onsets, start - _ONSET_TOLERANCE_SECONDS)
    return bisect_left(onsets, end + _ONSET_TOLERANCE_SECONDS) - start_index


def _build_guides(voice: _Voice, whole_part: bool) -> list[Guide]:
    """Return a guide for each voice that shares the track and channel, as in hymns."""
    staff = build_staff(voice.notes, is_monophonic=is_instrument(voice.name))
    return [
        Guide(
            extend_over_notes(voice.lyrics, list(line.values())),
            tuple(line.values()),
            name,
            lyric_clock=Clock.SCORE,
            is_complete_part=whole_part,
            is_divisi=is_divisi,
            warnings=warnings,
        )
        for name, line, warnings, is_divisi in divide_part(voice.name, [staff], _MIN_DISTINCT_RATIO)
    ]
