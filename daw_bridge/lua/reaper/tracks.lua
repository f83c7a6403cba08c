-- Folder tracks, routing and the trim volume envelope.
local import = ...
local errors, encode_json, spans = import("common/errors"), import("common/json"), import("common/spans")
local project = import("reaper/project")

local tracks = {}

local RECEIVES, SENDS, HARDWARE_OUTPUTS = -1, 0, 1
local POST_FADER_MODE, SQUARE_SHAPE = 0, 1
local STEM_TRACK_KEY = "P_EXT:unchoir"
local UNITY_TRIM_CHUNK = "<VOLENV3\nACT 1 -1\nVIS 1 1 1\nARM 0\nDEFSHAPE 0 -1 -1\nPT 0 1 1\n>\n"
local SEND_KEYS = { "D_VOL", "D_PAN", "D_PANLAW", "B_MUTE", "B_PHASE", "B_MONO", "I_SRCCHAN", "I_DSTCHAN" }

local get_value, set_value = reaper.GetMediaTrackInfo_Value, reaper.SetMediaTrackInfo_Value

local function get_track_number(track)
  return math.floor(get_value(track, "IP_TRACKNUMBER"))
end

-- Returns the displayed name of `track`.
function tracks.get_name(track)
  return (select(2, reaper.GetTrackName(track)))
end

-- Returns whether `track` mixes the audio of other tracks. Stem tracks, side chains and MIDI receives do not count.
function tracks.is_bus(track)
  for _, candidate in ipairs(project.get_tracks()) do
    if reaper.GetParentTrack(candidate) == track
      and not reaper.GetSetMediaTrackInfo_String(candidate, STEM_TRACK_KEY, "", false) then
      return true
    end
  end
  for index = 0, reaper.GetTrackNumSends(track, RECEIVES) - 1 do
    local has_audio = reaper.GetTrackSendInfo_Value(track, RECEIVES, index, "I_SRCCHAN") >= 0
    if has_audio and reaper.GetTrackSendInfo_Value(track, RECEIVES, index, "I_DSTCHAN") % 1024 < 2 then
      return true
    end
  end
  return false
end

-- Returns a new track at unity gain, regardless of the user's defaults and the project's pan law.
local function insert_track(index, name, depth_change)
  reaper.InsertTrackAtIndex(index, false)
  local track = reaper.GetTrack(project.handle, index)
  reaper.GetSetMediaTrackInfo_String(track, "P_NAME", name, true)
  for key, value in pairs({ D_VOL = 1, D_PAN = 0, D_PANLAW = 1, B_MAINSEND = 1, I_FOLDERDEPTH = depth_change }) do
    set_value(track, key, value)
  end
  return track
end

-- Makes `parent` a folder, and returns its new first children: one for each of `names`, with `channel_count` channels.
function tracks.add_children(parent, names, channel_count)
  local parent_depth_change, children = get_value(parent, "I_FOLDERDEPTH"), {}
  set_value(parent, "I_FOLDERDEPTH", 1)
  for index, name in ipairs(names) do
    local depth_change = index == #names and parent_depth_change - 1 or 0
    children[index] = insert_track(get_track_number(parent) + index - 1, name, depth_change)
    set_value(children[index], "I_NCHAN", channel_count)
    reaper.GetSetMediaTrackInfo_String(children[index], STEM_TRACK_KEY, "1", true)
  end
  return children
end

-- Returns a new track `name` in the same folder as `track`, below it and all of its descendants.
function tracks.add_sibling(track, name)
  local all_tracks, last_index, depth = project.get_tracks(), get_track_number(track), get_value(track, "I_FOLDERDEPTH")
  while depth > 0 and all_tracks[last_index + 1] do
    last_index = last_index + 1
    depth = depth + get_value(all_tracks[last_index], "I_FOLDERDEPTH")
  end
  -- Any enclosing folders that the last descendant closed are now closed by the new track.
  set_value(all_tracks[last_index], "I_FOLDERDEPTH", get_value(all_tracks[last_index], "I_FOLDERDEPTH") - depth)
  return insert_track(last_index, name, math.min(depth, 0))
end

-- Returns { category, destination, values } for each post-fader send and hardware output of `track`.
local function get_post_fader_sends(track)
  local sends = {}
  for _, category in ipairs({ SENDS, HARDWARE_OUTPUTS }) do
    for send_index = 0, reaper.GetTrackNumSends(track, category) - 1 do
      local function get_send_value(key)
        return reaper.GetTrackSendInfo_Value(track, category, send_index, key)
      end
      if get_send_value("I_SENDMODE") == POST_FADER_MODE then
        local destination = category == SENDS and get_send_value("P_DESTTRACK") or nil
        local send = { category = category, destination = destination, values = {} }
        for key_index, key in ipairs(SEND_KEYS) do
          send.values[key_index] = get_send_value(key)
        end
        table.insert(sends, send)
      end
    end
  end
  return sends
end

