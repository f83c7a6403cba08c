"""An imported model in the terminal UI, driven by keys against a real engine."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import read_audio, write_mix

from unchoir.engine.inference.registry import get_new_model_path

pytestmark = [pytest.mark.asyncio, pytest.mark.slow]


@pytest.fixture
def model_name(open_ui):
    """Install a tiny model that outputs vocals and an instrumental, and yield its name."""
    path = get_new_model_path("tiny")
    path.parent.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).parents[1] / "inference" / "samples" / "song-v1.onnx", path)
    yield path.stem
    path.unlink()


async def test_stems_method_with_model_matches_command(open_ui, model_name, tmp_path, unchoir):
    song = write_mix(tmp_path / "song.wav")
    async with open_ui(song, method="dasss") as ui:
        await ui.open_dialog("m", "Method for 1 row")
        await ui.close_dialog("down", "enter")
        await ui.wait_for_text("stems needs a model")
        await ui.open_dialog("enter", "song.wav · stems")
        await ui.wait_for_text(f"lead, {model_name}")
        await ui.fill_field("model", model_name)
        await ui.close_dialog("enter")
        await ui.press_keys("5")
        await ui.wait_for_preview()
        assert "vocals" in ui.text and "instrumental" in ui.text
        assert not (tmp_path / "stems").exists()
        await ui.press_keys("1", "r")
        await ui.wait_for_text("done · 2 stems")

    stems = {path.stem: read_audio(path) for path in (tmp_path / "stems" / "song").glob("*.wav")}
    expected = json.loads(unchoir("stems", song, "--model", model_name, "-o", "direct", "--json").stdout)
    assert sorted(stems) == sorted(expected["stems"]) == ["instrumental", "vocals"]
    for name, path in expected["stems"].items():
        np.testing.assert_allclose(stems[name], read_audio(path), atol=1e-6)
    np.testing.assert_allclose(sum(stems.values()), read_audio(song), atol=1e-6)


async def test_session_page_missing_after_model_names_pull_command(open_ui, disable_engine, tmp_path):
    async with open_ui(write_mix(tmp_path / "song.wav"), size=(140, 40)) as ui:
        await ui.open_dialog("enter", "song.wav · lead")
        await ui.fill_field("after", "anvuew-vocals")
        await ui.wait_for_text("pull kim-vocals")
        await ui.close_dialog("enter")
        await ui.wait_for_text("`unchoir models pull anvuew-vocals`")
