"""A horizontal row of choices, of which one or several are selected."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from textual.content import Content
from textual.events import Click
from textual.message import Message
from textual.reactive import reactive
from textual.widget import Widget


def format_choices(choices: Sequence[str], value: str, cursor_index: int | None = None) -> Content:
    """Return `choices` on one line, with the words of `value` highlighted and `cursor_index` in brackets."""
    styles = dict.fromkeys(value.split(), "bold $background on $primary")
    return Content.assemble(
        *(
            (f"[{choice}]" if index == cursor_index else f" {choice} ", styles.get(choice, "$muted"))
            for index, choice in enumerate(choices)
        )
    )


class Switch(Widget):
    ALLOW_SELECT = False

    value = reactive("")
    choices: reactive[Sequence[str]] = reactive((), layout=True)

    @dataclass
    class Changed(Message):
        """Posted for user input, and not for an assignment to `value`."""

        switch: Switch
        value: str

    def __init__(self, choices: Sequence[str] = (), id: str | None = None, can_focus: bool = True) -> None:
        super().__init__(id=id)
        self.choices, self.can_focus = choices, can_focus

    def render(self) -> Content:
        return format_choices(self.choices, self.value)

    def on_click(self, event: Click) -> None:
        right_edges = accumulate(len(choice) + 2 for choice in self.choices)
        self._select_choice(sum(edge <= event.x for edge in right_edges))

    def cycle_value(self, step: int) -> None:
        """Move by `step` choices."""
        self._select_choice(self.choices.index(self.value) + step if self.value in self.choices else 0)

    def _select_choice(self, index: int) -> None:
        self.value = self.choices[index % len(self.choices)]
        self.post_message(self.Changed(self, self.value))


class MultipleSwitch(Switch):
    """Its `value` has the selected choices, separated by spaces."""

    cursor_index = reactive(0)

    def render(self) -> Content:
        return format_choices(self.choices, self.value, self.cursor_index)

    def cycle_value(self, step: int) -> None:
        """Move by `step` choices."""
        self.cursor_index = (self.cursor_index + step) % len(self.choices)

    def toggle_choice(self) -> None:
        """Select or deselect the choice at the cursor."""
        self._select_choice(self.cursor_index)

    def _select_choice(self, index: int) -> None:
        self.cursor_index = index % len(self.choices)
        selected = set(self.value.split()) ^ {self.choices[self.cursor_index]}
        self.value = " ".join(choice for choice in self.choices if choice in selected)
