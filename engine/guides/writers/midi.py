"""Writes notes and lyrics as a standard MIDI file."""

import io
from collections.abc import Mapping, Sequence

from unchoir.engine.guides.formats.melody import extract_top_line
from unchoir.engine.guides.guide import Lyric, Note, get_start

_TICKS_PER_BEAT, _TICKS_PER_SECOND = 960, 1920
"""120 beats per minute, which DAWs assume when they import a file without its tempo."""
_MIDI_CHANNELS = (*range(9), *range(10, 16))
"""All but the percussion channel."""


def encode_midi(parts: Mapping[str, Sequence[Note]], lyrics: Sequence[Lyric] = ()) -> bytes:
    """Return a MIDI file with a named track for each of `parts`. The first has the timed `lyrics`."""
    import mido  # slow to import, and most jobs write no MIDI

    def make_text_message(kind: str, **texts: str) -> mido.MetaMessage:
        # mido's `charset` is global to the process, so UTF-8 passes through its default, Latin-1.
        return mido.MetaMessage(kind, **{key: text.encode().decode("latin-1") for key, text in texts.items()})

    file = mido.MidiFile(type=int(len(parts) > 1), ticks_per_beat=_TICKS_PER_BEAT)
    if len(parts) > 1:  # in format 1, the first track's name would be the title of the piece
        file.add_track()
    for index, (name, notes) in enumerate(parts.items()):
        channel = _MIDI_CHANNELS[index % len(_MIDI_CHANNELS)]
        events = [(0, -1, make_text_message("track_name", name=name))]
        for note in extract_top_line(notes):
            start, end = (max(round(time * _TICKS_PER_SECOND), 0) for time in (note.start, note.end))
            pitch = min(max(round(note.pitch), 0), 127)
            if end > start:
                events.append((start, 2, mido.Message("note_on", channel=channel, note=pitch, velocity=90)))
                events.append((end, 0, mido.Message("note_off", channel=channel, note=pitch)))
        for lyric in lyrics if index == 0 else ():
            text = lyric.text + ("-" if lyric.is_joined else " ") + "\r" * lyric.ends_line
            tick = round(get_start(lyric) * _TICKS_PER_SECOND)
            events.append((tick, 1, make_text_message("lyrics", text=text)))
        track, previous_tick = file.add_track(), 0
        for tick, _, message in sorted(events, key=lambda event: event[:2]):
            message.time, previous_tick = tick - previous_tick, tick
            track.append(message)
    file.tracks[0].insert(0, mido.MetaMessage("set_tempo"))
    output = io.BytesIO()
    file.save(file=output)
    return output.getvalue()
