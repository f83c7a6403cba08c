"""Orders and times the written lines of lyrics by their aligned words."""

from collections import Counter
from collections.abc import Iterable, Sequence

from unchoir.engine.guides.display.layout import TextLine, lay_out_lyrics, make_fragments
from unchoir.engine.guides.display.lines import DisplayLine, count_columns, find_omitted_texts
from unchoir.engine.guides.guide import WORDLESS, Lyric, Span, Unit, WordPosition, get_start

MAX_TEMPO_RATIO = 2.0
"""How much faster than the mean of the found lines a missing line may be sung, to fit in a gap."""
MAX_UNTIMED_SECONDS = 8.0
"""The limit for showing a backing vocal, or a line of which only the start is known."""

_MAX_QUOTE_LENGTH, _MAX_QUOTE_COUNT = 40, 3


def schedule_lines(
    lyrics: Sequence[Lyric],
    words: Sequence[Sequence[str]],
    timed_words: Sequence[tuple[WordPosition, Span]],
    duration_seconds: float,
) -> tuple[DisplayLine, ...]:
    """Return the lines of `lyrics` as they are sung in a recording of `duration_seconds`.

    `timed_words` are the occurrences of the `words` of each lyric, in time order. A line with none is kept
    without word times, if the guide gives its time or there is a gap for it between its neighbours.
    """
    if not timed_words:
        return ()
    text_lines = lay_out_lyrics(lyrics, words, dict(reversed(timed_words)))
    text_lines = [line for line in text_lines if _get_text(line).strip(WORDLESS + " ")]
    occurrences = _group_occurrences(text_lines, timed_words)
    found_lines = [line for _, line in occurrences]
    if not found_lines:
        return ()
    missing_by_predecessor = _find_missing_lines(text_lines, occurrences)
    column_seconds = sum(line.span.end - line.span.start for line in found_lines) / sum(
        count_columns(line.text) for line in found_lines
    )
    lines: list[DisplayLine] = []
    next_starts = [*(line.span.start for line in found_lines), duration_seconds]
    for (index, line), next_start in zip([(-1, None), *occurrences], next_starts, strict=True):
        lines += [line] if line else []
        gap = Span(line.span.end if line else 0.0, next_start)
        missing = [
            tokens
            for tokens in missing_by_predecessor.pop(index, [])
            if 0 <= get_start(lyrics[tokens[0].lyric_index]) < duration_seconds
        ]
        lines += _use_guide_times(missing, lyrics, line, gap) or _fill_gap(missing, gap, column_seconds)
    return tuple(lines)


def describe_missing_lines(lyrics: Sequence[Lyric], lines: Sequence[DisplayLine]) -> list[str]:
    """Return warnings about the lines of `lyrics` that `lines` omit, or show at an estimated time."""
    lyrics = [lyric for lyric in lyrics if lyric.unit is not Unit.PHONEME and lyric.text != WORDLESS]
    texts = list(map(_get_text, lay_out_lyrics(lyrics, [()] * len(lyrics), {})))
    outcomes = {
        "are left out of the timed lyrics": find_omitted_texts(texts, lines),
        "are shown without word times": [line.text for line in lines if line.is_estimated],
    }
    return [
        f"lines that were not found in the recording {outcome}: {_quote_texts(missing_texts)}"
        for outcome, missing_texts in outcomes.items()
        if missing_texts
    ]


def _quote_texts(texts: Sequence[str]) -> str:
    quotes = ", ".join(f'"{text[:_MAX_QUOTE_LENGTH]}"' for text in texts[:_MAX_QUOTE_COUNT])
    return f"{quotes} and {len(texts) - _MAX_QUOTE_COUNT} more" if len(texts) > _MAX_QUOTE_COUNT else quotes


def _get_text(line: TextLine) -> str:
    return "".join(token.text for token in line)


def _has_lead_words(line: TextLine) -> bool:
    return any(token.position for token in line)


def _group_occurrences(
    text_lines: Sequence[TextLine], timed_words: Iterable[tuple[WordPosition, Span]]
) -> list[tuple[int, DisplayLine]]:
    """Return the index in `text_lines`, and the timed line, for each time that a line is sung."""
    line_indices = {token.position: index for index, line in enumerate(text_lines) for token in line}
    groups: list[tuple[int, dict[WordPosition, Span]]] = []
    for position, span in timed_words:
        if (index := line_indices.get(position)) is None:
            continue
        if not groups or groups[-1][0] != index or position <= max(groups[-1][1]):
            groups.append((index, {}))
        groups[-1][1][position] = span
    return [
        (
            index,
            DisplayLine(
                Span(spans[min(spans)].start, spans[max(spans)].end), make_fragments(text_lines[index], spans)
            ),
        )
        for index, spans in groups
    ]


def _find_missing_lines(
    text_lines: Sequence[TextLine], occurrences: Sequence[tuple[int, DisplayLine]]
) -> dict[int, list[TextLine]]:
    """Return the `text_lines` without `occurrences`, by the index of the previous found line, or -1."""
    found_indices = {index for index, _ in occurrences}
    # A chorus that is written twice may have been matched twice with the same copy.
    surplus_counts = Counter(line.text for _, line in occurrences)
    surplus_counts.subtract(_get_text(text_lines[index]) for index in found_indices)
    missing: dict[int, list[TextLine]] = {}
    previous_index = -1
    for index, line in enumerate(text_lines):
        if index in found_indices:
            previous_index = index
        elif surplus_counts[_get_text(line)] > 0:
            surplus_counts[_get_text(line)] -= 1
        else:
            missing.setdefault(previous_index, []).append(line)
    return missing


def _make_untimed_line(line: TextLine, start: float, end: float) -> DisplayLine:
    return DisplayLine(Span(start, end), make_fragments(line, {}), _has_lead_words(line))


def _use_guide_times(
    text_lines: Sequence[TextLine], lyrics: Sequence[Lyric], previous_line: DisplayLine | None, gap: Span
) -> list[DisplayLine]:
    """Return the `text_lines` whose time in `lyrics` is in `previous_line` or in the `gap` after it."""
    earliest_start = previous_line.span.start if previous_line else 0.0
    timed_lines = [
        (start, line)
        for line in text_lines
        if (start := lyrics[line[0].lyric_index].start) is not None and earliest_start <= start < gap.end
    ]
    lines = []
    for start, line in timed_lines:
        next_start = next((time for time, _ in timed_lines if time > start), gap.end)
        end = min(lyrics[line[-1].lyric_index].end or start + MAX_UNTIMED_SECONDS, next_start)
        # The lead's previous line may end after the guide starts this one.
        lines.append(_make_untimed_line(line, max(start, gap.start), max(end, gap.start)))
    return lines


def _fill_gap(text_lines: Sequence[TextLine], gap: Span, column_seconds: float) -> list[DisplayLine]:
    """Divide `gap` among `text_lines`. If they do not fit at `column_seconds`, keep only backing vocals."""
    lead_columns = sum(count_columns(_get_text(line)) for line in text_lines if _has_lead_words(line))
    duration = max(gap.end - gap.start, 0.0)
    if lead_columns * column_seconds > MAX_TEMPO_RATIO * duration:
        text_lines = text_lines[
            : next(index for index, line in enumerate(text_lines) if _has_lead_words(line))
        ]
        lead_columns = 0
    if not lead_columns:
        duration = min(duration, MAX_UNTIMED_SECONDS * len(text_lines))
    step = duration / max(len(text_lines), 1)
    return [
        _make_untimed_line(line, gap.start + index * step, gap.start + (index + 1) * step)
        for index, line in enumerate(text_lines)
    ]
