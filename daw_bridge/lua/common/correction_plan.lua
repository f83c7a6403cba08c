-- Works out which audio a correction replaces. Stems may have been moved, trimmed, split or copied, so all spans here
-- are in frames of the separation's input, which each file's tag (records.py) relates to that file.
--
-- The host describes each region or take of a tagged file as a clip. Its times are project times in seconds:
--
--   tag, track_id, track_name, start, duration
--   file_offset, file_duration        the time in the file at which it starts, and the file's length, or 0 if offline
--   fade_in, fade_out                 their lengths
--   channels                          a FileChannel of audio_assembly.py for each channel
--   is_active                         false if it only keeps its file in the project
--   is_muted
--   restrictions                      { start, stop, reason } for each range in which it cannot be replaced
local import = ...
local errors, spans = import("common/errors"), import("common/spans")

local planner = {}

local TAG_PATTERN = "^(%x+)/(%d+)/(%d+)/(%d+)/(%d+)/(.*)$"
local SHIFT_TOLERANCE_FRAMES = 1 -- REAPER's positions need not be whole samples

local function to_span(start_time, stop_time, sample_rate)
  return spans.create_span(math.floor(start_time * sample_rate + 0.5), math.floor(stop_time * sample_rate + 0.5))
end

-- Returns the span of the input that `clip` would play from `start_time` to `stop_time` in the project.
local function to_input_span(clip, start_time, stop_time)
  return to_span(start_time - clip.shift, stop_time - clip.shift, clip.sample_rate)
end

local function to_project_time(clip, frame)
  return clip.shift + frame / clip.sample_rate
end

-- Adds the fields of its tag to `clip`, with `shift`, the project time of the input's start, and `span`, which it
-- plays. Returns false if the tag does not describe its file, for example because the file was replaced.
local function parse_tag(clip)
  local job_id, stem_number, sample_rate, file_start, file_length, history = clip.tag:match(TAG_PATTERN)
  if not job_id or clip.file_duration > 0 and math.abs(clip.file_duration * sample_rate - file_length) > 1 then
    return false
  end
  clip.job_id, clip.stem_number, clip.sample_rate = job_id, tonumber(stem_number), tonumber(sample_rate)
  clip.file_span, clip.history = { start = tonumber(file_start), length = tonumber(file_length) }, history
  clip.shift = clip.start - clip.file_offset - clip.file_span.start / clip.sample_rate
  clip.extent = to_input_span(clip, clip.start, clip.start + clip.duration)
  clip.span = clip.is_active and spans.get_intersection(clip.extent, clip.file_span)
  return true
end

