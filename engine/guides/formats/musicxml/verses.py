"""Selects the syllable that each note takes on each pass through a section."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from unchoir.engine.guides.formats.musicxml.measures import Chord, Syllable
from unchoir.engine.guides.formats.musicxml.staves import get_natural_key

MAX_VERSES = 20
_MIN_REFRAIN_SYLLABLES = 3
_MAX_MELISMA_SYLLABLES = 8

type LocatedChord = tuple[int, Chord]
"""A bar index and a chord in that bar."""


def count_verses(chords: Iterable[Chord]) -> int:
    """Return the largest number of lyric lines under one of `chords`."""
    return min(max((len(chord.syllables) for chord in chords), default=0), MAX_VERSES)


def select_syllables(section: Sequence[LocatedChord], pass_index: int) -> dict[tuple[int, float], Syllable]:
    """Return the syllables of one pass, by bar index and position. `section` has only chords with lyrics.

    Where the pass's verse has no syllables and others have, it either sustains its last syllable, or sings
    a refrain that is printed once for all verses.
    """
    entries = (entry for _, chord in section for entry in chord.syllables.items())
    verse = _select_verse((verse for verse, syllable in entries if not syllable.is_refrain), pass_index)

    def classify_chord(index: int) -> tuple[bool, bool]:
        syllables = section[index][1].syllables
        return verse in syllables, all(syllable.is_refrain for syllable in syllables.values())

    selected = {}
    for (has_verse, is_refrain), group in groupby(range(len(section)), classify_chord):
        indices = list(group)
        segment = section[indices[0] : indices[-1] + 1]
        source = verse
        if not has_verse:
            source = _select_verse((verse for _, chord in segment for verse in chord.syllables), pass_index)
            if not is_refrain and not _is_shared(section, indices[0], indices[-1] + 1, verse, source):
                continue
        for bar_index, chord in segment:
            if (syllable := chord.syllables.get(source)) and syllable.text:
                selected[bar_index, chord.start] = syllable
    return selected


def _select_verse(verses: Iterable[str], pass_index: int) -> str:
    """Return the one of `verses` for `pass_index`, cycling if there are fewer verses than passes."""
    sorted_verses = sorted(set(verses), key=get_natural_key)[:MAX_VERSES]
    return sorted_verses[pass_index % len(sorted_verses)] if sorted_verses else ""


def _is_shared(section: Sequence[LocatedChord], start: int, stop: int, verse: str, source: str) -> bool:
    """Return whether `verse`, which has no syllables in `section[start:stop]`, sings those of `source`."""
    syllable_count = stop - start
    (first_bar, _), (last_bar, last_chord) = section[start], section[stop - 1]
    previous_syllables = section[start - 1][1].syllables if start else {}
    resumes = stop < len(section) and verse in section[stop][1].syllables
    if syllable_count > _MAX_MELISMA_SYLLABLES:
        return True
    previous = previous_syllables.get(verse)
    if previous and (previous.joined or (previous.is_extended and (resumes or syllable_count == 1))):
        return False
    if syllable_count >= _MIN_REFRAIN_SYLLABLES:
        return True
    boundary_syllables = (previous_syllables.get(source), last_chord.syllables.get(source))
    is_within_word = any(syllable and syllable.joined for syllable in boundary_syllables)
    if is_within_word or (previous and syllable_count == 1 and last_chord.ends_slur):
        return False
    if start == 0 and resumes and syllable_count == 1 and last_chord.is_anacrusis:
        return False
    starts_bar = start == 0 or section[start - 1][0] != first_bar
    ends_bar = stop == len(section) or section[stop][0] != last_bar
    return (starts_bar and ends_bar) or (first_bar != last_bar and not resumes)
