"""The terminal UI: an OSC client of the engine."""
