-- lua run.lua RESOURCE_DIRECTORY SCENARIO_PATH: runs a scenario against the test double, and prints the result as JSON.
local resource_directory, scenario_path = table.unpack(arg)
package.path = arg[0]:gsub("run.lua$", "?.lua")
local model, host, screen = require("model"), require("api"), require("screen")
local encode_json = dofile(dofile(resource_directory .. "/unchoir-engine.lua").library .. "/common/json.lua")
host.resource_directory = resource_directory

local T = { model = model, host = host, screen = screen }

function T.add_track(name, values)
  local track = model.add_track(model.active_project)
  track.text.P_NAME = name
  for key, value in pairs(values or {}) do
    track.values[key] = value
  end
  return track
end

-- Returns a new selected item on `track` that plays the file `path`, or a MIDI item if `path` is nil.
function T.add_item(track, path, position, length, values)
  local item = model.add_item(track)
  local take = model.add_take(item)
  item.selected, item.values.D_POSITION, item.values.D_LENGTH = true, position, length
  take.source, take.midi = path and model.read_source(path), not path and { notes = {}, texts = {} } or nil
  for key, value in pairs(values or {}) do
    (item.values[key] and item or take).values[key] = value
  end
  return item
end

-- Moves the project's directory to `directory`. REAPER then finds the media by its path relative to the project.
function T.move_project(project, directory)
  local old_directory = project.file:match("^(.*)/")
  assert(os.rename(old_directory, directory))
  project.file = directory .. project.file:sub(#old_directory + 1)
  for _, track in ipairs(project.tracks) do
    for _, item in ipairs(track.items) do
      for _, take in ipairs(item.takes) do
        if take.source and take.source.path:sub(1, #old_directory) == old_directory then
          take.source = model.read_source(directory .. take.source.path:sub(#old_directory + 1))
        end
      end
    end
  end
end

local function run_tick()
  local callbacks = host.deferred_callbacks
  host.deferred_callbacks = {}
  for _, callback in ipairs(callbacks) do
    callback()
  end
  assert(host.refresh_lock_count == 0 and not host.open_undo_block,
    "an undo block or a refresh lock was left open across a tick")
  os.execute("sleep 0.02")
end

local function run_until_text_appears(text)
  while host.deferred_callbacks[1] and not screen.texts[text] do
    run_tick()
  end
  return screen.texts[text]
end

-- Runs enough ticks for the script to handle a click.
local function wait_for_click()
  for _ = 1, 3 do
    run_tick()
  end
end

local function click_and_wait(text, is_field_title)
  screen.click_text(text, is_field_title)
  wait_for_click()
end

-- While `is_hiding_results` is set, the script does not see a job's results. This prevents a race with a fast engine.
local is_hiding_results, hidden_results
local real_loadfile = loadfile
function loadfile(path, ...)
  local chunk, load_error = real_loadfile(path, ...)
  if not (is_hiding_results and chunk and path:match("status%.lua$")) then
    return chunk, load_error
  end
  local status = chunk()
  hidden_results, status.results = status.results, nil
  return function() return status end
end

-- Runs the installed `script`. `choices` are { field title, label } pairs; a field with no label is toggled.
-- `on_results_ready` is called after the stems are written, and before they are imported.
function T.run_script(script, choices, on_results_ready)
  dofile(("%s/Scripts/unchoir/unchoir_%s.lua"):format(resource_directory, script))
  local button_text, progress_text = "Separate", "Separating"
  if script == "correct" then
    button_text, progress_text = "Correct", "Correcting"
  end
  if run_until_text_appears(button_text) then
    for _, choice in ipairs(choices or {}) do
      screen.menu_choice = choice[2]
      click_and_wait(choice[1], true)
    end
    T.dialog = screen.texts
    is_hiding_results, hidden_results = true, nil
    screen.click_text(button_text)
    if run_until_text_appears(progress_text) then
      local job_file = io.popen("cat \"$UNCHOIR_HOME\"/bridge/jobs/*/job.json 2>/dev/null")
      T.job = job_file:read("a")
      job_file:close()
      if on_results_ready then
        repeat run_tick() until hidden_results or not host.deferred_callbacks[1]
        on_results_ready()
        wait_for_click()
      end
    end
    is_hiding_results = false
  end
  run_until_text_appears("the end")
  for _, callback in ipairs(host.exit_callbacks) do
    callback()
  end
  assert(host.accessor_count == 0 and (not screen.is_open or T.is_script_terminated),
    "an accessor or the window was left open")
end

function T.render_mix(project)
  return model.render_post_fader(project.master, 0, 6 * model.sample_rate)
end

-- Returns the peak difference between `expected_mix` and `actual_mix`, relative to the peak of `expected_mix`.
function T.compute_difference(expected_mix, actual_mix)
  local peak, max_difference = 0, 0
  for index, sample in ipairs(expected_mix) do
    peak = math.max(peak, math.abs(sample))
    max_difference = math.max(max_difference, math.abs(sample - actual_mix[index]))
  end
  return peak > 0 and max_difference / peak or max_difference
end

-- Makes the current state of `project` the one that the outcome is compared with.
function T.set_baseline(project)
  project.undo_stack, host.messages = {}, {}
  T.before, T.initial_mix = encode_json(T.describe_project(project)), T.render_mix(project)
end

function T.describe_project(project)
  local tracks = {}
  for index, track in ipairs(project.tracks) do
    local parent, items = model.get_parent(track), {}
    for item_index, item in ipairs(track.items) do
      local take, start, stop = item.take, model.get_item_bounds(item)
      items[item_index] = {
        start = start, stop = stop, muted = item.values.B_MUTE ~= 0, file = take.source and take.source.path,
        notes = take.midi and take.midi.notes,
      }
    end
    table.sort(items, function(left, right) return left.start < right.start end)
    tracks[index] = {
      name = track.text.P_NAME, parent = parent and parent.text.P_NAME or "", items = items, values = track.values,
      selected = track.selected,
    }
  end
  local settings = { project.values, project.text }
  return { tracks = tracks, markers = project.markers, settings = settings, undo = #project.undo_stack }
end

local set_up_project, run_test = assert(loadfile(scenario_path))(T)
local project = model.active_project
set_up_project()
T.set_baseline(project)
local returned_value = run_test()
local after = encode_json(T.describe_project(project))
local outcome = {
  messages = host.messages, job = T.job, dialog = T.dialog, is_initial_project_active = model.active_project == project,
  difference = T.compute_difference(T.initial_mix, T.render_mix(project)), value = returned_value,
}
if project.undo_stack[1] then
  reaper.Undo_DoUndo2(project)
end
print(('{"before": %s, "after": %s, "undone": %s, "outcome": %s}'):format(
  T.before, after, encode_json(T.describe_project(project)), encode_json(outcome)))
