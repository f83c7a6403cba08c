-- The entry point of "separate the selection".
local import = ...

return import("reaper/host").create_entry_point(import("common/separation"))
