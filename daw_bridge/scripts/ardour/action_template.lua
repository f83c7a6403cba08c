ardour {
  ["type"] = "EditorAction",
  name = "unchoir: $name",
  license = "MIT",
  author = "unchoir",
  description = [[$description]],
}

-- An action slot stores a permanent copy of `factory`, so this stub only loads code that is upgraded with the engine.
function factory()
  return function()
    local function show_error(text)
      LuaDialog.Message("unchoir", text, LuaDialog.MessageType.Warning, LuaDialog.ButtonType.Close):run()
    end
    if not (io and os and loadfile) then
      return show_error("Ardour's sandbox prevents this script from starting the engine. "
        .. "Disable the preference that sandboxes all Lua scripts, and restart Ardour.")
    end
    local config_directory = ARDOUR.user_config_directory(-1)
    local load_record = loadfile(config_directory .. "/unchoir-engine.lua", "t", {})
    -- On Windows, Ardour returns paths in UTF-8, but loadfile and getenv use the system's ANSI code page.
    local app_data = os.getenv("LOCALAPPDATA")
    if not load_record and app_data and config_directory:find("[\128-\255]") then
      local directory_name = config_directory:match("[^/\\]*$$")
      load_record = loadfile(app_data .. "/" .. directory_name .. "/unchoir-engine.lua", "t", {})
      if not load_record then
        return show_error("The unchoir engine was not found. In a terminal, run: unchoir bridge install ardour\n\n"
          .. "If you have, the name of your Windows account has characters that Ardour's scripts cannot open. "
          .. "Set the Windows system locale to their language, or to UTF-8.")
      end
    end
    local engine = load_record and load_record()
    local run_entry_point = engine and loadfile(engine.library .. "/start.lua")
    if not run_entry_point then
      return show_error("The unchoir engine was not found. In a terminal, run: unchoir bridge install ardour")
    end
    run_entry_point(engine, "$entry_point")
  end
end
