-- For headless Ardour: creates an empty session, and fills three action slots as the Script Manager would.
local config_directory, session_directory, session_name, sample_rate = table.unpack(arg)

create_session(session_directory, session_name, tonumber(sample_rate))
Session:save_state("", false, false, false, false, false)
close_session()

local TEST_ACTION_SOURCE = [[
ardour { ["type"] = "EditorAction", name = "test" }
function factory()
  return function()
    local directory = ARDOUR.user_config_directory(-1)
    if IS_ACTION_RUNNING or not os.rename(directory .. "/request.lua", directory .. "/current_request.lua") then
      return
    end
    local request, load_error = loadfile(directory .. "/current_request.lua")
    local succeeded, value = pcall(request or function() error(load_error) end)
    local encode_json = loadfile(loadfile(directory .. "/unchoir-engine.lua")().library .. "/common/json.lua")()
    local reply = io.open(directory .. "/reply.tmp", "wb")
    reply:write(encode_json({ ok = succeeded, value = value }))
    reply:close()
    collectgarbage()
    os.rename(directory .. "/reply.tmp", directory .. "/reply.json")
  end
end]]

local function serialize_slot(number, source)
  local script = { ardour = function() end }
  assert(load(source, "action", "t", script))()
  return ("scripts[%d] = {n=%q, s=%q, f=%q, a={}, c=''} "):format(
    number, "action " .. number, source, string.dump(script.factory, true))
end

local function encode_base64(text)
  local digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
  return (text .. (" "):rep(-#text % 3)):gsub("...", function(triplet)
    local bits, encoded = (">I3"):unpack(triplet), ""
    for shift = 18, 0, -6 do
      local digit = (bits >> shift & 63) + 1
      encoded = encoded .. digits:sub(digit, digit)
    end
    return encoded
  end)
end

local function read_script(name)
  return assert(io.open(config_directory .. "/scripts/" .. name)):read("a")
end

local slots = encode_base64("scripts = {} " .. serialize_slot(1, read_script("unchoir.lua"))
  .. serialize_slot(2, TEST_ACTION_SOURCE) .. serialize_slot(3, read_script("unchoir_correct.lua")))
local file = assert(io.open(config_directory .. "/ui_scripts", "w"))
file:write('<UIScripts><ActionScript lua="Lua 5.3">', slots, "</ActionScript><ActionHooks/></UIScripts>")
file:close()
