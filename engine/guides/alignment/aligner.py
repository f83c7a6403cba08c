"""Converts a parsed guide to per-frame conditioning, in recording time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from unchoir.engine.guides.alignment.ensemble import align_parts
from unchoir.engine.guides.alignment.gaps import clear_sung_rests
from unchoir.engine.guides.alignment.limits import limit_lyrics, limit_notes
from unchoir.engine.guides.alignment.melody import MelodyAlignment, align_melody
from unchoir.engine.guides.alignment.phoneme_emissions import PhonemeEmissions
from unchoir.engine.guides.alignment.phrases import build_untimed_lines
from unchoir.engine.guides.alignment.result import Alignment
from unchoir.engine.guides.alignment.time_map import find_outer_rests, map_items, map_notes
from unchoir.engine.guides.alignment.timed_lyrics import align_timed_lyrics
from unchoir.engine.guides.alignment.timing import build_timed_phonemes, build_timed_words
from unchoir.engine.guides.alignment.untimed_lyrics import align_untimed_lyrics
from unchoir.engine.guides.conditioning import NOTE_REST, NOTE_UNKNOWN, FrameAnalyzer, FrameConditioning
from unchoir.engine.guides.g2p.lyrics import pronounce_lyrics
from unchoir.engine.guides.guide import WORDLESS, Clock, Guide, Span
from unchoir.engine.guides.phoneme_inventory import REST, UNKNOWN
from unchoir.engine.guides.rests import infer_rests
from unchoir.engine.guides.spans import mask_to_spans, span_to_slice, spans_to_mask
from unchoir.engine.jobs.events import ProgressReporter

_MAX_QUOTE_LENGTH = 60


def align_guides(
    guides: Sequence[Guide], analyzer: FrameAnalyzer, language: str | None, reporter: ProgressReporter
) -> list[Alignment]:
    """Align `guides`, whose notes share one alignment if they are the parts of a score.

    The other arguments are those of `align_guide`.
    """
    guides = [_limit_notes(guide, analyzer, reporter) for guide in guides]
    melodies = _align_melodies([guide for guide in guides if guide.notes], analyzer, reporter)
    alignments = []
    for guide in guides:
        melody = melodies.pop(0) if guide.notes else None
        alignment, stated_rests = _build_alignment(guide, melody, analyzer, language, reporter)
        # Activity labels state their gaps explicitly. Where all parts of a score rest, no audio is muted.
        is_wordless = bool(guide.lyrics) and all(lyric.text == WORDLESS for lyric in guide.lyrics)
        if not is_wordless and not (len(guides) > 1 and guide.is_complete_part):
            alignment = _check_rests(alignment, stated_rests, analyzer, reporter)
        alignments.append(alignment)
    return alignments


def align_guide(
    guide: Guide, analyzer: FrameAnalyzer, language: str | None, reporter: ProgressReporter
) -> Alignment:
    """Align `guide` to the recording of `analyzer`. `language` is that of the lyrics, or None to detect.

    Lyrics or a melody that do not match are ignored, with a warning to `reporter`.
    """
    return align_guides([guide], analyzer, language, reporter)[0]


def _describe_melody(guide: Guide) -> str:
    return (
        f"{guide.part} in {guide.notes_source}" if guide.other_parts else guide.notes_source or "the melody"
    )


def _limit_notes(guide: Guide, analyzer: FrameAnalyzer, reporter: ProgressReporter) -> Guide:
    duration_seconds = analyzer.frame_count / analyzer.frame_rate
    limited = limit_notes(guide, duration_seconds) if guide.notes else guide
    if limited.notes != guide.notes:
        amount = f"{len(limited.notes)} of {len(guide.notes)} notes"
        _warn_truncated(_describe_melody(guide), amount, duration_seconds, reporter)
    return limited


def _align_melodies(
    guides: Sequence[Guide], analyzer: FrameAnalyzer, reporter: ProgressReporter
) -> list[MelodyAlignment | None]:
    """Align the notes of `guides` together or, as when only one section sings, each alone."""
    if not guides:
        return []
    posteriors = analyzer.predict_posteriors(FrameConditioning.make_unknown(analyzer.frame_count))
    arguments = posteriors, analyzer.frame_rate, partial(reporter.report_progress, 0.0)
    is_score = len(guides) > 1 and all(guide.other_parts for guide in guides)
    shared = align_parts(guides, *arguments) if is_score else None
    melodies = list(shared or (align_melody(guide, *arguments) for guide in guides))
    names = list(map(_describe_melody, guides))
    if shared and len({melody.shift for melody in shared}) == 1:
        names = [guides[0].notes_source]
    for name, melody in zip(names, melodies, strict=False):
        if melody is None:
            reporter.report_notice(f"ignored {name}: its melody was not found in the recording", warning=True)
        elif changes := melody.describe_changes():
            reporter.report_notice(f"aligned {name} to the recording, which {changes}")
    return melodies


def _build_alignment(
    guide: Guide,
    melody: MelodyAlignment | None,
    analyzer: FrameAnalyzer,
    language: str | None,
    reporter: ProgressReporter,
) -> tuple[Alignment, list[Span]]:
    """Return the alignment of `guide`, given `melody`, which is that of its notes, and its stated rests."""
    alignment = Alignment(FrameConditioning.make_unknown(analyzer.frame_count))
    stated_rests: list[Span] = []
    is_on_score_clock = guide.lyric_clock == guide.note_clock == Clock.SCORE
    follows_notes = bool(guide.notes) and _has_timed_lyrics(guide) and is_on_score_clock
    if guide.notes:
        if melody is None:
            alignment = replace(alignment, is_rejected=True)
        else:
            alignment, stated_rests = _apply_melody(alignment, guide, melody, analyzer.frame_rate)
        if follows_notes:
            guide = replace(guide, lyrics=tuple(map_items(melody.segments if melody else (), guide.lyrics)))
    if guide.lyrics:
        alignment, lyric_rests = _align_lyrics(alignment, guide, follows_notes, analyzer, language, reporter)
        stated_rests += lyric_rests
    return alignment, stated_rests


def _check_rests(
    alignment: Alignment, stated_rests: Sequence[Span], analyzer: FrameAnalyzer, reporter: ProgressReporter
) -> Alignment:
    """Return `alignment` without the inferred rests in which the lead sings. `stated_rests` remain."""
    stated_mask = spans_to_mask(stated_rests, analyzer.frame_count, analyzer.frame_rate)
    frames, sung_gaps = clear_sung_rests(alignment.frames, stated_mask, analyzer)
    if sung_gaps:
        minutes, seconds = divmod(round(sung_gaps[0].start), 60)
        reporter.report_notice(
            f"the lead seems to sing in {len(sung_gaps)} of the guide's gaps, "
            f"first at {minutes}:{seconds:02}, so they are not treated as rests",
            warning=True,
        )
    return replace(alignment, frames=frames)


def _warn_truncated(name: str, amount: str, duration: float, reporter: ProgressReporter) -> None:
    reporter.report_notice(
        f"{name}: too long for {duration:.0f} s of audio, so only {amount} are used", warning=True
    )


def _has_timed_lyrics(guide: Guide) -> bool:
    return bool(guide.lyrics) and guide.lyrics[0].start is not None


def _apply_melody(
    alignment: Alignment, guide: Guide, melody: MelodyAlignment, frame_rate: float
) -> tuple[Alignment, list[Span]]:
    """Return `alignment` with the aligned notes, and the spans in which every gap is a written rest."""
    frame_count = len(alignment.frames.notes)
    duration = frame_count / frame_rate
    notes = [
        replace(note, pitch=note.pitch + melody.shift)
        for note in map_notes(melody.segments, guide.notes)
        if note.end > max(note.start, 0) and note.start < duration
    ]
    outer_rests = find_outer_rests(melody.segments, guide) if guide.is_complete_part else []
    written_spans = [segment.span for segment in melody.segments if guide.is_complete_part] + outer_rests
    rest_spans = infer_rests([Span(note.start, note.end) for note in notes], duration, written_spans)
    pitches = np.full(frame_count, NOTE_UNKNOWN, np.float32)
    pitches[spans_to_mask(rest_spans, frame_count, frame_rate)] = NOTE_REST
    for note in notes:
        note_frames = span_to_slice((note.start, note.end), frame_rate)
        pitches[note_frames] = note.pitch + melody.tuning[note_frames]
    pitches[~(melody.confidence_mask | spans_to_mask(outer_rests, frame_count, frame_rate))] = NOTE_UNKNOWN
    return Alignment(replace(alignment.frames, notes=pitches), tuple(notes)), written_spans


def _align_lyrics(
    alignment: Alignment,
    guide: Guide,
    follows_notes: bool,
    analyzer: FrameAnalyzer,
    language: str | None,
    reporter: ProgressReporter,
) -> tuple[Alignment, Sequence[Span]]:
    """Return `alignment` with the aligned lyrics, and the rests that the lyrics state."""
    frame_rate, duration = analyzer.frame_rate, analyzer.frame_count / analyzer.frame_rate
    name = guide.lyrics_source or "the lyrics"
    lyrics = limit_lyrics(guide.lyrics, duration)
    if lyrics != guide.lyrics:
        used_count, total_count = (sum(len(lyric.text) for lyric in part) for part in (lyrics, guide.lyrics))
        _warn_truncated(name, f"{used_count} of {total_count} characters", duration, reporter)
    pronunciation = pronounce_lyrics(lyrics, language)
    for notice in pronunciation.notices:
        reporter.report_notice(notice)
    for warning in pronunciation.warnings:
        reporter.report_notice(warning, warning=True)

    onsets = [span_to_slice((note.start, note.end), frame_rate).start for note in alignment.notes]
    emission_source = PhonemeEmissions(
        analyzer, alignment.frames, onsets, partial(reporter.report_progress, 0.0)
    )
    result, line_count = None, len(lyrics)
    if _has_timed_lyrics(guide):
        result = align_timed_lyrics(lyrics, pronunciation.words, emission_source, follows_notes)
    stated_rests = guide.rests if result and not follows_notes else ()
    if result is None and not follows_notes:
        lines = build_untimed_lines(lyrics, pronunciation.words)
        result, line_count = align_untimed_lyrics(lines, emission_source), len(lines)
        if result and _has_timed_lyrics(guide):
            reporter.report_notice(
                f"the times in {name} do not match the recording, so only its words are used", warning=True
            )
    if result is None:
        reporter.report_notice(f"ignored {name}: its words were not found in the recording", warning=True)
        return replace(alignment, is_rejected=True), ()
    if result.missing_lines:
        reporter.report_notice(
            f"did not find {len(result.missing_lines)} of the {line_count} lines in {name}, "
            f"starting with {result.missing_lines[0][:_MAX_QUOTE_LENGTH]!r}",
            warning=True,
        )

    # A note without lyrics also counts as singing.
    sung_mask = (result.labels != UNKNOWN) | (alignment.frames.notes > NOTE_REST)
    rest_spans = infer_rests(mask_to_spans(sung_mask, frame_rate), duration, stated_rests)
    rest_mask = spans_to_mask(rest_spans, analyzer.frame_count, frame_rate) & result.rest_allowed_mask
    words, low_confidence = build_timed_words(result.phrases, result.segments, result.labels, frame_rate)
    frames = replace(alignment.frames, phonemes=np.where(rest_mask, REST, result.labels))
    alignment = replace(alignment, frames=frames, phonemes=build_timed_phonemes(result.segments), words=words)
    display_lines = result.build_display_lines(lyrics, pronunciation.words, duration)
    return replace(
        alignment, low_confidence_indices=low_confidence, language=pronunciation.language, lines=display_lines
    ), stated_rests
