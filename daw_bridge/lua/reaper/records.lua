-- Stores job records and file tags (records.py) as extension data of the stem tracks and of their takes, which REAPER
-- saves in the project file.
local import = ...
local project = import("reaper/project")

local records = {}

local TAG_KEY, RECORD_KEY_PREFIX = "P_EXT:unchoir_file", "P_EXT:unchoir_job_"

-- Stores `text`, the record of the job `job_id`, with `track`.
function records.store_record(track, job_id, text)
  reaper.GetSetMediaTrackInfo_String(track, RECORD_KEY_PREFIX .. job_id, text, true)
end

-- Returns the record of the job `job_id`, or nil.
function records.load_record(job_id)
  for _, track in ipairs(project.get_tracks()) do
    local _, text = reaper.GetSetMediaTrackInfo_String(track, RECORD_KEY_PREFIX .. job_id, "", false)
    if text ~= "" then
      return text
    end
  end
end

-- Stores `tag` with `take`, unless `tag` is nil.
function records.store_tag(take, tag)
  if tag then
    reaper.GetSetMediaItemTakeInfo_String(take, TAG_KEY, tag, true)
  end
end

-- Returns the tag of `take`, or nil.
function records.load_tag(take)
  local _, tag = reaper.GetSetMediaItemTakeInfo_String(take, TAG_KEY, "", false)
  return tag ~= "" and tag or nil
end

return records
