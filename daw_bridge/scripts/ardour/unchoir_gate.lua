ardour {
  ["type"] = "dsp",
  name = "unchoir gate",
  category = "Utility",
  license = "MIT",
  author = "unchoir",
  description = [[Silences the range that stems have replaced. Delete it to hear the original again.]],
}

-- A sample-accurate mute. Ardour's own mutes and faders ramp, so the source would overlap its stems at their edges.
--
-- It also captures a bus during an export: once shared memory is allocated, the muted input is written to a ring buffer
-- there. The layout is two integers (capacity in frames, frames captured so far), then each channel's samples in turn.
local HEADER_SIZE = 2

local channel_count, output_count
local AUDIO

function dsp_ioconfig()
  return { { audio_in = -1, audio_out = -1 } }
end

function dsp_params()
  return { { ["type"] = "input", name = "Mute", min = 0, max = 1, default = 0, toggled = true } }
end

function dsp_init()
  AUDIO = ARDOUR.DataType("audio")
  self:shmem():allocate(HEADER_SIZE)
  self:shmem():clear()
end

function dsp_configure(_, outputs)
  channel_count = outputs:n_audio()
  output_count = ARDOUR.ChanCount(AUDIO, channel_count)
end

local function capture_channel(memory, channel, buffer, offset, frame_count)
  local capacity, position = memory:atomic_get_int(0), memory:atomic_get_int(1)
  while frame_count > 0 do
    local chunk_size = math.min(frame_count, capacity - position % capacity)
    local destination = memory:to_float(HEADER_SIZE + channel * capacity + position % capacity)
    -- Copies by multiplying ones: with AVX-512, Ardour 7's copy_vector overruns buffers of odd length.
    ARDOUR.DSP.memset(destination, 1, chunk_size)
    ARDOUR.DSP.mmult(destination, buffer:data(offset), chunk_size)
    position, offset, frame_count = position + chunk_size, offset + chunk_size, frame_count - chunk_size
  end
end

function dsp_runmap(buffers, input_map, output_map, frame_count, offset)
  ARDOUR.DSP.process_map(buffers, output_count, input_map, output_map, frame_count, offset)
  if CtrlPorts:array()[1] <= 0 then
    return
  end
  local memory = self:shmem()
  local is_capturing = memory:atomic_get_int(0) > 0 and Session:engine():freewheeling()
  for channel = 0, channel_count - 1 do
    local buffer_index = output_map:get(AUDIO, channel)
    if buffer_index ~= ARDOUR.ChanMapping.Invalid then
      local buffer = buffers:get_audio(buffer_index)
      if is_capturing then
        capture_channel(memory, channel, buffer, offset, frame_count)
      end
      ARDOUR.DSP.memset(buffer:data(offset), 0, frame_count)
    end
  end
  if is_capturing then
    memory:atomic_set_int(1, memory:atomic_get_int(1) + frame_count)
  end
end
