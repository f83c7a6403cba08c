import shutil
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unchoir.engine import UnchoirError, UsageError
from unchoir.engine.jobs.option_types import Marker, Note, Pin, Threshold
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.session import Session

VERSION_1 = Path(__file__).with_name("session-v1.toml")
TEXT = VERSION_1.read_text(encoding="utf-8")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "album").mkdir()
    return Path(shutil.copy(VERSION_1, tmp_path / "album" / "session.toml"))


def load_requests(path):
    return [job.build_request() for job in Session.open(path).jobs]


def test_open_version_1_loads_every_option(path):
    directory = path.parent
    defaults = {"output": directory / "out", "format": "wav24"}
    assert load_requests(path) == [
        Request(
            "dasss",
            directory / "takes/band.wav",
            start=1.5,
            duration=30,
            sources=3,
            mode="classic",
            source=(Pin(-30, 0.2, "guitar"), Pin(0, inverted=True)),
            threshold=(Threshold(1, 2, 0.15),),
            cancelled=True,
            window=64,
            plot=directory / "band.png",
            **defaults,
        ),
        Request("dasss", directory / "takes", **defaults),
        Request(
            "lead",
            directory.parent / "choir/合唱.flac",
            lyrics=directory / "words.lrc",
            melody=directory / "score.musicxml",
            language="ja",
            part="Alto",
            offset=-0.25,
            encoding="cp932",
            marker=(Marker(1, 2.5, "hello, there"), Marker(3, None, "again")),
            note=(Note(1, 2, 69.5),),
            practice=True,
            export_melody=True,
            export_lyrics=True,
            model=str(directory / "models/mine.onnx"),
            after="vocals",
            **defaults,
        ),
        Request("stems", directory / "song.m4a", model="four-stem", overlap=4, **defaults),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "  \n\n").encode(),
        TEXT.replace("input =", "Input =")
        .replace("export-", "export_")
        .replace("[job]", "[Job]", 1)
        .encode(),
        TEXT.replace('"takes/band.wav"', r"'takes\band.wav'").replace("1.5", '"1,5"').encode(),
        TEXT.replace("version = 1", "").replace('"dasss"', '"DASSS"').encode(),
    ],
    ids=["bom", "utf-16", "crlf", "cr", "spaced", "spelling", "windows", "no version"],
)
def test_open_any_encoding_or_spelling_gives_same_requests(path, saved):
    expected = load_requests(path)
    path.write_bytes(saved)
    assert load_requests(path) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lyrics =", "lyrcs =", "job 3: unknown key 'lyrcs'; did you mean 'lyrics'"),
        ("format =", "fromat =", r"\[defaults\]: unknown key 'fromat'; did you mean 'format'"),
        ("[defaults]", "[defualts]", "unknown key 'defualts'; did you mean 'defaults'"),
        ('[[job]]\ninput = "takes"', '[[jobs]]\ninput = "takes"', "unknown key 'jobs'; did you mean 'job'"),
        ("[defaults.lead]", "[defaults.leed]", "unknown method 'leed'"),
        ("[defaults.lead]", "[defaults.stems]", "language is an option of lead, not of stems"),
        ("version = 1", "version = 2", "version 2.*upgrade"),
        ("version = 1", 'mode = "room"', r"mode belongs under \[defaults\]"),
        ("sources = 3", "sources = 30", "sources: the value must be from 1 to 8"),
        ('input = "song.m4a"', "", "job 4: it has no input"),
        ('"song.m4a"', r'"C:\Users\song.m4a"', "line 52.*single quotes"),
        ('"song.m4a"', r'"takes\new.wav"', "single quotes"),
        ('"song.m4a"', "“song.m4a”", "line 52.*curly quotes"),
        ("overlap = 4", "overlap = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_open_invalid_file_names_cause(path, old, new, message):
    path.write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(UsageError, match=f"session.toml: .*{message}"):
        Session.open(path)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_save_after_edit_preserves_other_text(path, newline):
    path.write_bytes(TEXT.replace("\n", newline).encode())
    session = Session.open(path)
    session.jobs[0].apply_changes({"mode": "room"})
    session.jobs[3].apply_changes({"overlap": None})
    session.set_default("output", path.parent / "new")
    session.save()
    expected = TEXT.replace('"classic"', '"room"').replace("overlap = 4\n", "").replace('"out"', '"new"')
    assert path.read_bytes() == expected.replace("\n", newline).encode()


@pytest.mark.parametrize("pins", [["pan=-20"], ["pan=-20", "pan=5"], ["pan=-20", "pan=5", "pan=60"]])
def test_save_edited_array_preserves_comments(path, pins):
    session = Session.open(path)
    session.jobs[0].apply_changes({"source": pins})
    session.save()
    assert '"pan=-20",  # by ear' in path.read_text("utf-8")
    assert load_requests(path)[0].to_options()["source"] == pins


def test_save_moved_or_removed_job_keeps_comments_attached(path):
    session = Session.open(path)
    session.jobs.insert(2, session.jobs.pop(0))
    session.save()
    assert '# The drums were on the right.\n[[job]]\ninput = "takes/band.wav"' in path.read_text("utf-8")
    session.remove_job(2)
    session.save()
    assert "drums" not in path.read_text("utf-8")
    assert '# input = "takes/old.wav"' in path.read_text("utf-8")
    assert [request.input.name for request in load_requests(path)] == ["takes", "合唱.flac", "song.m4a"]


def test_apply_changes_new_method_drops_unsupported_options(path):
    session = Session.open(path)
    session.jobs[0].apply_changes({"method": "stems"})
    session.save()
    job = Session.open(path).jobs[0]
    assert job.options == {"start": 1.5, "duration": 30}
    with pytest.raises(UsageError, match="needs a model"):
        job.build_request()


def test_apply_changes_empty_string_overrides_default(path):
    job = Session.open(path).jobs[0]
    job.apply_changes({"sources": ""})
    assert job.build_request().sources is None
    job.apply_changes({"sources": None})
    assert job.build_request().sources == 3


def test_save_as_other_directory_refers_to_same_files(path, tmp_path):
    session, expected = Session.open(path), load_requests(path)
    session.save_as(tmp_path / "other" / "deep" / "copy.toml")
    assert load_requests(session.path) == [job.build_request() for job in session.jobs] == expected
    assert '"../../album/takes/band.wav"' in session.path.read_text("utf-8")
    assert path.read_text("utf-8") == TEXT


def test_save_externally_modified_file_is_refused(path):
    with pytest.raises(UnchoirError, match="already exists"):
        Session.new(path).save()
    session = Session.open(path)
    path.write_text(TEXT + "# typed meanwhile\n", encoding="utf-8")
    with pytest.raises(UnchoirError, match="changed on disk"):
        session.save()
    assert "typed meanwhile" in path.read_text("utf-8")


@given(st.text(min_size=1).map(str.strip).filter(bool) | st.just('a\n[[job]]\n"""\n\n# b\x1b'))
def test_save_any_text_round_trips(tmp_path_factory, text):
    session = Session.new(tmp_path_factory.mktemp("session") / "s.toml")
    session.add_job("a.wav", "lead", {"part": text, "marker": [Marker(0, None, text)] * 2})
    session.set_default("language", text, "lead")
    session.set_default("format", "flac")
    session.save()
    (request,) = load_requests(session.path)
    assert (request.part, request.language, request.marker[1].text, request.format) == (
        text,
        text,
        text,
        "flac",
    )
    assert tomllib.loads(session.path.read_text("utf-8"))["version"] == 1


@given(st.permutations(TEXT.splitlines()) | st.lists(st.sampled_from(TEXT.splitlines())))
def test_open_shuffled_lines_succeeds_or_raises_one_line(tmp_path_factory, lines):
    path = tmp_path_factory.mktemp("session") / "s.toml"
    path.write_text("\n".join(lines), encoding="utf-8")
    try:
        assert len(Session.open(path).jobs) == lines.count("[[job]]")
    except UsageError as error:
        assert "\n" not in str(error)


def test_build_request_model_with_tilde_is_expanded(path):
    path.write_text('[[job]]\ninput = "a.wav"\nmodel = "~/a.onnx"\n')
    assert Session.open(path).jobs[0].build_request().model == str(Path.home() / "a.onnx")


def test_save_over_size_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr("unchoir.engine.jobs.session.MAX_SESSION_BYTES", path.stat().st_size + 100)
    session = Session.open(path)
    session.add_job("a.wav", "lead", {"marker": f"0,1,{'la' * 100}"})
    with pytest.raises(UnchoirError, match="limit"):
        session.save()
    assert path.read_text(encoding="utf-8") == TEXT
