"""The data types that all lyric files, marker lists, MIDI parts and scores parse to. Times are seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

WORDLESS = "*"
"""The text of a lyric that marks singing without giving words."""


class Unit(StrEnum):
    LINE = "line"
    WORD = "word"
    SYLLABLE = "syllable"
    PHONEME = "phoneme"


class Clock(StrEnum):
    RECORDING = "take"
    """Times refer to the recording."""
    SCORE = "score"
    """Times derive from a tempo, and must be aligned to the recording."""


class Span(NamedTuple):
    start: float
    end: float

    def shift_times(self, offset: float) -> Span:
        """Return a copy that is `offset` seconds later."""
        return Span(self.start + offset, self.end + offset)


class WordPosition(NamedTuple):
    """Identifies a word by the index of its lyric, and its index among that lyric's pronounced words."""

    lyric_index: int
    word_index: int


@dataclass(frozen=True, slots=True)
class Lyric:
    """A unit of text that the lead sings. Rests, headings and annotations are not lyrics."""

    start: float | None
    """None in plain text. In one guide, every lyric has a start or none has."""
    end: float | None
    """None if only the start is given. The next lyric's start is then an upper bound."""
    text: str
    """As in the file. A phoneme that `parse_phoneme_symbol` does not recognize still marks singing."""
    unit: Unit = Unit.LINE
    is_joined: bool = False
    """The word continues in the next lyric. `text` has no trailing hyphen."""
    ends_line: bool = False
    """This is the last word or syllable of a line, if the file marks line ends."""
    ipa: str = ""
    """The file's own symbol, where `text` is the inventory's name for a phoneme written in IPA."""
    written_text: str = ""
    """The text to display, if `text` lacks some of the file's spacing, line breaks or punctuation."""
    separator: str | None = None
    """The spaces or the line break that follow in the file. None if the format does not state them."""

    def shift_times(self, offset: float) -> Lyric:
        """Return a copy that is `offset` seconds later."""
        start, end = (None if time is None else time + offset for time in (self.start, self.end))
        return replace(self, start=start, end=end)


@dataclass(frozen=True, slots=True)
class Note:
    start: float
    end: float
    pitch: float
    """Sounding MIDI pitch."""
    fermata: bool = False

    def shift_times(self, offset: float) -> Note:
        """Return a copy that is `offset` seconds later."""
        return Note(self.start + offset, self.end + offset, self.pitch, self.fermata)


@dataclass(frozen=True)
class Guide:
    """The lyrics and notes of one voice. Times may be negative or exceed the recording's duration."""

    lyrics: tuple[Lyric, ...] = ()
    """Sorted by time."""
    notes: tuple[Note, ...] = ()
    """Sorted by time, and monophonic."""
    part: str = ""
    """The part's name, if the file has parts."""
    target: str = ""
    """The value of `--part` if no file has parts: soloist, a voice part or all. The model finds it."""
    lyric_clock: Clock = Clock.RECORDING
    note_clock: Clock = Clock.SCORE
    """If both clocks are SCORE they are the same clock, so aligning the notes also moves the lyrics."""
    rests: tuple[Span, ...] = ()
    """The rests that the file states explicitly, on the lyrics' clock. See `rests.infer_rests`."""
    is_complete_part: bool = False
    """The notes are a part of a score, so every gap between them is a rest, whatever its length."""
    skips: tuple[Span, ...] = ()
    """The spans of expanded repeats. A performance that omits one jumps from its start to its end.

    On the notes' clock, at bar lines, sorted. Spans may be adjacent, nested or overlapping.
    """
    verses: tuple[tuple[Lyric, ...], ...] = ()
    """Further verses to the same notes, timed as the first. `load_guides` expands them to repeats."""
    length: float = 0.0
    """The end time of a score's last bar."""
    other_parts: tuple[tuple[Note, ...], ...] = ()
    """The notes of the file's other vocal parts, on the same clock. Set by `load_guides`."""
    annotations: tuple[Lyric, ...] = ()
    """Headings, credits and other non-lyric text that the parser excluded, for display."""
    is_divisi: bool = False
    """A further line of a part that divides only occasionally. It is used only if `--part` selects it."""
    warnings: tuple[str, ...] = ()
    """What the reader dropped or assumed in this part's notes."""
    lyrics_source: str = ""
    notes_source: str = ""
    """The names of the sources in messages: a file name, or "the markers"."""

    def shift_times(self, offset: float) -> Guide:
        """Return a copy in which every time is `offset` seconds later."""
        return replace(
            self,
            lyrics=tuple(lyric.shift_times(offset) for lyric in self.lyrics),
            notes=tuple(note.shift_times(offset) for note in self.notes),
            rests=tuple(span.shift_times(offset) for span in self.rests),
            skips=tuple(span.shift_times(offset) for span in self.skips),
            verses=tuple(tuple(lyric.shift_times(offset) for lyric in verse) for verse in self.verses),
            other_parts=tuple(tuple(note.shift_times(offset) for note in part) for part in self.other_parts),
            annotations=tuple(annotation.shift_times(offset) for annotation in self.annotations),
            length=self.length + offset if self.length else 0.0,
        )


def get_start(lyric: Lyric) -> float:
    """Return the start of `lyric`, or 0 if it has no time."""
    return lyric.start or 0.0


def compute_latest_ends(lyrics: Sequence[Lyric]) -> list[float | None]:
    """Return the end of each of `lyrics`, or else the next one's start, or None if neither exists."""
    next_starts = [lyric.start for lyric in lyrics[1:]]
    return [
        next_start if lyric.end is None else lyric.end
        for lyric, next_start in zip(lyrics, [*next_starts, None], strict=False)
    ]
