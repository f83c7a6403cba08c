from dataclasses import replace

import numpy as np
import pytest
from alignment.simulation import FakeAnalyzer, make_notes, make_song, make_words, transpose_song, warp_times

from unchoir.engine.guides.conditioning import NOTE_REST, NOTE_UNKNOWN
from unchoir.engine.guides.guide import Clock, Guide, Lyric, Span, Unit

SONG = make_song(1)
BASS = make_song(2, start=0.4, min_pitch=43)
TENOR = make_song(3, start=0.7, min_pitch=53)


def vary_tempo(time):
    return 2 + time + 0.15 * 2 * np.sin(time / 2)


def test_align_guide_exact_melody_is_unchanged():
    analyzer = FakeAnalyzer(SONG, TENOR, BASS)
    alignment, notices = analyzer.align(Guide(notes=make_notes(SONG)))
    assert alignment.notes == tuple(
        replace(note, start=round(note.start, 4), end=round(note.end, 4)) for note in make_notes(SONG)
    )
    assert analyzer.compute_note_accuracy(alignment) > 0.995
    assert (alignment.frames.notes == NOTE_REST)[analyzer.pitches == 0].mean() > 0.99
    assert notices == ""


PERFORMANCES = {
    "starts 2.0 s later": warp_times(SONG, lambda time: time + 2),
    "an octave higher": transpose_song(warp_times(SONG, vary_tempo), 12),
    "3 semitones lower": transpose_song(SONG, -3),
    "runs at 6": warp_times(SONG, lambda time: time / 0.65),
    "runs at 1": warp_times(SONG, lambda time: time / 1.6),
}


@pytest.mark.parametrize("change", PERFORMANCES)
def test_align_guide_changed_key_or_tempo_is_aligned_and_reported(change):
    analyzer = FakeAnalyzer(PERFORMANCES[change], TENOR, BASS)
    alignment, notices = analyzer.align(Guide(notes=make_notes(SONG)))
    assert analyzer.compute_note_accuracy(alignment) > 0.9
    assert change in notices


def test_align_guide_tuning_drift_over_a_semitone_is_tracked():
    analyzer = FakeAnalyzer(*(transpose_song(part, lambda time: -time / 20) for part in (SONG, TENOR, BASS)))
    assert analyzer.compute_note_accuracy(analyzer.align(Guide(notes=make_notes(SONG)))[0]) > 0.9


def test_align_guide_fermata_extends_note():
    fermata_syllable = SONG[20]
    analyzer = FakeAnalyzer(warp_times(SONG, lambda time: time + 3 * (time >= fermata_syllable.end)), BASS)
    alignment, _ = analyzer.align(Guide(notes=make_notes(SONG)))
    assert analyzer.compute_note_accuracy(alignment) > 0.95
    assert alignment.notes[20].end == pytest.approx(fermata_syllable.end + 3, abs=0.1)


def repeat_lines(syllables, first_line, last_line):
    """Return `syllables` with the lines `first_line` to `last_line` repeated, and the repeat's span."""
    section = [syllable for syllable in syllables if first_line <= syllable.line <= last_line]
    duration = section[-1].end + 0.6 - section[0].start
    later = warp_times(
        [syllable for syllable in syllables if syllable.line >= first_line], lambda time: time + duration
    )
    return [syllable for syllable in syllables if syllable.line <= last_line] + later, Span(
        later[0].start, later[0].start + duration
    )


def test_align_guide_added_or_omitted_repeat_is_aligned():
    repeated, span = repeat_lines(SONG, 1, 3)
    analyzer = FakeAnalyzer(repeated, BASS)
    assert analyzer.compute_note_accuracy(analyzer.align(Guide(notes=make_notes(SONG)))[0]) > 0.93
    analyzer = FakeAnalyzer(SONG, BASS)
    assert (
        analyzer.compute_note_accuracy(analyzer.align(Guide(notes=make_notes(repeated), skips=(span,)))[0])
        > 0.93
    )


def test_align_guide_louder_parallel_voice_is_not_selected():
    alto = warp_times(SONG, vary_tempo)
    analyzer = FakeAnalyzer(alto, transpose_song(alto, 4), gains=(0.5, 0.95))
    assert analyzer.compute_note_accuracy(analyzer.align(Guide(notes=make_notes(SONG)))[0]) > 0.9


def test_align_guide_inaudible_part_is_aligned_by_other_parts():
    analyzer = FakeAnalyzer(
        *(warp_times(part, vary_tempo) for part in (SONG, TENOR, BASS)), gains=(0.1, 0.9, 0.9)
    )
    alignment, _ = analyzer.align(
        Guide(notes=make_notes(SONG), other_parts=(make_notes(TENOR), make_notes(BASS)))
    )
    assert analyzer.compute_note_accuracy(alignment) > 0.85


def test_align_guide_melody_of_one_verse_leaves_others_unknown():
    full_song = make_song(5, line_count=9)
    analyzer = FakeAnalyzer(full_song, BASS)
    verse = warp_times([syllable for syllable in full_song if 3 <= syllable.line < 6], lambda time: time - 10)
    alignment, _ = analyzer.align(Guide(notes=make_notes(verse)))
    assert 0.28 < analyzer.compute_note_accuracy(alignment) < 0.4
    assert (alignment.frames.notes == NOTE_REST)[analyzer.pitches > 0].mean() < 0.02


def test_align_guide_full_score_on_excerpt_is_aligned():
    full_song = make_song(6, line_count=20)
    excerpt = [syllable for syllable in full_song if 11 <= syllable.line < 15]
    analyzer = FakeAnalyzer(warp_times(excerpt, lambda time: 1.1 * (time - excerpt[0].start) + 1))
    assert (
        analyzer.compute_note_accuracy(
            analyzer.align(Guide(notes=make_notes(full_song), is_complete_part=True))[0]
        )
        > 0.93
    )


@pytest.mark.parametrize("seed", range(11, 16))
def test_align_guide_wrong_melody_is_rejected(seed):
    alignment, notices = FakeAnalyzer(SONG, TENOR, BASS).align(
        Guide(notes=make_notes(make_song(seed)), notes_source="other.mid")
    )
    assert "ignored other.mid" in notices
    assert (alignment.frames.notes == NOTE_UNKNOWN).all()
    assert alignment.is_rejected


def test_align_guide_wrong_melody_with_correct_lyrics_stays_rejected():
    alignment, _ = FakeAnalyzer(SONG, BASS).align(Guide(make_words(SONG), make_notes(make_song(11))))
    assert alignment.is_rejected and alignment.words


def test_align_guide_score_lyrics_follow_notes():
    syllables = tuple(Lyric(syllable.vowel, syllable.end, syllable.text, Unit.SYLLABLE) for syllable in SONG)
    analyzer = FakeAnalyzer(warp_times(SONG, vary_tempo), BASS)
    alignment, _ = analyzer.align(Guide(syllables, make_notes(SONG), lyric_clock=Clock.SCORE))
    assert analyzer.compute_phoneme_accuracy(alignment) > 0.9
    assert analyzer.compute_false_rest_rate(alignment) < 0.01
