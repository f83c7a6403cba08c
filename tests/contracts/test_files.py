"""The contracts on formats, file names and errors that all methods share."""

import errno
import json
import os
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from support import UNCHOIR, make_panned_sources, read_audio, wait_until, write_audio, write_mix

from unchoir.engine import separate
from unchoir.engine.audio.reader import open_audio

requires_posix = pytest.mark.skipif(os.name == "nt", reason="needs signals, limits and any file name")


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("format", "subtype"),
    [("wav16", "PCM_16"), ("wav24", "PCM_24"), ("flac16", "PCM_16"), ("flac", "PCM_24")],
)
def test_separate_integer_format_sums_exactly(tmp_path, format, subtype):
    path = write_audio(tmp_path / "take.wav", make_panned_sources(8001).sum(axis=0), subtype=subtype)
    stems = separate(path, "dasss", output=tmp_path, format=format, sources=3).stems.values()
    assert len(stems) == 3
    assert {(soundfile.info(stem).subtype, stem.suffix) for stem in stems} == {
        (subtype, f".{format.rstrip('1246')}")
    }
    assert np.array_equal(sum(map(read_audio, stems)), read_audio(path))


def test_separate_clipped_stem_emits_notice(tmp_path):
    path = write_audio(tmp_path / "take.wav", 20 * make_panned_sources(8000).sum(axis=0))
    result = separate(path, "dasss", output=tmp_path, format="wav24")
    assert any("source-1.wav goes past full scale" in notice for notice in result.notices)


def test_separate_bwf_time_reference_is_offset_by_start(tmp_path):
    path, time_reference = write_mix(tmp_path / "take.wav"), 2**32 + 5
    body = path.read_bytes()[8:] + b"bext" + struct.pack("<I338xQ256x", 602, time_reference)
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    for start in (0, 0.5):
        with open_audio(separate(path, "dasss", output=tmp_path, start=start).stems["source-1"]) as stem:
            assert stem.tags.time_reference == time_reference + start * 16000


