"""`unchoir doctor`: print the result of each diagnostic, and the repair for each failure."""

import argparse
import os
import platform

from unchoir.cli.console import strip_control_characters
from unchoir.daw_bridge.install import check_bridges
from unchoir.engine import __version__
from unchoir.engine.diagnostics import run_checks

_FRONT_END_PACKAGES = {"command line": ("unchoir.cli", "unchoir.engine"), "terminal UI": ("unchoir.tui",)}
_STATUS_LABELS = {"passed": "ok", "failed": "FAULT", "skipped": ""}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Set the help text of `parser`. The command has no arguments."""
    parser.epilog = "The first run also compiles the kernels, so that later jobs start at once."


def main(args: argparse.Namespace) -> int:
    """Print the diagnostics, and return 1 if any failed. `args` is unused."""
    core_count = os.process_cpu_count() or 1
    system = f"{platform.system()} {platform.machine()}, {core_count} core{'s' * (core_count != 1)}"
    print(f"unchoir {__version__}, Python {platform.python_version()}, {system}", flush=True)
    failures: list[str] = []
    for check, status, message in run_checks(_FRONT_END_PACKAGES):
        _print_line(_STATUS_LABELS[status], f"{check.name}: {message}")
        if status == "failed":
            _print_line("", f"To repair: {check.repair}")
            failures.append(check.name)
    for has_passed, message in check_bridges():  # these messages include their repair commands
        _print_line(_STATUS_LABELS["passed" if has_passed else "failed"], f"DAW: {message}")
        if not has_passed:
            failures.append("DAW")
    print(f"Failed: {', '.join(dict.fromkeys(failures))}." if failures else "All checks passed.")
    return 1 if failures else 0


def _print_line(label: str, text: str) -> None:
    print(strip_control_characters(f"{label:6}{text}"), flush=True)
