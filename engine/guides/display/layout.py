"""Divides the written text of lyrics into lines, and the lines into words."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from unchoir.engine.guides.backing_vocals import MASK, mask_backing_vocals
from unchoir.engine.guides.display.lines import DisplayLine, Fragment, count_columns
from unchoir.engine.guides.formats.spelling import partition_text
from unchoir.engine.guides.guide import Lyric, Span, Unit, WordPosition, get_start

MAX_WRITTEN_COLUMNS = 120
"""A line of the user's that is wider than this is a paragraph, and is divided."""
MAX_INFERRED_COLUMNS, MAX_PAUSE_SECONDS = 44, 0.4
"""The limits of a line, if the guide has no line breaks."""

_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u1780-\u17ff\u3000-ヿ㐀-鿿\uff00-\uff9f]")
"""Thai, Lao, Khmer, Japanese and Chinese."""
_CLAUSE_END = re.compile(r"[.,;:!?、。！？]\W*$")


class TextToken(NamedTuple):
    text: str
    lyric_index: int
    position: WordPosition | None = None
    """None for text that the lead does not sing."""
    is_joined: bool = False
    """A line may not break after it."""


type TextLine = list[TextToken]


def lay_out_lyrics(
    lyrics: Sequence[Lyric], words: Sequence[Sequence[str]], spans: Mapping[WordPosition, Span]
) -> list[TextLine]:
    """Return the lines of `lyrics`, with a token for each of their `words`.

    Where lines must be inferred, they break at the pauses between the `spans` of the words.
    """
    line_count = sum(lyric.unit is Unit.LINE for lyric in lyrics)
    has_breaks = 4 * line_count > len(lyrics) or any(lyric.ends_line for lyric in lyrics)
    texts = [lyric.written_text or lyric.text for lyric in lyrics]
    lines: list[TextLine] = [[]]
    for index, (lyric, masked_text) in enumerate(zip(lyrics, mask_backing_vocals(texts), strict=True)):
        separator = lyric.separator
        if separator is None:
            separator = _infer_separator(lyric, lyrics[min(index + 1, len(lyrics) - 1)], has_breaks)
        for token in _tokenize_text(texts[index] + separator, masked_text + separator, words[index], index):
            is_joined = lyric.is_joined and lyric.unit is not Unit.LINE
            lines[-1].append(token._replace(is_joined=is_joined))
            if token.text.endswith("\n"):
                lines.append([])
    max_columns = MAX_WRITTEN_COLUMNS if has_breaks else MAX_INFERRED_COLUMNS
    if not has_breaks:
        lines = [part for line in lines for part in _split_at_pauses(line, spans)]
    parts = (part for line in lines for part in _split_wide_line(line, max_columns, spans))
    return [line for line in map(_strip_line, parts) if line]


def lay_out_timed_lyrics(lyrics: Sequence[Lyric]) -> list[DisplayLine]:
    """Return the lines of `lyrics`, which are sorted and keep their own times."""
    spans = {
        WordPosition(index, 0): Span(get_start(lyric), lyric.end or get_start(lyric))
        for index, lyric in enumerate(lyrics)
    }
    lines = []
    for tokens in lay_out_lyrics(lyrics, [[lyric.text] for lyric in lyrics], spans):
        first_span, last_span = (spans[WordPosition(tokens[index].lyric_index, 0)] for index in (0, -1))
        word_spans = {} if all(lyrics[token.lyric_index].unit is Unit.LINE for token in tokens) else spans
        lines.append(DisplayLine(Span(first_span.start, last_span.end), make_fragments(tokens, word_spans)))
    return lines


def make_fragments(tokens: TextLine, spans: Mapping[WordPosition, Span]) -> tuple[Fragment, ...]:
    """Return `tokens` as fragments, timed by `spans`."""
    return tuple(Fragment(token.text, token.position and spans.get(token.position)) for token in tokens)


def _infer_separator(lyric: Lyric, next_lyric: Lyric, has_breaks: bool) -> str:
    if lyric.is_joined:
        return ""
    if lyric.ends_line or (has_breaks and Unit.LINE in (lyric.unit, next_lyric.unit)):
        return "\n"
    is_unspaced = all(map(_UNSPACED_SCRIPT.match, (lyric.text[-1:], next_lyric.text[:1])))
    return "" if is_unspaced else " "


def _tokenize_text(
    text: str, masked_text: str, words: Sequence[str], lyric_index: int
) -> Iterator[TextToken]:
    """Yield the tokens of `text`, which end at its `words`, its line breaks and its backing vocals."""
    for word_index, word_slice in enumerate(partition_text(masked_text, words or [""])):
        position = WordPosition(lyric_index, word_index) if words else None
        for run in re.finditer(rf"{MASK}+\s*|[^{MASK}]+", masked_text[word_slice]):
            for part in text[word_slice][run.start() : run.end()].splitlines(keepends=True):
                if position and run[0][0] != MASK and re.search(r"[^\W_]|[*&]", part):
                    yield TextToken(part, lyric_index, position)
                    position = None
                else:
                    yield TextToken(part, lyric_index)


def _get_pause(left: TextToken, right: TextToken, spans: Mapping[WordPosition, Span]) -> float:
    left_span, right_span = (token.position and spans.get(token.position) for token in (left, right))
    has_end = left_span and left_span.end > left_span.start
    return max(right_span.start - left_span.end, 0.0) if has_end and left_span and right_span else 0.0


def _split_at_pauses(line: TextLine, spans: Mapping[WordPosition, Span]) -> list[TextLine]:
    stops = [
        index
        for index, (left, right) in enumerate(pairwise(line), 1)
        if not left.is_joined and _get_pause(left, right, spans) > MAX_PAUSE_SECONDS
    ]
    return [line[start:stop] for start, stop in pairwise([0, *stops, len(line)])]


def _split_wide_line(line: TextLine, max_columns: int, spans: Mapping[WordPosition, Span]) -> list[TextLine]:
    """Divide `line` until no part exceeds `max_columns`: at punctuation, capitals and pauses, if possible."""
    widths = list(accumulate(count_columns(token.text) for token in line))
    if len(line) < 2 or widths[-1] <= max_columns:
        return [line]

    def score_break(index: int) -> float:
        left, right = line[index - 1], line[index]
        imbalance = abs(2 * widths[index - 1] / widths[-1] - 1)
        is_capital = right.text[:1].isupper() and not re.match(r"I\b", right.text)
        evidence = 2 * min(_get_pause(left, right, spans), 0.5) + bool(_CLAUSE_END.search(left.text))
        # The large penalty near either end also bounds the depth of the recursion.
        return evidence + is_capital - imbalance - 4 * left.is_joined - 10 * (imbalance > 0.7)

    index = max(range(1, len(line)), key=score_break)
    return [
        part for half in (line[:index], line[index:]) for part in _split_wide_line(half, max_columns, spans)
    ]


def _strip_line(line: TextLine) -> TextLine:
    """Return `line` with each blank token joined to the previous one, and no space at its end."""
    tokens: TextLine = []
    for token in line:
        if token.text.strip():
            tokens.append(token)
        elif tokens:
            tokens[-1] = tokens[-1]._replace(text=tokens[-1].text + token.text)
    return [*tokens[:-1], *(token._replace(text=token.text.rstrip()) for token in tokens[-1:])]
