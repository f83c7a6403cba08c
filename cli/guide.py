"""`unchoir guide`: show what is read from a lyric or melody file."""

import argparse
import json
from pathlib import Path

from unchoir.engine.guides.parts import select_parts
from unchoir.engine.guides.reader import read_guide_file
from unchoir.engine.guides.summary import format_guide, serialize_guide
from unchoir.engine.jobs.option_types import parse_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("file", type=Path, metavar="FILE", help="lyrics, markers, a MIDI file or a score")
    parser.add_argument("--part", metavar="NAME|all", help="a part's name or number, or all")
    parser.add_argument(
        "--offset", type=parse_number, default=0.0, metavar="SECONDS", help="move the guide later"
    )
    parser.add_argument("--encoding", metavar="NAME", help="the file's text encoding, such as cp1250")
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each part shown")


def main(args: argparse.Namespace) -> int:
    """Print the parts of `args.file` that `args.part` selects, and return the exit status."""
    file = read_guide_file(args.file, args.encoding)
    for part in select_parts(file.parts, args.part):
        guide = part.shift_times(args.offset)
        print(json.dumps(serialize_guide(guide, file)) if args.json else "\n".join(format_guide(guide, file)))
    return 0
