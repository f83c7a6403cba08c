"""File-based communication between the helper process and a DAW script (lua/common/ipc.lua).

Stock Lua has no sockets, so the two share a job directory. The helper writes `status.lua`. The script writes
`job.json`, and finally creates an empty `DIRECTORY.keep` or `DIRECTORY.drop` to keep or discard the output.
"""

import json
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from unchoir.daw_bridge.lua_serializer import serialize_to_lua
from unchoir.engine.errors import Cancelled
from unchoir.engine.filesystem import get_data_directory

POLL_INTERVAL_SECONDS = 0.02
HEARTBEAT_INTERVAL_SECONDS = 0.5
SCRIPT_TIMEOUT_SECONDS = 3600
"""How long the helper waits for the script, whose dialog may be open, before assuming that the DAW exited."""
MAX_JOB_DIRECTORY_AGE_SECONDS = 24 * 3600


def get_jobs_directory() -> Path:
    """Return the parent of all job directories."""
    return get_data_directory() / "bridge" / "jobs"


class ScriptConnection:
    """The helper's end of the job directory `directory`. As a context manager, creates and deletes it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._job_path = directory / "job.json"
        self._keep_path = directory.with_suffix(".keep")
        self._drop_path = directory.with_suffix(".drop")
        self._status: dict[str, object] = {}
        self._status_changed = threading.Event()
        self._is_open = True
        self._writer_thread = threading.Thread(target=self._write_status_until_closed, daemon=True)

    def __enter__(self) -> Self:
        self.directory.mkdir(parents=True)
        self._writer_thread.start()
        _remove_stale_entries(self.directory.parent)
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._is_open = False
        self._status_changed.set()
        self._writer_thread.join()
        shutil.rmtree(self.directory, ignore_errors=True)
        self._keep_path.unlink(missing_ok=True)
        self._drop_path.unlink(missing_ok=True)

    def update_status(self, **fields: object) -> None:
        """Merge `fields` into the status that the script polls."""
        self._status = self._status | fields
        self._status_changed.set()

    def raise_if_cancelled(self) -> None:
        """Raise `Cancelled` if the script has discarded the job."""
        if self._drop_path.exists():
            raise Cancelled

    def wait_for_job(self) -> dict[str, Any]:
        """Return the contents of job.json. Raise `Cancelled` if the script cancels or times out."""
        if self._wait_for_file(self._job_path, self._drop_path) != self._job_path:
            raise Cancelled
        return dict(json.loads(self._job_path.read_text("utf-8", "replace")))

    def wait_for_keep_decision(self) -> bool:
        """Return whether to keep the output. True on a timeout, since the project may use the stems."""
        return self._wait_for_file(self._keep_path, self._drop_path) != self._drop_path

    def _wait_for_file(self, *paths: Path) -> Path | None:
        for _ in range(round(SCRIPT_TIMEOUT_SECONDS / POLL_INTERVAL_SECONDS)):
            for path in paths:
                if path.exists():
                    return path
            time.sleep(POLL_INTERVAL_SECONDS)
        return None

    def _write_status_until_closed(self) -> None:
        """Include a heartbeat counter, because neither DAW can check that a launched process is running."""
        temporary_path, heartbeat = self.directory / "status.tmp", 0
        while self._is_open:
            self._status_changed.clear()
            heartbeat += 1
            with suppress(OSError):  # Windows cannot replace the file while the script reads it
                status = self._status | {"heartbeat": heartbeat}
                temporary_path.write_text("return " + serialize_to_lua(status))
                temporary_path.replace(self.directory / "status.lua")
            self._status_changed.wait(HEARTBEAT_INTERVAL_SECONDS)


def _remove_stale_entries(jobs_directory: Path) -> None:
    for path in jobs_directory.iterdir():
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > MAX_JOB_DIRECTORY_AGE_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
