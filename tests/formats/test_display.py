"""The text that karaoke files show, from each lyric format."""

import pytest
from formats.samples import ULTRASTAR, make_note, make_score
from hypothesis import given
from hypothesis import strategies as st

from unchoir.engine.guides.display.layout import MAX_INFERRED_COLUMNS, MAX_WRITTEN_COLUMNS
from unchoir.engine.guides.display.lines import DisplayLine, Fragment, count_columns, crop_lines
from unchoir.engine.guides.display.schedule import describe_missing_lines, schedule_lines
from unchoir.engine.guides.g2p.lyrics import pronounce_lyrics
from unchoir.engine.guides.guide import Lyric, Span, WordPosition


def schedule_lyrics(lyrics, starts=None, duration=1000, language=None):
    """Return the lines of `lyrics`, sung at two words per second from the `starts` of each lyric index."""
    words = [[word.text for word in item] for item in pronounce_lyrics(lyrics, language).words]
    timed_words, time = [], 1.0
    for index, start in starts or [(index, None) for index in range(len(lyrics))]:
        time = time if start is None else start
        for word_index in range(len(words[index])):
            timed_words.append((WordPosition(index, word_index), Span(time, time + 0.5)))
            time += 0.5
    return schedule_lines(lyrics, words, timed_words, duration)


def make_lyrics(*texts):
    return [Lyric(None, None, text) for text in texts]


def mark_words(line):
    """Return the text of `line` with a bar before each timed word, and a caret before untimed text."""
    return "".join(("|" if fragment.span else "^") + fragment.text for fragment in line.fragments)


@pytest.mark.parametrize(
    "expected",
    [
        '|"Don’t," |she |said — |it’s |rock |& |roll!',
        "|ぽっ|ぽっ|ぽ、|「は|と」\u3000|ぽっ|ぽ…",
        "|ﾊﾞ|ｲ|ﾊﾞ|ｲ |Ｂａｂｙ",
        "|春（は|る）|が|き|た",
        "|¿Dónde  |estás, |corazón\xa0?",
        "|Stay ^(stay with me) |tonight, ^(oh) |now",
        "^（ああ）|そ|ら",
        "|Sad :( |but |true",
        "|{love} |a\\|Nb |<3",
        "|나의 |살던 |고향은",
        "|月|亮|代|表|我|的|心。",
        "|می\u200cخواهم |تو",
    ],
)
def test_schedule_lines_plain_text_keeps_written_text(read_guide, expected):
    text = expected.replace("|", "").replace("^", "")
    lyrics = read_guide("a.txt", f"[Verse 1]\n{text}\n", "utf-8").lyrics
    (line,) = schedule_lyrics(lyrics)
    assert line.text == text
    assert mark_words(line) == expected


def make_labels(*texts):
    return "".join(f"{index}.0\t{index + 1}.0\t{text}\n" for index, text in enumerate(texts))


FILES = {
    "lines.lrc": (
        "[00:01.00]さくら\u3000さくら\n[00:04.00]やよいの、そらは\n",
        ["さくら\u3000さくら", "やよいの、そらは"],
    ),
    "words.lrc": (
        "[00:01.00]<00:01.00>Twenty-<00:01.50>one<00:02.00>, <00:02.10>lit<00:02.50>tle  <00:03.00>stars~\n"
        "[00:05.00]<00:05.00>は<00:05.50>る <00:06.00>ラ<00:06.50>ー<00:07.00>ラ\n[00:09.00]No word times\n",
        ["Twenty-one, little  stars~", "はる ラーラ", "No word times"],
    ),
    "rows.srt": (
        "1\n00:00:01,000 --> 00:00:05,000\n<i>Oh, my love,\nmy darling</i>\n",
        ["Oh, my love,", "my darling"],
    ),
    "rows.ttml": (
        '<tt xmlns="http://www.w3.org/ns/ttml"><body><p begin="1s" end="5s">Oh,\n   my love,<br/>\n'
        "my darling</p></body></tt>",
        ["Oh, my love,", "my darling"],
    ),
    "kana.txt": (make_labels("さ", "く", "ら", "love", "そ", "ら"), ["さくら love そら"]),
    "syllables.txt": (make_labels("Hal-", "le-", "lu-", "jah!", "sing"), ["Hallelujah! sing"]),
    "ultrastar.txt": (ULTRASTAR.replace(" ~", " !"), ["Hello!", "big world"]),
}


@pytest.mark.parametrize("name", FILES)
def test_schedule_lines_each_format_keeps_written_text(read_guide, name):
    content, expected = FILES[name]
    lyrics = read_guide(name, content).lyrics
    lines = schedule_lyrics(lyrics)
    assert [line.text for line in lines] == expected
    assert describe_missing_lines(lyrics, lines) == []


