"""The header with the page tabs, and the footer with the key hints."""

from collections.abc import Sequence

from textual.binding import Binding
from textual.content import Content
from textual.reactive import reactive
from textual.widget import Widget

from unchoir.tui.bindings import format_key


class Bar(Widget):
    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.auto_links = False

    def justify_content(self, left: Content, right: Content) -> Content:
        """Return one line with `left` and `right` at its two ends."""
        return left + " " * (self.size.width - left.cell_length - right.cell_length) + right


class TopBar(Bar):
    page_index = reactive(0)
    status = reactive(("", ""))
    """The text and its style."""

    def __init__(self, titles: Sequence[str]) -> None:
        super().__init__()
        self._titles = titles

    def render(self) -> Content:
        tabs = Content.styled(" unchoir ", "bold $primary")
        for index, title in enumerate(self._titles):
            if index == self.page_index:
                tab = Content.styled(f" {index + 1} {title} ", "bold $background on $primary")
            else:
                tab = Content.assemble((f" {index + 1}", "$accent"), (f" {title} ", "$muted"))
            tabs += tab.stylize(f"@click=screen.show_page({index})")
        return self.justify_content(tabs, Content.styled(f"{self.status[0]} ", self.status[1]))


class KeyBar(Bar):
    """Shows the global bindings, and as many of the page's bindings as fit."""

    page_bindings: reactive[Sequence[Binding]] = reactive(())

    def __init__(self, global_bindings: Sequence[Binding]) -> None:
        super().__init__()
        self._global_bindings = global_bindings

    def render(self) -> Content:
        left, right = Content(), Content("").join(map(_format_hint, self._global_bindings))
        for hint in map(_format_hint, self.page_bindings):
            if left.cell_length + hint.cell_length + right.cell_length <= self.size.width:
                left += hint
        return self.justify_content(left, right)


def _format_hint(binding: Binding) -> Content:
    label = format_key(binding).replace("ctrl+", "^")
    hint = Content.assemble((f" {label}", "bold $accent"), f" {binding.description} ")
    return hint.stylize(f"@click=app.simulate_key({binding.key.split(',')[0]!r})")
