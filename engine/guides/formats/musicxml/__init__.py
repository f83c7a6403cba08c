"""Parses MusicXML: the written bars, their play order, and a guide for each voice."""
