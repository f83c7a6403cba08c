-- Reads the session's XML, for what has no Lua binding: region markers, fades, aux send targets and mixer strips.
local import = ...
local errors = import("common/errors")

local session_xml = {}

local ENTITIES = { lt = "<", gt = ">", amp = "&", quot = '"', apos = "'" }

-- Returns the id under which the XML stores the session object `object`.
function session_xml.get_id(object)
  return object:to_stateful():id():to_s()
end

-- Returns the XML of the session's current state. It is saved as Ardour's crash recovery file (".pending"), so the
-- user's session file is not modified.
function session_xml.read_xml()
  local path = ("%s/%s.pending"):format(Session:path(), (Session:snap_name():gsub("[/\\]", "_")))
  Session:save_state("", true, false, false, false, false)
  local file = io.open(path, "rb")
  if not file and path:find("[\128-\255]") and (path:find("^%a:") or path:find("^\\\\")) then
    errors.raise_error("On Windows, Ardour's scripts cannot open a path with non-ASCII characters: %s. "
      .. "Use Session > Save As, with only ASCII characters in the name and the location.", path)
  elseif not file then
    errors.raise_error("Cannot write to the session's directory, %s", Session:path())
  end
  local xml = file:read("a")
  file:close()
  return xml
end

-- Returns the number of superclocks, the unit of audio time in `xml`, in one sample.
function session_xml.get_superclocks_per_sample(xml)
  return tonumber(xml:match('superclocks%-per%-second="(%d+)"')) / Session:nominal_sample_rate()
end

-- Returns the first element `name` in `xml` whose start tag contains `attribute_text`, and its start and end indices.
-- Pattern matching suffices: the elements of interest never nest, and Ardour escapes angle brackets in text.
function session_xml.find_element(xml, name, attribute_text)
  for start_index, tag, content_index in xml:gmatch("()(<" .. name .. " [^>]*>)()") do
    if tag:find(" " .. attribute_text, 1, true) then
      local end_index = tag:sub(-2) == "/>" and content_index - 1
        or select(2, xml:find("</" .. name .. ">", content_index, true))
      return xml:sub(start_index, end_index), start_index, end_index
    end
  end
end

-- Returns `xml` without the element that `find_element` finds for `name` and `attribute_text`.
function session_xml.remove_element(xml, name, attribute_text)
  local element, start_index, end_index = session_xml.find_element(xml, name, attribute_text)
  return element and xml:sub(1, start_index - 1) .. xml:sub(end_index + 1) or xml
end

-- Returns the unescaped value of the attribute `name` in `tag`, or nil.
function session_xml.get_attribute(tag, name)
  local escaped_value = tag:match(" " .. name:gsub("%-", "%%-") .. '="([^"]*)"')
  return escaped_value and (escaped_value:gsub("&(#?%w+);", function(entity)
    return ENTITIES[entity] or utf8.char(tonumber((entity:gsub("^#x", "0x"):gsub("^#", ""))))
  end))
end

return session_xml
