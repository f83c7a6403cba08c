-- A test double of gfx that records where text was drawn, so that a test can click on it.
local model = require("model")

local screen = { texts = {} }

local pending_texts, pending_key, should_release_mouse = {}, 0, false

gfx = { x = 0, y = 0, w = 0, h = 0, mouse_x = 0, mouse_y = 0, mouse_cap = 0.0 }

function gfx.init(_, width, height)
  screen.is_open, gfx.w, gfx.h = true, width, height
end

function gfx.quit()
  screen.is_open, screen.texts, pending_texts = false, {}, {}
end

function gfx.setfont() end

function gfx.set() end

function gfx.rect(x, y, width, height)
  assert(screen.is_open and x + width <= gfx.w and y + height <= gfx.h, "drawn outside the window")
end

function gfx.drawstr(text)
  pending_texts[text] = { gfx.x, gfx.y }
end

function gfx.update()
  screen.texts, pending_texts = pending_texts, {}
  gfx.mouse_cap, should_release_mouse = should_release_mouse and 0.0 or gfx.mouse_cap, false
end

function gfx.getchar()
  local pressed_key = pending_key
  pending_key, should_release_mouse = 0, gfx.mouse_cap ~= 0
  return pressed_key + 0.0
end

function gfx.showmenu(entries)
  local index = 0
  for entry in entries:gmatch("[^|]+") do
    index = index + 1
    if entry:gsub("^!", "") == screen.menu_choice then
      return index + 0.0
    end
  end
  return 0.0
end

for name, member in pairs(gfx) do
  gfx[name] = type(member) ~= "function" and member or function(...)
    model.assert_main_thread()
    return member(...)
  end
end

-- Presses the mouse button for one frame on `text`, or with `is_field_title` on the control to its right.
function screen.click_text(text, is_field_title)
  local position = assert(screen.texts[text], text .. " is not on the screen")
  gfx.mouse_x, gfx.mouse_y, gfx.mouse_cap = is_field_title and gfx.w * 0.75 or position[1], position[2], 1.0
end

function screen.press_key(key_code)
  pending_key = key_code
end

return screen
