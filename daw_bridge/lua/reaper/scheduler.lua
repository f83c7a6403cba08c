-- Runs the action as a coroutine, so that REAPER stays responsive while it waits.
--
-- REAPER does not document calling its API from a coroutine. The coroutine therefore holds control flow only: it
-- passes every function that uses `reaper` or `gfx` to the main thread.
local scheduler = {}

local function unwrap_results(succeeded, ...)
  if not succeeded then
    error((...), 0)
  end
  return ...
end

-- Calls `callback` with the remaining arguments on the main thread, within the current tick. Returns its results.
function scheduler.call_on_main_thread(callback, ...)
  if not coroutine.isyieldable() then
    return callback(...)
  end
  return unwrap_results(coroutine.yield(callback, ...))
end

-- Returns a function that calls `callback` on the main thread.
function scheduler.bind_to_main_thread(callback)
  return function(...) return scheduler.call_on_main_thread(callback, ...) end
end

-- Suspends the coroutine until REAPER's next tick.
function scheduler.wait_for_tick()
  coroutine.yield()
end

-- Starts `body` as the coroutine. REAPER calls `on_exit` when the script ends, also if the user stops it.
function scheduler.start_coroutine(body, on_exit)
  local thread = coroutine.create(body)
  local function resume_thread(...)
    local request = table.pack(assert(coroutine.resume(thread, ...)))
    if request[2] then
      return resume_thread(pcall(table.unpack(request, 2, request.n)))
    elseif coroutine.status(thread) ~= "dead" then
      reaper.defer(resume_thread)
    end
  end
  reaper.atexit(on_exit)
  resume_thread()
end

return scheduler
