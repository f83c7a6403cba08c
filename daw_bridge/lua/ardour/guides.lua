-- Reads lyrics from the session's markers, and converts a job's markers and melody to range markers and MIDI.
local import = ...
local iterate = import("ardour/iterate")
local time = import("ardour/time")

local guides = {}

local TICKS_PER_BEAT = 1920 -- Ardour's internal resolution
local NOTE_ON, NOTE_OFF, VELOCITY = 0x90, 0x80, 96
local END_OF_TRACK = "\0\255\47\0"

-- Location::Flags. Any other flag marks a loop, punch, skip, cue, section, CD index, xrun or hidden location.
local IS_MARK, IS_RANGE_MARKER, IS_CLOCK_ORIGIN = 0x1, 0x20, 0x200
local LYRIC_FLAGS = IS_MARK | IS_RANGE_MARKER | IS_CLOCK_ORIGIN

-- Ardour names a new marker with one of these prefixes and a number, in the language of its interface.
local DEFAULT_NAME_PREFIXES = {}
for _, prefix in ipairs({
  "cue", "section", "skip", "xrun",
  "mark", "marca", "marcatore", "marka", "repère", "пометка", "マーク", "标记", "마크",
  "Marker", "Marca", "Marcador", "Marcatore", "Marka", "Markör", "Markør", "Repère", "Značka", "Znacznik",
  "Στίγμα", "Маркер", "マーカー", "마커",
  "range", "barrutia", "Bereich", "intervalle", "intervallo", "omfång", "område", "rang", "rango", "Rozsah",
  "Диапазон", "レンジ", "范围", "범위",
  "unnamed", "bez nazwy", "Bez názvu", "izengabea", "namnlös", "sans nom", "sem nome", "sense nom", "senza nome",
  "sin nombre", "unbenannt", "utan namn", "Χωρίς όνομα", "Безымянный", "名称未設定", "未命名的", "이름 없음",
}) do
  DEFAULT_NAME_PREFIXES[prefix] = true
end

local function can_hold_lyrics(location)
  local name = location:name()
  return location:flags() & ~LYRIC_FLAGS == 0 and name ~= "xrun" and not DEFAULT_NAME_PREFIXES[name:match("^(.-)%d+$")]
end

-- Returns the session's lyric markers, as { start, stop or nil, text } in seconds.
function guides.get_lyric_markers()
  local lyric_markers = {}
  for location in iterate(Session:locations():list()) do
    if can_hold_lyrics(location) then
      lyric_markers[#lyric_markers + 1] = {
        start = time.to_seconds(location:start():samples()),
        stop = not location:is_mark() and time.to_seconds(location:_end():samples()) or nil,
        text = location:name(),
      }
    end
  end
  return lyric_markers
end

local function to_position(seconds)
  return Temporal.timepos_t(math.max(0, time.to_samples(seconds)))
end

-- Adds a range marker for each of `markers` that the session does not have yet. An undo leaves earlier ones behind.
function guides.add_markers(markers)
  local existing_keys = {}
  local function format_key(start, stop, text)
    return table.concat({ start:samples(), stop:samples(), text }, " ")
  end
  for location in iterate(Session:locations():list()) do
    existing_keys[format_key(location:start(), location:_end(), location:name())] = true
  end
  for _, marker in ipairs(markers) do
    local start, stop = to_position(marker.start), to_position(marker.stop)
    if marker.stop > marker.start and not existing_keys[format_key(start, stop, marker.text)] then
      Session:locations():add_range(start, stop):set_name(marker.text)
    end
  end
end

local function encode_variable_length(number)
  local bytes = string.char(number & 127)
  while number > 127 do
    number = number >> 7
    bytes = string.char(number & 127 | 128) .. bytes
  end
  return bytes
end

-- Returns the bytes of a MIDI file that holds `notes`, which are sorted and monophonic, and the file's position.
-- Ardour maps a file's beats to the session's beats, so the ticks follow the session's tempo map.
function guides.encode_midi_file(notes)
  local start_tick = to_position(notes[1].start):ticks()
  local events, previous_tick = {}, start_tick
  local function add_event(seconds, status, pitch)
    local tick = math.max(previous_tick, to_position(seconds):ticks())
    events[#events + 1] = encode_variable_length(tick - previous_tick) .. string.char(status, pitch, VELOCITY)
    previous_tick = tick
  end
  for _, note in ipairs(notes) do
    add_event(note.start, NOTE_ON, note.pitch)
    add_event(note.stop, NOTE_OFF, note.pitch)
  end
  local track_chunk = table.concat(events) .. END_OF_TRACK
  local bytes = string.pack(">c4I4I2I2I2c4s4", "MThd", 6, 0, 1, TICKS_PER_BEAT, "MTrk", track_chunk)
  return bytes, Temporal.timepos_t.from_ticks(start_tick)
end

return guides
