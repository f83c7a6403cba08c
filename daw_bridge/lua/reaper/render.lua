-- Renders to float WAV, and restores the project's render settings and track selection afterwards.
local import = ...
local errors, files, spans = import("common/errors"), import("common/files"), import("common/spans")
local project = import("reaper/project")

local RENDER_AND_CLOSE_COMMAND = 42230
local FLOAT_WAV_FORMAT = "ZXZhdyAAAQ=="
local RENDER_MASTER, RENDER_SELECTED_TRACKS = 0, 2

-- Applies the project `settings`, and returns their previous values.
local function apply_settings(settings)
  local previous_settings = {}
  for key, value in pairs(settings) do
    if type(value) == "string" then
      previous_settings[key] = select(2, reaper.GetSetProjectInfo_String(project.handle, key, "", false))
      reaper.GetSetProjectInfo_String(project.handle, key, value, true)
    else
      previous_settings[key] = reaper.GetSetProjectInfo(project.handle, key, 0, false)
      reaper.GetSetProjectInfo(project.handle, key, value, true)
    end
  end
  return previous_settings
end

-- Selects exactly the tracks in the set `selected_tracks`, and returns the previous set.
local function set_track_selection(selected_tracks)
  local previous_selection, tracks = {}, project.get_tracks()
  tracks[#tracks + 1] = reaper.GetMasterTrack(project.handle)
  for _, track in ipairs(tracks) do
    previous_selection[track] = reaper.IsTrackSelected(track)
    reaper.SetTrackSelected(track, selected_tracks[track] or false)
  end
  return previous_selection
end

-- Renders `channel_count` channels of `span`, post-fader, from `track` or, if that is nil, from the master.
-- Returns the path of the file: `path_prefix` with ".wav" appended.
local function render_span(track, span, path_prefix, channel_count)
  local directory, base_name = path_prefix:match("^(.*)/(.*)$")
  local restore_tab = project.activate_tab()
  local saved_selection = set_track_selection(track and { [track] = true } or {})
  local saved_settings = apply_settings({
    RENDER_SETTINGS = track and RENDER_SELECTED_TRACKS or RENDER_MASTER,
    RENDER_BOUNDSFLAG = 0,
    RENDER_STARTPOS = project.to_seconds(span.start),
    RENDER_ENDPOS = project.to_seconds(spans.get_stop(span)),
    RENDER_SRATE = project.sample_rate,
    RENDER_CHANNELS = channel_count,
    RENDER_TAILFLAG = 0,
    RENDER_ADDTOPROJ = 0,
    RENDER_DITHER = 0,
    RENDER_NORMALIZE = 0,
    RENDER_FILE = directory,
    RENDER_PATTERN = base_name,
    RENDER_FORMAT = FLOAT_WAV_FORMAT,
    RENDER_FORMAT2 = "",
  })
  reaper.Main_OnCommandEx(RENDER_AND_CLOSE_COMMAND, 0, project.handle)
  apply_settings(saved_settings)
  set_track_selection(saved_selection)
  restore_tab()
  if not files.is_readable(path_prefix .. ".wav") then
    errors.raise_error("REAPER did not render the selection.")
  end
  return path_prefix .. ".wav"
end

return render_span
