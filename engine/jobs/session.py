"""Session files: TOML files of jobs and shared defaults, which users and the terminal UI both edit."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.filesystem import normalize_path, write_atomically
from unchoir.engine.jobs.methods import DEFAULT_METHOD
from unchoir.engine.jobs.options import SerializedValue, normalize_key
from unchoir.engine.jobs.request import OPTIONS, Request
from unchoir.engine.jobs.session_document import (
    JOB_HEADER,
    edit_section,
    get_detached_comments,
    join_sections,
    split_sections,
)
from unchoir.engine.jobs.session_schema import (
    KEYS,
    VERSION,
    Settings,
    check_top_level,
    parse_defaults,
    parse_settings,
    parse_toml,
)

MAX_SESSION_BYTES = 16 << 20


class Job:
    """One [[job]] table of a session. Its identity is stable across edits."""

    def __init__(self, session: Session, text: str) -> None:
        self._session = session
        self._load_text(text)

    @property
    def input(self) -> Path:
        """The absolute path of a file or a directory."""
        path: Path = self._session.resolve_path(self._settings["input"])
        return path

    @property
    def method(self) -> str:
        return str(
            self._settings.get("method") or self._session.get_defaults().get("method") or DEFAULT_METHOD
        )

    @property
    def options(self) -> Settings:
        """The job's options without the defaults, and with unresolved paths."""
        return {key: value for key, value in self._settings.items() if key in OPTIONS}

    def build_request(self) -> Request:
        """Return the request, with defaults applied and absolute paths. Raise `UsageError` if incomplete."""
        method = self.method
        defaults = self._session.get_defaults(method)
        options = {key: value for key, value in defaults.items() if key in OPTIONS} | self.options
        for key, value in options.items():
            if value is not None and OPTIONS[key].is_path_value(value):
                options[key] = self._session.resolve_path(value)
        options["output"] = options.get("output") or self._session.resolve_path(OPTIONS["output"].default)
        return Request.from_options(method, self.input, options)

    def apply_changes(self, values: Mapping[str, object]) -> None:
        """Atomically set `values` (options, `method` or `input`), or raise `UsageError`.

        None deletes a key, and "" overrides a shared default. A new method deletes the options it rejects.
        """
        changes = self._session._serialize_settings(values)
        if method := changes.get("method"):
            changes = {key: None for key in self.options if method not in OPTIONS[key].methods} | changes
        self._load_text(edit_section(self.text, ("job",), changes))

    def _load_text(self, text: str) -> None:
        tables = parse_toml(text)
        if len(tables) > 1 or len(tables["job"]) > 1:
            raise UsageError("the table after it must begin with a plain [[job]] or [defaults]")
        settings = parse_settings(tables["job"][0])
        if settings.get("input") is None:
            raise UsageError("it has no input")
        self.text, self._settings = text, settings


