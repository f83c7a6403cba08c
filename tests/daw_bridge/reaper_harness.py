"""Runs the REAPER scripts in real Lua, against the real engine and a test double (reaper_double/)."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from saved_choices import reset_choices
from support import wait_until, write_audio, write_mix

from unchoir.daw_bridge.install import DAWS, install_bridge
from unchoir.daw_bridge.ipc import get_jobs_directory
from unchoir.daw_bridge.lua_serializer import serialize_to_lua
from unchoir.engine.audio.resample import resample
from unchoir.engine.evaluation import examples, synthesis

SAMPLE_RATE = 8000
SPECIAL_TEXT = 'Chœur "歌" $(touch pwned) ]]\n\\ %s'


def create_scenario_runner(tmp_path):
    """Return a function that runs `setup_code`, which builds a project, and then `action_code`."""
    resource_directory, project_directory = tmp_path / "REAPER", tmp_path / "Café 歌 $(id) 'x'"
    resource_directory.mkdir()
    project_directory.mkdir()
    install_bridge(DAWS["reaper"], resource_directory)
    reset_choices(method="dasss", sources="2")
    audio_paths = {
        f"wav_{seed + 1}": write_mix(tmp_path / f"{seed}.wav", 2, SAMPLE_RATE, seed) for seed in range(2)
    }

    def run_double(
        setup_code,
        action_code='T.run_script("separate")',
        version="5.4",
        project_path=project_directory / "song.rpp",
        **variables,
    ):
        variables |= audio_paths | {"project_path": project_path, "special_text": SPECIAL_TEXT}
        declarations = "".join(
            f"local {name} = {serialize_to_lua(value)}\n" for name, value in variables.items()
        )
        scenario_path = tmp_path / "scenario.lua"
        scenario_path.write_text(
            f"local T = ...\n{declarations}local project = T.model.add_project(project_path)\n"
            "local track, second_track, third_track, item\n"
            f"return function() {setup_code}\nend, function() {action_code}\nend",
            encoding="utf-8",
        )
        runner_path = Path(__file__).parent / "reaper_double" / "run.lua"
        command = [f"lua{version}", runner_path, resource_directory, scenario_path]
        process = subprocess.run(command, capture_output=True, cwd=tmp_path, timeout=300)
        assert process.returncode == 0, process.stderr.decode()
        wait_until(lambda: not list(get_jobs_directory().glob("[0-9]*")))
        report = json.loads(process.stdout)
        outcome = SimpleNamespace(**report.pop("outcome"), **report)
        outcome.tracks = {track["name"]: track for track in outcome.after["tracks"]}
        outcome.files = sorted(
            path.relative_to(project_directory).as_posix() for path in project_directory.rglob("[!.]*")
        )
        return outcome

    run_double.resource_directory = resource_directory
    return run_double


def write_quartet(path, duration_seconds):
    """Write the first `duration_seconds` of the synthetic quartet to `path` in stereo, and return `path`."""
    voices = resample(examples.make_quartet_example().mixture, synthesis.SAMPLE_RATE, SAMPLE_RATE)
    return write_audio(path, np.repeat(voices[: duration_seconds * SAMPLE_RATE], 2, axis=1), SAMPLE_RATE)


def get_item_spans(track, muted=False):
    return [(item["start"], item["stop"]) for item in track["items"] if item["muted"] == muted]


def assert_mix_unchanged_in_one_undo_step(outcome):
    assert outcome.difference < 1e-5
    assert outcome.after["undo"] == 1
    assert outcome.after["settings"] == outcome.before["settings"]
    assert outcome.undone == outcome.before
