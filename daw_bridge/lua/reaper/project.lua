-- The project that the action started in. The user may switch to another tab during the job.
local import = ...
local errors, spans = import("common/errors"), import("common/spans")

local project = {}

local PLAY_RATE_CHECKS_PER_SECOND = 20
local UNDO_ALL_STATE = -1

local function get_sample_rate(handle)
  if reaper.GetSetProjectInfo(handle, "PROJECT_SRATE_USE", 0, false) ~= 0 then
    return reaper.GetSetProjectInfo(handle, "PROJECT_SRATE", 0, false)
  end
  local is_device_open, device_sample_rate = reaper.GetAudioDeviceInfo("SRATE")
  return is_device_open and tonumber(device_sample_rate) or 1 / reaper.parse_timestr_len("1", 0, 4)
end

-- Sets `handle`, `sample_rate` and `directory` from the active project. `directory` is nil if it was never saved.
function project.load_active_project()
  local handle, path = reaper.EnumProjects(-1)
  project.handle, project.directory = handle, path:match("^(.*)[/\\]")
  project.sample_rate = math.floor(get_sample_rate(handle) + 0.5)
end

-- Returns `seconds` as the nearest whole number of samples.
function project.to_samples(seconds)
  return math.floor(seconds * project.sample_rate + 0.5)
end

-- Returns `samples` in seconds.
function project.to_seconds(samples)
  return samples / project.sample_rate
end

-- Returns the span from `start_time` to `stop_time`, which are in seconds.
function project.to_span(start_time, stop_time)
  return spans.create_span(project.to_samples(start_time), project.to_samples(stop_time))
end

-- Returns whether the project is still open.
function project.is_open()
  return reaper.ValidatePtr(project.handle, "ReaProject*")
end

-- Returns whether the project is still open and still has `track`.
function project.contains_track(track)
  return project.is_open() and reaper.ValidatePtr2(project.handle, track, "MediaTrack*")
end

local function require_unity_play_rate(play_rate)
  if math.abs(play_rate - 1) >= 1e-9 then
    errors.raise_error("The master play rate is %g. Set it to 1, bypass its envelope, and try again.", play_rate)
  end
end

-- Raises an error unless the master play rate, with its envelope, is 1 throughout `span`. REAPER does not document
-- how other rates affect renders and audio accessors.
function project.check_play_rate(span)
  require_unity_play_rate(reaper.Master_GetPlayRate(project.handle))
  for position = span.start, spans.get_stop(span), project.sample_rate // PLAY_RATE_CHECKS_PER_SECOND do
    require_unity_play_rate(reaper.Master_GetPlayRateAtTime(project.to_seconds(position), project.handle))
  end
end

-- Returns all tracks but the master, from top to bottom.
function project.get_tracks()
  local tracks = {}
  for index = 1, reaper.CountTracks(project.handle) do
    tracks[index] = reaper.GetTrack(project.handle, index - 1)
  end
  return tracks
end

-- Returns the number of output channels of `track`. Channels beyond the master's count are treated as side chains.
function project.count_channels(track)
  return math.floor(math.min(
    reaper.GetMediaTrackInfo_Value(track, "I_NCHAN"),
    reaper.GetMediaTrackInfo_Value(reaper.GetMasterTrack(project.handle), "I_NCHAN")))
end

-- Activates the project's tab, which rendering and inserting tracks require. Returns a function that reverses this.
function project.activate_tab()
  local previous_project = reaper.EnumProjects(-1)
  reaper.SelectProjectInstance(project.handle)
  return function() reaper.SelectProjectInstance(previous_project) end
end

-- Calls `body`, whose edits become the undo step `label`. After an error, undoes them if `has_changed` returns true:
-- if nothing changed, there is no undo step, and an undo would revert the user's last edit.
function project.run_undo_step(label, body, has_changed)
  local restore_tab = project.activate_tab()
  reaper.PreventUIRefresh(1)
  reaper.Undo_BeginBlock2(project.handle)
  local succeeded, caught_error = pcall(body)
  reaper.Undo_EndBlock2(project.handle, label, UNDO_ALL_STATE)
  if not succeeded and has_changed() then
    reaper.Undo_DoUndo2(project.handle)
  end
  reaper.PreventUIRefresh(-1)
  reaper.TrackList_AdjustWindows(false)
  reaper.UpdateArrange()
  restore_tab()
  if not succeeded then
    error(caught_error, 0)
  end
end

return project
