-- Finds, splits, mutes and adds media items.
local import = ...
local errors, spans, project = import("common/errors"), import("common/spans"), import("reaper/project")
local records = import("reaper/records")

local items = {}

local FIXED_LANES = 2 -- a value of I_FREEMODE

local get_value, set_value = reaper.GetMediaItemInfo_Value, reaper.SetMediaItemInfo_Value

-- Returns the span of `item` on the timeline.
function items.get_span(item)
  local position = get_value(item, "D_POSITION")
  return project.to_span(position, position + get_value(item, "D_LENGTH"))
end

-- C_LANEPLAYS is -1 on a hidden lane, and 0 on a silent fixed lane. Without fixed lanes, 0 has no meaning.
local function is_on_playing_lane(track, item)
  local lane_state = get_value(item, "C_LANEPLAYS")
  return lane_state > 0 or lane_state == 0 and reaper.GetMediaTrackInfo_Value(track, "I_FREEMODE") ~= FIXED_LANES
end

-- Returns whether `item` on `track` is unmuted and on a lane that plays.
function items.is_audible(track, item)
  return get_value(item, "B_MUTE") == 0 and is_on_playing_lane(track, item)
end

-- Returns the audible items of `track` whose `media_type` is "audio" or "midi". If `span_list` is given, returns only
-- those that overlap it.
function items.find_audible_items(track, media_type, span_list)
  local matches = {}
  for index = 0, reaper.CountTrackMediaItems(track) - 1 do
    local item = reaper.GetTrackMediaItem(track, index)
    local take = reaper.GetActiveTake(item)
    if take and reaper.TakeIsMIDI(take) == (media_type == "midi") and items.is_audible(track, item)
      and (not span_list or spans.overlaps_any(items.get_span(item), span_list)) then
      matches[#matches + 1] = item
    end
  end
  return matches
end

-- Returns the lengths of the fade-in and the fade-out of `item`, in seconds.
function items.get_fade_durations(item)
  return math.max(get_value(item, "D_FADEINLEN"), get_value(item, "D_FADEINLEN_AUTO")),
    math.max(get_value(item, "D_FADEOUTLEN"), get_value(item, "D_FADEOUTLEN_AUTO"))
end

-- Returns `span_list` extended over each fade on `track` that it overlaps, because a split would change a fade's shape.
function items.include_fades(track, span_list)
  local fades = {}
  for _, item in ipairs(items.find_audible_items(track, "audio")) do
    local span, fade_in_duration, fade_out_duration = items.get_span(item), items.get_fade_durations(item)
    local fade_out_length = project.to_samples(fade_out_duration)
    fades[#fades + 1] = { start = span.start, length = project.to_samples(fade_in_duration) }
    fades[#fades + 1] = { start = spans.get_stop(span) - fade_out_length, length = fade_out_length }
  end
  return spans.extend_spans(span_list, fades)
end

-- Splits `left_item` at `time`, and returns the right item. Removes the overlap and the fades that REAPER's
-- preferences may add to a split.
function items.split_item(left_item, time)
  local right_item = reaper.SplitMediaItem(left_item, time)
    or errors.raise_error("REAPER could not split an item at %.3f s.", time)
  local overlap = time - get_value(right_item, "D_POSITION")
  set_value(left_item, "D_LENGTH", time - get_value(left_item, "D_POSITION"))
  set_value(right_item, "D_POSITION", time)
  set_value(right_item, "D_LENGTH", get_value(right_item, "D_LENGTH") - overlap)
  for index = 0, reaper.CountTakes(right_item) - 1 do
    local take = reaper.GetTake(right_item, index)
    if take then
      local source_overlap = overlap * reaper.GetMediaItemTakeInfo_Value(take, "D_PLAYRATE")
      local start_offset = reaper.GetMediaItemTakeInfo_Value(take, "D_STARTOFFS")
      reaper.SetMediaItemTakeInfo_Value(take, "D_STARTOFFS", start_offset + source_overlap)
      records.store_tag(take, records.load_tag(reaper.GetTake(left_item, index))) -- not documented to be copied
    end
  end
  for _, suffix in ipairs({ "", "_AUTO" }) do
    set_value(left_item, "D_FADEOUTLEN" .. suffix, 0)
    set_value(right_item, "D_FADEINLEN" .. suffix, 0)
  end
  return right_item
end

-- Mutes the audio items of `track` during `span`, splitting those that extend beyond it.
function items.mute_span(track, span)
  for _, item in ipairs(items.find_audible_items(track, "audio", { span })) do
    if items.get_span(item).start < span.start then
      item = items.split_item(item, project.to_seconds(span.start))
    end
    if spans.get_stop(items.get_span(item)) > spans.get_stop(span) then
      items.split_item(item, project.to_seconds(spans.get_stop(span)))
    end
    set_value(item, "B_MUTE", 1)
  end
end

-- Returns a new PCM_source for the file `path`, with its waveform peaks.
function items.load_source(path)
  local pcm_source = reaper.PCM_Source_CreateFromFile(path) or errors.raise_error("REAPER could not load %s", path)
  if reaper.PCM_Source_BuildPeaks(pcm_source, 0) ~= 0 then
    repeat until reaper.PCM_Source_BuildPeaks(pcm_source, 1) == 0
    reaper.PCM_Source_BuildPeaks(pcm_source, 2)
  end
  return pcm_source
end

-- Returns a new item `name` on `track` that plays `segment` of the file `path`. `segment` is { start, length, offset }
-- in samples. Overrides the user's defaults for new items.
function items.add_audio_item(track, path, name, segment)
  local pcm_source = items.load_source(path)
  local item = reaper.AddMediaItemToTrack(track)
  local take = reaper.AddTakeToMediaItem(item)
  reaper.SetMediaItemTake_Source(take, pcm_source)
  reaper.GetSetMediaItemTakeInfo_String(take, "P_NAME", name, true)
  reaper.SetMediaItemTakeInfo_Value(take, "D_STARTOFFS", project.to_seconds(segment.offset))
  reaper.SetMediaItemTakeInfo_Value(take, "D_PANLAW", 1)
  set_value(item, "D_POSITION", project.to_seconds(segment.start))
  set_value(item, "D_LENGTH", project.to_seconds(segment.length))
  for _, key in ipairs({
    "B_LOOPSRC", "C_BEATATTACHMODE", "D_FADEINLEN", "D_FADEOUTLEN", "D_FADEINLEN_AUTO", "D_FADEOUTLEN_AUTO",
  }) do
    set_value(item, key, 0)
  end
  return item
end

return items
