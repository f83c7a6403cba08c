"""Computes the play order of bars from repeats, numbered endings, and jump marks such as D.C. and D.S."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from xml.etree.ElementTree import Element

from unchoir.engine.guides.formats.errors import check_count

MAX_BARS = 50_000
_MAX_JUMPS = 32
_JUMP_MARKS = {"dacapo", "dalsegno"}
_MAX_TEXT_LENGTH = 200
_GLYPHS = str.maketrans(
    dict.fromkeys("𝄌⊕⨁⌖Øø\ue048\ue049", " coda ")
    | dict.fromkeys("𝄋§\ue047\ue04a", " segno ")
    | dict.fromkeys("𝄊\ue046", " dc ")
    | dict.fromkeys("𝄉\ue045", " ds ")
)
_QUALIFIERS = (
    r"(?:(?:\d\w*|last|final|first|second|third|times?|x|only|on|the|after|verses?|repeats?|then|and|go|jump"
    r"|skip|poi|e|la|ultima|seconda|volta|rit\w*|rall\w*|poco|molto|m[ei]nuet\w*|scherzo) )*"
)
_DA_CAPO = r"(?:d ?c|da ?capo|from the (?:beginning|top))"
_DAL_SEGNO = r"(?:d ?s(?: ?s)?|d[ae]l ?s(?:egno)?|da segno|from the sign)"
_TO = r"(?:to|al|alla|all|a la|à la|zur|vers la)(?: the| la)?"
_PATTERNS = {
    "dalsegno": rf"(?:{_QUALIFIERS}(?:{_DA_CAPO} )?{_DAL_SEGNO}|.* {_DAL_SEGNO} {_TO}) .*",
    "dacapo": rf"(?:{_QUALIFIERS}{_DA_CAPO}|.* {_DA_CAPO} {_TO}) .*",
    "tocoda": rf"(?:coda )?{_QUALIFIERS}(?:{_TO} ?|da )coda .*",
    "fine": rf"{_QUALIFIERS}(?:fine|fin|ende?) {_QUALIFIERS}",
    "coda": r"(?:coda )+(?:\w{1,2} )?",
    "segno": r"(?:segno )+(?:\w{1,2} )?",
}
"""Tried in order against lower-case words, each followed by one space."""


@dataclass
class Navigation:
    """The repeat signs and jump marks of one bar."""

    starts_repeat: bool = False
    ends_repeat: bool = False
    repeat_count: int = 0
    """How often the segment that it ends is played, or 0 if unspecified."""
    endings: frozenset[int] = frozenset()
    """The passes that include this bar; empty for all."""
    marks: set[str] = field(default_factory=set)
    """Any of segno, coda, tocoda, fine, dacapo, dalsegno, and the jump targets alfine and alcoda."""
    verse_count: int = 0

    def __or__(self, other: Navigation) -> Navigation:
        """Merge with the same bar of the `other` part: scores often print signs only in the top part."""
        return Navigation(
            self.starts_repeat or other.starts_repeat,
            self.ends_repeat or other.ends_repeat,
            self.repeat_count or other.repeat_count,
            self.endings or other.endings,
            self.marks | other.marks,
            max(self.verse_count, other.verse_count),
        )


@dataclass
class PlayOrder:
    bars: list[int] = field(default_factory=list)
    skips: list[tuple[int, int]] = field(default_factory=list)
    """Slices of `bars` that are omitted when singers do not take a repeat."""

    def add_bar(self, bar: int) -> None:
        """Append the bar with index `bar`."""
        self.bars.append(bar)
        check_count(len(self.bars), "bars with repeats expanded", MAX_BARS)


def parse_jump_marks(direction: Element) -> set[str]:
    """Return the values for `Navigation.marks` that the words and symbols in `direction` stand for."""
    texts = [
        element.tag if element.tag in ("segno", "coda") else element.text or ""
        for element in direction.iter()
        if element.tag in ("words", "rehearsal", "symbol", "segno", "coda")
    ]
    if not texts:
        return set()
    # Formatting may split one instruction over several elements, or one direction may hold several.
    return _parse_jump_text(" ".join(texts)) or {mark for text in texts for mark in _parse_jump_text(text)}


def _parse_jump_text(text: str) -> set[str]:
    tokens = re.findall(r"[^\W_]+", text[:_MAX_TEXT_LENGTH].translate(_GLYPHS).casefold())
    words = "".join(f"{token} " for token in tokens)
    mark = next((mark for mark, pattern in _PATTERNS.items() if re.fullmatch(pattern, words)), None)
    if mark in _JUMP_MARKS:
        return {mark} | {f"al{target}" for target in ("fine", "coda") if target in tokens}
    return {mark} if mark else set()


def compute_play_order(navigation: Sequence[Navigation]) -> PlayOrder:
    """Return the order in which bars are played, given the `navigation` of each."""
    order = PlayOrder()
    segments = _split_segments(navigation)
    check_count(sum(bool(bar.marks & _JUMP_MARKS) for bar in navigation), "D.C. and D.S. marks", _MAX_JUMPS)
    resume_index = 0
    for segment in segments:
        segment = range(max(segment.start, resume_index), segment.stop)
        if not segment:
            continue
        skip_start = None
        start_index = segment.start
        for pass_number in range(1, _count_passes(navigation, segment) + 1):
            common_bars = [bar for bar in segment if bar >= start_index and not navigation[bar].endings]
            for bar in common_bars:
                order.add_bar(bar)
            # Omitting a pass jumps from `skip_start` to the ending of the next pass.
            if skip_start is not None and common_bars:
                order.skips.append((skip_start, len(order.bars)))
            skip_start = len(order.bars)
            ending = [bar for bar in segment if pass_number in navigation[bar].endings]
            for bar in ending:
                order.add_bar(bar)
            # A D.S. in an ending other than the last starts the next pass at the segno.
            returns_to_segno = ending and "dalsegno" in navigation[ending[-1]].marks
            start_index = _find_segno(navigation, ending[-1]) if returns_to_segno else segment.start
        last_pass = reversed(ending or common_bars)
        jump = next((bar for bar in last_pass if navigation[bar].marks & _JUMP_MARKS), None)
        if jump is not None:
            resume_index = _add_jump(order, navigation, segments, jump)
    return order


def _split_segments(navigation: Sequence[Navigation]) -> list[range]:
    """Split the bars into ranges that are each repeated whole, with their endings, or not at all."""
    boundaries = [0]
    for index in range(1, len(navigation)):
        previous, bar = navigation[index - 1], navigation[index]
        is_after_repeat = (previous.ends_repeat or previous.endings) and not bar.endings
        if bar.starts_repeat or is_after_repeat or (previous.marks & _JUMP_MARKS and not bar.endings):
            boundaries.append(index)
    return [range(start, stop) for start, stop in pairwise([*boundaries, len(navigation)]) if stop]


def _count_passes(navigation: Sequence[Navigation], segment: range) -> int:
    bars = [navigation[bar] for bar in segment]
    max_ending = max(max(bar.endings, default=1) for bar in bars)
    if not any(bar.ends_repeat for bar in bars):
        return max_ending
    if any(bar.endings for bar in bars):
        return max(max_ending, 2)
    return min(max(bars[-1].repeat_count, 0), MAX_BARS) or max(2, *(bar.verse_count for bar in bars))


def _find_segno(navigation: Sequence[Navigation], jump: int) -> int:
    """Return the nearest bar with a segno before bar `jump`, else `jump` if it has one, else 0."""
    return next((bar for bar in (*reversed(range(jump)), jump) if "segno" in navigation[bar].marks), 0)


def _add_jump(
    order: PlayOrder, navigation: Sequence[Navigation], segments: Sequence[range], jump: int
) -> int:
    """Add the bars sung after the D.C. or D.S. in bar `jump`, where repeats are not taken.

    Return the index of the bar to continue at, which is `len(navigation)` if the piece ends.
    """
    jump_marks = navigation[jump].marks
    first_index = _find_segno(navigation, jump) if "dalsegno" in jump_marks else 0
    bars = [bar for bar in _list_last_pass_bars(navigation, segments) if first_index <= bar <= jump]
    later_bars = range(jump + 1, len(navigation))
    coda = next((bar for bar in later_bars if "coda" in navigation[bar].marks), jump + 1)
    fine_exits = [bar for bar in bars if "fine" in navigation[bar].marks]
    coda_exits = [bar for bar in bars if "tocoda" in navigation[bar].marks and bar != jump]
    coda_exits = coda_exits or [bar for bar in bars if "coda" in navigation[bar].marks]
    if coda == len(navigation):
        coda_exits = []
    if fine_exits and coda_exits:
        takes_coda = "alcoda" in jump_marks or ("alfine" not in jump_marks and coda_exits[0] < fine_exits[0])
        fine_exits, coda_exits = ([], coda_exits) if takes_coda else (fine_exits, [])
    last_index = (fine_exits or coda_exits or [jump])[0]
    start = len(order.bars)
    for bar in bars:
        if bar <= last_index:
            order.add_bar(bar)
    order.skips.append((start, len(order.bars)))
    # In "D.C. al Fine e poi la Coda", the coda follows the Fine.
    if coda_exits or "alcoda" in jump_marks:
        return coda
    return len(navigation) if fine_exits else jump + 1


def _list_last_pass_bars(navigation: Sequence[Navigation], segments: Sequence[range]) -> list[int]:
    bars = []
    for segment in segments:
        pass_count = _count_passes(navigation, segment)
        bars += [
            bar for bar in segment if not navigation[bar].endings or pass_count in navigation[bar].endings
        ]
    return bars
