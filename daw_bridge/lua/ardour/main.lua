-- The entry point of the action in Ardour 7, 8 and 9, and the `host` that common/action.lua requires.
local import = ...
local action, errors, files = import("common/action"), import("common/errors"), import("common/files")
local audio, dialogs, guides = import("ardour/audio"), import("ardour/dialogs"), import("ardour/guides")
local routing, selection, stems = import("ardour/routing"), import("ardour/selection"), import("ardour/stems")

local host = {
  key = "ardour",
  get_selection = selection.get_selection,
  get_markers = guides.get_lyric_markers,
  compute_fingerprint = selection.compute_fingerprint,
  prepare_sum = routing.prepare_sum,
  export_span = audio.export_span,
  import_results = stems.import_results,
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

return function(engine)
  action.run_action(engine, host)
  collectgarbage() -- a track cannot be deleted while Lua holds a reference to it
end
