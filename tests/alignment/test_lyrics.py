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

from unchoir.engine.guides.guide import Guide, Lyric, Span, Unit
from unchoir.engine.guides.phoneme_inventory import INDEX, INVENTORY, REST, SINGING, UNKNOWN

SONG = make_song(1)
OTHER_SONG = make_song(2, start=0.4, min_pitch=55)


def remove_ends(lyrics):
    return tuple(replace(lyric, end=None) for lyric in lyrics)


def add_random_delays(lyrics):
    errors = np.random.default_rng(0).uniform(0, 0.3, len(lyrics))
    return remove_ends(lyric.shift_times(error) for lyric, error in zip(lyrics, errors, strict=True))


LYRICS = {
    "words": make_words(SONG),
    "word starts": remove_ends(make_words(SONG)),
    "lines": make_lines(SONG),
    "line starts": remove_ends(make_lines(SONG)),
    "late line starts": add_random_delays(make_lines(SONG)),
    "plain text": make_plain_text(SONG),
    "one paragraph": (Lyric(None, None, " ".join(syllable.text for syllable in SONG)),),
}


@pytest.mark.parametrize("kind", LYRICS)
@pytest.mark.parametrize("voices", [[SONG], [SONG, OTHER_SONG]], ids=["alone", "against another song"])
def test_align_guide_any_lyric_form_finds_phonemes(kind, voices):
    analyzer = FakeAnalyzer(*voices)
    alignment, notices = analyzer.align(Guide(LYRICS[kind]))
    assert notices == ""
    assert not alignment.is_rejected
    assert analyzer.compute_phoneme_accuracy(alignment) > 0.9
    assert analyzer.compute_false_rest_rate(alignment) < 0.01
    assert [word.text for word in alignment.words] == [syllable.text for syllable in SONG]
    errors = [word.start - syllable.start for word, syllable in zip(alignment.words, SONG, strict=True)]
    assert np.median(np.abs(errors)) < 0.025


@pytest.mark.parametrize("kind", [kind for kind, lyrics in LYRICS.items() if lyrics[0].start])
def test_align_guide_timed_lines_marks_gaps_as_rests(kind):
    analyzer = FakeAnalyzer(SONG)
    alignment, _ = analyzer.align(Guide(LYRICS[kind]))
    assert (alignment.frames.phonemes == REST)[analyzer.phonemes == REST].mean() > 0.85


@pytest.mark.parametrize(
    "make_lyrics", [make_words, make_lines, make_plain_text, lambda verse: remove_ends(make_lines(verse))]
)
@pytest.mark.parametrize("first_line", [0, 3, 6])
def test_align_guide_one_verse_does_not_mute_others(make_lyrics, first_line):
    full_song = make_song(3, line_count=9)
    analyzer = FakeAnalyzer(full_song)
    alignment, _ = analyzer.align(
        Guide(
            make_lyrics([syllable for syllable in full_song if first_line <= syllable.line < first_line + 3])
        )
    )
    assert analyzer.compute_false_rest_rate(alignment) < 0.01
    assert 0.28 < analyzer.compute_phoneme_accuracy(alignment) < 0.4


def test_align_guide_full_text_on_excerpt_finds_its_lines():
    full_song = make_song(4, line_count=20)
    excerpt = [syllable for syllable in full_song if 11 <= syllable.line < 15]
    analyzer = FakeAnalyzer(warp_times(excerpt, lambda time: time - excerpt[0].start + 1))
    alignment, notices = analyzer.align(Guide(make_plain_text(full_song)))
    assert "did not find 16 of the 20 lines" in notices
    assert [word.text for word in alignment.words] == [syllable.text for syllable in excerpt]


@pytest.mark.parametrize("seed", [4, 5, 6])
def test_align_guide_plain_text_finds_long_syllables(seed):
    slow_song = warp_times(make_song(seed, line_count=1), lambda time: 5 * time - 4)
    analyzer = FakeAnalyzer(slow_song, OTHER_SONG[:32])
    alignment, notices = analyzer.align(Guide(make_plain_text(slow_song)))
    assert notices == ""
    assert analyzer.compute_phoneme_accuracy(alignment) > 0.8


def test_align_guide_unwritten_repeat_is_aligned():
    chorus = [syllable for syllable in SONG if syllable.line in (2, 3)]
    repeat = warp_times(chorus, lambda time: time - chorus[0].start + SONG[-1].end + 1)
    analyzer = FakeAnalyzer(SONG + repeat)
    assert analyzer.compute_phoneme_accuracy(analyzer.align(Guide(make_plain_text(SONG)))[0]) > 0.9


@pytest.mark.parametrize("make_lyrics", [make_words, make_lines, make_plain_text])
@pytest.mark.parametrize("seed", [11, 12, 13])
def test_align_guide_wrong_lyrics_are_rejected(make_lyrics, seed):
    alignment, notices = FakeAnalyzer(SONG, OTHER_SONG).align(
        Guide(make_lyrics(make_song(seed)), lyrics_source="other.lrc")
    )
    assert "ignored other.lrc" in notices
    assert (alignment.frames.phonemes == UNKNOWN).all()
    assert not alignment.words
    assert alignment.is_rejected


@pytest.mark.parametrize("delay", [3.0, 500.0])
def test_align_guide_wrong_times_are_realigned(delay):
    analyzer = FakeAnalyzer(SONG)
    alignment, notices = analyzer.align(Guide(make_lines(warp_times(SONG, lambda time: 1.2 * time + delay))))
    assert "so only its words are used" in notices
    assert analyzer.compute_phoneme_accuracy(alignment) > 0.9


