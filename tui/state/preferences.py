"""The preferences in `tui.json`: the theme and the recent sessions."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from unchoir.engine.filesystem import get_data_directory, write_atomically

_FILE_NAME, _FORMAT_VERSION = "tui.json", 1
_MAX_RECENT_SESSIONS = 12


@dataclass
class Preferences:
    """Preferences are not essential, so errors in reading or writing their file are ignored."""

    theme: str = "dark"
    recent_sessions: list[Path] = field(default_factory=list)
    """The most recent first."""

    @classmethod
    def read_file(cls) -> Self:
        """Return the stored preferences, or the defaults."""
        try:
            stored = json.loads((get_data_directory() / _FILE_NAME).read_bytes())
            return cls("light" if stored["theme"] == "light" else "dark", [*map(Path, stored["recent"])])
        except OSError, ValueError, LookupError, TypeError:
            return cls()

    def add_recent_session(self, path: Path) -> None:
        """Store `path` as the most recent session, keeping those that other processes stored."""
        if self.recent_sessions[:1] != [path]:
            paths = dict.fromkeys([path, *self.read_file().recent_sessions])
            self.recent_sessions = list(paths)[:_MAX_RECENT_SESSIONS]
            self._write_file()

    def toggle_theme(self) -> None:
        """Store the other theme."""
        self.theme = "light" if self.theme == "dark" else "dark"
        self.recent_sessions = self.read_file().recent_sessions
        self._write_file()

    def _write_file(self) -> None:
        stored = {
            "version": _FORMAT_VERSION,
            "theme": self.theme,
            "recent": [*map(str, self.recent_sessions)],
        }
        with suppress(OSError):
            get_data_directory().mkdir(parents=True, exist_ok=True)
            write_atomically(get_data_directory() / _FILE_NAME, json.dumps(stored, indent=2).encode())
