-- Test helpers for Ardour's editor. The harness prepends this file to all Lua code that it sends.
local T = {}

-- Returns a new instance of the bridge's module `name`.
function T.import(name)
  local engine = loadfile(ARDOUR.user_config_directory(-1) .. "/unchoir-engine.lua")()
  return loadfile(engine.library .. "/" .. name .. ".lua")(T.import)
end

function T.get_route(name)
  local route = Session:route_by_name(name)
  assert(not route:isnil(), "no track " .. name)
  return route
end

function T.get_regions(name)
  return T.get_route(name):to_track():playlist():region_list():table()
end

-- Returns a new track `name` that plays `length` samples of the file `path`, from its sample `start`, at `position`.
function T.import_track(path, name, position, start, length)
  local paths = C.StringVector()
  paths:push_back(path)
  Editor:do_import(paths, Editing.ImportDistinctFiles, Editing.ImportAsTrack, ARDOUR.SrcQuality.SrcBest,
    ARDOUR.MidiTrackNameSource.SMFTrackName, ARDOUR.MidiTempoMapDisposition.SMFTempoIgnore,
    Temporal.timepos_t(position - (start or 0)), ARDOUR.PluginInfo(), ARDOUR.Track(), false)
  local last_track
  for track in Session:get_tracks():iter() do
    local order = track:presentation_info_ptr():order()
    if not last_track or order > last_track:presentation_info_ptr():order() then
      last_track = track
    end
  end
  last_track:set_name(name)
  if length then
    local region = T.get_regions(name)[1]
    region:trim_front(Temporal.timepos_t(position))
    region:set_length(Temporal.timecnt_t(length))
  end
  return last_track
end

-- Returns a region that refers to the file `path` without copying it.
function T.embed_file(path)
  local paths = C.StringVector()
  paths:push_back(path)
  Editor:do_embed(paths, Editing.ImportDistinctFiles, Editing.ImportAsRegion, Temporal.timepos_t(0),
    ARDOUR.PluginInfo(), ARDOUR.Track())
  for _, region in ARDOUR.RegionFactory.regions():iter() do
    if region:source(0):to_filesource():path() == path then
      return region
    end
  end
end

function T.add_bus(name)
  local is_bound, group = pcall(ARDOUR.RouteGroup)
  return Session:new_audio_route(2, 2, is_bound and group or nil, 1, name, ARDOUR.PresentationInfo.Flag.AudioBus,
    ARDOUR.PresentationInfo.max_order):table()[1]
end

function T.connect_routes(from_name, to_name)
  local output, input = T.get_route(from_name):output(), T.get_route(to_name):input()
  output:disconnect_all(nil)
  for channel = 0, 1 do
    output:audio(channel):connect(input:audio(channel):name())
  end
end

function T.set_control(control, value)
  control:set_value(value, PBD.GroupControlDisposition.NoGroup)
end

-- Adds a nonlinear effect to the route `name`. If each stem had its own copy of it, the null test would fail.
function T.add_compressor(name)
  local plugin = ARDOUR.LuaAPI.new_plugin(Session, "urn:ardour:a-comp#stereo", ARDOUR.PluginType.LV2, "")
  T.get_route(name):add_processor_by_index(plugin, 0, nil, true)
  ARDOUR.LuaAPI.set_processor_param(plugin, 3, 10)
  ARDOUR.LuaAPI.set_processor_param(plugin, 4, -40)
end

function T.has_all_region_views()
  for track in Session:get_tracks():iter() do
    for _, region in ipairs(track:active() and T.get_regions(track:name()) or {}) do
      if not Editor:regionview_from_region(region) then
        return false
      end
    end
  end
  return true
end

function T.select_regions(...)
  Editor:get_selection():clear_all()
  local views = ArdourUI.SelectionList()
  for _, name in ipairs({ ... }) do
    for _, region in ipairs(T.get_regions(name)) do
      views:push_back(Editor:regionview_from_region(region))
    end
  end
  Editor:set_selection(views, ArdourUI.SelectionOp.Set)
end

-- Selects `start` to `stop` on the bus `name`, or on the track `name` and any further ones. Neither has a Lua binding.
function T.select_range(start, stop, name, ...)
  if T.get_route(name):to_track():isnil() then
    Editor:get_selection():clear_all()
    for _ in Session:get_routes():iter() do
      if not T.get_route(name):is_selected() then
        Editor:access_action("Editor", "select-next-route")
      end
    end
  else
    T.select_regions(name, ...)
    Editor:access_action("Region", "set-selection-from-region")
  end
  Editor:set_loop_range(Temporal.timepos_t(start), Temporal.timepos_t(stop), "loop")
  Editor:access_action("Editor", "select-loop-range")
end

function T.export_master(directory, name, stop)
  ARDOUR.LuaAPI.wait_for_process_callback(4, 5000) -- lets solo and latency changes take effect
  local export = Session:simple_export()
  export:set_folder(directory)
  export:set_name(name)
  export:set_range(0, stop)
  assert(export:set_preset("00000000-0000-0000-0000-0000000000f1") and export:run_export())
