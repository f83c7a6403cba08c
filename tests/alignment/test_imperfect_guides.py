"""Guides with text that is not sung, with missing lines, or of excessive size."""

from dataclasses import replace

import numpy as np
import pytest
from alignment.simulation import (
    FRAME_RATE,
    FakeAnalyzer,
    make_lines,
    make_notes,
    make_plain_text,
    make_song,
    make_words,
    warp_times,
)

from unchoir.engine.execution.runner import JobReporter
from unchoir.engine.guides.alignment import limits
from unchoir.engine.guides.alignment.aligner import align_guide
from unchoir.engine.guides.alignment.limits import limit_lyrics, limit_notes
from unchoir.engine.guides.g2p.lyrics import pronounce_lyrics
from unchoir.engine.guides.guide import Guide, Lyric, Note, Span, Unit
from unchoir.engine.jobs.events import Notice
from unchoir.engine.methods.lead.masking import compute_rest_mask

SONG = warp_times(make_song(1, line_count=4), lambda time: 4 + 0.65 * time)
"""Fast enough that a missing line leaves a gap of under MAX_PAUSE_SECONDS."""
LINES = make_lines(SONG)
OTHER_SONG = make_song(2, line_count=3, start=4.9, min_pitch=50)
WITHOUT_LINE = [syllable for syllable in SONG if syllable.line != 2]
GAP = slice(round(LINES[2].start * FRAME_RATE) + 10, round(LINES[2].end * FRAME_RATE) - 10)


def remove_ends(lyrics):
    return tuple(replace(lyric, end=None) for lyric in lyrics)


def align_with_warnings(analyzer, guide, language="ja"):
    events = []
    alignment = align_guide(guide, analyzer, language, JobReporter(events.append))
    return alignment, "\n".join(event.text for event in events if isinstance(event, Notice) and event.warning)


GUIDE_BUILDERS = {
    "lines": lambda syllables: Guide(make_lines(syllables)),
    "line starts": lambda syllables: Guide(remove_ends(make_lines(syllables))),
    "words": lambda syllables: Guide(make_words(syllables)),
    "notes": lambda syllables: Guide(notes=make_notes(syllables)),
    "words and notes": lambda syllables: Guide(make_words(syllables), make_notes(syllables)),
}


@pytest.mark.parametrize("kind", GUIDE_BUILDERS)
@pytest.mark.parametrize("voices", [[SONG], [SONG, OTHER_SONG]], ids=["solo", "duet"])
def test_align_guide_missing_line_is_not_muted(kind, voices):
    alignment, _ = align_with_warnings(FakeAnalyzer(*voices), GUIDE_BUILDERS[kind](WITHOUT_LINE))
    assert not compute_rest_mask(alignment.frames, FRAME_RATE)[GAP].any()


def test_align_guide_missing_line_warns_with_its_time():
    _, warnings = align_with_warnings(FakeAnalyzer(SONG), Guide(make_words(WITHOUT_LINE)))
    assert f"sing in 1 of the guide's gaps, first at 0:{round(LINES[1].end):02}" in warnings


@pytest.mark.parametrize("kind", ["lines", "words", "notes", "words and notes"])
def test_align_guide_rest_under_backing_voice_is_muted(kind):
    alignment, warnings = align_with_warnings(
        FakeAnalyzer(WITHOUT_LINE, OTHER_SONG), GUIDE_BUILDERS[kind](WITHOUT_LINE)
    )
    assert compute_rest_mask(alignment.frames, FRAME_RATE)[GAP].all()
    assert warnings == ""


def test_align_guide_stated_rest_is_muted_despite_singing():
    guide = Guide(make_lines(WITHOUT_LINE), rests=(Span(LINES[1].end, LINES[3].start),))
    assert compute_rest_mask(FakeAnalyzer(SONG).align(guide)[0].frames, FRAME_RATE)[GAP].all()


@pytest.mark.parametrize(
    "unsung",
    [
        [Lyric(0, None, "sakushi yamada taro"), Lyric(2, None, "작곡 김철수")],
        [Lyric(LINES[1].end - 0.8, None, "Припев"), Lyric(LINES[2].end - 0.6, None, "sabi no bubun")],
        [
            Lyric(line.start, None, other.text)
            for line, other in zip(LINES, make_lines(make_song(9, line_count=4)), strict=True)
        ],
    ],
    ids=["credits", "headings inside lines", "translation at the same times"],
)
def test_align_guide_timed_unsung_lines_leave_result_unchanged(unsung):
    analyzer, lyrics = FakeAnalyzer(SONG), remove_ends(LINES)
    expected, _ = analyzer.align(Guide(lyrics))
    lyrics = tuple(sorted([*lyrics, *unsung], key=lambda lyric: lyric.start))
    alignment, warnings = align_with_warnings(analyzer, Guide(lyrics))
    assert alignment.words == expected.words
    assert (alignment.frames.phonemes == expected.frames.phonemes).all()
    assert f"did not find {len(unsung)} of the {len(lyrics)} lines" in warnings


