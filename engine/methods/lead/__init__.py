"""Separation of the lead voice from a vocal ensemble."""
