-- Describes the stems' regions as the clips of common/correction_plan.lua, and replaces parts of them.
local import = ...
local iterate = import("ardour/iterate")
local spans, fades, records = import("common/spans"), import("ardour/fades"), import("ardour/records")
local regions, selection = import("ardour/regions"), import("ardour/selection")
local session_xml, time = import("ardour/session_xml"), import("ardour/time")

local clips = {}

local to_seconds, to_samples = time.to_seconds, time.to_samples

local function has_effects(region)
  local is_bound, plugin = pcall(function() return region:nth_plugin(0) end) -- Ardour 7 has no region effects
  return is_bound and not plugin:isnil()
end

-- A replacement goes on the top layer and has no effects, so it would sound different in these ranges.
local function list_restrictions(route, region)
  local region_span, restrictions = selection.get_region_span(region), {}
  local function add_restriction(span, reason)
    local start, stop = to_seconds(span.start), to_seconds(spans.get_stop(span))
    table.insert(restrictions, { start = start, stop = stop, reason = reason })
  end
  if has_effects(region) then
    add_restriction(region_span, "has region effects")
  end
  for _, neighbor in ipairs(region:muted() and {} or selection.find_regions(route, { region_span })) do
    if not neighbor:sameinstance(region) then
      add_restriction(selection.get_region_span(neighbor), "overlaps another region there")
    end
  end
  return restrictions
end

-- False for the muted original below a correction, and for a "muted for stems" region, which has zero gain.
local function is_active(region)
  local is_covered = region:muted() and not region:playlist():top_region_at(region:position()):sameinstance(region)
  return not is_covered and region:to_audioregion():scale_amplitude() ~= 0
end

local function describe_region(route, region, tag, xml)
  local span, audio_region, channels = selection.get_region_span(region), region:to_audioregion(), {}
  for index = 1, audio_region:n_channels() do
    local source = region:source(index - 1):to_filesource()
    channels[index] = { path = source:path(), channel = source:channel() }
  end
  local clip = {
    tag = tag, track_id = session_xml.get_id(route), track_name = route:name(), channels = channels,
    start = to_seconds(span.start), duration = to_seconds(span.length),
    file_offset = to_seconds(region:start():samples()),
    file_duration = to_seconds(audio_region:audio_source(0):readable_length()),
    is_active = is_active(region), is_muted = region:muted(), restrictions = list_restrictions(route, region),
    route = route, region = region, fades = {},
  }
  for _, key in ipairs({ "fade_in", "fade_out" }) do
    clip.fades[key] = fades.read_fade(region, key, xml)
    clip[key] = clip.fades[key] and to_seconds(clip.fades[key].length) or 0
  end
  return clip
end

-- Returns a clip for each region that plays a tagged file.
function clips.get_stem_clips()
  local stem_clips, visited_playlists = {}, {}
  local get_tag, xml = records.create_tag_lookup(), session_xml.read_xml()
  for route in iterate(Session:get_tracks()) do
    local playlist = route:to_track():playlist()
    if not visited_playlists[session_xml.get_id(playlist)] then -- tracks may share one
      visited_playlists[session_xml.get_id(playlist)] = true
      for region in iterate(playlist:region_list()) do
        local tag = get_tag(region)
        stem_clips[#stem_clips + 1] = tag and describe_region(route, region, tag, xml)
      end
    end
  end
  return stem_clips
end

-- Splits `region` at the project time `seconds`, with no fade at the split. Returns the left and the right region.
local function split_region(region, seconds)
  local playlist, position, existing_ids, halves = region:playlist(), to_samples(seconds), {}, {}
  for existing_region in iterate(playlist:region_list()) do
    existing_ids[session_xml.get_id(existing_region)] = true
  end
  regions.record_change(playlist, function() playlist:split_region(region, Temporal.timepos_t(position)) end)
  for new_region in iterate(playlist:region_list()) do
    if not existing_ids[session_xml.get_id(new_region)] then
      halves[new_region:position():samples() < position and "left" or "right"] = new_region
    end
  end
  fades.set_fade(halves.left, "fade_out", nil)
  fades.set_fade(halves.right, "fade_in", nil)
  return halves.left, halves.right
end

local function copy_gain(old_region, new_region)
  local old_audio, new_audio = old_region:to_audioregion(), new_region:to_audioregion()
  new_region:set_muted(old_region:muted())
  new_region:set_opaque(old_region:opaque())
  new_audio:set_scale_amplitude(old_audio:scale_amplitude())
  new_audio:set_envelope_active(old_audio:envelope_active())
  new_audio:envelope():clear_list()
  for event in iterate(old_audio:envelope():events()) do
    new_audio:envelope():add(event.when, event.value, false, false)
  end
end

-- Puts an excerpt of `file_region` in the place of `old_region`, which is `piece` of `clip`.
local function replace_region(clip, piece, old_region, file_region)
  local span, playlist = selection.get_region_span(old_region), old_region:playlist()
  local offset = old_region:start():samples() - to_samples(piece.file_shift)
  local region = regions.create_excerpt(file_region, clip.track_name .. " (corrected)", offset, span.length)
  copy_gain(old_region, region)
  fades.set_fade(region, "fade_in", not piece.start and clip.fades.fade_in or nil)
  fades.set_fade(region, "fade_out", not piece.stop and clip.fades.fade_out or nil)
  if piece.keep_old then
    regions.record_change(old_region, function() old_region:set_muted(true) end)
  else
    regions.record_change(playlist, function() playlist:remove_region(old_region) end)
  end
  records.store_tag(clip.route, region, piece.tag)
  regions.add_region(clip.route, region, Temporal.timepos_t(span.start))
end

local function replace_pieces(clip, pieces, file_regions)
  local remainder = clip.region
  for _, piece in ipairs(pieces) do
    local old_region = piece.stop and split_region(remainder, piece.stop) or remainder
    if piece.start then
      remainder, old_region = split_region(old_region, piece.start)
    end
    replace_region(clip, piece, old_region, file_regions[piece.path])
  end
end

-- Applies `replacements`, a result of `list_replacements`, as one undo step.
function clips.replace_clips(replacements)
  local paths = {}
  for _, replacement in ipairs(replacements) do
    for _, piece in ipairs(replacement.pieces) do
      paths[#paths + 1] = piece.path
    end
  end
  local file_regions = regions.import_without_undo_steps(paths, replacements[1].clip.region)
  regions.run_undo_step("unchoir: correct", function()
    for _, replacement in ipairs(replacements) do
      replace_pieces(replacement.clip, replacement.pieces, file_regions)
    end
  end)
end

return clips
