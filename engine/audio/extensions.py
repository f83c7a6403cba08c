"""The extensions that select audio files in a directory. The decoder is chosen by content alone."""

AUDIO_EXTENSIONS = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".caf", ".au"}
    | {".mp3", ".mp2", ".ogg", ".oga", ".opus"}
    | {".m4a", ".m4b", ".aac", ".wma", ".wv", ".ape", ".ac3", ".mka"}
    | {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".mts", ".mxf", ".3gp"}
)
