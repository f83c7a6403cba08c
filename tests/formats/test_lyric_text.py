"""Which text of a lyric file is sung, and how its format and encoding are detected."""

import json
import random
from argparse import Namespace
from pathlib import Path

import pytest
from formats.samples import EQUIVALENT_FILES, ULTRASTAR, UST, get_lyric_text, get_timed_lyrics

from unchoir.cli import guide as guide_command
from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.formats import table
from unchoir.engine.guides.formats.errors import MAX_ENTRIES, MAX_LINES, MAX_TEXT_CHARACTERS, MAX_XML_NODES
from unchoir.engine.guides.reader import read_guide_file

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "lyrics"
THREE_LINES = "We walk the road And count the trees And home again"
EXPECTED_LYRICS = {
    "vox.lrc": "Rorate caeli desuper Vox clamantis in deserto Parate viam Domini",
    "written-by.txt": "We found a letter on the road Written by the morning rain Words by the river fade away"
    " And we walk home again",
    "colour-codes.lrc": THREE_LINES,
    "colour-codes.srt": "We walk the road And count the trees",
    "rolling-captions.vtt": "we walk the road and count the trees",
    "backing-group.lrc": "We walk home And count trees",
    "hash-for-singing.srt": THREE_LINES,
    "singer-labels.lrc": "我们走在路上 太阳升起来 一起唱着歌回家",
    "frame-times.ttml": "We walk the road And count the trees",
    "chord-sheet.txt": THREE_LINES,
    "german-chords.txt": "Der Mond ist aufgegangen Die goldnen Sternlein prangen",
    "lyrics-site.txt": "We walk the road And count the trees Carry me home",
    "hymn-verse-numbers.txt": "Amazing grace, how sweet the sound that saved a wretch like me"
    " The Lord has promised good to me his word my hope secures",
    "chorus-twice.txt": "Carry me home We walk the road Carry me home Carry me home",
    "headings-in-other-languages.txt": "아리랑 아리랑 아라리요 아리랑 고개로 넘어간다",
}
FORMAT_NAMES = ("a.txt", "a.lrc", "a.srt", "a.ttml", "a.TextGrid", "a.csv")


def format_lines(name, lines):
    rows = list(enumerate(lines, 1))
    match name:
        case "a.lrc":
            return "".join(f"[00:{number:02}.00]{line}\n" for number, line in rows)
        case "a.srt":
            return "".join(
                f"{number}\n00:00:{number:02},000 --> 00:00:{number:02},900\n{line}\n\n"
                for number, line in rows
            )
        case "a.ttml":
            return (
                "<tt><body>"
                + "".join(f'<p begin="{number}s">{line}</p>' for number, line in rows)
                + "</body></tt>"
            )
        case "a.TextGrid":
            header = f'"ooTextFile" "TextGrid" 0 99 <exists> 1 "IntervalTier" "lines" 0 99 {len(rows)}\n'
            return header + "".join(f'{number} {number + 1} "{line}"\n' for number, line in rows)
        case "a.csv":
            return "Start;Lyrics\n" + "".join(f"{number};{line}\n" for number, line in rows)
    return "\n".join(lines)


def split_cases(text):
    return text.strip().replace("\n", "¦").split("¦")


@pytest.mark.parametrize("name", EXPECTED_LYRICS)
def test_read_fixture_returns_sung_text(read_guide, name):
    assert get_lyric_text(read_guide(name, (FIXTURE_DIRECTORY / name).read_bytes())) == EXPECTED_LYRICS[name]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("russian-cp1251.lrc", "cp1251"), ("chinese-gbk.lrc", "gb18030"), ("korean-euc-kr.lrc", "cp949")],
)
def test_guide_command_legacy_encoding_decodes_and_reports_it(name, encoding, capsys):
    path = FIXTURE_DIRECTORY / name
    guide_command.main(Namespace(file=path, part=None, offset=0.0, encoding=None, json=True))
    output = json.loads(capsys.readouterr().out)
    expected = [line.partition("]")[2] for line in path.read_text(encoding).splitlines()]
    assert ([lyric["text"] for lyric in output["lyrics"]], output["encoding"]) == (expected, encoding)
    guide_command.main(Namespace(file=path, part=None, offset=0.0, encoding=None, json=False))
    assert f"\nencoding: {encoding}\n" in capsys.readouterr().out


