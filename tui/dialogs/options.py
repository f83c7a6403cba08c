"""The form for the options of rows, generated from the option declarations."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from unchoir.engine.guides.parts import SCORELESS_PARTS
from unchoir.engine.guides.sidecars import SUFFIXES
from unchoir.engine.inference.registry import BUNDLED_MODEL_DIRECTORY, list_installed_models
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.option_types import format_option_value
from unchoir.engine.jobs.options import Option, SerializedValue, parse_path
from unchoir.engine.jobs.request import OPTIONS
from unchoir.tui.dialogs.form import Field, Form
from unchoir.tui.formatting import format_count
from unchoir.tui.paths import format_path
from unchoir.tui.state.rows import Changes, Row

_SEPARATOR = ";"
_SEPARATOR_PATTERN = re.compile(rf"{_SEPARATOR}(?=\s*(?:[-+−.\d]+\s*,|\w+\s*=|$))")
"""Matches only before a value (`1.5,` or `pan=`) or at the end, because a lyric may contain a semicolon."""
_GUIDE_KEYS = ("lyrics", "melody")


def build_options_form(rows: Sequence[Row], apply: Callable[[Changes], object]) -> Form:
    """Return a form of the options common to all `rows`. `apply` receives those that the user changed."""
    methods = {row.method for row in rows}
    options = [option for option in OPTIONS.values() if methods <= set(option.methods)]
    needs_model = any(METHODS[method].uses_imported_model for method in methods)
    options.sort(key=lambda option: (not (needs_model and option.key == "model"), len(option.methods)))
    values = rows[0].options
    variants = [row.options for row in rows if row.options != values]
    mixed_keys = {
        key for variant in variants for key in values | variant if variant.get(key) != values.get(key)
    }
    fields = [_build_field(option, values.get(option.key), option.key in mixed_keys) for option in options]
    subject = rows[0].input.name if len(rows) == 1 else format_count(len(rows), "row")

    def apply_changes(changes: Mapping[str, str]) -> None:
        if changes:
            apply({key: _parse_value(OPTIONS[key], text) for key, text in changes.items()})

    return Form(f"{subject} · {' and '.join(sorted(methods))}", fields, apply_changes)


def _build_field(option: Option, value: SerializedValue | None, is_mixed: bool) -> Field:
    choices = ("no", "yes") if option.kind == "flag" else option.choices
    if value is None and choices and option.default not in (None, ()):
        value = option.serialize_value(option.default)
    models = list(list_installed_models()) if option.kind == "model" else []
    help = option.help
    if option.key == "after":
        models = [
            name for name, path in list_installed_models().items() if path.parent != BUNDLED_MODEL_DIRECTORY
        ]
        help += "" if models else "; `unchoir models pull kim-vocals` installs one"
    if option.repeatable:
        help += "; ← → move, and space selects" if choices else f"; put {_SEPARATOR} between several"
    return Field(
        option.key,
        value="" if is_mixed or value is None else _format_value(option, value),
        help=help + (f" (installed: {', '.join(models)})" if models else ""),
        placeholder="the rows differ" if is_mixed else option.metavar.lower(),
        choices=choices,
        allows_multiple=option.repeatable,
        suggestions=SCORELESS_PARTS if option.key == "part" else models,
        suffixes=SUFFIXES if option.key in _GUIDE_KEYS else (".onnx",) if option.kind == "model" else (),
    )


def _format_value(option: Option, value: SerializedValue) -> str:
    if isinstance(value, list):
        text = (" " if option.choices else f"{_SEPARATOR} ").join(value)
        return text + _SEPARATOR if text.endswith(_SEPARATOR) else text
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format_path(Path(str(value))) if option.is_path_value(value) else format_option_value(value)


def _parse_value(option: Option, text: str) -> object:
    """Parse `text` for `option`. A path is relative to the working directory, not to the session file."""
    if not text:
        return None
    items = text.split() if option.choices else [*filter(str.strip, _SEPARATOR_PATTERN.split(text))]
    value = option.parse(items if option.repeatable else text)
    if option.is_path_value(value):
        return parse_path(text.strip('"')).absolute()
    return None if value == option.default else value
