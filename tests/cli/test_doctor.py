"""`unchoir doctor` and `unchoir bridge install` on broken installs."""

import re
import site
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest

from unchoir.engine import diagnostics
from unchoir.engine.errors import UnchoirError
from unchoir.tui.state.player import Player


@pytest.fixture
def break_install(tmp_path, home):
    """Return a function that makes an environment in which these modules raise, and returns its `unchoir`."""

    def make_environment(*module_names):
        directory = tmp_path / "venv"
        venv.create(directory, symlinks=sys.platform != "win32")
        paths = {name: Path(path) for name, path in sysconfig.get_paths("venv", {"base": directory}).items()}
        (paths["purelib"] / "parent.pth").write_text(
            "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
        )
        for name in module_names:
            (paths["purelib"] / f"{name}.py").write_text(f"raise ImportError('{name} is incompatible')")

        def run_unchoir(*arguments):
            command = [paths["scripts"] / "python", "-m", "unchoir.cli", *arguments]
            return subprocess.run(command, capture_output=True, text=True, timeout=600)

        return run_unchoir

    return make_environment


@pytest.fixture
def broken_portaudio(tmp_path, monkeypatch):
    (tmp_path / "sounddevice.py").write_text(
        "class PortAudioError(Exception): pass\nraise PortAudioError('Error initializing PortAudio')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)


@pytest.mark.slow
def test_doctor_with_broken_libraries_names_front_ends_and_repairs(break_install):
    result = break_install("textual", "filelock")("doctor")
    failures = {
        name: (cause, repair)
        for name, cause, repair in re.findall(r"^FAULT ([^:]+): (.*)\n +To repair: (.*)", result.stdout, re.M)
    }
    assert result.returncode == 1
    assert len(failures) == result.stdout.count("FAULT")
    assert "is incompatible" in failures["terminal UI"][0]
    assert "filelock is incompatible" in failures["command line"][0]
    assert "filelock is incompatible" in failures["DAW helper"][0]
    assert "uv tool install --reinstall" in failures["DAW helper"][1]


@pytest.mark.slow
def test_doctor_with_corrupt_model_advises_deletion(break_install, home):
    (home / "models").mkdir()
    (model_path := home / "models" / "mine.onnx").write_bytes(b"truncated")
    result = break_install("soundfile")("doctor")  # without soundfile, the slow checks are skipped
    assert re.search(
        rf"^FAULT model mine: .*\n +To repair: delete {re.escape(str(model_path))}", result.stdout, re.M
    )


def test_check_packages_with_broken_nested_module_raises(tmp_path, monkeypatch):
    (tmp_path / "broken_package" / "nested").mkdir(parents=True)
    (tmp_path / "broken_package" / "nested" / "__init__.py").touch()
    (tmp_path / "broken_package" / "nested" / "module.py").write_text("import missing_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UnchoirError, match="missing_dependency"):
        diagnostics.check_packages("broken_package")


@pytest.mark.parametrize("name", diagnostics.LIBRARIES)
def test_check_library_returns_installed_version(name):
    assert diagnostics.check_library(name) == metadata.version(name)


def test_check_library_without_matching_distribution_returns_version(tmp_path, monkeypatch):
    (tmp_path / "renamed_library.py").write_text("__version__ = '1.2'")
    monkeypatch.syspath_prepend(tmp_path)
    assert diagnostics.check_library("renamed_library") == "1.2"


def test_bridge_install_with_broken_helper_fails_and_writes_nothing(break_install, tmp_path):
    (settings_directory := tmp_path / "REAPER").mkdir()
    result = break_install("numpy")("bridge", "install", "reaper", "--folder", settings_directory)
    assert (result.returncode, result.stdout) == (1, "")
    assert "numpy is incompatible" in result.stderr and "To repair" in result.stderr
    assert not list(settings_directory.iterdir())


def test_check_playback_with_broken_portaudio_reports_no_device(broken_portaudio):
    assert diagnostics.check_playback().startswith("no output device")


def test_player_open_with_broken_portaudio_raises_unchoir_error(broken_portaudio):
    with pytest.raises(UnchoirError, match=r"no audio device.*Error initializing PortAudio"):
        Player().open()
