-- The action "correct the selection". action.lua describes `host`.
local import = ...
local action, errors, planner = import("common/action"), import("common/errors"), import("common/correction_plan")

-- Returns the messages to show.
local function correct_selection(engine, host)
  local project = host.get_project()
  local ranges, track_ids = host.get_time_range()
  if not ranges[1] then
    errors.raise_error("No time range is selected. Select the range of the stems in which the lead is wrong.")
  end
  local _, notes = host.get_selection()
  local clips = host.get_stem_clips()
  local target = planner.find_target(clips, ranges, track_ids)
  local record = host.load_record(target.job_id) or errors.raise_error(
    "Nothing was changed: the project no longer has the record of the separation on “%s”.", target.track_name)

  local helper, initial_status = action.start_helper(engine, host)
  local plan = planner.create_plan(clips, target, initial_status.correction_margin)
  local fields = initial_status.fields.correct
  fields[1].title = fields[1].title:format(plan.clips[1].track_name)
  local choices = host.show_dialog(fields, "correct") or errors.raise_cancelled()
  helper:submit_job({
    action = "correct", project = project.directory, choices = choices, record = record,
    originals = plan.originals, patches = plan.patches, notes = planner.map_notes(notes, target),
  })

  local status = helper:wait_for_status("results", "Correcting")
  local current_plan = planner.create_plan(host.get_stem_clips(), target, initial_status.correction_margin)
  if current_plan.fingerprint ~= plan.fingerprint then
    errors.raise_error("Nothing was changed: “%s” or its other stems were edited during the job.", target.track_name)
  end
  helper:keep_output()
  host.replace_clips(planner.list_replacements(current_plan, status.results))
  table.insert(status.messages, current_plan.warning)
  return status.messages
end

return correct_selection