def test_read_ultrastar_declared_encoding_is_used(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("#ENCODING:CP1250\n#BPM:60\n: 0 1 0 Łąka\nE\n", "cp1250")
    parts, encoding = read_guide_file(path)
    assert (get_lyric_text(parts[0]), encoding) == ("Łąka", "cp1250")


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_read_lyric_file_with_studio_terms_keeps_lines(read_guide, name):
    lines = split_cases("""
We walk the road¦Vox populi vox Dei¦Fix this¦Too loud¦Take 3¦Retake my heart¦Check check¦Break¦Solo¦End
Music by the river¦Written By The Morning Rain¦Written by God¦Copyright my heart¦The final cut¦Drop bass
Hm¦A B C¦Do Re Mi¦La La La¦Am I blue¦Chorus of angels¦Bridge!¦skip1¦Listen: it rains¦(hit) me now
#1 in my heart¦Double take¦Part of me¦Versed¦You might also like me¦See How They Live¦And home again
""")
    assert [lyric.text for lyric in read_guide(name, format_lines(name, lines)).lyrics] == lines


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_read_lyric_file_with_annotations_removes_them(read_guide, name):
    annotations = split_cases("""
Pré-refrain¦Pre-coro¦Refr.:¦Refrão¦Припев:¦Куплет 2¦2 куплет¦副歌¦主歌1¦第二段¦2절¦후렴¦Verse two
2. Strophe¦**Chorus**¦(Bridge)¦VERSE II¦Part 2¦Chorus (all)¦混音：某人¦母带工程师 Mastering : 某人
작사: 누군가¦和声：某人
Words and Music: Ann Lee¦Subtitles by Ann¦© 2020 Ann¦Capo 3¦(applause)¦Intro: Am G C¦| C | G/B | x2
F#m7b5 B7(b9) Esus4¦Do Sol7 Lam Fa¦Fis H7 e¦Em¦e|--0--2h3--|¦女：
""")
    lines = ["Words by Ann Lee", "la la", *annotations, "do re", "Music by J. S. Bach"]
    guide = read_guide(name, format_lines(name, lines))
    assert get_lyric_text(guide) == "la la do re"
    assert len(guide.annotations) == len(annotations) + 2


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_read_singer_labels_are_removed(read_guide, name):
    lines = ["Ann: one day", "Bo: two days", "Both: all days", "Ann: no day", "Bo: my day", "（男）a day"]
    assert (
        get_lyric_text(read_guide(name, format_lines(name, lines)))
        == "one day two days all days no day my day a day"
    )


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_read_terminal_colour_codes_are_ignored(read_guide, name):
    coloured = "".join(f"\x1b[1;32m{line}\x1b[0m\x1b[K\n" for line in EQUIVALENT_FILES[name].splitlines())
    assert get_timed_lyrics(read_guide(name, coloured)) == get_timed_lyrics(
        read_guide(name, EQUIVALENT_FILES[name])
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[Chorus: Ann]\na a\n[Verse]\nb b\n[Chorus x2]", "a a b b a a a a"),
        ("Refrain:\n\na a\nc c\n\nb b\n\n(Repeat refrain twice)", "a a c c b b a a c c a a c c"),
        ("Pre-Chorus\np p\nChorus 2x\na a\nVerse 2\nb b\nPre-Chorus\nChorus", "p p a a a a b b p p a a"),
        ("Припев: a a\nc c\n\nb b\n\nПрипев", "a a c c b b a a c c"),
        ("Chorus\n\na a\n\nc c\n\nVerse 1\n\nb b\n\nChorus", "a a c c b b a a c c"),
        ("1\tOh my\nb b\n\n2\tOh no\nc c", "Oh my b b Oh no c c"),
        ("1\nOh my\n\n2\nOh no", "Oh my Oh no"),
        ("1 little duck\n\n2 little ducks", "1 little duck 2 little ducks"),
        ("3 ContributorsMy Song Lyrics[Verse 1]\nb b\nYou might also likeOh my\nc cEmbed", "b b Oh my c c"),
        (
            "3 Contributors\nTranslations\nDeutsch\nMy Song Lyrics\nb b\nSee Ann Live\n"
            "Get tickets as low as $9\nc c\n12\nEmbed",
            "b b c c",
        ),
        ("# My song\n## Chorus\nb b\n# c c #", "b b c c"),
    ],
)
def test_read_plain_text_structure_gives_sung_order(read_guide, text, expected):
    assert " ".join(lyric.text for lyric in read_guide("a.txt", text).lyrics) == expected


def test_read_table_row_with_only_other_columns_is_skipped(read_guide):
    assert get_timed_lyrics(read_guide("a.csv", "Start;Text;Comment\n1;la ♪ la;ok\n;;checked\n")) == [
        (1, None, "la la")
    ]


