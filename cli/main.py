"""The `unchoir` command. Each subcommand's module is imported only when it is chosen, to start quickly."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from unchoir.cli.console import print_error
from unchoir.cli.model_download import offer_missing_models
from unchoir.engine import __version__
from unchoir.engine.errors import Cancelled, UnchoirError, UsageError
from unchoir.engine.execution.allocator import tune_allocator
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.options import make_unknown_name_error

COMMANDS = {
    **{name: ("separate", method.summary) for name, method in METHODS.items()},
    "align": ("align", "align lyrics to a recording, phoneme by phoneme"),
    "guide": ("guide", "show what is read from a lyrics or melody file"),
    "run": ("run", "run the jobs of a session file"),
    "tui": ("tui", "open the terminal UI"),
    "serve": ("serve", "run the engine under OSC control"),
    "bridge": ("bridge", "install the scripts for REAPER or Ardour"),
    "models": ("models", "list, import or download models"),
    "train": ("train", "train a lead model"),
    "evaluate": ("evaluate", "score separations against true stems"),
    "demo": ("demo", "make short mixtures, separate them and print the scores"),
    "doctor": ("doctor", "check the install"),
}
"""Each command's module in this package (with `add_arguments(parser)` and `main(args)`), and its summary."""

EXIT_FAILURE, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, or in `sys.argv` for None, and return its exit status."""
    if argv is None:
        _configure_process()
    try:
        return _run_command(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt, Cancelled:
        print_error("cancelled")
        return EXIT_INTERRUPTED
    except UnchoirError as error:
        print_error(str(error))
        return EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILURE
    except ImportError as error:
        print_error(f"cannot import a required library: {error}; run `unchoir doctor` to check the install")
        return EXIT_FAILURE
    except BrokenPipeError:
        # The reader, such as `head`, has exited. Prevent a second error when Python flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE


def _run_command(argv: Sequence[str]) -> int:
    if not argv or argv[0].startswith("-"):
        root_parser = _create_root_parser()
        root_parser.parse_args(argv)
        root_parser.print_help(sys.stderr)
        return EXIT_USAGE
    command = argv[0]
    if command not in COMMANDS:
        raise make_unknown_name_error("command", command, COMMANDS)
    name, summary = COMMANDS[command]
    module = import_module(f"unchoir.cli.{name}")
    parser = _Parser(prog=f"unchoir {command}", description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(command=command)
    module.add_arguments(parser)
    # Inputs may precede and follow options, which argparse does not support with subparsers.
    parse = parser.parse_intermixed_args if command in METHODS else parser.parse_args
    args = parse(argv[1:])
    offer_missing_models(args)
    status: int = module.main(args)
    return status


def _create_root_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="unchoir",
        description="Pull a recording apart.",
        epilog="New here? Try `unchoir demo`. `unchoir COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"unchoir {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command, (_, summary) in COMMANDS.items():
        commands.add_parser(command, help=summary)
    return parser


def _configure_process() -> None:
    tune_allocator()
    # Otherwise Python spends 0.3 s at exit collecting numba's objects one by one.
    atexit.register(gc.freeze)
    # Raise KeyboardInterrupt on SIGTERM, so that staging directories are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The methods have their own thread pools, which the busy-waiting threads of BLAS would slow down.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
