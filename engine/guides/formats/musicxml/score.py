"""Builds a guide for each voice of a score, with its repeats expanded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import accumulate, groupby
from operator import or_
from xml.etree.ElementTree import Element

from unchoir.engine.guides.formats.divisi import Voice, divide_part
from unchoir.engine.guides.formats.errors import MAX_ENTRIES, MAX_PARTS, FormatError, check_count
from unchoir.engine.guides.formats.melody import TempoMap, extend_over_notes
from unchoir.engine.guides.formats.musicxml.measures import TOLERANCE, Bar, Chord, PartReader, Syllable
from unchoir.engine.guides.formats.musicxml.repeats import MAX_BARS, PlayOrder, compute_play_order
from unchoir.engine.guides.formats.musicxml.staves import build_staves
from unchoir.engine.guides.formats.musicxml.verses import LocatedChord, count_verses, select_syllables
from unchoir.engine.guides.formats.syllables import classify_unit
from unchoir.engine.guides.formats.text import normalize_text
from unchoir.engine.guides.formats.voices import is_instrument, split_voice_names
from unchoir.engine.guides.guide import Clock, Guide, Lyric, Note, Span, Unit

_DEFAULT_TEMPO = 120.0
_MIN_DISTINCT_RATIO = 0.25
"""A second voice is a separate part if it differs from the one above on this fraction of its notes."""

type _Line = list[list[Chord]]
"""One voice: for each bar, chords of at most one pitch."""


@dataclass(frozen=True)
class _Timeline:
    order: PlayOrder
    tempos: Sequence[TempoMap]
    """One for each written bar, relative to the start of that bar."""
    starts: Sequence[float]
    """The start time of each bar in play order, then the end time."""
    visit_counts: Counter[int]
    sections: Sequence[int]
    """For each written bar, the first bar of the range that is sung on the same passes."""

    def iterate_chords(self, line: _Line) -> Iterator[tuple[Span, Chord, int, int]]:
        """Yield the span, chord, bar index and visit index of each chord of `line`, in play order."""
        visit_counts: Counter[int] = Counter()
        for bar, start in zip(self.order.bars, self.starts, strict=False):
            to_seconds = self.tempos[bar].to_seconds
            for chord in line[bar]:
                span = Span(to_seconds(chord.start), to_seconds(chord.end))
                yield span.shift_times(start), chord, bar, visit_counts[bar]
            visit_counts[bar] += 1


def read_score(root: Element) -> list[Guide]:
    """Return a guide for each voice of the score `root`."""
    if next(root.iter("pitch"), None) is None:
        return []
    check_count(sum(1 for _ in root.iter("note")), "notes")
    parts = _read_parts(root)
    if not parts:
        return []
    timeline = _build_timeline([bars for _, bars in parts])
    voices = [voice for name, bars in parts for voice in _find_voices(name or "Part", bars)]
    voices.sort(key=lambda voice: voice.is_divisi)
    check_count(len(voices), "parts", MAX_PARTS)
    check_count(sum(timeline.visit_counts[int(key[0])] for voice in voices for key in voice.line), "notes")
    lines = [_group_by_bar(voice, len(timeline.tempos)) for voice in voices]
    strophe_count = max((_count_strophes(line, timeline) for line in lines), default=1)
    return [
        _build_guide(voice, line, timeline, strophe_count) for voice, line in zip(voices, lines, strict=True)
    ]


def _read_parts(root: Element) -> list[tuple[str, list[Bar]]]:
    names = {
        part.get("id"): normalize_text(part.findtext("part-name", ""))
        or normalize_text(part.findtext("part-abbreviation", ""))
        for part in root.iterfind("part-list/score-part")
    }
    measures_by_part: dict[str | None, list[tuple[Element, Element]]] = {}
    # A partwise score nests bars in parts, and a timewise score nests parts in bars.
    for part in root.findall("part"):
        measures_by_part[part.get("id")] = [(bar, bar) for bar in part.findall("measure")]
    for bar in root.findall("measure"):
        for part in bar.findall("part"):
            measures_by_part.setdefault(part.get("id"), []).append((bar, part))
    check_count(len(measures_by_part), "parts", MAX_PARTS)
    bar_count = max(map(len, measures_by_part.values()), default=0)
    check_count(bar_count, "bars", MAX_BARS)
    element_count = sum(len(content) for measures in measures_by_part.values() for _, content in measures)
    check_count(element_count, "notes and directions", 2 * MAX_ENTRIES)
    check_count(bar_count * len(measures_by_part), "bars in all its parts")
    parts = []
    for part_id, measures in measures_by_part.items():
        name, reader = names.get(part_id, ""), PartReader()
        try:
            bars = [reader.read_bar(bar.get("number", "?"), content) for bar, content in measures]
        except FormatError as error:
            raise FormatError(f"{name[:40]}, {error}".removeprefix(", ")) from None
        parts.append((name, bars + [Bar() for _ in range(bar_count - len(bars))]))
    return parts


def _build_timeline(parts: Sequence[Sequence[Bar]]) -> _Timeline:
    navigation, tempos, durations = [], [], []
    beat_seconds = 60 / _DEFAULT_TEMPO
    for bars in zip(*parts, strict=True):
        chords = (chord for bar in bars for voice in bar.voices.values() for chord in voice)
        verse_count = count_verses(chords)
        navigation.append(replace(reduce(or_, (bar.navigation for bar in bars)), verse_count=verse_count))
        marks = [mark for bar in reversed(bars) for mark in bar.tempos.items()]
        changes = {position: 60 / tempo for position, tempo in marks if tempo >= 1}
        tempos.append(TempoMap(changes, beat_seconds))
        durations.append(tempos[-1].to_seconds(max(bar.duration for bar in bars) or bars[0].metre))
        beat_seconds = changes[max(changes)] if changes else beat_seconds
    order = compute_play_order(navigation)
    starts = list(accumulate((durations[bar] for bar in order.bars), initial=0.0))
    visit_counts, sections = Counter(order.bars), [0]
    for index in range(1, len(navigation)):
        previous, current = navigation[index - 1], navigation[index]
        is_boundary = current.starts_repeat or previous.ends_repeat or current.endings != previous.endings
        starts_section = is_boundary or visit_counts[index] != visit_counts[index - 1]
        sections.append(index if starts_section else sections[-1])
    return _Timeline(order, tempos, starts, visit_counts, sections)


def _find_voices(name: str, bars: Sequence[Bar]) -> list[Voice[Chord]]:
    """Return the voices of a part from the top down. An instrument has only those with lyrics, or one."""
    if len(bars) > 1 and 2 * bars[0].duration <= min(bars[0].metre, bars[1].duration):
        for chords in bars[0].voices.values():
            for chord in chords:
                chord.is_anacrusis = True
    staves = build_staves(bars, len(split_voice_names(name)) > 1, shares_lyrics=not is_instrument(name))
    voices = divide_part(name, staves, _MIN_DISTINCT_RATIO)
    if not is_instrument(name):
        return voices
    voices = [voice for voice in voices if count_verses(voice.line.values())] or voices[:1]
    return [voices[0]._replace(name=name)] if len(voices) == 1 else voices


def _group_by_bar(voice: Voice[Chord], bar_count: int) -> _Line:
    line: _Line = [[] for _ in range(bar_count)]
    for key, chord in voice.line.items():
        line[int(key[0])].append(chord)
    return line


def _count_strophes(line: _Line, timeline: _Timeline) -> int:
    """Return how often the piece is sung to cover the verses of `line`. Isolated extra lines are ignored."""
    strophe_counts = [
        -(-count_verses(line[bar]) // visit_count)
        for bar, visit_count in timeline.visit_counts.items()
        if any(not syllable.is_refrain for chord in line[bar] for syllable in chord.syllables.values())
    ]
    return sorted(strophe_counts)[len(strophe_counts) * 3 // 4] if strophe_counts else 1


def _build_guide(voice: Voice[Chord], line: _Line, timeline: _Timeline, strophe_count: int) -> Guide:
    sections: dict[int, list[LocatedChord]] = {
        section: [(bar, chord) for bar in bars for chord in line[bar] if chord.syllables]
        for section, bars in groupby(range(len(line)), timeline.sections.__getitem__)
    }

    @cache
    def get_syllables(section: int, pass_index: int) -> dict[tuple[int, float], Syllable]:
        return select_syllables(sections[section], pass_index)

    notes: list[Note] = []
    lyrics: list[list[Lyric]] = [[] for _ in range(strophe_count)]
    for (start, end), chord, bar, visit in timeline.iterate_chords(line):
        if end - start < 2 * TOLERANCE or (notes and start < notes[-1].end - TOLERANCE):
            continue
        for strophe_index, verse in enumerate(lyrics):
            pass_index = strophe_index * timeline.visit_counts[bar] + visit
            if syllable := get_syllables(timeline.sections[bar], pass_index).get((bar, chord.start)):
                in_word = syllable.joined or (bool(verse) and verse[-1].is_joined)
                unit = Unit.SYLLABLE if in_word or " " in syllable.text else classify_unit(syllable.text)
                verse.append(Lyric(start, end, syllable.text, unit, syllable.joined))
        pitch = chord.pitches[0]
        continues_note = notes and notes[-1].pitch == pitch and start < notes[-1].end + TOLERANCE
        is_tied = continues_note and pitch in chord.tied_pitches
        if is_tied and not any(verse and verse[-1].start == start for verse in lyrics):
            notes[-1] = replace(notes[-1], end=end, fermata=notes[-1].fermata or chord.fermata)
        else:
            start = max(start, notes[-1].end) if notes else start
            notes.append(Note(start, end, pitch, chord.fermata))
    first_verse, *later_verses = (extend_over_notes(verse, notes) for verse in lyrics)
    return Guide(
        first_verse,
        tuple(notes),
        voice.name,
        lyric_clock=Clock.SCORE,
        is_complete_part=True,
        skips=tuple(
            sorted(
                Span(timeline.starts[start], timeline.starts[stop])
                for start, stop in timeline.order.skips
                if stop > start
            )
        ),
        verses=tuple(later_verses),
        length=timeline.starts[-1],
        is_divisi=voice.is_divisi,
        warnings=voice.warnings,
    )