def test_read_lrc_word_timestamps_lose_labels_and_brackets(read_guide):
    guide = read_guide(
        "a.lrc", "[0:01]<0:01>男：<0:01.2>We <0:02>walk [not <0:03>sung] <0:04>on<0:05>\n[bg:<0:05>oh]"
    )
    assert get_timed_lyrics(guide) == [(1.2, 2, "We"), (2, 3, "walk"), (4, 5, "on")]


@pytest.mark.parametrize(
    ("captions", "expected"),
    [
        (["a a", "a a\nb b", "b b\nc c", "c c\nc c", "c c\nd d"], "a a b b c c c c d d"),
        (["a a\na a"] * 4, "a a " * 7 + "a a"),
        (["a a"] * 3, "a a a a a a"),
        (["<u>a</u> b", "a <u>b</u>", "<u>a</u> b", "a <u>b</u>"], "a b a b"),
    ],
)
def test_read_repeated_captions_gives_each_line_once(read_guide, captions, expected):
    text = "".join(
        f"00:0{index}.000 --> 00:0{index + 1}.000\n{caption}\n\n" for index, caption in enumerate(captions)
    )
    assert " ".join(lyric.text for lyric in read_guide("a.vtt", text).lyrics) == expected


@pytest.mark.parametrize(
    ("rates", "time", "expected"),
    [
        ('ttp:frameRate="25"', "00:00:01:10", 1.4),
        ('ttp:frameRate="25"', "50f", 2),
        ('ttp:frameRate="25" ttp:subFrameRate="2"', "00:00:01:10.1", 1.42),
        ('ttp:frameRate="30" ttp:frameRateMultiplier="1000 1001"', "300f", 10.01),
        ('ttp:tickRate="10000000"', "15000000t", 1.5),
        ("", "00:00:01:15", 1.5),
    ],
)
def test_read_ttml_rate_based_time_gives_seconds(read_guide, rates, time, expected):
    text = f'<tt xmlns:ttp="urn:p" {rates}><body><div><p begin="{time}">la la</p></div></body></tt>'
    assert get_timed_lyrics(read_guide("a.ttml", text)) == [(expected, None, "la la")]


def test_read_ttml_nested_elements_keep_lead_text(read_guide):
    text = (
        '<tt xmlns:m="urn:m"><body><div begin="10s"><div><p begin="1s" end="3s">'
        '<span begin="0s" end="1s" m:role="lyrics">We</span><span m:role="x-bg">oh</span> '
        '<span begin="1s" end="2s">walk</span></p></div></div></body></tt>'
    )
    assert get_timed_lyrics(read_guide("a.ttml", text)) == [(11, 12, "We"), (12, 13, "walk")]


def test_parse_document_shuffled_table_gives_same_guides(read_guide, monkeypatch):
    files = EQUIVALENT_FILES | {"u.txt": ULTRASTAR, "a.ust": UST, "b.lrc": "[0:01]a\n[0:02]b\n1:00 -> 2:00\n"}
    expected = [read_guide(*file) for file in files.items()]
    for seed in range(3):
        monkeypatch.setattr(table, "FORMATS", random.Random(seed).sample(table.FORMATS, len(table.FORMATS)))
        assert [read_guide(*file) for file in files.items()] == expected


@pytest.mark.parametrize(
    ("name", "prefix", "unit", "count"),
    [
        ("a.txt", "", "a", MAX_TEXT_CHARACTERS),
        ("a.txt", "", "\n", MAX_LINES),
        ("a.txt", "", "a\n", MAX_ENTRIES),
        ("a.lrc", "", "[0:01]a\n", MAX_ENTRIES),
        ("a.TextGrid", '"ooTextFile"', '0 1 "a"\n', MAX_ENTRIES),
        ("a.ttml", "<tt>", "<p/>", MAX_XML_NODES),
    ],
)
def test_read_past_limit_raises(read_guide, name, prefix, unit, count):
    with pytest.raises(UnchoirError, match=f"limit of {count:,}"):
        read_guide(name, prefix + unit * (count + 1))


def test_read_repeat_marks_past_limit_raises(read_guide):
    with pytest.raises(UnchoirError, match=f"limit of {MAX_ENTRIES:,} lines"):
        read_guide("a.txt", "la la (x9)\n" * (MAX_ENTRIES // 9 + 1))


def test_read_textgrid_with_unbounded_junk_raises(read_guide):
    text = format_lines("a.TextGrid", ["la la"])
    assert get_lyric_text(read_guide("a.TextGrid", text.replace("<exists>", "! comment\n" * 1000))) == "la la"
    with pytest.raises(UnchoirError, match="truncated TextGrid"):
        read_guide("a.TextGrid", text.replace("<exists>", "junk " * 10_000))
