"""Formats lyrics and notes, with one module for each kind of file. `writer` selects among them."""
