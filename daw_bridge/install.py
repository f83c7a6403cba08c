"""Installs the stub scripts into a DAW's configuration directory, with a record of the engine's paths."""

import ctypes
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from string import Template

from unchoir.daw_bridge.ipc import get_jobs_directory
from unchoir.daw_bridge.lua_serializer import serialize_to_lua
from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import get_data_directory

_PACKAGE_DIRECTORY = Path(__file__).absolute().parent
_ENGINE_RECORD_NAME = "unchoir-engine.lua"
_MIN_ARDOUR_VERSION = 7
_MAX_WINDOWS_PATH_LENGTH = 32768
_FLATPAK_CONFIG_DIRECTORY = ".var/app/org.ardour.Ardour/config"
_ARDOUR_ACTIONS = {
    "unchoir.lua": {
        "name": "separate the selection",
        "description": "Turns the selected regions, or the range on tracks and buses, into stem tracks.",
        "entry_point": "ardour/main",
    },
    "unchoir_correct.lua": {
        "name": "correct the selection",
        "description": "Makes the lead stem follow another voice in the selected range.",
        "entry_point": "ardour/correct",
    },
}
"""The values for scripts/ardour/action_template.lua, by the name of the installed file."""


@dataclass(frozen=True)
class Daw:
    key: str
    title: str
    scripts_directory: str
    """Where the DAW looks for scripts, relative to its configuration directory."""
    manual_step: str
    """The manual step that completes the installation. `{scripts}` stands for the scripts' directory."""


DAWS = {
    "reaper": Daw(
        "reaper",
        "REAPER",
        "Scripts/unchoir",
        "In REAPER, choose Actions > Show action list > New action > Load ReaScript, and pick the three "
        "scripts in {scripts}.",
    ),
    "ardour": Daw(
        "ardour",
        "Ardour",
        "scripts",
        "Restart Ardour, choose Edit > Lua Scripts > Script Manager, and set two free actions to "
        '"unchoir: separate the selection" and "unchoir: correct the selection".',
    ),
}


def find_config_directories(daw: Daw) -> list[Path]:
    """Return the existing configuration directories of `daw`. Ardour has one for each major version."""
    if sys.platform == "win32":
        parent = Path(os.environ.get("APPDATA" if daw.key == "reaper" else "LOCALAPPDATA", Path.home()))
    elif sys.platform == "darwin":
        parent = Path.home() / "Library" / ("Application Support" if daw.key == "reaper" else "Preferences")
    else:
        parent = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    candidates = {*parent.glob("*"), *(Path.home() / _FLATPAK_CONFIG_DIRECTORY).glob("*")}
    return sorted(path for path in candidates if _is_config_directory_name(daw, path.name) and path.is_dir())


def install_bridge(daw: Daw, config_directory: Path | None = None) -> list[Path]:
    """Install the scripts of `daw` in `config_directory`, or by default in every usable one that is found.

    Returns the directories that now hold the scripts.
    """
    if config_directory and not config_directory.is_dir():
        raise UnchoirError(f"{config_directory} is not a directory")
    directories = [config_directory] if config_directory else find_config_directories(daw)
    if not directories:
        raise UnchoirError(
            f"{daw.title}'s configuration directory was not found. Start {daw.title} once, "
            "or specify the directory with --folder"
        )
    # Lua cannot create directories, and may have to write a cancellation there before the helper has started.
    get_jobs_directory().mkdir(parents=True, exist_ok=True)
    errors = {directory: _find_path_error(daw, directory) for directory in directories}
    usable_directories = [directory for directory in directories if not errors[directory]]
    if not usable_directories:
        raise UnchoirError(errors[directories[0]])
    for directory in usable_directories:
        for path, content in _build_files(daw, directory).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return [directory / daw.scripts_directory for directory in usable_directories]


def uninstall_bridge(daw: Daw, config_directory: Path | None = None) -> list[Path]:
    """Delete the scripts of `daw` from `config_directory`, or by default from every one that is found.

    Returns the paths of the deleted files.
    """
    installed_paths = [
        path
        for directory in ([config_directory] if config_directory else find_config_directories(daw))
        for path in _build_files(daw, directory)
        if path.exists()
    ]
    for path in installed_paths:
        path.unlink()
        if path.parent.name == "unchoir" and not any(path.parent.iterdir()):
            path.parent.rmdir()
    return installed_paths


def check_bridges() -> list[tuple[bool, str]]:
    """Return (passed, message) for each DAW configuration directory that is found, for `unchoir doctor`."""
    return [
        _check_installation(daw, directory)
        for daw in DAWS.values()
        for directory in find_config_directories(daw)
    ]


