-- Creates the stems' mixer strips, with the processing and routing of their source.
local import = ...
local iterate = import("ardour/iterate")
local errors, files = import("common/errors"), import("common/files")
local gate, groups = import("ardour/gate"), import("ardour/groups")
local ports, session_xml = import("ardour/ports"), import("ardour/session_xml")

local strips = {}

local MAX_CONNECTION_POLLS, POLL_INTERVAL_MICROSECONDS = 100, 10000
local NO_GROUP = PBD.GroupControlDisposition.NoGroup

local find_element, remove_element = session_xml.find_element, session_xml.remove_element

-- Returns the presentation order that puts a new route directly below `route`.
function strips.get_order_below(route)
  return route:presentation_info_ptr():order() + 1
end

-- Returns the route in the list `routes`, once Ardour has connected it to the master bus. That happens in another
-- thread, and would overwrite any connection made earlier.
local function wait_for_new_route(routes, name)
  if routes:empty() then
    errors.raise_error("Ardour could not add the track “%s”.", name)
  end
  local route = routes:table()[1] -- front() would point into the list, and dangle once that is garbage-collected
  for _ = 1, MAX_CONNECTION_POLLS do
    if route:output():audio(ports.count_channels(route:output()) - 1):connected() then
      break
    end
    ARDOUR.LuaAPI.usleep(POLL_INTERVAL_MICROSECONDS)
  end
  return route
end

-- Returns a track at unity gain, with one input and one output for each channel of `connections`.
local function create_unity_track(name, order, connections)
  local channel_count = #connections
  local track = wait_for_new_route(Session:new_audio_track(
    channel_count, channel_count, groups.get_null_group(), 1, name, order, ARDOUR.TrackMode.Normal, false, false), name)
  if channel_count > 2 then
    track:panner_shell():set_bypassed(true)
  end
  ports.set_connections(track:output(), connections)
  return track
end

local function convert_to_bus(route_xml)
  for _, processor_type in ipairs({ "diskreader", "diskwriter", "triggerbox" }) do
    route_xml = remove_element(route_xml, "Processor", ('type="%s"'):format(processor_type))
  end
  route_xml = route_xml:gsub(' audio%-playlist="%d+"', "")
  return (route_xml:gsub('(<PresentationInfo [^>]*flags="[^"]*)AudioTrack', "%1AudioBus"))
end

local function reset_monitoring(route_xml)
  return (route_xml:gsub('(<Controllable name="monitor"[^>]* monitoring=")[^"]*', "%1"))
end

-- Assigns `route` to the VCAs of `route_xml`. A VCA's gain is relative to its value at the time of assignment, so it
-- is temporarily reset to that value. `xml` is the session's XML.
local function assign_vcas(route, route_xml, xml)
  for vca in iterate(Session:vca_manager():vcas()) do
    local fader, vca_xml = vca:gain_control(), find_element(xml, "VCA", ('number="%d"'):format(vca:number()))
    local fader_id = session_xml.get_attribute(find_element(vca_xml, "Controllable", 'name="gaincontrol"'), "id")
    local assignment_xml = find_element(route_xml, "master", ('id="%s"'):format(fader_id))
    if assignment_xml then
      local saved_gain = fader:get_value()
      fader:set_value(tonumber(session_xml.get_attribute(assignment_xml, "val-master")), NO_GROUP)
      route:to_slavable():assign(vca)
      fader:set_value(saved_gain, NO_GROUP)
    end
  end
end

-- Like Ardour's Duplicate command: copies effects, sends and automation, but no regions and no input connections.
local function duplicate_strip(source, name, order, is_bus, template_context)
  local route = source.tracks[1]
  local route_xml = find_element(template_context.xml, "Route", ('id="%s"'):format(session_xml.get_id(route)))
  local input_xml, start_index, end_index = find_element(route_xml, "IO", 'direction="Input"')
  input_xml = input_xml:gsub("<%a*Connection [^>]*>", "")
  route_xml = route_xml:sub(1, start_index - 1) .. input_xml .. route_xml:sub(end_index + 1)
  route_xml = route_xml:gsub('(<PresentationInfo [^>]*flags="[^"]*),OrderSet', "%1")
  route_xml = route_xml:gsub('(<PresentationInfo) order="%d+"', "%1")
  if source.needs_render then -- the render of a bus already includes its trim and polarity
    route_xml = remove_element(remove_element(route_xml, "Processor", 'type="trim"'), "Processor", 'type="polarity"')
  end
  template_context.file_count = template_context.file_count + 1
  local template_path = ("%s/strip-%d.template"):format(template_context.directory, template_context.file_count)
  files.create_atomically(template_path, is_bus and convert_to_bus(route_xml) or reset_monitoring(route_xml))

  local new_playlist = ARDOUR.PlaylistDisposition.NewPlaylist
  local copy = wait_for_new_route(Session:new_route_from_template(1, order, template_path, name, new_playlist), name)
  copy:input():disconnect_all(nil)
  ports.set_connections(copy:output(), ports.get_connections(route:output()))
  while source.needs_render and gate.is_gate(copy:nth_plugin(0)) do
    copy:remove_processor(copy:nth_plugin(0), nil, true)
  end
  assign_vcas(copy, route_xml, template_context.xml)
  return copy
end

-- Returns a track for each of `track_names`, and a list of all new routes. `template_context` holds the `directory`
-- and `file_count` of the temporary template files, and the session's `xml`.
--
-- If `source` has no effects, each track is a copy of its strip. Nonlinear effects must process the sum of the stems,
-- so otherwise the tracks are at unity gain and feed one copy, which is a bus. Stems of input routes need no copy.
function strips.create_stem_tracks(source, track_names, template_context)
  local route, tracks = source.tracks[1], {}
  local order = strips.get_order_below(source.tracks[#source.tracks])
  local bus, connections
  if source.input_routes then
    connections = ports.get_connections(source.input_routes[1]:output())
  elseif source.needs_render or not route:nth_plugin(0):isnil() then
    bus = duplicate_strip(source, source.name .. " stems", order, true, template_context)
    connections = ports.get_port_names(bus:input())
  end
  for index, name in ipairs(track_names) do
    tracks[index] = connections and create_unity_track(name, order + index - 1, connections)
      or duplicate_strip(source, name, order + index - 1, false, template_context)
    if route:soloed() then
      tracks[index]:solo_control():set_value(1, NO_GROUP)
    end
  end
  local new_routes = table.move(tracks, 1, #tracks, 1, {})
  new_routes[#new_routes + 1] = bus
  return tracks, new_routes
end

return strips
