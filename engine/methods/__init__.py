"""The separation methods."""