def _check_installation(daw: Daw, config_directory: Path) -> tuple[bool, str]:
    expected_files = _build_files(daw, config_directory)
    is_installed = any(path.exists() for path in expected_files)
    command = f"`unchoir bridge install {daw.key}`"
    if error := _find_path_error(daw, config_directory):
        return not is_installed, f"{daw.title} ({config_directory}): {error}"
    if not is_installed:
        return True, f"{daw.title} ({config_directory}) has no bridge; {command} adds it"
    for path, expected_content in expected_files.items():
        if not path.exists():
            return False, f"{path} is missing; run {command}"
        if path.read_bytes() != expected_content:
            is_record = path.name == _ENGINE_RECORD_NAME
            error = "points to another engine or data directory" if is_record else "is out of date"
            return False, f"{path} {error}; run {command}"
    return True, f"{daw.title} ({config_directory}) has the bridge"


def _is_config_directory_name(daw: Daw, name: str) -> bool:
    if daw.key == "reaper":
        return name == "REAPER"
    version_match = re.fullmatch(r"[Aa]rdour(\d+)", name)
    return version_match is not None and int(version_match[1]) >= _MIN_ARDOUR_VERSION


def _build_files(daw: Daw, config_directory: Path) -> dict[Path, bytes]:
    """Return the content of each file to install for `daw`, by its path under `config_directory`."""
    record = serialize_to_lua({"version": 1, **_get_engine_paths(daw)})
    return {config_directory / _ENGINE_RECORD_NAME: f"return {record}\n".encode()} | {
        config_directory / daw.scripts_directory / name: source.encode()
        for name, source in _build_scripts(daw).items()
    }


def _build_scripts(daw: Daw) -> dict[str, str]:
    """Return the source of each script of `daw`, by its file name."""
    script_paths = sorted((_PACKAGE_DIRECTORY / "scripts" / daw.key).glob("*.lua"))
    scripts = {path.name: path.read_text("utf-8") for path in script_paths}
    if template := scripts.pop("action_template.lua", None):
        scripts |= {name: Template(template).substitute(values) for name, values in _ARDOUR_ACTIONS.items()}
    return scripts


def _get_engine_paths(daw: Daw) -> dict[str, Path]:
    """Return the paths that the scripts of `daw` use, by their key in the engine record."""
    paths = {
        "python": _get_python_path(),
        "library": _PACKAGE_DIRECTORY / "lua",
        "home": get_data_directory(),
    }
    if sys.platform == "win32" and daw.key == "ardour":
        # Ardour's Lua passes paths to both UTF-8 and ANSI functions, so only ASCII is valid for all of them.
        return {key: path if str(path).isascii() else _get_short_path(path) for key, path in paths.items()}
    return paths


def _get_short_path(path: Path) -> Path:
    """Return the Windows 8.3 form of `path`, or `path` itself if it has none."""
    buffer = ctypes.create_unicode_buffer(_MAX_WINDOWS_PATH_LENGTH)
    if sys.platform == "win32" and ctypes.windll.kernel32.GetShortPathNameW(str(path), buffer, len(buffer)):
        return Path(buffer.value)
    return path


def _find_path_error(daw: Daw, config_directory: Path) -> str | None:
    """Return why the `daw` that uses `config_directory` cannot open the engine's paths, or None if it can."""
    is_flatpak = config_directory.absolute().is_relative_to(Path.home() / _FLATPAK_CONFIG_DIRECTORY)
    for path in _get_engine_paths(daw).values():
        if daw.key == "reaper" and '"' in str(path):
            return f"REAPER cannot pass a path that contains a double quote: {path}"
        if daw.key == "ardour" and sys.platform == "win32" and not str(path).isascii():
            return (
                f"Ardour's scripts cannot open {path}: it has non-ASCII characters and no short (8.3) name. "
                "Install unchoir in a directory with an ASCII path, and set UNCHOIR_HOME to one"
            )
        if is_flatpak and not path.resolve().is_relative_to(Path.home().resolve()):
            return (
                f"Flatpak Ardour cannot open {path.resolve()}, which is outside your home directory. "
                "Keep Python, unchoir and UNCHOIR_HOME under it, for example with a Python managed by uv"
            )
    return None


def _get_python_path() -> Path:
    # python.exe would open a console window on every run.
    return Path(sys.executable).with_name("pythonw.exe") if sys.platform == "win32" else Path(sys.executable)
