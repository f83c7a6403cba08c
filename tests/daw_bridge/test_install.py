import ctypes
import sys
from types import SimpleNamespace

import pytest

from unchoir.daw_bridge import install as installer
from unchoir.daw_bridge.install import DAWS, check_bridges, find_config_directories
from unchoir.engine import __version__
from unchoir.engine.errors import UnchoirError

FLATPAK_DIRECTORY = ".var/app/org.ardour.Ardour/config/ardour8"


@pytest.fixture
def config_root(tmp_path, monkeypatch, home):
    directory = tmp_path / "config"
    for name in ("ardour6", "ardour8", "ardour9", "ardour8.bak", "REAPER"):
        (directory / name).mkdir(parents=True)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(directory))
    monkeypatch.setenv("HOME", str(tmp_path))
    return directory


def list_lua_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*.lua"))


def get_failed_checks():
    return [line for ok, line in check_bridges() if not ok]


def test_uninstall_after_install_removes_only_bridge_files(config_root, unchoir):
    (config_root / "ardour8" / "scripts").mkdir()
    (config_root / "ardour8" / "scripts" / "mine.lua").touch()

    assert "Script Manager" in unchoir("bridge", "install", "Ardour").stdout
    assert "Load ReaScript" in unchoir("bridge", "install", "reaper").stdout

    assert list_lua_files(config_root / "ardour9") == [
        "scripts/unchoir.lua",
        "scripts/unchoir_correct.lua",
        "scripts/unchoir_gate.lua",
        "unchoir-engine.lua",
    ]
    assert list_lua_files(config_root / "ardour6") == list_lua_files(config_root / "ardour8.bak") == []
    assert [line.endswith("has the bridge") for _, line in check_bridges()] == [True] * 3
    for daw in DAWS:
        assert unchoir("bridge", "uninstall", daw).returncode == 0
    assert list_lua_files(config_root) == ["ardour8/scripts/mine.lua"]
    assert not (config_root / "REAPER" / "Scripts" / "unchoir").exists()
    assert get_failed_checks() == []


def test_check_bridges_without_correction_action_requests_install(config_root):
    installer.install_bridge(DAWS["ardour"])
    script = config_root / "ardour9" / "scripts" / "unchoir_correct.lua"
    assert 'name = "unchoir: correct the selection"' in script.read_text()
    script.unlink()
    assert get_failed_checks() == [f"{script} is missing; run `unchoir bridge install ardour`"]


def test_check_bridges_with_missing_script_or_moved_engine_names_cause(config_root, unchoir, monkeypatch):
    unchoir("bridge", "install", "reaper")
    script = config_root / "REAPER" / "Scripts" / "unchoir" / "unchoir_separate.lua"
    script.unlink()
    assert get_failed_checks() == [f"{script} is missing; run `unchoir bridge install reaper`"]
    doctor = unchoir("doctor")
    assert doctor.returncode == 1
    assert get_failed_checks()[0] in doctor.stdout
    monkeypatch.setattr(sys, "executable", "/elsewhere/python")
    assert "another engine" in get_failed_checks()[0]


def test_install_for_reaper_writes_reapack_headers_with_current_version(config_root, unchoir):
    unchoir("bridge", "install", "reaper")
    headers = [path.read_text().splitlines()[:3] for path in config_root.glob("REAPER/Scripts/unchoir/*.lua")]
    assert [(description.startswith("-- @description "), version) for description, _, version in headers] == [
        (True, f"-- @version {__version__}")
    ] * 3


def test_install_with_undetected_daw_accepts_explicit_directory(tmp_path, unchoir, monkeypatch, home):
    for variable in ("XDG_CONFIG_HOME", "APPDATA", "HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    result = unchoir("bridge", "install", "reaper")
    assert result.returncode == 1
    assert "--folder" in result.stderr
    assert unchoir("bridge", "install", "reaper", "--folder", tmp_path).returncode == 0
    assert (tmp_path / "unchoir-engine.lua").exists()


@pytest.mark.parametrize(
    ("platform", "daw", "directory"),
    [
        ("win32", "reaper", "Roaming/REAPER"),
        ("win32", "ardour", "Local/Ardour8"),
        ("darwin", "reaper", "Library/Application Support/REAPER"),
        ("darwin", "ardour", "Library/Preferences/Ardour9"),
        ("linux", "ardour", ".config/ardour7"),
        ("linux", "ardour", FLATPAK_DIRECTORY),
    ],
)
def test_find_config_directories_on_each_platform_returns_standard_path(
    tmp_path, monkeypatch, platform, daw, directory
):
    (tmp_path / directory).mkdir(parents=True)
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    for variable, value in {"HOME": "", "APPDATA": "Roaming", "LOCALAPPDATA": "Local"}.items():
        monkeypatch.setenv(variable, str(tmp_path / value))
    assert find_config_directories(DAWS[daw]) == [tmp_path / directory]


def test_install_for_flatpak_requires_engine_under_home_directory(config_root, tmp_path, monkeypatch):
    flatpak_directory, python = tmp_path / FLATPAK_DIRECTORY, tmp_path / "python"
    flatpak_directory.mkdir(parents=True)
    (tmp_path / "package").mkdir()
    python.symlink_to(sys.executable)  # as in a virtual environment of the system's Python
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(installer, "_PACKAGE_DIRECTORY", tmp_path / "package")
    monkeypatch.setenv("UNCHOIR_HOME", str(tmp_path / "data"))

    with pytest.raises(UnchoirError, match="outside your home directory"):
        installer.install_bridge(DAWS["ardour"], flatpak_directory)
    assert installer.install_bridge(DAWS["ardour"]) == [
        config_root / f"ardour{version}" / "scripts" for version in (8, 9)
    ]
    assert sum("outside your home directory" in line for _, line in check_bridges()) == 1

    python.unlink()
    python.touch()
    assert flatpak_directory / "scripts" in installer.install_bridge(DAWS["ardour"])


@pytest.mark.parametrize("short_name", ["JOS~1", "José"])
def test_install_on_windows_records_ascii_path_or_refuses(tmp_path, monkeypatch, short_name):
    def get_short_path_name(path, buffer, size):
        buffer.value = path.replace("José", short_name)
        return len(buffer.value)

    kernel32 = SimpleNamespace(GetShortPathNameW=get_short_path_name)
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel32), raising=False)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setenv("UNCHOIR_HOME", str(tmp_path / "José"))
    if short_name.isascii():
        installer.install_bridge(DAWS["ardour"], tmp_path)
        assert f'["home"]="{tmp_path / short_name}"' in (tmp_path / "unchoir-engine.lua").read_text()
    else:
        with pytest.raises(UnchoirError, match=r"José.*non-ASCII"):
            installer.install_bridge(DAWS["ardour"], tmp_path)
