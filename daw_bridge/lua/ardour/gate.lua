-- Controls the "unchoir gate" plug-in (scripts/ardour/unchoir_gate.lua), a sample-accurate mute.
local import = ...
local errors, spans = import("common/errors"), import("common/spans")

local gate = {}

local PLUGIN_NAME = "unchoir gate"
local LAST_INDEX = -1

-- Returns whether `processor`, which may be a null object, is a gate.
function gate.is_gate(processor)
  return not processor:isnil() and processor:name() == PLUGIN_NAME
end

local function insert_gate(route, index)
  local plugin = ARDOUR.LuaAPI.new_luaproc_with_time_domain(Session, PLUGIN_NAME, Temporal.TimeDomain.AudioTime)
  if plugin:isnil() then
    errors.raise_error("Ardour has not found the plug-in “%s” yet. Restart Ardour, and try again.", PLUGIN_NAME)
  end
  local automation = ARDOUR.LuaAPI.plugin_automation(plugin, 0)
  automation:add(Temporal.timepos_t(0), 0, false, false) -- keeps the gate open after its spans are undone
  if automation:events():front().when:is_beats() then -- Ardour 8 and 9 ignore the requested time domain
    errors.raise_error("Beat time is too coarse to mute a bus exactly. Set the session's time domain to audio time.")
  elseif route:add_processor_by_index(plugin, index, nil, true) ~= 0 then
    errors.raise_error("Cannot add the plug-in “%s” to “%s”.", PLUGIN_NAME, route:name())
  end
  local parameter = Evoral.Parameter(ARDOUR.AutomationType.PluginAutomation, 0, 0)
  plugin:to_automatable():automation_control(parameter, false):set_automation_state(ARDOUR.AutoState.Play)
  return plugin
end

-- Returns a new gate on `route`, before its effects but after the gates of earlier runs.
function gate.insert_before_effects(route)
  local index = 0
  while gate.is_gate(route:nth_plugin(index)) do
    index = index + 1
  end
  return insert_gate(route, index)
end

-- Returns a new gate at the end of the processor chain of `route`.
function gate.insert_at_output(route)
  return insert_gate(route, LAST_INDEX)
end

-- Automates the gate `plugin` to mute during `span_list`. Returns the change as a command for the undo history.
function gate.mute_spans(plugin, span_list)
  local automation = ARDOUR.LuaAPI.plugin_automation(plugin, 0)
  local previous_state = automation:get_state()
  for _, span in ipairs(span_list) do
    automation:add(Temporal.timepos_t(span.start), 1, false, false)
    automation:add(Temporal.timepos_t(spans.get_stop(span)), 0, false, false)
  end
  return automation:memento_command(previous_state, automation:get_state())
end

return gate
