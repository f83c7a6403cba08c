"""The base class of dialogs, and the simple ones: a choice from a list, a text, and the help."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from unchoir.tui.bindings import format_key
from unchoir.tui.formatting import sanitize_text


class Dialog[Result](ModalScreen[Result | None]):
    """Its result is None if the user cancels."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]
    KEY_HINTS = "enter choose · esc cancel"

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = Content(sanitize_text(self._title)), self.KEY_HINTS
            yield from self.compose_body()

    def compose_body(self) -> ComposeResult:
        """Yield the widgets inside the border."""
        raise NotImplementedError


class ChoiceDialog[Value](Dialog[Value]):
    def __init__(
        self,
        title: str,
        choices: Mapping[Value, tuple[str, str]],
        current: Value | None = None,
        text: str = "",
    ) -> None:
        """`choices` maps each value to its label and description. `text` is shown above them."""
        super().__init__(title)
        self._choices, self._current, self._text = choices, current, text

    def compose_body(self) -> ComposeResult:
        if self._text:
            yield Static(sanitize_text(self._text), markup=False, classes="question")
        rows = [
            (Content(sanitize_text(label)), sanitize_text(text)) for label, text in self._choices.values()
        ]
        width = max(label.cell_length for label, _ in rows) + 2
        prompts = [
            Content.assemble(label.truncate(width, pad=True), (text, "$muted")) for label, text in rows
        ]
        options = OptionList(*prompts, compact=True)
        options.highlighted = next((i for i, value in enumerate(self._choices) if value == self._current), 0)
        yield options

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(list(self._choices)[event.option_index])


class TextDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,f1,i,q,enter", "dismiss")]
    KEY_HINTS = "↑↓ scroll · esc close"

    def __init__(self, title: str, text: Content) -> None:
        super().__init__(title)
        self._text = text

    def compose_body(self) -> ComposeResult:
        yield VerticalScroll(Static(self._text))


class HelpDialog(TextDialog):
    def __init__(self, title: str, text: str, sections: Mapping[str, Sequence[Binding]]) -> None:
        """Shows `text`, then the bindings under each heading of `sections`."""
        lines = [Content(text)]
        for heading, bindings in sections.items():
            lines += [Content(), Content.styled(heading, "bold $primary"), *map(_format_help_line, bindings)]
        super().__init__(title, Content("\n").join(lines))


def _format_help_line(binding: Binding) -> Content:
    return Content.assemble((f"{format_key(binding):>10}  ", "bold $accent"), binding.tooltip)
