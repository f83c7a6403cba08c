-- Imports the stems to tracks below their source, and mutes the audio that they replace, as one undo step.
local import = ...
local guides, items = import("reaper/guides"), import("reaper/items")
local project, records, tracks = import("reaper/project"), import("reaper/records"), import("reaper/tracks")

local stems = {}

local CUSTOM_COLOR_FLAG = 0x1000000

-- Returns the folder track for the stems of `source`. Stems of items become children of the items' track, so they use
-- its effects, fader and sends. Rendered stems already include those, so they get a sibling with the same outputs.
local function prepare_folder_track(source)
  if not source.needs_render then
    return source.tracks[1]
  end
  local folder_track = tracks.add_sibling(source.tracks[#source.tracks], source.name .. " stems")
  tracks.copy_outputs(source.tracks[1], folder_track)
  return folder_track
end

local function import_result(result)
  local source, track_names = result.source, {}
  for index, stem in ipairs(result.stems) do
    track_names[index] = source.name .. " " .. stem.name
  end
  for _, melody in ipairs(result.melodies) do
    track_names[#track_names + 1] = source.name .. " " .. melody.name
  end
  local folder_track = prepare_folder_track(source)
  local children = tracks.add_children(folder_track, track_names, project.count_channels(folder_track))

  for index, stem in ipairs(result.stems) do
    local color = reaper.ColorToNative(stem.color >> 16, stem.color >> 8 & 255, stem.color & 255)
    reaper.SetMediaTrackInfo_Value(children[index], "I_CUSTOMCOLOR", color | CUSTOM_COLOR_FLAG)
    for _, key in ipairs({ "D_PLAY_OFFSET", "I_PLAY_OFFSET_FLAG" }) do -- child tracks do not inherit a playback offset
      reaper.SetMediaTrackInfo_Value(children[index], key, reaper.GetMediaTrackInfo_Value(folder_track, key))
    end
    for _, segment in ipairs(result.segments) do
      local item = items.add_audio_item(children[index], stem.path, track_names[index], segment)
      records.store_tag(reaper.GetActiveTake(item), stem.tag)
    end
    if result.record then
      records.store_record(children[index], result.record.id, result.record.text)
    end
  end
  local mute_span = source.needs_render and tracks.mute_span or items.mute_span
  for _, track in ipairs(source.tracks) do
    for _, span in ipairs(source.spans) do
      mute_span(track, span)
    end
  end
  guides.add_markers(result.markers)
  for index, melody in ipairs(result.melodies) do
    local track = children[#result.stems + index]
    -- With no parent send, the notes cannot trigger a vocoder or a tuner on the folder track.
    reaper.SetMediaTrackInfo_Value(track, "B_MAINSEND", 0)
    guides.add_melody_item(track, melody.notes)
  end
end

-- Adds the stems and guides of `results` to the project. After an error, undoes its changes.
function stems.import_results(results)
  local track_count = reaper.CountTracks(project.handle)
  project.run_undo_step("unchoir: separate", function()
    for _, result in ipairs(results) do
      import_result(result)
    end
  end, function()
    return reaper.CountTracks(project.handle) > track_count
  end)
end

return stems
