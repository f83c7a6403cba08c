import random
import re

import pytest
from formats.samples import (
    EQUIVALENT_FILES,
    LINES,
    ULTRASTAR,
    UST,
    get_lyric_text,
    get_timed_lyrics,
    get_timed_notes,
    make_context_label,
)

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.guides.guide import Clock, Unit

ENCODERS = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "padded": lambda text: ("\n\n" + text.replace("\n", " \n") + "\n\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("variant", ENCODERS)
@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_read_any_encoding_or_newline_gives_same_lines(read_guide, name, variant):
    guide = read_guide(name.upper(), ENCODERS[variant](EQUIVALENT_FILES[name]))
    assert get_timed_lyrics(guide) == LINES
    assert {lyric.unit for lyric in guide.lyrics} == {Unit.LINE}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_read_decimal_commas_gives_same_times(read_guide, name):
    quote = '"' if name == "reaper.csv" else ""
    text = re.sub(r'(?<!")\b([\d:]+)\.(\d+)', rf"{quote}\1,\2{quote}", EQUIVALENT_FILES[name])
    assert get_timed_lyrics(read_guide(name, text)) == LINES


@pytest.mark.parametrize(
    ("name", "header_count", "separator"),
    [
        ("labels.txt", 0, "\n"),
        ("words.lab", 0, "\n"),
        ("reaper.csv", 1, "\n"),
        ("song.lrc", 0, "\n"),
        ("song.srt", 0, "\n\n"),
    ],
)
def test_read_shuffled_rows_sorts_by_time(read_guide, name, header_count, separator):
    rows = EQUIVALENT_FILES[name].strip().split(separator)
    for seed in range(5):
        shuffled = rows[:header_count] + random.Random(seed).sample(
            rows[header_count:], len(rows) - header_count
        )
        assert get_timed_lyrics(read_guide(name, separator.join(shuffled))) == LINES


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp932") for text in ("ど", "夜空の星", "ラララ", "初恋")),
        *(
            (text, "cp1252")
            for text in (
                "I’m walking down the road and I don’t know where I’m going",
                "Où est le café du général",
                "größe",
            )
        ),
        *((text, "utf-8") for text in ("perché è così", "déjà vu", "¿Qué?", "à é è", "öö")),
        *((text, "cp1252") for text in ("it’s", "niño", "não", "général", "È", "Ténor")),
        ("Não há luar como esse do sertão", "cp1252"),
        ("Во поле берёза стояла", "cp1251"),
        ("Во поле берёза стояла Во поле кудрявая стояла Люли люли стояла", "koi8_r"),
        ("好一朵美丽的茉莉花 芬芳美丽满枝桠 又香又白人人夸", "gbk"),
        ("好一朵美麗的茉莉花", "big5"),
        ("아리랑 고개로 넘어간다", "euc_kr"),
        ("Σε γνωρίζω από την κόψη", "cp1253"),
    ],
)
def test_read_short_text_in_long_markup_detects_encoding(read_guide, text, encoding):
    assert get_lyric_text(read_guide("a.lrc", f"[00:01.00]{text}".encode(encoding))) == text
    filler = "<!-- the lyrics of this song are written in the line below -->\n" * 100
    assert (
        get_lyric_text(
            read_guide("a.ttml", f'{filler}<tt><body><p begin="1s">{text}</p></body></tt>'.encode(encoding))
        )
        == text
    )


def test_read_stale_xml_encoding_declaration_is_ignored(read_guide):
    text = '<?xml version="1.0" encoding="cp932"?><tt><body><p begin="1s">さくら</p></body></tt>'
    assert get_lyric_text(read_guide("a.ttml", text)) == "さくら"


def test_read_explicit_encoding_overrides_detection(read_guide):
    data = "[00:01.00]Тихая ночь".encode("cp1251")
    assert get_lyric_text(read_guide("a.lrc", data, "cp1251")) == "Тихая ночь"
    with pytest.raises(UnchoirError, match="not in the encoding utf-8"):
        read_guide("a.lrc", data, "utf-8")
    with pytest.raises(UsageError, match="not a known text encoding"):
        read_guide("a.lrc", data, "klingon")


