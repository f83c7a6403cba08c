from itertools import accumulate

import pytest
from formats.samples import get_lyric_text, get_timed_lyrics, get_timed_notes
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

from unchoir.engine.errors import UsageError
from unchoir.engine.guides.guide import Guide, Lyric, Note, Span, Unit
from unchoir.engine.guides.phoneme_inventory import CONSONANTS, VOWELS
from unchoir.engine.guides.rests import infer_rests
from unchoir.engine.guides.writer import write_guide

TEXT_FORMATS = [".TextGrid", ".lab", ".txt", ".lrc"]
WORDS = ["love", "don’t", '"why"', "niño,", "さくらんぼ", "bridge", "end", "99", "rock&roll", "twenty-one"]


@st.composite
def draw_intervals(draw, values):
    """Draw triples of start, end and one of `values`, in whole milliseconds. Some are adjacent."""
    steps = draw(
        st.lists(
            st.tuples(st.sampled_from([0, 0, 40, 700]), st.integers(20, 900), values), min_size=1, max_size=12
        )
    )
    times = [time / 1000 for time in accumulate(length for step in steps for length in step[:2])]
    return list(zip(times[::2], times[1::2], (step[2] for step in steps), strict=True))


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
@given(draw_intervals(st.sampled_from(WORDS)))
def test_write_guide_words_round_trip(read_guide, suffix, words):
    words = [*words, (30.0, 30.5, "goodbye")]
    data = write_guide(suffix, lyrics=[Lyric(*word, Unit.WORD) for word in words], duration_seconds=31)
    assert get_timed_lyrics(read_guide("a" + suffix, data)) == words


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
@given(draw_intervals(st.sampled_from([*VOWELS, *CONSONANTS, "*"])))
def test_write_guide_phonemes_round_trip(read_guide, suffix, phonemes):
    phonemes = [*phonemes, (30.0, 30.5, "m")]
    data = write_guide(
        suffix, phonemes=[Lyric(*phoneme, Unit.PHONEME) for phoneme in phonemes], duration_seconds=31
    )
    guide = read_guide("a" + suffix, data)
    assert get_timed_lyrics(guide) == phonemes
    assert {lyric.unit for lyric in guide.lyrics} == {Unit.PHONEME}


@given(draw_intervals(st.integers(30, 90)))
def test_write_guide_notes_round_trip(read_guide, notes):
    assert (
        get_timed_notes(read_guide("a.mid", write_guide(".mid", notes=[Note(*note) for note in notes])))
        == notes
    )


@pytest.mark.parametrize("suffix", [*TEXT_FORMATS, ".mid"])
def test_write_guide_syllables_stay_joined(read_guide, suffix):
    lyrics = (
        Lyric(1, 2, "grü", Unit.SYLLABLE, True),
        Lyric(2, 3, "ßen", Unit.SYLLABLE),
        Lyric(4, 5, "dich", Unit.WORD),
    )
    data = write_guide(
        suffix,
        lyrics=lyrics,
        notes=[Note(lyric.start, lyric.end, 60) for lyric in lyrics],
        duration_seconds=6,
    )
    guide = read_guide("a" + suffix, data)
    assert (get_lyric_text(guide), get_timed_lyrics(guide)) == (
        "grüßen dich",
        get_timed_lyrics(Guide(lyrics)),
    )


def test_write_guide_lrc_gives_one_row_per_timed_line():
    lines = [
        Lyric(-1, 2, "la\tla\nla"),
        Lyric(2, 59.9996, "do re"),
        Lyric(61, None, "mi fa"),
        Lyric(None, None, "so"),
    ]
    expected = "[00:00.000]la la la\n[00:02.000]do re\n[01:00.000]\n[01:01.000]mi fa\n"
    assert write_guide(".LRC", lyrics=lines).decode() == expected


def test_write_guide_textgrid_is_readable_by_praatio(tmp_path, read_guide):
    words = [Lyric(0.5, 1.2, 'say "ah"', Unit.WORD), Lyric(1.0, None, "now", Unit.WORD)]
    data = write_guide(
        ".TextGrid", lyrics=words, phonemes=[Lyric(0.5, 0.75, "s", Unit.PHONEME)], duration_seconds=3
    )
    (tmp_path / "a.TextGrid").write_bytes(data)
    grid = textgrid.openTextgrid(str(tmp_path / "a.TextGrid"), includeEmptyIntervals=True)
    assert list(map(tuple, grid.getTier("words").entries)) == [
        (0, 0.5, ""),
        (0.5, 1, 'say "ah"'),
        (1, 3, "now"),
    ]
    assert get_timed_lyrics(read_guide("a.TextGrid", data)) == [(0.5, 0.75, "s")]


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
def test_write_guide_single_verse_adds_no_rests(read_guide, suffix):
    guide = read_guide(
        "a" + suffix, write_guide(suffix, phonemes=[Lyric(50, 51, "m", Unit.PHONEME)], duration_seconds=200)
    )
    assert infer_rests([Span(lyric.start, lyric.end) for lyric in guide.lyrics], 200, guide.rests) == []


def test_write_guide_unknown_suffix_raises():
    with pytest.raises(UsageError, match=r"cannot write \.doc"):
        write_guide(".doc")
