"""Parses HTK labels, monophone or Sinsy full-context: `start end label`, in units of 100 ns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from unchoir.engine.guides.formats.cues import Cue, build_guide, make_cue
from unchoir.engine.guides.formats.melody import compute_pitch, extract_top_line
from unchoir.engine.guides.formats.timestamps import parse_time, try_parse_number
from unchoir.engine.guides.guide import Clock, Guide, Note

UNITS_PER_SECOND = 1e7

_CONTEXT_PHONEME = re.compile(r"[^-]*-([^-+]+)\+")
_CONTEXT_NOTE = re.compile(r"/E:([A-G])([b#]?)(\d)\][^/]*/?[^/]*")


def has_htk_units(rows: Sequence[Sequence[str]], suffix: str) -> bool:
    """Return whether the times in `rows` are in units of 100 ns: a `.lab` `suffix` may also hold seconds."""
    times = [time for cells in rows for cell in cells[:2] if (time := try_parse_number(cell)) is not None]
    # With another suffix such numbers may be sample indices, unless there are HTK silence labels.
    is_htk = suffix == ".lab" or any(cells[-1].strip() in ("sil", "pau") for cells in rows)
    return is_htk and max(times, default=0.0) > 1e5


def extract_phoneme(label: str) -> str:
    """Return the central phoneme of the full-context `label`, or `label` if it has no context."""
    context = _CONTEXT_PHONEME.match(label)
    return context[1] if context else label


def read_labels(rows: Sequence[tuple[int, Sequence[str]]]) -> Guide:
    """Return the guide of `rows`, which are pairs of a line number and cells."""
    labels = []
    for line_number, cells in rows:
        if list(cells) == ["."]:  # terminates a master label file
            continue
        start, end = (parse_time(cell, line_number, UNITS_PER_SECOND) for cell in [*cells, ""][:2])
        words = " ".join(cells[2:]).split()
        if len(words) > 1 and "." in words[1] and try_parse_number(words[1]) is not None:
            del words[1:]  # a recogniser's score, and what follows it
        labels.append(make_cue(start, end, " ".join(words), line_number))
    labels.sort(key=lambda label: label.start)
    notes = _extract_notes(labels)
    # In labels generated from a score, every phoneme of a note has the times of that note.
    divided = _divide_equal_spans(labels) if notes else labels
    clock = Clock.RECORDING if divided == labels else Clock.SCORE
    is_full_context = any("/A:" in label.text for label in labels)
    cues = [replace(label, text=extract_phoneme(label.text)) for label in divided]
    guide = build_guide(cues, is_full_context, daw_markers=False)
    return replace(guide, notes=notes, lyric_clock=clock, note_clock=clock)


def _extract_notes(labels: Sequence[Cue]) -> tuple[Note, ...]:
    """Return the notes in field E of `labels`. The field includes the position in the bar."""
    notes: list[Note] = []
    previous_field = ""
    for label in labels:
        field = _CONTEXT_NOTE.search(label.text)
        if field and label.end is not None:
            if field[0] == previous_field:
                notes[-1] = replace(notes[-1], end=max(label.end, notes[-1].end))
            else:
                alter = {"#": 1, "b": -1, "": 0}[field[2]]
                notes.append(Note(label.start, label.end, compute_pitch(field[1], alter, int(field[3]))))
        previous_field = field[0] if field and notes else ""
    return extract_top_line(notes)


def _divide_equal_spans(labels: Sequence[Cue]) -> list[Cue]:
    divided = []
    for (start, end), group in groupby(labels, key=lambda label: (label.start, label.end)):
        simultaneous = list(group)
        if end is None or len(simultaneous) == 1:
            divided += simultaneous
            continue
        step = (end - start) / len(simultaneous)
        for index, label in enumerate(simultaneous):
            divided.append(Cue(start + index * step, start + (index + 1) * step, label.text))
    return divided
