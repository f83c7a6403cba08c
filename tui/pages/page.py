"""The base class of pages."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import ClassVar

from textual.containers import Vertical
from textual.content import Content
from textual.widget import Widget

from unchoir.engine.errors import UnchoirError
from unchoir.tui.dialogs.options import build_options_form
from unchoir.tui.formatting import sanitize_text
from unchoir.tui.state.app_state import AppState
from unchoir.tui.state.rows import Row


class Page(Vertical, can_focus=True, can_focus_children=False):
    """The visible page has the focus, so its bindings are always active."""

    TITLE: ClassVar[str]
    HELP: ClassVar[str]
    ALLOW_MAXIMIZE = False

    def __init__(self, state: AppState) -> None:
        super().__init__(id=self.TITLE.lower())
        self.state = state

    def watch_has_focus(self, has_focus: bool) -> None:
        """Skip Textual's restyling of both pages at each page change: no style depends on `has_focus`."""

    def update_widgets(self) -> None:
        """Update the widgets from `state`."""
        raise NotImplementedError

    @contextmanager
    def warn_of_errors(self) -> Iterator[None]:
        """Show an `UnchoirError` as a warning. Actions and tasks do that already; message handlers do not."""
        try:
            yield
        except UnchoirError as error:
            self.state.ui.show_warning(str(error))

    def edit_options(self, rows: list[Row]) -> None:
        """Open the options form for `rows`, if there are any."""
        if rows:
            apply = partial(self.state.editor.edit_rows, [row.key for row in rows])
            self.app.push_screen(build_options_form(rows, apply))


def set_captions(panel: Widget, title: str | Content, subtitle: str | Content = "") -> None:
    """Set `title` and `subtitle` of `panel` as plain text, unless unchanged: that would repaint it."""
    captions = [Content(sanitize_text(text)) if isinstance(text, str) else text for text in (title, subtitle)]
    if (panel.border_title or "", panel.border_subtitle or "") != tuple(text.markup for text in captions):
        panel.border_title, panel.border_subtitle = captions
