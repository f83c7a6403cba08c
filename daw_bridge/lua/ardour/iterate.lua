-- Returns the values for a `for` loop over Ardour's `container`. Its own iterator holds no reference to it, so a
-- temporary container could be garbage-collected during the loop, which crashes Ardour. Here it is the loop's state.
return function(container)
  return container:iter(), container
end
