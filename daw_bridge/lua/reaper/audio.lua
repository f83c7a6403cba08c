-- Exports a source's audio from REAPER.
local import = ...
local errors, files, spans = import("common/errors"), import("common/files"), import("common/spans")
local dialogs, items, project = import("reaper/dialogs"), import("reaper/items"), import("reaper/project")
local render_span, scheduler, tracks = import("reaper/render"), import("reaper/scheduler"), import("reaper/tracks")

local audio = {}

local BLOCK_FRAMES = 1 << 14
local BLOCKS_PER_TICK = 32
local PRE_ROLL_SECONDS = 5 -- lets reverbs and compressors reach the state that they have during playback

-- Splits `span` into blocks that cross no item edge of `track`, because an accessor may return wrong audio across one.
-- Outside all items it may return stale audio, so those blocks are marked `is_empty`.
local function split_into_blocks(track, span)
  local item_spans, edges = {}, { span.start, spans.get_stop(span) }
  for index, item in ipairs(items.find_audible_items(track, "audio", { span })) do
    item_spans[index] = spans.get_intersection(items.get_span(item), span)
    table.move({ item_spans[index].start, spans.get_stop(item_spans[index]) }, 1, 2, #edges + 1, edges)
  end
  table.sort(edges)
  local blocks = {}
  for index = 1, #edges - 1 do
    local stop = edges[index + 1]
    local is_empty = not spans.overlaps_any(spans.create_span(edges[index], stop), item_spans)
    for start = edges[index], stop - 1, BLOCK_FRAMES do
      blocks[#blocks + 1] = { start = start, length = math.min(BLOCK_FRAMES, stop - start), is_empty = is_empty }
    end
  end
  return blocks
end

-- Reads a track's items with their trims, gain, fades and take effects, before the track's own effects.
local function read_items(source, span, path_prefix)
  local track, path = source.tracks[1], path_prefix .. ".f32"
  local channel_count, blocks, buffer, accessor
  scheduler.call_on_main_thread(function()
    project.check_play_rate(span)
    channel_count, blocks = project.count_channels(track), split_into_blocks(track, span)
    buffer, accessor = reaper.new_array(BLOCK_FRAMES * channel_count), reaper.CreateTrackAudioAccessor(track)
  end)
  local function read_block(block)
    buffer.clear()
    if not block.is_empty and reaper.GetAudioAccessorSamples(
      accessor, project.sample_rate, channel_count, project.to_seconds(block.start), block.length, buffer) < 0 then
      errors.raise_error("REAPER could not read “%s”. Check that its media is online.", source.name)
    end
    return buffer.table(1, block.length * channel_count)
  end
  errors.run_with_cleanup(function()
    for index, block in ipairs(blocks) do
      if index % BLOCKS_PER_TICK == 0 then
        dialogs.show_progress("Reading " .. source.name, (block.start - span.start) / span.length)
        if not scheduler.call_on_main_thread(project.contains_track, track) then
          return -- the caller's fingerprint check reports the deletion
        end
      end
      files.append_floats(path, scheduler.call_on_main_thread(read_block, block))
    end
  end, function()
    scheduler.call_on_main_thread(reaper.DestroyAudioAccessor, accessor)
  end)
  return { layers = { { path } }, channels = channel_count }
end

-- For a bus or a sum: an accessor includes neither a folder's child tracks nor receives.
local function render_tracks(source, span, path_prefix)
  local render_start = math.max(0, span.start - PRE_ROLL_SECONDS * project.sample_rate)
  local rendered_span = spans.create_span(render_start, spans.get_stop(span))
  local layers, channel_count = {}, project.count_channels(source.tracks[1])
  project.check_play_rate(rendered_span)
  for index, track in ipairs(source.tracks) do
    tracks.check_trim_envelope(track)
    layers[index] = { render_span(track, rendered_span, path_prefix .. "-" .. index, channel_count) }
  end
  return { layers = layers, channels = channel_count, skip = span.start - render_start }
end

-- Writes `span` of `source` to files whose paths start with `path_prefix`. Returns an ExportedSpan.
function audio.export_span(source, span, path_prefix)
  if source.needs_render then
    return scheduler.call_on_main_thread(render_tracks, source, span, path_prefix)
  end
  return read_items(source, span, path_prefix)
end

return audio
