"""Registering, finding and starting the current user's engines.

Each running engine creates an empty file `engines/PORT-PID` in the data directory. A killed engine leaves a
stale file, so clients verify it with a status request. An engine that a client started also stores its token
in `tokens/PORT-PID`, which only the user can read.
"""

import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import get_data_directory

STARTUP_TIMEOUT_SECONDS = 60


class EngineRegistration(NamedTuple):
    port: int
    pid: int

    @property
    def path(self) -> Path:
        return _get_registry_directory() / f"{self.port}-{self.pid}"

    @property
    def token_path(self) -> Path:
        return get_data_directory() / "tokens" / self.path.name

    def remove(self) -> None:
        """Delete the registration file and the token file, if they exist."""
        for path in (self.path, self.token_path):
            with suppress(OSError):
                path.unlink()


def list_registrations() -> list[EngineRegistration]:
    """Return the registrations in the data directory, including stale ones."""
    matches = (
        re.fullmatch(r"([0-9]+)-([0-9]+)", path.name)
        for path in sorted(_get_registry_directory().glob("*-*"))
    )
    return [EngineRegistration(int(match[1]), int(match[2])) for match in matches if match]


def read_token(port: int) -> str:
    """Return the token of this user's engine on `port`, or an empty string if none is stored."""
    for registration in list_registrations():
        if registration.port == port:
            with suppress(OSError):
                return registration.token_path.read_text(encoding="ascii", errors="replace")
    return ""


def remove_stale_registrations(port: int) -> None:
    """Delete the files of terminated engines on `port`, which the caller has bound."""
    for registration in list_registrations():
        if registration.port == port:
            registration.remove()


@contextmanager
def register_engine(port: int, token: str) -> Iterator[None]:
    """Register this process as the engine on `port`, and store `token` unless it is empty."""
    registration = EngineRegistration(port, os.getpid())
    try:
        with _translate_os_errors():
            _get_registry_directory().mkdir(parents=True, exist_ok=True)
            if token:
                _write_token(registration.token_path, token)
            registration.path.touch()
        yield
    finally:
        registration.remove()


def _write_token(path: Path, token: str) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)  # on Windows, this mode sets an ACL that files inherit
    path.unlink(missing_ok=True)
    path.touch(mode=0o600, exist_ok=False)
    if os.name != "nt" and path.stat().st_mode & 0o077:
        raise UnchoirError(
            f"other accounts could read the token in {path.parent}; "
            "set UNCHOIR_HOME to a directory on a file system with permissions"
        )
    path.write_text(token, encoding="ascii")


@contextmanager
def acquire_start_lock() -> Iterator[None]:
    """Hold the lock that prevents concurrent clients from each starting an engine."""
    from filelock import FileLock  # slow to import, and rarely needed

    with _translate_os_errors():
        _get_registry_directory().mkdir(parents=True, exist_ok=True)
        with FileLock(
            _get_registry_directory() / "start.lock", timeout=2 * STARTUP_TIMEOUT_SECONDS, poll_interval=0.02
        ):
            yield


@contextmanager
def start_engine(idle_seconds: float) -> Iterator[EngineRegistration]:
    """Start a detached engine with an idle timeout of `idle_seconds`, and yield its registration.

    If the block raises, the engine is killed. Otherwise each retry would leave an unusable engine running.
    """
    log_path = get_data_directory() / "engine.log"
    existing_registrations = set(list_registrations())
    with log_path.open("wb") as log_file:
        process = subprocess.Popen(
            # -P prevents imports from the working directory.
            [sys.executable, "-P", "-m", "unchoir.engine.osc", str(idle_seconds)],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            cwd=Path.home() if Path.home().is_dir() else get_data_directory(),
            env={**os.environ, "UNCHOIR_HOME": str(get_data_directory())},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    threading.Thread(target=process.wait, daemon=True).start()  # reaps the process when it exits
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    with ExitStack() as on_failure:
        on_failure.callback(process.wait)
        on_failure.callback(process.kill)
        while not (new_registrations := set(list_registrations()) - existing_registrations):
            if process.returncode is not None or time.monotonic() > deadline:
                log_lines = log_path.read_text(errors="replace").strip().splitlines() or ["its log is empty"]
                raise UnchoirError(f"the engine did not start: {log_lines[-1]} (see {log_path})")
            time.sleep(0.01)
        registration = min(new_registrations)
        on_failure.callback(registration.remove)
        yield registration
        on_failure.pop_all()


def _get_registry_directory() -> Path:
    return get_data_directory() / "engines"


@contextmanager
def _translate_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnchoirError(f"cannot use {get_data_directory()}: {error.strerror or error}") from None
