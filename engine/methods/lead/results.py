"""What a `lead` job produces besides stems: its analysis and its low-confidence warning."""

import math
from collections.abc import Sequence

from unchoir.engine.guides.alignment.result import Alignment
from unchoir.engine.guides.guide import Guide, Lyric, Span
from unchoir.engine.inference.onnx_session import Model
from unchoir.engine.jobs.analysis import (
    AlignedWord,
    CorrectionResult,
    LeadAnalysis,
    TimedNote,
    TimedText,
    TimeSpan,
)
from unchoir.engine.jobs.events import ProgressReporter
from unchoir.engine.methods.lead.pitch_track import LeadTrack

_MAX_LISTED_SPANS = 6


def build_analysis(
    guide: Guide,
    alignment: Alignment,
    target: str | None,
    track: LeadTrack,
    model: Model,
    corrections: tuple[CorrectionResult, ...],
) -> LeadAnalysis:
    """Return the analysis of the voice that `model` tracked as `track`, given `guide` and `target`."""
    notes = alignment.notes or track.extract_notes()
    return LeadAnalysis(
        words=tuple(
            AlignedWord(
                *_get_times(word), word.text, is_low_confidence=index in alignment.low_confidence_indices
            )
            for index, word in enumerate(alignment.words)
        ),
        phonemes=tuple(TimedText(*_get_times(phoneme), phoneme.text) for phoneme in alignment.phonemes),
        notes=tuple(TimedNote(note.start, note.end, note.pitch) for note in notes),
        language=alignment.language,
        low_confidence_spans=tuple(TimeSpan(*span) for span in track.find_low_confidence_spans()),
        guide_name=guide.lyrics_source or guide.notes_source,
        part=guide.part or guide.target,
        target=target or "",
        model=model.path.stem,
        device=model.device,
        voices=tuple(track.extract_lines()),
        corrections=corrections,
    )


def warn_low_confidence(track: LeadTrack, can_correct: bool, reporter: ProgressReporter) -> None:
    """Warn `reporter` of the low-confidence spans of `track`, and suggest `--follow` if `can_correct`."""
    if spans := track.find_low_confidence_spans():
        advice = "; if it is the wrong one, select another with --follow" if can_correct else ""
        reporter.report_notice(
            f"low confidence in the choice of singer at {_format_spans(spans)}{advice}", warning=True
        )


def _get_times(lyric: Lyric) -> tuple[float, float]:
    assert lyric.start is not None and lyric.end is not None, "alignment sets both times"
    return lyric.start, lyric.end


def _format_spans(spans: Sequence[Span]) -> str:
    """Return the longest of `spans` in time order, rounded outwards, as in "0:41-0:44, 1:12-1:15"."""
    longest_spans = sorted(sorted(spans, key=lambda span: span.start - span.end)[:_MAX_LISTED_SPANS])
    text = ", ".join(
        "-".join(f"{time // 60}:{time % 60:02}" for time in (math.floor(start), math.ceil(end)))
        for start, end in longest_spans
    )
    omitted_count = len(spans) - len(longest_spans)
    return f"{text} and {omitted_count} shorter spans" if omitted_count else text
