"""Key bindings, from which the footer, the help dialog and the command palette are generated.

A binding's `description` is its footer label, and its `tooltip` is its line in the help dialog. A binding
without a `key_display` is a single command, so the palette lists it too.
"""

from textual.binding import Binding
from textual.dom import DOMNode

_KEY_LABELS = {
    "backspace": "bksp",
    "comma": ",",
    "delete": "del",
    "down": "↓",
    "escape": "esc",
    "left": "←",
    "left_square_bracket": "[",
    "pagedown": "pgdn",
    "pageup": "pgup",
    "plus": "+",
    "question_mark": "?",
    "right": "→",
    "right_square_bracket": "]",
    "up": "↑",
}


def format_key(binding: Binding) -> str:
    """Return the label for the first key of `binding`."""
    *modifiers, key = binding.key.split(",")[0].split("+")
    return binding.key_display or "+".join([*modifiers, _KEY_LABELS.get(key, key)])


def list_bindings(node: DOMNode) -> list[Binding]:
    """Return the bindings of `node` that `bind_keys` made. Those of a subclass come first."""
    bindings: dict[str, Binding] = {}
    for node_class in type(node).__mro__:
        for binding in vars(node_class).get("BINDINGS", ()):
            if isinstance(binding, Binding) and binding.id:
                bindings.setdefault(binding.id, binding)
    return list(bindings.values())


def bind_keys(keys: str, action: str, help: str, label: str = "", key_display: str | None = None) -> Binding:
    """Bind `keys` to `action`, with a line of `help` and, unless `label` is empty, a footer entry."""
    return Binding(keys, action, label, tooltip=help, key_display=key_display, id=action)