@pytest.mark.parametrize(
    "name", ["合唱 [テイク 2]", "Хор (финал)", "Øya's $HOME; %s", "-take", "a.b.c", "~take", "n" * 240]
)
def test_cli_unusual_file_name_names_result_directory(unchoir, tmp_path, name):
    write_mix(tmp_path / "Ø" / f"{name}.WAV")
    (line,) = parse_json_lines(unchoir("dasss", "Ø", "-o", "出力 [1]", "--json"))
    assert line["stems"]["source-1"] == str(tmp_path / "出力 [1]" / name / "source-1.wav")
    assert len(read_audio(line["stems"]["source-1"])) == 16000


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("format", ["flac", "mp3"])
def test_cli_undecodable_name_with_controls_is_separated(tmp_path, format):
    name = os.fsdecode(b"caf\xe9\n\x1b[2J")
    write_mix(tmp_path / "take.wav").rename(tmp_path / f"{name}.wav")
    result = subprocess.run([*UNCHOIR, "dasss", ".", "--format", format], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0 and b"\x1b" not in result.stdout + result.stderr
    assert (tmp_path / "stems" / name / f"source-1.{format}").exists()


def test_cli_repeated_run_overwrites_nothing_and_skips_results(unchoir, tmp_path):
    write_mix(tmp_path / "a" / "01.wav", seed=1)
    write_mix(tmp_path / "b" / "01.wav", seed=2)
    (tmp_path / "plot.png").write_text("mine")
    first = parse_json_lines(unchoir("dasss", ".", "--json", "--plot", "plot.png"))
    second = parse_json_lines(unchoir("dasss", ".", "--json"))
    assert [line["input"] for line in first] == [line["input"] for line in second]
    assert sorted(os.listdir(tmp_path / "stems")) == ["01", "01 (2)", "01 (3)", "01 (4)"]
    assert (tmp_path / "plot.png").read_text() == "mine"
    assert [line["files"] for line in first] == [[str(tmp_path / f"plot ({n}).png")] for n in (2, 3)]


def test_cli_invalid_inputs_do_not_stop_batch(unchoir, tmp_path):
    for number in range(1, 12):
        write_mix(tmp_path / "takes" / f"take {number}.wav", 0.1)
    flac_content = write_audio(
        tmp_path / "whole.flac", make_panned_sources(160000).sum(axis=0), subtype="PCM_24"
    ).read_bytes()
    invalid_files = {
        "empty.wav": (b"", "is empty"),
        "noise.wav": (np.random.default_rng(0).bytes(5000), "damaged, or not audio"),
        "page.mp3": (b"<html>Not found</html>" * 100, "damaged, or not audio"),
        "zeroed.flac": (flac_content[:50_000] + bytes(2000) + flac_content[52_000:], "damaged|truncated"),
    }
    for name, (content, _) in invalid_files.items():
        (tmp_path / "takes" / name).write_bytes(content)
    for ignored_name in ("._take 1.wav", "notes.txt"):
        (tmp_path / "takes" / ignored_name).write_text("not ours to read")
    (tmp_path / "nothing").mkdir()
    result = unchoir("dasss", "missing.wav", "takes", "nothing", "--json")
    errors = {
        os.path.basename(line["input"]): line["error"] for line in parse_json_lines(result) if "error" in line
    }
    assert result.returncode == 1
    assert errors.keys() == {*invalid_files, "missing.wav", "nothing"}
    for name, (_, cause) in invalid_files.items():
        assert name in errors[name] and any(words in errors[name] for words in cause.split("|"))
    assert [line for line in result.stderr.splitlines() if not line.startswith("take ")] == [
        f"unchoir: {error}" for error in errors.values()
    ]
    separated_names = [
        os.path.basename(line["input"]) for line in parse_json_lines(result) if "stems" in line
    ]
    assert separated_names == [f"take {number}.wav" for number in range(1, 12)]
    assert len(os.listdir(tmp_path / "stems")) == 11


def test_cli_output_is_a_file_prints_one_line(unchoir, tmp_path):
    write_mix(tmp_path / "take.wav")
    for output in ("take.wav", "take.wav/stems"):
        result = unchoir("dasss", "take.wav", "-o", output)
        assert result.returncode == 1
        assert (
            result.stderr.startswith("unchoir: take.wav: cannot write to") and result.stderr.count("\n") == 1
        )


@requires_posix
@pytest.mark.parametrize(
    ("format", "cause"),
    [("wav", os.strerror(errno.EFBIG)), ("flac", "disk full"), ("mp3", os.strerror(errno.EFBIG))],
)
def test_cli_write_error_removes_partial_output(unchoir, tmp_path, format, cause):
    import resource

    write_mix(tmp_path / "take.wav", 30 if format == "mp3" else 3)
    unchoir("dasss", "take.wav", "-o", "warm")  # the limit would also hit the kernels' cache
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        result = unchoir("dasss", "take.wav", "--format", format)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.returncode == 1
    assert "take.wav: cannot write to stems" in result.stderr and cause in result.stderr
    assert not os.listdir(tmp_path / "stems")


@requires_posix
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.slow
def test_cli_signal_leaves_no_partial_stem(unchoir, tmp_path, signal_name):
    write_audio(
        tmp_path / "long.wav", np.tile(make_panned_sources(48000).sum(axis=0), (200, 1)), subtype="PCM_16"
    )
    process = subprocess.Popen(
        [*UNCHOIR, "dasss", "long.wav", "--mode", "room"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: list(tmp_path.glob("stems/*/stems/*.part")))
    process.send_signal(getattr(signal, signal_name))
    stderr = process.communicate()[1]
    assert not list(tmp_path.glob("stems/**/*.wav"))
    if signal_name == "SIGKILL":
        unchoir("dasss", "long.wav", "--duration", 1, "--mode", "classic")
        assert os.listdir(tmp_path / "stems") == ["long"]
    else:
        assert (process.returncode, stderr.splitlines()[-1]) == (130, "unchoir: cancelled")
        assert not os.listdir(tmp_path / "stems")


def test_separate_mp3_preserves_length_and_approximate_sum(run_separation, tmp_path):
    path = write_mix(tmp_path / "take.wav")
    mixture, stems = read_audio(path), run_separation(path, format="mp3").stems.values()
    assert {(stem.suffix, read_audio(stem).shape) for stem in stems} == {(".mp3", mixture.shape)}
    assert (sum(map(read_audio, stems)) - mixture).std() < 0.2 * mixture.std()
