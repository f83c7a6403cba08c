"""Aligns lyrics to a recording and writes the times, without separating it."""

from pathlib import Path

from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.source import Source
from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.execution.runner import JobReporter
from unchoir.engine.filesystem import write_new_file
from unchoir.engine.guides.alignment.aligner import align_guide
from unchoir.engine.guides.alignment.result import Alignment
from unchoir.engine.guides.display.schedule import describe_missing_lines
from unchoir.engine.guides.guide import Guide
from unchoir.engine.guides.selection import load_guides
from unchoir.engine.guides.writer import KARAOKE_SUFFIXES, SUBTITLE_SUFFIXES, write_guide
from unchoir.engine.inference.vocals import extract_vocals
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.lead.analyzer import create_analyzer
from unchoir.engine.methods.lead.cache import StageReporter

_VOCAL_EXTRACTION_FRACTION = 0.9
"""The fraction of the progress that `--after` takes."""


def write_alignment(request: Request, reporter: JobReporter) -> Path:
    """Align the guide of `request`, with progress to `reporter`, and return the path written.

    That is `request.output`, or a numbered name if that file exists.
    """
    output_path = request.output
    write_guide(output_path.suffix)  # rejects an unknown format before the alignment runs
    with open_audio(request.input, reporter.raise_if_cancelled) as source:
        guides = load_guides(request, source, reporter)
        if len(guides) > 1:
            raise UsageError("align accepts one part at a time")
        if not guides or not guides[0].lyrics:
            raise UnchoirError(f"{source.name}: there are no lyrics to align; name them with --lyrics")
        alignment = _align_source(guides[0], source, request, reporter)
    if not alignment.phonemes:
        raise UnchoirError(f"{source.name}: the lyrics were not found in it, so nothing was written")
    suffix = output_path.suffix.lower()
    if suffix in SUBTITLE_SUFFIXES and not alignment.lines:
        raise UnchoirError(f"{guides[0].lyrics_source} has no words to show, which {suffix} needs")
    if suffix in KARAOKE_SUFFIXES and alignment.lines:
        for warning in describe_missing_lines(guides[0].lyrics, alignment.lines):
            reporter.report_notice(warning, warning=True)
    content = write_guide(
        suffix,
        lyrics=alignment.words,
        phonemes=alignment.phonemes,
        notes=alignment.notes,
        lines=alignment.lines,
        duration_seconds=source.duration_seconds,
    )
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        return write_new_file(output_path, content)
    except OSError as error:
        raise UnchoirError(f"cannot write to {output_path}: {error.strerror}") from None


def _align_source(guide: Guide, source: Source, request: Request, reporter: JobReporter) -> Alignment:
    """Align `guide` to `source`, or to its vocals if `request` has `after`."""
    alignment_start = _VOCAL_EXTRACTION_FRACTION if request.after else 0
    if request.after:
        source = extract_vocals(source, request.after, StageReporter(reporter, 0, alignment_start))
    stage = StageReporter(reporter, alignment_start, 1)
    analyzer = create_analyzer(source, request.model, reporter.thread_count, stage.report_progress)
    return align_guide(guide, analyzer, request.language, stage)
