import asyncio
import threading
import time
import unicodedata
from contextlib import asynccontextmanager, suppress

import psutil
import pytest
from textual import events
from textual.errors import NoWidget
from textual.geometry import Offset
from textual.strip import Strip

from unchoir.engine.jobs.session import Session
from unchoir.engine.osc.client import find_engine
from unchoir.tui.app import UnchoirApp
from unchoir.tui.state.engine_connection import EngineConnection


@pytest.fixture(scope="session")
def engine_data_directory(tmp_path_factory):
    """The first application that uses this directory starts an engine, and later ones reuse it."""
    directory = tmp_path_factory.mktemp("home")
    yield directory
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNCHOIR_HOME", str(directory))
        while client := find_engine():
            process = psutil.Process(client.get_status().pid)
            processes = [process, *process.children(recursive=True)]
            client.quit()
            assert not psutil.wait_procs(processes, timeout=60)[1], "engine processes are still running"


@pytest.fixture
def open_ui(engine_data_directory, tmp_path, monkeypatch):
    """`async with open_ui(...) as ui` runs the UI in `tmp_path`, by default on `session.toml`.

    `method` becomes the default method of a new session.
    """
    monkeypatch.setenv("UNCHOIR_HOME", str(engine_data_directory))
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.chdir(tmp_path)
    (engine_data_directory / "tui.json").unlink(missing_ok=True)

    @asynccontextmanager
    async def run_app(*inputs, size=(100, 30), session="session.toml", method=None):
        path = session and tmp_path / session
        app = UnchoirApp(path and (Session.open if path.exists() else Session.new)(path), inputs)
        if method and not app.state.editor.is_on_disk:
            app.state.editor.session.set_default("method", method)
        async with app.run_test(size=size, notifications=True) as pilot:
            ui = UiDriver(app, pilot)
            await ui.wait_until(lambda: len(ui.rows) >= len(inputs))
            yield ui

    yield run_app
    # A thread that is still connecting could start an engine after the last test, or in another directory.
    for thread in threading.enumerate():
        if "resolve_future" in thread.name:
            thread.join(timeout=120)


@pytest.fixture
def disable_engine(monkeypatch):
    async def skip_connection(connection):
        pass

    monkeypatch.setattr(EngineConnection, "maintain_connection", skip_connection)


def get_key_name(key):
    """Textual names a punctuation key after its Unicode name, with these exceptions."""
    if len(key) > 1 or key.isalnum():
        return key
    exceptions = {"/": "slash", "\\": "backslash", "@": "at", "-": "minus", "+": "plus", "_": "underscore"}
    return exceptions.get(key) or unicodedata.name(key, key).lower().replace(" ", "_").replace("-", "_")


class UiDriver:
    """Sends input and polls for conditions. Textual's `Pilot.press` waits for an idle CPU, which is slow."""

    def __init__(self, app, pilot):
        self.app, self.pilot, self.state = app, pilot, app.state

    @property
    def rows(self):
        return self.state.rows

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.render_strips())

    def render_strips(self):
        """Paint the screen's widgets from back to front, since Textual has no public text export."""
        screen = self.app.screen
        widgets = screen.walk_children(with_self=True)
        widgets += [widget.vertical_scrollbar for widget in widgets if widget.show_vertical_scrollbar]
        widgets += [widget.horizontal_scrollbar for widget in widgets if widget.show_horizontal_scrollbar]
        layers = []
        for widget in widgets:
            with suppress(NoWidget):
                if widget.visible and (geometry := screen.find_widget(widget)).visible_region:
                    layers.append((geometry, widget))
        lines = [Strip.blank(screen.size.width)] * screen.size.height
        for geometry, widget in sorted(layers, key=lambda layer: layer[0].order):
            region = geometry.visible_region
            strips = widget.render_lines(region.translate(-geometry.region.offset))
            for y, strip in enumerate(strips[: max(0, len(lines) - region.y)], region.y):
                lines[y] = Strip.join([lines[y].crop(0, region.x), strip, lines[y].crop(region.right)])
        return lines

    def post_key(self, key):
        character = key if len(key) == 1 else " " if key == "space" else None
        self.app.post_message(events.Key(get_key_name(key), character))

    async def press_keys(self, *keys):
        for key in keys:
            self.post_key(key)
            await self.flush_messages()

    async def paste_text(self, text):
        self.app.post_message(events.Paste(text))
        await self.flush_messages()

    async def flush_messages(self):
        """A key passes from the app to a widget and back, and may then post a message of its own."""
        for _ in range(3):
            if self.app.return_code is None:
                await self.pilot.pause(0)

    async def wait_until(self, condition, timeout=180):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline and not self.app.return_code, self.text
            await asyncio.sleep(0.02)
        return value

    async def wait_for_text(self, text):
        await self.wait_until(lambda: text in self.text)

    async def open_dialog(self, key, title):
        await self.press_keys(key)
        await self.wait_until(
            lambda: self.app.screen is not self.app.main_screen and title in self.text and self.app.focused
        )

    async def close_dialog(self, *keys):
        """Press `keys` in the open dialog, and wait for it to close."""
        dialog = self.app.screen
        await self.press_keys(*keys)
        await self.wait_until(lambda: self.app.screen is not dialog)
        await self.flush_messages()

    async def fill_field(self, key, text):
        form = self.app.screen
        step_count = [field.key for field in form._fields].index(key) - form._selected_index
        await self.press_keys(*["down" if step_count > 0 else "up"] * abs(step_count), "ctrl+u", *text)

    async def read_saved_session(self):
        """A preview can show a correction's refusal before its verification reverts it, so wait for that."""
        editor = self.state.editor
        # Polling `locked()` would not do: it is false between two queued verifications.
        async with asyncio.timeout(180), self.state.verification_lock:
            await self.wait_until(lambda: editor.is_saved and editor.is_on_disk)
        return Session.open(editor.session.path)

    async def wait_for_preview(self):
        previewer = self.state.previewer
        self.app.main_screen.update_widgets()
        await self.wait_until(lambda: not previewer.is_busy)
        assert not previewer.error
        await self.wait_for_text("Preview 0:")
        await self.pilot.pause(0)
        return previewer.current

    def find_text(self, text):
        """Return the screen offset of the first occurrence of `text`."""
        return next(
            Offset(line.index(text), y) for y, line in enumerate(self.text.split("\n")) if text in line
        )
