"""The hidden manifest in each result directory, which identifies the job that wrote it.

It is committed in the same rename as the stems, so after a crash both exist or neither does.
"""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from unchoir.engine.execution.fingerprint import Fingerprint, compute_fingerprint
from unchoir.engine.filesystem import write_atomically
from unchoir.engine.guides.sidecars import list_directory
from unchoir.engine.jobs.events import Result
from unchoir.engine.jobs.inputs import MANIFEST_NAME
from unchoir.engine.jobs.request import Request

_VERSION = 2
"""Version 1 lacks the keys `portable_job`, `input_digests`, `sizes` and `warnings`."""


@dataclass(frozen=True)
class Manifest:
    exact_fingerprint: str
    portable_fingerprint: str
    input_digests: list[str] | None
    file_sizes: dict[Path, int]
    result: Result
    """Has no analysis."""

    def is_valid_for(self, fingerprint: Fingerprint) -> bool:
        """Return whether the job with `fingerprint` wrote this result, and all its files are complete."""
        is_same_job = self.exact_fingerprint == fingerprint.exact or (
            self.portable_fingerprint == fingerprint.portable
            and self.input_digests is not None
            and self.input_digests == fingerprint.compute_digests()
        )
        return is_same_job and all(map(self._is_complete, [*self.result.stems.values(), *self.result.files]))

    def _is_complete(self, path: Path) -> bool:
        if not path.is_file():
            return False
        if path in self.file_sizes:
            return path.stat().st_size >= self.file_sizes[path]  # a DAW or a tag editor may add metadata
        return path.suffix not in (".wav", ".flac") or _has_last_frame(path, self.result.seconds)


def _has_last_frame(path: Path, duration_seconds: float) -> bool:
    """Return whether the audio file at `path` decodes at the end of `duration_seconds`."""
    import soundfile  # slow to import, and only version 1 manifests need it

    with (
        suppress(OSError, soundfile.SoundFileError),
        path.open("rb") as file,
        soundfile.SoundFile(file) as audio,
    ):
        audio.seek(round(duration_seconds * audio.samplerate) - 1)
        return len(audio.read(1)) == 1
    return False


def write_manifest(
    directory: Path, fingerprint: Fingerprint, input_digests: list[str] | None, result: Result
) -> None:
    """Write the manifest of `result`, whose files are all in `directory`, and flush it to disk."""
    manifest = {
        "version": _VERSION,
        "job": fingerprint.exact,
        "portable_job": fingerprint.portable,
        "input_digests": input_digests,
        "stems": {name: path.name for name, path in result.stems.items()},
        "files": [path.name for path in result.files],
        "sizes": {path.name: path.stat().st_size for path in [*result.stems.values(), *result.files]},
        "notices": result.notices,
        "warnings": result.warnings,
        "seconds": result.seconds,
    }
    write_atomically(directory / MANIFEST_NAME, json.dumps(manifest).encode())


def read_manifest(directory: Path) -> Manifest | None:
    """Return the manifest in `directory`, or None if it is missing or corrupt: its job then runs again."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        path = directory.absolute() / MANIFEST_NAME
        stored = json.loads(path.read_bytes())
        result = Result(
            stems={name: path.with_name(file) for name, file in stored["stems"].items()},
            files=[path.with_name(file) for file in stored["files"]],
            notices=list(map(str, stored["notices"])),
            warnings=list(map(str, stored.get("warnings", []))),
            seconds=float(stored["seconds"]),
        )
        sizes = {path.with_name(file): int(size) for file, size in stored.get("sizes", {}).items()}
        portable_fingerprint = str(stored.get("portable_job", ""))
        return Manifest(str(stored["job"]), portable_fingerprint, stored.get("input_digests"), sizes, result)
    return None


class ResultIndex:
    """Finds stored results. Each output directory and each input directory is listed once."""

    def __init__(self) -> None:
        self._index_manifests = cache(_index_manifests)
        self._list_directory = cache(list_directory)

    def compute_fingerprint(self, request: Request) -> Fingerprint:
        """Fingerprint `request`, with cached directory listings."""
        return compute_fingerprint(request, self._list_directory)

    def find_result(self, request: Request, fingerprint: Fingerprint | None = None) -> Result | None:
        """Return the valid result of `request`, if any. Pass its `fingerprint` if that is already known."""
        if not (manifests := self._index_manifests(request.output)):
            return None
        fingerprint = fingerprint or self.compute_fingerprint(request)
        candidates = manifests.get(fingerprint.exact, []) + manifests.get(fingerprint.portable, [])
        return next((manifest.result for manifest in candidates if manifest.is_valid_for(fingerprint)), None)


def _index_manifests(output_directory: Path) -> dict[str, list[Manifest]]:
    """Return the manifests in `output_directory` under both fingerprints, in descending order of name."""
    manifests = defaultdict(list)
    with suppress(OSError):
        for manifest in filter(None, map(read_manifest, sorted(output_directory.iterdir(), reverse=True))):
            manifests[manifest.exact_fingerprint].append(manifest)
            manifests[manifest.portable_fingerprint].append(manifest)
    return manifests
