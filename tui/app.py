"""The application: opening and closing sessions, themes, and background tasks."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, cast

from textual.app import App, SystemCommand
from textual.binding import BindingType
from textual.screen import Screen
from textual.worker import WorkType

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.jobs.options import parse_path
from unchoir.engine.jobs.session import Session
from unchoir.tui.bindings import bind_keys
from unchoir.tui.dialogs.browser import FileBrowser
from unchoir.tui.dialogs.dialog import ChoiceDialog
from unchoir.tui.dialogs.form import Field, Form
from unchoir.tui.formatting import format_count, sanitize_text
from unchoir.tui.paths import format_path
from unchoir.tui.screen import MainScreen
from unchoir.tui.state.app_state import AppState
from unchoir.tui.state.background import run_in_thread
from unchoir.tui.state.preferences import Preferences
from unchoir.tui.state.session_editor import create_untitled_session, is_untitled
from unchoir.tui.themes import THEMES

_VERIFICATION_TIMEOUT_SECONDS = 3.0


class UnchoirApp(App[None]):
    """Implements `UserInterface` for its `AppState`."""

    TITLE = "unchoir"
    CSS_PATH = "unchoir.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_keys("ctrl+p", "command_palette", "Search all commands", "menu", "ctrl+p"),
        replace(bind_keys("ctrl+q", "quit", "Quit", "quit"), priority=True),
    ]

    def __init__(self, session: Session | None = None, inputs: Sequence[Path] = ()) -> None:
        super().__init__()
        self.state = AppState(session or create_untitled_session(), self)
        self.main_screen = MainScreen(self.state)
        self._inputs, self._preferences = inputs, Preferences.read_file()
        self._is_refresh_scheduled = self._is_confirming_close = False
        for theme in THEMES:
            self.register_theme(theme)
        self.theme, self.animation_level = self._preferences.theme, "none"

    def get_default_screen(self) -> Screen[None]:
        return self.main_screen

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        return self.main_screen.list_commands() if screen is self.main_screen else ()

    async def run_action(self, *args: Any, **kwargs: Any) -> bool:
        """Run an action as Textual does, and show any `UnchoirError` as a warning."""
        try:
            return await super().run_action(*args, **kwargs)
        except UnchoirError as error:
            self.show_warning(str(error))
            return True

    def on_mount(self) -> None:
        self.state.start_tasks()
        self.start_task(self.state.add_inputs, self._inputs)

    def on_unmount(self) -> None:
        self.state.close()

    def request_refresh(self) -> None:
        if not self._is_refresh_scheduled:
            self._is_refresh_scheduled = self.main_screen.call_later(self._update_widgets)

    def show_warning(self, text: str) -> None:
        self.notify(sanitize_text(text), severity="warning", markup=False, timeout=8)

    def start_task[*Args](
        self, function: Callable[[*Args], Awaitable[object]], *args: *Args, group: str = ""
    ) -> None:
        async def run_task() -> None:
            try:
                await function(*args)
            except UnchoirError as error:
                self.show_warning(str(error))

        self.run_worker(cast("WorkType[None]", run_task), group=group or "default", exclusive=bool(group))

    def action_switch_theme(self) -> None:
        self._preferences.toggle_theme()
        self.theme = self._preferences.theme

    def action_create_session(self) -> None:
        self.start_task(self._switch_session, None)

    def action_open_session(self) -> None:
        browser = FileBrowser("Open a session", Path.cwd(), (".toml",))
        self.push_screen(browser, lambda paths: self._open_session(paths[0] if paths else None))

    def action_open_recent_session(self) -> None:
        choices = {
            path: ("Untitled", path.stem) if is_untitled(path) else (path.name, format_path(path.parent))
            for path in self._preferences.recent_sessions
            if path != self.state.editor.session.path and os.path.lexists(path)
        }
        if choices:
            self.push_screen(ChoiceDialog("Recent sessions", choices), self._open_session)
        else:
            self.notify("There is no other recent session.")

    def action_save_session_as(self) -> None:
        editor, current_path = self.state.editor, self.state.editor.session.path
        default_name = "session.toml" if is_untitled(current_path) else format_path(current_path)

        def save_session(changes: dict[str, str]) -> None:
            if not (name := changes.get("file", default_name).strip('"')):
                raise UsageError("the file name is empty")
            path = parse_path(name if name.lower().endswith(".toml") else f"{name}.toml").absolute()
            if not os.path.lexists(path):
                self.start_task(editor.save_as, path)
            elif path != current_path or editor.save_error:
                raise UsageError(f"{format_path(path)} already exists; choose another name")

        field = Field("file", default_name, "changes are saved automatically")
        self.push_screen(Form("Save the session as", [field], save_session))

    async def action_quit(self) -> None:
        async def confirm_and_exit() -> None:
            if await self._confirm_close("Quit"):
                self.state.close()
                await self.state.connection.flush_requests()
                self.exit()

        self.start_task(confirm_and_exit)

    def _update_widgets(self) -> None:
        self._is_refresh_scheduled = False
        if self.state.editor.is_on_disk:
            self._preferences.add_recent_session(self.state.editor.session.path)
        self.main_screen.update_widgets()

    def _open_session(self, path: Path | None) -> None:
        if path:
            self.start_task(self._switch_session, path)

    async def _switch_session(self, path: Path | None) -> None:
        if path:
            await run_in_thread(Session.open, path)  # rejects an invalid file before any confirmation
        if await self._confirm_close("Continue"):
            self.state.switch_session(Session.open(path) if path else create_untitled_session())
            self.main_screen.action_show_page(0)

    async def _confirm_close(self, verb: str) -> bool:
        """Whether the session may be closed. Asks about anything unsaved or unfinished, using `verb`."""
        if self._is_confirming_close:
            return False
        self._is_confirming_close = True
        try:
            return (
                await self._resolve_unverified_corrections(verb)
                and await self._resolve_unsaved_edits(verb)
                and await self._resolve_unfinished_jobs(verb)
            )
        finally:
            self._is_confirming_close = False

    async def _resolve_unverified_corrections(self, verb: str) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_VERIFICATION_TIMEOUT_SECONDS), self.state.verification_lock:
                return True
        choices = {
            "stay": ("Stay", "it is removed if no such voice sings there"),
            "keep": (f"{verb} and keep it", "its job warns if it does not apply"),
        }
        return await self.push_screen_wait(ChoiceDialog("A correction is not checked yet", choices)) == "keep"

    async def _resolve_unsaved_edits(self, verb: str) -> bool:
        editor = self.state.editor
        if await editor.flush_edits():
            self._update_widgets()
            return True
        choices = {"save": ("Save under another name", ""), "discard": (f"{verb} and lose the changes", "")}
        choice = await self.push_screen_wait(ChoiceDialog("Not saved", choices, text=editor.save_error))
        if choice == "save":
            self.action_save_session_as()
        return choice == "discard"

    async def _resolve_unfinished_jobs(self, verb: str) -> bool:
        tracker = self.state.tracker
        if not (job_count := tracker.count_unfinished()):
            return True
        choices = {
            "detach": (f"{verb} and let them finish", "the engine keeps running"),
            "cancel": (f"{verb} and cancel them", "finished stems are kept"),
            "stay": ("Stay", ""),
        }
        title = f"{format_count(job_count, 'job')} not finished"
        choice = await self.push_screen_wait(ChoiceDialog(title, choices))
        if choice == "detach":
            await tracker.detach_jobs()
        elif choice == "cancel":
            tracker.cancel_own_jobs()
        return choice in ("detach", "cancel")
