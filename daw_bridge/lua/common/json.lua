local function escape_character(character)
  return ("\\u%04x"):format(character:byte())
end

-- Returns `value` as JSON. An empty table is encoded as an array.
local function encode_json(value)
  if type(value) == "string" then
    return '"' .. value:gsub('[\0-\31"\\]', escape_character) .. '"'
  elseif math.type(value) == "float" then
    return (("%.17g"):format(value):gsub(",", ".")) -- the DAW's locale may use a decimal comma
  elseif type(value) ~= "table" then
    return tostring(value)
  end
  local entries = {}
  if next(value) == nil or value[1] ~= nil then
    for index, item in ipairs(value) do
      entries[index] = encode_json(item)
    end
    return "[" .. table.concat(entries, ",") .. "]"
  end
  for key, item in pairs(value) do
    entries[#entries + 1] = encode_json(key) .. ":" .. encode_json(item)
  end
  return "{" .. table.concat(entries, ",") .. "}"
end

return encode_json