class Session:
    """Relative paths, in the file and in arguments, are resolved against the file's directory."""

    def __init__(self, path: Path, content: bytes | None) -> None:
        """Parse `content`, the bytes of the file at `path`, or None if the file is new."""
        self.path = normalize_path(path)
        self.jobs: list[Job] = []
        self._stored_content = content
        self._preamble = ""
        text = f"version = {VERSION}" if content is None else content.decode(json.detect_encoding(content))
        self._newline = "\r\n" if "\r\n" in text else "\n"
        text = re.sub(r"\r\n?", "\n", text)
        check_top_level(parse_toml(text))
        preamble, sections = split_sections(text)
        self._load_preamble(preamble)
        for number, section in enumerate(sections, 1):
            try:
                self.jobs.append(Job(self, section))
            except UsageError as error:
                raise UsageError(f"job {number}: {error}") from None

    @classmethod
    def new(cls, path: Path) -> Session:
        """Return an empty session, which `save` writes to `path`."""
        return cls(path, None)

    @classmethod
    def open(cls, path: Path) -> Session:
        """Read the session at `path`, or raise `UsageError`."""
        try:
            with path.open("rb") as file:
                content = file.read(MAX_SESSION_BYTES + 1)
            if len(content) > MAX_SESSION_BYTES:
                raise UsageError(f"it is larger than a session's limit of {MAX_SESSION_BYTES >> 20} MB")
            return cls(path, content)
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}") from None
        except UnicodeError:
            raise UsageError(f"{path}: a session is a TOML file saved as UTF-8, and this is not") from None
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None

    def build_requests(self) -> list[Request]:
        """Return the request of every job, so that an invalid job is reported before any runs."""
        requests = []
        for number, job in enumerate(self.jobs, 1):
            try:
                requests.append(job.build_request())
            except UsageError as error:
                raise UsageError(f"{self.path}: job {number}: {error}") from None
        return requests

    def get_defaults(self, method: str | None = None) -> Settings:
        """Return the shared defaults, or those that apply to `method`, including its own table."""
        if method is None:
            return self._defaults[""]
        defaults = {key: value for key, value in self._defaults[""].items() if method in KEYS[key].methods}
        return defaults | self._defaults.get(method, {})

    def set_default(self, key: str, value: object, method: str | None = None) -> None:
        """Set `key` to `value` in the shared defaults, or in those of `method`."""
        table = ("defaults", method) if method else ("defaults",)
        self._load_preamble(edit_section(self._preamble, table, self._serialize_settings({key: value})))

    def add_job(
        self, input: Path | str, method: str | None = None, options: Mapping[str, object] = {}
    ) -> Job:
        """Append and return a job for `input`, with `method` and `options`."""
        changes = self._serialize_settings({"input": input, "method": method, **options})
        self.jobs.append(Job(self, edit_section(JOB_HEADER, ("job",), changes)))
        return self.jobs[-1]

    def remove_job(self, index: int) -> None:
        """Delete the job at `index`, but keep the detached comments that follow it."""
        comments = get_detached_comments(self.jobs.pop(index).text)
        if index > 0:
            self.jobs[index - 1].text = join_sections(self.jobs[index - 1].text, [comments])
        else:
            self._preamble = join_sections(self._preamble, [comments])

    def save(self) -> None:
        """Write the file atomically. Raise `UnchoirError` if another program has modified it."""
        text = join_sections(self._preamble, [job.text for job in self.jobs])
        content = text.replace("\n", self._newline).encode()
        if len(content) > MAX_SESSION_BYTES:  # it could not be opened again
            raise UnchoirError(
                f"{self.path}: cannot save: it would exceed the limit of {MAX_SESSION_BYTES >> 20} MB"
            )
        try:
            if self.path.exists() and self.path.read_bytes() != self._stored_content:
                cause = (
                    "has changed on disk; open it again"
                    if self._stored_content is not None
                    else "already exists"
                )
                raise UnchoirError(f"{self.path} {cause}, or save under another name")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, content)
        except OSError as error:
            raise UnchoirError(f"{self.path}: cannot save: {error.strerror}") from None
        self._stored_content = content

    def save_as(self, path: Path) -> None:
        """Save to `path` and continue there. Paths are rewritten to refer to the same files."""
        copy = Session.new(path)
        copy._newline, preamble = self._newline, self._preamble
        for method, settings in self._defaults.items():
            if changes := copy._serialize_settings(self._resolve_path_settings(settings)):
                preamble = edit_section(preamble, ("defaults", method) if method else ("defaults",), changes)
        copy._load_preamble(preamble)
        for job in self.jobs:
            changes = copy._serialize_settings(self._resolve_path_settings(job._settings))
            copy.jobs.append(Job(copy, edit_section(job.text, ("job",), changes)))
        copy.save()
        self.path, self._stored_content = copy.path, copy._stored_content
        self._load_preamble(preamble)
        for job, copied_job in zip(self.jobs, copy.jobs, strict=True):
            job._load_text(copied_job.text)

    def resolve_path(self, raw_path: Path | str) -> Path:
        """Return the absolute path for `raw_path` from the file. Windows separators work everywhere."""
        path = self.path.parent / raw_path
        if "\\" in str(raw_path) and not os.path.lexists(path):
            path = self.path.parent / str(raw_path).replace("\\", "/")
        return normalize_path(path)

    def _serialize_settings(self, values: Mapping[str, object]) -> dict[str, SerializedValue | None]:
        """Validate `values`, and return them in TOML types, with paths relative to the file."""
        changes: dict[str, SerializedValue | None] = {}
        blank_keys = {normalize_key(key) for key, value in values.items() if value == ""}
        for key, value in parse_settings(values).items():
            if value is not None and KEYS[key].is_path_value(value):
                value = self._make_relative(self.resolve_path(value)).as_posix()
            changes[key] = (
                "" if key in blank_keys else None if value is None else KEYS[key].serialize_value(value)
            )
            if re.search("[\ud800-\udfff]", str(value)):
                raise UsageError(f"{key}: a session cannot store {value!a}, which is not valid Unicode")
        return changes

    def _make_relative(self, path: Path) -> Path:
        """Keep `path` absolute if it shares only the root with the session: the two do not move together."""
        # Where the session's directory is reached through a symbolic link, `..` starts at its target.
        for directory in (self.path.parent, Path(os.path.realpath(self.path.parent))):
            with suppress(ValueError):  # another drive
                relative_path = Path(os.path.relpath(path, directory))
                is_same_file = normalize_path(self.path.parent / relative_path) == path
                if is_same_file and len(Path(os.path.commonpath([path, directory])).parts) > 1:
                    return relative_path
        return path

    def _resolve_path_settings(self, settings: Settings) -> Settings:
        return {
            key: self.resolve_path(value)
            for key, value in settings.items()
            if value is not None and KEYS[key].is_path_value(value)
        }

    def _load_preamble(self, preamble: str) -> None:
        tables = parse_toml(preamble)
        if "job" in tables:
            raise UsageError("begin each job with a line [[job]]")
        try:
            self._defaults = parse_defaults(tables.get("defaults", {}))
        except UsageError as error:
            raise UsageError(f"[defaults]: {error}") from None
        self._preamble = preamble
