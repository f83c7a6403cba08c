-- A test double of the part of REAPER's API that the bridge uses, written from the documentation. It raises an error on
-- an unknown function or key, an invalid argument or a stale pointer, and has the pitfalls that script authors report.
local model = require("model")

local api = {}
local host = { deferred_callbacks = {}, exit_callbacks = {}, messages = {}, refresh_lock_count = 0, accessor_count = 0 }

local function is_alive(object)
  if object.kind == "ReaProject" then
    return model.find_index(model.projects, object) ~= nil
  elseif object.kind == "MediaTrack" then
    return is_alive(object.project)
      and (object == object.project.master or model.find_index(object.project.tracks, object) ~= nil)
  elseif object.kind == "MediaItem" then
    return is_alive(object.track) and model.find_index(object.track.items, object) ~= nil
  end
  return object.kind ~= "MediaItem_Take" or is_alive(object.item)
end

local function matches_type(value, expected_type)
  if expected_type:sub(-1) == "?" then
    return value == nil or matches_type(value, expected_type:sub(1, -2))
  elseif expected_type == "integer" then
    return type(value) == "number" and value == math.floor(value)
  end
  return expected_type == "any" or type(value) == expected_type
    or type(value) == "table" and value.kind == expected_type and is_alive(value)
end

local function define_function(signature, implementation)
  local name, parameters = signature:match("^(%S+) ?(.*)")
  api[name] = function(...)
    model.assert_main_thread()
    local count = 0
    for expected_type in parameters:gmatch("%S+") do
      count = count + 1
      assert(matches_type((select(count, ...)), expected_type),
        ("%s: argument %d is not of type %s"):format(name, count, expected_type))
    end
    assert(select("#", ...) <= count, name .. ": too many arguments")
    return implementation(...)
  end
end

local function get_value(object, key)
  return assert(object.values[key], "unknown key " .. key) + 0.0
end

local function set_value(object, key, value)
  get_value(object, key)
  object.values[key] = value
  return true
end

local function get_set_text(object, key, value, is_setter)
  assert(object.text[key] or key:find("^P_EXT:"), "unknown key " .. key)
  object.text[key] = is_setter and value or object.text[key]
  return object.text[key] ~= nil, object.text[key] or ""
end

local function do_nothing() end

-- The host

define_function("GetAppVersion", function() return "double" end)
define_function("GetResourcePath", function() return host.resource_directory end)
define_function("GetAudioDeviceInfo string", function() return false, "" end) -- the device is closed
define_function("parse_timestr_len string number integer", function() return 1 / model.sample_rate end)
define_function("defer function", function(callback) table.insert(host.deferred_callbacks, callback) end)
define_function("atexit function", function(callback) table.insert(host.exit_callbacks, callback) end)
define_function("ShowMessageBox string string integer", function(text) table.insert(host.messages, text) end)
define_function("ShowConsoleMsg string", function(text) table.insert(host.messages, text) end)
define_function("ColorToNative integer integer integer", function(r, g, b) return r | g << 8 | b << 16 end)
define_function("PreventUIRefresh integer", function(delta)
  host.refresh_lock_count = host.refresh_lock_count + delta
end)
define_function("TrackList_AdjustWindows boolean", do_nothing)
define_function("UpdateArrange", do_nothing)

local function quote_for_shell(argument)
  return "'" .. argument:gsub("'", [['\'']]) .. "'"
end

define_function("RecursiveCreateDirectory string integer", function(path)
  os.execute("mkdir -p " .. quote_for_shell(path))
end)

-- Uses no shell and no PATH, and does not report the exit status.
define_function("ExecProcess string integer", function(command_line, timeout)
  assert(timeout == -1, "waiting would freeze REAPER")
  assert(command_line:match('^"/') and not command_line:gsub('"[^"]*"', ""):find("%S"), "expected quoted arguments")
  os.execute(command_line:gsub('"([^"]*)"', quote_for_shell) .. " >/dev/null 2>&1 &")
  return "259\n"
end)

-- Projects

