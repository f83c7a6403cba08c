-- @description unchoir: self-check
-- @author unchoir
-- @version 0.1.0
-- @about
--   Tries unchoir in a new project tab, and reports whether this REAPER behaves as the script expects.
--   It needs the unchoir engine: install that, then run `unchoir bridge install reaper` once.

-- The real code stays with the engine, and is updated with it.
local record = loadfile(reaper.GetResourcePath() .. "/unchoir-engine.lua", "t", {})
local engine = record and record()
local start = engine and loadfile(engine.library .. "/start.lua")
if start then
  start(engine, "reaper/self_check")
else
  reaper.ShowMessageBox(
    "The unchoir engine was not found. In a terminal, run: unchoir bridge install reaper", "unchoir", 0)
end
