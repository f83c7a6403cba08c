import shutil
import sys
from pathlib import Path

import pytest

from unchoir.engine.inference.registry import get_new_model_path
from unchoir.engine.osc.client import find_engine

sys.path.append(str(Path(__file__).parent))  # for the harnesses


@pytest.fixture(scope="package")
def engine_data_directory(tmp_path_factory):
    """A data directory with special characters in its name. Its engine is stopped at teardown."""
    directory = tmp_path_factory.mktemp("bridge") / "dátá 歌 $(id) 'x'"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNCHOIR_HOME", str(directory))
        yield directory
        if client := find_engine():
            client.quit()


@pytest.fixture
def run_scenario(tmp_path, engine_data_directory):
    """A function that runs a scenario in the REAPER double."""
    from reaper_harness import create_scenario_runner

    return create_scenario_runner(tmp_path)


@pytest.fixture
def stems_model_name(engine_data_directory):
    """The name of a tiny installed model with the stems vocals and instrumental."""
    path = get_new_model_path("tiny")
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).parents[1] / "inference" / "samples" / "song-v1.onnx", path)
    yield path.stem
    path.unlink()