local function filter_list(list, predicate)
  local matches = {}
  for _, element in ipairs(list) do
    matches[#matches + 1] = predicate(element) and element or nil
  end
  return matches
end

-- Returns the spans that `clip` plays within the project's `ranges`.
local function get_selected_spans(clip, ranges)
  local selected_spans = {}
  for _, range in ipairs(clip.span and ranges or {}) do
    local range_span = to_input_span(clip, range.start, range.stop)
    selected_spans[#selected_spans + 1] = spans.get_intersection(clip.span, range_span)
  end
  return selected_spans
end

-- Returns { job_id, track_name, sample_rate, spans, anchors } for what `clips` play within `ranges`. `anchors` are the
-- selected clips of one stem. If any track in the set `track_ids` holds stems, only those tracks count.
function planner.find_target(clips, ranges, track_ids)
  clips = filter_list(clips, parse_tag)
  local selected_clips = filter_list(clips, function(clip) return clip.span and track_ids[clip.track_id] end)
  local candidates = filter_list(selected_clips[1] and selected_clips or clips, function(clip)
    return get_selected_spans(clip, ranges)[1]
  end)
  local first_clip = candidates[1]
    or errors.raise_error("Nothing was changed: the selected range is outside the audio of any lead or backing stem. "
      .. "Stems of “All parts”, DASSS or an installed model cannot be corrected.")
  for _, clip in ipairs(candidates) do
    if clip.job_id ~= first_clip.job_id then
      errors.raise_error("Nothing was changed: “%s” and “%s” are from different separations. Select only one.",
        first_clip.track_name, clip.track_name)
    end
    first_clip = clip.stem_number < first_clip.stem_number and clip or first_clip
  end
  local anchors = filter_list(candidates, function(clip) return clip.stem_number == first_clip.stem_number end)
  local selected_spans = {}
  for _, clip in ipairs(anchors) do
    clip.selected_spans = get_selected_spans(clip, ranges)
    table.move(clip.selected_spans, 1, #clip.selected_spans, #selected_spans + 1, selected_spans)
  end
  return {
    job_id = first_clip.job_id, track_name = first_clip.track_name, sample_rate = first_clip.sample_rate,
    spans = spans.merge_spans(selected_spans), anchors = anchors,
  }
end

-- Returns those of the project's `notes` that overlap `target`, with their times in the input.
function planner.map_notes(notes, target)
  local mapped_notes = {}
  for _, note in ipairs(notes) do
    for _, clip in ipairs(target.anchors) do
      if spans.overlaps_any(to_input_span(clip, note.start, note.stop), clip.selected_spans) then
        local start, stop = note.start - clip.shift, note.stop - clip.shift
        table.insert(mapped_notes, { start = start, stop = stop, pitch = note.pitch })
        break
      end
    end
  end
  return mapped_notes
end

-- Returns those of one stem's `clips` that belong to the selection: all at the shift of an anchor of `target` or, if
-- the stem was moved on its own, at the nearest shift. A copy of the passage elsewhere is left unchanged.
local function find_aligned_clips(clips, target)
  local shifts = {}
  for _, anchor in ipairs(target.anchors) do
    local nearest_shift = math.huge
    for _, clip in ipairs(clips) do
      if clip.span and spans.overlaps_any(clip.span, anchor.selected_spans)
        and math.abs(clip.shift - anchor.shift) < math.abs(nearest_shift - anchor.shift) then
        nearest_shift = clip.shift
      end
    end
    shifts[#shifts + 1] = nearest_shift
  end
  return filter_list(clips, function(clip)
    return clip.span and filter_list(shifts, function(shift)
      return math.abs(shift - clip.shift) * clip.sample_rate <= SHIFT_TOLERANCE_FRAMES
    end)[1]
  end)
end

-- Returns the spans to render: those of `target` with `margin_seconds` on each side, extended over the fades of `clips`
-- that they overlap, because a split would change a fade's shape.
local function find_patch_spans(clips, target, margin_seconds)
  local margin, padded_spans, fades = math.ceil(margin_seconds * target.sample_rate), {}, {}
  for index, span in ipairs(target.spans) do
    padded_spans[index] = spans.create_span(math.max(0, span.start - margin), spans.get_stop(span) + margin)
  end
  for _, clip in ipairs(clips) do
    local stop_time = clip.start + clip.duration
    fades[#fades + 1] = spans.get_intersection(clip.span, to_input_span(clip, clip.start, clip.start + clip.fade_in))
    fades[#fades + 1] = spans.get_intersection(clip.span, to_input_span(clip, stop_time - clip.fade_out, stop_time))
  end
  return spans.extend_spans(padded_spans, fades)
end

local function check_restrictions(clip, patches)
  for _, restriction in ipairs(clip.restrictions) do
    if spans.overlaps_any(to_input_span(clip, restriction.start, restriction.stop), patches) then
      errors.raise_error("Nothing was changed: the audio on “%s” %s.", clip.track_name, restriction.reason)
    end
  end
end

-- Returns the number of frames of `patches` in which any of `clips` is audible.
local function count_audible_frames(clips, patches)
  local audible_spans, frame_count = {}, 0
  for _, clip in ipairs(clips) do
    audible_spans[#audible_spans + 1] = not clip.is_muted and clip.span or nil
  end
  for _, span in ipairs(spans.merge_spans(audible_spans)) do
    for _, intersection in ipairs(spans.get_intersections(span, patches)) do
      frame_count = frame_count + intersection.length
    end
  end
  return frame_count
end

-- A correction moves a voice from one stem to another, so it preserves the mix only where all of them play.
local function create_warning(stems, patches)
  local frame_counts = {}
  for index, stem in ipairs(stems) do
    frame_counts[index] = count_audible_frames(stem.aligned_clips, patches)
  end
  local max_frame_count = math.max(0, table.unpack(frame_counts))
  for index, stem in ipairs(stems) do
    if stem.clips[1] and frame_counts[index] < max_frame_count - 2 * SHIFT_TOLERANCE_FRAMES then
      return ("“%s” is muted or cut within the corrected range, so the mix has changed there."):format(
        (stem.aligned_clips[1] or stem.clips[1]).track_name)
    end
  end
end

-- Returns { clips, aligned_clips } for each stem of the separation of `target`, by stem number.
local function group_by_stem(clips, target)
  local stems = {}
  for _, clip in ipairs(clips) do
    if parse_tag(clip) and clip.job_id == target.job_id then
      for number = #stems + 1, clip.stem_number do
        stems[number] = { clips = {} }
      end
      table.insert(stems[clip.stem_number].clips, clip)
    end
  end
  for _, stem in ipairs(stems) do
    stem.aligned_clips = find_aligned_clips(stem.clips, target)
  end
  return stems
end

-- Returns the plan for correcting `target` in `clips`, which changes `margin_seconds` on each side of it:
--
--   originals      the channels of each stem's uncorrected file, or an empty list if the project has lost it
--   patches        a Patch of correction.py for each span to render
--   clips          the clips that play those spans, the lead's first
--   fingerprint    text that changes when one of them is edited
--   warning        a message, if the correction changes the mix
function planner.create_plan(clips, target, margin_seconds)
  local stems, originals, aligned_clips = group_by_stem(clips, target), {}, {}
  for number, stem in ipairs(stems) do
    local original = filter_list(stem.clips, function(clip) return clip.history == "" end)[1]
    originals[number] = original and original.channels or {}
    table.move(stem.aligned_clips, 1, #stem.aligned_clips, #aligned_clips + 1, aligned_clips)
  end
  local patches, properties = find_patch_spans(aligned_clips, target, margin_seconds), {}
  local replaced_clips = filter_list(aligned_clips, function(clip) return spans.overlaps_any(clip.span, patches) end)
  for _, patch in ipairs(patches) do
    patch.selected_spans, patch.histories = spans.get_intersections(patch, target.spans), {}
    properties[#properties + 1] = patch.start .. " " .. patch.length
    for _, clip in ipairs(replaced_clips) do
      patch.histories[#patch.histories + 1] = spans.get_intersection(clip.span, patch) and clip.history
    end
  end
  for _, clip in ipairs(replaced_clips) do
    check_restrictions(clip, spans.get_intersections(clip.span, patches))
    properties[#properties + 1] = table.concat({ clip.tag, clip.start, clip.duration, clip.shift }, " ")
  end
  return {
    originals = originals, patches = patches, clips = replaced_clips, fingerprint = table.concat(properties, "\n"),
    warning = create_warning(stems, patches),
  }
end

-- Returns { clip, pieces } for each clip of `plan` that the helper's `results` replace. The last piece is first:
--
--   start, stop    the project times at which to split the clip, or nil at its own edge
--   path, tag      the new file
--   file_shift     the seconds by which the new file starts later than the clip's
--   keep_old       whether the old file must stay in the project: the input is rebuilt from the uncorrected stems
function planner.list_replacements(plan, results)
  local replacements = {}
  for _, clip in ipairs(plan.clips) do
    local pieces = {}
    for _, result in ipairs(results) do
      local patch, stem = plan.patches[result.patch], result.stems[clip.stem_number]
      local span = spans.get_intersection(clip.span, patch)
      if span then
        local stop = spans.get_stop(span)
        table.insert(pieces, 1, {
          start = span.start > clip.extent.start and to_project_time(clip, span.start) or nil,
          stop = stop < spans.get_stop(clip.extent) and to_project_time(clip, stop) or nil,
          path = stem.path, tag = stem.tag, keep_old = clip.history == "",
          file_shift = (patch.start - clip.file_span.start) / clip.sample_rate,
        })
      end
    end
    replacements[#replacements + 1] = pieces[1] and { clip = clip, pieces = pieces }
  end
  return replacements
end

return planner
