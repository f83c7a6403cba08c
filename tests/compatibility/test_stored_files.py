"""Files written by commit 46e25aa must keep working. make_fixtures.py shows how they were made."""

import json
import lzma
import os
import subprocess
import tarfile

import numpy as np
import pytest
from compatibility.inputs import (
    FIXTURES,
    LEAD_OPTIONS,
    SAMPLE_RATE,
    copy_stems_model,
    make_duet,
    write_voices,
)
from support import read_audio

from unchoir.engine import UnchoirError, separate
from unchoir.engine.inference import registry

COMMIT = "46e25aa"
JOB_COUNT = 5


@pytest.fixture
def finished_session(tmp_path):
    with tarfile.open(FIXTURES / "finished-session.tar.xz") as archive:
        archive.extractall(tmp_path)
    copy_stems_model(tmp_path)
    return tmp_path / "session.toml"


@pytest.fixture(scope="module")
def old_model_path(tmp_path_factory):
    git = subprocess.run(
        ["git", "show", f"{COMMIT}:models/weights/lead.onnx"], cwd=FIXTURES, capture_output=True
    )
    if git.returncode:
        pytest.skip(f"needs a clone that has commit {COMMIT}")
    path = tmp_path_factory.mktemp("model") / "lead.onnx"
    path.write_bytes(git.stdout)
    return path


@pytest.fixture
def old_bundled_model(old_model_path, monkeypatch):
    monkeypatch.setattr(registry, "BUNDLED_MODEL_DIRECTORY", old_model_path.parent)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_run_with_old_manifests_skips_every_job(unchoir, finished_session, old_bundled_model):
    """Each fingerprint hashes its job's options, so this also shows that no session key is lost."""
    files = read_files(finished_session.parent)
    result = unchoir("run", finished_session, "--json")
    assert result.returncode == 0
    assert f"0 separated, {JOB_COUNT} already done, 0 failed" in result.stderr
    assert sorted(list(json.loads(line)["stems"]) for line in result.stdout.splitlines()) == [
        ["guitar", "source-2", "residual"],
        ["lead", "backing"],
        ["lead", "backing"],
        ["lead", "backing", "instrumental"],
        ["vocals", "instrumental"],
    ]
    assert read_files(finished_session.parent) == files


def test_run_with_old_manifests_and_modified_sidecar_repeats_its_jobs(
    unchoir, finished_session, old_bundled_model
):
    os.utime(finished_session.with_name("合唱.lrc"))
    result = unchoir("run", finished_session, "--dry-run")
    assert result.returncode == 0
    assert result.stderr.count("to do") == 2


def test_run_with_old_manifests_and_new_bundled_model_repeats_lead_jobs(unchoir, finished_session):
    result = unchoir("run", finished_session, "--dry-run")
    assert result.returncode == 0
    assert result.stderr.count("to do") == 3


def test_separate_with_old_model_and_scoreless_part_names_cause(old_model_path):
    with pytest.raises(UnchoirError, match="has no voice-part conditioning, so --part needs a score"):
        separate(make_duet(), rate=SAMPLE_RATE, model=str(old_model_path), part="alto")


@pytest.mark.parametrize("guide", LEAD_OPTIONS)
def test_separate_with_old_model_reproduces_old_lead(old_model_path, guide):
    expected = read_audio(FIXTURES / f"lead-{guide}.flac")[:, 0]
    lead = separate(make_duet(), rate=SAMPLE_RATE, model=str(old_model_path), **LEAD_OPTIONS[guide]).stems[
        "lead"
    ]
    assert np.linalg.norm(lead - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.slow
def test_train_with_old_state_resumes_weights_and_optimizers(unchoir, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("unchoir.models.training.validation._EXAMPLE_COUNT", 1)
    monkeypatch.setattr("unchoir.models.training.compact_task._TRACKED_FRAME_COUNT", 128)
    state_path = tmp_path / "run" / "state.pt"
    state_path.parent.mkdir()
    state_path.write_bytes(lzma.decompress((FIXTURES / "state.pt.xz").read_bytes()))
    old_state = torch.load(state_path, weights_only=True)

    # A negligible learning rate leaves the weights as they were loaded.
    options = ["--steps", 2, "--batch", 1, "--rate-scale", 1e-9, "--device", "cpu", "--threads", 1]
    result = unchoir("train", "--voices", write_voices(tmp_path), "-o", "run", *options)

    assert result.returncode == 0, result.stderr
    assert "from step 1" in result.stdout
    state = torch.load(state_path, weights_only=True)
    for name, weight in old_state["weights"].items():
        torch.testing.assert_close(state["weights"][name], weight)
        expected_average = old_state["average"][name].lerp(weight, 1 / 1.2)  # the averaging weight of step 2
        torch.testing.assert_close(state["average"][name], expected_average)
    moments = [moment for optimizer in state["optimisers"] for moment in optimizer["state"].values()]
    assert max(moment.get("step", 0) for moment in moments) == 2
    stems = separate(make_duet(), rate=SAMPLE_RATE, model="run/lead.onnx").stems
    np.testing.assert_allclose(sum(stems.values()), make_duet(), atol=1e-6)
