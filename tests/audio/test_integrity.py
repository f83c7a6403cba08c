"""Inputs that change while they are read, and stems whose last write fails."""

import os
from contextlib import closing

import numpy as np
import pytest
from support import read_audio, write_audio

from unchoir.engine import UnchoirError, separate
from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.wav_header import WaveTags
from unchoir.engine.audio.writer import FORMATS, AudioLayout, open_writer

NOISE = np.random.default_rng(0).normal(0, 0.1, (16000, 2)).astype(np.float32)


def write_stem(path, format_name):
    with closing(open_writer(path, format_name, AudioLayout(16000, 2, len(NOISE), WaveTags()))) as writer:
        writer.write(NOISE)
    return path


@pytest.mark.parametrize("change", ["overwrite", "restore_mtime", "truncate", "replace"])
def test_read_after_input_changes_raises(tmp_path, change):
    path, other_path = write_audio(tmp_path / "a.wav", NOISE), write_audio(tmp_path / "b.wav", -NOISE)
    os.utime(path, (1e9, 1e9))
    with open_audio(path) as source:
        source.read(0, 100)
        ctime_ns = path.stat().st_ctime_ns
        if change == "replace":
            other_path.replace(path)
        else:
            path.write_bytes(b"" if change == "truncate" else other_path.read_bytes())
        while change == "restore_mtime" and (
            path.stat().st_mtime != 1e9 or path.stat().st_ctime_ns == ctime_ns
        ):
            os.utime(path, (1e9, 1e9))
        with pytest.raises(UnchoirError, match=r"a\.wav: the file changed while it was being read"):
            source.read(100, 100)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot rename an open file")
def test_read_after_chmod_or_rename_returns_samples(tmp_path):
    path = write_audio(tmp_path / "a.wav", NOISE)
    with open_audio(path) as source:
        path.chmod(0o400)
        assert np.array_equal(source.read(0, 100), NOISE[:100])
        path.rename(tmp_path / "b.wav")
        assert np.array_equal(source.read(100, 100), NOISE[100:200])


def test_separate_input_overwritten_during_job_leaves_no_stems(tmp_path):
    path = write_audio(tmp_path / "a.wav", np.tile(NOISE, (20, 1)))

    def overwrite_input(_event):
        write_audio(path, np.tile(-NOISE, (20, 1)))

    with pytest.raises(UnchoirError, match="changed while it was being read"):
        separate(path, "dasss", output=tmp_path / "stems", mode="classic", on_event=overwrite_input)
    assert not list(tmp_path.glob("stems/*"))


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("missing_bytes", [1, 3000])
def test_writer_close_failed_last_write_raises(tmp_path, format_name, missing_bytes):
    resource = pytest.importorskip("resource")
    size = write_stem(tmp_path / "complete.part", format_name).stat().st_size
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - missing_bytes, limits[1]))
    try:
        with pytest.raises(OSError):
            write_stem(tmp_path / "truncated.part", format_name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("format_name", FORMATS)
def test_writer_close_syncs_complete_file(tmp_path, monkeypatch, format_name):
    synced_sizes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced_sizes.append(os.fstat(descriptor).st_size))
    path = write_stem(tmp_path / "a.part", format_name)
    assert synced_sizes == [path.stat().st_size] and read_audio(path).shape == NOISE.shape
