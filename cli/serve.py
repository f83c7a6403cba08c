"""`unchoir serve`: the engine under OSC control."""

import argparse
import os
from pathlib import Path

from unchoir.engine.errors import UsageError
from unchoir.engine.osc.auth import LOOPBACK, TOKEN_VARIABLE, AccessPolicy
from unchoir.engine.osc.lifecycle import MAX_DEFAULT_WORKERS, serve
from unchoir.engine.osc.messages import DEFAULT_PORT
from unchoir.engine.osc.transport import Sockets


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "--port",
        type=int,
        default=DEFAULT_PORT,
        metavar="N",
        help=f"for UDP and TCP; 0 selects a free port (default: {DEFAULT_PORT})",
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help=f"how many files to separate at once (default: one per core, up to {MAX_DEFAULT_WORKERS})",
    )
    parser.add_argument(
        "--host",
        default=LOOPBACK,
        metavar="ADDRESS",
        help=f"where to listen (default: {LOOPBACK}); any other address requires --allow and a secret "
        f"in {TOKEN_VARIABLE}",
    )
    parser.add_argument(
        "--allow",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="let requests read and write only inside this directory; may be repeated",
    )


def main(args: argparse.Namespace) -> int:
    """Run the server configured by `args` until it quits, and return the exit status."""
    if not 0 <= args.port <= 65535:
        raise UsageError(f"--port must be from 0 to 65535, not {args.port}")
    if args.workers is not None and not 1 <= args.workers <= 256:
        raise UsageError(f"--workers must be from 1 to 256, not {args.workers}")
    access = AccessPolicy(args.host, os.environ.get(TOKEN_VARIABLE, ""), tuple(args.allow))
    serve(Sockets(access.host, args.port), access, args.workers)
    return 0
