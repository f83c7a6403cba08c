-- What both actions share: the helper process, the dialog and the final message. Everything that depends on the DAW is
-- in `host`:
--
--   key                               "ardour" or "reaper"
--   get_project()                     returns { directory, sample_rate }
--   get_selection()                   returns the sources, the melody's notes and the melody's lyric markers
--   get_markers()                     returns the project's markers
--   show_dialog(fields, action_name)  returns the chosen values by field key, or nil if cancelled
--   launch_process(arguments)         starts a program without waiting for it
--   show_progress(text, fraction)     lets the DAW process events; raises an error if the user cancels
--   prepare_sum(source)               raises an error if the source's tracks cannot be summed
--   export_span(source, span, path_prefix)    writes temporary files; returns an ExportedSpan of audio_assembly.py
--   compute_fingerprint(source)       returns text that changes when the source is edited, or nil if it was deleted
--   import_results(results, temporary_directory)    adds the stems and mutes their sources
--   get_time_range()                  returns the selected { start, stop } ranges, and the set of their tracks' ids
--   get_stem_clips()                  returns the clips of every file that has a tag; see correction_plan.lua
--   load_record(job_id)               returns the text of the record that import_results stored, or nil
--   replace_clips(replacements)       makes parts of clips play other files; see correction_plan.lua
--   show_message(text)
--   close_window()
--
-- A source is { name, tracks, spans, markers, needs_render }: `needs_render` is set for a bus or a sum of tracks.
-- A note is { start, stop, pitch } and a marker is { start, stop or nil, text }, in seconds.
local import = ...
local errors, HelperConnection = import("common/errors"), import("common/ipc")

local action = {}

local helper -- of the run in progress

-- Starts the helper process for `host`, with the paths in the record `engine`. Returns the connection to it, and its
-- first status.
function action.start_helper(engine, host)
  helper = HelperConnection.launch_helper(engine, host)
  return helper, helper:wait_for_status("fields", "Starting")
end

-- Tells the helper process to exit. A host also calls this when its script is terminated.
function action.release_helper()
  if helper then
    helper:send_keep_decision()
    helper = nil
  end
end

-- Calls `body`, which is an action, with `engine` and `host`. Shows its error, or the list of messages that it returns.
function action.run_action(body, engine, host)
  local succeeded, result = pcall(body, engine, host)
  action.release_helper()
  host.close_window()
  local message = succeeded and table.concat(result, "\n") or errors.get_message(result) or ""
  if message ~= "" then
    host.show_message(message)
  end
end

return action
