"""Files written by other programs. They are not redistributable, so these tests skip without them."""

import contextlib

import pytest
from formats.samples import get_lyric_text, get_timed_lyrics, get_timed_notes
from support import DATA_DIRECTORY

GUIDE_DIRECTORY = DATA_DIRECTORY / "guides"

EXPECTED = {
    "audacity_labels/test-label-1.txt": (60, 0, 395.194, "BCCH BCCH WBNU"),
    "jamendolyrics/lines/*.csv": (42, 0, 19.677, "yeah oh please"),
    "jamendolyrics/lyrics/*_.txt": (42, 0, None, "yeah oh please"),
    "lab_nitech/*.lab": (126, 64, 1.05, "p o cl p"),
    "lrc_navidrome/auld*.elrc": (133, 0, 0, "Should auld acquaintance be forgot, And"),
    "lrc_navidrome/auld*.lrc": (24, 0, 0, "Should auld acquaintance be forgot, And"),
    "midi_dmidiplayer/Schubert*.mid": (161, 194, 10.703, "Leise flehen meine Lieder"),
    "midi_dmidiplayer/mozart*.mid": (70, 102, 8, "Ave, Ave verum"),
    "midi_dmidiplayer/twinkle.kar": (84, 84, 1.92, "Twinkle, Twinkle little"),
    "midi_jazzsoft/*.mid": (26, 27, 0, "Mary was a little"),
    "midi_utaformatix/generated_vocaloid.mid": (8, 8, 0, "ど れ み ふぁ"),
    "midi_utaformatix/*.musicxml": (8, 8, 0, "ど れ み ふぁ"),
    "musicxml_testsuite/42a*.xml": (6, 6, 0, "This is the lyrics of Voice1"),
    "musicxml_testsuite/61b*.xml": (6, 8, 0, "Tralala, ja! Trara"),
    "musicxml_testsuite/61f*.xml": (6, 7, 0, "Lyrics on notes with graces"),
    "reaper_csv/basic.csv": (3, 0, 2, "SD SD Crash"),
    "srt_pysrt/bom-utf-8.srt": (7, 0, 6.5, "About 2 months ago"),
    "srt_pysrt/capability_tester.srt": (35, 0, 1.5, "SubRip subtitles"),
    "textgrid_praatio/bobby_words.TextGrid": (4, 0, 0.065, "BOBBY RIPPED THE LEDGER"),
    "textgrid_praatio/mary_with*.TextGrid": (14, 0, 0.315, "m ax r i"),
    "ultrastar/Joshua*/song.txt": (328, 333, 11.25, "So far away from home"),
    "vtt_webvtt-py/using_identifiers.vtt": (6, 0, 0.5, "Caption text #1 Caption text #2"),
}


@pytest.mark.skipif(not GUIDE_DIRECTORY.is_dir(), reason="needs the collection of other programs' files")
@pytest.mark.parametrize("pattern", EXPECTED)
def test_read_third_party_file_in_any_encoding_gives_same_guide(read_guide, pattern):
    (path,) = GUIDE_DIRECTORY.glob(pattern)
    guide = read_guide(path.name, path.read_bytes())
    *expected_values, expected_prefix = EXPECTED[pattern]
    assert [len(guide.lyrics), len(guide.notes), get_timed_lyrics(guide)[0][0]] == expected_values
    assert get_lyric_text(guide).startswith(expected_prefix)
    if path.suffix in (".mid", ".kar"):
        return
    text = path.read_text("utf-8-sig").replace("\n", "\r\n")
    for encoding in ("utf-16", "utf-8-sig", "cp932", "cp1252"):
        with contextlib.suppress(UnicodeEncodeError):
            reencoded = read_guide(path.name.upper(), text.encode(encoding))
            assert (get_timed_lyrics(reencoded), get_timed_notes(reencoded)) == (
                get_timed_lyrics(guide),
                get_timed_notes(guide),
            )