def test_read_lrc_offset_shifts_repeated_timestamps(read_guide):
    guide = read_guide("a.lrc", "[00:10.00][01:10:50]la la\n[00:20]M: do re\n[offset:+500]\n")
    assert get_timed_lyrics(guide) == [(9.5, None, "la la"), (19.5, None, "do re"), (70.0, None, "la la")]


def test_read_lrc_repeated_line_shifts_word_timestamps(read_guide):
    guide = read_guide("a.lrc", "[00:01.00][00:11.00]<00:01.00>Hal<00:01.50>lo <00:02.00>Welt<00:03.00>\n")
    assert get_timed_lyrics(guide)[3:] == [(11.0, 11.5, "Hal"), (11.5, 12.0, "lo"), (12.0, 13.0, "Welt")]
    assert get_lyric_text(guide) == "Hallo Welt Hallo Welt"
    assert [lyric.ends_line for lyric in guide.lyrics[:3]] == [False, False, True]


def test_read_bilingual_lrc_omits_translations(read_guide):
    guide = read_guide(
        "a.lrc",
        "[00:01.00]さくらさくら\n[00:01.00]cherry trees\n[00:05.00]やよいのそらは\n[00:05.00]spring sky\n",
    )
    assert get_lyric_text(guide) == "さくらさくら やよいのそらは"


def test_read_webvtt_word_timestamps_gives_words(read_guide):
    guide = read_guide("a.vtt", "WEBVTT\n\n00:01.000 --> 00:03.000\nrock &amp; <00:02.000><c.red>roll</c>\n")
    assert get_timed_lyrics(guide) == [(1.0, 2.0, "rock &"), (2.0, 3.0, "roll")]


def test_read_numeric_subtitle_keeps_text(read_guide):
    guide = read_guide(
        "a.srt", "1\n00:00:01,000 --> 00:00:02,000\n1999\n\n2\n00:00:03,000 --> 00:00:04,000\n42\n"
    )
    assert get_lyric_text(guide) == "1999 42"


def test_read_labels_keeps_quotes_and_joins_hyphenated_syllables(read_guide):
    guide = read_guide("a.txt", '1\t2\t"Sit-\n2\t3\tting\n3\t4\t-\n4\t4\tdown"\n')
    assert get_timed_lyrics(guide) == [(1, 2, '"Sit'), (2, 4, "ting"), (4, None, 'down"')]
    assert [lyric.unit for lyric in guide.lyrics] == [Unit.SYLLABLE, Unit.SYLLABLE, Unit.WORD]


def test_read_lyric_resembling_header_keeps_text(read_guide):
    assert get_lyric_text(read_guide("a.txt", "1\t2\tIn, out\n3\t4\tup, down\n")) == "In, out up, down"
    assert get_lyric_text(read_guide("a.txt", "Hold on\nTime, stop\n")) == "Hold on Time, stop"


def test_read_line_and_word_tracks_keeps_words(read_guide):
    assert get_lyric_text(read_guide("a.txt", "1\t3\tGood night!\n1\t2\tgood\n2\t3\tnight\n")) == "good night"


def test_read_spans_without_text_gives_wordless_lyrics(read_guide):
    assert get_timed_lyrics(read_guide("a.txt", "1\t2\t\n3\t4\t\n")) == [(1, 2, "*"), (3, 4, "*")]
    assert get_timed_lyrics(read_guide("a.csv", "line_end,word_end,word_start\nnan,2,1\n")) == [(1, 2, "*")]


def test_read_multiline_cell_joins_lines(read_guide):
    assert get_timed_lyrics(read_guide("a.csv", '#,Name,Start\nM1,"one\ntwo",5\n')) == [(5, None, "one two")]


def test_read_htk_silence_label_gives_rest(read_guide):
    guide = read_guide("a.lab", "0 5000000 pau\n5000000 6000000 k -51.2\n6000000 9000000 a -7.5\n")
    assert get_timed_lyrics(guide) == [(0.5, 0.6, "k"), (0.6, 0.9, "a")]
    assert guide.rests == ((0, 0.5),)
    assert guide.lyrics[0].unit is Unit.PHONEME


def test_read_full_context_labels_gives_phonemes_and_notes(read_guide):
    rows = [(0, 1, "pau", "xx"), (1, 1.2, "k", "Bb4"), (1.2, 2, "a", "Bb4"), (2, 3, "a", "Bb4", 2)]
    guide = read_guide("a.lab", "".join(make_context_label(*row) for row in rows))
    assert get_timed_lyrics(guide) == [(1, 1.2, "k"), (1.2, 2, "a"), (2, 3, "a")]
    assert get_timed_notes(guide) == [(1, 2, 70), (2, 3, 70)]
    assert guide.lyric_clock is Clock.RECORDING


