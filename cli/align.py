"""`unchoir align`: write the times of lyrics in a recording."""

import argparse

from unchoir.cli.console import ProgressBar, format_path
from unchoir.cli.separate import add_options
from unchoir.engine.jobs.request import OPTIONS, Request

_OPTIONS = [
    OPTIONS[key] for key in ("lyrics", "melody", "language", "part", "offset", "encoding", "after", "model")
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("input", metavar="INPUT", help="an audio or video file")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="a .TextGrid (words, phonemes), .lab or .txt (phonemes), .lrc or .ass (words), .srt (lines) "
        "or .mid (words, notes)",
    )
    add_options(parser, _OPTIONS)


def main(args: argparse.Namespace) -> int:
    """Align the input in `args`, print the output path, and return the exit status."""
    from unchoir.engine.execution.alignment import write_alignment
    from unchoir.engine.execution.runner import JobReporter

    options = {option.key: getattr(args, option.field) for option in _OPTIONS}
    request = Request.from_options("lead", args.input, options | {"output": args.output})
    with ProgressBar(request.input.name) as bar:
        output_path = write_alignment(request, JobReporter(bar, first_pass_fraction=1.0))
    print(format_path(output_path))
    return 0
