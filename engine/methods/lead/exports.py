"""The guide files that a `lead` job exports."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from unchoir.engine.guides.alignment.result import Alignment
from unchoir.engine.guides.display.lines import crop_lines
from unchoir.engine.guides.display.schedule import describe_missing_lines
from unchoir.engine.guides.guide import Lyric, Span
from unchoir.engine.guides.writer import KARAOKE_SUFFIXES, write_guide
from unchoir.engine.guides.writers.midi import encode_midi
from unchoir.engine.jobs.events import ProgressReporter
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.lead.mixes import get_karaoke_name
from unchoir.engine.methods.lead.pitch_track import LeadTrack


def export_guides(
    request: Request,
    alignment: Alignment,
    tracks: Mapping[str, LeadTrack],
    duration_seconds: float,
    reporter: ProgressReporter,
    guide_lyrics: Sequence[Lyric],
) -> dict[str | Path, bytes]:
    """Return the files that `request` asks for: the notes of `tracks`, and the lyrics of `alignment`.

    `reporter` is warned of the `guide_lyrics` that are missing from karaoke files.
    """
    files: dict[str | Path, bytes] = {}
    if request.export_melody:
        parts = {name[:1].upper() + name[1:]: track.extract_notes() for name, track in tracks.items()}
        files["melody.mid"] = encode_midi(parts)
    if request.export_lyrics and (lyrics := alignment.words or alignment.phonemes):
        files["lyrics.txt"] = write_guide(".txt", lyrics=lyrics, duration_seconds=duration_seconds)
    elif request.export_lyrics:
        reporter.report_notice(
            "--export-lyrics wrote nothing, as no lyrics were aligned to the recording", warning=True
        )
    if request.karaoke:
        files.update(_export_karaoke_lyrics(request, guide_lyrics, alignment, duration_seconds, reporter))
    return files


def _export_karaoke_lyrics(
    request: Request,
    guide_lyrics: Sequence[Lyric],
    alignment: Alignment,
    duration_seconds: float,
    reporter: ProgressReporter,
) -> dict[str, bytes]:
    """Return the lyric files for the excerpt of `request`, or warn of why there are none."""
    end = min(request.start + (request.duration or duration_seconds), duration_seconds)
    lines = crop_lines(alignment.lines, Span(request.start, end))
    if not lines:
        cause = _explain_missing_lyrics(guide_lyrics, alignment)
        reporter.report_notice(f"--karaoke wrote no lyric files, as {cause}", warning=True)
        return {}
    for warning in describe_missing_lines(guide_lyrics, alignment.lines):
        reporter.report_notice(warning, warning=True)
    return {
        get_karaoke_name(request) + suffix: write_guide(
            suffix, lines=lines, duration_seconds=end - request.start
        )
        for suffix in KARAOKE_SUFFIXES
    }


def _explain_missing_lyrics(guide_lyrics: Sequence[Lyric], alignment: Alignment) -> str:
    if alignment.lines:
        return "no lyrics are sung in the excerpt"
    if alignment.phonemes:
        return "the guide has no words; name a file that has them with --lyrics"
    if guide_lyrics:
        return "the lyrics were not found in the recording"
    return "there are no lyrics; name them with --lyrics"
