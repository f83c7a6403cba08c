-- Imports files as regions, and edits playlists within an undo step.
local import = ...
local iterate = import("ardour/iterate")
local errors, session_xml = import("common/errors"), import("ardour/session_xml")

local regions = {}

local function get_whole_file_regions()
  local regions_by_id = {}
  for _, region in iterate(ARDOUR.RegionFactory.regions()) do
    if region:whole_file() then
      regions_by_id[session_xml.get_id(region)] = region
    end
  end
  return regions_by_id
end

-- Returns the whole-file region of the imported `path`. do_import neither returns it nor raises an error on failure.
function regions.import_file(path)
  local existing_regions, paths = get_whole_file_regions(), C.StringVector()
  paths:push_back(path)
  -- The file is copied, because a link breaks when the session is renamed, moved or archived.
  -- The copy is float, because the session's own sample format might quantize and clip it.
  local saved_format = Session:cfg():get_native_file_data_format()
  Session:cfg():set_native_file_data_format(ARDOUR.SampleFormat.Float)
  Editor:do_import(paths, Editing.ImportDistinctFiles, Editing.ImportAsRegion, ARDOUR.SrcQuality.SrcBest,
    ARDOUR.MidiTrackNameSource.SMFTrackName, ARDOUR.MidiTempoMapDisposition.SMFTempoIgnore, Temporal.timepos_t(0),
    ARDOUR.PluginInfo(), ARDOUR.Track(), false)
  Session:cfg():set_native_file_data_format(saved_format)
  for id, region in pairs(get_whole_file_regions()) do
    if not existing_regions[id] then
      return region
    end
  end
  errors.raise_error("Ardour could not load %s", path)
end

-- Returns a new region `name` with no fades, which plays `length` samples of `file_region` from its sample `offset`.
function regions.create_excerpt(file_region, name, offset, length)
  local region = ARDOUR.RegionFactory.clone_region(file_region, true, false)
  region:set_name(name)
  region:set_length(Temporal.timecnt_t(length))
  region:set_start(Temporal.timepos_t(offset))
  region:to_audioregion():set_fade_in_active(false)
  region:to_audioregion():set_fade_out_active(false)
  return region
end

-- Calls `apply_change`, and records its effect on `object` in the open undo command.
function regions.record_change(object, apply_change)
  object:to_stateful():clear_changes()
  apply_change()
  Session:add_stateful_diff_command(object:to_statefuldestructible())
end

-- Adds `region` to the top layer of `route` at `position`, within the open undo command.
function regions.add_region(route, region, position)
  local playlist = route:to_track():playlist()
  regions.record_change(playlist, function() playlist:add_region(region, position, 1, false) end)
end

-- Calls `body`, whose recorded changes become the undo step `label`.
function regions.run_undo_step(label, body)
  Session:begin_reversible_command(label)
  errors.run_with_cleanup(body, function() Session:commit_reversible_command(nil) end)
end

-- Returns the whole-file region of each of `paths`, by path, and leaves no undo step for the imports. Lua cannot read
-- the undo history, so a change to a copy of `any_region` marks where they begin, and all steps back to it are undone.
function regions.import_without_undo_steps(paths, any_region)
  local sentinel, file_regions = ARDOUR.RegionFactory.clone_region(any_region, false, false), {}
  sentinel:set_muted(false)
  regions.run_undo_step("unchoir: import", function()
    regions.record_change(sentinel, function() sentinel:set_muted(true) end)
  end)
  errors.run_with_cleanup(function()
    for _, path in ipairs(paths) do
      file_regions[path] = file_regions[path] or regions.import_file(path)
    end
  end, function()
    for _ = 0, #paths do
      if sentinel:muted() then
        Editor:undo(1)
      end
    end
  end)
  return file_regions
end

return regions
