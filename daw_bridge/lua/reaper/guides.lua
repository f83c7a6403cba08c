-- Reads lyrics and melodies from the project, and adds exported ones to it. Times are project times in seconds.
local import = ...
local project = import("reaper/project")

local guides = {}

local LYRIC_EVENT_TYPE = 5
local VELOCITY = 96

local function get_item_times(item)
  local start = reaper.GetMediaItemInfo_Value(item, "D_POSITION")
  return start, start + reaper.GetMediaItemInfo_Value(item, "D_LENGTH")
end

-- Returns the project's markers and regions, as { start, stop or nil, text }.
function guides.get_project_markers()
  local markers = {}
  for index = 0, reaper.CountProjectMarkers(project.handle) - 1 do
    local _, is_region, start, stop, text = reaper.EnumProjectMarkers3(project.handle, index)
    markers[index + 1] = { start = start, stop = is_region and stop or nil, text = text }
  end
  return markers
end

-- Maps `source_time` in the source of `take` to a time from the item's start, before the play rate is applied.
local function apply_stretch_markers(take, source_time)
  local previous_time, previous_source_time = 0, reaper.GetMediaItemTakeInfo_Value(take, "D_STARTOFFS")
  for index = 0, reaper.GetTakeNumStretchMarkers(take) - 1 do
    local _, marker_time, marker_source_time = reaper.GetTakeStretchMarker(take, index)
    if marker_source_time > source_time then
      local slope = index == 0 and 1 or (marker_time - previous_time) / (marker_source_time - previous_source_time)
      return marker_time - (marker_source_time - source_time) * slope
    end
    previous_time, previous_source_time = marker_time, marker_source_time
  end
  return previous_time + source_time - previous_source_time
end

-- Calls `callback` with the offset of each loop iteration of `item`: 0, `loop_length`, and so on.
-- `to_project_time` converts such an offset to project time.
local function iterate_loop_offsets(item, loop_length, to_project_time, callback)
  local _, item_stop = get_item_times(item)
  local is_looped, offset = reaper.GetMediaItemInfo_Value(item, "B_LOOPSRC") ~= 0 and loop_length > 0, 0
  repeat
    callback(offset)
    offset = offset + loop_length
  until not is_looped or to_project_time(offset) >= item_stop
end

local function collect_marker_if_inside(markers, item, time, text)
  local item_start, item_stop = get_item_times(item)
  if time > item_start - project.to_seconds(1) and time < item_stop then
    markers[#markers + 1] = { start = time, text = text }
  end
end

-- Appends the markers of the active take of `item` to `markers`.
function guides.collect_take_markers(markers, item)
  local take, item_start = reaper.GetActiveTake(item), get_item_times(item)
  local function to_project_time(source_time)
    return item_start + apply_stretch_markers(take, source_time) / reaper.GetMediaItemTakeInfo_Value(take, "D_PLAYRATE")
  end
  local source_length = reaper.GetMediaSourceLength(reaper.GetMediaItemTake_Source(take))
  iterate_loop_offsets(item, source_length, to_project_time, function(offset)
    for index = 0, reaper.GetNumTakeMarkers(take) - 1 do
      local source_time, text = reaper.GetTakeMarker(take, index)
      collect_marker_if_inside(markers, item, to_project_time(source_time + offset), text)
    end
  end)
end

-- REAPER ends every MIDI source with an event, so the sum of the delta times is the source's length.
local function count_source_ticks(take)
  local _, events = reaper.MIDI_GetAllEvts(take)
  local tick_count, position = 0, 1
  while position <= #events do
    local delta_ticks, _, _, next_position = string.unpack("<i4Bs4", events, position)
    tick_count, position = tick_count + delta_ticks, next_position
  end
  return tick_count
end

-- Appends the unmuted notes of the MIDI `item` to `notes`, and its lyric events to `markers`.
function guides.collect_midi_events(notes, markers, item)
  local take, item_start, item_stop = reaper.GetActiveTake(item), get_item_times(item)
  local _, note_count, _, text_count = reaper.MIDI_CountEvts(take)
  local function to_project_time(tick)
    return reaper.MIDI_GetProjTimeFromPPQPos(take, tick)
  end
  iterate_loop_offsets(item, count_source_ticks(take), to_project_time, function(offset)
    for index = 0, note_count - 1 do
      local _, _, is_muted, start_tick, stop_tick, _, pitch = reaper.MIDI_GetNote(take, index)
      local start = math.max(item_start, to_project_time(start_tick + offset))
      local stop = math.min(item_stop, to_project_time(stop_tick + offset))
      if not is_muted and stop > start then
        notes[#notes + 1] = { start = start, stop = stop, pitch = pitch }
      end
    end
    for index = 0, text_count - 1 do
      local _, _, is_muted, tick, event_type, text = reaper.MIDI_GetTextSysexEvt(take, index)
      if event_type == LYRIC_EVENT_TYPE and not is_muted then
        collect_marker_if_inside(markers, item, to_project_time(tick + offset), text)
      end
    end
  end)
end

-- Adds a project region for each of `markers`.
function guides.add_markers(markers)
  for _, marker in ipairs(markers) do
    reaper.AddProjectMarker2(project.handle, true, marker.start, marker.stop, marker.text, -1, 0)
  end
end

-- Adds a MIDI item to `track` that holds `notes`, which are sorted and monophonic.
function guides.add_melody_item(track, notes)
  local take = reaper.GetActiveTake(reaper.CreateNewMIDIItemInProj(track, notes[1].start, notes[#notes].stop, false))
  for _, note in ipairs(notes) do
    local start_tick = reaper.MIDI_GetPPQPosFromProjTime(take, note.start)
    local stop_tick = reaper.MIDI_GetPPQPosFromProjTime(take, note.stop)
    reaper.MIDI_InsertNote(take, false, false, start_tick, stop_tick, 0, note.pitch, VELOCITY, true)
  end
  reaper.MIDI_Sort(take)
end

return guides
