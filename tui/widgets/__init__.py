"""Widgets. Each draws the model that a page gives it, and posts messages for mouse input."""
