"""Voices that share a staff or a track, part names, verses, refrains and jumps."""

import random
from pathlib import Path

import pytest
from formats.samples import get_lyric_text, make_midi, make_mxl, make_note, make_score, make_track

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.guides.formats.voices import split_voice_names
from unchoir.engine.guides.guide import Guide
from unchoir.engine.guides.parts import expand_verses, select_parts
from unchoir.engine.guides.reader import read_parts

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "scores"
REPEAT = '<barline><repeat direction="backward"/></barline>'


def get_pitches(guide):
    return [note.pitch for note in guide.notes]


def get_lines(parts):
    return {part.part: get_pitches(part) for part in parts}


def make_named_score(name, bars):
    return make_score(P=bars).replace("<part-name>P<", f"<part-name>{name}<")


def make_chord(*pitches, beats=1, extra=""):
    return "".join(
        make_note(pitch, beats=beats, extra="<chord/>" * (index > 0) + extra)
        for index, pitch in enumerate(pitches)
    )


def make_backup(beats):
    return f"<backup><duration>{2 * beats}</duration></backup>"


def make_direction(text):
    content = text if text.startswith("<") else f"<words>{text}</words>"
    return f"<direction><direction-type>{content}</direction-type></direction>"


@pytest.mark.parametrize(
    ("filename", "part", "expected"),
    [
        ("second-voice-mid-bar.musicxml", "alto", [72, 71, 69, 69, 67]),
        ("alto-alone-in-a-bar.musicxml", "soprano", [76, 74]),
        ("alto-alone-in-a-bar.musicxml", "alto", [72, 71, 69]),
        ("unison-then-divided.musicxml", "alto", [72, 74, 72, 74, 72, 74, 72, 74, 72, 71]),
        ("three-parts-one-staff.musicxml", "mezzo", [64, 65, 67]),
        ("al-coda-as-words.musicxml", None, [60, 62, 64, 60, 62, 65]),
        ("moving-alto.mid", "alto", [64, 65, 67, 69]),
        ("moving-alto.mid", "soprano", [72, 74]),
        ("odd-key-signature.mid", None, [60, 62, 64]),
        ("running-status-after-sysex.mid", None, [60, 62]),
        ("unknown-chunk.mid", None, [60, 62, 64]),
        ("ultrastar-after-end.txt", None, [60, 62]),
    ],
)
def test_read_parts_fixture_gives_pitches(filename, part, expected):
    (guide,) = select_parts(read_parts(FIXTURE_DIRECTORY / filename), part)
    assert (get_pitches(guide), guide.warnings) == (expected, ())


@pytest.mark.parametrize(
    ("filename", "part", "expected"),
    [
        ("verse-2-holds-a-syllable.musicxml", None, "Walk slowly home Sail away"),
        ("refrain-starts-mid-bar.musicxml", None, "Walk home and sing Sail away and sing"),
        ("second-voice-mid-bar.musicxml", "alto", "We walk the road"),
        ("ultrastar-both-singers.txt", "Ann", "We home"),
        ("ultrastar-both-singers.txt", "Bo", "walk home"),
        ("ultrastar-hash-singers.txt", "1", "We walk"),
    ],
)
def test_read_parts_fixture_gives_lyrics(filename, part, expected):
    assert get_lyric_text(select_parts(read_parts(FIXTURE_DIRECTORY / filename), part)[0]) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("S. A.", ["S.", "A."]),
        ("S/A", ["S", "A"]),
        ("SATB", ["S", "A", "T", "B"]),
        ("SSA", ["S", "S", "A"]),
        ("T1 T2", ["T1", "T2"]),
        ("Sopran und Alt", ["Sopran", "Alt"]),
        ("Soprano-Alto", ["Soprano", "Alto"]),
        ("Sop. Alt.", ["Sop.", "Alt."]),
        ("Soprano 1 Soprano 2", ["Soprano 1", "Soprano 2"]),
        ("Tenor I & II", ["Tenor I", "Tenor II"]),
        ("Soprano 1/2, Alto", ["Soprano 1", "Soprano 2", "Alto"]),
        ("1st Tenor/2nd Tenor", ["1st Tenor", "2nd Tenor"]),
        ("Mezzo-Soprano/Alto", ["Mezzo-Soprano", "Alto"]),
        ("Women and Men", ["Women", "Men"]),
        *(
            (name, [name])
            for name in ("Mezzo-Soprano", "Bass-Baritone", "Soprano or Tenor", "Sam", "Rock & Roll")
        ),
    ],
)
def test_split_voice_names_lists_voices(name, expected):
    assert split_voice_names(name) == expected


