"""Lyrics for display: the user's own text, in lines, with a time for each word that the lead sings."""
