-- The action "separate the selection". action.lua describes `host`.
local import = ...
local action, errors, spans = import("common/action"), import("common/errors"), import("common/spans")

local function extend_list(list, additions)
  table.move(additions, 1, #additions, #list + 1, list)
end

local function sum_sources(sources)
  local name = sources[1].name .. " +" .. #sources - 1
  local sum = { name = name, tracks = {}, spans = {}, markers = {}, needs_render = true }
  for _, source in ipairs(sources) do
    extend_list(sum.tracks, source.tracks)
    extend_list(sum.spans, source.spans)
    extend_list(sum.markers, source.markers)
  end
  sum.spans = spans.merge_spans(sum.spans)
  return sum
end

local function prompt_for_choices(host, all_fields, sources)
  local fields = {}
  for _, field in ipairs(all_fields) do
    if field.key ~= "summed" or #sources > 1 then
      fields[#fields + 1] = field
    end
  end
  return host.show_dialog(fields, "separate") or errors.raise_cancelled()
end

-- Returns a function that raises an error if any of `sources` has been deleted or edited since this call.
local function create_change_check(host, sources)
  local fingerprints = {}
  for index, source in ipairs(sources) do
    fingerprints[index] = host.compute_fingerprint(source)
  end
  return function()
    for index, source in ipairs(sources) do
      local fingerprint = host.compute_fingerprint(source)
      if not fingerprint then
        errors.raise_error("“%s” was deleted or closed during the job, so no stems were added.", source.name)
      elseif fingerprint ~= fingerprints[index] then
        errors.raise_error("“%s” was edited during the job, so no stems were added. Run the action again.", source.name)
      end
    end
  end
end

local function export_source(host, source, path_prefix, raise_if_changed)
  local exported_source = { name = source.name, markers = source.markers, spans = {} }
  for index, span in ipairs(source.spans) do
    local exported_span = host.export_span(source, span, path_prefix .. "-" .. index)
    exported_span.start, exported_span.length = span.start, span.length
    exported_source.spans[index] = exported_span
    raise_if_changed()
  end
  return exported_source
end

-- Returns the messages to show.
local function separate_selection(engine, host)
  local project = host.get_project()
  local sources, notes, markers = host.get_selection()
  if #sources == 0 then
    errors.raise_error("No audio is selected. Select some audio, or a time range and its tracks or bus.")
  end
  extend_list(markers, host.get_markers())
  local job = {
    action = "separate", project = project.directory, rate = project.sample_rate, notes = notes, markers = markers,
    sources = {},
  }
  local raise_if_changed = create_change_check(host, sources)

  local helper, initial_status = action.start_helper(engine, host)
  job.choices = prompt_for_choices(host, initial_status.fields.separate, sources)
  raise_if_changed()
  if job.choices.summed then
    sources = { sum_sources(sources) }
    host.prepare_sum(sources[1])
  end
  for index, source in ipairs(sources) do
    job.sources[index] = export_source(host, source, helper.directory .. "/audio-" .. index, raise_if_changed)
  end
  helper:submit_job(job)

  local status = helper:wait_for_status("results", "Separating")
  raise_if_changed()
  for _, result in ipairs(status.results) do
    result.source = sources[result.source]
  end
  helper:keep_output()
  host.import_results(status.results, helper.directory)
  return status.messages
end

return separate_selection
