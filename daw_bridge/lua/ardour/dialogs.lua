-- The options dialog, the progress window and message boxes.
local import = ...
local errors = import("common/errors")

local dialogs = {}

local METHOD_HEADINGS = { lead = "Lead and backing", dasss = "DASSS", stems = "Model" }
local MARKUP_ESCAPES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }
local POLL_INTERVAL_MICROSECONDS = 30000

local progress_window

-- Closes the progress window, if it is open.
function dialogs.close_window()
  if progress_window then
    progress_window:done()
    progress_window = nil
  end
end

-- Shows `text` and a bar at `fraction`, which pulses if that is nil. Raises an error if the user has clicked Cancel.
function dialogs.update_progress(text, fraction)
  progress_window = progress_window or LuaDialog.ProgressWindow("unchoir: working", true)
  if progress_window:progress(fraction or -1, text) then
    errors.raise_cancelled()
  end
end

-- Calls `update_progress` with `text` and `fraction`, and then sleeps for one polling interval.
function dialogs.show_progress(text, fraction)
  dialogs.update_progress(text, fraction)
  ARDOUR.LuaAPI.usleep(POLL_INTERVAL_MICROSECONDS)
end

local function create_widget(field)
  if not field.choices then
    return { type = "checkbox", key = field.key, title = field.title, default = field.value }
  end
  -- Ardour takes a menu as a table from label to value, and sorts it by label.
  local menu = { type = "dropdown", key = field.key, title = field.title, values = {} }
  for _, choice in ipairs(field.choices) do
    local value, label = table.unpack(choice)
    menu.values[label] = value
    if value == field.value then
      menu.default = label
    end
  end
  return menu
end

-- Shows `fields` in the modal dialog of `action_name`. Returns the chosen values by field key, or nil if cancelled.
function dialogs.show_dialog(fields, action_name)
  dialogs.close_window()
  local widgets, current_method = {}, nil
  for _, field in ipairs(fields) do
    if field.method ~= current_method then
      current_method = field.method
      widgets[#widgets + 1] = { type = "heading", title = METHOD_HEADINGS[current_method], align = "left" }
    end
    widgets[#widgets + 1] = create_widget(field)
  end
  local choices = LuaDialog.Dialog("unchoir: " .. action_name, widgets):run()
  collectgarbage() -- the dialog stays on screen until it is collected
  return choices
end

-- Shows `text` in a modal message box.
function dialogs.show_message(text)
  local markup = text:gsub("[&<>]", MARKUP_ESCAPES) -- Ardour parses Pango markup, and shows nothing if that fails
  LuaDialog.Message("unchoir", markup, LuaDialog.MessageType.Info, LuaDialog.ButtonType.Close):run()
  collectgarbage()
end

return dialogs
