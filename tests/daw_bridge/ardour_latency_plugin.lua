ardour { ["type"] = "dsp", name = "test latency", description = "Delays the signal, and reports that as its latency." }

local LATENCY_FRAMES = 300
local ring_buffers, position = { {}, {} }, 0

function dsp_ioconfig()
  return { { audio_in = 2, audio_out = 2 } }
end

function dsp_latency()
  return LATENCY_FRAMES
end

function dsp_run(inputs, outputs, frame_count)
  for channel, ring_buffer in ipairs(ring_buffers) do
    local input, output = inputs[channel]:array(), outputs[channel]:array()
    for frame = 1, frame_count do
      local index = (position + frame) % LATENCY_FRAMES + 1
      output[frame], ring_buffer[index] = ring_buffer[index] or 0, input[frame]
    end
  end
  position = (position + frame_count) % LATENCY_FRAMES
end
