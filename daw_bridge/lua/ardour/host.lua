-- The `host` that common/action.lua requires, for Ardour 7, 8 and 9.
local import = ...
local action, errors, files = import("common/action"), import("common/errors"), import("common/files")
local audio, dialogs, guides = import("ardour/audio"), import("ardour/dialogs"), import("ardour/guides")
local routing, selection, stems = import("ardour/routing"), import("ardour/selection"), import("ardour/stems")
local clips, records = import("ardour/clips"), import("ardour/records")

local host = {
  key = "ardour",
  get_selection = selection.get_selection,
  get_markers = guides.get_lyric_markers,
  compute_fingerprint = selection.compute_fingerprint,
  prepare_sum = routing.prepare_sum,
  export_span = audio.export_span,
  import_results = stems.import_results,
  get_time_range = selection.get_time_range,
  get_stem_clips = clips.get_stem_clips,
  load_record = records.load_record,
  replace_clips = clips.replace_clips,
  show_dialog = dialogs.show_dialog,
  show_progress = dialogs.show_progress,
  show_message = dialogs.show_message,
  close_window = dialogs.close_window,
}

function host.get_project()
  if files.is_readable(Session:path() .. "/.unnamed") then
    errors.raise_error("Save the session under a name first: the stems are written to its directory.")
  elseif Session:actively_recording() then
    errors.raise_error("Stop recording first.")
  end
  return { directory = Session:path(), sample_rate = Session:nominal_sample_rate() }
end

function host.launch_process(arguments)
  os.forkexec(table.unpack(arguments)) -- before Ardour 9.8, it returns false even on success
end

-- Returns the entry point that runs the action `body`.
function host.create_entry_point(body)
  return function(engine)
    action.run_action(body, engine, host)
    collectgarbage() -- a track cannot be deleted while Lua holds a reference to it
  end
end

return host
