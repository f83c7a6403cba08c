-- Reads the editor's selection: the audio sources, and the notes and region markers that go with them.
local import = ...
local iterate = import("ardour/iterate")
local spans, routing = import("common/spans"), import("ardour/routing")
local session_xml, tails = import("ardour/session_xml"), import("ardour/tails")
local time = import("ardour/time")

local selection = {}

local to_seconds = time.to_seconds

-- Returns the span of `region` on the timeline.
function selection.get_region_span(region)
  return { start = region:position():samples(), length = region:length():samples() }
end

local function get_all_regions(route)
  local track = route:to_track()
  return track:isnil() and {} or track:playlist():region_list():table()
end

-- Returns the unmuted regions of `route` that overlap `span_list`.
function selection.find_regions(route, span_list)
  local regions = {}
  for _, region in ipairs(get_all_regions(route)) do
    if not region:muted() and spans.overlaps_any(selection.get_region_span(region), span_list) then
      regions[#regions + 1] = region
    end
  end
  return regions
end

local function is_midi_track(route)
  return not route:to_track():isnil() and not route:to_track():to_midi_track():isnil()
end

local function beats_to_sample(region, beats)
  return Temporal.TempoMap.read():sample_at_beats(region:position():beats() - region:start():beats() + beats)
end

-- Appends the notes of `region` to `notes`. The model also lists notes that are trimmed away, so they are clipped.
local function collect_notes(notes, region)
  for note in iterate(ARDOUR.LuaAPI.note_list(region:to_midiregion():model())) do
    local start, stop = beats_to_sample(region, note:time()), beats_to_sample(region, note:time() + note:length())
    local span = spans.get_intersection(spans.create_span(start, stop), selection.get_region_span(region))
    if span then
      table.insert(notes, {
        start = to_seconds(span.start), stop = to_seconds(spans.get_stop(span)), pitch = note:note(),
      })
    end
  end
end

-- Appends the markers of `region` to `markers`. The session's `xml` stores them with the region's source file, as
-- offsets from its start in superclocks ("a") or MIDI ticks ("b").
local function collect_region_markers(markers, region, xml)
  local source_id = session_xml.get_id(region:source(0))
  local source_xml = session_xml.find_element(xml, "Source", ('id="%s"'):format(source_id)) or ""
  local superclocks_per_sample = session_xml.get_superclocks_per_sample(xml)
  local span = selection.get_region_span(region)
  for cue_tag in source_xml:gmatch("<Cue [^>]*>") do
    local time_domain, offset = session_xml.get_attribute(cue_tag, "position"):match("(%a)(%d+)")
    local sample = time_domain == "b" and beats_to_sample(region, Temporal.Beats.ticks(tonumber(offset)))
      or span.start - region:start():samples() + offset / superclocks_per_sample
    if sample >= span.start and sample < spans.get_stop(span) then
      markers[#markers + 1] = { start = to_seconds(sample), text = session_xml.get_attribute(cue_tag, "text") }
    end
  end
end

-- Returns the track that plays `region`. A playlist may be shared, so its original track is only tried first.
local function find_track(region)
  local original_track = Session:route_by_id(region:playlist():get_orig_track_id())
  if not original_track:isnil() and original_track:to_track():playlist():sameinstance(region:playlist()) then
    return original_track
  end
  for track in iterate(Session:get_tracks()) do
    if track:to_track():playlist():sameinstance(region:playlist()) then
      return track
    end
  end
end

-- The end of a range is inclusive if the range was made from a region, and exclusive otherwise.
local function get_range_span(route, time_selection)
  local range = spans.create_span(time_selection:start_sample(), time_selection:end_sample())
  for _, region in ipairs(selection.find_regions(route, { range })) do
    if spans.get_stop(selection.get_region_span(region)) == spans.get_stop(range) + 1 then
      return spans.create_span(range.start, spans.get_stop(range) + 1)
    end
  end
  return range
end

-- Returns { route, spans } for each route, top to bottom: the range on the selected routes, or the selected regions.
local function get_selected_routes()
  local editor_selection, entries, entries_by_id = Editor:get_selection(), {}, {}
  local function add_span(route, span)
    local id = session_xml.get_id(route)
    if not entries_by_id[id] then
      entries_by_id[id] = { route = route, spans = {} }
      entries[#entries + 1] = entries_by_id[id]
    end
    table.insert(entries_by_id[id].spans, span)
  end
  if editor_selection.time:size() > 0 then
    for route in iterate(editor_selection.tracks:routelist()) do
      add_span(route, get_range_span(route, editor_selection.time))
    end
  end
  if #entries == 0 then
    for region in iterate(editor_selection.regions:regionlist()) do
      add_span(find_track(region), selection.get_region_span(region))
    end
  end
  table.sort(entries, function(left, right)
    return left.route:presentation_info_ptr():order() < right.route:presentation_info_ptr():order()
  end)
  return entries
end

-- Returns the selected sources, and the notes and markers of the selected MIDI regions.
function selection.get_selection()
  local sources, notes, melody_markers = {}, {}, {}
  local entries = get_selected_routes()
  local xml = entries[1] and session_xml.read_xml()
  for _, entry in ipairs(entries) do
    local route, is_midi = entry.route, is_midi_track(entry.route)
    local source = { name = route:name(), tracks = { route }, markers = {} }
    source.spans = tails.include_tails(entry.spans, get_all_regions(route))
    for _, region in ipairs(selection.find_regions(route, source.spans)) do
      collect_region_markers(is_midi and melody_markers or source.markers, region, xml)
      if is_midi then
        collect_notes(notes, region)
      end
    end
    if route:to_track():isnil() then
      source.needs_render, source.input_routes = true, routing.find_input_routes(route, xml)
    end
    -- "Select all" includes the master bus, which stems cannot replace.
    if not (is_midi or route:is_master() or route:is_monitor()) then
      sources[#sources + 1] = source
    end
  end
  return sources, notes, melody_markers
end

-- Returns a list with the selected range, in seconds, if there is one, and the set of the selected routes' ids.
function selection.get_time_range()
  local editor_selection, track_ids = Editor:get_selection(), {}
  if editor_selection.time:size() == 0 then
    return {}, track_ids
  end
  for route in iterate(editor_selection.tracks:routelist()) do
    track_ids[session_xml.get_id(route)] = true
  end
  local start, stop = editor_selection.time:start_sample(), editor_selection.time:end_sample()
  return { { start = to_seconds(start), stop = to_seconds(stop) } }, track_ids
end

-- Returns text that changes when a region of `source` is edited, or nil if one of its tracks was deleted.
function selection.compute_fingerprint(source)
  local lines = {}
  for _, route in ipairs(source.tracks) do
    if Session:route_by_id(route:to_stateful():id()):isnil() then
      return nil
    end
    for _, region in ipairs(selection.find_regions(route, source.spans)) do
      local span, gain = selection.get_region_span(region), region:to_audioregion():scale_amplitude()
      local properties = { session_xml.get_id(region), span.start, span.length, region:start():samples(), gain }
      lines[#lines + 1] = table.concat(properties, " ")
    end
  end
  return table.concat(lines, "\n")
end

return selection