@pytest.mark.parametrize(
    "names",
    [
        ("S.", "A.", "T.", "B."),
        ("S", "A", "T", "B"),
        ("Sop.", "Alt.", "Ten.", "Bs."),
        ("Sopran", "Alt", "Tenor", "Baß"),
        ("SOPRANI", "CONTRALTI", "TENORI", "BASSI"),
        ("Sopranos", "Altos", "Ténors", "Basses"),
        ("ソプラノ", "アルト", "テノール", "バス"),
    ],
)
@pytest.mark.parametrize("requests", [("soprano", "alto", "tenor", "bass"), ("S.", "a", "Ten", "B")])
def test_choose_voice_type_matches_any_spelling(names, requests):
    parts = [Guide(part=name) for name in ("Alto Sax", "Bassoon", "Strings", *names)]
    assert tuple(select_parts(parts, request)[0].part for request in requests) == names


def test_choose_numbered_voice_matches_roman_numeral():
    assert select_parts([Guide(part="Alto I"), Guide(part="Alto II")], "A2")[0].part == "Alto II"


@pytest.mark.parametrize(
    ("requested", "name"),
    [
        ("alto", "Alto Sax"),
        ("alto", "Alto Recorder"),
        ("alto", "Walton"),
        ("bass", "Bassoon"),
        ("bass", "Double Bass"),
        ("B", "Baritone"),
        ("soprano", "Mezzo-Soprano"),
        ("tenor", "Countertenor"),
        ("alto 1", "Soprano/Alto 1"),
    ],
)
def test_choose_similar_name_raises(requested, name):
    with pytest.raises(UsageError, match="no part is called"):
        select_parts([Guide(part=name)], requested)


def test_read_two_staves_distributes_names(read_all_parts):
    bar = make_chord("C5", "E4") + make_backup(1) + make_chord("C3", extra="<staff>2</staff>")
    divided_bar = make_chord("D5") + make_backup(1) + make_chord("G3", "D3", extra="<staff>2</staff>")
    expected = {"S": [72, 74], "A": [64, 74], "T": [48, 55], "B": [48, 50]}
    assert get_lines(read_all_parts("a.xml", make_named_score("SATB", [bar, divided_bar]))) == expected


@pytest.mark.parametrize("voice", ["", "<voice>2</voice>"])
@pytest.mark.parametrize(("first", "second"), [("C5", "E4"), ("E4", "C5")])
def test_read_two_voices_in_any_order_gives_soprano_on_top(read_all_parts, voice, first, second):
    bar = make_note(first) + make_backup(1) + make_note(second, extra=voice)
    assert get_lines(read_all_parts("a.xml", make_named_score("S/A", [bar]))) == {"S": [72], "A": [64]}


@pytest.mark.parametrize(("attribute", "expected"), [(' print-object="no"', [64, 65]), ("", [65])])
def test_read_rest_in_second_voice_counts_only_if_visible(read_all_parts, attribute, expected):
    voice = "<voice>2</voice>"
    rest = make_note(None, extra=voice).replace("<note>", f"<note{attribute}>")
    bar = make_chord("C5", "E4") + make_note("D5") + make_backup(2) + rest + make_note("F4", extra=voice)
    assert get_lines(read_all_parts("a.xml", make_named_score("S/A", [bar])))["A"] == expected


