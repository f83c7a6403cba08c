-- Expected errors, which end the action early. They are raised as tables, to distinguish them from bugs.
local errors = {}

-- Raises an error whose message is `format`, filled with the remaining arguments.
function errors.raise_error(format, ...)
  error({ message = format:format(...) })
end

-- Raises an error that ends the action with no message.
function errors.raise_cancelled()
  error({})
end

-- Returns the message to show for `caught_error`, or nil for a cancellation.
function errors.get_message(caught_error)
  if type(caught_error) == "table" then
    return caught_error.message
  end
  return "Internal error in the script: " .. tostring(caught_error)
end

-- Calls `body`, and then `cleanup` even if `body` raised an error. Returns the result of `body`.
function errors.run_with_cleanup(body, cleanup)
  local succeeded, result = pcall(body)
  cleanup()
  if not succeeded then
    error(result, 0)
  end
  return result
end

return errors