def test_read_full_context_labels_with_note_times_uses_score_clock(read_guide):
    guide = read_guide("a.lab", make_context_label(1, 2, "k", "A4") + make_context_label(1, 2, "a", "A4"))
    assert get_timed_lyrics(guide) == [(1, 1.5, "k"), (1.5, 2, "a")]
    assert guide.lyric_clock is guide.note_clock is Clock.SCORE


def make_textgrid(tiers):
    text = f'File type = "ooTextFile"\nObject class = "TextGrid"\n0 9 <exists> {len(tiers)}\n'
    for name, labels in tiers.items():
        text += f'"IntervalTier" "{name}" 0 9 {len(labels)}\n'
        text += "".join(f'{index} {index + 1} "{label}"\n' for index, label in enumerate(labels))
    return text


def test_read_textgrid_selects_finest_tier_for_each_singer(read_all_parts):
    tiers = {
        "Ann - words": ["yes"],
        "Ann - phones": ["j", "ɛ", "sʰ"],
        "Bo": ['say ""no""'],
        "F0": ["220"],
        "notes": ["hm"],
    }
    ann, bo = read_all_parts("a.TextGrid", make_textgrid(tiers))
    assert (ann.part, get_lyric_text(ann), bo.part, get_lyric_text(bo)) == ("Ann", "y e s", "Bo", 'say "no"')
    assert ann.lyrics[1].ipa == "ɛ"


def test_read_ultrastar_gives_syllables_and_notes(read_guide):
    guide = read_guide("song.txt", ULTRASTAR)
    assert get_timed_lyrics(guide) == [(1, 1.4, "Hel"), (1.4, 2, "lo"), (3, 3.4, "big"), (3.4, 4, "world")]
    assert get_lyric_text(guide) == "Hello big world"
    assert get_timed_notes(guide) == [(1, 1.4, 60), (1.4, 1.8, 62), (1.8, 2, 64), (3.4, 4, 59)]
    assert read_guide("song.txt", ULTRASTAR.replace("\n", " \n")) == guide
    assert read_guide("song.txt", "\n".join([*reversed(ULTRASTAR.splitlines()[:-1]), "E"])) == guide


def test_read_ultrastar_version_2_relative_duet_gives_both_parts(read_all_parts):
    text = "#VERSION:2.0.0\n#BPM:60\n#RELATIVE:yes\n#P2:Bo\nP1\n: 0 1 0 a\n- 2 4\n: 1 1 0 b\nP2\n: 2 1 0 c\nE"
    first, second = read_all_parts("song.txt", text)
    assert get_timed_lyrics(first) == [(0, 1, "a"), (5, 6, "b")]
    assert (second.part, get_timed_lyrics(second)) == ("Bo", [(2, 3, "c")])


def test_read_ust_gives_lyrics_and_notes(read_guide):
    guide = read_guide("a.ust", UST.encode("cp932"))
    assert (get_timed_lyrics(guide), get_timed_notes(guide)) == ([(1, 1.5, "か")], [(1, 1.5, 62)])


def test_read_pasted_lyric_sheet_gives_untimed_lines(read_guide):
    text = (
        "Title: Test\n\n[Verse 1]\nG   D/F#  Em7\n1. 99 bottles on the [C]wall\n1, 2, 3, go\n\n"
        "Chorus:\nSing it (x2)\n\nVerse two\n(ooh) again\n\n[Chorus]\n"
    )
    guide = read_guide("a.txt", text)
    assert (
        get_lyric_text(guide)
        == "99 bottles on the wall 1, 2, 3, go Sing it Sing it (ooh) again Sing it Sing it"
    )
    assert {lyric.start for lyric in guide.lyrics} == {None}


@pytest.mark.parametrize(
    "text", ["1 2 3 4 let's go", "5, 6, 7, 8", "4:30 in the morning\nand I am\nawake", "In, out\nup, down"]
)
def test_read_lyrics_resembling_table_keeps_text(read_guide, text):
    assert get_lyric_text(read_guide("a.txt", text)) == text.replace("\n", " ")
