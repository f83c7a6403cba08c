"""Lyrics and melodies: file formats, grapheme-to-phoneme conversion and alignment."""
