"""Splits the voices and chords of a staff into monophonic lines."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from unchoir.engine.guides.formats.divisi import Split, Staff, VoiceLine
from unchoir.engine.guides.formats.musicxml.measures import TOLERANCE, Bar, Chord

_MAX_STAVES = 8
_MAX_VOICES_PER_BAR = 8
_MIN_LYRIC_RATIO = 0.25
"""A voice with fewer syllables than this, relative to another on its staff, sings the other's lyrics."""


class _Onset(NamedTuple):
    bar_index: int
    position: float
    chords: dict[int, Chord]
    """The chord or rest that each written voice has at `position`, by the voice's rank on the staff."""


def get_natural_key(label: str) -> list[tuple[int, str]]:
    """Return a sort key that orders "2" before "10"."""
    return [(len(token), token) for token in re.findall(r"\d+|\D+", label)]


def build_staves(bars: Sequence[Bar], is_named_by_voice: bool, shares_lyrics: bool) -> list[Staff[Chord]]:
    """Return the staves that have notes. Their lines are keyed by bar index, position and pitch.

    `is_named_by_voice` says that the part's name lists its voices, which are then ordered by pitch.
    """
    labels = {staff for staff, _ in _find_pitched_voices(bars)}
    staves = []
    for label in sorted(labels, key=get_natural_key)[:_MAX_STAVES]:
        onsets = list(_find_onsets(bars, label))
        if is_named_by_voice:
            onsets = _order_by_pitch(onsets)
        if shares_lyrics:
            onsets = _share_lyrics(onsets, is_named_by_voice)
        polyphony = max((len(_list_slots(onset)) for onset in onsets), default=1)
        voice_count = len({rank for onset in onsets for rank in onset.chords})
        staves.append(Staff(polyphony, cache(partial(_split_onsets, onsets)), voice_count))
    return staves


def _find_pitched_voices(bars: Sequence[Bar]) -> set[tuple[str, str]]:
    """Return the staff and voice labels that have a note in `bars`."""
    return {
        key for bar in bars for key, chords in bar.voices.items() if any(chord.pitches for chord in chords)
    }


def _find_onsets(bars: Sequence[Bar], staff: str) -> Iterator[_Onset]:
    labels = {voice for label, voice in _find_pitched_voices(bars) if label == staff}
    ranks = {voice: rank for rank, voice in enumerate(sorted(labels, key=get_natural_key))}
    for bar_index, bar in enumerate(bars):
        voices = sorted(
            (ranks[voice], chords)
            for (label, voice), chords in bar.voices.items()
            if label == staff and voice in ranks
        )[:_MAX_VOICES_PER_BAR]
        for position in sorted({chord.start for _, chords in voices for chord in chords if chord.pitches}):
            active_chords = {}
            for rank, chords in voices:
                index = bisect_right(chords, position, key=lambda chord: chord.start) - 1
                if index >= 0 and chords[index].end > position + TOLERANCE:
                    active_chords[rank] = chords[index]
            if active_chords:
                yield _Onset(bar_index, position, active_chords)


def _order_by_pitch(onsets: list[_Onset]) -> list[_Onset]:
    """Swap the first two voices if the second is above the first at over three quarters of the onsets."""
    pairs = [
        (onset.chords[0].pitches, onset.chords[1].pitches)
        for onset in onsets
        if {0, 1} <= onset.chords.keys()
    ]
    intervals = [max(second) - max(first) for first, second in pairs if first and second]
    if sum(interval > 0 for interval in intervals) <= 0.75 * sum(interval != 0 for interval in intervals):
        return onsets
    swapped_ranks = {0: 1, 1: 0}
    swapped_onsets = []
    for onset in onsets:
        chords = sorted((swapped_ranks.get(rank, rank), chord) for rank, chord in onset.chords.items())
        swapped_onsets.append(onset._replace(chords=dict(chords)))
    return swapped_onsets


def _share_lyrics(onsets: list[_Onset], shares_upwards: bool) -> list[_Onset]:
    """Copy syllables, which hymnals print once for each staff, to the voices that have almost none."""
    counts: dict[int, int] = {}
    for onset in onsets:
        for rank, chord in onset.chords.items():
            counts[rank] = counts.get(rank, 0) + bool(chord.syllables and chord.start == onset.position)
    source_rank = max(counts, key=counts.__getitem__, default=0)
    for onset in onsets:
        source = onset.chords.get(source_rank)
        for rank, chord in onset.chords.items():
            is_target = (shares_upwards or rank > source_rank) and not chord.syllables
            is_sparse = counts[rank] < _MIN_LYRIC_RATIO * counts[source_rank]
            if source and source.start == chord.start and is_target and is_sparse:
                onset.chords[rank] = replace(chord, syllables=source.syllables)
    return onsets


def _list_slots(onset: _Onset) -> list[tuple[Chord, float | None]]:
    """Return one entry for each pitch, by voice and from the top down, and one with None for each rest."""
    return [
        (chord, pitch)
        for chord in onset.chords.values()
        for pitch in (sorted(chord.pitches, reverse=True) if chord.pitches else [None])
    ]


def _select_slots(onset: _Onset, count: int) -> list[tuple[Chord, float | None]]:
    """Return at most `count` slots."""
    slots = _list_slots(onset)
    if len(slots) <= count:
        # Upper voices that are not written rest, whereas lower ones sing in unison.
        rest_count = min(min(onset.chords), count - len(slots))
        return [(slots[0][0], None)] * rest_count + slots
    if len(onset.chords) >= count:
        return [(chord, max(chord.pitches, default=None)) for chord in onset.chords.values()][:count]
    return [*slots[: count - 1], slots[-1]]


def _split_onsets(onsets: Sequence[_Onset], count: int) -> Split[Chord]:
    lines: list[VoiceLine[Chord]] = [{} for _ in range(count)]
    ambiguous_counts = [0] * count
    all_keys: set[tuple[float, ...]] = set()
    for onset in onsets:
        for chord in onset.chords.values():
            all_keys.update((onset.bar_index, chord.start, pitch) for pitch in chord.pitches)
        slots = _select_slots(onset, count)
        for rank, line in enumerate(lines):
            chord, pitch = slots[rank * len(slots) // count]
            if pitch is None or chord.start != onset.position:
                continue
            if line and (key := next(reversed(line)))[0] == onset.bar_index:
                previous = line[key]
                if previous.end > chord.start + TOLERANCE:
                    # A longer note that another line has too is that line's alone.
                    del line[key]
                    if not any(key in other_line for other_line in lines):
                        line[key] = replace(previous, duration=chord.start - previous.start)
            line[onset.bar_index, chord.start, pitch] = replace(chord, pitches=[pitch])
            ambiguous_counts[rank] += 1 < len(slots) < count and 0 < rank < count - 1
    return Split(lines, len(all_keys.difference(*lines)), ambiguous_counts)
