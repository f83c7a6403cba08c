"""The main screen: five pages between a header and a footer, and the bindings common to all pages."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult, SystemCommand
from textual.binding import BindingType
from textual.events import Paste
from textual.screen import Screen

from unchoir.tui.bindings import bind_keys, format_key, list_bindings
from unchoir.tui.dialogs.dialog import HelpDialog
from unchoir.tui.pages.lead import LeadPage
from unchoir.tui.pages.listen import ListenPage
from unchoir.tui.pages.page import Page
from unchoir.tui.pages.session import SessionPage
from unchoir.tui.pages.sources import SourcesPage
from unchoir.tui.pages.thresholds import ThresholdsPage
from unchoir.tui.paths import parse_pasted_paths
from unchoir.tui.state.app_state import AppState
from unchoir.tui.widgets.bars import KeyBar, TopBar

_PAGE_CLASSES = (SessionPage, SourcesPage, ThresholdsPage, LeadPage, ListenPage)


class MainScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_keys("1", "show_page(0)", "Go to a page", key_display="1 to 5"),
        *[(str(index + 1), f"show_page({index})") for index in range(1, len(_PAGE_CLASSES))],
        bind_keys("ctrl+z", "undo_edit", "Undo the last change"),
        bind_keys("ctrl+n", "app.create_session", "New session"),
        bind_keys("ctrl+o", "app.open_session", "Open a session"),
        bind_keys("ctrl+r", "app.open_recent_session", "Open a recent session"),
        bind_keys("ctrl+s", "app.save_session_as", "Save the session under a name"),
        bind_keys("ctrl+t", "app.switch_theme", "Switch between the light and the dark theme"),
        bind_keys("question_mark,f1", "show_help", "Help", "help"),
    ]

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (120, "wide")]
        self.VERTICAL_BREAKPOINTS = [(0, "short"), (36, "tall")]
        self.state = state
        self._pages: list[Page] = [page_class(state) for page_class in _PAGE_CLASSES]
        self.page = self._pages[0]

    def compose(self) -> ComposeResult:
        yield TopBar([page.TITLE for page in self._pages])
        yield from self._pages
        yield KeyBar(
            [binding for binding in list_bindings(self) + list_bindings(self.app) if binding.description]
        )

    def on_mount(self) -> None:
        self.action_show_page(0)

    def on_resize(self) -> None:
        self.state.ui.request_refresh()

    def on_paste(self, event: Paste) -> None:
        self.action_show_page(0)
        self.state.ui.start_task(self.state.add_inputs, parse_pasted_paths(event.text))

    def update_widgets(self) -> None:
        """Update the header and the visible page from `state`."""
        connection, job_count = self.state.connection, self.state.tracker.count_unfinished()
        if connection.client is None:
            status = ("✗ no engine", "$error") if connection.error else ("○ starting", "$muted")
        else:
            status = (f"▶ {job_count:,} to go", "$primary") if job_count else ("● engine", "$success")
        self.query_one(TopBar).status = status
        self.page.update_widgets()

    def list_commands(self) -> Iterator[SystemCommand]:
        """Yield the command palette's entries for the visible page."""
        for node in (self.page, self, self.app):
            for binding in list_bindings(node):
                if binding.key_display is None:
                    callback = partial(node.run_action, binding.action)
                    yield _make_command(binding.tooltip, format_key(binding), callback)
        for index, page in enumerate(self._pages):
            yield _make_command(f"Go to {page.TITLE}", str(index + 1), partial(self.action_show_page, index))

    def action_show_page(self, index: int) -> None:
        self.page = self._pages[index]
        for page in self._pages:
            page.display = page is self.page
        self.set_focus(self.page, scroll_visible=False)
        self.query_one(TopBar).page_index = index
        bindings = list_bindings(self.page)
        self.query_one(KeyBar).page_bindings = [binding for binding in bindings if binding.description]
        self.update_widgets()

    def action_undo_edit(self) -> None:
        self.state.editor.undo_edit()

    def action_show_help(self) -> None:
        global_bindings = list_bindings(self) + list_bindings(self.app)
        sections = {"On this page": list_bindings(self.page), "Everywhere": global_bindings}
        self.app.push_screen(HelpDialog(self.page.TITLE, self.page.HELP, sections))


def _make_command(text: str, key: str, callback: Callable[[], object]) -> SystemCommand:
    return SystemCommand(f"{text:<56}{key:>10}", "", callback)
