"""`unchoir tui`."""

import argparse
import gc
import os
import sys
from pathlib import Path

from unchoir.engine.errors import UsageError
from unchoir.engine.jobs.session import Session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        metavar="SESSION.toml | INPUT",
        help="a session to open or to begin, and audio files or directories to add",
    )


def main(args: argparse.Namespace) -> int:
    """Run the terminal UI on the paths in `args`, and return the exit status."""
    sessions = [path for path in args.paths if path.suffix.lower() == ".toml"]
    inputs = [path for path in args.paths if path not in sessions]
    if len(sessions) > 1:
        raise UsageError("the terminal UI opens one session at a time")
    if missing := [path for path in inputs if not os.path.lexists(path)]:
        raise UsageError(f"{missing[0]}: no such file or directory")
    session = None
    for path in sessions:
        session = Session.open(path) if os.path.lexists(path) else Session.new(path)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("the terminal UI needs a terminal; `unchoir run` runs a session without one")

    from unchoir.tui.app import UnchoirApp  # --help need not wait for Textual

    app = UnchoirApp(session, inputs)
    gc.freeze()  # otherwise each garbage collection scans every imported module and delays input
    # Textual draws on stderr, which may be a log file, and which is redirected while an MP3 is opened.
    sys.__stderr__ = sys.__stdout__  # type: ignore[misc]
    app.run()
    if (editor := app.state.editor).is_on_disk and editor.is_saved:
        print(f"The session is saved in {editor.session.path}")
    return app.return_code or 0
