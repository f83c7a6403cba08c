import json

import numpy as np
import pytest
from formats.samples import CHOIR, get_lyric_text, get_timed_lyrics, get_timed_notes, make_midi, make_track

from unchoir.engine.audio.source import ArraySource
from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.execution.runner import JobReporter
from unchoir.engine.guides.guide import Clock
from unchoir.engine.guides.selection import load_guides
from unchoir.engine.jobs.request import Request

LRC = "[00:01.00]from the file\n"
MELODY_MIDI = make_midi(make_track(notes=[(2, 4, 69)]))


class RecordingReporter(JobReporter):
    def __init__(self):
        super().__init__()
        self.warning_texts = []

    def report_notice(self, text, warning=False):
        super().report_notice(text, warning)
        self.warning_texts += [text] * warning


@pytest.fixture
def load_with_files(tmp_path):
    """Return a function that writes `files` next to `take.wav`, and returns its guides and notices."""

    def write_and_load(files, warnings_only=False, **options):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        request = Request.from_options("lead", "take.wav", options).resolve_paths(tmp_path)
        source, reporter = ArraySource(np.zeros((80_000, 1), np.float32), 8000), RecordingReporter()
        source.path = request.input
        loaded_guides = load_guides(request, source, reporter)
        return loaded_guides, "\n".join(reporter.warning_texts if warnings_only else reporter.notices)

    return write_and_load


@pytest.mark.parametrize("name", ["take.lrc", "TAKE.LRC", "take.lead.txt"])
def test_load_guides_sidecar_is_used_and_reported(load_with_files, name):
    (guide,), notices = load_with_files({name: LRC})
    assert get_lyric_text(guide) == "from the file"
    assert name in notices


def test_load_guides_replaced_sidecar_is_not_reported(load_with_files):
    files = {"take.lrc": LRC, "take.lead.mid": MELODY_MIDI}
    (guide,), notices = load_with_files(files, marker=["1,2,from the marker"])
    assert (get_lyric_text(guide), notices) == ("from the marker", "using the sidecar file take.lead.mid")
    (guide,), notices = load_with_files(files, note=["1,2,60"])
    assert (get_timed_notes(guide), notices) == ([(1, 2, 60)], "using the sidecar file take.lrc")


def test_load_guides_non_sidecar_names_are_ignored(load_with_files):
    files = {
        "take.txt": LRC,
        "take.mid": MELODY_MIDI,
        "take2.lrc": LRC,
        "take.lead.wav": b"RIFF",
        "take.x.lrc": LRC,
    }
    assert load_with_files(files) == ([], "")


def test_load_guides_merges_sidecars_and_skips_invalid_one(load_with_files):
    (guide,), notices = load_with_files(
        {"take.lab": "1 2 a\n3 x b\n4 5 c\n", "take.lrc": LRC, "take.lead.mid": MELODY_MIDI}
    )
    assert (get_lyric_text(guide), get_timed_notes(guide)) == ("from the file", [(1, 2, 69)])
    assert "take.lab: line 2" in notices


def test_load_guides_named_file_overrides_sidecars(load_with_files):
    (guide,), _ = load_with_files({"take.lrc": LRC, "tune.mid": MELODY_MIDI}, melody="tune.mid", offset=-0.5)
    assert (guide.lyrics, get_timed_notes(guide)) == ((), [(0.5, 1.5, 69)])


@pytest.mark.parametrize("option", ["lyrics", "melody"])
def test_load_guides_score_gives_lyrics_and_notes_and_reports_part(load_with_files, option):
    (guide,), notices = load_with_files({"s.xml": CHOIR}, **{option: "s.xml"})
    assert (get_lyric_text(guide), len(guide.notes), guide.lyric_clock) == ("Glory", 3, Clock.SCORE)
    assert [len(notes) for notes in guide.other_parts] == [2]
    assert "following Soprano" in notices


def test_load_guides_part_all_returns_every_part(load_with_files):
    guides, _ = load_with_files({"s.xml": CHOIR}, melody="s.xml", part="all")
    assert [(guide.part, get_lyric_text(guide)) for guide in guides] == [
        ("Soprano", "Glory"),
        ("Alto", "Amen"),
    ]


def test_load_guides_timed_lyrics_with_score_keep_times(load_with_files):
    (guide,), _ = load_with_files({"s.xml": CHOIR, "l.lrc": LRC}, lyrics="l.lrc", melody="s.xml", part="alto")
    assert (get_timed_lyrics(guide), guide.lyric_clock) == ([(1, None, "from the file")], Clock.RECORDING)
    assert (guide.part, guide.lyrics_source, guide.notes_source) == ("Alto", "l.lrc", "s.xml")


def test_load_guides_score_lyrics_with_other_melody_lose_times(load_with_files):
    (guide,), _ = load_with_files(
        {"s.xml": CHOIR, "t.mid": MELODY_MIDI}, lyrics="s.xml", melody="t.mid", part="alto"
    )
    assert (get_timed_lyrics(guide), get_timed_notes(guide)) == (
        [(None, None, "A"), (None, None, "men")],
        [(1, 2, 69)],
    )


