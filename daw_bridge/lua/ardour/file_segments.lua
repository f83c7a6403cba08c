-- Finds the segments where a track plays a file unchanged, apart from a constant gain. The helper reads those directly
-- from the file, which is much faster than copying samples in Lua. Each block is compared with the playlist's output,
-- so any fade, envelope, layer or region effect prevents a match.
local import = ...
local files = import("common/files")

local file_segments = {}

-- Decoders of lossy formats differ, so only these are certain to give the helper the same samples.
local LOSSLESS_EXTENSIONS = { wav = true, w64 = true, rf64 = true, caf = true, aif = true, aiff = true, flac = true }

local function is_silent(buffer, frame_count)
  return ARDOUR.DSP.compute_peak(buffer, frame_count, 0) == 0
end

-- Returns a function of (position, buffers), where `buffers` holds `frame_count` frames per channel of the output of
-- `playlist` at `position`. It returns a FileSegment of audio_assembly.py with no offset and length, or nil.
function file_segments.create_matcher(playlist, frame_count)
  local memory, readers_by_path = ARDOUR.DSP.DspShm(frame_count), {}

  local function matches_file(path, channel, file_position, gain, buffer)
    if readers_by_path[path] == nil then
      local is_usable = LOSSLESS_EXTENSIONS[path:lower():match("%.(%w+)$")] and files.is_readable(path)
      readers_by_path[path] = is_usable and ARDOUR.Readable.load(Session, path):table() or {}
    end
    local reader, difference = readers_by_path[path][channel + 1], memory:to_float(0)
    if not reader or file_position + frame_count > reader:readable_length()
      or reader:read(difference, file_position, frame_count, 0) < frame_count then
      return false
    end
    ARDOUR.DSP.apply_gain_to_buffer(difference, frame_count, -gain)
    ARDOUR.DSP.mix_buffers_no_gain(difference, buffer, frame_count)
    return is_silent(difference, frame_count)
  end

  local function match_silence(buffers)
    for _, buffer in ipairs(buffers) do
      if not is_silent(buffer, frame_count) then
        return nil
      end
    end
    return { channels = {}, skip = 0, gain = 0 }
  end

  return function(position, buffers)
    local region = playlist:top_unmuted_region_at(Temporal.timepos_t(position))
    if region:isnil() then
      return match_silence(buffers)
    end
    local file_position = position - region:position():samples() + region:start():samples()
    local gain, channels = region:to_audioregion():scale_amplitude(), {}
    for index, buffer in ipairs(buffers) do
      local source = region:source((index - 1) % region:to_audioregion():n_channels()):to_filesource()
      if source:isnil() or not matches_file(source:path(), source:channel(), file_position, gain, buffer) then
        return nil
      end
      channels[index] = { path = source:path(), channel = source:channel() }
    end
    return { channels = channels, skip = file_position, gain = gain, region = region:to_stateful():id():to_s() }
  end
end

-- Appends `segment`, which covers `frame_count` frames from `offset`, to `segments`. Extends the last one if possible.
function file_segments.append_segment(segments, segment, offset, frame_count)
  local previous = segments[#segments]
  if previous and previous.region == segment.region and previous.offset + previous.length == offset then
    previous.length = previous.length + frame_count
  else
    segment.offset, segment.length = offset, frame_count
    segments[#segments + 1] = segment
  end
end

return file_segments
