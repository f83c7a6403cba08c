import json
import os
import shutil
import socket
import stat
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest
from support import write_audio, write_mix

from unchoir.engine import separate
from unchoir.engine.execution import fingerprint
from unchoir.engine.execution.manifest import MANIFEST_NAME, ResultIndex
from unchoir.engine.execution.output import create_staging_directory, remove_stale_staging_directories
from unchoir.engine.execution.planner import plan_tasks, run_task
from unchoir.engine.inference import registry
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.session import Session

SESSION = '[[job]]\ninput = "../takes/take.wav"\nmethod = "dasss"\nmode = "classic"\nsources = 3\n'
VERSION_1_JOBS = [
    (
        "dasss",
        {"sources": 3, "plot": "p.png"},
        "99185fe50c7f9d19b8a1a95ae566655ea03a76411f99a5765ddda318e0c74df1",
    ),
    ("lead", {}, "fb0defe62455819ca4d87f1443d251df5f09bd62d9ff14844817e01deb0a0d78"),
    (
        "lead",
        {"lyrics": "take.lrc", "model": "lead"},
        "76628a143078dd9c6c287da533c1797fee82c9973f97e2366e33e37b01f9aeff",
    ),
]
"""With the fingerprints that unchoir 0.1.0 computes for the files of `write_version_1_result`."""


def load_request(project):
    (job,) = Session.open(project / "album" / "session.toml").jobs
    return job.build_request()


def is_done(request):
    return ResultIndex().find_result(request) is not None


@pytest.fixture
def project(tmp_path):
    """A session whose one job is done."""
    project = tmp_path / "project"
    write_mix(project / "takes" / "take.wav", 0.2)
    (project / "album").mkdir()
    (project / "album" / "session.toml").write_text(SESSION)
    run_task(plan_tasks([load_request(project)])[1][0])
    return project


@pytest.fixture
def bundled_model(tmp_path, monkeypatch):
    path = tmp_path / "weights" / "lead.onnx"
    path.parent.mkdir()
    path.write_bytes(b"weights 1")
    monkeypatch.setattr(registry, "BUNDLED_MODEL_DIRECTORY", path.parent)
    monkeypatch.setattr(fingerprint, "_VERSION_1_MODEL_DIGESTS", fingerprint._compute_bundled_digests())
    return path


def write_version_1_result(directory, method, options, job, suffix=".wav"):
    for name in ("take.wav", "take.lrc"):
        (directory / name).write_bytes(bytes(100))
        os.utime(directory / name, (1_700_000_000, 1_700_000_000))
    noise = np.random.default_rng(0).normal(0, 0.1, 16000)
    stem = write_audio(directory / "stems" / "take" / f"a{suffix}", noise, subtype="PCM_24")
    manifest = {
        "version": 1,
        "job": job,
        "stems": {"a": stem.name},
        "files": [],
        "notices": ["x"],
        "seconds": 1.0,
    }
    stem.with_name(MANIFEST_NAME).write_text(json.dumps(manifest))
    return Request.from_options(method, "take.wav", options).resolve_paths(directory), stem


@pytest.mark.parametrize(("method", "options", "job"), VERSION_1_JOBS)
def test_find_result_version_1_is_done_until_model_upgrade(tmp_path, bundled_model, method, options, job):
    request, stem = write_version_1_result(tmp_path, method, options, job)
    result = ResultIndex().find_result(request)
    assert (result.stems, result.notices, result.warnings) == ({"a": stem}, ["x"], [])
    bundled_model.write_bytes(b"new weights")
    assert is_done(request) == (method == "dasss")


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
@pytest.mark.parametrize("fraction", [0, 0.5, 0.999])
def test_find_result_version_1_truncated_stem_is_not_done(tmp_path, suffix, fraction):
    request, stem = write_version_1_result(tmp_path, *VERSION_1_JOBS[0], suffix)
    assert is_done(request)
    os.truncate(stem, int(stem.stat().st_size * fraction))
    assert not is_done(request)


def test_fingerprint_bundled_model_counts_by_content(tmp_path, bundled_model):
    request = Request("lead", write_mix(tmp_path / "take.wav", 0.1))
    original = fingerprint.compute_fingerprint(request)
    os.utime(bundled_model, (1, 1))
    assert fingerprint.compute_fingerprint(request) == original
    bundled_model.write_bytes(b"weights 2")
    upgraded = fingerprint.compute_fingerprint(request)
    assert upgraded.exact != original.exact and upgraded.portable != original.portable


