-- Imports the stems to tracks below their source, and mutes the audio that they replace.
local import = ...
local files, spans = import("common/files"), import("common/spans")
local records, regions = import("ardour/records"), import("ardour/regions")
local gate, groups, guides = import("ardour/gate"), import("ardour/groups"), import("ardour/guides")
local selection, session_xml, strips = import("ardour/selection"), import("ardour/session_xml"), import("ardour/strips")

local stems = {}

-- A split inside a fade would change the fade's shape. Part of a region is therefore muted by layering an excerpt of
-- `file_region` with zero gain on top of it.
local function mute_regions(source, file_region)
  local route = source.tracks[1]
  for _, region in ipairs(selection.find_regions(route, source.spans)) do
    local region_span = selection.get_region_span(region)
    for _, muted_span in ipairs(spans.get_intersections(region_span, source.spans)) do
      if muted_span.length == region_span.length then
        regions.record_change(region, function() region:set_muted(true) end)
      else
        local silent_region = regions.create_excerpt(file_region, "muted for stems", 0, muted_span.length)
        silent_region:to_audioregion():set_scale_amplitude(0)
        regions.add_region(route, silent_region, Temporal.timepos_t(muted_span.start))
      end
    end
  end
end

local function to_rgba(rgb)
  return rgb << 8 | 0xff
end

local function add_melody_track(name, order)
  local midi_channels = ARDOUR.ChanCount(ARDOUR.DataType("midi"), 1)
  return Session:new_midi_track(midi_channels, midi_channels, false, ARDOUR.PluginInfo(), nil, groups.get_null_group(),
    1, name, order, ARDOUR.TrackMode.Normal, false, false):table()[1]
end

-- Adds the tracks, records, gates and markers of `result`. Ardour cannot undo this, and no undo command may be open.
local function add_tracks(result, template_context)
  local source, track_names = result.source, {}
  for index, stem in ipairs(result.stems) do
    track_names[index] = source.name .. " " .. stem.name
  end
  local tracks, new_routes = strips.create_stem_tracks(source, track_names, template_context)
  for index, stem in ipairs(result.stems) do
    stem.track = tracks[index]
    stem.track:presentation_info_ptr():set_color(to_rgba(stem.color))
    if result.record then
      records.store_record(stem.track, result.record.id, result.record.text)
      records.store_tag(stem.track, stem.file_region, stem.tag)
    end
  end
  local previous_route = new_routes[#new_routes]
  for _, melody in ipairs(result.melodies) do
    melody.track = add_melody_track(source.name .. " " .. melody.name, strips.get_order_below(previous_route))
    previous_route = melody.track
  end
  -- Melodies stay out of the group, or selecting a stem would also select them as the next run's guide.
  groups.create_group(source.name .. " stems", new_routes, to_rgba(result.stems[1].color))
  result.gates = {}
  for index, route in ipairs(source.needs_render and (source.input_routes or source.tracks) or {}) do
    result.gates[index] = source.input_routes and gate.insert_at_output(route) or gate.insert_before_effects(route)
  end
  guides.add_markers(result.markers)
end

-- Adds the regions of `result` and mutes its source, within the open undo command.
local function add_regions(result)
  for _, stem in ipairs(result.stems) do
    for _, segment in ipairs(result.segments) do
      local region = regions.create_excerpt(stem.file_region, stem.track:name(), segment.offset, segment.length)
      regions.add_region(stem.track, region, Temporal.timepos_t(segment.start))
    end
  end
  for _, melody in ipairs(result.melodies) do
    local region = ARDOUR.RegionFactory.clone_region(melody.file_region, true, false)
    region:set_name(melody.track:name())
    regions.add_region(melody.track, region, melody.position)
  end
  for _, plugin in ipairs(result.gates) do
    Session:add_command(gate.mute_spans(plugin, result.source.spans))
  end
  if not result.source.needs_render then
    mute_regions(result.source, result.stems[1].file_region)
  end
end

-- Adds the stems and guides of `results` to the session. Intermediate files go to `temporary_directory`.
function stems.import_results(results, temporary_directory)
  for index, result in ipairs(results) do
    for _, stem in ipairs(result.stems) do
      stem.file_region = regions.import_file(stem.path)
    end
    for melody_index, melody in ipairs(result.melodies) do
      local path = ("%s/melody-%d-%d.mid"):format(temporary_directory, index, melody_index)
      local bytes, position = guides.encode_midi_file(melody.notes)
      files.create_atomically(path, bytes)
      melody.file_region, melody.position = regions.import_file(path), position
    end
  end
  local template_context = { directory = temporary_directory, xml = session_xml.read_xml(), file_count = 0 }
  for _, result in ipairs(results) do
    add_tracks(result, template_context)
  end
  regions.run_undo_step("unchoir: separate", function()
    for _, result in ipairs(results) do
      add_regions(result)
    end
  end)
end

return stems
