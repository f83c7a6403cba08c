-- The options dialog and the progress window, drawn with gfx one frame per tick, and message boxes.
local import = ...
local errors, scheduler = import("common/errors"), import("reaper/scheduler")

local dialogs = {}

local WINDOW_WIDTH, ROW_HEIGHT, MARGIN, BUTTON_WIDTH = 560, 34, 14, 110
local ENTER_KEY, ESCAPE_KEY, WINDOW_CLOSED = 13, 27, -1
local BACKGROUND_COLOR, CONTROL_COLOR = { 0.16, 0.16, 0.17 }, { 0.27, 0.27, 0.29 }
local ACCENT_COLOR, TEXT_COLOR = { 0.7, 0.45, 0 }, { 0.93, 0.93, 0.93 }

local window_row_count -- nil while the window is closed
local was_mouse_down, was_mouse_released

-- Closes the window, if it is open.
function dialogs.close_window()
  if window_row_count then
    gfx.quit()
    window_row_count = nil
  end
end

local function fill_rectangle(color, x, y, width, height)
  gfx.set(table.unpack(color))
  gfx.rect(x, y, width, height, 1)
end

local function get_row_top(row)
  return MARGIN + (row - 1) * ROW_HEIGHT
end

local function draw_text(text, x, row)
  gfx.set(table.unpack(TEXT_COLOR))
  gfx.x, gfx.y = x, get_row_top(row) + 6
  gfx.drawstr(text)
end

-- Returns whether the button was clicked in this frame.
local function draw_button(text, x, row, width, color)
  local y, height = get_row_top(row), ROW_HEIGHT - 6
  fill_rectangle(color or CONTROL_COLOR, x, y, width, height)
  draw_text(text, x + 8, row)
  return was_mouse_released
    and gfx.mouse_x >= x and gfx.mouse_x < x + width and gfx.mouse_y >= y and gfx.mouse_y < y + height
end

-- Begins a frame of `row_count` rows, with a Cancel button in the last. Returns the code of the pressed key.
local function begin_frame(row_count)
  if window_row_count ~= row_count then
    dialogs.close_window()
    gfx.init("unchoir", WINDOW_WIDTH, get_row_top(row_count + 1) + MARGIN, 0, 300, 200)
    gfx.setfont(1, "Arial", 16)
    window_row_count = row_count
  end
  local key, is_mouse_down = gfx.getchar(), math.floor(gfx.mouse_cap) & 1 == 1
  was_mouse_released, was_mouse_down = was_mouse_down and not is_mouse_down, is_mouse_down
  fill_rectangle(BACKGROUND_COLOR, 0, 0, gfx.w, gfx.h)
  local is_cancel_clicked = draw_button("Cancel", WINDOW_WIDTH - MARGIN - BUTTON_WIDTH, row_count, BUTTON_WIDTH)
  if is_cancel_clicked or key == ESCAPE_KEY or key == WINDOW_CLOSED then
    errors.raise_cancelled()
  end
  return key
end

local function draw_progress(text, fraction)
  local bar_width = WINDOW_WIDTH - 2 * MARGIN
  begin_frame(3)
  draw_text(text, MARGIN, 1)
  fill_rectangle(CONTROL_COLOR, MARGIN, get_row_top(2), bar_width, ROW_HEIGHT / 2)
  fill_rectangle(ACCENT_COLOR, MARGIN, get_row_top(2), bar_width * (fraction or 0), ROW_HEIGHT / 2)
  gfx.update()
end

-- Shows `text` and a bar at `fraction`, and waits for the next tick. Raises an error if the user cancels.
function dialogs.show_progress(text, fraction)
  scheduler.call_on_main_thread(draw_progress, text, fraction)
  scheduler.wait_for_tick()
end

local function get_value_label(field)
  for _, choice in ipairs(field.choices or { { true, "Yes" }, { false, "No" } }) do
    if choice[1] == field.value then
      return choice[2]
    end
  end
end

-- Toggles `field` if it is a checkbox, and otherwise shows its menu.
local function edit_field(field)
  if not field.choices then
    field.value = not field.value
    return
  end
  local menu_entries = {}
  for index, choice in ipairs(field.choices) do
    menu_entries[index] = (choice[1] == field.value and "!" or "") .. choice[2]:gsub("|", "/")
  end
  local selected_choice = field.choices[gfx.showmenu(table.concat(menu_entries, "|"))]
  field.value = selected_choice and selected_choice[1] or field.value
end

-- Returns whether the user confirmed. If `fields` has a method, it is first, and other methods' fields are hidden.
local function draw_dialog(fields, button_text)
  local key, row = begin_frame(#fields + 1), 0
  for _, field in ipairs(fields) do
    if not field.method or field.method == fields[1].value:match("%a+") then
      row = row + 1
      draw_text(field.title, MARGIN, row)
      if draw_button(get_value_label(field), WINDOW_WIDTH / 2, row, WINDOW_WIDTH / 2 - MARGIN) then
        edit_field(field)
      end
    end
  end
  local button_x = WINDOW_WIDTH - 2 * (MARGIN + BUTTON_WIDTH)
  local is_confirmed = draw_button(button_text, button_x, #fields + 1, BUTTON_WIDTH, ACCENT_COLOR) or key == ENTER_KEY
  gfx.update()
  return is_confirmed
end

-- Shows `fields` until the user confirms `action_name`, and returns the chosen values by key. Raises an error if the
-- user cancels.
function dialogs.show_dialog(fields, action_name)
  while not scheduler.call_on_main_thread(draw_dialog, fields, (action_name:gsub("^%l", string.upper))) do
    scheduler.wait_for_tick()
  end
  local choices = {}
  for _, field in ipairs(fields) do
    choices[field.key] = field.value
  end
  return choices
end

-- Shows `text` in a modal message box.
function dialogs.show_message(text)
  reaper.ShowMessageBox(text, "unchoir", 0)
end

return dialogs
