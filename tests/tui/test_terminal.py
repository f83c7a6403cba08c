"""The command in a real terminal, and playback through the real PortAudio."""

import ctypes.util
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from support import UNCHOIR, wait_until, write_mix

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
needs_alsa = pytest.mark.skipif(
    sys.platform != "linux" or not ctypes.util.find_library("portaudio"), reason="needs PortAudio over ALSA"
)

PLAYBACK_SCRIPT = """
import time
import numpy as np
from unchoir.tui.state.mixer import MixerState
from unchoir.tui.state.player import Player
from unchoir.engine.audio.waveform import Excerpt

tone = np.sin(2 * np.pi * 500 * np.arange(16000, dtype=np.float32) / 16000)[:, None] / 2
excerpt, player = Excerpt(tone, 16000, 0), Player()
player.open()
player.load_loop(excerpt, [], MixerState(bypassed=True))
while player.position_seconds < 0.3:
    time.sleep(0.001)
print(player.sample_rate)
player.close()
"""


@pytest.fixture
def set_alsa_device(tmp_path, monkeypatch):
    """Return a function that makes the ALSA device `settings` the only one for new processes."""

    def write_config(settings):
        (tmp_path / "alsa.conf").write_text(f"pcm.default {{ {settings} }}")
        monkeypatch.setenv("ALSA_CONFIG_PATH", str(tmp_path / "alsa.conf"))
        monkeypatch.setenv("PULSE_SERVER", f"unix:{tmp_path}/none")

    return write_config


@contextmanager
def start_tmux(directory, command):
    def run_tmux(*arguments):
        base = ["tmux", "-u", "-f", "/dev/null", "-S", "socket"]
        return subprocess.run(
            [*base, *arguments], cwd=directory, capture_output=True, encoding="utf-8"
        ).stdout

    run_tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", f"{command}; echo ended $?; read _")
    try:
        yield run_tmux
    finally:
        run_tmux("kill-server")


@pytest.mark.slow
@needs_tmux
@needs_alsa
def test_tui_command_without_audio_device_completes_session(open_ui, tmp_path, set_alsa_device):
    write_mix(tmp_path / "[b]x.wav")
    set_alsa_device("type hw; card 99")
    with start_tmux(
        tmp_path, shlex.join([*UNCHOIR, "tui", "s.toml", "[b]x.wav"]) + " 2>/dev/null"
    ) as run_tmux:
        steps = [
            ([], "[b]x.wav"),
            (["2", "u"], "Preview 0:00"),
            (["S-Right"], "set by you"),
            (["5", "Space"], "no audio device"),
            (["1", "r"], "done ·"),
            (["C-q"], "ended 0"),
        ]
        for keys, expected in steps:
            for key in keys:
                run_tmux("send-keys", key)
            wait_until(lambda text=expected: text in run_tmux("capture-pane", "-p"), timeout=180)
        assert "s.toml" in run_tmux("capture-pane", "-pJ")
    assert "pan=" in (tmp_path / "s.toml").read_text()
    assert (tmp_path / "stems/[b]x/source-1.wav").is_file()


@needs_alsa
def test_player_on_alsa_device_preserves_pitch_and_level(tmp_path, set_alsa_device):
    """The device is ALSA's file plugin, which writes its output to a file."""
    output_path = tmp_path / "played.raw"
    set_alsa_device(f'type file; file "{output_path}"; format raw; slave.pcm {{ type null }}')
    sample_rate = int(
        subprocess.run(
            [sys.executable, "-c", PLAYBACK_SCRIPT], capture_output=True, check=True, timeout=120
        ).stdout
    )
    samples = np.trim_zeros(np.fromfile(output_path, np.float32)[::2])[: sample_rate // 4]
    assert np.abs(np.fft.rfft(samples, sample_rate)).argmax() == 500
    assert samples.max() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "needs a terminal"),
        (["gone.wav"], "gone.wav: no such file"),
        (["a.toml", "b.toml"], "one session"),
    ],
)
def test_tui_command_invalid_arguments_prints_one_line(unchoir, arguments, cause):
    result = unchoir("tui", *arguments)
    assert result.returncode == 2 and cause in result.stderr and result.stderr.count("\n") == 1
