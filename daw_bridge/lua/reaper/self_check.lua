-- Runs the actions on a small project in a new tab, and reports whether the mix is unchanged (a null test).
local import = ...
local action, errors, files = import("common/action"), import("common/errors"), import("common/files")
local host, items, project = import("reaper/host"), import("reaper/items"), import("reaper/project")
local render_span, scheduler = import("reaper/render"), import("reaper/scheduler")
local correct_selection, separate_selection = import("common/correction"), import("common/separation")

local call_on_main_thread = scheduler.call_on_main_thread

local NEW_TAB_COMMAND = 40859
local DURATION_SECONDS = 3
local MAX_DIFFERENCE_DB = -80
local DASSS_CHOICES = { method = "dasss", sources = "2", unattended = true }
local LEAD_CHOICES = { method = "lead", markers = false, ["mark-uncertain"] = true, unattended = true }
local CORRECTION_CHOICES = { voice = "none", unattended = true }
local SEPARATION_CASES = {
  { title = "A range within an item", track_number = 2, start = 0.5, stop = 1.5 },
  { title = "Fades, a crossfade and a play rate", track_number = 2, start = 0, stop = DURATION_SECONDS },
  { title = "A folder", track_number = 1, start = 0.5, stop = 1.5 },
}
local LEAD_CASE = { title = "Lead and backing", track_number = 2, start = 0, stop = DURATION_SECONDS }
local LEAD_TRACK_NUMBER, BACKING_TRACK_NUMBER = 3, 4
local CORRECTION_CASES = {
  { title = "A correction", track_number = LEAD_TRACK_NUMBER, start = 0.75, stop = 1 },
  { title = "The same range again", track_number = LEAD_TRACK_NUMBER, start = 0.75, stop = 1 },
}
local EDITED_STEMS_CASE = { title = "Split and moved stems", track_number = LEAD_TRACK_NUMBER, start = 2.5, stop = 3 }
local SPLIT_SECONDS, MOVE_SECONDS = 1.75, 0.25

