"""Writes Audacity labels, HTK labels and Praat TextGrids."""

from collections.abc import Iterator, Sequence

from unchoir.engine.guides.formats.htk import UNITS_PER_SECOND
from unchoir.engine.guides.guide import Lyric, Span, compute_latest_ends, get_start
from unchoir.engine.guides.rests import infer_rests

_OPEN_END_SECONDS = 1.0


def _format_label(lyric: Lyric) -> str:
    return lyric.text + "-" * lyric.is_joined


def _build_intervals(lyrics: Sequence[Lyric], duration: float) -> list[tuple[Span, str]]:
    """Return `lyrics` as labelled spans that have a positive length and do not overlap."""
    intervals = []
    next_starts = [*map(get_start, lyrics[1:]), float("inf")]
    for lyric, end, next_start in zip(lyrics, compute_latest_ends(lyrics), next_starts, strict=False):
        start = get_start(lyric)
        end = min(max(duration, start + _OPEN_END_SECONDS) if end is None else end, next_start)
        span = Span(round(start, 7), round(end, 7))
        if span.end > span.start:
            intervals.append((span, _format_label(lyric)))
    return intervals


def format_audacity_labels(lyrics: Sequence[Lyric]) -> str:
    """Return an Audacity label for each of `lyrics`."""
    return "".join(
        f"{get_start(lyric):.6f}\t{lyric.end or get_start(lyric):.6f}\t{_format_label(lyric)}\n"
        for lyric in lyrics
    )


def format_htk_labels(lyrics: Sequence[Lyric], duration: float) -> str:
    """Return the HTK labels of `lyrics`, and of the rests in a recording of `duration` seconds."""
    labels = _build_intervals(lyrics, duration)
    duration = max([duration, *(span.end for span, _ in labels)])
    # Label only certain rests: `sil` over a verse with no lyrics would mute it when read back.
    silences = infer_rests([span for span, _ in labels], duration)
    return "".join(
        f"{round(start * UNITS_PER_SECOND)} {round(end * UNITS_PER_SECOND)} {text}\n"
        for (start, end), text in sorted([*labels, *((rest, "sil") for rest in silences)])
    )


def format_textgrid(tiers: dict[str, list[Lyric]], duration: float) -> str:
    """Return a TextGrid of `duration` seconds, with those of `tiers` that are not empty."""
    tier_labels = {name: _build_intervals(lyrics, duration) for name, lyrics in tiers.items() if lyrics}
    tier_labels = tier_labels or {"words": []}
    ends = [span.end for labels in tier_labels.values() for span, _ in labels]
    duration = max([round(duration, 7), *ends]) or 1.0
    bounds = ["xmin = 0", f"xmax = {duration:.7f}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *bounds]
    lines += ["tiers? <exists>", f"size = {len(tier_labels)}", "item []:"]
    for number, (name, labels) in enumerate(tier_labels.items(), 1):
        intervals = list(_fill_gaps(labels, duration))
        tier = ['class = "IntervalTier"', f'name = "{name}"', *bounds]
        tier.append(f"intervals: size = {len(intervals)}")
        for index, ((start, end), text) in enumerate(intervals, 1):
            escaped = text.replace('"', '""')
            tier += [f"intervals [{index}]:", f"    xmin = {start:.7f}", f"    xmax = {end:.7f}"]
            tier.append(f'    text = "{escaped}"')
        lines += [f"    item [{number}]:", *(" " * 8 + line for line in tier)]
    return "\n".join(lines) + "\n"


def _fill_gaps(labels: Sequence[tuple[Span, str]], duration: float) -> Iterator[tuple[Span, str]]:
    time = 0.0
    for span, text in labels:
        if span.start > time:
            yield Span(time, span.start), ""
        yield span, text
        time = span.end
    if duration > time:
        yield Span(time, duration), ""
