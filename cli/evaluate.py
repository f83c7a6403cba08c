"""`unchoir evaluate`: score the methods on directories of mixtures with reference stems."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from unchoir.cli.console import ProgressBar, print_error, print_table
from unchoir.cli.separate import add_options
from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.jobs.request import OPTIONS

_OPTION_KEYS = ("model", "mode", "window")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("directory", type=Path, metavar="DIR", help="a case, or a directory tree of cases")
    parser.add_argument("--sets", type=_split_names, default=[], metavar="A,B", help="only these sets")
    parser.add_argument(
        "--guides",
        type=_split_names,
        default=[],
        metavar="A,B",
        help="only these of none, activity, phonemes, words, lines, text, melody and score; + joins two",
    )
    add_options(parser, [OPTIONS[key] for key in _OPTION_KEYS])
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each score")


def main(args: argparse.Namespace) -> int:
    """Print the scores of the cases that `args` selects. Return 1 if a separation failed."""
    from unchoir.engine.evaluation.scoring import plan_trials
    from unchoir.engine.evaluation.summary import summarize_scores

    options = {key: getattr(args, key) for key in _OPTION_KEYS}
    trials = plan_trials(args.directory, args.sets, args.guides, options)
    scores = []
    with ProgressBar(f"{len(trials)} separations") as bar:
        for completed_count, run_trial in enumerate(trials, 1):
            try:
                scores.append(run_trial())
            except UsageError:
                raise
            except UnchoirError as error:
                bar.erase_bar()
                print_error(str(error))
            else:
                if args.json:
                    bar.erase_bar()
                    print(json.dumps(asdict(scores[-1])), flush=True)
            bar.show_progress(completed_count / len(trials))
    if not args.json:
        for header, rows in summarize_scores(scores):
            print_table(header, rows)
    return 0 if len(scores) == len(trials) else 1


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