local function write_test_tones(path)
  local samples, sample_rate = {}, project.sample_rate
  for frame = 1, DURATION_SECONDS * sample_rate do
    local phase = 2 * math.pi * frame / sample_rate
    local low_tone, high_tone = 0.2 * math.sin(220 * phase), 0.2 * math.sin(700 * phase)
    samples[2 * frame - 1], samples[2 * frame] = low_tone + 0.3 * high_tone, 0.3 * low_tone + high_tone
  end
  files.append_bytes(path, string.pack("<c4I4c8I4I2I2I4I4I2I2c4I4",
    "RIFF", 36 + 4 * #samples, "WAVEfmt ", 16, 3, 2, sample_rate, 8 * sample_rate, 8, 32, "data", 4 * #samples))
  files.append_floats(path, samples)
end

local function read_wav_data(path)
  local file = assert(io.open(path, "rb"))
  local bytes, position = file:read("a"), 13
  file:close()
  while true do
    local chunk_id, chunk_data, next_position = string.unpack("<c4s4", bytes, position)
    if chunk_id == "data" then
      return chunk_data
    end
    position = next_position + #chunk_data % 2
  end
end

-- Returns the peak difference of two float32 byte strings, in dB relative to the peak of `expected_data`.
local function compute_difference_db(expected_data, actual_data)
  local peak, max_difference = 0, 0
  for position = 1, math.min(#expected_data, #actual_data), 4 do
    local expected, actual = string.unpack("<f", expected_data, position), string.unpack("<f", actual_data, position)
    peak, max_difference = math.max(peak, math.abs(expected)), math.max(max_difference, math.abs(expected - actual))
  end
  return 20 * math.log(math.max(max_difference / peak, 1e-10), 10)
end

-- Adds a folder whose track has two trimmed, crossfaded items of `tones_path`, one with a changed play rate.
local function add_test_tracks(tones_path)
  reaper.Undo_BeginBlock2(project.handle)
  reaper.InsertTrackAtIndex(0, false)
  reaper.InsertTrackAtIndex(1, false)
  local folder_track, track = table.unpack(project.get_tracks())
  reaper.SetMediaTrackInfo_Value(folder_track, "I_FOLDERDEPTH", 1)
  reaper.SetMediaTrackInfo_Value(track, "I_FOLDERDEPTH", -1)
  local first_segment = { start = 1001, length = 2 * project.sample_rate, offset = 777 }
  local last_segment = { start = 2 * project.sample_rate - 3000, length = project.sample_rate, offset = 0 }
  local first_item = items.add_audio_item(track, tones_path, "first", first_segment)
  local last_item = items.add_audio_item(track, tones_path, "last", last_segment)
  reaper.SetMediaItemInfo_Value(first_item, "D_VOL", 0.7)
  reaper.SetMediaItemInfo_Value(first_item, "D_FADEINLEN", 0.2)
  reaper.SetMediaItemInfo_Value(first_item, "D_FADEOUTLEN", project.to_seconds(4001))
  reaper.SetMediaItemInfo_Value(last_item, "D_FADEINLEN", project.to_seconds(4001))
  reaper.SetMediaItemTakeInfo_Value(reaper.GetActiveTake(last_item), "D_PLAYRATE", 1.25)
  reaper.SetMediaItemTakeInfo_Value(reaper.GetActiveTake(last_item), "B_PPITCH", 0)
  reaper.SetMediaTrackInfo_Value(track, "D_VOL", 0.8)
  reaper.SetMediaTrackInfo_Value(folder_track, "D_VOL", 0.6)
  reaper.Undo_EndBlock2(project.handle, "unchoir: self-check", -1)
end

-- Returns the directory for the project's files, which the helper deletes as stale after a day.
local function create_test_project(engine)
  reaper.Main_OnCommand(NEW_TAB_COMMAND, 0)
  project.load_active_project()
  if reaper.CountTracks(project.handle) > 0 then
    errors.raise_error("The self-check needs an empty project, but your default project template has tracks.")
  end
  local directory = ("%s/bridge/jobs/self-check-%d"):format(engine.home, os.time())
  reaper.RecursiveCreateDirectory(directory, 0)
  write_test_tones(directory .. "/tones.wav")
  add_test_tracks(directory .. "/tones.wav")
  return directory
end

local function select_test_case(test_case)
  for track_number, track in ipairs(project.get_tracks()) do
    reaper.SetTrackSelected(track, track_number == test_case.track_number)
  end
  reaper.GetSet_LoopTimeRange2(project.handle, true, false, test_case.start, test_case.stop, false)
end

-- Splits both stems as a user would, and moves the right halves.
local function edit_stems()
  reaper.Undo_BeginBlock2(project.handle)
  for _, track_number in ipairs({ LEAD_TRACK_NUMBER, BACKING_TRACK_NUMBER }) do
    local split_span = { start = project.to_samples(SPLIT_SECONDS), length = 1 }
    local item = items.find_audible_items(project.get_tracks()[track_number], "audio", { split_span })[1]
    local right_item = reaper.SplitMediaItem(item, SPLIT_SECONDS)
    local position = reaper.GetMediaItemInfo_Value(right_item, "D_POSITION")
    reaper.SetMediaItemInfo_Value(right_item, "D_POSITION", position + MOVE_SECONDS)
  end
  reaper.Undo_EndBlock2(project.handle, "unchoir: self-check", -1)
end

-- Returns the track count and the tags of all takes, one of which every successful action changes.
local function describe_stems()
  local tags = {}
  for index, clip in ipairs(host.get_stem_clips()) do
    tags[index] = clip.tag
  end
  return #call_on_main_thread(project.get_tracks) .. table.concat(tags)
end

-- Returns a function of (test_case, body, choices) that runs the action `body`, which must change the project.
local function create_action_runner(engine, directory)
  return function(test_case, body, choices)
    local previous_stems, message = describe_stems(), "It was cancelled."
    call_on_main_thread(select_test_case, test_case)
    action.run_action(body, engine, setmetatable({
      get_project = function() return { directory = directory, sample_rate = project.sample_rate } end,
      show_dialog = function() return choices end,
      show_message = function(text) message = text end,
    }, { __index = host }))
    if describe_stems() == previous_stems then
      errors.raise_error("%s: FAILED. %s", test_case.title, message)
    end
  end
end

-- Appends to `lines` one line for each test case, and one for each undo.
local function run_test_cases(engine, lines)
  local directory, render_count = call_on_main_thread(create_test_project, engine), 0
  local run_action = create_action_runner(engine, directory)
  local function render_mix()
    render_count = render_count + 1
    local span = project.to_span(0, DURATION_SECONDS + 1)
    return read_wav_data(call_on_main_thread(render_span, nil, span, directory .. "/mix-" .. render_count, 2))
  end
  local expected_mix = render_mix()
  local function check_mix(title)
    local difference_db = compute_difference_db(expected_mix, render_mix())
    local result = difference_db < MAX_DIFFERENCE_DB and "ok" or "FAILED"
    lines[#lines + 1] = ("%s: %s (the mix differs by %.0f dB)"):format(title, result, difference_db)
  end
  local function check_action(test_case, body, choices)
    run_action(test_case, body, choices)
    check_mix(test_case.title)
  end
  local function check_undo()
    call_on_main_thread(reaper.Undo_DoUndo2, project.handle)
    check_mix("  and its undo")
  end

  for _, test_case in ipairs(SEPARATION_CASES) do
    check_action(test_case, separate_selection, DASSS_CHOICES)
    check_undo()
  end
  check_action(LEAD_CASE, separate_selection, LEAD_CHOICES)
  for _, test_case in ipairs(CORRECTION_CASES) do
    check_action(test_case, correct_selection, CORRECTION_CHOICES)
  end
  check_undo()
  call_on_main_thread(edit_stems)
  expected_mix = render_mix()
  check_action(EDITED_STEMS_CASE, correct_selection, CORRECTION_CHOICES)
  check_undo()
end

local function print_report(report)
  reaper.ShowConsoleMsg(("unchoir self-check in REAPER %s\n%s\nClose the new tab without saving.\n"):format(
    reaper.GetAppVersion(), report))
end

return function(engine)
  scheduler.start_coroutine(function()
    local lines = {}
    local succeeded, caught_error = pcall(run_test_cases, engine, lines)
    lines[#lines + 1] = not succeeded and (errors.get_message(caught_error) or "Cancelled.") or nil
    call_on_main_thread(print_report, table.concat(lines, "\n"))
  end, action.release_helper)
end