-- Returns text that is equal for tracks with the same parent, parent send and post-fader sends.
local function encode_routing(track)
  local encoded_sends = {}
  for index, send in ipairs(get_post_fader_sends(track)) do
    encoded_sends[index] = tostring(send.destination) .. encode_json(send.values)
  end
  table.sort(encoded_sends)
  local has_parent_send = get_value(track, "B_MAINSEND") ~= 0
  return tostring(reaper.GetParentTrack(track)) .. tostring(has_parent_send) .. table.concat(encoded_sends)
end

-- Raises an error unless all tracks of the summed `source` have the same routing.
function tracks.prepare_sum(source)
  for _, track in ipairs(source.tracks) do
    if encode_routing(track) ~= encode_routing(source.tracks[1]) then
      errors.raise_error("“%s” and “%s” cannot be summed, because they have different folders or sends. "
        .. "Put them in a folder, and select that.", tracks.get_name(source.tracks[1]), tracks.get_name(track))
    end
  end
end

-- Gives `target_track` the parent send, channel count, solo state and post-fader sends of `source_track`.
function tracks.copy_outputs(source_track, target_track)
  for _, key in ipairs({ "B_MAINSEND", "C_MAINSEND_OFFS", "I_NCHAN", "I_SOLO" }) do
    set_value(target_track, key, get_value(source_track, key))
  end
  for _, send in ipairs(get_post_fader_sends(source_track)) do
    local send_index = reaper.CreateTrackSend(target_track, send.destination)
    reaper.SetTrackSendInfo_Value(target_track, send.category, send_index, "I_SENDMODE", POST_FADER_MODE)
    for key_index, key in ipairs(SEND_KEYS) do
      reaper.SetTrackSendInfo_Value(target_track, send.category, send_index, key, send.values[key_index])
    end
  end
end

-- Returns the trim envelope of `track`, and its state chunk. REAPER may have none until it is first shown.
local function find_trim_envelope(track)
  local envelope = reaper.GetTrackEnvelopeByChunkName(track, "<VOLENV3")
  return envelope, envelope and select(2, reaper.GetEnvelopeStateChunk(envelope, "", false)) or ""
end

-- Raises an error if `track` has a bypassed trim envelope with automation, which `mute_span` would overwrite.
function tracks.check_trim_envelope(track)
  local _, chunk = find_trim_envelope(track)
  if not chunk:find("\nACT 1") and (chunk:find("\nPT .*\nPT ") or chunk:find("\nPOOLEDENVINST ")) then
    errors.raise_error("“%s” has a bypassed trim volume envelope, which is needed to mute it. "
      .. "Enable or clear that envelope.", tracks.get_name(track))
  end
end

-- Returns the trim envelope of `track`. One that is missing, inactive or empty is first set to unity gain.
local function activate_trim_envelope(track)
  tracks.check_trim_envelope(track)
  local envelope, chunk = find_trim_envelope(track)
  if not envelope then
    local _, track_chunk = reaper.GetTrackStateChunk(track, "", false)
    reaper.SetTrackStateChunk(track, (track_chunk:gsub("\n", "\n" .. UNITY_TRIM_CHUNK, 1)), false)
  elseif not chunk:find("\nACT 1") or not (chunk:find("\nPT ") or chunk:find("\nPOOLEDENVINST ")) then
    reaper.SetEnvelopeStateChunk(envelope, UNITY_TRIM_CHUNK, false)
  end
  return find_trim_envelope(track) or errors.raise_error("REAPER did not create the trim envelope to mute the source.")
end

-- Mutes `track` during `span` with its trim envelope, which leaves the fader and its automation unchanged.
function tracks.mute_span(track, span)
  local envelope, stop_sample = activate_trim_envelope(track), spans.get_stop(span)
  local preceding_time, stop_time = project.to_seconds(span.start - 1), project.to_seconds(stop_sample)
  local _, preceding_gain = reaper.Envelope_Evaluate(envelope, preceding_time, project.sample_rate, 0)
  local _, stop_gain = reaper.Envelope_Evaluate(envelope, stop_time, project.sample_rate, 0)
  local stop_point_index = math.max(0, reaper.GetEnvelopePointByTime(envelope, stop_time))
  local _, _, _, stop_shape = reaper.GetEnvelopePoint(envelope, stop_point_index)
  reaper.DeleteEnvelopePointRange(envelope, project.to_seconds(span.start - 1.5), project.to_seconds(stop_sample + 0.5))
  if span.start > 0 then
    reaper.InsertEnvelopePoint(envelope, preceding_time, preceding_gain, SQUARE_SHAPE, 0, false, true)
  end
  reaper.InsertEnvelopePoint(envelope, project.to_seconds(span.start), 0, SQUARE_SHAPE, 0, false, true)
  reaper.InsertEnvelopePoint(envelope, stop_time, stop_gain, stop_shape, 0, false, true)
  reaper.Envelope_SortPoints(envelope)
end

return tracks
