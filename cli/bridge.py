"""`unchoir bridge`: install or uninstall the scripts for REAPER or Ardour."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from unchoir.daw_bridge.install import DAWS, install_bridge, uninstall_bridge
from unchoir.engine.diagnostics import REINSTALL_ADVICE, check_bridge_helper
from unchoir.engine.errors import UnchoirError


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("action", choices=("install", "uninstall"))
    parser.add_argument("daw", choices=DAWS, type=str.lower)
    parser.add_argument(
        "--folder", type=Path, metavar="DIR", help="the DAW's settings directory, as for a portable REAPER"
    )


def main(args: Namespace) -> int:
    """Install or uninstall the bridge named in `args`, and return the exit status."""
    daw = DAWS[args.daw]
    if args.action == "install":
        try:
            check_bridge_helper()
        except UnchoirError as error:
            raise UnchoirError(f"DAW helper: {error}. To repair: {REINSTALL_ADVICE}") from None
        directories = install_bridge(daw, args.folder)
        for directory in directories:
            print(f"Installed in {directory}")
        print("One step is left.", daw.manual_step.format(scripts=directories[0]))
        return 0
    removed_paths = uninstall_bridge(daw, args.folder)
    for path in removed_paths:
        print(f"Removed {path}")
    if not removed_paths:
        print(f"{daw.title} has no bridge to remove.")
    return 0
