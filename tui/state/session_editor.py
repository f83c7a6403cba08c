"""The open session: its rows, edits to them, undo and autosave."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.filesystem import generate_numbered_names, get_data_directory
from unchoir.engine.jobs.session import Job as Entry
from unchoir.engine.jobs.session import Session
from unchoir.tui.state.background import iterate_cooperatively, run_in_thread
from unchoir.tui.state.rows import Changes, Row, build_rows, find_inputs
from unchoir.tui.state.ui_protocol import UserInterface

MAX_ROWS = 20_000
_MAX_UNDO_STEPS = 200
_UNDO_MERGE_SECONDS = 1.0
"""Edits of one undo group that are at most this far apart are undone together."""
_AUTOSAVE_INTERVAL_SECONDS = 0.25
_UNTITLED_DIRECTORY = "sessions"


def create_untitled_session() -> Session:
    """Return a new session in the data directory, whose output is `stems` in the working directory."""
    names = generate_numbered_names(time.strftime("%Y-%m-%d %H.%M.%S"))
    paths = (get_data_directory() / _UNTITLED_DIRECTORY / f"{name}.toml" for name in names)
    session = Session.new(next(path for path in paths if not path.exists()))
    session.set_default("output", Path("stems").absolute())
    return session


def is_untitled(path: Path) -> bool:
    """Whether `path` is the file of a session that the user has not named."""
    return path.parent == get_data_directory() / _UNTITLED_DIRECTORY


class SessionEditor:
    def __init__(self, session: Session, ui: UserInterface) -> None:
        self.session = session
        self.rows = build_rows(session.jobs)
        self.save_error = ""
        self._ui = ui
        self._undo_stack: deque[list[Row]] = deque(maxlen=_MAX_UNDO_STEPS)
        self._undo_group, self._undo_deadline = "", 0.0
        self._edit_count = self._saved_edit_count = 0
        self._file_signature = _read_signature(session.path)
        self._file_lock, self._bulk_edit_lock = asyncio.Lock(), asyncio.Lock()

    @property
    def is_saved(self) -> bool:
        return self._edit_count == self._saved_edit_count

    @property
    def is_on_disk(self) -> bool:
        return self._file_signature is not None

    async def add_inputs(self, paths: Sequence[Path]) -> None:
        """Append a row for each audio file in `paths`, then raise `UnchoirError` if any path failed."""
        async with self._bulk_edit_lock:
            files, errors = await run_in_thread(find_inputs, paths)
            if len(self.rows) + len(files) > MAX_ROWS:
                raise UnchoirError(f"{len(files):,} more files would exceed the limit of {MAX_ROWS:,} rows")
            if files:
                self._push_undo_step()
            async for path in iterate_cooperatively(files):
                try:
                    self.rows.append(Row(self.session.add_job(path), path))
                except UsageError as error:
                    errors.append(str(error))
                self._mark_modified()
        if errors:
            raise UnchoirError(errors[0] + (f" (and {len(errors) - 1} more)" if errors[1:] else ""))

    def edit_rows(
        self, keys: Sequence[int], changes: Changes | Callable[[Row], Changes], undo_group: str = ""
    ) -> None:
        """Apply `changes` to the rows `keys`: the first now (or raise `UsageError`), the rest in a task.

        A callable `changes` returns the changes for each row.
        """
        get_changes = changes if callable(changes) else lambda _: changes
        indices = self._index_rows()
        if not (keys := [key for key in keys if key in indices]):
            raise UsageError("the row is no longer in the session")
        index = indices[keys[0]]
        row = self.rows[index]
        first_changes = get_changes(row)
        edited = self._apply_changes(row, first_changes)
        if edited.error and not row.error and "method" not in first_changes:
            raise UsageError(edited.error)
        self._push_undo_step(undo_group and f"{undo_group} {row.key}")
        self._split_directory_entries(indices[key] for key in keys)
        self.rows[index] = (
            edited if self.rows[index] is row else self._apply_changes(self.rows[index], first_changes)
        )
        self._mark_modified()
        if keys[1:]:
            self._ui.start_task(self._edit_remaining_rows, keys[1:], get_changes)

    def remove_rows(self, keys: Collection[int]) -> None:
        """Remove the rows `keys`, and their entries in the session."""
        indices = [index for index, row in enumerate(self.rows) if row.key in keys]
        self._push_undo_step()
        self._split_directory_entries(indices)
        self.session.jobs = self._list_entries()
        removed_entries = {self.rows[index].entry for index in indices}
        for index in reversed(range(len(self.session.jobs))):
            if self.session.jobs[index] in removed_entries:
                self.session.remove_job(index)
        self.rows = [row for row in self.rows if row.key not in keys]
        self._mark_modified()

    def move_rows(self, keys: Collection[int], step: int) -> None:
        """Move the rows `keys` up (`step` -1) or down (1). None moves if one is already at that end."""
        indices = [index for index, row in enumerate(self.rows) if row.key in keys][::-step]
        if not indices or not 0 <= indices[0] + step < len(self.rows):
            return
        self._push_undo_step("move")
        self._split_directory_entries([*indices, *(index + step for index in indices)])
        for index in indices:
            self.rows[index], self.rows[index + step] = self.rows[index + step], self.rows[index]
        self._mark_modified()

    def undo_edit(self) -> None:
        """Restore the rows from before the last edit."""
        if self._bulk_edit_lock.locked() or not self._undo_stack:
            raise UnchoirError(
                "the last edit is still in progress" if self._undo_stack else "nothing to undo"
            )
        self.rows, self._undo_group = self._undo_stack.pop(), ""
        self._mark_modified()

    def discard_edit(self, row: Row, get_changes: Callable[[Row], Changes]) -> None:
        """Undo the edit that produced `row`.

        If other edits followed it, apply `get_changes` to each version of the row, also in the undo steps.
        """
        is_last_edit = row in self.rows and self._undo_stack and row not in self._undo_stack[-1]
        if is_last_edit and not self._bulk_edit_lock.locked():
            self.undo_edit()
            return
        for rows in (self.rows, *self._undo_stack):
            for index, version in enumerate(rows):
                if version.key == row.key and (changes := get_changes(version)):
                    rows[index] = self._apply_changes(version, changes)
        self._mark_modified()

    async def sync_file(self) -> None:
        """Save edits, and reload the file when another program changes it, until cancelled."""
        while True:
            await asyncio.sleep(_AUTOSAVE_INTERVAL_SECONDS)
            await (self._reload_if_changed() if self.is_saved else self._save_edits())

    async def flush_edits(self) -> bool:
        """Wait for edits in progress and save them. Returns whether every edit is saved."""
        async with self._bulk_edit_lock:
            await self._save_edits()
        return self.is_saved

    async def save_as(self, path: Path) -> None:
        """Save the session at `path`, and delete its previous file if it was untitled."""
        async with self._bulk_edit_lock, self._file_lock:
            previous_path, self.session.jobs = self.session.path, self._list_entries()
            self.session.save_as(path)
            if is_untitled(previous_path):
                previous_path.unlink(missing_ok=True)
            # Cached requests and undo steps resolve paths and the default output from the old directory.
            self.rows = [row.replace_entry(row.entry) for row in self.rows]
            self._undo_stack.clear()
            self._mark_saved(self._edit_count)
            self._ui.request_refresh()

    async def _save_edits(self) -> None:
        async with self._file_lock:
            if self.is_saved:
                return
            edit_count, self.session.jobs = self._edit_count, self._list_entries()
            try:
                await run_in_thread(self.session.save)
            except UnchoirError as error:
                if str(error) != self.save_error:
                    self._ui.show_warning(f"{error}. Press ctrl+s to save elsewhere.")
                self.save_error = str(error)
            else:
                self._mark_saved(edit_count)
            self._ui.request_refresh()

    def _mark_saved(self, edit_count: int) -> None:
        self._saved_edit_count, self.save_error = edit_count, ""
        self._file_signature = _read_signature(self.session.path)

    async def _reload_if_changed(self) -> None:
        async with self._file_lock:
            if (signature := _read_signature(self.session.path)) in (None, self._file_signature):
                return
            self._file_signature = signature
            try:
                session = await run_in_thread(Session.open, self.session.path)
            except UsageError as error:
                self._ui.show_warning(str(error))
                return
            rows = await run_in_thread(build_rows, session.jobs)
            if self.is_saved and not self._bulk_edit_lock.locked():
                keys = {row.input: row.key for row in reversed(self.rows)}
                self.session = session
                self.rows = [Row(row.entry, row.input, keys.pop(row.input, row.key)) for row in rows]
                self._undo_stack.clear()
                self._ui.request_refresh()

    async def _edit_remaining_rows(self, keys: Sequence[int], get_changes: Callable[[Row], Changes]) -> None:
        async with self._bulk_edit_lock:
            indices = self._index_rows()
            async for key in iterate_cooperatively(keys):
                if (index := indices.get(key, 0)) >= len(self.rows) or self.rows[index].key != key:
                    indices = self._index_rows()  # rows were moved or removed concurrently
                if key in indices:
                    row = self.rows[indices[key]]
                    self.rows[indices[key]] = self._apply_changes(row, get_changes(row))
                    self._mark_modified()

    def _apply_changes(self, row: Row, changes: Changes) -> Row:
        defaults = self.session.get_defaults(row.method)
        values = {key: "" if value is None and key in defaults else value for key, value in changes.items()}
        entry = Entry(self.session, row.entry.text)
        entry.apply_changes(values if entry.input == row.input else {"input": row.input, **values})
        return row.replace_entry(entry)

    def _split_directory_entries(self, indices: Iterable[int]) -> None:
        """Replace each directory entry at `indices` with an entry per file. The first keeps its comments."""
        entries = {self.rows[index].entry for index in indices}
        directory_entries = {entry for entry in entries if entry.input.is_dir()}
        split_entries: set[Entry] = set()
        for index, row in enumerate(self.rows) if directory_entries else ():
            if row.entry in split_entries:
                options = {key: "" if value is None else value for key, value in row.entry.options.items()}
                self.rows[index] = row.replace_entry(self.session.add_job(row.input, row.method, options))
            elif row.entry in directory_entries:
                split_entries.add(row.entry)
                self.rows[index] = self._apply_changes(row, {})

    def _push_undo_step(self, undo_group: str = "") -> None:
        now = time.monotonic()
        if not undo_group or undo_group != self._undo_group or now > self._undo_deadline:
            self._undo_stack.append(list(self.rows))
        self._undo_group, self._undo_deadline = undo_group, now + _UNDO_MERGE_SECONDS

    def _mark_modified(self) -> None:
        self._edit_count += 1
        self._ui.request_refresh()

    def _index_rows(self) -> dict[int, int]:
        return {row.key: index for index, row in enumerate(self.rows)}

    def _list_entries(self) -> list[Entry]:
        return list(dict.fromkeys(row.entry for row in self.rows))


def _read_signature(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
