"""Fetches the files of a catalogue entry from Hugging Face, and resumes an interrupted download.

`hf_hub_download` discards a partial file, so this uses only that library's URLs, token and HTTP session.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import IO

import httpx2
from huggingface_hub import constants, get_session, get_token, hf_hub_url
from huggingface_hub.errors import OfflineModeIsEnabled

from unchoir.engine.errors import UnchoirError
from unchoir.engine.inference.catalogue import CatalogueEntry


class _NetworkError(UnchoirError):
    """The connection failed or was dropped, so that a retry may succeed."""


def download_config(entry: CatalogueEntry, directory: Path) -> Path:
    """Download the config file of `entry` into `directory`, and return its path."""
    assert entry.config_file is not None
    path = directory / entry.config_file
    with _request_file(entry, entry.config_file, 0) as response:
        path.write_bytes(response.read())
    return path


def download_checkpoint(entry: CatalogueEntry, directory: Path, on_progress: Callable[[float], None]) -> Path:
    """Complete the checkpoint of `entry` in `directory`, verify it, and return its path.

    `on_progress` is called with the downloaded fraction.
    """
    path = directory / entry.checkpoint
    with path.open("a+b") as file:
        while (offset := file.tell()) < entry.size_bytes:
            try:
                _append_remainder(entry, file, on_progress)
                break
            except _NetworkError:
                if file.tell() <= offset:  # retry only while the attempts make progress
                    raise
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest != entry.sha256:
        path.unlink()
        raise UnchoirError(f"{entry.checkpoint}: the download does not match its checksum, and was deleted")
    return path


def _append_remainder(entry: CatalogueEntry, file: IO[bytes], on_progress: Callable[[float], None]) -> None:
    with _request_file(entry, entry.checkpoint, file.tell()) as response:
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # the server sends the whole file
            file.truncate(file.seek(0))
        for block in response.iter_bytes():
            file.write(block)
            on_progress(min(1.0, file.tell() / entry.size_bytes))


@contextmanager
def _request_file(entry: CatalogueEntry, file_name: str, offset: int) -> Iterator[httpx2.Response]:
    """Yield the response to a request for `file_name` from byte `offset`, and translate network errors."""
    url = hf_hub_url(entry.repository, file_name, revision=entry.revision)
    headers = {"Accept-Encoding": "identity"}
    if not constants.HF_HUB_DISABLE_IMPLICIT_TOKEN and (token := get_token()):
        headers["Authorization"] = f"Bearer {token}"
    if offset:
        headers["Range"] = f"bytes={offset}-"
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    failure = f"cannot download {file_name} from {entry.repository}"
    try:
        with get_session().stream("GET", url, headers=headers, timeout=timeout) as response:
            if not response.is_success:
                raise UnchoirError(f"{failure}: HTTP {response.status_code} {response.reason_phrase}")
            yield response
    except (httpx2.HTTPError, httpx2.InvalidURL, OfflineModeIsEnabled) as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise _NetworkError(f"{failure}: {cause}; the same command resumes the download") from error
