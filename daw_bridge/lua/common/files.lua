-- File access. Every write error, including a full disk, ends the action with a message that names the cause.
local import = ...
local errors = import("common/errors")

local files = {}

local FLOATS_PER_PACK_CALL = 512

local function check_result(path, result, reason)
  return result or errors.raise_error("Cannot write %s: %s", path, reason)
end

-- Returns whether `path` can be opened for reading.
function files.is_readable(path)
  local file = io.open(path, "rb")
  return file ~= nil and file:close()
end

-- Appends `bytes` to the file `path`, creating it if needed.
function files.append_bytes(path, bytes)
  local file = check_result(path, io.open(path, "ab"))
  local write_result, reason = file:write(bytes)
  check_result(path, file:close())
  check_result(path, write_result, reason)
end

-- Appends `values` to `path` as raw little-endian float32. If `count` is given, `values` may be a DAW's own array.
function files.append_floats(path, values, count)
  count = count or #values
  local chunks = {}
  for start_index = 1, count, FLOATS_PER_PACK_CALL do
    local end_index = math.min(start_index + FLOATS_PER_PACK_CALL - 1, count)
    local format = "<" .. ("f"):rep(end_index - start_index + 1)
    chunks[#chunks + 1] = string.pack(format, table.unpack(values, start_index, end_index))
  end
  files.append_bytes(path, table.concat(chunks))
end

-- Creates the file `path` with the content `bytes`, so that no reader sees it partly written.
function files.create_atomically(path, bytes)
  files.append_bytes(path .. ".tmp", bytes)
  check_result(path, os.rename(path .. ".tmp", path))
end

return files
