"""Token authentication, and the directories that requests may access."""

import hmac
import ipaddress
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.guides.sidecars import find_sidecars
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.request import Request

LOOPBACK = "127.0.0.1"
TOKEN_VARIABLE = "UNCHOIR_TOKEN"
MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class AccessPolicy:
    """An access policy. A `host` other than loopback requires a `token` and `allowed_directories`."""

    host: str = LOOPBACK
    token: str = field(default="", repr=False)
    allowed_directories: tuple[Path, ...] = ()
    """If empty, requests may use any path."""
    is_token_generated: bool = False
    """If true, clients can only learn the token from the file that the engine writes."""

    @classmethod
    def generate(cls) -> Self:
        """Return a policy for the loopback address, with a random token."""
        return cls(token=secrets.token_hex(32), is_token_generated=True)

    def __post_init__(self) -> None:
        if not _is_loopback(self.host) and not (self.token and self.allowed_directories):
            raise UsageError(
                f"other machines can reach {self.host}: set {TOKEN_VARIABLE} to a secret, "
                "and name the directories that they may use with --allow"
            )
        if 0 < len(self.token) < MIN_TOKEN_LENGTH:
            raise UsageError(f"{TOKEN_VARIABLE} must be {MIN_TOKEN_LENGTH} characters or more")
        for directory in self.allowed_directories:
            if not directory.is_dir():
                raise UsageError(f"--allow {directory}: no such directory")

    def matches_token(self, candidate: object) -> bool:
        """Compare `candidate` with the token in constant time."""
        return hmac.compare_digest(str(candidate).encode(), self.token.encode())

    def check_request(self, request: Request) -> None:
        """Raise if an absolute path of `request` resolves outside the allowed directories."""
        if not self.allowed_directories:
            return
        for key, path in request.get_paths().items():
            self._check_path(key, path)
        for path in find_sidecars(request.input) if METHODS[request.method].uses_guides else ():
            self._check_path("guide", path)

    def _check_path(self, key: str, path: Path) -> None:
        # The drive is compared first: on Windows, resolving \\host\share authenticates to that host.
        same_drive_directories = [
            directory for directory in self.allowed_directories if _get_drive(directory) == _get_drive(path)
        ]
        if not any(
            _resolve_links(path).is_relative_to(_resolve_links(directory))
            for directory in same_drive_directories
        ):
            raise UnchoirError(f"{key}: {path} is outside the allowed directories")


def _get_drive(path: Path) -> str:
    return path.absolute().drive.casefold()


def _resolve_links(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
