"""The diagnostics of `unchoir doctor`. Each check returns a message, or raises `UnchoirError`.

Any library may be broken, so none is imported until its check runs.
"""

import pkgutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Literal, NamedTuple

from unchoir.engine.errors import UnchoirError
from unchoir.engine.execution.worker import Worker
from unchoir.engine.filesystem import get_data_directory

LIBRARIES = ("numpy", "soundfile", "soxr", "av", "numba", "onnxruntime")
"""Libraries with native code, which can be installed and still fail to load."""

REINSTALL_ADVICE = (
    "in unchoir's source directory, run `uv tool install --reinstall --python 3.14 -c constraints.txt .`"
    ' (with your extras, as in ".[train]")'
)

_MIN_IMPROVEMENT_DB = 6.0
_MIN_NULL_DEPTH_DB = 100.0
_HELPER_TIMEOUT_SECONDS = 120


class Check(NamedTuple):
    name: str
    run: Callable[[], str]
    prerequisites: tuple[str, ...] = ()
    """Names of earlier checks. This check is skipped if one of them failed."""
    repair: str = REINSTALL_ADVICE


def run_checks(
    front_ends: Mapping[str, Sequence[str]],
) -> Iterator[tuple[Check, Literal["passed", "failed", "skipped"], str]]:
    """Yield each check with its status and message. `front_ends` maps check names to packages to import."""
    failures: list[str] = []
    # A separate process, since a library built for another processor crashes instead of raising.
    with Worker() as worker:
        for check in _list_checks(front_ends):
            if failed_prerequisites := [name for name in check.prerequisites if name in failures]:
                yield check, "skipped", f"not tried, as it needs {failed_prerequisites[0]}"
                continue
            try:
                yield check, "passed", worker.run_task(_run_check, check.run, print, threading.Event())
            except UnchoirError as error:
                failures.append(check.name)
                yield check, "failed", str(error)


def _list_checks(front_ends: Mapping[str, Sequence[str]]) -> Iterator[Check]:
    library_repair = REINSTALL_ADVICE
    if sys.platform == "win32":
        library_repair += "; if a DLL is missing, install Microsoft's Visual C++ Redistributable"
    for name in LIBRARIES:
        yield Check(name, partial(check_library, name), ("numpy",), library_repair)
    repair = "make it writable, or set UNCHOIR_HOME to a directory that is"
    yield Check("data directory", check_data_directory, repair=repair)
    for name, package_names in front_ends.items():
        yield Check(name, partial(check_packages, *package_names), LIBRARIES)
    yield Check("DAW helper", check_bridge_helper, LIBRARIES)
    yield Check("dasss", partial(check_separation, "dasss"), ("numpy", "soundfile", "numba"))
    yield Check("lead", partial(check_separation, "lead"), LIBRARIES)
    for name, path in _find_user_models().items():
        repair = f"delete {path}, then import or pull the model again"
        yield Check(f"model {name}", partial(check_model, name), ("numpy", "onnxruntime"), repair)
    log_path = get_data_directory() / "engine.log"
    repair = f"unset UNCHOIR_PORT, and let Python accept connections on 127.0.0.1; see {log_path}"
    yield Check("OSC", check_engine, ("data directory", "command line"), repair)
    yield Check("playback", check_playback, repair="reinstall PortAudio (Debian: libportaudio2)")


def _find_user_models() -> dict[str, Path]:
    try:
        from unchoir.engine.inference.registry import BUNDLED_MODEL_DIRECTORY, list_installed_models
    except ImportError:  # the "command line" check reports it
        return {}
    return {
        name: path for name, path in list_installed_models().items() if path.parent != BUNDLED_MODEL_DIRECTORY
    }


def _run_check(run_check: Callable[[], str], *_: object) -> str:
    return run_check()


def check_library(name: str) -> str:
    """Import the library `name`, and return its version."""
    # The distribution's name can differ from the module's, as with onnxruntime-gpu.
    return str(_import_module(name).__version__)


def check_packages(*package_names: str) -> str:
    """Import every module of `package_names`, including those that the commands import lazily."""
    for package_name in package_names:
        for module in pkgutil.iter_modules(_import_module(package_name).__path__, f"{package_name}."):
            if module.ispkg:
                check_packages(module.name)
            elif not module.name.endswith(".__main__"):
                _import_module(module.name)
    return "loads"


def check_bridge_helper() -> str:
    """Import the helper and the engine in a process with the interpreter flags that the DAW scripts use."""
    program = (
        f"from {__name__} import check_packages; check_packages('unchoir.daw_bridge', 'unchoir.engine.osc')"
    )
    try:
        process = subprocess.run(
            [sys.executable, "-E", "-P", "-X", "utf8", "-c", program],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_HELPER_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnchoirError(f"it does not start ({error})") from None
    if process.returncode:
        last_line = process.stderr.strip().rpartition("\n")[2] or f"exit status {process.returncode}"
        cause = last_line.removeprefix(f"{UnchoirError.__module__}.{UnchoirError.__name__}: ")
        raise UnchoirError(f"it does not start in {sys.executable}: {cause}")
    return "loads"


def check_data_directory() -> str:
    """Write a temporary file to the data directory, and return the directory's path."""
    try:
        get_data_directory().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=get_data_directory()).close()
    except OSError as error:
        raise UnchoirError(f"cannot write to {get_data_directory()}: {error.strerror}") from None
    return str(get_data_directory())


def check_separation(method: str) -> str:
    """Separate a synthetic mixture from a file to files with `method`, and score the stems."""
    from unchoir.engine.evaluation import examples
    from unchoir.engine.execution.runner import run_request

    example = examples.make_quartet_example() if method == "lead" else examples.make_band_example()
    with tempfile.TemporaryDirectory() as directory:
        request = example.save(Path(directory))
        result = run_request(request)
        score = min(example.score_stems(result).values())
        null_depth = examples.measure_null_depth(request.input, result)
    if null_depth < _MIN_NULL_DEPTH_DB:
        raise UnchoirError(f"it runs, but its stems add up to the input only to -{null_depth:.0f} dB")
    if score < _MIN_IMPROVEMENT_DB:
        raise UnchoirError(f"it runs, but improves a stem of the test mixture by only {score:.1f} dB")
    device = result.analysis.get("device", "CPU")
    return f"separates a test mixture on the {device}, each stem by {score:.0f} dB or more"


def check_model(name: str) -> str:
    """Open the model `name` in ONNX Runtime."""
    from unchoir.engine.inference.onnx_session import open_model
    from unchoir.engine.inference.registry import find_model

    return f"loads on the {open_model(find_model(name), thread_count=1).device}"


def check_engine() -> str:
    """Start the OSC engine, which the DAW scripts and the terminal UI use."""
    from unchoir.engine.osc.client import connect, find_engine

    if client := find_engine():
        with client:
            return f"an engine is running on port {client.port}"
    connect().quit()
    return "an engine starts and answers"


def check_playback() -> str:
    """Report a missing output device without failing, since separation does not need one."""
    try:
        import sounddevice

        return str(sounddevice.query_devices(kind="output")["name"])
    except OSError:
        return "PortAudio is missing; to listen in `unchoir tui`, install it (Debian: libportaudio2)"
    except Exception:  # PortAudioError, which cannot be named when the import itself raised it
        return "no output device; to listen in `unchoir tui`, choose one in the system's sound settings"


def _import_module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise UnchoirError(f"it does not load ({' '.join(str(cause).split())})") from None
