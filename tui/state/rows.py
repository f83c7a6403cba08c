"""The rows of a session: one for each input file."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.filesystem import normalize_path
from unchoir.engine.jobs.inputs import find_audio_files
from unchoir.engine.jobs.options import SerializedValue
from unchoir.engine.jobs.request import OPTIONS, Request
from unchoir.engine.jobs.session import Job as Entry

type Changes = dict[str, object]
"""New values by option key, or for `method`. None restores the built-in default."""

JOB_ID_PREFIX = "tui-"


@dataclass(frozen=True, eq=False)
class Row:
    """An edit creates a new row and entry, so an undo step is only a list of rows."""

    entry: Entry
    """Its table in the session file. The files of a directory share one."""
    input: Path
    key: int = field(default_factory=count().__next__)
    """Identifies the row across edits."""

    @cached_property
    def _request_or_error(self) -> Request | UsageError:
        try:
            return replace(self.entry.build_request(), input=self.input)
        except UsageError as error:
            return error

    @property
    def request(self) -> Request | None:
        """None if the options are invalid, which `error` explains."""
        return self._request_or_error if isinstance(self._request_or_error, Request) else None

    @property
    def error(self) -> str:
        return "" if self.request else str(self._request_or_error)

    @property
    def method(self) -> str:
        return self.entry.method

    @cached_property
    def options(self) -> dict[str, SerializedValue]:
        """The effective options that differ from the built-in defaults."""
        if self.request:
            return self.request.to_options()
        options = self.entry.options
        return {
            key: OPTIONS[key].serialize_value(value) for key, value in options.items() if value is not None
        }

    @cached_property
    def job_id(self) -> str:
        """A hash of the request, so that a job from an earlier run of the UI matches its row."""
        digest = hashlib.sha256(ascii((self.method, self.input, self.options)).encode()).hexdigest()
        return JOB_ID_PREFIX + digest[:20]

    def replace_entry(self, entry: Entry) -> Self:
        """Return a copy with `entry`, and without cached values."""
        return replace(self, entry=entry)


def build_rows(entries: Iterable[Entry]) -> list[Row]:
    """Return a row per file of `entries`. A directory without audio keeps a row, or saving would drop it."""
    rows = []
    for entry in entries:
        try:
            rows += [Row(entry, path) for path in find_audio_files(entry.input)]
        except UnchoirError:
            rows.append(Row(entry, entry.input))
    return rows


def find_inputs(paths: Iterable[Path]) -> tuple[list[Path], list[str]]:
    """Return the audio files in `paths`, and an error message for each path that has none."""
    files, errors = [], []
    for path in paths:
        try:
            if not os.path.lexists(path):
                raise UnchoirError(f"{path}: no such file or directory")
            files += find_audio_files(normalize_path(path))
        except UnchoirError as error:
            errors.append(str(error))
    return list(dict.fromkeys(files)), errors
