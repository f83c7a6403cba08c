"""Downloading a catalogue model at the console: for `models pull`, and when a job names a missing one."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unchoir.cli.console import ProgressBar
from unchoir.engine.errors import UnchoirError
from unchoir.engine.inference.catalogue import CATALOGUE
from unchoir.engine.inference.registry import (
    check_catalogue_vocal_model,
    get_new_model_path,
    is_missing_catalogue_model,
)

_MIN_PROGRESS_STEP = 0.001


def offer_missing_models(args: argparse.Namespace) -> None:
    """At a terminal, offer to download the catalogue models that `--after` and `--model` name in `args`.

    A model that stays missing fails its job, with an error that names the command to download it.
    """
    for option in ("after", "model"):
        name = str(getattr(args, option, "")).lower()
        if not (is_missing_catalogue_model(name) and sys.stdin.isatty() and sys.stderr.isatty()):
            continue
        if option == "after":
            check_catalogue_vocal_model(name)
        print(f"The model {name} is not installed.", file=sys.stderr)
        print_entry(name)
        if confirm_download():
            with translate_os_errors():
                download_model(name, get_new_model_path(name), is_int8=False)


def print_entry(entry_name: str) -> None:
    """Print the size and the licence of the catalogue's `entry_name` to stderr."""
    entry = CATALOGUE[entry_name]
    print(
        f"{entry_name}: {entry.summary}",
        f"Download: {format_size(entry.size_bytes)} from {entry.repository} on Hugging Face",
        f"Licence: {entry.licence}; the repository's model card has the terms",
        sep="\n",
        file=sys.stderr,
    )


def confirm_download() -> bool:
    """Ask whether to download, and return the answer."""
    print("Download it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def download_model(entry_name: str, path: Path, is_int8: bool) -> None:
    """Install the catalogue's `entry_name` as the model file `path`, with a progress bar."""
    from unchoir.models.management import pull_checkpoint

    shown_fraction = 0.0

    def on_progress(fraction: float) -> None:
        nonlocal shown_fraction
        if fraction == 1:
            bar.label = f"converting {entry_name}"
        elif fraction - shown_fraction < _MIN_PROGRESS_STEP:
            return
        bar.show_progress(shown_fraction := fraction)

    with ProgressBar(f"downloading {entry_name}") as bar:
        pull_checkpoint(entry_name, path, is_int8, on_progress)


@contextmanager
def translate_os_errors() -> Iterator[None]:
    """Raise `UnchoirError` for an `OSError`, such as a full disk, in managing model files."""
    try:
        yield
    except OSError as error:
        raise UnchoirError(f"{error.filename or 'model directory'}: {error.strerror or error}") from error


def format_size(size_bytes: int) -> str:
    """Return `size_bytes` in megabytes."""
    return f"{size_bytes / 1e6:.{1 if size_bytes < 1e7 else 0}f} MB"
