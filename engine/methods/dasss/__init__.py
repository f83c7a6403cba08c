"""Stereo separation by direction."""
