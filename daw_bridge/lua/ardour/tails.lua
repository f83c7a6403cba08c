-- In Ardour 8.12 and 9, a region's effects sound past its end if "Fade before Fx" is on. Muting the region removes
-- that tail, so the stems must include it.
local import = ...
local spans = import("common/spans")

local tails = {}

local MAX_TAIL_SECONDS = 20 -- Lua has no binding for a region's tail length

local function has_tail(region)
  local is_bound, result = pcall(function()
    return region:to_audioregion():fade_before_fx() and not region:nth_plugin(0):isnil()
  end)
  return is_bound and result
end

-- Returns `selected_spans`, extended over every one of `regions` that has a tail and sounds within them, and its tail.
function tails.include_tails(selected_spans, regions)
  local tail_length, audible_spans = MAX_TAIL_SECONDS * Session:nominal_sample_rate(), {}
  for _, region in ipairs(regions) do
    if not region:muted() and has_tail(region) then
      table.insert(audible_spans, {
        start = region:position():samples(), length = region:length():samples() + tail_length,
      })
    end
  end
  return spans.extend_spans(selected_spans, audible_spans)
end

return tails
