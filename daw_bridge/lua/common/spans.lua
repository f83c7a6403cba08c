-- Interval arithmetic. A span is { start, length } on the project's timeline, in samples.
local spans = {}

-- Returns the span from `start` up to, but not including, `stop`.
function spans.create_span(start, stop)
  return { start = start, length = stop - start }
end

-- Returns the first position after `span`.
function spans.get_stop(span)
  return span.start + span.length
end

-- Returns the intersection of `left` and `right`, or nil if it is empty.
function spans.get_intersection(left, right)
  local stop = math.min(spans.get_stop(left), spans.get_stop(right))
  local intersection = spans.create_span(math.max(left.start, right.start), stop)
  return intersection.length > 0 and intersection or nil
end

-- Returns the non-empty intersections of `span` with each span of `span_list`.
function spans.get_intersections(span, span_list)
  local intersections = {}
  for _, listed_span in ipairs(span_list) do
    intersections[#intersections + 1] = spans.get_intersection(span, listed_span)
  end
  return intersections
end

-- Returns whether `span` overlaps any span of `span_list`.
function spans.overlaps_any(span, span_list)
  return spans.get_intersections(span, span_list)[1] ~= nil
end

-- Returns the union of `span_list` as new, sorted spans that neither overlap nor touch.
function spans.merge_spans(span_list)
  local sorted_spans, merged_spans = table.move(span_list, 1, #span_list, 1, {}), {}
  table.sort(sorted_spans, function(left, right) return left.start < right.start end)
  for _, span in ipairs(sorted_spans) do
    local previous_span = merged_spans[#merged_spans]
    if previous_span and span.start <= spans.get_stop(previous_span) then
      previous_span.length = math.max(previous_span.length, spans.get_stop(span) - previous_span.start)
    elseif span.length > 0 then
      merged_spans[#merged_spans + 1] = { start = span.start, length = span.length }
    end
  end
  return merged_spans
end

-- Returns `span_list` merged, and extended over each of `indivisible_spans` that it overlaps, directly or in a chain.
function spans.extend_spans(span_list, indivisible_spans)
  local extended_spans = table.move(span_list, 1, #span_list, 1, {})
  for _, span in ipairs(spans.merge_spans(indivisible_spans)) do
    if spans.overlaps_any(span, span_list) then
      extended_spans[#extended_spans + 1] = span
    end
  end
  return spans.merge_spans(extended_spans)
end

return spans