define_function("EnumProjects integer", function() return model.active_project, model.active_project.file end)
define_function("SelectProjectInstance ReaProject", function(project) model.active_project = project end)
define_function("ValidatePtr any string", function(object, kind)
  return object.kind .. "*" == kind and is_alive(object)
end)
define_function("ValidatePtr2 ReaProject any string", function(_, object, kind)
  return api.ValidatePtr(object, kind)
end)
define_function("Master_GetPlayRate ReaProject", function(project) return project.play_rate end)
define_function("Master_GetPlayRateAtTime number ReaProject", function(time, project)
  return project.play_rate_envelope and model.evaluate_envelope(project.play_rate_envelope, time) or project.play_rate
end)
define_function("GetPlayStateEx ReaProject", function() return 0 end)
define_function("GetSetProjectInfo_String ReaProject string string boolean", get_set_text)
define_function("GetSetProjectInfo ReaProject string number boolean", function(project, key, value, is_setter)
  return is_setter and set_value(project, key, value) and value or get_value(project, key)
end)
define_function("GetSet_LoopTimeRange2 ReaProject boolean boolean number number boolean",
function(project, is_setter, _, start, stop)
  project.time_selection = is_setter and { start, stop } or project.time_selection
  return table.unpack(project.time_selection)
end)
define_function("CountProjectMarkers ReaProject", function(project) return #project.markers, 0, 0 end)
define_function("EnumProjectMarkers3 ReaProject integer", function(project, index)
  local marker = project.markers[index + 1]
  return index + 1, marker.stop ~= nil, marker.start, marker.stop or 0.0, marker.text, index, 0
end)
define_function("AddProjectMarker2 ReaProject boolean number number string integer integer",
function(project, _, start, stop, text)
  table.insert(project.markers, { start = start, stop = stop, text = text })
end)

define_function("Undo_BeginBlock2 ReaProject", function(project)
  host.open_undo_block = model.create_snapshot(project)
end)
define_function("Undo_EndBlock2 ReaProject string integer", function(project)
  table.insert(project.undo_stack, (assert(host.open_undo_block, "no undo block is open")))
  host.open_undo_block = nil
end)
define_function("Undo_DoUndo2 ReaProject", function(project) table.remove(project.undo_stack)() end)

define_function("Main_OnCommand integer integer", function(command)
  assert(command == 40859, "unknown action")
  model.add_project("")
end)
define_function("Main_OnCommandEx integer integer ReaProject", function(command, _, project)
  assert(command == 42230 and project == model.active_project, "only the active project renders")
  local values, text, selected_tracks = project.values, project.text, {}
  for _, key in ipairs({ "BOUNDSFLAG", "TAILFLAG", "ADDTOPROJ", "DITHER", "NORMALIZE" }) do
    assert(values["RENDER_" .. key] == 0, "the user's RENDER_" .. key .. " applies")
  end
  assert(values.RENDER_SRATE == model.sample_rate and values.RENDER_CHANNELS == 2
    and text.RENDER_FORMAT == "ZXZhdyAAAQ==" and text.RENDER_FORMAT2 == "", "the user's render format applies")
  for _, track in ipairs(project.tracks) do
    selected_tracks[#selected_tracks + 1] = track.selected and track or nil
  end
  assert(values.RENDER_SETTINGS == 0 or values.RENDER_SETTINGS == 2 and #selected_tracks == 1,
    "the files would share a name")
  local start = model.to_samples(values.RENDER_STARTPOS)
  local frame_count = (model.to_samples(values.RENDER_ENDPOS) - start) // (host.is_render_stopped and 2 or 1)
  model.write_wav(("%s/%s.wav"):format(text.RENDER_FILE, text.RENDER_PATTERN),
    model.render_post_fader(values.RENDER_SETTINGS == 0 and project.master or selected_tracks[1], start, frame_count))
end)

-- Tracks

define_function("CountTracks ReaProject", function(project) return #project.tracks end)
define_function("GetTrack ReaProject integer", function(project, index) return project.tracks[index + 1] end)
define_function("GetMasterTrack ReaProject", function(project) return project.master end)
define_function("GetParentTrack MediaTrack", model.get_parent)
define_function("GetTrackName MediaTrack", function(track) return true, track.text.P_NAME end)
define_function("IsTrackSelected MediaTrack", function(track) return track.selected end)
define_function("SetTrackSelected MediaTrack boolean", function(track, selected) track.selected = selected end)
define_function("InsertTrackAtIndex integer boolean", function(index)
  model.add_track(model.active_project, index + 1)
end)
define_function("SetMediaTrackInfo_Value MediaTrack string number", set_value)
define_function("GetSetMediaTrackInfo_String MediaTrack string string boolean", get_set_text)
define_function("GetMediaTrackInfo_Value MediaTrack string", function(track, key)
  return key == "IP_TRACKNUMBER" and model.find_index(track.project.tracks, track) + 0.0 or get_value(track, key)
end)

local function get_sends(track, category)
  return category < 0 and model.get_receives(track) or category == 0 and track.sends or {}
end

define_function("GetTrackNumSends MediaTrack integer", function(track, category) return #get_sends(track, category) end)
define_function("CreateTrackSend MediaTrack MediaTrack?", function(track, destination)
  return model.add_send(track, destination) and #track.sends - 1
end)
define_function("GetTrackSendInfo_Value MediaTrack integer integer string", function(track, category, index, key)
  local send = get_sends(track, category)[index + 1]
  return key == "P_DESTTRACK" and send.destination or get_value(send, key)
end)
define_function("SetTrackSendInfo_Value MediaTrack integer integer string number",
function(track, category, index, key, value)
  return set_value(get_sends(track, category)[index + 1], key, value)
end)

define_function("GetTrackEnvelopeByChunkName MediaTrack string", function(track, name)
  return name == "<VOLENV3" and track.trim or nil
end)
define_function("GetEnvelopeStateChunk TrackEnvelope string boolean", function(envelope)
  return true, ("<VOLENV3\nACT %d -1\n%s>\n"):format(envelope.active and 1 or 0, ("PT 0 0 0\n"):rep(#envelope.points))
end)
define_function("SetEnvelopeStateChunk TrackEnvelope string boolean", model.load_envelope)
define_function("GetTrackStateChunk MediaTrack string boolean", function() return true, '<TRACK\nNAME "%1"\n>\n' end)
define_function("SetTrackStateChunk MediaTrack string boolean", function(track, chunk)
  local trim_chunk = assert(chunk:match('^<TRACK\n(<VOLENV3\n.->\n)NAME "%%1"\n>\n$'), "malformed track chunk")
  model.load_envelope(model.add_trim_envelope(track), trim_chunk)
end)
define_function("Envelope_Evaluate TrackEnvelope number number integer", function(envelope, time)
  return 0, model.evaluate_envelope(envelope, time)
end)
define_function("GetEnvelopePointByTime TrackEnvelope number", function(envelope, time)
  return model.find_point_index(envelope, time) - 1
end)
define_function("GetEnvelopePoint TrackEnvelope integer", function(envelope, index)
  local point = envelope.points[index + 1]
  return true, point.time, point.value, point.shape, 0.0, false
end)
define_function("DeleteEnvelopePointRange TrackEnvelope number number", function(envelope, start, stop)
  for index = #envelope.points, 1, -1 do
    if envelope.points[index].time >= start and envelope.points[index].time < stop then
      table.remove(envelope.points, index)
    end
  end
end)
define_function("InsertEnvelopePoint TrackEnvelope number number integer number boolean boolean?",
function(envelope, time, value, shape)
  table.insert(envelope.points, { time = time, value = value, shape = shape })
end)
define_function("Envelope_SortPoints TrackEnvelope", function(envelope)
  table.sort(envelope.points, function(a, b) return a.time < b.time end)
end)

-- Items and takes

define_function("CountTrackMediaItems MediaTrack", function(track) return #track.items end)
define_function("GetTrackMediaItem MediaTrack integer", function(track, index) return track.items[index + 1] end)
define_function("AddMediaItemToTrack MediaTrack", model.add_item)
define_function("IsMediaItemSelected MediaItem", function(item) return item.selected end)
define_function("GetMediaItemInfo_Value MediaItem string", get_value)
define_function("SetMediaItemInfo_Value MediaItem string number", set_value)
define_function("AddTakeToMediaItem MediaItem", model.add_take)
define_function("CountTakes MediaItem", function(item) return #item.takes end)
define_function("GetTake MediaItem integer", function(item, index) return item.takes[index + 1] end)
define_function("SetActiveTake MediaItem_Take", function(take) take.item.take = take end)
define_function("GetActiveTake MediaItem", function(item) return item.take end)
define_function("TakeIsMIDI MediaItem_Take", function(take) return take.midi ~= nil end)
define_function("GetMediaItemTakeInfo_Value MediaItem_Take string", get_value)
define_function("SetMediaItemTakeInfo_Value MediaItem_Take string number", set_value)
define_function("GetSetMediaItemTakeInfo_String MediaItem_Take string string boolean", get_set_text)
define_function("GetMediaItemTake_Source MediaItem_Take", function(take) return take.source end)
define_function("SetMediaItemTake_Source MediaItem_Take PCM_source", function(take, source) take.source = source end)
define_function("GetMediaSourceLength PCM_source", function(source)
  return source.frame_count / model.sample_rate, false
end)
define_function("GetMediaSourceParent PCM_source", function(source) return source.parent end)
define_function("GetMediaSourceNumChannels PCM_source", function() return 2 end)
define_function("GetMediaSourceFileName PCM_source string", function(source) return source.path end)
define_function("PCM_Source_Destroy PCM_source", function(source)
  for _, track in ipairs(model.active_project.tracks) do
    for _, item in ipairs(track.items) do
      for _, take in ipairs(item.takes) do
        assert(take.source ~= source, "the project still refers to the destroyed source")
      end
    end
  end
end)
define_function("PCM_Source_CreateFromFile string", function(path)
  return not host.is_media_unreadable and model.read_source(path) or nil
end)
define_function("PCM_Source_BuildPeaks PCM_source integer", function(_, mode) return mode == 0 and 1 or 0 end)
define_function("GetNumTakeMarkers MediaItem_Take", function(take) return #take.markers end)
define_function("GetTakeMarker MediaItem_Take integer", function(take, index)
  return table.unpack(take.markers[index + 1])
end)
define_function("GetTakeNumStretchMarkers MediaItem_Take", function(take) return #take.stretch_markers end)
define_function("GetTakeStretchMarker MediaItem_Take integer", function(take, index)
  return index, table.unpack(take.stretch_markers[index + 1])
end)

local function copy_fields(source, destination)
  for key, value in pairs(source) do
    destination[key] = value
  end
  return destination
end

-- Behaves as if "overlap and crossfade items when splitting" were enabled.
define_function("SplitMediaItem MediaItem number", function(left, time)
  local overlap, start, right = 0.01, left.values.D_POSITION, model.add_item(left.track)
  assert(time > start and time < start + left.values.D_LENGTH, "the split is outside the item")
  copy_fields(left.values, right.values)
  for _, left_take in ipairs(left.takes) do
    local take = model.add_take(right)
    copy_fields(left_take.values, take.values)
    copy_fields(left_take.text, take.text)
    take.source = copy_fields(left_take.source, {})
    take.values.D_STARTOFFS = take.values.D_STARTOFFS + (time - overlap - start) * take.values.D_PLAYRATE
  end
  right.take = right.takes[model.find_index(left.takes, left.take)]
  right.values.D_POSITION, right.values.D_LENGTH = time - overlap, start + left.values.D_LENGTH - time + overlap
  left.values.D_LENGTH = time + overlap - start
  left.values.D_FADEOUTLEN, right.values.D_FADEINLEN = overlap, overlap
  left.values.D_FADEOUTLEN_AUTO, right.values.D_FADEINLEN_AUTO = 2 * overlap, 2 * overlap
  return right
end)

-- Audio

define_function("new_array integer", function(size)
  local array = { kind = "reaper.array", values = {} }
  function array.clear()
    model.assert_main_thread()
    for index = 1, size do
      array.values[index] = 0.0
    end
  end
  function array.table(start_index, count)
    model.assert_main_thread()
    assert(start_index + count - 1 <= size, "beyond the array")
    return table.move(array.values, start_index, start_index + count - 1, 1, {})
  end
  array.clear()
  return array
end)
define_function("CreateTrackAudioAccessor MediaTrack", function(track)
  host.accessor_count = host.accessor_count + 1
  return { kind = "AudioAccessor", track = track }
end)
define_function("DestroyAudioAccessor AudioAccessor", function() host.accessor_count = host.accessor_count - 1 end)

-- Reads only the track's own items. Returns invalid samples across an item's edge, and outside all items.
define_function("GetAudioAccessorSamples AudioAccessor integer integer number integer reaper.array",
function(accessor, sample_rate, channel_count, time, frame_count, array)
  assert(is_alive(accessor.track) and sample_rate == model.sample_rate and channel_count == 2)
  local read_start, is_covered, crosses_edge = model.to_samples(time), false, false
  for _, item in ipairs(accessor.track.items) do
    local start, stop = model.get_item_bounds(item)
    if model.is_audible(item) then
      is_covered = is_covered or start < read_start + frame_count and stop > read_start
      crosses_edge = crosses_edge or start > read_start and start < read_start + frame_count
        or stop > read_start and stop < read_start + frame_count
    end
  end
  for index, sample in ipairs(model.render_items(accessor.track, read_start, frame_count)) do
    array.values[index] = is_covered and not crosses_edge and sample or 0.123
  end
  return 1
end)

-- MIDI, at 960 ticks per beat. The tempo is 120 until 2 s, and 60 from there.

local function to_beats(time)
  return 2 * math.min(time, 2) + math.max(time - 2, 0)
end

local function get_origin_beats(take)
  return to_beats(take.item.values.D_POSITION) - 2 * take.values.D_STARTOFFS
end

define_function("MIDI_GetPPQPosFromProjTime MediaItem_Take number", function(take, time)
  return (to_beats(time) - get_origin_beats(take)) * 960
end)
define_function("MIDI_GetProjTimeFromPPQPos MediaItem_Take number", function(take, tick)
  local beats = get_origin_beats(take) + tick / 960
  return math.min(beats, 4) / 2 + math.max(beats - 4, 0)
end)
define_function("MIDI_CountEvts MediaItem_Take", function(take) return 1, #take.midi.notes, 0, #take.midi.texts end)
define_function("MIDI_GetAllEvts MediaItem_Take", function(take)
  return true, string.pack("<i4Bs4i4Bs4", 1, 0, "\144<@", take.midi.ticks - 1, 0, "\176{\0")
end)
define_function("MIDI_GetNote MediaItem_Take integer", function(take, index)
  local note = take.midi.notes[index + 1]
  return true, false, note.muted or false, note[1], note[2], 0, note[3], 96
end)
define_function("MIDI_GetTextSysexEvt MediaItem_Take integer", function(take, index)
  return true, false, false, table.unpack(take.midi.texts[index + 1])
end)
define_function("CreateNewMIDIItemInProj MediaTrack number number boolean?", function(track, start, stop)
  local item = model.add_item(track)
  item.values.D_POSITION, item.values.D_LENGTH = start, stop - start
  model.add_take(item).midi = { notes = {}, texts = {}, ticks = 1 }
  return item
end)
define_function("MIDI_InsertNote MediaItem_Take boolean boolean number number integer integer integer boolean?",
function(take, _, _, start_tick, stop_tick, _, pitch)
  table.insert(take.midi.notes, { start_tick, stop_tick, pitch })
end)
define_function("MIDI_Sort MediaItem_Take", do_nothing)

reaper = setmetatable(api, {
  __index = function(_, name) error("the test double does not define reaper." .. name, 2) end,
})

return host
