-- Reads the selection: razor edits, or else audio items, or else the time selection on the selected tracks.
local import = ...
local spans, project = import("common/spans"), import("reaper/project")
local guides, items, tracks = import("reaper/guides"), import("reaper/items"), import("reaper/tracks")

local selection = {}

local function get_razor_edit_spans(track)
  local _, areas = reaper.GetSetMediaTrackInfo_String(track, "P_RAZOREDITS", "", false)
  local span_list = {}
  for start, stop in areas:gmatch('(%S+) (%S+) ""') do -- an area on an envelope has a GUID between the quotes
    span_list[#span_list + 1] = project.to_span(tonumber(start), tonumber(stop))
  end
  return span_list
end

local function get_selected_item_spans(track)
  local span_list = {}
  for _, item in ipairs(items.find_audible_items(track, "audio")) do
    span_list[#span_list + 1] = reaper.IsMediaItemSelected(item) and items.get_span(item) or nil
  end
  return span_list
end

local function get_time_selection()
  return project.to_span(reaper.GetSet_LoopTimeRange2(project.handle, false, false, 0, 0, false))
end

local function get_item_spans_in_time_selection(track)
  return spans.get_intersections(get_time_selection(), get_selected_item_spans(track))
end

local function get_time_selection_if_selected(track)
  return { reaper.IsTrackSelected(track) and get_time_selection() or nil }
end

-- In order of precedence. A range selects a track's whole signal, including receives and child tracks.
local SELECTION_MODES = {
  { get_spans = get_razor_edit_spans, is_range = true },
  { get_spans = get_item_spans_in_time_selection },
  { get_spans = get_selected_item_spans },
  { get_spans = get_time_selection_if_selected, is_range = true },
}

-- Returns the spans by track of the first mode that selects anything, and whether that mode is a range.
local function get_selected_spans()
  for _, mode in ipairs(SELECTION_MODES) do
    local spans_by_track = {}
    for _, track in ipairs(project.get_tracks()) do
      local span_list = spans.merge_spans(mode.get_spans(track))
      spans_by_track[track] = span_list[1] and span_list
    end
    if next(spans_by_track) then
      return spans_by_track, mode.is_range
    end
  end
  return {}
end

local function has_ancestor_in(track, track_set)
  local parent = reaper.GetParentTrack(track)
  return parent and (track_set[parent] or has_ancestor_in(parent, track_set))
end

local function create_source(track, span_list, needs_render)
  local source = { name = tracks.get_name(track), tracks = { track }, markers = {}, needs_render = needs_render }
  source.spans = needs_render and span_list or items.include_fades(track, span_list)
  for _, item in ipairs(items.find_audible_items(track, "audio", source.spans)) do
    guides.collect_take_markers(source.markers, item)
  end
  return source
end

-- Returns the selected sources, and the notes and lyric markers of the selected MIDI items.
function selection.get_selection()
  local sources, notes, markers, selected_buses = {}, {}, {}, {}
  local spans_by_track, is_range = get_selected_spans()
  for _, track in ipairs(project.get_tracks()) do
    local span_list = spans_by_track[track] or {}
    local has_midi_in_range = false
    for _, item in ipairs(items.find_audible_items(track, "midi")) do
      local is_in_range = is_range and spans.overlaps_any(items.get_span(item), span_list)
      has_midi_in_range = has_midi_in_range or is_in_range
      if is_in_range or reaper.IsMediaItemSelected(item) then
        guides.collect_midi_events(notes, markers, item)
      end
    end
    selected_buses[track] = span_list[1] and is_range and tracks.is_bus(track)
    local is_midi_only = has_midi_in_range and not items.find_audible_items(track, "audio", span_list)[1]
    -- A track inside a selected folder is already part of that folder's signal.
    if span_list[1] and (selected_buses[track] or not is_midi_only) and not has_ancestor_in(track, selected_buses) then
      sources[#sources + 1] = create_source(track, span_list, selected_buses[track])
    end
  end
  return sources, notes, markers
end

-- Returns the ranges of the razor edits or else of the time selection, in seconds, and the set of their tracks.
function selection.get_time_range()
  local razor_spans, razor_tracks, selected_tracks, ranges = {}, {}, {}, {}
  for _, track in ipairs(project.get_tracks()) do
    for _, span in ipairs(get_razor_edit_spans(track)) do
      razor_spans[#razor_spans + 1], razor_tracks[track] = span, true
    end
    selected_tracks[track] = reaper.IsTrackSelected(track)
  end
  for index, span in ipairs(spans.merge_spans(razor_spans[1] and razor_spans or { get_time_selection() })) do
    ranges[index] = { start = project.to_seconds(span.start), stop = project.to_seconds(spans.get_stop(span)) }
  end
  return ranges, razor_spans[1] and razor_tracks or selected_tracks
end

-- Returns text that changes when an item of `source` is edited, or nil if one of its tracks was deleted.
function selection.compute_fingerprint(source)
  local properties = {}
  for _, track in ipairs(source.tracks) do
    if not project.contains_track(track) then
      return nil
    end
    for _, item in ipairs(items.find_audible_items(track, "audio", source.spans)) do
      local take = reaper.GetActiveTake(item)
      properties[#properties + 1] = tostring(take)
      for _, key in ipairs({ "D_POSITION", "D_LENGTH", "D_VOL", "D_FADEINLEN", "D_FADEOUTLEN" }) do
        properties[#properties + 1] = reaper.GetMediaItemInfo_Value(item, key)
      end
      for _, key in ipairs({ "D_STARTOFFS", "D_VOL", "D_PLAYRATE", "D_PITCH" }) do
        properties[#properties + 1] = reaper.GetMediaItemTakeInfo_Value(take, key)
      end
    end
  end
  return table.concat(properties, " ")
end

return selection
