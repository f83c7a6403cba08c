"""The parts of a score, aligned to rehearsals."""

from dataclasses import replace

import numpy as np
import pytest
from alignment.simulation import (
    FakeAnalyzer,
    make_frame_labels,
    make_notes,
    make_plain_text,
    make_song,
    transpose_song,
    warp_times,
)
from formats import samples

from unchoir.engine.audio.source import ArraySource
from unchoir.engine.execution.runner import JobReporter
from unchoir.engine.guides.alignment import significance
from unchoir.engine.guides.alignment.aligner import align_guides
from unchoir.engine.guides.alignment.time_map import TimeMapSegment, map_notes
from unchoir.engine.guides.guide import Guide, Note, Span
from unchoir.engine.guides.selection import load_guides
from unchoir.engine.jobs.request import Request

PARTS = [
    make_song(seed, line_count=5, start=start, min_pitch=pitch)
    for seed, start, pitch in ((1, 1.0, 67), (4, 0.9, 58), (3, 0.7, 50), (2, 0.4, 41))
]


def make_score(parts):
    notes = [make_notes(part) for part in parts]
    return [
        Guide(
            notes=part,
            part=f"voice {index}",
            other_parts=tuple(other for other in notes if other is not part),
            is_complete_part=True,
            notes_source="score.mid",
        )
        for index, part in enumerate(notes)
    ]


def rehearse_parts(attempts):
    """Return PARTS as sung in `attempts`, each (start, end, first pitch offset, last one), and a talker."""
    voices, talk, time, rng = [[] for _ in PARTS], [], 0.0, np.random.default_rng(0)
    for start, end, first_offset, last_offset in attempts:
        for voice, part in zip(voices, PARTS, strict=True):
            for syllable in part:
                if start <= syllable.start and syllable.end <= end:
                    offset = np.interp(syllable.start, (start, end), (first_offset, last_offset))
                    voice += warp_times(transpose_song([syllable], offset), lambda t, d=time - start: t + d)
        time += end - start
        words = warp_times(make_song(len(talk), line_count=1, start=0), lambda t, d=time: d + 0.3 + 0.7 * t)
        talk += [replace(word, pitch=rng.uniform(46, 56)) for word in words]
        time += 4
    return voices, talk


def align_score(guides, voices, talk=()):
    """Return the note accuracy of each of `voices`, the alignments and the notices."""
    analyzer, reporter = FakeAnalyzer(*voices, *[talk] * bool(talk), gains=[0.9] * 5), JobReporter()
    alignments, accuracies = align_guides(guides, analyzer, None, reporter), []
    for voice, alignment in zip(voices, alignments, strict=False):
        pitches = make_frame_labels(voice, analyzer.frame_count)[1]
        accuracies.append((abs(alignment.frames.notes - pitches) < 0.5)[pitches > 0].mean())
    return accuracies, alignments, reporter.notices


@pytest.mark.parametrize(
    "attempts",
    [
        [(0, 6.5, 0, 0), (0, 23, 0, 0)],
        [(0, 14, 0, 0), (8, 14, 0, 0), (8, 23, 0, 0)],
        [(0, 8, 0, 0), (15, 23, 0, 0)],
        [(0, 20, 0, -1.2), (5, 23, 0, -0.6), (0, 10, -2, -2)],
    ],
    ids=["restart", "repeated passage", "skipped bars", "sinking pitch"],
)
def test_align_guides_rehearsal_with_talking_aligns_every_part(attempts):
    accuracies, _, notices = align_score(make_score(PARTS), *rehearse_parts(attempts))
    assert min(accuracies) > 0.85
    (notice,) = notices
    assert notice.startswith("aligned score.mid to the recording")
    assert f"follows it in {len(attempts)} segments" in notice


def test_align_guides_part_written_an_octave_high_moves_alone():
    score = make_score([*PARTS[:2], transpose_song(PARTS[2], 12), PARTS[3]])
    accuracies, _, notices = align_score(score, PARTS)
    assert min(accuracies) > 0.9
    assert notices == ["aligned voice 2 in score.mid to the recording, which is an octave lower"]


def test_align_guides_recording_of_one_part_aligns_that_part():
    (accuracy,), _, _ = align_score(
        make_score(PARTS[::-1]), [warp_times(PARTS[3], lambda time: 1.1 * time + 2)]
    )
    assert accuracy > 0.9


def test_align_guides_score_of_another_piece_is_rejected():
    score = make_score([make_song(20 + index, 5, min_pitch=67 - 9 * index) for index in range(4)])
    assert all(alignment.is_rejected for alignment in align_score(score, PARTS)[1])


def test_load_guides_with_verses_under_one_part_repeats_every_part(tmp_path):
    soprano, bass = samples.make_note("C5", "one", "two") * 4, samples.make_note("C3") * 4
    (path := tmp_path / "hymn.musicxml").write_text(samples.make_score(Soprano=[soprano], Bass=[bass]))
    request = Request.from_options("lead", "hymn", {"melody": path, "part": "all"})
    guides = load_guides(request, ArraySource(np.zeros((80_000, 1), np.float32), 8000, "hymn"), JobReporter())
    assert [[note.start for note in guide.notes] for guide in guides] == [list(range(8))] * 2


def test_map_notes_with_restart_in_sustained_note_keeps_its_remainder():
    segment = TimeMapSegment.from_offset(Span(2, 6), 10)
    notes = map_notes([segment], [Note(0, 1, 50), Note(1, 4, 48), Note(4, 6, 43)])
    assert notes == [Note(12, 14, 48), Note(14, 16, 43)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "duration"), [(1, None), (12, 70)], ids=["in_excerpts", "between_excerpts"]
)
def test_align_guide_in_sampled_recording_finds_only_the_sung_guide(monkeypatch, start, duration):
    monkeypatch.setattr(significance, "EXCERPT_COUNT", 2)
    monkeypatch.setattr(significance, "EXCERPT_SECONDS", 9)
    song, other_song = (make_song(seed, line_count=8, start=start) for seed in (1, 2))
    analyzer = FakeAnalyzer(transpose_song(song, -3), duration=duration)
    assert len(significance.list_search_frames(analyzer.frame_count, analyzer.frame_rate)) == 2
    assert analyzer.compute_note_accuracy(analyzer.align(Guide(notes=make_notes(song)))[0]) > 0.9
    assert len(analyzer.align(Guide(make_plain_text(song)))[0].lines) == 8
    assert not analyzer.align(Guide(notes=make_notes(other_song)))[0].notes
    assert not analyzer.align(Guide(make_plain_text(other_song)))[0].words
