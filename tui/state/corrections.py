"""Phrases of a recording, and the corrections that choose the voice to follow in them."""

from collections.abc import Iterable, Sequence
from itertools import dropwhile
from typing import cast

from unchoir.engine.errors import FailureCode
from unchoir.engine.jobs.analysis import LeadAnalysis, PitchLine, TimeSpan, parse_analysis
from unchoir.engine.jobs.option_types import Correction
from unchoir.engine.jobs.status import Job

_OPPOSITE_TARGETS: dict[str | float, str] = {"higher": "lower", "lower": "higher"}
_MIN_PHRASE_SECONDS = 0.2


def make_phrase(start: float, end: float) -> TimeSpan:
    """Return the span from `start` to `end` seconds, rounded as the session file stores it."""
    return TimeSpan(round(start, 2), round(max(end, start + _MIN_PHRASE_SECONDS), 2))


def list_phrase_corrections(corrections: Sequence[Correction], phrase: TimeSpan) -> tuple[Correction, ...]:
    """Return those of `corrections` that lie within `phrase`."""
    return tuple(item for item in corrections if phrase.start <= item.start and item.end <= phrase.end)


def remove_corrections(corrections: Sequence[Correction], phrase: TimeSpan) -> tuple[Correction, ...]:
    """Return `corrections` without those that lie within `phrase`."""
    removed = list_phrase_corrections(corrections, phrase)
    return tuple(correction for correction in corrections if correction not in removed)


def add_correction(
    corrections: Sequence[Correction], phrase: TimeSpan, target: str | float
) -> tuple[Correction, ...]:
    """Return `corrections` such that `phrase` follows `target`.

    `higher` and `lower` are relative to the corrections before them, and cancel each other. Any other
    target replaces the corrections of the phrase.
    """
    correction = Correction(phrase.start, phrase.end, target)
    if target not in _OPPOSITE_TARGETS:
        return (*remove_corrections(corrections, phrase), correction)
    if corrections and corrections[-1] == Correction(phrase.start, phrase.end, _OPPOSITE_TARGETS[target]):
        return tuple(corrections[:-1])
    return (*corrections, correction)


def revert_correction(
    corrections: Sequence[Correction], before: Sequence[Correction], after: Sequence[Correction]
) -> tuple[Correction, ...]:
    """Return `corrections` without the edit from `before` to `after`, which appended one correction.

    Later edits are kept. The corrections that the edit replaced are restored, unless a later one removed it.
    Immediate repeats of the appended one are removed too: the engine refuses them for the same reason.
    """
    added = after[-1]
    if corrections.count(added) <= before.count(added):
        return tuple(corrections)
    indices = [index for index, correction in enumerate(corrections) if correction == added]
    index = indices[before.count(added)]
    replaced = [correction for correction in before if correction not in after]
    later = dropwhile(lambda correction: correction == added, corrections[index:])
    return (*corrections[:index], *replaced, *later)


def get_refusal(job: Job, correction: Correction) -> str:
    """Return why the finished `job` refused `correction`, which is its last one, or an empty string."""
    if not job.analysis:
        return job.reason if job.failure_code is FailureCode.ERROR else ""
    results = cast("LeadAnalysis", parse_analysis(job.method, job.analysis)).corrections[-1:]
    span = correction.start, correction.end
    return "".join(result.error for result in results if (result.start, result.end) == span)


def list_uncertain_phrases(spans: Iterable[TimeSpan], corrections: Sequence[Correction]) -> list[TimeSpan]:
    """Return the phrases of `spans` in time order, except those that `corrections` or another one cover."""
    phrases: list[TimeSpan] = []
    for phrase in sorted(
        (make_phrase(span.start, span.end) for span in spans), key=lambda span: (span.start, -span.end)
    ):
        covering_spans: list[TimeSpan | Correction] = [*phrases[-1:], *corrections]
        if not any(span.start <= phrase.start and phrase.end <= span.end for span in covering_spans):
            phrases.append(phrase)
    return phrases


def find_phrase(
    time: float, analysis: LeadAnalysis, line: PitchLine | None, window: TimeSpan
) -> TimeSpan | None:
    """Return the phrase to correct at `time`, or None if `analysis` has no voice.

    That is the corrected or uncertain span there, or else the part within `window` of `line`, which
    defaults to the nearest line of the lead.
    """
    corrected_spans = [
        TimeSpan(item.start, item.end) for item in reversed(analysis.corrections) if not item.error
    ]
    for span in (*corrected_spans, *analysis.low_confidence_spans):
        if span.start <= time < span.end:
            return make_phrase(span.start, span.end)
    lines = (
        [line]
        if line
        else [line for line in analysis.voices if line.start < window.end and line.end > window.start]
    )
    if not lines:
        return None
    nearest = min(lines, key=lambda line: (max(0, line.start - time, time - line.end), not line.is_lead))
    return make_phrase(max(nearest.start, window.start), min(nearest.end, window.end))


def get_pitch(line: PitchLine, time: float) -> float:
    """Return the MIDI pitch of `line` at `time` seconds, or at its nearest end."""
    index = int((time - line.start) / (line.end - line.start) * len(line.pitches))
    return line.pitches[max(0, min(index, len(line.pitches) - 1))]
