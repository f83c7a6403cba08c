"""Parses the written bars of one part. Positions are in quarter notes from the start of the bar."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element

from unchoir.engine.guides.formats.errors import FormatError, quote_text
from unchoir.engine.guides.formats.melody import compute_pitch
from unchoir.engine.guides.formats.musicxml.repeats import Navigation, parse_jump_marks
from unchoir.engine.guides.formats.syllables import MELISMA_MARKS
from unchoir.engine.guides.formats.text import normalize_text
from unchoir.engine.guides.formats.timestamps import try_parse_number

_BEAT_UNIT_QUARTERS = {"breve": 8.0, "whole": 4.0, "half": 2.0, "quarter": 1.0, "eighth": 0.5, "16th": 0.25}
_VERSE_NUMBER = re.compile(r"^\d{1,2}\.\s*(?=[^\W\d])|^\d{1,2}\.\s+")
_SOUND_MARKS = ("dacapo", "dalsegno", "fine", "tocoda", "segno", "coda")
_REFRAIN_NAME = re.compile(r"chorus|refr[aäe]|refrão|ritornello|estribillo|kehrvers", re.IGNORECASE)
_MAX_UNLABELLED_VOICES = 8
TOLERANCE = 1e-6
"""For rounding errors in positions and times."""


class Syllable(NamedTuple):
    text: str
    """Empty where the verse only continues or ends an extender."""
    joined: bool
    is_extended: bool = False
    is_refrain: bool = False


@dataclass
class Chord:
    """The notes on one stem, or a rest if `pitches` is empty."""

    start: float
    duration: float
    pitches: list[float] = field(default_factory=list)
    tied_pitches: set[float] = field(default_factory=set)
    """The pitches that are tied from the previous chord."""
    syllables: dict[str, Syllable] = field(default_factory=dict)
    """Keyed by verse."""
    fermata: bool = False
    ends_slur: bool = False
    is_anacrusis: bool = False

    @property
    def end(self) -> float:
        return self.start + self.duration


@dataclass
class Bar:
    duration: float = 0.0
    """Total of its notes and rests, which is less than `metre` in an anacrusis."""
    metre: float = 4.0
    voices: dict[tuple[str, str], list[Chord]] = field(default_factory=dict)
    """By staff and voice, sorted and without overlaps. Invisible rests are omitted."""
    tempos: dict[float, float] = field(default_factory=dict)
    """Quarter notes per minute, by position."""
    navigation: Navigation = field(default_factory=Navigation)


class PartReader:
    """Parses consecutive bars, and keeps the state that persists between them."""

    def __init__(self) -> None:
        self._divisions, self._transposition, self._metre = 1.0, 0.0, 4.0
        self._endings: frozenset[int] = frozenset()
        self._grace_syllables: dict[str, Syllable] = {}

    def read_bar(self, number: str, elements: Iterable[Element]) -> Bar:
        """Return the bar that consists of `elements`. Errors are prefixed with its `number`."""
        try:
            return self._parse_bar(elements)
        except FormatError as error:
            raise FormatError(f"bar {normalize_text(number)[:10]}: {error}") from None

    def _parse_bar(self, elements: Iterable[Element]) -> Bar:
        bar = Bar(navigation=Navigation(endings=self._endings))
        position = 0.0
        chord = None
        for element in elements:
            if not len(element) and not element.attrib:
                continue
            match element.tag:
                case "attributes":
                    self._read_attributes(element)
                case "backup":
                    position = max(position - self._read_duration(element), 0.0)
                case "forward":
                    position += self._read_duration(element)
                case "direction" | "sound":
                    _read_direction(element, bar, position)
                case "barline":
                    self._read_barline(element, bar.navigation)
                case "note" if element.find("grace") is not None:
                    self._grace_syllables = self._grace_syllables or _read_syllables(element)
                case "note":
                    if chord is None or element.find("chord") is None:
                        duration = self._read_duration(element)
                        chord = Chord(round(position, 9), duration, syllables=self._grace_syllables)
                        self._grace_syllables = {}
                        position += chord.duration
                        _add_chord(bar, chord, element)
                    self._add_note(element, chord)
            bar.duration = max(bar.duration, position)
        bar.metre = self._metre
        return bar

    def _read_duration(self, element: Element) -> float:
        return max(_read_number(element, "duration", 0.0), 0.0) / self._divisions

    def _read_attributes(self, element: Element) -> None:
        self._divisions = _read_number(element, "divisions", self._divisions)
        if self._divisions < 1e-3:
            raise FormatError("<divisions> must be positive")
        if (transpose := element.find("transpose")) is not None:
            semitones = _read_number(transpose, "chromatic", 0.0)
            self._transposition = semitones + 12 * _read_number(transpose, "octave-change", 0.0)
        beat_terms = element.findtext("time/beats", "").split("+")
        beat_count = sum(try_parse_number(term) or 0.0 for term in beat_terms)
        beat_type = try_parse_number(element.findtext("time/beat-type", "")) or 0.0
        if beat_count > 0 and beat_type >= 1:
            self._metre = 4 * beat_count / beat_type

    def _add_note(self, element: Element, chord: Chord) -> None:
        if (pitch_element := element.find("pitch")) is not None:
            step = pitch_element.findtext("step", "").strip().upper()
            if len(step) != 1 or step not in "ABCDEFG":
                raise FormatError(f"{quote_text(step)} is not a note name")
            alter = _read_number(pitch_element, "alter", 0.0)
            pitch = compute_pitch(step, alter, _read_number(pitch_element, "octave", 4.0))
            chord.pitches.append(pitch + self._transposition)
            ties = element.findall("tie") or element.findall("notations/tied")
            if any(tie.get("type") in ("stop", "continue") for tie in ties):
                chord.tied_pitches.add(chord.pitches[-1])
        chord.syllables = _read_syllables(element) | chord.syllables
        chord.ends_slur |= any(slur.get("type") == "stop" for slur in element.iter("slur"))
        chord.fermata |= any(marks.find("fermata") is not None for marks in element.findall("notations"))

    def _read_barline(self, element: Element, navigation: Navigation) -> None:
        for repeat in element.findall("repeat"):
            if repeat.get("direction") == "forward":
                navigation.starts_repeat = True
                self._endings = navigation.endings = frozenset()  # a last ending often has no stop
            else:
                navigation.ends_repeat = True
                navigation.repeat_count = int(try_parse_number(repeat.get("times", "")) or 0)
        for ending in element.findall("ending"):
            if ending.get("type") == "start":
                self._endings = navigation.endings = _parse_passes(ending.get("number", ""))
            else:
                self._endings = frozenset()
        if navigation.ends_repeat:
            self._endings = frozenset()
        navigation.marks |= {mark for mark in ("segno", "coda") if element.find(mark) is not None}


def _add_chord(bar: Bar, chord: Chord, element: Element) -> None:
    is_spacer = element.find("rest") is not None and element.get("print-object") == "no"
    if is_spacer or element.find("cue") is not None or chord.duration < TOLERANCE:
        return
    staff, voice = (element.findtext(tag, "1").strip() for tag in ("staff", "voice"))
    # `<voice>` is optional, so a `<backup>` alone may start another voice.
    for index in range(_MAX_UNLABELLED_VOICES):
        chords = bar.voices.setdefault((staff, f"{voice}.{index}"), [])
        if not chords or chords[-1].end < chord.start + TOLERANCE:
            chords.append(chord)
            return
    raise FormatError(f"voice {quote_text(voice)} has more than {_MAX_UNLABELLED_VOICES} overlapping notes")


def _read_number(element: Element, tag: str, default: float) -> float:
    text = element.findtext(tag)
    if text is None:
        return default
    if (number := try_parse_number(text)) is None:
        raise FormatError(f"<{tag}> contains {quote_text(text)}, not a number")
    return number


def _parse_passes(numbers: str) -> frozenset[int]:
    """Return the pass numbers in an ending's `numbers`, such as "1", "1, 2" or "1-3"."""
    ranges = re.findall(r"(\d\d?)(?:-(\d\d?))?", numbers)
    return frozenset(number for first, last in ranges for number in range(int(first), int(last or first) + 1))


