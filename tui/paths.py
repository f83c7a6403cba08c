"""Parsing of pasted paths, and formatting of displayed ones."""

import os
import re
import shlex
from pathlib import Path
from urllib.request import url2pathname

from unchoir.engine.jobs.options import parse_path
from unchoir.tui.formatting import sanitize_text


def format_path(path: Path) -> str:
    """Return `path` relative to the working directory or the home directory, if it is inside either."""
    if path.is_relative_to(Path.cwd()):
        return sanitize_text(path.relative_to(Path.cwd()))
    return sanitize_text("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)


def parse_pasted_paths(text: str) -> list[Path]:
    """Return the paths or `file:` URLs in `text`: one per line, or several with shell quoting."""
    lines = filter(None, map(str.strip, text.replace("\0", "").splitlines()))
    return [path for line in lines for path in _parse_line(line)]


def _parse_line(line: str) -> list[Path]:
    single_path = _parse_token(line)
    if os.path.lexists(single_path):
        return [single_path]
    try:
        tokens = shlex.split(line, posix=os.name != "nt")
        paths = [_parse_token(token) for token in tokens if token.strip('"')]
    except ValueError:
        return [single_path]
    return paths if any(map(os.path.lexists, paths)) else [single_path]


def _parse_token(token: str) -> Path:
    token = token.strip('"') or token
    if url := re.fullmatch("file://(?:localhost)?(/(?!/).*)", token, re.IGNORECASE):
        token = url2pathname(url[1]).replace("\0", "")
    return parse_path(token).absolute()
