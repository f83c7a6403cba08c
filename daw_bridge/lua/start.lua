-- Runs the module `entry_point`. `engine` is the record of paths that `unchoir bridge install` wrote.
-- Ardour has no `require`, so each module receives `import` as its argument.
local engine, entry_point = ...

local loaded_modules = {}
local function import(name)
  loaded_modules[name] = loaded_modules[name] or assert(loadfile(engine.library .. "/" .. name .. ".lua"))(import)
  return loaded_modules[name]
end

import(entry_point)(engine)