def test_schedule_lines_score_joins_syllables_and_breaks_at_phrases(read_guide):
    texts = ["A-", "maz-", "ing", "grace,", "how", "sweet", "the", "sound", "That", "saved", "a", "wretch"]
    score = make_score(Soprano=["".join(make_note("C4", text) for text in [*texts, "like", "me."])])
    lines = schedule_lyrics(read_guide("a.musicxml", score).lyrics)
    assert list(map(mark_words, lines)) == [
        "|A|maz|ing |grace, |how |sweet |the |sound",
        "|That |saved |a |wretch |like |me.",
    ]
    assert max(count_columns(line.text) for line in lines) <= MAX_INFERRED_COLUMNS


def test_schedule_lines_paragraph_is_divided():
    text = " ".join(["The river runs down to the sea, and the rain comes home."] * 40)
    lines = schedule_lyrics(make_lyrics(text))
    assert " ".join(line.text for line in lines) == text
    assert all(len(line.text) <= MAX_WRITTEN_COLUMNS and line.text[-1] in ",." for line in lines)


def test_schedule_lines_backing_lines_are_shown_without_warning():
    lyrics = make_lyrics("Hold on", "(Hold on,", "my love)", "to me")
    lines = schedule_lyrics(lyrics, [(0, 1), (3, 2)])
    assert list(map(mark_words, lines)) == ["|Hold |on", "^(Hold on,", "^my love)", "|to |me"]
    assert describe_missing_lines(lyrics, lines) == []


def test_schedule_lines_missing_line_fills_gap_with_warning():
    lyrics = make_lyrics("one two", "three four", "five six")
    lines = schedule_lyrics(lyrics, [(0, 1), (2, 4)])
    assert (lines[1].span, mark_words(lines[1])) == ((2, 4), "^three ^four")
    (warning,) = describe_missing_lines(lyrics, lines)
    assert 'without word times: "three four"' in warning


def test_schedule_lines_missing_timed_line_keeps_its_time():
    lyrics = [Lyric(1, 2, "one two"), Lyric(5, 6, "three four"), Lyric(9, 10, "five six")]
    assert schedule_lyrics(lyrics, [(0, 1), (2, 9)])[1].span == (5, 6)


def test_schedule_lines_line_timed_after_recording_is_omitted():
    lyrics = [Lyric(1, 2, "one two"), Lyric(50, 51, "three four")]
    assert [line.text for line in schedule_lyrics(lyrics, [(0, 1)], duration=20)] == ["one two"]


def test_describe_missing_lines_second_chorus_without_gap_warns():
    lyrics = make_lyrics("la la", "la la la", "la la", "the end")
    lines = schedule_lyrics(lyrics, [(0, 1), (1, 2), (3, 3.5)])
    (warning,) = describe_missing_lines(lyrics, lines)
    assert warning.endswith('left out of the timed lyrics: "la la"')


def test_schedule_lines_repeats_are_shown_as_sung():
    lyrics = make_lyrics("the chorus", "a verse", "the chorus")
    lines = schedule_lyrics(lyrics, [(0, 1), (1, 10), (0, 20), (0, 30)])
    assert [line.text for line in lines] == ["the chorus", "a verse", "the chorus", "the chorus"]
    assert describe_missing_lines(lyrics, lines) == []


def test_crop_lines_excerpt_shifts_times_and_keeps_whole_text():
    lines = schedule_lyrics(make_lyrics("one two", "three four five", "six"), [(0, 1), (1, 4), (2, 9)])
    fragments = (Fragment("three "), Fragment("four ", Span(0, 0.25)), Fragment("five", Span(0.25, 0.75)))
    assert crop_lines(lines, Span(4.75, 8)) == [DisplayLine(Span(0, 0.75), fragments)]


@given(st.lists(st.text("ab é’-,.()（）\\<&*1っあー春한\u3000ｶﾞ", max_size=20), max_size=5))
def test_schedule_lines_arbitrary_text_is_shown_in_order(texts):
    lyrics = make_lyrics("start", *(f"x{text}x" for text in texts))
    lines = schedule_lyrics(lyrics, language="en")
    assert [line.text for line in lines] == [lyric.text for lyric in lyrics]
    times = [time for line in lines for time in line.span]
    assert times == sorted(times)


@pytest.mark.parametrize(("second_start", "duration"), [(1.99, 1000), (3, 3.99)])
def test_schedule_lines_line_past_next_start_or_recording_end_is_kept(second_start, duration):
    lines = schedule_lyrics(make_lyrics("Stay here", "Go now"), [(0, 1), (1, second_start)], duration)
    assert [line.text for line in lines] == ["Stay here", "Go now"]


def test_describe_missing_lines_text_across_line_break_does_not_warn():
    lyrics = make_lyrics("oh no", "more", "no more")
    assert describe_missing_lines(lyrics, schedule_lyrics(lyrics)) == []
