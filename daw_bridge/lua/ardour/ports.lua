-- The audio ports of a route's input or output (an `io_object`). Connections are a list of port names per channel.
local import = ...
local iterate = import("ardour/iterate")
local errors = import("common/errors")

local ports = {}

-- Returns the number of audio ports of `io_object`.
function ports.count_channels(io_object)
  return io_object:n_ports():n_audio()
end

-- The backend prefixes a port's name with Ardour's client name, which has no Lua binding.
local function find_backend_name(port)
  local direction = port:sends_output() and ARDOUR.PortFlags.IsOutput or ARDOUR.PortFlags.IsInput
  local _, arguments = Session:engine():get_backend_ports("", ARDOUR.DataType("audio"), direction, C.StringVector())
  for name in iterate(arguments[4]) do
    if name:match("^[^:]*:(.*)") == port:name() then
      return name
    end
  end
  errors.raise_error("Start Ardour's audio engine first, under Window > Audio/MIDI Setup.")
end

-- Returns the current connections of `io_object`, sorted within each channel.
function ports.get_connections(io_object)
  local connections = {}
  for channel = 1, ports.count_channels(io_object) do
    local port_name = find_backend_name(io_object:audio(channel - 1))
    local _, arguments = Session:engine():get_connections(port_name, C.StringVector())
    connections[channel] = arguments[2]:table()
    table.sort(connections[channel])
  end
  return connections
end

-- Returns the ports of `io_object` as the connections that another route would need to connect to it.
function ports.get_port_names(io_object)
  local connections = {}
  for channel = 1, ports.count_channels(io_object) do
    connections[channel] = { find_backend_name(io_object:audio(channel - 1)) }
  end
  return connections
end

-- Adds `connections` to those of `io_object`.
function ports.add_connections(io_object, connections)
  for channel = 1, math.min(#connections, ports.count_channels(io_object)) do
    for _, name in ipairs(connections[channel]) do
      io_object:connect(io_object:audio(channel - 1), name, nil)
    end
  end
end

-- Replaces the connections of `io_object` with `connections`.
function ports.set_connections(io_object, connections)
  io_object:disconnect_all(nil)
  ports.add_connections(io_object, connections)
end

return ports
