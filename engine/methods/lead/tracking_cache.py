"""Stores the tracker's outputs, so that masking and corrections do not run the tracker again."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Hashable

from unchoir.engine.errors import UnchoirError
from unchoir.engine.methods.lead.tracking import Tracking

_MAX_MEMORY_BYTES = 8 << 20


class TrackingCache:
    """The latest value of each key. At 15 MB a minute, values overflow to a temporary file. Thread-safe."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._entries: dict[Hashable, tuple[bytes, int, int]] = {}
        """The digest, the file offset and the size in bytes for each key."""
        self._size = 0
        self._lock = threading.Lock()

    def store_tracking(self, key: Hashable, digest: bytes, tracking: Tracking) -> None:
        """Replace the value of `key` with `tracking`, whose inputs `digest` identifies."""
        data = pickle.dumps(tracking, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            _, offset, size = self._entries.pop(key, (b"", 0, 0))
            if size < len(data):
                offset, size = self._size, len(data)
                self._size += size
            try:
                self._file.seek(offset)
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                raise UnchoirError(
                    f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}"
                ) from None
            self._entries[key] = digest, offset, size

    def load_tracking(self, key: Hashable, digest: bytes) -> Tracking | None:
        """Return the value of `key`, or None unless it was stored with `digest`."""
        with self._lock:
            stored_digest, offset, _ = self._entries.get(key, (None, 0, 0))
            if stored_digest != digest:
                return None
            self._file.seek(offset)
            tracking: Tracking = pickle.load(self._file)
        return tracking
