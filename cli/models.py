"""`unchoir models`: list, import, pull and remove."""

import argparse
import json
import sys
from pathlib import Path

from unchoir.cli.console import strip_control_characters
from unchoir.cli.model_download import (
    confirm_download,
    download_model,
    format_size,
    print_entry,
    translate_os_errors,
)
from unchoir.engine.errors import Cancelled, UnchoirError
from unchoir.engine.inference.catalogue import CATALOGUE
from unchoir.engine.inference.metadata import read_metadata
from unchoir.engine.inference.registry import get_new_model_path, remove_model
from unchoir.engine.jobs.options import make_unknown_name_error
from unchoir.models.management import import_checkpoint, list_models

_INT8_HELP = "store the weights in 8 bits: a quarter of the size, faster on a CPU, and slightly less accurate"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's actions and their arguments to `parser`."""
    parser.set_defaults(run_action=_run_list, json=False)
    actions = parser.add_subparsers(metavar="ACTION")

    list_parser = actions.add_parser("list", help="show the installed models, and those available to pull")
    list_parser.add_argument("--json", action="store_true", help="print one line for each installed model")

    import_parser = actions.add_parser("import", help="convert a BS- or Mel-Band RoFormer checkpoint")
    import_parser.add_argument(
        "checkpoint", type=Path, metavar="CHECKPOINT", help="a .ckpt or .safetensors file"
    )
    import_parser.add_argument("--config", type=Path, required=True, metavar="YAML", help="its config")
    import_parser.add_argument("--name", required=True, help="the name to use with --model")
    import_parser.add_argument("--int8", action="store_true", help=_INT8_HELP)
    import_parser.set_defaults(run_action=_run_import)

    pull_parser = actions.add_parser("pull", help="download a checkpoint from Hugging Face and convert it")
    pull_parser.add_argument("entry", metavar="NAME", help=f"one of {', '.join(CATALOGUE)}")
    pull_parser.add_argument("--name", metavar="OTHER", help="install it under another name")
    pull_parser.add_argument("--int8", action="store_true", help=_INT8_HELP)
    pull_parser.add_argument("-y", "--yes", action="store_true", help="do not ask before downloading")
    pull_parser.set_defaults(run_action=_run_pull)

    remove_parser = actions.add_parser("remove", help="delete an imported model")
    remove_parser.add_argument("name", metavar="NAME")
    remove_parser.set_defaults(run_action=_run_remove)


def main(args: argparse.Namespace) -> int:
    """Run the action in the parsed `args`, and return the exit status."""
    with translate_os_errors():
        args.run_action(args)
    return 0


def _run_list(args: argparse.Namespace) -> None:
    rows = []
    for path, size_bytes, metadata in list_models():
        record: dict[str, object] = {"name": path.stem, "path": str(path), "bytes": size_bytes}
        if isinstance(metadata, UnchoirError):
            record["error"] = details = str(metadata)
        else:
            record |= {"stems": metadata.stems, "int8": metadata.is_int8}
            details = f"{'int8' if metadata.is_int8 else 'fp32':8} {', '.join(metadata.stems)}"
        if args.json:
            print(json.dumps(record))
        rows.append(strip_control_characters(f"  {path.stem:20} {format_size(size_bytes):>8}  {details}"))
    if not args.json:
        print("Installed:" if rows else "No model is installed.", *rows, sep="\n")
        print("For `unchoir models pull NAME`:")
        for name, entry in CATALOGUE.items():
            print(f"  {name:20} {format_size(entry.size_bytes):>8}  {entry.licence:8} {entry.summary}")


def _run_import(args: argparse.Namespace) -> None:
    path = get_new_model_path(args.name)
    import_checkpoint(args.checkpoint.expanduser(), args.config.expanduser(), path, args.int8)
    _print_installed(path)


def _run_pull(args: argparse.Namespace) -> None:
    if (entry_name := args.entry.lower()) not in CATALOGUE:
        raise make_unknown_name_error("checkpoint", args.entry, CATALOGUE)
    path = get_new_model_path(args.name or entry_name)
    print_entry(entry_name)
    if not args.yes and sys.stdin.isatty() and not confirm_download():
        raise Cancelled
    download_model(entry_name, path, args.int8)
    _print_installed(path)


def _run_remove(args: argparse.Namespace) -> None:
    print(strip_control_characters(f"Removed {remove_model(args.name)}"))


def _print_installed(path: Path) -> None:
    stems = ", ".join(read_metadata(path).stems)
    print(
        strip_control_characters(
            f"Installed {path} ({format_size(path.stat().st_size)}), which makes {stems}."
        )
    )
    print(f"Use it with: unchoir stems song.wav --model {path.stem}")
