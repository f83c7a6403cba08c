std = "lua53"
max_line_length = 120
include_files = { "daw_bridge/**/*.lua", "tests/**/*.lua" }

local ardour = {
  "ARDOUR", "ArdourUI", "C", "Editing", "Editor", "Evoral", "LuaDialog", "PBD", "Session", "Temporal", "ardour",
  os = { fields = { "forkexec" } },
}
local plugin = { read_globals = { "ARDOUR", "CtrlPorts", "Session", "ardour", "self" }, allow_defined_top = true, ignore = { "131" } }
local reaper = { read_globals = { "reaper" }, globals = { "gfx" } }

files["daw_bridge/lua/ardour"] = { read_globals = ardour }
files["daw_bridge/scripts/ardour/action_template.lua"] = { read_globals = ardour, globals = { "factory" } }
files["daw_bridge/scripts/ardour/unchoir_gate.lua"] = plugin
files["daw_bridge/lua/reaper"] = reaper
files["daw_bridge/scripts/reaper"] = reaper

files["tests/daw_bridge/ardour_helpers.lua"] = {
  read_globals = ardour,
  globals = { "IS_ACTION_RUNNING", "LuaDialog", "ON_JOB_SUBMITTED", "loadfile", "os.rename" },
  ignore = { "241/T" },
}
files["tests/daw_bridge/ardour_latency_plugin.lua"] = plugin
files["tests/daw_bridge/ardour_setup.lua"] = { read_globals = { "Session", "close_session", "create_session" } }
files["tests/daw_bridge/reaper_double"] = { globals = { "reaper", "gfx", "loadfile" } }
