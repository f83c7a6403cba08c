"""Runs the bridge's Lua modules in plain Lua 5.3, with no DAW."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from unchoir import daw_bridge
from unchoir.daw_bridge.lua_serializer import serialize_to_lua

requires_lua = pytest.mark.skipif(
    not all(map(shutil.which, ("lua5.3", "lua5.4"))), reason="needs Lua 5.3 and 5.4"
)

PACKAGE_DIRECTORY = Path(daw_bridge.__file__).parent
PRELUDE = """
local function import(name) return loadfile(package_directory .. "/lua/" .. name .. ".lua")(import) end
local function make_stub(return_values)
  local stub = {}
  for name, value in pairs(return_values) do stub[name] = function() return value end end
  return stub
end
local function make_list(values)
  return { iter = function()
    local index = 0
    return function() index = index + 1 return values[index] end
  end }
end
"""


def run_lua(code, **variables):
    """Run `code` with `variables` as locals, and return its result."""
    variables["package_directory"] = PACKAGE_DIRECTORY
    declarations = "".join(f"local {name} = {serialize_to_lua(value)}\n" for name, value in variables.items())
    program = f'{declarations}{PRELUDE}io.write(import("common/json")((function() {code} end)()))'
    return json.loads(subprocess.check_output(["lua5.3", "-"], input=program.encode()))