def test_align_guide_correctly_timed_translation_is_rejected():
    pairs = zip(make_lines(SONG), make_lines(make_song(11)), strict=True)
    translated = tuple(replace(line, text=other.text) for line, other in pairs)
    assert "ignored the lyrics" in FakeAnalyzer(SONG).align(Guide(translated))[1]


@pytest.mark.parametrize(
    ("make_lyrics", "expected_pass_count"), [(make_words, 1), (make_lines, 2), (make_plain_text, 2)]
)
def test_align_guide_only_line_lyrics_need_second_pass(make_lyrics, expected_pass_count):
    analyzer = FakeAnalyzer(SONG)
    analyzer.align(Guide(make_lyrics(SONG)))
    assert analyzer.pass_count == expected_pass_count


def make_phoneme_labels(syllables):
    spans = [
        (Span(syllable.start, syllable.vowel), Span(syllable.vowel, syllable.end)) for syllable in syllables
    ]
    return tuple(
        Lyric(*span, symbol, Unit.PHONEME)
        for syllable, pair in zip(syllables, spans, strict=True)
        for span, symbol in zip(pair, syllable.text, strict=True)
    )


def test_align_guide_phoneme_labels_are_unchanged_or_rejected():
    analyzer = FakeAnalyzer(SONG, OTHER_SONG)
    assert (analyzer.align(Guide(make_phoneme_labels(SONG)))[0].frames.phonemes == analyzer.phonemes).all()
    assert "ignored the lyrics" in analyzer.align(Guide(make_phoneme_labels(make_song(11))))[1]


def test_align_guide_two_phoneme_symbol_divides_duration():
    labels = (
        Lyric(1, 1.2, "ky", Unit.PHONEME),
        Lyric(1.2, 2, "AY1", Unit.PHONEME),
        Lyric(2, 3, "ʘ", Unit.PHONEME),
    )
    alignment, _ = FakeAnalyzer(SONG).align(Guide(labels))
    phoneme_names = [
        INVENTORY[alignment.frames.phonemes[round(time * FRAME_RATE)]]
        for time in (1.05, 1.15, 1.8, 1.97, 2.5)
    ]
    assert phoneme_names == ["k", "y", "a", "ih", "*"]


def test_align_guide_activity_labels_run_no_inference():
    analyzer = FakeAnalyzer(SONG)
    alignment, _ = analyzer.align(Guide(tuple(replace(line, text="*") for line in make_lines(SONG))))
    assert (alignment.frames.phonemes == np.where(analyzer.phonemes == REST, REST, SINGING)).all()
    assert analyzer.pass_count == 0


def test_align_guide_unconvertible_words_mark_activity():
    analyzer = FakeAnalyzer(SONG)
    alignment, _ = analyzer.align(
        Guide(tuple(replace(line, text="12345 67890 13579 24680") for line in make_lines(SONG))), "es"
    )
    assert (alignment.frames.phonemes == np.where(analyzer.phonemes == REST, REST, SINGING)).mean() > 0.97


def test_align_guide_uniform_posteriors_uses_note_onsets():
    analyzer = FakeAnalyzer(SONG)
    analyzer.phoneme_posteriors[:] = 1 / len(INDEX)
    first_syllables = [syllable for syllable in SONG if syllable.line == 0][:7]
    without_notes, _ = analyzer.align(Guide(make_lines(first_syllables)))
    with_notes, _ = analyzer.align(Guide(make_lines(first_syllables), make_notes(SONG)))

    def compute_onset_error(alignment):
        return np.mean(
            [
                abs(vowel.start - syllable.vowel)
                for vowel, syllable in zip(alignment.phonemes[1::2], first_syllables, strict=True)
            ]
        )

    assert compute_onset_error(with_notes) < 0.5 * compute_onset_error(without_notes)


@pytest.mark.parametrize(
    "lyrics",
    [
        [Lyric(1, 1, "kara"), Lyric(1, 1, "mono"), Lyric(1, None, "bari")],
        [Lyric(-3, 2, "kara mono"), Lyric(2, 900, "bari")],
        [Lyric(1, 1.1, "kara " * 400), Lyric(1.05, 4, "mono")],
        [Lyric(1, 2, "…"), Lyric(2, 3, "-", Unit.SYLLABLE)],
        [Lyric(None, None, "!")],
    ],
)
@pytest.mark.parametrize("duration", [0.03, 5])
def test_align_guide_degenerate_input_gives_one_value_per_frame(lyrics, duration):
    analyzer = FakeAnalyzer(SONG, duration=duration)
    alignment, _ = analyzer.align(Guide(tuple(lyrics), make_notes(SONG)))
    assert alignment.frames.phonemes.shape == alignment.frames.notes.shape == (len(analyzer.phonemes),)
    assert all(word.start < word.end for word in alignment.words)


def test_align_guide_backing_vocals_are_shown_but_not_aligned():
    texts = [f"{line.text} (po pu pi)" for line in make_lines(SONG)]
    alignment, notices = FakeAnalyzer(SONG).align(Guide(tuple(Lyric(None, None, text) for text in texts)))
    assert notices == ""
    assert [line.text for line in alignment.lines] == texts
    starts = [item.span.start for line in alignment.lines for item in line.fragments if item.span]
    assert starts == pytest.approx([syllable.start for syllable in SONG], abs=0.1)


def test_align_guide_line_starts_keep_lines_before_interludes():
    song = [
        syllable
        for line in range(6)
        for syllable in warp_times(
            SONG[8 * line : 8 * line + 8], lambda time, line=line: time + 15 * (line // 2)
        )
    ]
    alignment, notices = FakeAnalyzer(song).align(Guide(remove_ends(make_lines(song))))
    assert notices == ""
    assert [line.span.end for line in alignment.lines] == pytest.approx(
        [item.end for item in song[7::8]], abs=0.3
    )
