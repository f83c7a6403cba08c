"""Option declarations, and the parsing and serialization of their values."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from unchoir.engine.errors import UsageError
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.option_types import (
    Correction,
    Marker,
    Note,
    Pin,
    Threshold,
    check_range,
    format_option_value,
    parse_integer,
    parse_number,
    parse_seconds,
)

OptionKind = Literal[
    "text",
    "path",
    "model",
    "choice",
    "integer",
    "number",
    "flag",
    "pin",
    "threshold",
    "marker",
    "note",
    "correction",
]
"""A `model` value is an installed model's name, or the path of an ONNX file."""

SerializedValue = str | int | float | bool | list[str]
"""A value in JSON and TOML types."""

_COMPOUND_PARSERS: dict[str, Callable[[str], object]] = {
    "pin": Pin.parse,
    "threshold": Threshold.parse,
    "marker": Marker.parse,
    "note": Note.parse,
    "correction": Correction.parse,
}
_BOOLEAN_STRINGS = dict.fromkeys(("true", "yes", "on", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "off", "0", "0.0"), False
)


@dataclass(frozen=True)
class Option:
    """One option. Its flag, OSC key, session key, form field and reference entry all come from this."""

    kind: OptionKind
    help: str
    metavar: str = ""
    choices: tuple[str, ...] = ()
    minimum: float = -math.inf
    maximum: float = math.inf
    key: str = ""
    """The long option without its dashes. `OPTIONS` fills this in, and the default, from the field."""
    default: Any = None

    @property
    def field(self) -> str:
        return self.key.replace("-", "_")

    @cached_property
    def methods(self) -> tuple[str, ...]:
        """The methods that list this option. One that no method lists applies to all."""
        owners = tuple(name for name, method in METHODS.items() if self.key in method.option_keys)
        return owners or tuple(METHODS)

    @property
    def repeatable(self) -> bool:
        return isinstance(self.default, tuple)

    @property
    def placeholder(self) -> str:
        """The metavar for usage text. Empty for a flag."""
        return self.metavar or "|".join(self.choices)

    @property
    def description(self) -> str:
        if self.repeatable:
            return f"{self.help} (repeatable)"
        return f"{self.help} (default: {format_option_value(self.default)})" if self.default else self.help

    def parse(self, value: object) -> Any:
        """Return the typed form of `value`. A repeatable option accepts one item or a list.

        One item may list several choices, with commas between them.
        """
        if not self.repeatable:
            return self._parse_item(value)
        items = value if isinstance(value, list | tuple) else [value]
        if self.choices:
            items = [choice for item in items for choice in str(item).split(",")]
        return tuple(map(self._parse_item, items))

    def serialize_value(self, value: Any) -> SerializedValue:
        """Return `value` in the JSON and TOML types that `parse` accepts."""
        if self.repeatable:
            return list(map(str, value))
        return value if isinstance(value, int | float) else str(value)

    def is_path_value(self, value: object) -> bool:
        """Return whether `value` of this option is a file system path."""
        return self.kind == "path" or (self.kind == "model" and str(value).lower().endswith(".onnx"))

    def _parse_item(self, value: object) -> object:
        try:
            return self._convert_value(value)
        except ValueError as error:
            subject = f"{self.key} {str(value)!r}" if self.repeatable else self.key
            raise UsageError(f"{subject}: {error}") from None

    def _convert_value(self, value: object) -> object:
        if isinstance(value, list | tuple | dict | bytes):
            raise ValueError(f"expected a string or a number, got {type(value).__name__}")
        if self.kind in _COMPOUND_PARSERS:
            return _COMPOUND_PARSERS[self.kind](str(value))
        if self.kind in ("integer", "number"):
            parse_float = parse_seconds if self.metavar == "SECONDS" else parse_number
            numeric_value = parse_integer(value) if self.kind == "integer" else parse_float(value)
            check_range("the value", numeric_value, self.minimum, self.maximum)
            return numeric_value
        if self.kind == "path":
            return parse_path(value)
        text = format_option_value(value).strip()
        if self.kind == "flag":
            if text.lower() not in _BOOLEAN_STRINGS:
                raise ValueError(f"{text!r} is neither true nor false")
            return _BOOLEAN_STRINGS[text.lower()]
        if self.kind == "choice":
            if text.lower() not in self.choices:
                raise ValueError(f"{text!r} is not one of {', '.join(self.choices)}")
            return text.lower()
        if not text:
            raise ValueError("the value is empty")
        return str(parse_path(text)) if self.is_path_value(text) else text


def parse_path(value: object) -> Path:
    """Return `value` as a path with `~` expanded. Raise ValueError if it is not a valid path."""
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise ValueError(f"{value!r} is not a path")
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path.expanduser raises on a file named ~take.wav)


def normalize_key(key: str) -> str:
    """Return `key` in lower case, without leading dashes, and with dashes for underscores."""
    return key.lower().lstrip("-").replace("_", "-")


def make_unknown_name_error(category: str, name: str, valid_names: Iterable[str]) -> UsageError:
    """Return the error for a `name` of `category` that is not in `valid_names`, with the closest match."""
    names = list(valid_names)
    close_matches = get_close_matches(name.lower(), names, n=1)
    advice = f"did you mean {close_matches[0]!r}?" if close_matches else f"there are {', '.join(names)}"
    return UsageError(f"unknown {category} {name!r}; {advice}")
