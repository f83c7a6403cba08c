-- Decides at which point a bus or a sum is rendered, and so where it is muted and where its stems are routed.
--
-- A source has `input_routes` if its signal is exactly the sum of those routes' outputs, which share one destination:
-- summed tracks, or the tracks of a bus. Its stems go to that destination. Any other bus is rendered at its own input.
local import = ...
local iterate = import("ardour/iterate")
local errors, encode_json = import("common/errors"), import("common/json")
local ports, session_xml = import("ardour/ports"), import("ardour/session_xml")

local routing = {}

local function encode_destination(route)
  return encode_json(ports.get_connections(route:output()))
end

-- Input routes are rendered through the master bus's input.
local function can_render(route)
  return route:data_type():to_string() == "audio"
    and ports.count_channels(route:output()) <= ports.count_channels(Session:master_out():input())
end

-- Sets the `input_routes` of the summed `source`, or raises an error if its tracks cannot be summed.
function routing.prepare_sum(source)
  local first_route = source.tracks[1]
  for _, route in ipairs(source.tracks) do
    if encode_destination(route) ~= encode_destination(first_route) then
      errors.raise_error("“%s” and “%s” cannot be summed, because they are routed to different outputs.",
        first_route:name(), route:name())
    elseif not can_render(route) then
      errors.raise_error("“%s” has more channels than the master bus. Route the tracks to a bus, and select that.",
        route:name())
    end
  end
  source.input_routes = source.tracks
end

-- Returns the routes whose only destination is `bus`, or nil if the bus has any other input, such as an aux send.
-- `xml` is the session's XML.
function routing.find_input_routes(bus, xml)
  if xml:find((' target="%s"'):format(session_xml.get_id(bus)), 1, true) then
    return nil
  end
  local input_routes, bus_ports = {}, encode_json(ports.get_port_names(bus:input()))
  for route in iterate(Session:get_routes()) do
    if encode_destination(route) == bus_ports and can_render(route) then
      input_routes[#input_routes + 1] = route
    end
  end
  for _, connected_ports in ipairs(ports.get_connections(bus:input())) do
    if #connected_ports ~= #input_routes then
      return nil
    end
  end
  return input_routes[1] and input_routes
end

return routing
