-- Reads and copies a region's fades. Lua can set their length and shape, but only the session's XML tells them.
local import = ...
local session_xml = import("ardour/session_xml")

local fades = {}

local DEFAULT_LENGTH = 64 -- the XML has no curve for a default fade
local ELEMENT_NAMES = { fade_in = "FadeIn", fade_out = "FadeOut" }
-- The XML has only a fade's curve, so its shape is identified by the gain at half of its length.
local MIDPOINT_GAINS = {
  FadeFast = 0.03, FadeSlow = 0.1, FadeLinear = 0.5, FadeSymmetric = 0.6, FadeConstantPower = 0.71,
}

local function compute_midpoint_gain(points)
  local midpoint = points[#points].time / 2
  for index = 2, #points do
    local left, right = points[index - 1], points[index]
    if right.time >= midpoint then
      return left.gain + (right.gain - left.gain) * (midpoint - left.time) / (right.time - left.time)
    end
  end
end

local function find_nearest_shape(gain)
  local nearest_name = "FadeLinear"
  for name, shape_gain in pairs(MIDPOINT_GAINS) do
    if math.abs(shape_gain - gain) < math.abs(MIDPOINT_GAINS[nearest_name] - gain) then
      nearest_name = name
    end
  end
  return ARDOUR.FadeShape[nearest_name]
end

-- Returns { length, shape } for the fade `key` of `region`, or nil if it is inactive. `key` is "fade_in" or "fade_out",
-- and `xml` is the session's XML. A default fade has no `shape`.
function fades.read_fade(region, key, xml)
  local audio_region, element_name = region:to_audioregion(), ELEMENT_NAMES[key]
  if not audio_region[key .. "_active"](audio_region) then
    return nil
  end
  local region_xml = session_xml.find_element(xml, "Region", ('id="%s"'):format(session_xml.get_id(region)))
  local events, points = region_xml:match(("<%s>.-<events>(.-)</events>"):format(element_name)), {}
  for time, gain in (events or ""):gmatch("a(%d+) (%S+)") do
    points[#points + 1] = { time = tonumber(time), gain = tonumber(gain) }
  end
  if #points < 2 then
    return { length = DEFAULT_LENGTH }
  end
  return {
    length = math.floor(points[#points].time / session_xml.get_superclocks_per_sample(xml) + 0.5),
    shape = find_nearest_shape(compute_midpoint_gain(points)),
  }
end

-- Sets the fade `key` of `region` to `fade`, a result of `read_fade`.
function fades.set_fade(region, key, fade)
  local audio_region = region:to_audioregion()
  if fade and fade.shape then
    audio_region["set_" .. key .. "_length"](audio_region, fade.length)
    audio_region["set_" .. key .. "_shape"](audio_region, fade.shape)
  end
  audio_region["set_" .. key .. "_active"](audio_region, fade ~= nil)
end

return fades