@pytest.mark.parametrize(("size_change", "expected"), [(-1, False), (0, True), (100, True)])
def test_find_result_resized_stem_is_done_unless_shorter(project, size_change, expected):
    stem = project / "album" / "stems" / "take" / "source-2.wav"
    os.truncate(stem, stem.stat().st_size + size_change)
    assert is_done(load_request(project)) == expected


@pytest.mark.parametrize("tool", ["cp", "tar"])
def test_find_result_copied_session_is_done_until_content_changes(project, tmp_path, tool):
    copy = tmp_path / "elsewhere" / "copy"
    if tool == "cp":
        shutil.copytree(project, copy, copy_function=shutil.copy)
    else:
        with tarfile.open(tmp_path / "project.tar", "w", format=tarfile.GNU_FORMAT) as archive:
            archive.add(project, "copy")
        shutil.unpack_archive(tmp_path / "project.tar", copy.parent, filter="data")
    assert ResultIndex().find_result(load_request(copy)).stems["source-1"].is_relative_to(copy)
    write_mix(copy / "takes" / "take.wav", 0.2, seed=1)
    assert not is_done(load_request(copy))


@pytest.mark.parametrize("key", ["job", "stems", "files", "sizes", "notices", "warnings", "seconds"])
@pytest.mark.parametrize("value", [None, 1, "..", [1], {"a": []}])
def test_find_result_corrupt_manifest_gives_no_other_files(project, key, value):
    path = project / "album" / "stems" / "take" / MANIFEST_NAME
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    result = ResultIndex().find_result(load_request(project))
    assert result is None or set(result.stems.values()) == set(path.parent.glob("*.wav"))


def test_session_through_symlink_resolves_parent_of_target(project, tmp_path):
    write_mix(tmp_path / "takes" / "take.wav", 0.1)
    (tmp_path / "album").symlink_to(project / "album")
    request = load_request(tmp_path)
    assert request.input == project / "takes" / "take.wav"
    assert is_done(request)


def test_session_through_symlink_saves_paths_that_name_the_same_files(project, tmp_path):
    (tmp_path / "album").symlink_to(project / "album")
    session = Session.open(tmp_path / "album" / "session.toml")
    inputs = [write_mix(path / "new.wav", 0.1) for path in (tmp_path, project, tmp_path / "album")]
    for path in inputs:
        session.add_job(path)
    session.save()
    for directory in (tmp_path, project):
        jobs = Session.open(directory / "album" / "session.toml").jobs[1:]
        assert [job.input.resolve() for job in jobs] == [path.resolve() for path in inputs]
    assert str(tmp_path) not in session.path.read_text()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot flush a directory")
def test_separate_flushes_every_file_and_directory(tmp_path, monkeypatch):
    flushed_before, flushed_after, fsync = set(), set(), os.fsync
    directory = tmp_path / "stems" / "take"

    def record_fsync(descriptor):
        (flushed_after if directory.exists() else flushed_before).add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record_fsync)
    separate(write_mix(tmp_path / "take.wav", 0.2), "dasss", mode="classic", output=directory.parent)
    assert {path.stat().st_ino for path in [directory, *directory.iterdir()]} <= flushed_before
    assert directory.parent.stat().st_ino in flushed_after


def test_staging_directory_has_default_permissions(tmp_path):
    (tmp_path / "plain").mkdir()
    with create_staging_directory(tmp_path) as staged:
        assert stat.S_IMODE(staged.parent.stat().st_mode) == stat.S_IMODE((tmp_path / "plain").stat().st_mode)


def test_remove_stale_staging_directories_other_host_is_kept_until_stale(tmp_path, monkeypatch):
    output_directory = tmp_path / "share"
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "studio-b")
        with create_staging_directory(tmp_path) as staged:
            (staged / "lead.part").touch()
            remote = Path(shutil.copytree(staged.parent, output_directory / staged.parent.name))  # unlocked
    stale_time = time.time() - 2 * 24 * 3600
    for path in [remote, *remote.iterdir()]:
        os.utime(path, (stale_time, stale_time))
    remove_stale_staging_directories(output_directory)
    assert remote.exists()
    os.utime(remote / "stems" / "lead.part", (stale_time, stale_time))
    remove_stale_staging_directories(output_directory)
    assert not remote.exists()
