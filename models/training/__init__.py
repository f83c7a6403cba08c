"""The training loop, its presets and its losses."""
