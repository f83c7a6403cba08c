"""Splits overlapping notes that carry no voice information, as on a MIDI channel, into monophonic lines."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from unchoir.engine.guides.formats.divisi import Split, Staff, VoiceLine
from unchoir.engine.guides.formats.melody import CHORD_ONSET_SECONDS, count_lost_notes, extract_top_line
from unchoir.engine.guides.guide import Note

_MAX_SUSTAINED_NOTES = 16

type _Onset = tuple[list[Note], list[Note]]
"""The notes that start together, from the top down, and the earlier notes that are sustained under them."""


def build_staff(notes: Sequence[Note], is_monophonic: bool) -> Staff[Note]:
    """Return the staff of `notes`. With `is_monophonic` it reports one voice, which is their top line."""
    onsets = [] if is_monophonic else list(_group_onsets(notes))
    polyphony = max((len(started) + len(sustained) for started, sustained in onsets), default=1)
    return Staff(polyphony, cache(partial(_split_notes, notes, onsets)))


def _group_onsets(notes: Sequence[Note]) -> Iterator[_Onset]:
    groups: list[list[Note]] = []
    for note in sorted((note for note in notes if note.end > note.start), key=lambda note: note.start):
        if not groups or note.start - groups[-1][0].start >= CHORD_ONSET_SECONDS:
            groups.append([])
        groups[-1].append(note)
    active_notes: list[Note] = []
    for started in groups:
        # A legato overlap ends before the midpoint of the next note.
        midpoint = min((note.start + note.end) / 2 for note in started)
        sustained = [note for note in active_notes[-_MAX_SUSTAINED_NOTES:] if note.end >= midpoint]
        yield sorted(started, key=lambda note: -note.pitch), sustained
        active_notes = sustained + started


def _split_notes(notes: Sequence[Note], onsets: Sequence[_Onset], count: int) -> Split[Note]:
    lines, shared_counts = _assign_notes(onsets, count) if count > 1 else ([[*extract_top_line(notes)]], [0])
    lost_count = count_lost_notes(notes, [note for line in lines for note in line])
    keyed_lines: list[VoiceLine[Note]] = [{(note.start, note.pitch): note for note in line} for line in lines]
    return Split(keyed_lines, lost_count, shared_counts)


def _assign_notes(onsets: Sequence[_Onset], count: int) -> tuple[list[list[Note]], list[int]]:
    """Return `count` lines, and for each the number of notes that it shares with another line."""
    lines: list[list[Note]] = [[] for _ in range(count)]
    for started, sustained in onsets:
        # A line keeps a note that it sustains, so that voices may cross.
        ranks = [rank for rank, line in enumerate(lines) if not line or line[-1] not in sustained]
        candidates = started
        if len(ranks) < len(started):
            ranks, candidates = list(range(count)), sorted(started + sustained, key=lambda note: -note.pitch)
        if len(candidates) > len(ranks):
            candidates = [*candidates[: len(ranks) - 1], candidates[-1]]
        for index, rank in enumerate(ranks):
            note, line = candidates[index * len(candidates) // len(ranks)], lines[rank]
            if note not in started:
                continue
            if line and line[-1].end > note.start:
                previous = line.pop()
                # A sustained note that another line has too was that line's solo, not a unison.
                is_solo = previous in sustained and any(voice and voice[-1] is previous for voice in lines)
                if not is_solo and previous.start < note.start:
                    line.append(replace(previous, end=note.start))
            line.append(note)
    line_note_ids = [set(map(id, line)) for line in lines]
    shared_counts = [
        len(note_ids & set().union(*line_note_ids[:rank], *line_note_ids[rank + 1 :]))
        for rank, note_ids in enumerate(line_note_ids)
    ]
    return lines, shared_counts
