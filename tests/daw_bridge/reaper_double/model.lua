-- The test double's projects and their audio. Every value is a float, as in REAPER. The user's defaults are chosen to
-- expose bugs: attenuated new tracks, a pan law, and new items that loop and have fades.
local model = { sample_rate = 8000, projects = {} }

local function create_object(kind, fields)
  fields.kind = kind
  return fields
end

function model.to_samples(seconds)
  return math.floor(seconds * model.sample_rate + 0.5)
end

local function create_track(project)
  return create_object("MediaTrack", {
    project = project, items = {}, sends = {}, selected = false,
    text = { P_NAME = "", P_RAZOREDITS = "" },
    values = {
      D_VOL = 0.5, D_PAN = 0, D_PANLAW = -1, B_MAINSEND = 1, C_MAINSEND_OFFS = 0, I_FOLDERDEPTH = 0, I_NCHAN = 2,
      I_SOLO = 0, I_CUSTOMCOLOR = 0, D_PLAY_OFFSET = 0, I_PLAY_OFFSET_FLAG = 1, I_FREEMODE = 0,
    },
  })
end

function model.add_project(file)
  local project = create_object("ReaProject", {
    file = file, tracks = {}, markers = {}, time_selection = { 0, 0 }, undo_stack = {}, play_rate = 1.0,
    values = {
      PROJECT_SRATE = 44100, PROJECT_SRATE_USE = 0, RENDER_SETTINGS = 32, RENDER_BOUNDSFLAG = 1, RENDER_STARTPOS = 0,
      RENDER_ENDPOS = 0, RENDER_SRATE = 22050, RENDER_CHANNELS = 1, RENDER_TAILFLAG = 1, RENDER_ADDTOPROJ = 1,
      RENDER_DITHER = 1, RENDER_NORMALIZE = 1,
    },
    text = { RENDER_FILE = "mixes", RENDER_PATTERN = "$project", RENDER_FORMAT = "l3pm", RENDER_FORMAT2 = "evaw" },
  })
  project.master = create_track(project)
  table.insert(model.projects, project)
  model.active_project = project
  return project
end

