-- Converts between seconds and the session's samples.
local time = {}

-- Returns `sample_count` in seconds.
function time.to_seconds(sample_count)
  return sample_count / Session:nominal_sample_rate()
end

-- Returns `seconds` as the nearest whole number of samples.
function time.to_samples(seconds)
  return math.floor(seconds * Session:nominal_sample_rate() + 0.5)
end

return time
