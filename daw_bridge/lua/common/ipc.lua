-- File-based communication with the helper process. ipc.py is the other end, and describes the protocol.
local import = ...
local errors, files, encode_json = import("common/errors"), import("common/files"), import("common/json")

local HelperConnection = {}
HelperConnection.__index = HelperConnection

local HEARTBEAT_TIMEOUT_SECONDS = 30

-- Starts the helper through `host`, with the paths in the record `engine`. Returns a connection to it.
-- The command line never contains text from the project.
function HelperConnection.launch_helper(engine, host)
  if not files.is_readable(engine.python) then
    errors.raise_error("The engine is no longer at %s. In a terminal, run: unchoir bridge install %s",
      engine.python, host.key)
  end
  local job_id = ("%d-%s-%d"):format(os.time(), tostring({}):match("%x+$"), math.random(1 << 30))
  -- -E and -P make Python ignore the DAW's PYTHON* variables and its working directory.
  host.launch_process({ engine.python, "-E", "-P", "-m", "unchoir.daw_bridge.helper", engine.home, job_id })
  return setmetatable({ directory = engine.home .. "/bridge/jobs/" .. job_id, host = host }, HelperConnection)
end

local function read_status(directory)
  local load_status = loadfile(directory .. "/status.lua", "t", {})
  return load_status and load_status() or {}
end

-- Returns the first status that contains `key`. Until then, shows a progress bar labeled `progress_text`.
function HelperConnection:wait_for_status(key, progress_text)
  local last_heartbeat, last_time, seconds_since_heartbeat
  while true do
    local status = read_status(self.directory)
    if status.error then
      errors.raise_error("%s", status.error)
    elseif status[key] then
      return status
    end
    -- Counts observed clock changes, so that a system suspend adds only one second.
    if status.heartbeat ~= last_heartbeat or not seconds_since_heartbeat then
      last_heartbeat, seconds_since_heartbeat = status.heartbeat, 0
    elseif os.time() ~= last_time then
      last_time, seconds_since_heartbeat = os.time(), seconds_since_heartbeat + 1
    end
    if seconds_since_heartbeat > HEARTBEAT_TIMEOUT_SECONDS then
      errors.raise_error("The engine did not respond within %d seconds. In a terminal, run: unchoir doctor",
        HEARTBEAT_TIMEOUT_SECONDS)
    end
    self.host.show_progress(progress_text, status.progress)
  end
end

-- Sends the table `job` to the helper as job.json.
function HelperConnection:submit_job(job)
  files.create_atomically(self.directory .. "/job.json", encode_json(job))
end

-- Keeps the job's output. Call this before importing it: the project may refer to it even if the import fails partway.
function HelperConnection:keep_output()
  self.should_keep_output = true
end

-- Ends the helper. Unless `keep_output` was called, it first cancels the job and deletes its output.
function HelperConnection:send_keep_decision()
  -- The file is a sibling of the job directory, which a helper that is still starting has not created yet.
  pcall(files.append_bytes, self.directory .. (self.should_keep_output and ".keep" or ".drop"), "")
end

return HelperConnection
