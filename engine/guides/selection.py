"""Builds the guides of a request from its named files, sidecar files, markers and notes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unchoir.engine.audio.source import Source
from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.guides.formats.melody import make_monophonic
from unchoir.engine.guides.formats.voices import get_voice_types, select_sung_parts
from unchoir.engine.guides.guide import Clock, Guide, Note
from unchoir.engine.guides.parts import (
    ALL,
    SCORELESS_PARTS,
    describe_warnings,
    expand_verses,
    find_parts,
    format_part_list,
    parse_target,
    select_parts,
)
from unchoir.engine.guides.sidecars import find_sidecars
from unchoir.engine.jobs.events import ProgressReporter
from unchoir.engine.jobs.request import Request


def load_guides(request: Request, source: Source, reporter: ProgressReporter) -> list[Guide]:
    """Return the guides that `request` gives for `source`: none, one, or one per part for `--part all`.

    `reporter` receives a notice for each input that is found or ignored.
    """
    marker_guide = _read_markers(request, reporter)
    named_files = _read_named_files(request, reporter)
    files = named_files or _read_sidecars(source, request, bool(marker_guide.lyrics), reporter)
    target = _get_target(request.part, files)
    if target == ALL:  # lyrics describe one singer, but do not identify the part
        _report_unused_files(named_files, [], reporter)
        return [Guide(target=ALL)]
    guides = _combine_files(files, None if target else request.part, source.duration_seconds, reporter) or [
        Guide()
    ]
    if marker_guide.lyrics:
        guides = [_merge_guides(marker_guide, guide) for guide in guides]
    notes, warnings = make_monophonic([Note(note.start, note.end, note.pitch) for note in request.note])
    if notes:
        note_guide = Guide(
            notes=notes, note_clock=Clock.RECORDING, notes_source="the notes", warnings=warnings
        )
        guides = [_merge_guides(guide, note_guide) for guide in guides]
    _report_unused_files(named_files, guides, reporter)
    for guide in guides:
        for warning in describe_warnings(guide):
            reporter.report_notice(warning, warning=True)
    guides = [replace(guide.shift_times(request.offset), target=target) for guide in guides]
    return [guide for guide in guides if guide.lyrics or guide.notes or target]


def _get_target(requested_part: str | None, files: Sequence[list[Guide]]) -> str:
    """Return the part that the model must find itself. It is empty if one of `files` has parts or notes."""
    if not requested_part or any(len(parts) > 1 or parts[0].notes for parts in files):
        return ""
    if (target := parse_target(requested_part)) or files:
        return target
    raise UsageError(
        f"--part {requested_part!r}: without a score, expected one of {', '.join(SCORELESS_PARTS)}"
    )


def _combine_files(
    files: Sequence[list[Guide]], requested_part: str | None, duration: float, reporter: ProgressReporter
) -> list[Guide]:
    """Combine the lyrics of the first of `files` that has any with the notes of the last that has any."""
    lyric_parts = next((parts for parts in files if any(part.lyrics for part in parts)), [])
    note_parts = next((parts for parts in reversed(files) if any(part.notes for part in parts)), [])

    def select_and_expand(parts: Sequence[Guide]) -> list[Guide]:
        selected = _select_and_report(parts, requested_part, reporter)
        # Parts share an alignment, so each repeats its notes for a verse that only others have the words of.
        verse_count = max((len(part.verses) for part in selected), default=0)
        return [
            expand_verses(
                replace(part, verses=part.verses + ((),) * (verse_count - len(part.verses))), duration
            )
            for part in selected
        ]

    if lyric_parts is note_parts or not lyric_parts or not note_parts:
        return select_and_expand(lyric_parts or note_parts)
    # The file with several parts determines the guides, and the other file is merged into each.
    if _count_parts(note_parts) == 1 < _count_parts(lyric_parts):
        if requested_part and get_voice_types(requested_part) and get_voice_types(note_parts[0].part):
            select_parts(note_parts, requested_part)  # raises UsageError if the melody is another voice's
        melody = expand_verses(note_parts[0], duration)
        return [_merge_guides(guide, melody) for guide in select_and_expand(lyric_parts)]
    melodies = select_and_expand(note_parts)
    return [_merge_guides(_find_matching_lyrics(lyric_parts, guide, duration), guide) for guide in melodies]


def _count_parts(parts: Sequence[Guide]) -> int:
    return sum(not part.is_divisi for part in parts)


def _report_unused_files(
    files: Sequence[list[Guide]], guides: Sequence[Guide], reporter: ProgressReporter
) -> None:
    """Warn of each file that has lyrics or notes, of which `guides` use none."""
    sources = {guide.lyrics_source for guide in guides if guide.lyrics}
    sources |= {guide.notes_source for guide in guides if guide.notes}
    for parts in files:
        if parts[0].notes_source not in sources and any(part.lyrics or part.notes for part in parts):
            replacements = " and ".join(sorted(sources)) or "no guide"
            reporter.report_notice(
                f"ignored {parts[0].notes_source}: using {replacements} instead", warning=True
            )


def _read_file(path: Path, request: Request, reporter: ProgressReporter) -> list[Guide]:
    """Return the parts in `path`, and report its encoding unless that is UTF-8."""
    from unchoir.engine.guides.reader import read_guide_file  # the parsers take long to import

    parts, encoding = read_guide_file(path, request.encoding)
    if encoding and encoding != "utf-8":
        is_guess = not request.encoding and not encoding.startswith("utf")
        hint = "; if the words are wrong, name its --encoding" if is_guess else ""
        reporter.report_notice(f"read {path.name} as {encoding}{hint}")
    return parts


def _read_named_files(request: Request, reporter: ProgressReporter) -> list[list[Guide]]:
    files = {path: _read_file(path, request, reporter) for path in (request.lyrics, request.melody) if path}
    if request.lyrics and not any(part.lyrics for part in files[request.lyrics]):
        reporter.report_notice(f"{request.lyrics.name} contains no sung lyrics", warning=True)
    if request.melody and not any(part.notes for part in files[request.melody]):
        reporter.report_notice(f"{request.melody.name} contains no notes", warning=True)
    for parts in files.values():
        _report_annotations(parts[0], reporter)
    return list(files.values())


def _read_sidecars(
    source: Source, request: Request, has_markers: bool, reporter: ProgressReporter
) -> list[list[Guide]]:
    """Return the first sidecar with lyrics and the first with notes, which may be the same file.

    A sidecar is reported as used only if the request's markers and notes do not replace its content.
    """
    lyric_files: list[list[Guide]] = []
    note_files: list[list[Guide]] = []
    for path in find_sidecars(source.path) if source.path else []:
        try:
            parts = _read_file(path, request, reporter)
        except UsageError:
            raise
        except UnchoirError as error:
            reporter.report_notice(f"ignored {error}", warning=True)
            continue
        adds_lyrics = not lyric_files and any(part.lyrics for part in parts)
        adds_notes = not note_files and any(part.notes for part in parts)
        lyric_files += [parts] * adds_lyrics
        note_files += [parts] * adds_notes
        if (adds_lyrics and not has_markers) or (adds_notes and not request.note):
            reporter.report_notice(f"using the sidecar file {path.name}")
            _report_annotations(parts[0], reporter)
        elif not adds_lyrics and not adds_notes:
            has_content = any(part.lyrics or part.notes for part in parts)
            cause = "another sidecar takes precedence" if has_content else "it has no sung lyrics or notes"
            reporter.report_notice(f"ignored {path.name}: {cause}", warning=True)
    return lyric_files + note_files


def _select_and_report(
    parts: Sequence[Guide], requested_part: str | None, reporter: ProgressReporter
) -> list[Guide]:
    if not parts:
        return []
    selected = select_parts(parts, requested_part)
    if _count_parts(parts) > 1:
        names = ", ".join(part.part for part in selected)
        hint = "" if requested_part else f"; --part chooses among {format_part_list(parts)}, or {ALL}"
        reporter.report_notice(f"following {names} in {parts[0].notes_source}{hint}")
    voices = select_sung_parts(parts)
    return [
        replace(part, other_parts=tuple(voice.notes for voice in voices if voice is not part and voice.notes))
        for part in selected
    ]


def _find_matching_lyrics(parts: Sequence[Guide], melody: Guide, duration: float) -> Guide:
    matches = find_parts(parts, melody.part) if melody.part else []
    lyric_matches = [part for part in matches if part.lyrics]
    return expand_verses((lyric_matches or select_parts(parts, None))[0], duration)


def _read_markers(request: Request, reporter: ProgressReporter) -> Guide:
    if not request.marker:
        return Guide()
    from unchoir.engine.guides.formats.cues import build_guide, make_cue

    guide = build_guide(make_cue(marker.start, marker.end, marker.text) for marker in request.marker)
    guide = replace(guide, lyrics_source="the markers")
    _report_annotations(guide, reporter)
    return guide


def _report_annotations(guide: Guide, reporter: ProgressReporter) -> None:
    texts = list(dict.fromkeys(f'"{annotation.text[:30]}"' for annotation in guide.annotations))
    if texts:
        suffix = f" and {len(texts) - 3} more" if len(texts) > 3 else ""
        reporter.report_notice(
            f"not lyrics, in {guide.lyrics_source}: {', '.join(texts[:3])}{suffix}", warning=True
        )


def _merge_guides(lyric_guide: Guide, note_guide: Guide) -> Guide:
    """Return `note_guide` with the lyrics of `lyric_guide`."""
    lyrics, clock = lyric_guide.lyrics, lyric_guide.lyric_clock
    if clock is Clock.SCORE and note_guide.notes:
        # The times refer to notes other than those being aligned, so only the order is valid.
        lyrics, clock = tuple(replace(lyric, start=None, end=None) for lyric in lyrics), Clock.RECORDING
    return replace(
        note_guide,
        part=note_guide.part or lyric_guide.part,
        lyrics=lyrics,
        lyric_clock=clock,
        rests=lyric_guide.rests if clock is lyric_guide.lyric_clock else (),
        annotations=lyric_guide.annotations,
        lyrics_source=lyric_guide.lyrics_source,
    )
