"""Opening files with libsndfile, with workarounds for its defects and those of soundfile."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import soundfile

_stderr_lock = threading.Lock()


class SoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Return False, or soundfile seeks after each read, which is slow in FLAC. `seek` still works."""
        return False


def encode_file_name(path: Path) -> str | bytes:
    """Return `path` in the form that soundfile accepts even if the name has no valid encoding."""
    return str(path.absolute()) if os.name == "nt" else bytes(path.absolute())


def open_sound(path: Path, stack: ExitStack) -> SoundFile | None:
    """Open `path` until `stack` closes. Return None if libsndfile does not support the format."""
    try:
        with _suppress_stderr() if path.suffix.lower() == ".mp3" else nullcontext():
            sound: SoundFile = stack.enter_context(SoundFile(encode_file_name(path)))
    except soundfile.SoundFileError, TypeError:  # TypeError: a .raw file, which has no header
        return None
    return sound


def can_read_last_frame(sound: SoundFile) -> bool:
    """Return False if `sound` is a FLAC stream that is truncated, or whose header states no length."""
    try:
        sound.seek(sound.frames - 1)
        is_readable = len(sound.read(1)) == 1
        sound.seek(0)
    except soundfile.LibsndfileError:
        return False
    return is_readable


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Discard the warnings that the MP3 decoder prints to file descriptor 2."""
    # If stderr is closed, `null_file` gets descriptor 2, and the redirection has no effect.
    with _stderr_lock, Path(os.devnull).open("wb") as null_file:
        original_stderr = os.dup(2)
        os.dup2(null_file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original_stderr, 2)
            os.close(original_stderr)
