import pytest
from formats.samples import (
    CHOIR,
    get_lyric_text,
    get_timed_lyrics,
    get_timed_notes,
    make_midi,
    make_mxl,
    make_note,
    make_score,
    make_track,
)

from unchoir.engine.errors import UsageError
from unchoir.engine.guides.parts import expand_verses, select_parts

REPEAT_START = '<barline location="left"><repeat direction="forward"/></barline>'
REPEAT_END = '<barline><repeat direction="backward"/></barline>'


def make_ending(numbers, bar):
    start = f'<barline><ending number="{numbers}" type="start"/></barline>'
    return f'{start}{bar}<barline><ending type="stop"/></barline>'


def make_sound(attribute):
    return f'<direction><sound {attribute}="yes"/></direction>'


def make_words(text):
    return f"<direction><direction-type><words>{text}</words></direction-type></direction>"


A, B, C, D = (make_note("C4", text) for text in "abcd")


def test_read_score_defaults_to_top_part_with_lyrics(read_guide):
    guide = read_guide("a.musicxml", CHOIR)
    assert guide.part == "Soprano"
    assert get_timed_lyrics(guide) == [(0, 2, "Glo"), (2, 3, "ry")]
    assert get_timed_notes(guide) == [(0, 1, 72), (1, 2, 74), (2, 3, 76)]
    assert read_guide("a.mxl", make_mxl(CHOIR)).notes == guide.notes


@pytest.mark.parametrize(
    ("requested", "names"),
    [
        ("alto", ["Alto"]),
        ("3", ["Alto"]),
        ("S", ["Soprano"]),
        ("piano", ["Piano"]),
        ("ALL", ["Soprano", "Alto"]),
    ],
)
def test_select_parts_by_name_or_number_returns_matches(read_all_parts, requested, names):
    assert [part.part for part in select_parts(read_all_parts("a.xml", CHOIR), requested)] == names


@pytest.mark.parametrize("requested", ["tenor", "o", "4"])
def test_select_parts_unknown_name_lists_available_parts(read_all_parts, requested):
    with pytest.raises(UsageError, match="it has 1 Piano, 2 Soprano, 3 Alto"):
        select_parts(read_all_parts("a.xml", CHOIR), requested)


def test_read_two_voices_on_one_staff_gives_two_parts(read_all_parts):
    shared_stem = make_note("E5", "la") + make_note("C5", extra="<chord/>")
    separate_stems = (
        make_note(None)
        + "<backup><duration>2</duration></backup>"
        + make_note("A4", extra="<voice>2</voice>")
    )
    text = make_score(Both=[shared_stem, separate_stems, make_note("G4")]).replace(">Both<", ">Soprano/Alto<")
    soprano, alto = read_all_parts("a.xml", text)
    assert (soprano.part, get_timed_notes(soprano)) == ("Soprano", [(0, 1, 76), (2, 3, 67)])
    assert (alto.part, get_timed_notes(alto)) == ("Alto", [(0, 1, 72), (1, 2, 69), (2, 3, 67)])


def test_read_score_applies_ties_graces_fermatas_transposition_and_tempo(read_guide):
    shift = "<chromatic>-2</chromatic><octave-change>-1</octave-change>"
    transposed = f"<attributes><transpose>{shift}</transpose></attributes>"
    tempo_change = (
        "<direction><direction-type><metronome><beat-unit>quarter</beat-unit><beat-unit-dot/>"
        "<per-minute>c. 80</per-minute></metronome></direction-type></direction>"
    )
    bars = [
        transposed + make_note("G4", "oh", extra="<grace/>") + make_note("D4"),
        make_note("D4", extra='<tie type="stop"/><notations><fermata/></notations>')
        + tempo_change
        + make_note("E4", "my"),
        make_note("F4", extra="<cue/>") + make_note("E4"),
    ]
    guide = read_guide("a.xml", make_score(Tenor=bars))
    assert get_timed_notes(guide) == [(0, 2, 48), (2, 2.5, 50), (3, 3.5, 50)]
    assert get_timed_lyrics(guide) == [(0, 2, "oh"), (2, 2.5, "my")]
    assert guide.notes[0].fermata


def test_read_timewise_score_gives_lyrics(read_guide):
    bars = "".join(f'<measure><part id="P">{bar}</part></measure>' for bar in (A, B))
    assert get_timed_lyrics(read_guide("a.xml", f"<score-timewise>{bars}</score-timewise>")) == [
        (0, 1, "a"),
        (1, 2, "b"),
    ]


@pytest.mark.parametrize(
    ("bars", "with_repeats", "without_repeats"),
    [
        ([A, B + REPEAT_END, C], "ababc", "abc"),
        ([A, REPEAT_START + B + REPEAT_END, C + REPEAT_END], "abbcc", "abc"),
        ([A + REPEAT_END.replace("/>", ' times="3"/>')], "aaa", "a"),
        ([REPEAT_START + A, make_ending("1", B + REPEAT_END), make_ending("2", C), D], "abacd", "acd"),
        ([REPEAT_START + A, make_ending("1, 2", B + REPEAT_END), make_ending("3", C)], "ababac", "ac"),
        ([REPEAT_START + A, make_ending("1", B + REPEAT_END), C], "abac", "ac"),
        ([A + REPEAT_END + make_sound("fine"), B + make_sound("dacapo")], "aaba", "ab"),
        ([A + make_words("Fine"), B + make_words("D.C. al Fine")], "aba", "ab"),
        (
            [
                A,
                make_sound("segno") + B + make_sound("tocoda"),
                C + make_sound("dalsegno"),
                make_sound("coda") + D,
            ],
            "abcbd",
            "abcd",
        ),
        (
            [
                REPEAT_START + make_note("C4", "a", "x"),
                make_ending("1", B + REPEAT_END),
                make_ending("2", make_note("C4", "", "y")),
            ],
            "abxy",
            "ay",
        ),
        ([make_note("C4", "a", "x", "y"), B + REPEAT_END], "abxbyb", "ab"),
    ],
)
def test_read_repeats_are_expanded_with_skips(read_guide, bars, with_repeats, without_repeats):
    guide = read_guide("a.xml", make_score(Voice=bars))
    assert get_lyric_text(guide).replace(" ", "") == with_repeats
    unskipped = [
        lyric for lyric in guide.lyrics if not any(start <= lyric.start < end for start, end in guide.skips)
    ]
    assert "".join(lyric.text for lyric in unskipped) == without_repeats