def test_read_alto_entering_under_sustained_note_omits_it(read_all_parts):
    bar = make_note("C5", beats=2) + make_backup(1) + make_note("E4", extra="<voice>2</voice>")
    data = make_midi(make_track("S/A", [(0, 2, 72), (1, 2, 64)]))
    for parts in (read_all_parts("a.xml", make_named_score("S/A", [bar])), read_all_parts("a.mid", data)):
        assert get_lines(parts) == {"S": [72], "A": [64]}


def test_read_occasional_divisi_warns_and_adds_selectable_part(read_all_parts):
    text = make_named_score("Alto", [make_note("E4") * 4, make_chord("G4", "C4")])
    data = make_midi(
        make_track("Alto", [(beat, beat + 1, 64) for beat in range(4)] + [(4, 5, 67), (4, 5, 60)])
    )
    for parts in (read_all_parts("a.xml", text), read_all_parts("a.mid", data)):
        assert get_lines(parts) == {"Alto": [64] * 4 + [67], "Alto divisi": [64] * 4 + [60]}
        assert (
            select_parts(parts, "A.") == select_parts(parts, "all") == select_parts(parts, None) == parts[:1]
        )
        assert "ignored 1 overlapping note" in parts[0].warnings[0]


def test_read_middle_voice_without_own_note_warns(read_all_parts):
    parts = read_all_parts(
        "a.xml", make_named_score("S/M/A", [make_chord("C5", "G4", "E4") + make_chord("C5", "E4")])
    )
    assert [bool(part.warnings) for part in parts] == [False, True, False]


def test_read_midi_channel_for_each_voice_names_by_pitch(read_all_parts):
    events = (
        make_track("Soprano/Alto", [(0, 1, 64)], channel=0) + make_track(notes=[(0, 1, 72)], channel=1)[1:]
    )
    assert get_lines(read_all_parts("a.mid", make_midi(events))) == {"Alto": [64], "Soprano": [72]}


def test_read_midi_voice_crossing_sustained_note_keeps_lines(read_all_parts):
    data = make_midi(make_track("S/A", [(0, 3, 67), (0, 1, 64), (1, 2, 69), (2, 3, 64)]))
    assert get_lines(read_all_parts("a.mid", data)) == {"S": [67], "A": [64, 69, 64]}


@pytest.mark.parametrize("seed", range(20))
def test_read_random_voices_recovers_each_line(read_all_parts, seed):
    rng = random.Random(seed)
    names = ["S", "A", "T", "B"][: rng.randint(2, 4)]
    expected, events, voices = {}, [], []
    for index, name in enumerate(names):
        beats = [0, *sorted(rng.sample(range(1, 8), rng.randint(0, 7))), 8]
        steps = rng.choices(["C", "D", "E"], k=len(beats) - 1)
        expected[name] = [72 - 12 * index + 2 * "CDE".index(step) for step in steps]
        events += zip(beats, beats[1:], expected[name], strict=False)
        voices.append(
            "".join(
                make_note(f"{step}{5 - index}", beats=end - start, extra=f"<voice>{index + 1}</voice>")
                for step, start, end in zip(steps, beats, beats[1:], strict=False)
            )
        )
    name = "/".join(names)
    assert (
        get_lines(read_all_parts("a.xml", make_named_score(name, [make_backup(8).join(voices)]))) == expected
    )
    assert get_lines(read_all_parts("a.mid", make_midi(make_track(name, events)))) == expected


def make_bars(*bars):
    """Return a bar for each of `bars`, such as "a,x b": spaces separate notes, and commas their verses."""
    return ["".join(make_note("C4", *verses.split(",")) for verses in bar.split()) for bar in bars]


