-- Describes the stems' takes as the clips of common/correction_plan.lua, and replaces parts of them.
local import = ...
local items, project, records = import("reaper/items"), import("reaper/project"), import("reaper/records")
local tracks = import("reaper/tracks")

local clips = {}

local get_item_value, get_take_value = reaper.GetMediaItemInfo_Value, reaper.GetMediaItemTakeInfo_Value

-- Returns why `clip` does not play its file once, forwards and at the original speed, or nil if it does.
local function find_time_mapping_error(clip, is_section)
  local excess_duration = math.max(-clip.file_offset, clip.file_offset + clip.duration - clip.file_duration)
  if get_take_value(clip.take, "D_PLAYRATE") ~= 1 or reaper.GetTakeNumStretchMarkers(clip.take) > 0 then
    return "is time-stretched"
  elseif is_section then
    return "is reversed or is a section of its file"
  elseif get_item_value(clip.item, "B_LOOPSRC") ~= 0 and project.to_samples(excess_duration) > 0 then
    return "is looped"
  end
end

local function describe_take(track, item, take, tag)
  local pcm_source = reaper.GetMediaItemTake_Source(take)
  local parent_source = reaper.GetMediaSourceParent(pcm_source) -- a section wraps the file's source
  pcm_source = parent_source or pcm_source
  local clip = {
    tag = tag, track_id = track, track_name = tracks.get_name(track), channels = {},
    start = get_item_value(item, "D_POSITION"), duration = get_item_value(item, "D_LENGTH"),
    file_offset = get_take_value(take, "D_STARTOFFS"), file_duration = reaper.GetMediaSourceLength(pcm_source),
    is_active = take == reaper.GetActiveTake(item), is_muted = not items.is_audible(track, item),
    item = item, take = take,
  }
  clip.fade_in, clip.fade_out = items.get_fade_durations(item)
  for index = 1, reaper.GetMediaSourceNumChannels(pcm_source) do
    clip.channels[index] = { path = reaper.GetMediaSourceFileName(pcm_source, ""), channel = index - 1 }
  end
  local reason = find_time_mapping_error(clip, parent_source ~= nil)
  clip.restrictions = { reason and { start = clip.start, stop = clip.start + clip.duration, reason = reason } }
  return clip
end

-- Returns a clip for each take that has a tag.
function clips.get_stem_clips()
  local stem_clips = {}
  for _, track in ipairs(project.is_open() and project.get_tracks() or {}) do
    for item_index = 0, reaper.CountTrackMediaItems(track) - 1 do
      local item = reaper.GetTrackMediaItem(track, item_index)
      for take_index = 0, reaper.CountTakes(item) - 1 do
        local take = reaper.GetTake(item, take_index)
        local tag = take and records.load_tag(take)
        stem_clips[#stem_clips + 1] = tag and describe_take(track, item, take, tag)
      end
    end
  end
  return stem_clips
end

-- Makes `item`, which is `piece` of `clip`, play the piece's file. The active take keeps its gain, effects and
-- envelopes, because only its source changes.
local function replace_source(item, clip, piece)
  local take = reaper.GetActiveTake(item)
  local old_source, old_offset = reaper.GetMediaItemTake_Source(take), get_take_value(take, "D_STARTOFFS")
  reaper.SetMediaItemTake_Source(take, piece.pcm_source)
  reaper.SetMediaItemTakeInfo_Value(take, "D_STARTOFFS", old_offset - piece.file_shift)
  reaper.GetSetMediaItemTakeInfo_String(take, "P_NAME", clip.track_name .. " (corrected)", true)
  records.store_tag(take, piece.tag)
  if piece.keep_old then
    local old_take = reaper.AddTakeToMediaItem(item)
    reaper.SetMediaItemTake_Source(old_take, old_source)
    reaper.SetMediaItemTakeInfo_Value(old_take, "D_STARTOFFS", old_offset)
    reaper.GetSetMediaItemTakeInfo_String(old_take, "P_NAME", clip.track_name, true)
    records.store_tag(old_take, clip.tag)
    reaper.SetMediaItemInfo_Value(item, "B_ALLTAKESPLAY", 0)
    reaper.SetActiveTake(take)
  else
    reaper.PCM_Source_Destroy(old_source)
  end
end

-- Applies `replacements`, a result of `list_replacements`, as one undo step. After an error, undoes its changes.
function clips.replace_clips(replacements)
  local has_changed = false
  project.run_undo_step("unchoir: correct", function()
    for _, replacement in ipairs(replacements) do
      local clip = replacement.clip
      for _, piece in ipairs(replacement.pieces) do
        piece.pcm_source = items.load_source(piece.path)
        if piece.stop then
          items.split_item(clip.item, piece.stop)
          has_changed = true
        end
        replace_source(piece.start and items.split_item(clip.item, piece.start) or clip.item, clip, piece)
        has_changed = true
      end
    end
  end, function() return has_changed end)
end

return clips
