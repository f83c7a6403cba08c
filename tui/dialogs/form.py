"""A dialog of labelled fields, which stays open until its values are valid."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.events import Click, Key
from textual.suggester import SuggestFromList
from textual.widgets import Input, Static

from unchoir.engine.errors import UnchoirError
from unchoir.tui.dialogs.browser import FileBrowser
from unchoir.tui.dialogs.dialog import Dialog
from unchoir.tui.formatting import sanitize_text
from unchoir.tui.paths import format_path
from unchoir.tui.widgets.switch import MultipleSwitch, Switch, format_choices

_LABEL_WIDTH = 15


@dataclass(frozen=True)
class Field:
    key: str
    value: str = ""
    help: str = ""
    placeholder: str = ""
    choices: Sequence[str] = ()
    """If not empty, the only valid values."""
    allows_multiple: bool = False
    """If true, the value is any number of `choices`, separated by spaces."""
    suggestions: Sequence[str] = ()
    suffixes: Collection[str] = ()
    """If not empty, ctrl+o opens a browser for files with these suffixes."""


class _OrderedInput(Input):
    """Runs its bindings from its own message queue. The application would run them after later keys."""

    async def on_key(self, event: Key) -> None:
        for binding in Binding.make_bindings(Input.BINDINGS):
            if binding.key == event.key and await self.app.run_action(binding.action, self):
                event.stop()


class Form(Dialog[None]):
    """Draws the fields as text, with one editor over the selected one: a widget per field mounts slowly."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,shift+tab", "move_selection(-1)", priority=True),
        Binding("down,tab", "move_selection(1)", priority=True),
        Binding("enter", "submit_values", priority=True),
        # A switch's own bindings would run after those of a later key, which may select another field.
        Binding("left", "edit_choice(-1)", priority=True),
        Binding("right", "edit_choice(1)", priority=True),
        Binding("space", "edit_choice(0)", priority=True),
        Binding("ctrl+o", "browse_files"),
    ]
    KEY_HINTS = "enter apply · esc cancel"
    AUTO_FOCUS = ""

    def __init__(
        self, title: str, fields: Sequence[Field], apply: Callable[[dict[str, str]], object]
    ) -> None:
        """`apply` receives the changed values by key. If it raises `UnchoirError`, the form shows that."""
        super().__init__(title)
        self._fields, self._apply_changes = fields, apply
        self._values = [sanitize_text(field.value) for field in fields]
        self._selected_index = 0
        self._input, self._switch, self._multiple_switch = (
            _OrderedInput(compact=True),
            Switch(),
            MultipleSwitch(),
        )
        self._editors = self._input, self._switch, self._multiple_switch
        self._field_list, self._hint = Static(classes="field-list"), Static(markup=False, classes="hint")

    def compose_body(self) -> ComposeResult:
        yield VerticalScroll(self._field_list, *self._editors, can_focus=False)
        yield self._hint

    def on_mount(self) -> None:
        self._select_field(0)

    async def on_click(self, event: Click) -> None:
        if event.widget is self._field_list:
            await self.action_move_selection(
                event.screen_y - self._field_list.region.y - self._selected_index
            )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "edit_choice" or self._editor is not self._input

    def action_edit_choice(self, step: int) -> None:
        """Move the selected field's switch by `step` choices, or toggle it for 0."""
        if self._editor is self._multiple_switch and not step:
            self._multiple_switch.toggle_choice()
        elif isinstance(self._editor, Switch):
            self._editor.cycle_value(step or 1)

    async def action_move_selection(self, step: int) -> None:
        await self._store_value()
        self._select_field((self._selected_index + step) % len(self._fields))

    async def action_submit_values(self) -> None:
        await self._store_value()
        pairs = zip(self._fields, self._values, strict=True)
        changes = {field.key: value.strip() for field, value in pairs if value != sanitize_text(field.value)}
        try:
            self._apply_changes(changes)
        except UnchoirError as error:
            self._hint.add_class("error").update(sanitize_text(error))
        else:
            self.dismiss()

    def action_browse_files(self) -> None:
        def set_path(paths: list[Path] | None) -> None:
            if paths:
                self._input.value = format_path(paths[0])

        if (field := self._fields[self._selected_index]).suffixes:
            self.app.push_screen(FileBrowser(field.key, Path.cwd(), field.suffixes), set_path)

    @property
    def _editor(self) -> Input | Switch:
        field = self._fields[self._selected_index]
        if field.choices:
            return self._multiple_switch if field.allows_multiple else self._switch
        return self._input

    async def _store_value(self) -> None:
        """Store the editor's value, once the input has handled the keys in its message queue."""
        drained = asyncio.Event()
        if self._input.call_later(drained.set):
            await drained.wait()
        self._values[self._selected_index] = self._editor.value

    def _select_field(self, index: int) -> None:
        self._selected_index, field = index, self._fields[index]
        self._switch.choices = self._multiple_switch.choices = field.choices
        self._input.placeholder, self._multiple_switch.cursor_index = sanitize_text(field.placeholder), 0
        self._input.suggester = SuggestFromList(field.suggestions, case_sensitive=False)
        self._editor.value = self._values[index]
        self._input.select_all()
        for editor in self._editors:
            editor.display = editor is self._editor
        self._editor.styles.margin = (0, _LABEL_WIDTH, 0, 0)
        self._editor.styles.offset = (_LABEL_WIDTH, index)
        self.set_focus(self._editor)
        self.call_after_refresh(self._editor.scroll_visible)
        self._field_list.update(Content("\n").join(map(self._format_field, range(len(self._fields)))))
        self._hint.remove_class("error").update(field.help + " (ctrl+o browses)" * bool(field.suffixes))

    def _format_field(self, index: int) -> Content:
        field, value = self._fields[index], self._values[index]
        if index == self._selected_index:
            return Content.styled(field.key.ljust(_LABEL_WIDTH), "bold $accent")
        label = Content.styled(field.key.ljust(_LABEL_WIDTH), "$muted")
        if field.choices:
            return label + format_choices(field.choices, value)
        return Content.assemble(label, value or (sanitize_text(field.placeholder), "$muted 60%"))
