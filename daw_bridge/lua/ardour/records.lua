-- Stores job records and file tags (records.py) in the comments of the stem tracks. No other text that Lua can write is
-- saved in the session file.
local import = ...
local iterate = import("ardour/iterate")
local session_xml = import("ardour/session_xml")

local records = {}

local HEADING = 'The action "unchoir: correct the selection" needs these lines:'

local function append_entry(route, entry_type, key, text)
  local comment = route:comment()
  for _, line in ipairs({ HEADING, ("unchoir-%s %s %s"):format(entry_type, key, text) }) do
    if not comment:find(line, 1, true) then
      comment = (comment == "" and "" or comment .. "\n") .. line
    end
  end
  route:set_comment(comment, nil)
end

local function load_entries(entry_type)
  local entries = {}
  for route in iterate(Session:get_routes()) do
    for key, text in route:comment():gmatch("unchoir%-" .. entry_type .. " (%w+) (%S+)") do
      entries[key] = text
    end
  end
  return entries
end

-- Stores `text`, the record of the job `job_id`, with `route`.
function records.store_record(route, job_id, text)
  append_entry(route, "job", job_id, text)
end

-- Returns the record of the job `job_id`, or nil.
function records.load_record(job_id)
  return load_entries("job")[job_id]
end

-- Stores `tag` with `route`, for every region that plays the file of `region`.
function records.store_tag(route, region, tag)
  append_entry(route, "file", session_xml.get_id(region:source(0)), tag)
end

-- Returns a function that returns the tag of a region's file, or nil.
function records.create_tag_lookup()
  local tags = load_entries("file")
  return function(region) return tags[session_xml.get_id(region:source(0))] end
end

return records
