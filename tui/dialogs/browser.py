"""The file browser: a path input over a directory listing."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.events import Paste
from textual.widgets import Input, OptionList, Static

from unchoir.engine.filesystem import normalize_path
from unchoir.tui.dialogs.dialog import Dialog
from unchoir.tui.formatting import format_count, sanitize_text
from unchoir.tui.paths import format_path, parse_pasted_paths

_MAX_LISTED_ENTRIES = 300


class PathInput(Input):
    def _on_paste(self, event: Paste) -> None:
        """Let the browser handle a paste of existing paths, instead of appending it to the input."""
        if any(map(os.path.lexists, parse_pasted_paths(event.text))):
            event.prevent_default()


class FileBrowser(Dialog[list[Path]]):
    """Lists the typed directory, filtered by the text after the last path separator."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "run_list_action('cursor_up')"),
        Binding("down", "run_list_action('cursor_down')"),
        Binding("pageup", "run_list_action('page_up')"),
        Binding("pagedown", "run_list_action('page_down')"),
        Binding("tab", "toggle_mark", priority=True),
    ]

    def __init__(
        self, title: str, directory: Path, suffixes: Collection[str], multiple: bool = False
    ) -> None:
        """Starts in `directory`. With `multiple`, several files and whole directories can be selected."""
        super().__init__(title)
        self.KEY_HINTS = f"type to narrow · enter choose{' · tab mark' * multiple} · esc cancel"
        self._directory, self._suffixes, self._multiple = directory, suffixes, multiple
        self._listed_paths: list[Path] = []
        self._marked_paths: list[Path] = []

    def compose_body(self) -> ComposeResult:
        yield PathInput(_format_directory(self._directory), compact=True, select_on_focus=False)
        options = OptionList(compact=True)
        options.can_focus = False
        yield options
        yield Static(markup=False, classes="hint")

    def on_input_changed(self, event: Input.Changed) -> None:
        directory, query = os.path.split(os.path.expanduser(event.value))  # noqa: PTH111 (it never raises)
        self._directory = normalize_path(Path(directory))
        try:
            entries = self._list_entries(query)
            hint = "" if entries else "no matching files"
            if len(entries) > _MAX_LISTED_ENTRIES:
                hint = f"and {len(entries) - _MAX_LISTED_ENTRIES:,} more: type to narrow"
        except (OSError, ValueError) as error:
            entries, hint = [], getattr(error, "strerror", None) or str(error)
        shortcuts = [] if query else [self._directory.parent, self._directory][: 1 + self._multiple]
        self._listed_paths = paths = list(dict.fromkeys(shortcuts + entries[:_MAX_LISTED_ENTRIES]))
        options = self.query_one(OptionList).set_options(map(self._format_entry, paths))
        options.highlighted = min(len(shortcuts), len(paths) - 1) if paths else None
        self.query_one(".hint", Static).update(hint)

    def on_input_submitted(self) -> None:
        if self._marked_paths:
            self.dismiss(self._marked_paths)
        elif (index := self.query_one(OptionList).highlighted) is not None:
            self._open_entry(self._listed_paths[index])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._open_entry(self._listed_paths[event.option_index])

    def on_paste(self, event: Paste) -> None:
        event.stop()
        paths = parse_pasted_paths(event.text)
        if len(paths) == 1 and paths[0].is_dir():
            self._change_directory(paths[0])
        elif any(map(os.path.lexists, paths)):
            self.dismiss(paths)

    async def action_run_list_action(self, action: str) -> None:
        await self.query_one(OptionList).run_action(action)

    def action_toggle_mark(self) -> None:
        options, marked = self.query_one(OptionList), self._marked_paths
        index = options.highlighted
        if (
            not self._multiple
            or index is None
            or (path := self._listed_paths[index]) == self._directory.parent
        ):
            return
        (marked.remove if path in marked else marked.append)(path)
        options.replace_option_prompt_at_index(index, self._format_entry(path)).action_cursor_down()
        self.query_one(".hint", Static).update(f"enter adds {format_count(len(marked), 'marked item')}")

    def _list_entries(self, query: str) -> list[Path]:
        """Return the matches for `query`, directories first. An exact match is listed whatever its suffix."""
        paths = (path for path in self._directory.iterdir() if query.casefold() in path.name.casefold())
        matches = [
            (path.name != query, not is_directory, path.name.casefold(), path)
            for path in paths
            if query.startswith(".") or not path.name.startswith(".")
            if (is_directory := path.is_dir()) or path.name == query or path.suffix.lower() in self._suffixes
        ]
        return [self._directory.parent] * (query == "..") + [path for *_, path in sorted(matches)]

    def _format_entry(self, path: Path) -> Content:
        mark, name = ("● " if path in self._marked_paths else "  ", "$accent"), sanitize_text(path.name)
        if path == self._directory:
            return Content.assemble(mark, ("+ all audio in here" if self._multiple else "./", "$success"))
        if path == self._directory.parent:
            return Content.assemble(mark, ("../", "$muted"))
        return Content.assemble(mark, (f"{name}/", "$primary") if path.is_dir() else name)

    def _open_entry(self, path: Path) -> None:
        if path.is_dir() and not (self._multiple and path == self._directory):
            self._change_directory(path)
        else:
            self.dismiss(list(dict.fromkeys([*self._marked_paths, path])))

    def _change_directory(self, directory: Path) -> None:
        path_input = self.query_one(Input)
        path_input.value = _format_directory(directory)
        path_input.action_end()


def _format_directory(directory: Path) -> str:
    return format_path(directory).rstrip(os.sep) + os.sep
