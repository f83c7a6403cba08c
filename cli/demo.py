"""`unchoir demo`: synthesize short mixtures, separate them, and print their scores."""

import argparse
import time
from collections.abc import Mapping

from unchoir.cli.console import ProgressBar, format_path, print_table
from unchoir.engine.jobs.request import Request

_DESCRIPTIONS = {
    "quartet": "Four synthetic singers in mono. The lead is an inner voice, found by its lyrics and melody.",
    "choir": "The same singers, with no score. Each part gets a stem, and an MP3 in which it is louder.",
    "band": "Four synthetic players in stereo, found by their pans alone. From the left: source-1 to 4.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Set the help text of `parser`. The command has no arguments."""
    parser.epilog = "The files are written to a new directory, unchoir-demo, in the working directory."


def main(args: argparse.Namespace) -> int:
    """Print the command line, the time and the scores of each example. `args` is unused."""
    from unchoir.engine.evaluation.examples import write_demo_examples
    from unchoir.engine.execution.runner import run_request

    for example, request in write_demo_examples():
        print(f"{_DESCRIPTIONS[example.name]}\n$ {_format_command(request, example.options)}", flush=True)
        start_time = time.monotonic()
        with ProgressBar(request.input.name) as bar:
            result = run_request(request, bar)
        print(f"Separated {result.seconds:.1f} s in {time.monotonic() - start_time:.1f} s.\n")
        rows = [[name, f"{score:+.1f}"] for name, score in example.score_stems(result).items()]
        print_table(["stem", "SI-SDR improvement over the mix, dB"], rows)
        if result.files:
            print(*map(format_path, result.files), "", sep="\n")
    print(f"The mixtures are in {request.input.parent.absolute()}, and their stems in its directory `stems`.")
    return 0


def _format_command(request: Request, options: Mapping[str, str]) -> str:
    """Return the command line for `request` and its `options`, with paths relative to the demo directory."""
    flags = [
        f"--{key} {path.name}" for key, path in request.get_paths().items() if key not in ("input", "output")
    ]
    flags += [f"--{key} {value}" for key, value in options.items()]
    return " ".join(["unchoir", request.method, request.input.name, *flags])
