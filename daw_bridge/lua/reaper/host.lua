-- The `host` that common/action.lua requires, for REAPER 6 and 7. It is called from the scheduler's coroutine.
local import = ...
local errors, audio, dialogs = import("common/errors"), import("reaper/audio"), import("reaper/dialogs")
local guides, project, scheduler = import("reaper/guides"), import("reaper/project"), import("reaper/scheduler")
local selection, stems, tracks = import("reaper/selection"), import("reaper/stems"), import("reaper/tracks")
local action, clips, records = import("common/action"), import("reaper/clips"), import("reaper/records")

local RECORDING_FLAG = 4

local function get_project()
  project.load_active_project()
  if not project.directory then
    errors.raise_error("Save the project first: the stems are written to its directory.")
  elseif reaper.GetPlayStateEx(project.handle) & RECORDING_FLAG ~= 0 then
    errors.raise_error("Stop recording first.")
  end
  return project
end

-- No shell is involved. The installer has checked that no argument contains a double quote.
local function launch_process(arguments)
  if not reaper.ExecProcess('"' .. table.concat(arguments, '" "') .. '"', -1) then
    errors.raise_error("REAPER could not start %s. In a terminal, run: unchoir doctor", arguments[1])
  end
end

local bind_to_main_thread = scheduler.bind_to_main_thread

local host = {
  key = "reaper",
  get_project = bind_to_main_thread(get_project),
  get_selection = bind_to_main_thread(selection.get_selection),
  get_markers = bind_to_main_thread(guides.get_project_markers),
  compute_fingerprint = bind_to_main_thread(selection.compute_fingerprint),
  prepare_sum = bind_to_main_thread(tracks.prepare_sum),
  launch_process = bind_to_main_thread(launch_process),
  import_results = bind_to_main_thread(stems.import_results),
  get_time_range = bind_to_main_thread(selection.get_time_range),
  get_stem_clips = bind_to_main_thread(clips.get_stem_clips),
  load_record = bind_to_main_thread(records.load_record),
  replace_clips = bind_to_main_thread(clips.replace_clips),
  show_message = bind_to_main_thread(dialogs.show_message),
  close_window = bind_to_main_thread(dialogs.close_window),
  -- These span several ticks, so they switch threads themselves.
  export_span = audio.export_span,
  show_dialog = dialogs.show_dialog,
  show_progress = dialogs.show_progress,
}

-- Returns the entry point that runs the action `body`.
function host.create_entry_point(body)
  return function(engine)
    scheduler.start_coroutine(function() action.run_action(body, engine, host) end, action.release_helper)
  end
end

return host
