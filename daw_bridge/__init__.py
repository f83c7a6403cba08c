"""Scripts for REAPER and Ardour, and their installer."""
