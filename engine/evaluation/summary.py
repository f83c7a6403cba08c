"""Tables of mean scores, grouped by set and guide."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from unchoir.engine.evaluation.scoring import LeadScore, PartsScore, Score, StereoScore
from unchoir.engine.guides.targets import VOICE_PARTS

type Table = tuple[list[str], list[list[str]]]
"""The header and the rows."""


def summarize_scores(scores: Sequence[Score]) -> Iterator[Table]:
    """Yield the tables for `scores`. Those of a score type that does not occur have no rows."""
    yield from _summarize_stereo([score for score in scores if isinstance(score, StereoScore)])
    yield from _summarize_lead([score for score in scores if isinstance(score, LeadScore)])
    yield _summarize_parts([score for score in scores if isinstance(score, PartsScore)])


def _summarize_stereo(scores: Sequence[StereoScore]) -> Iterator[Table]:
    rows = [[s.case, s.mode, f"{s.sdr:.1f}", f"{s.counted} of {s.sources}"] for s in scores]
    yield ["case", "mode", "image SDR, dB", "sources found"], rows
    rows = []
    for set_name in dict.fromkeys(score.set for score in scores):
        group = [score for score in scores if score.set == set_name]
        correct_count = sum(score.counted == score.sources for score in group)
        rows.append(
            [set_name, _format_mean(score.sdr for score in group), f"{correct_count} of {len(group)}"]
        )
    yield ["set", "image SDR, dB", "correct counts"], rows


def _summarize_lead(scores: Sequence[LeadScore]) -> Iterator[Table]:
    guides = dict.fromkeys(score.guide for score in scores)
    set_names = dict.fromkeys(score.set for score in scores)
    groups = {(name, guide): _select_group(scores, name, guide) for name in set_names for guide in guides}
    for stem in ("lead", "backing"):
        rows = [
            [name, *(_format_mean(getattr(score, stem) for score in groups[name, guide]) for guide in guides)]
            for name in set_names
        ]
        yield [f"{stem}: SI-SDR improvement, dB", *guides], rows
    counts = sorted({count for score in scores for count in score.by_overlap})
    rows = [
        [", ".join(key), *(_format_mean(score.by_overlap.get(count) for score in group) for count in counts)]
        for key, group in groups.items()
        if any(score.by_overlap for score in group)
    ]
    yield ["lead, by other parts on its phoneme", *map(str, counts)], rows


def _summarize_parts(scores: Sequence[PartsScore]) -> Table:
    rows = []
    for set_name, guide in dict.fromkeys((score.set, score.guide) for score in scores):
        group = _select_group(scores, set_name, guide)
        part_means = [_format_mean(score.parts.get(part) for score in group) for part in VOICE_PARTS]
        overall_mean = _format_mean(value for score in group for value in score.parts.values())
        instrumental_mean = _format_mean(score.instrumental for score in group)
        rows.append([f"{set_name}, {guide}", overall_mean, *part_means, instrumental_mean])
    return ["parts: SI-SDR improvement, dB", "mean", *VOICE_PARTS, "instrumental"], rows


def _select_group[T: (LeadScore, PartsScore)](scores: Sequence[T], set_name: str, guide: str) -> list[T]:
    return [score for score in scores if (score.set, score.guide) == (set_name, guide)]


def _format_mean(values: Iterable[float | None]) -> str:
    numbers = [value for value in values if value is not None]
    return f"{fmean(numbers):.1f}" if numbers else ""
