-- Exports a source's audio from Ardour, as one raw float32 file per channel.
local import = ...
local errors, files, spans = import("common/errors"), import("common/files"), import("common/spans")
local dialogs, file_segments = import("ardour/dialogs"), import("ardour/file_segments")
local gate, ports = import("ardour/gate"), import("ardour/ports")

local audio = {}

local BLOCK_FRAMES = 1 << 16
local BLOCKS_PER_PROGRESS_UPDATE = 16
local MAX_RENDER_FRAMES = 1 << 24 -- a render is buffered in memory, so a longer one takes several passes
local PRE_ROLL_SECONDS = 5 -- lets reverbs and compressors reach the state that they have during playback
local LATENCY_UPDATE_MICROSECONDS, LATENCY_UPDATE_CYCLES, LATENCY_UPDATE_TIMEOUT_MS = 200000, 4, 5000
local GATE_HEADER_SIZE = 2 -- see unchoir_gate.lua
local WAV_PRESET_ID, EXPORT_NAME = "75969a1c-3133-4694-864b-a1fa50e43348", "unchoir-temporary"

local function get_channel_paths(path_prefix, channel_count)
  local paths = {}
  for channel = 1, channel_count do
    paths[channel] = ("%s-%d.f32"):format(path_prefix, channel)
  end
  return paths
end

-- Reads a track with its trims, gain and fades, before the mixer strip. Unlike a bounce, adds no file to the session.
-- Returns the paths of the written files, and the file segments that they omit.
local function read_playlist(source, span, path_prefix)
  local track = source.tracks[1]:to_track()
  local playlist = track:playlist():to_audioplaylist()
  local paths = get_channel_paths(path_prefix, ports.count_channels(track:input()))
  local memory, buffers = ARDOUR.DSP.DspShm((2 + #paths) * BLOCK_FRAMES), {}
  local mixdown_buffer, gain_buffer = memory:to_float(0), memory:to_float(BLOCK_FRAMES)
  for channel, path in ipairs(paths) do
    buffers[channel] = memory:to_float((1 + channel) * BLOCK_FRAMES)
    files.append_bytes(path, "")
  end
  local match_block, segments = file_segments.create_matcher(playlist, BLOCK_FRAMES), {}
  for offset = 0, span.length - 1, BLOCK_FRAMES do
    if offset % (BLOCKS_PER_PROGRESS_UPDATE * BLOCK_FRAMES) == 0 then
      dialogs.update_progress("Reading " .. source.name, offset / span.length)
    end
    local position, frame_count = span.start + offset, math.min(BLOCK_FRAMES, span.length - offset)
    for channel, buffer in ipairs(buffers) do
      playlist:read(
        buffer, mixdown_buffer, gain_buffer, Temporal.timepos_t(position), Temporal.timecnt_t(frame_count), channel - 1)
    end
    local segment = frame_count == BLOCK_FRAMES and match_block(position, buffers)
    if segment then
      file_segments.append_segment(segments, segment, offset, frame_count)
    else
      for channel, path in ipairs(paths) do
        files.append_floats(path, buffers[channel]:array(), frame_count) -- twice as fast as get_table
      end
    end
  end
  memory:clear() -- this reference prevents garbage collection while the buffers point into `memory`
  return paths, segments
end

-- Lua can export only the master bus. The export therefore just runs the session faster than real time, while the gate
-- `plugin` captures its input during `span`. Returns the paths of the files that the audio was appended to.
local function capture_span(plugin, span, path_prefix, channel_count)
  local memory = plugin:to_insert():plugin(0):to_luaproc():shmem()
  memory:allocate(GATE_HEADER_SIZE + plugin:output_streams():n_audio() * span.length)
  memory:clear()
  memory:atomic_set_int(0, span.length)
  gate.mute_spans(plugin, { span })

  -- After a routing change, Ardour updates its latency compensation asynchronously.
  ARDOUR.LuaAPI.usleep(LATENCY_UPDATE_MICROSECONDS)
  ARDOUR.LuaAPI.wait_for_process_callback(LATENCY_UPDATE_CYCLES, LATENCY_UPDATE_TIMEOUT_MS)

  local export, sample_rate = Session:simple_export(), Session:nominal_sample_rate()
  export:set_preset(WAV_PRESET_ID)
  export:set_name(EXPORT_NAME) -- in the default directory, because the Export dialog would save any other
  export:set_range(math.max(0, span.start - PRE_ROLL_SECONDS * sample_rate), spans.get_stop(span) + sample_rate)
  local succeeded = export:run_export()
  os.remove(("%s/export/%s.wav"):format(Session:path(), EXPORT_NAME))
  if not succeeded or memory:atomic_get_int(1) < span.length then
    errors.raise_error("Ardour could not render the selection. Check that the bus and the audio engine are active.")
  end
  -- The ring buffer may have captured silence before the span, so its oldest frame need not be at index 0.
  local oldest_index, paths = memory:atomic_get_int(1) % span.length, get_channel_paths(path_prefix, channel_count)
  for channel, path in ipairs(paths) do
    for _, range in ipairs({ { start = oldest_index, stop = span.length }, { start = 0, stop = oldest_index } }) do
      for index = range.start, range.stop - 1, BLOCK_FRAMES do
        local samples = memory:to_float(GATE_HEADER_SIZE + (channel - 1) * span.length + index)
        files.append_floats(path, samples:array(), math.min(BLOCK_FRAMES, range.stop - index))
      end
    end
  end
  return paths
end

-- Renders the input of `route`, before its effects.
local function render_input(route, source, span, path_prefix, channel_count)
  local paths
  for offset = 0, span.length - 1, MAX_RENDER_FRAMES do
    dialogs.update_progress("Rendering " .. source.name, offset / span.length)
    local pass_span = { start = span.start + offset, length = math.min(MAX_RENDER_FRAMES, span.length - offset) }
    local plugin = gate.insert_before_effects(route)
    paths = errors.run_with_cleanup(
      function() return capture_span(plugin, pass_span, path_prefix, channel_count) end,
      function() route:remove_processor(plugin, nil, true) end)
  end
  return paths
end

-- Renders the sum of the source's input routes after their effects, faders and panners. During the render, only those
-- routes are connected to the master bus.
local function render_input_routes(source, span, path_prefix)
  local master = Session:master_out()
  local saved_connections = ports.get_connections(master:input())
  return errors.run_with_cleanup(function()
    master:input():disconnect_all(nil)
    for _, route in ipairs(source.input_routes) do
      ports.add_connections(master:input(), ports.get_port_names(route:output()))
    end
    return render_input(master, source, span, path_prefix, ports.count_channels(source.input_routes[1]:output()))
  end, function()
    ports.set_connections(master:input(), saved_connections)
  end)
end

-- Writes `span` of `source` to files whose paths start with `path_prefix`. Returns an ExportedSpan.
function audio.export_span(source, span, path_prefix)
  local route = source.tracks[1]
  local paths, segments
  if source.input_routes then
    paths = render_input_routes(source, span, path_prefix)
  elseif source.needs_render then
    paths = render_input(route, source, span, path_prefix, ports.count_channels(route:input()))
  else
    paths, segments = read_playlist(source, span, path_prefix)
  end
  return { layers = { paths }, channels = 1, originals = segments }
end

return audio
