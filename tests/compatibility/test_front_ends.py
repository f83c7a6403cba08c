"""Start every front end as a process. CI also runs this file against the newest, unlocked dependencies."""

import json
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from support import UNCHOIR, read_audio, wait_until, write_mix

from unchoir.engine.jobs.request import Request
from unchoir.engine.osc.client import find_engine

pytestmark = pytest.mark.slow


@pytest.fixture
def input_path(tmp_path, home):
    yield write_mix(tmp_path / "recording.wav")
    if client := find_engine():
        client.quit()


@contextmanager
def start_process(*command):
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.kill()


def assert_stems_sum_to_input(stem_paths, input_path):
    np.testing.assert_allclose(sum(map(read_audio, stem_paths)), read_audio(input_path), atol=1e-6)


def test_cli_lead_writes_stems(input_path):
    command = [*UNCHOIR, "lead", input_path, "--json"]
    output = subprocess.check_output(command, cwd=input_path.parent, timeout=300)
    assert_stems_sum_to_input(json.loads(output)["stems"].values(), input_path)


def test_serve_separate_request_writes_stems(input_path):
    with start_process(*UNCHOIR, "serve", "--port", "0") as server:
        client = wait_until(lambda: find_engine() or server.poll())
        assert server.returncode is None
        request = Request.from_options("lead", input_path, {"output": str(input_path.parent / "stems")})
        job = client.separate(request).wait()
        client.quit()
        assert server.wait(60) == 0
    assert_stems_sum_to_input(job.stems.values(), input_path)


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_tui_run_key_writes_stems(input_path):
    def run_tmux(*arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "socket", *arguments]
        return subprocess.check_output(command, cwd=input_path.parent, encoding="utf-8")

    def wait_for_text(text):
        screen = wait_until(
            lambda: (text in (screen := run_tmux("capture-pane", "-p")) or "exit status" in screen) and screen
        )
        assert text in screen

    command = shlex.join([*UNCHOIR, "tui", "session.toml", input_path.name])
    run_tmux(
        "new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", f"{command}; echo exit status $?; read _"
    )
    try:
        wait_for_text(input_path.name)
        run_tmux("send-keys", "r")
        wait_for_text("done ·")
        run_tmux("send-keys", "C-q")
        wait_for_text("exit status 0")
    finally:
        run_tmux("kill-server")
    assert_stems_sum_to_input(input_path.parent.glob("stems/recording/*.wav"), input_path)


def test_bridge_helper_publishes_dialog_and_starts_engine(input_path, home):
    status_path = home / "bridge" / "jobs" / "1" / "status.lua"
    with start_process(sys.executable, "-E", "-P", "-m", "unchoir.daw_bridge.helper", home, "1") as helper:

        def read_status():
            assert helper.poll() is None
            status = status_path.read_text(encoding="utf-8") if status_path.exists() else ""
            assert "error" not in status
            return status

        wait_until(lambda: "fields" in read_status() and find_engine()).close()
        status_path.parent.with_suffix(".drop").touch()
        assert helper.wait(60) == 0
