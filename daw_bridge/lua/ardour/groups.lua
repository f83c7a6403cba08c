-- Route groups, whose API differs between Ardour 7 to 8, 9.0 to 9.2, and 9.3 or later.
local import = ...
local iterate = import("ardour/iterate")

local groups = {}

local UNSHARED_PROPERTIES = { "gain", "mute", "solo", "recenable", "route_active", "color", "monitoring" }

-- Returns the value that means "no group" when creating a route: a null object in Ardour 9, and nil before.
function groups.get_null_group()
  local is_bound, group = pcall(ARDOUR.RouteGroup)
  return is_bound and group or nil
end

local function is_registered(name)
  for group in iterate(Session:route_groups()) do
    if group:name() == name then
      return true
    end
  end
  return false
end

-- Puts `routes` in the group `name`, colored `rgba`, so that they are selected and edited together.
-- Ardour 9 leaves registering a new group to the caller, and Lua can do that only from 9.3: until then, does nothing.
function groups.create_group(name, routes, rgba)
  local group = Session:new_route_group(name)
  if not is_registered(name) and not pcall(function() Session:add_route_group(group) end) then
    return
  end
  for _, property in ipairs(UNSHARED_PROPERTIES) do
    group["set_" .. property](group, false)
  end
  group:set_rgba(rgba)
  for _, route in ipairs(routes) do
    group:add(route)
  end
end

return groups
