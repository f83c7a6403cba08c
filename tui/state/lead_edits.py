"""Translates edits of the lead's guide, part and words into option changes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.guide import Guide
from unchoir.engine.guides.sidecars import find_sidecars
from unchoir.engine.jobs.analysis import LeadAnalysis, TimedText
from unchoir.engine.jobs.option_types import Marker
from unchoir.engine.jobs.request import Request
from unchoir.tui.state.rows import Changes

_MIN_WORD_SECONDS = 0.02


def change_guide(request: Request, path: Path) -> Changes:
    """Return the changes that make `path` the lyrics, melody or both, and drop edits of the old guide."""
    parts = _read_parts(path, request)
    changes: Changes = {}
    if any(part.lyrics for part in parts):
        changes |= {"lyrics": path, "marker": None}
    if any(part.notes for part in parts):
        changes |= {"melody": path, "note": None, "part": None}
    if not changes:
        raise UnchoirError(f"{path.name} contains neither sung lyrics nor notes")
    return changes | {"offset": None}


def list_score_parts(request: Request) -> list[str]:
    """Return the part names of the score that `request` uses. The list is empty if it uses no score."""
    explicit_paths = [path for path in (request.melody, request.lyrics) if path]
    melody_path = None
    for path in explicit_paths or find_sidecars(request.input):
        try:
            parts = _read_parts(path, request)
        except UnchoirError:
            if explicit_paths:
                raise
            continue  # the engine also ignores an unreadable sidecar
        if len(parts) > 1:
            return [part.part for part in parts]
        melody_path = melody_path or (path if parts[0].notes else None)
    if melody_path:
        raise UnchoirError(
            f"there are no parts to choose from: the lead follows the melody in {melody_path.name}"
        )
    return []


def list_words(request: Request, analysis: LeadAnalysis) -> Sequence[TimedText]:
    """Return the words in time order. The markers of `request` are newer than `analysis`, so they win."""
    if not request.marker or any(marker.end is None for marker in request.marker):
        return analysis.words
    markers = sorted((marker.start, marker.end or 0, marker.text) for marker in request.marker)
    return [TimedText(start + request.offset, end + request.offset, text) for start, end, text in markers]


def replace_word(
    words: Sequence[TimedText], index: int, word: TimedText | None, offset: float
) -> list[Marker]:
    """Return `words` as markers less `offset`, with `word` at `index`. None removes that word.

    A neighbour shrinks, down to `_MIN_WORD_SECONDS`, to avoid an overlap. One that was adjacent stays so.
    """
    before, original, after = list(words[:index]), words[index], list(words[index + 1 :])
    if word is not None:
        min_start = before[-1].start + _MIN_WORD_SECONDS if before else 0
        max_end = after[0].end - _MIN_WORD_SECONDS if after else float("inf")
        start = min(max(word.start, min_start), max_end - _MIN_WORD_SECONDS)
        end = min(max(word.end, start + _MIN_WORD_SECONDS), max_end)
        if before and before[-1].end > min(start, original.start - _MIN_WORD_SECONDS):
            before[-1] = replace(before[-1], end=start)
        if after and after[0].start < max(end, original.end + _MIN_WORD_SECONDS):
            after[0] = replace(after[0], start=end)
        before.append(TimedText(start, end, word.text))
    return [
        Marker(round(word.start - offset, 3), round(max(word.start, word.end) - offset, 3), word.text)
        for word in before + after
    ]


def _read_parts(path: Path, request: Request) -> list[Guide]:
    from unchoir.engine.guides.reader import read_parts  # imports every parser, which would slow the start

    return read_parts(path, request.encoding)