def _read_syllables(note: Element) -> dict[str, Syllable]:
    syllables: dict[str, Syllable] = {}
    for lyric in note.findall("lyric"):
        # Several texts on a note are syllables of different words, sung as one.
        text = " ".join(child.text or "" for child in lyric.findall("text")).replace("‿", " ")
        text = _VERSE_NUMBER.sub("", normalize_text(text))
        syllabics = [child.text for child in lyric.findall("syllabic")]
        joined = text.endswith("-") or syllabics[-1:] in (["begin"], ["middle"])
        verse = lyric.get("number") or lyric.get("name") or "1"
        is_refrain = bool(_REFRAIN_NAME.search(f"{lyric.get('name', '')} {verse}"))
        extender = lyric.find("extend")
        is_extended = text.endswith("_") if extender is None else extender.get("type") != "stop"
        if any(map(str.isalnum, text)) and text != "ー":
            syllables.setdefault(verse, Syllable(text.strip("-_ "), joined, is_extended, is_refrain))
        elif extender is not None or text in MELISMA_MARKS:
            syllables.setdefault(verse, Syllable("", False, is_extended, is_refrain))
    return syllables


def _read_direction(element: Element, bar: Bar, position: float) -> None:
    """Add the tempo and marks of `element` to `bar`. `<sound>` takes precedence over printed text."""
    sounds = [sound.attrib for sound in element.iter("sound")]
    tempos = [try_parse_number(sound["tempo"]) for sound in sounds if "tempo" in sound]
    if tempo := next(iter(tempos), None):
        bar.tempos[position] = tempo
    elif tempo := _read_metronome(element):
        bar.tempos.setdefault(position, tempo)
    marks = {mark for sound in sounds for mark in _SOUND_MARKS if sound.get(mark, "no") != "no"}
    printed_marks = parse_jump_marks(element)
    bar.navigation.marks |= marks | (printed_marks - set(_SOUND_MARKS)) if marks else printed_marks


def _read_metronome(element: Element) -> float | None:
    metronome = element.find("direction-type/metronome")
    if metronome is None or not (rate := re.search(r"\d{1,3}(\.\d+)?", metronome.findtext("per-minute", ""))):
        return None
    dot_factor = 2 - 0.5 ** len(metronome.findall("beat-unit-dot"))
    return float(rate[0]) * _BEAT_UNIT_QUARTERS.get(metronome.findtext("beat-unit", ""), 1.0) * dot_factor
