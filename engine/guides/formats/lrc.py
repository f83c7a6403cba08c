"""Parses LRC: `[mm:ss.xx]` before each line, repeated timestamps, word timestamps and the offset tag."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from unchoir.engine.guides.formats.cues import Cue, build_guide, make_word_timed_cue
from unchoir.engine.guides.formats.document import Document
from unchoir.engine.guides.formats.errors import MAX_ENTRIES, FormatError, check_count, quote_text
from unchoir.engine.guides.formats.timestamps import parse_time, try_parse_number
from unchoir.engine.guides.guide import Guide, Lyric

_TIME = r"-?\d+:\d+(?:[.,:]\d+){0,2}"
_LINE_TIMESTAMP = re.compile(rf"\s*\[ ?({_TIME}) ?\]")
_WORD_TIMESTAMP = re.compile(rf"[<\[] ?({_TIME}) ?[>\]]")
_MALFORMED_TIMESTAMP = re.compile(r"\s*\[ ?\d+[:.]\S*")
_OFFSET = re.compile(r"\s*\[\s*offset\s*:([^\]]*)\]", re.IGNORECASE)
_SINGER = re.compile(r"\s*(?:[MFD]|v\d+):")
_BACKING_GROUP = re.compile(rf"\[\s*bg\s*:(?:[^\[\]]|\[{_TIME}\])*+\]?", re.IGNORECASE)


def count_matches(document: Document) -> int:
    """Return how many of `document.first_lines` start with a timestamp."""
    return sum(_LINE_TIMESTAMP.match(line) is not None for _, line in document.first_lines)


def read_parts(document: Document) -> list[Guide]:
    """Return the one guide of the LRC `document`."""
    lines = document.lines
    check_count(_WORD_TIMESTAMP.subn("", document.text, count=MAX_ENTRIES + 1)[1], "timestamps")
    cues: list[Cue] = []
    offset, token_count = 0.0, 0
    for line_number, line in lines:
        if tag := _OFFSET.match(line):
            milliseconds = try_parse_number(tag[1].strip() or "0")
            if milliseconds is None:
                raise FormatError(
                    f"the offset {quote_text(tag[1])} is not a number of milliseconds", line_number
                )
            offset = milliseconds / 1000
        starts, position = [], 0
        while timestamp := _LINE_TIMESTAMP.match(line, position):
            starts.append(_parse_timestamp(timestamp[1], line_number))
            position = timestamp.end()
        if malformed := _MALFORMED_TIMESTAMP.match(line, position):
            message = f"{quote_text(malformed[0].strip())} is not a timestamp like [01:23.45]"
            raise FormatError(message, line_number)
        if _BACKING_GROUP.fullmatch(line[position:].strip()):
            continue  # An empty cue here would end the lead's line.
        singer = _SINGER.match(line, position)
        fields = _WORD_TIMESTAMP.split(_BACKING_GROUP.sub("", line[singer.end() if singer else position :]))
        texts = fields[::2]
        word_times = [_parse_timestamp(timestamp, line_number) for timestamp in fields[1::2]]
        token_count += len(starts) * len(texts)
        check_count(token_count, "lyrics")
        # The word timestamps of a repeated line refer to the occurrence that is nearest to them.
        origin = min(starts, key=lambda start: abs(start - word_times[0]), default=0.0) if word_times else 0.0
        for start in starts:
            cues.append(
                make_word_timed_cue(start, None, texts, [time + start - origin for time in word_times])
            )
    originals, translations = _split_translations(cues)
    guide = build_guide(originals, daw_markers=False)
    annotations = guide.annotations + tuple(Lyric(cue.start, None, cue.text.strip()) for cue in translations)
    # A positive offset shifts the lyrics earlier.
    return [replace(guide, annotations=annotations).shift_times(-offset)]


def _parse_timestamp(timestamp: str, line_number: int) -> float:
    if timestamp.count(":") == 2 and not re.search("[.,]", timestamp):
        timestamp = ".".join(timestamp.rsplit(":", 1))  # mm:ss:xx
    return parse_time(timestamp, line_number)


def _split_translations(cues: Sequence[Cue]) -> tuple[list[Cue], list[Cue]]:
    """Return the originals and translations in `cues`. Bilingual files use most timestamps twice."""
    text_counts = Counter(start for start, _ in {(cue.start, cue.text) for cue in cues if cue.text.strip()})
    if 2 * sum(count > 1 for count in text_counts.values()) <= len(text_counts):
        return list(cues), []
    originals: list[Cue] = []
    translations: list[Cue] = []
    for cue in cues:
        is_first = not cue.text.strip() or text_counts.pop(cue.start, 0)
        (originals if is_first else translations).append(cue)
    return originals, translations