function model.add_track(project, index)
  table.insert(project.tracks, index or #project.tracks + 1, create_track(project))
  return project.tracks[index or #project.tracks]
end

function model.assert_main_thread()
  assert(select(2, coroutine.running()), "REAPER's API was called from a coroutine")
end

-- A track has no trim envelope until one is added.
function model.add_trim_envelope(track)
  track.trim = create_object("TrackEnvelope", { active = false, points = {} })
  return track.trim
end

function model.load_envelope(envelope, chunk)
  envelope.active, envelope.points = chunk:find("\nACT 1") ~= nil, {}
  for time, value, shape in chunk:gmatch("\nPT (%S+) (%S+) (%d)") do
    table.insert(envelope.points, { time = tonumber(time), value = tonumber(value), shape = tonumber(shape) })
  end
end

function model.is_audible(item)
  local lane_state, has_fixed_lanes = item.values.C_LANEPLAYS, item.track.values.I_FREEMODE == 2
  return item.values.B_MUTE == 0 and lane_state ~= -1 and not (has_fixed_lanes and lane_state == 0)
end

function model.add_item(track)
  table.insert(track.items, create_object("MediaItem", {
    track = track, selected = false, takes = {},
    values = {
      D_POSITION = 0, D_LENGTH = 0, D_VOL = 1, B_MUTE = 0, B_LOOPSRC = 1, C_BEATATTACHMODE = -1,
      D_FADEINLEN = 0.01, D_FADEOUTLEN = 0.01, D_FADEINLEN_AUTO = 0, D_FADEOUTLEN_AUTO = 0, C_LANEPLAYS = 0,
      B_ALLTAKESPLAY = 0,
    },
  }))
  return track.items[#track.items]
end

-- Which take is active afterwards is not documented, so here it is the new one. `item.take` is the active take.
function model.add_take(item)
  item.take = create_object("MediaItem_Take", {
    item = item, markers = {}, stretch_markers = {}, text = { P_NAME = "" },
    values = { D_STARTOFFS = 0, D_PLAYRATE = 1, D_PITCH = 0, B_PPITCH = 1, D_VOL = 1, D_PANLAW = -1 },
  })
  table.insert(item.takes, item.take)
  return item.take
end

function model.add_send(track, destination)
  table.insert(track.sends, {
    destination = destination,
    values = {
      D_VOL = 1, D_PAN = 0, D_PANLAW = -1, B_MUTE = 0, B_PHASE = 0, B_MONO = 0, I_SRCCHAN = 0, I_DSTCHAN = 0,
      I_SENDMODE = 3,
    },
  })
  return track.sends[#track.sends]
end

function model.find_index(list, target)
  for index, element in ipairs(list) do
    if element == target then
      return index
    end
  end
end

function model.get_parent(track)
  local open_folders = {}
  for _, candidate in ipairs(track.project.tracks) do
    if candidate == track then
      return open_folders[#open_folders]
    end
    local depth_change = candidate.values.I_FOLDERDEPTH
    assert(depth_change <= 1 and #open_folders + depth_change >= 0, "invalid I_FOLDERDEPTH: " .. depth_change)
    open_folders[#open_folders + 1] = depth_change == 1 and candidate or nil
    for _ = 1, -depth_change do
      open_folders[#open_folders] = nil
    end
  end
end

function model.get_receives(track)
  local receives = {}
  for _, sender in ipairs(track.project.tracks) do
    for _, send in ipairs(sender.sends) do
      receives[#receives + 1] = send.destination == track and { sender = sender, values = send.values } or nil
    end
  end
  return receives
end

-- Returns a PCM_source for the stereo float WAV file `path`, or nil if it cannot be opened.
function model.read_source(path)
  local file = io.open(path, "rb")
  if not file then
    return nil
  end
  local bytes, position, chunk_id, chunk_data = file:read("a"), 13, nil, nil
  file:close()
  while chunk_id ~= "data" do
    chunk_id, chunk_data, position = string.unpack("<c4s4", bytes, position)
  end
  return create_object("PCM_source", { path = path, bytes = chunk_data, frame_count = #chunk_data // 8 })
end

function model.write_wav(path, samples)
  local file = assert(io.open(path, "wb"))
  file:write(string.pack("<c4I4c8I4I2I2I4I4I2I2c4I4", "RIFF", 36 + 4 * #samples,
    "WAVEfmt ", 16, 3, 2, model.sample_rate, 8 * model.sample_rate, 8, 32, "data", 4 * #samples))
  for _, sample in ipairs(samples) do
    file:write(string.pack("<f", sample))
  end
  file:close()
end

function model.get_item_bounds(item)
  return model.to_samples(item.values.D_POSITION), model.to_samples(item.values.D_POSITION + item.values.D_LENGTH)
end

local function create_silence(frame_count)
  local samples = {}
  for index = 1, 2 * frame_count do
    samples[index] = 0.0
  end
  return samples
end

-- Returns `frame_count` interleaved frames of the items of `track`, starting at the sample `start_frame`.
function model.render_items(track, start_frame, frame_count)
  local output = create_silence(frame_count)
  for _, item in ipairs(track.items) do
    local values, take, start, stop = item.values, item.take, model.get_item_bounds(item)
    if model.is_audible(item) and not take.midi then
      local fade_in_length = model.to_samples(math.max(values.D_FADEINLEN, values.D_FADEINLEN_AUTO))
      local fade_out_length = model.to_samples(math.max(values.D_FADEOUTLEN, values.D_FADEOUTLEN_AUTO))
      for frame = math.max(start, start_frame), math.min(stop, start_frame + frame_count) - 1 do
        local source_frame = math.floor(
          take.values.D_STARTOFFS * model.sample_rate + (frame - start) * take.values.D_PLAYRATE + 1e-3)
        source_frame = values.B_LOOPSRC ~= 0 and source_frame % take.source.frame_count or source_frame
        if source_frame < take.source.frame_count then
          local gain = values.D_VOL * take.values.D_VOL
            * math.min(1, (frame - start + 1) / (fade_in_length + 1), (stop - frame) / (fade_out_length + 1))
          local left, right = string.unpack("<ff", take.source.bytes, 8 * source_frame + 1)
          local index = 2 * (frame - start_frame) + 1
          output[index], output[index + 1] = output[index] + gain * left, output[index + 1] + gain * right
        end
      end
    end
  end
  return output
end

function model.find_point_index(envelope, time)
  local point_index = 0
  for index, point in ipairs(envelope.points) do
    point_index = point.time <= time + 1e-9 and index or point_index
  end
  return point_index
end

function model.evaluate_envelope(envelope, time)
  local index = model.find_point_index(envelope, time)
  local point, next_point = envelope.points[math.max(index, 1)], envelope.points[index + 1]
  if index == 0 or point.shape == 1 or not next_point then
    return point.value
  end
  return point.value + (next_point.value - point.value) * (time - point.time) / (next_point.time - point.time)
end

local function mix_into(destination, samples, gain)
  for index, sample in ipairs(samples) do
    destination[index] = destination[index] + gain * sample
  end
end

local function render_pre_fader(track, start_frame, frame_count)
  local output = model.render_items(track, start_frame, frame_count)
  for _, candidate in ipairs(track.project.tracks) do
    if candidate.values.B_MAINSEND ~= 0 and (model.get_parent(candidate) or candidate.project.master) == track then
      mix_into(output, model.render_post_fader(candidate, start_frame, frame_count), 1)
    end
  end
  for _, receive in ipairs(model.get_receives(track)) do
    local render_send = receive.values.I_SENDMODE == 0 and model.render_post_fader or render_pre_fader
    mix_into(output, render_send(receive.sender, start_frame, frame_count), receive.values.D_VOL)
  end
  for index = 1, track.has_distortion and #output or 0 do
    output[index] = math.atan(8 * output[index]) / 8
  end
  return output
end

function model.render_post_fader(track, start_frame, frame_count)
  local output, values = render_pre_fader(track, start_frame, frame_count), track.values
  local gain = values.D_VOL * (values.D_PANLAW < 0 and 0.707 or values.D_PANLAW)
  for index = 1, #output do
    local side = index % 2 == 1 and -1 or 1
    local time = (start_frame + (index - 1) // 2) / model.sample_rate
    local trim = track.trim and track.trim.active and model.evaluate_envelope(track.trim, time) or 1
    output[index] = output[index] * gain * trim * math.min(1, 1 + side * values.D_PAN)
  end
  return output
end

-- Returns a function that restores every table of `project` to its current contents.
function model.create_snapshot(project)
  local copies = {}
  local function copy_table(original)
    if type(original) == "table" and not copies[original] and original ~= project.undo_stack then
      copies[original] = {}
      for key, value in pairs(original) do
        copies[original][key] = value
        copy_table(value)
      end
    end
  end
  copy_table(project)
  return function()
    for original, fields in pairs(copies) do
      for key in pairs(original) do
        original[key] = nil
      end
      for key, value in pairs(fields) do
        original[key] = value
      end
    end
  end
end

return model
