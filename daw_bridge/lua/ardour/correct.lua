-- The entry point of "correct the selection".
local import = ...

return import("ardour/host").create_entry_point(import("common/correction"))