@pytest.mark.parametrize(
    ("bars", "expected"),
    [
        (["a,x b,y c", "d e"], "a b c d e x y c d e"),  # a refrain with an upbeat
        (["a b", "c d,x", "e,y"], "a b c d e a b c x y"),  # a refrain first
        (["a,x b c,y"], "a b c x y"),  # fewer syllables
        (["a,x-", "b", "c,y"], "a b c xy"),  # sustained within a word
        (["a,x_", "b", "c,y"], "a b c x y"),  # a typed extender
        (["a_,x", ",y", "b,z"], "a b x y z"),  # verse 1 sustains
        (["a-,x", "b", "c,y"], "ab c x y"),  # half a word is not a refrain
        (["a,m,x", "b-,n_,y", "c,,z"], "a bc m n x y z"),
        (["a,m,x ,b", ",c ,d"], "a b c d m b c d x b c d"),  # a refrain printed on the middle line
        (["a", "b,x c,y d,z e,w"], "a b c d e x y z w"),  # an upbeat for verse 1 only
    ],
)
@pytest.mark.parametrize("ending", ["", REPEAT])
def test_read_verses_selects_syllables(read_guide, bars, expected, ending):
    *leading_bars, last_bar = make_bars(*bars)
    guide = read_guide("a.xml", make_score(Voice=[*leading_bars, last_bar + ending]))
    assert get_lyric_text(expand_verses(guide, 1000)) == expected


def test_read_long_named_refrain_keeps_verses(read_guide):
    refrain = make_note("C4", "r").replace('number="1"', 'name="chorus"')
    guide = read_guide("a.xml", make_score(Voice=[make_note("C4", "a", "x"), *[refrain] * 4]))
    assert get_lyric_text(expand_verses(guide, 1000)) == "a r r r r x r r r r"


@pytest.mark.parametrize(
    ("directions", "expected"),
    [
        *(
            (("", "Fine", jump, ""), "abcab")
            for jump in (
                "D.C. al Fine",
                "DC al fine",
                "(D. C.)",
                "Da Capo",
                "rit. D.C.",
                "Menuetto da capo",
                "𝄊",
            )
        ),
        *(
            (("", fine, "D.C.", ""), "abcab")
            for fine in ("FINE", "(Fine)", "Fine (last time)", "2nd time Fine", "Fin")
        ),
        *(
            (("", segno, jump, ""), "abcbcd")
            for segno in ("<segno/>", "Segno", "𝄋", "<symbol>segno</symbol>")
            for jump in ("D.S.", "DS", "Dal Segno", "Dal 𝄋", "<words>dal</words><segno/>", "D.C. dal segno")
        ),
        *(
            (("", to_coda, "D.C. al Coda", "Coda"), "abcabd")
            for to_coda in (
                "To Coda",
                "al Coda",
                "alla coda",
                "To ⊕",
                "(to Coda)",
                "2nd time to Coda",
                "<coda/>",
                "Coda",
            )
        ),
        (("To Coda", "D.C. al Coda", "", "<coda/>"), "abad"),
        (("Fine", "To Coda", "D.C. al Coda", "Coda"), "abcabd"),
        (("To Coda", "Fine", "D.C. al Fine", "Coda"), "abcab"),
        (("Fine", "", "D.C. al Fine e poi la Coda", "Coda"), "abcad"),
        (("Fine", "Segno", "D.S.", "D.C. al Fine"), "abcbcda"),
        (("cresc. al fine", "dolce", "Washington, D.C.", "Descant"), "abcd"),
    ],
)
def test_read_printed_jumps_are_followed(read_guide, directions, expected):
    bars = [
        make_note("C4", text) + make_direction(words) for text, words in zip("abcd", directions, strict=True)
    ]
    assert get_lyric_text(read_guide("a.xml", make_score(Voice=bars))).replace(" ", "") == expected


def test_read_dal_segno_in_first_ending_returns_to_segno(read_guide):
    first, second = (f'<barline><ending number="{number}" type="start"/></barline>' for number in (1, 2))
    a, b, c, d = make_bars("a", "b", "c", "d")
    bars = [a, make_direction("<segno/>") + b, first + c + make_direction("D.S."), second + d]
    assert get_lyric_text(read_guide("a.xml", make_score(Voice=bars))) == "a b c b d"


def test_read_archive_with_excessive_markup_raises(read_guide):
    with pytest.raises(UnchoirError, match="limit of 1,000,000 XML elements and attributes"):
        read_guide("a.mxl", make_mxl(f"<score-partwise>{'<a/>' * 1_500_000}</score-partwise>"))
