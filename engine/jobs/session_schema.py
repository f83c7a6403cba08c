"""Parses and validates the TOML of a session file. Every error is a `UsageError`."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

from unchoir.engine.errors import UsageError
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.options import Option, make_unknown_name_error, normalize_key
from unchoir.engine.jobs.request import OPTIONS, check_option_applies, parse_method_name

VERSION = 1

KEYS: Mapping[str, Option] = {
    "input": Option("path", "a file, or a directory of them", key="input"),
    "method": Option("choice", "how to separate it", choices=tuple(METHODS), key="method"),
    **OPTIONS,
}
_TOP_LEVEL_KEYS = ("version", "defaults", "job")
_BACKSLASH_ADVICE = "write a Windows path in 'single quotes', or with forward slashes"

type Settings = dict[str, Any]
"""Typed values by key. None is the file's "", which overrides a shared default with the built-in one."""


def parse_toml(text: str) -> dict[str, Any]:
    """Return the top-level entries of the TOML `text`, with normalized keys."""
    try:
        return {normalize_key(key): value for key, value in tomllib.loads(text).items()}
    except RecursionError:
        raise UsageError("it is nested too deeply to be a session") from None
    except ValueError as error:
        advice = ""
        if re.search("escape|hex|Unicode", str(error), re.I):
            advice = f"; {_BACKSLASH_ADVICE}"
        elif re.search("[\xa0“”‘’]", text):
            advice = "; look for curly quotes and no-break spaces, which word processors insert"
        raise UsageError(f"it is not valid TOML: {error}{advice}") from None


def check_top_level(tables: Mapping[str, Any]) -> None:
    """Validate the version and the keys of `tables`."""
    version = tables.get("version", VERSION)
    if str(version) not in (str(VERSION), str(float(VERSION))):
        raise UsageError(f"it is of version {version}, and this unchoir reads version {VERSION}; upgrade it")
    for key in tables:
        if key in KEYS:
            raise UsageError(f"{key} belongs under [defaults] or a [[job]]")
        if key not in _TOP_LEVEL_KEYS:
            raise make_unknown_name_error("key", key, _TOP_LEVEL_KEYS)


def parse_defaults(table: object) -> dict[str, Settings]:
    """Return the settings of the [defaults] `table` by method, with the shared ones under the empty key."""
    if not isinstance(table, dict):
        raise UsageError("expected one table")
    defaults = {
        "": parse_settings({key: value for key, value in table.items() if not isinstance(value, dict)})
    }
    for name, method_table in table.items():
        if isinstance(method_table, dict):
            defaults[parse_method_name(name)] = settings = parse_settings(method_table)
            for key in settings:
                check_option_applies(KEYS[key], parse_method_name(name))
    if any("input" in settings or (method and "method" in settings) for method, settings in defaults.items()):
        raise UsageError("input belongs under a [[job]], and method there or directly under [defaults]")
    return defaults


def parse_settings(table: Mapping[str, object]) -> Settings:
    """Return the typed values of `table` by normalized key."""
    settings: Settings = {}
    for raw_key, value in table.items():
        key = normalize_key(raw_key)
        if key not in KEYS:
            raise make_unknown_name_error("key", raw_key, KEYS)
        if key in settings:
            raise UsageError(f"{key} is given twice")
        settings[key] = None if value is None or value == "" else KEYS[key].parse(value)
        if KEYS[key].kind == "path" and re.search(r"[\b\t\n\f\r\x1b]", str(value)):
            raise UsageError(f"{key}: {value!r} contains a control character; {_BACKSLASH_ADVICE}")
    return settings
