"""Serializes Python values as Lua source, the format of all data that the DAW scripts read."""

import os
import re
from collections.abc import Mapping, Sequence

_BYTE_TO_ESCAPE = re.compile(rb'[^ -~]|["\\]')


def serialize_to_lua(value: object) -> str:
    """Return `value` as an ASCII Lua literal. Strings are escaped bytewise, so they cannot run as code."""
    match value:
        case None:
            return "nil"
        case bool():
            return str(value).lower()
        case int() | float():
            return str(value)
        case str() | os.PathLike():
            encoded = os.fspath(value).encode(errors="surrogateescape")
            return '"' + _BYTE_TO_ESCAPE.sub(lambda byte: b"\\%03d" % byte[0][0], encoded).decode() + '"'
        case Mapping():
            entries = (f"[{serialize_to_lua(key)}]={serialize_to_lua(item)}" for key, item in value.items())
            return "{" + ",".join(entries) + "}"
        case Sequence():
            return "{" + ",".join(map(serialize_to_lua, value)) + "}"
    raise TypeError(f"cannot serialize {type(value).__name__} to Lua: {value!r}")
