"""The commands that select an installed band-split model by name."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import read_audio, write_mix

SAMPLE_DIRECTORY = Path(__file__).parent / "samples"


@pytest.fixture
def song(tmp_path, home):
    (home / "models").mkdir()
    for name in ("song", "guided"):
        shutil.copy(SAMPLE_DIRECTORY / f"{name}-v1.onnx", home / "models" / f"{name}.onnx")
    return write_mix(tmp_path / "song.wav")


def read_stems(result):
    assert result.returncode == 0, result.stderr
    return {name: read_audio(path) for name, path in json.loads(result.stdout)["stems"].items()}


def test_lead_command_with_after_splits_extracted_vocals(unchoir, song):
    expected = read_stems(unchoir("stems", song, "--model", "song", "--json"))
    chained = read_stems(unchoir("lead", song, "--after", "song", "--json"))
    assert list(chained) == ["lead", "backing", "instrumental"]
    np.testing.assert_allclose(chained["lead"] + chained["backing"], expected["vocals"], atol=1e-6)
    np.testing.assert_allclose(sum(chained.values()), read_audio(song), atol=1e-6)


def test_lead_command_with_band_split_model_applies_guide(unchoir, song):
    expected = read_stems(unchoir("stems", song, "--model", "guided", "--json"))
    unguided = read_stems(unchoir("lead", song, "--model", "guided", "--json"))
    guided = read_stems(unchoir("lead", song, "--model", "guided", "--marker", "0,1,*", "--json"))
    np.testing.assert_allclose(unguided["lead"], expected["lead"], atol=1e-6)
    assert np.abs(guided["lead"] - expected["lead"]).max() > 1e-3


def test_run_command_with_model_name_in_session_writes_its_stems(unchoir, song, tmp_path):
    (tmp_path / "album.toml").write_text('[[job]]\ninput = "song.wav"\nmethod = "stems"\nmodel = "song"\n')
    stems = read_stems(unchoir("run", "album.toml", "--json"))
    assert list(stems) == ["vocals", "instrumental"]
    np.testing.assert_allclose(sum(stems.values()), read_audio(song), atol=1e-6)