@pytest.mark.parametrize("heading", ["후렴", "Припев", "sabi", "sakushi sakkyoku yamada taro"])
def test_align_guide_untimed_headings_are_skipped(heading):
    lyrics = tuple(lyric for line in make_plain_text(SONG) for lyric in (Lyric(None, None, heading), line))
    analyzer = FakeAnalyzer(SONG, OTHER_SONG)
    alignment, warnings = align_with_warnings(analyzer, Guide(lyrics))
    assert [word.text for word in alignment.words] == [syllable.text for syllable in SONG]
    assert analyzer.compute_phoneme_accuracy(alignment) > 0.9
    assert "did not find 4 of the 8 lines" in warnings


def test_pronounce_lyrics_credit_in_other_language_keeps_language():
    texts = ["Words and music by John Smith", "mame ga hoshii ka", "minna de nakayoku", "tabe ni koi"]
    assert pronounce_lyrics([Lyric(None, None, text) for text in texts]).language == "Japanese"


@pytest.mark.parametrize("has_other_part", [False, True])
@pytest.mark.parametrize("tempo", [1.0, 0.85])
def test_align_guide_score_rests_before_and_after_part_are_muted(has_other_part, tempo):
    part, backing = make_song(1, line_count=2, start=15), make_song(2, line_count=9, start=0.2, min_pitch=50)
    guide = Guide(
        notes=make_notes(part),
        other_parts=(make_notes(backing),) * has_other_part,
        is_complete_part=True,
        length=backing[-1].end,
    )
    analyzer = FakeAnalyzer(*(warp_times(voice, lambda time: time / tempo) for voice in (part, backing)))
    rest_mask = compute_rest_mask(analyzer.align(guide)[0].frames, FRAME_RATE)
    assert rest_mask[: int(14.5 / tempo * FRAME_RATE)].all()
    assert rest_mask[
        int((part[-1].end + 1) / tempo * FRAME_RATE) : int(backing[-1].end / tempo * FRAME_RATE)
    ].all()
    assert rest_mask[analyzer.pitches > 0].mean() < 0.01


@pytest.mark.parametrize(
    ("guide", "language", "expected"),
    [
        (Guide(make_lines(make_song(11, line_count=4))), "ja", "ignored the lyrics"),
        (Guide(tuple(line.shift_times(500) for line in LINES)), "ja", "do not match the recording"),
        (Guide((Lyric(5, 6, "ʘ", Unit.PHONEME),)), "ja", "not an ARPAbet or Sinsy phoneme"),
    ],
)
def test_align_guide_degraded_guide_warns(guide, language, expected):
    assert expected in align_with_warnings(FakeAnalyzer(SONG), guide, language)[1]


def test_align_guide_oversized_guide_warns_and_aligns_its_start(monkeypatch):
    monkeypatch.setattr(limits, "BASE_NOTE_COUNT", 0)
    lyrics = LINES + tuple(Lyric(100 + index, None, "kara mono bari") for index in range(1000))
    melody = make_notes(SONG) + tuple(Note(100 + index, 101 + index, 60) for index in range(1000))
    analyzer = FakeAnalyzer(SONG)
    alignment, warnings = align_with_warnings(analyzer, Guide(lyrics, melody))
    assert warnings.count("too long for") == 2
    assert analyzer.compute_phoneme_accuracy(alignment) > 0.9
    assert analyzer.compute_note_accuracy(alignment) > 0.9


@pytest.mark.parametrize("texts", [["kara mono"] * 20_000, ["か" * 500_000], [""] * 50_000])
def test_limit_lyrics_excessive_text_is_truncated(texts):
    lyrics = limit_lyrics(tuple(Lyric(None, None, text) for text in texts), 20)
    assert 9100 < sum(len(lyric.text.encode()) + 1 for lyric in lyrics) <= 9201


def test_limit_lyrics_negative_times_start_at_audio():
    lyrics = tuple(Lyric(time, None, "kara mono") for time in range(-10_000, 10_000))
    assert limit_lyrics(lyrics, 20)[0].start == -1


def test_limit_notes_ordinary_score_is_unchanged():
    guide = Guide(notes=make_notes(SONG), other_parts=(make_notes(OTHER_SONG),), skips=(Span(2, 9),))
    assert limit_notes(guide, 5) == guide


@pytest.mark.parametrize(
    "part",
    [[Note(0, 1e6, 60)], [Note(time, time + 0.001, 60) for time in np.arange(0, 50, 0.001).tolist()]],
    ids=["duration", "count"],
)
def test_limit_notes_excessive_part_is_truncated(part):
    guide = limit_notes(Guide(notes=tuple(part), other_parts=(tuple(part),)), 20)
    for limited in (guide.notes, *guide.other_parts):
        assert 0 < len(limited) <= 2400
        assert limited[-1].end <= 960
