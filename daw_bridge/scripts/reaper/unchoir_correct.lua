-- @description unchoir: correct the selection
-- @author unchoir
-- @version 0.1.0
-- @about
--   Makes the lead stem follow another voice in the razor edits or the time selection.
--   It needs the unchoir engine: install that, then run `unchoir bridge install reaper` once.

-- This stub only loads code that is upgraded with the engine.
local load_record = loadfile(reaper.GetResourcePath() .. "/unchoir-engine.lua", "t", {})
local engine = load_record and load_record()
local run_entry_point = engine and loadfile(engine.library .. "/start.lua")
if run_entry_point then
  run_entry_point(engine, "reaper/correct")
else
  reaper.ShowMessageBox(
    "The unchoir engine was not found. In a terminal, run: unchoir bridge install reaper", "unchoir", 0)
end