end

-- Returns a description of every track and bus, from top to bottom.
function T.describe_routes()
  local routes = {}
  for route in Session:get_routes():iter() do
    local info, regions, plugins = route:presentation_info_ptr(), {}, {}
    for _, region in ipairs(route:to_track():isnil() and {} or T.get_regions(route:name())) do
      local audio = region:to_audioregion()
      regions[#regions + 1] = {
        name = region:name(), start = region:position():samples(), length = region:length():samples(),
        muted = region:muted(), file = region:source(0):to_filesource():path(),
        fades = not audio:isnil() and (audio:fade_in_active() or audio:fade_out_active()),
      }
    end
    while not route:nth_plugin(#plugins):isnil() do
      plugins[#plugins + 1] = route:nth_plugin(#plugins):name()
    end
    routes[#routes + 1] = {
      name = route:name(), order = info:order(), color = info:color(), regions = regions, plugins = plugins,
      gain = route:gain_control():get_value(),
    }
  end
  table.sort(routes, function(a, b) return a.order < b.order end)
  return routes
end

-- Records messages, progress and job.json in files, because a test cannot read the screen and jobs are short-lived.
-- The global function ON_JOB_SUBMITTED, if set, is called once, when the next job is submitted. Ardour handles key
-- presses whenever the action draws a window, so IS_ACTION_RUNNING defers a test's code until the action has returned.
function T.install_spies()
  local real_dialogs, real_rename, open_file = LuaDialog, os.rename, io.open
  local directory = ARDOUR.user_config_directory(-1)
  local function record_text(name, text)
    open_file(directory .. "/record.tmp", "wb"):write(text):close()
    real_rename(directory .. "/record.tmp", directory .. "/" .. name)
  end
  LuaDialog = setmetatable({}, { __index = real_dialogs })
  function LuaDialog.Message(title, text, ...)
    record_text("message.txt", text)
    return real_dialogs.Message(title, text, ...)
  end
  function LuaDialog.ProgressWindow(...)
    local window = real_dialogs.ProgressWindow(...)
    return {
      done = function() window:done() end,
      progress = function(_, fraction, text)
        if text == "Separating" then
          record_text("progress.txt", fraction)
        end
        return window:progress(fraction, text)
      end,
    }
  end
  local real_loadfile = loadfile
  function loadfile(path, ...)
    local chunk, load_error = real_loadfile(path, ...)
    return chunk and path:match("start%.lua$") and function(...)
      IS_ACTION_RUNNING = true
      chunk(...)
      IS_ACTION_RUNNING = false
    end or chunk, load_error
  end
  function os.rename(old_path, new_path)
    collectgarbage() -- exposes references into temporary containers, since a file is written for each new track
    if new_path:match("job%.json$") then
      record_text("job.json", open_file(old_path, "rb"):read("a"))
      if ON_JOB_SUBMITTED then
        ON_JOB_SUBMITTED()
        ON_JOB_SUBMITTED = nil
      end
    end
    return real_rename(old_path, new_path)
  end
end

function T.add_marker(sample, text)
  Editor:add_location_mark(Temporal.timepos_t(sample))
  Session:locations():first_mark_at(Temporal.timepos_t(sample), Temporal.timecnt_t(0)):set_name(text)
end

function T.move_playhead(sample)
  Editor:access_action("Editor", "edit-at-playhead")
  Session:request_locate(
    sample, false, ARDOUR.LocateTransportDisposition.MustStop, ARDOUR.TransportRequestSource.TRS_UI)
end

function T.get_markers()
  local markers = {}
  for location in Session:locations():list():iter() do
    markers[#markers + 1] = { text = location:name(), start = location:start():samples() }
  end
  return markers
end

-- Returns the notes of the first region of the track `name`, with times in samples.
function T.get_notes(name)
  local region, notes = T.get_regions(name)[1], {}
  for note in ARDOUR.LuaAPI.note_list(region:to_midiregion():model()):iter() do
    local origin, map = region:position():beats() - region:start():beats(), Temporal.TempoMap.read()
    notes[#notes + 1] = {
      start = map:sample_at_beats(origin + note:time()),
      stop = map:sample_at_beats(origin + note:time() + note:length()),
      pitch = note:note(),
    }
  end
  return notes
end

function T.add_send(from_name, to_name)
  local route = T.get_route(from_name)
  Session:add_internal_send(T.get_route(to_name), route:main_outs(), route)
  T.set_control(route:send_level_controllable(0), 0.5)
end

-- Adds a plug-in with latency, like a look-ahead limiter, to the route `name`.
function T.add_latency_plugin(name)
  T.get_route(name):add_processor_by_index(ARDOUR.LuaAPI.new_luaproc(Session, "test latency"), 0, nil, true)
end
