"""Grapheme-to-phoneme conversion. The entry point is `lyrics.pronounce_lyrics`."""