def test_read_repeat_in_one_part_applies_to_all_parts(read_all_parts):
    assert [
        get_lyric_text(part) for part in read_all_parts("a.xml", make_score(S=[A + REPEAT_END], A=[B]))
    ] == [
        "a a",
        "b b",
    ]


def test_expand_verses_is_limited_by_recording_duration(read_guide):
    guide = read_guide(
        "a.xml",
        make_score(
            Voice=[make_note("C4", "1. a", "2. b", "3. c", beats=5), make_note("D4", "amen", beats=5)]
        ),
    )
    assert get_lyric_text(guide) == get_lyric_text(expand_verses(guide, 11)) == "a amen"
    expanded = expand_verses(guide, 60)
    assert get_lyric_text(expanded) == "a amen b amen c amen"
    assert (len(expanded.notes), expanded.skips) == (6, ((10, 20), (20, 30)))


SCALE = [(beat, beat + 1, 60 + beat) for beat in range(4)]


def test_read_midi_tempo_changes_scale_times(read_guide):
    data = make_midi(make_track(set_tempo=[(0, 1_000_000), (2, 250_000)]), make_track(notes=SCALE))
    assert get_timed_notes(read_guide("a.MID", data)) == [
        (0, 1, 60),
        (1, 2, 61),
        (2, 2.25, 62),
        (2.25, 2.5, 63),
    ]


def test_read_midi_smpte_division_gives_seconds(read_guide):
    assert get_timed_notes(
        read_guide("a.mid", make_midi(make_track(notes=SCALE[:1]), division=-24 * 256 + 40))
    ) == [(0, 0.5, 60)]


@pytest.mark.parametrize(
    "texts",
    [("Hel", "lo ", "you "), ("Hel", "lo", " you"), ("Hel-", "lo", "you"), ("\\Hel-", "lo ", "/you\r")],
)
def test_read_midi_any_syllable_convention_gives_same_words(read_guide, texts):
    guide = read_guide("a.mid", make_midi(make_track(notes=SCALE, lyrics=zip((0, 2, 3), texts, strict=True))))
    assert get_timed_lyrics(guide) == [(0, 1, "Hel"), (1, 1.5, "lo"), (1.5, 2, "you")]
    assert get_lyric_text(guide) == "Hello you"


def test_read_midi_shift_jis_lyrics_are_decoded(read_guide):
    assert (
        get_lyric_text(
            read_guide(
                "a.mid", make_midi(make_track(notes=SCALE, encoding="cp932", lyrics=enumerate("さくーら")))
            )
        )
        == "さ く ら"
    )


def test_read_midi_undecodable_track_name_keeps_notes(read_guide):
    data = make_midi(make_track("\x81 ", SCALE, encoding="latin-1", text=[(0, "\x81 ")]))
    assert len(read_guide("a.mid", data).notes) == 4


def test_read_karaoke_assigns_lyrics_to_melody_track(read_all_parts):
    parts = read_all_parts(
        "a.kar",
        make_midi(
            make_track("Words", text=[(0, "@TTitle"), *enumerate(["\\la ", "la ", "la ", "la"])]),
            make_track("Bass", [(start, end, 36) for start, end, _ in SCALE]),
            make_track("Drums", SCALE, channel=9),
            make_track("Flute", [(0, 4, 80)], channel=1),
            make_track("", SCALE, channel=2),
        ),
    )
    assert [(part.part, get_lyric_text(part)) for part in parts] == [
        ("Bass", ""),
        ("Flute", ""),
        ("Part 3", "la la la la"),
    ]
    assert select_parts(parts, "all") == parts[2:]


def test_read_midi_overlapping_notes_gives_top_line(read_guide):
    notes = [(0, 1.1, 64), (1, 2, 62), (2, 4, 67), (2.01, 3, 60), (3, 4, 59), (4, 5, 60), (5, 6, 60)]
    assert get_timed_notes(read_guide("a.mid", make_midi(make_track(notes=notes))))[:4] == [
        (0, 0.5, 64),
        (0.5, 1, 62),
        (1, 2, 67),
        (2, 2.5, 60),
    ]


def test_read_midi_with_only_markers_gives_lyrics(read_guide):
    guide = read_guide("a.mid", make_midi(make_track(marker=[(0, "Verse 1"), (2, "hello there")])))
    assert get_timed_lyrics(guide) == [(1, None, "hello there")]


def test_read_vsq_gives_lyrics_and_notes(read_guide):
    text = (
        "[Master]\nPreMeasure=1\n[EventList]\n2400=ID#1\n"
        '[ID#1]\nType=Anote\nLength=480\nNote#=62\nLyricHandle=h#1\n[h#1]\nL0="れ","4 e"\n'
    )
    guide = read_guide(
        "a.vsq",
        make_midi(
            make_track(encoding="cp932", text=[(0, "DM:0000:" + text[:40]), (0, "DM:0001:" + text[40:])])
        ),
    )
    assert (get_timed_lyrics(guide), get_timed_notes(guide)) == ([(0.5, 1, "れ")], [(0.5, 1, 62)])