def test_load_guides_markers_replace_lyrics_and_keep_melody(load_with_files):
    (guide,), notices = load_with_files(
        {"s.xml": CHOIR}, lyrics="s.xml", marker=["3,4,hello", "0,,Verse 2"], offset=1
    )
    assert (get_timed_lyrics(guide), get_timed_notes(guide)[0]) == ([(4, 5, "hello")], (1, 2, 72))
    assert "Verse 2" in notices


def test_load_guides_request_notes_use_recording_clock(load_with_files):
    (guide,), _ = load_with_files({}, note=["2,3,60.5", "1,2,62"])
    assert (get_timed_notes(guide), guide.note_clock) == ([(1, 2, 62), (2, 3, 60.5)], Clock.RECORDING)


def test_load_guides_only_headings_returns_no_guide(load_with_files):
    guides, notices = load_with_files({"m.txt": "0\t0\tIntro\n9\t9\tChorus\n"}, lyrics="m.txt")
    assert guides == []
    assert "m.txt contains no sung lyrics" in notices


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        ({}, {"note": ["1,2,60", "1,2,64"]}, "the notes: ignored 1 overlapping note"),
        (
            {"t.mid": make_midi(make_track("Piano", [(0, 1, 60), (0, 1, 64)]))},
            {"melody": "t.mid"},
            "t.mid, part Piano: ignored 1 overlapping note",
        ),
        ({"l.lrc": LRC}, {"lyrics": "l.lrc", "marker": ["1,2,hello"]}, "ignored l.lrc: using the markers"),
        ({"t.mid": MELODY_MIDI}, {"melody": "t.mid", "note": ["1,2,60"]}, "ignored t.mid: using the notes"),
        ({"take.lrc": LRC, "take.lead.txt": LRC}, {}, "another sidecar takes precedence"),
        ({"take.lrc": ""}, {}, "take.lrc: contains no lyrics"),
        ({}, {"marker": ["1,2,hello", "0,,Verse 2"]}, "not lyrics"),
    ],
)
def test_load_guides_ignored_input_warns(load_with_files, files, options, expected):
    _, warnings = load_with_files(files, warnings_only=True, **options)
    assert expected in warnings


def test_load_guides_melody_of_another_voice_raises(load_with_files):
    files = {"s.xml": CHOIR, "t.mid": make_midi(make_track("Soprano", [(2, 4, 69)]))}
    with pytest.raises(UsageError, match=r"t\.mid: no part is called 'alto'"):
        load_with_files(files, lyrics="s.xml", melody="t.mid", part="alto")


def test_load_guides_abbreviated_melody_part_takes_matching_lyrics(load_with_files):
    files = {
        "s.xml": CHOIR,
        "t.mid": make_midi(make_track("S.", [(2, 4, 72)]), make_track("A.", [(2, 4, 64)])),
    }
    (guide,), _ = load_with_files(files, lyrics="s.xml", melody="t.mid", part="alto")
    assert (get_lyric_text(guide), get_timed_notes(guide)) == ("Amen", [(1, 2, 64)])


def test_load_guides_unknown_part_or_missing_file_raises(load_with_files):
    with pytest.raises(UsageError, match="without a score, expected one of soloist, soprano"):
        load_with_files({}, part="descant")
    with pytest.raises(UnchoirError, match=r"gone\.lrc: No such file"):
        load_with_files({}, lyrics="gone.lrc")


def test_guide_command_json_prints_shifted_lyrics(unchoir, tmp_path):
    (tmp_path / "a.lrc").write_text("[00:01.00]la la\n[00:02.00]Verse 2\n[00:03.00]do re\n")
    output = json.loads(unchoir("guide", "a.lrc", "--json", "--offset", "1,5").stdout)
    rows = [(lyric["start"], lyric["end"], lyric["text"]) for lyric in output["lyrics"]]
    assert (rows, output["notes"]) == ([(2.5, 4.5, "la la"), (4.5, None, "do re")], [])
    assert output["unsung"] == [{"start": 3.5, "end": None, "text": "Verse 2"}]


def test_guide_command_part_option_prints_that_part(unchoir, tmp_path):
    (tmp_path / "s.xml").write_text(CHOIR)
    output = unchoir("guide", "s.xml", "--part", "alto").stdout
    assert all(text in output for text in ("2 syllables, 2 notes", "part: Alto", "1.000     2.000  A-", "G4"))
    notes = json.loads(unchoir("guide", "s.xml", "--json").stdout)["notes"]
    assert notes[0] == {"start": 0, "end": 1, "pitch": 72}


def test_load_guides_legacy_encoding_reports_it(load_with_files):
    _, notices = load_with_files(
        {"a.lrc": "[00:01.00]Во поле берёза стояла\n".encode("cp1251")}, lyrics="a.lrc"
    )
    assert notices == "read a.lrc as cp1251; if the words are wrong, name its --encoding"
