"""Writes timed lyrics, phonemes and notes for other programs. `reader` reads all but ASS back."""

from collections.abc import Sequence
from dataclasses import replace

from unchoir.engine.errors import UsageError
from unchoir.engine.guides.display.layout import lay_out_timed_lyrics
from unchoir.engine.guides.display.lines import DisplayLine
from unchoir.engine.guides.formats.text import normalize_text
from unchoir.engine.guides.guide import Lyric, Note, get_start
from unchoir.engine.guides.writers.ass import format_ass
from unchoir.engine.guides.writers.labels import format_audacity_labels, format_htk_labels, format_textgrid
from unchoir.engine.guides.writers.lrc import format_lrc
from unchoir.engine.guides.writers.midi import encode_midi
from unchoir.engine.guides.writers.srt import format_srt

SUBTITLE_SUFFIXES = (".srt", ".ass")
KARAOKE_SUFFIXES = (".lrc", *SUBTITLE_SUFFIXES)
SUFFIXES = (".TextGrid", ".lab", ".txt", *KARAOKE_SUFFIXES, ".mid")


def write_guide(
    suffix: str,
    *,
    lyrics: Sequence[Lyric] = (),
    phonemes: Sequence[Lyric] = (),
    notes: Sequence[Note] = (),
    lines: Sequence[DisplayLine] = (),
    duration_seconds: float = 0.0,
) -> bytes:
    """Return a file in the format of `suffix`, for a recording of `duration_seconds`.

    A TextGrid contains both `lyrics` and `phonemes`. Label files prefer `phonemes`. MIDI prefers `lyrics`,
    and adds `notes`. Subtitles contain `lines`, and LRC prefers them. Untimed lyrics are omitted.
    """
    lyrics, phonemes = _normalize_lyrics(lyrics), _normalize_lyrics(phonemes)
    match suffix.lower():
        case ".textgrid":
            text = format_textgrid({"words": lyrics, "phones": phonemes}, duration_seconds)
        case ".lab":
            text = format_htk_labels(phonemes or lyrics, duration_seconds)
        case ".txt":
            text = format_audacity_labels(phonemes or lyrics)
        case ".lrc":
            text = format_lrc(lines or lay_out_timed_lyrics(lyrics or phonemes))
        case ".srt":
            text = format_srt(lines)
        case ".ass":
            text = format_ass(lines, duration_seconds)
        case ".mid" | ".midi":
            return encode_midi({"Lead": notes}, lyrics or phonemes)
        case _:
            raise UsageError(
                f"cannot write {suffix or 'a file with no extension'}: use {', '.join(SUFFIXES)}"
            )
    return text.encode()


def _normalize_lyrics(lyrics: Sequence[Lyric]) -> list[Lyric]:
    """Return the timed `lyrics` sorted, clipped to start at 0 or later, and with single-line text."""
    timed_lyrics = sorted((lyric for lyric in lyrics if lyric.start is not None), key=get_start)
    return [
        replace(lyric, start=max(get_start(lyric), 0.0), text=normalize_text(lyric.text))
        for lyric in timed_lyrics
        if (get_start(lyric) >= 0 if lyric.end is None else lyric.end > 0)
    ]
