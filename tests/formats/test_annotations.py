import pytest
from formats.samples import get_lyric_text, get_timed_lyrics

from unchoir.engine.guides.guide import Span
from unchoir.engine.guides.rests import infer_rests

ANNOTATIONS = """
Verse 2|VERSE II|verse one|Chorus|Pre-Chorus 1B|last chorus|Bridge|[instrumental]|(Instrumental)
Intro|Guitar solo|fix pitch|Fix this|too flat|retake|take 3|punch in|breath noise|check timing here
add reverb|de-ess|[BUMP] Accent Note 1|[laughs]|(x2)|作曲 : 誰か|Lyrics by Someone|サビ
Ｉｎｔｒｏ|Marker 7|V2|Am F C G|TODO: louder|END|fix the pitch|fix pitch on this word
pitch is flat here|Verse 2 (double)|tune the high note|check tuning of 2nd line
unnamed1|section1|skip1|Marker1|mark3|lead vox|vox too loud
"""
LYRICS = """
Fix you|Take me home|This is the end|Bridge over the water|Break it up|Take off|Drop the bass|Stop!
Solo tú|A whole new day|Chorus of angels|Take a breath|Hit me|Start again|hello {hh ah l ow}|/k a/
Take one|Am I blue|One, two, three|Music is my life|Words fail me|End of the line
I need to fix this heart|Pop pop pop|Vox clamantis in deserto|Written by the morning rain
"""


def read_between_lyrics(read_guide, marker):
    return read_guide("a.txt", f"1\t2\tla la\n3\t4\t{marker}\n5\t6\tdo re\n")


@pytest.mark.parametrize("marker", ANNOTATIONS.strip().replace("\n", "|").split("|"))
def test_read_annotation_marker_is_not_a_lyric(read_guide, marker):
    guide = read_between_lyrics(read_guide, marker)
    assert get_lyric_text(guide) == "la la do re"
    assert [annotation.text for annotation in guide.annotations] == [marker]


@pytest.mark.parametrize("marker", LYRICS.strip().replace("\n", "|").split("|"))
def test_read_lyric_resembling_annotation_keeps_text(read_guide, marker):
    assert get_lyric_text(read_between_lyrics(read_guide, marker)) == f"la la {marker} do re"


@pytest.mark.parametrize("marker", ["[Chorus] oh my", "Chorus: oh my", "oh my (x2)", "♪ oh my ♪", "oh [G]my"])
def test_read_inline_annotation_is_removed(read_guide, marker):
    assert get_lyric_text(read_between_lyrics(read_guide, marker)) == "la la oh my do re"


def test_read_heading_word_among_words_keeps_text(read_guide):
    points = [
        (1, "London"),
        (1.5, "Bridge"),
        (2, "is"),
        (2.5, "down"),
        (9, "Bridge"),
        (9.5, "the"),
        (11, "end"),
    ]
    guide = read_guide("a.txt", "".join(f"{time}\t{time}\t{word}\n" for time, word in points))
    assert get_lyric_text(guide) == "London Bridge is down the end"
    assert get_lyric_text(read_guide("a.txt", "1\t2\tthe\n2\t3\tchorus\n3\t4\tsings\n")) == "the chorus sings"


def test_read_open_line_ends_only_at_rest_marker(read_guide):
    guide = read_guide("a.txt", "1\t1\tla la\n2\t2\tfix pitch\n5\t5\t[instrumental]\n45\t45\tdo re\n")
    assert (
        read_guide("a.lrc", "[0:01]la la\n[0:02]Verse 2\n[0:05][instrumental]\n[0:45]do re").lyrics
        == guide.lyrics
    )
    assert get_timed_lyrics(guide) == [(1, 5, "la la"), (45, None, "do re")]
    assert guide.rests == ((5, 45),)


def make_line_spans(start, end):
    return [Span(time, time + 4) for time in range(start, end, 5)]


def test_infer_rests_single_verse_has_only_inner_gaps():
    assert infer_rests(make_line_spans(10, 25), 200) == [(14, 15), (19, 20)]
    assert infer_rests(make_line_spans(1, 11), 20) == [(5, 6)]


def test_infer_rests_full_coverage_includes_ends_and_short_gaps():
    rest_spans = infer_rests(make_line_spans(8, 98) + make_line_spans(105, 195), 200)
    assert {(0, 8), (97, 105), (194, 200)} <= set(rest_spans)


def test_infer_rests_long_gap_is_included_only_if_explicit():
    lyric_spans = make_line_spans(0, 90) + make_line_spans(115, 200)
    assert (89, 115) not in infer_rests(lyric_spans, 200)
    assert (89, 115) in infer_rests(lyric_spans, 200, stated_rests=[Span(90, 114)])


def test_infer_rests_spans_outside_recording_gives_none():
    assert infer_rests([Span(-9, -1), Span(30, 40)], 20) == []
