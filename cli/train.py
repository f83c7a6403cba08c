"""`unchoir train`."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from unchoir.cli.console import format_path, strip_control_characters
from unchoir.engine.errors import UsageError
from unchoir.models.management import require_train_extra

_PRESETS = ("compact", "paper", "paper-activity", "paper-audio")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`. Each destination is a field of `TrainingOptions`."""
    add_flag = parser.add_argument
    add_directory = partial(add_flag, type=Path, metavar="DIR")
    add_count = partial(add_flag, type=_make_positive_parser(int), metavar="N")
    add_names = partial(add_flag, nargs="+", default=[])
    add_directory(
        "-o",
        "--output",
        dest="output_directory",
        default=Path("runs/lead"),
        help="the run's directory; an existing run is resumed",
    )
    for name, description in {
        "voices": "solo voices, one subdirectory per singer",
        "multitracks": "songs, one subdirectory each, with one file per part",
        "rooms": "impulse responses for the voices",
        "accompaniment": "instrumental recordings to mix with the voices",
        "instruments": "sampled instruments to accompany the voices",
    }.items():
        add_directory(f"--{name}", dest=f"{name}_directory", help=description)
    add_names("--hold-out", dest="held_out_names", metavar="NAME", help="singers or songs for validation")
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--preset", choices=_PRESETS, default="compact", help="a new network to train")
    origin.add_argument("--from", dest="model", metavar="MODEL", help="fine-tune a model, such as lead")
    add_names("--freeze", dest="frozen_modules", metavar="PART", help="parts of the network not to update")
    add_count("--steps", dest="step_count", help="the step at which the run ends")
    add_count("--batch", dest="batch_size", help="examples per step")
    add_flag(
        "--rate-scale",
        dest="learning_rate_scale",
        type=_make_positive_parser(float),
        default=1.0,
        metavar="X",
        help="multiplies the learning rate",
    )
    add_count("--validate-every", dest="validation_interval", default=2000, help="steps between validations")
    add_count("--seed", default=1, help="determines the initial weights and all examples")
    add_flag("--device", choices=("cpu", "cuda"), help="default: CUDA if available")
    add_count("--threads", dest="thread_count", help="cores to use (default: all)")
    add_count(
        "--workers",
        dest="worker_count",
        help="processes that generate examples (default with CUDA: all cores but one)",
    )
    add_count(
        "--reuse",
        dest="reuse_count",
        default=1,
        help="train on each example about N times, if a GPU waits for the workers",
    )
    add_flag(
        "--compile",
        dest="should_compile",
        action="store_true",
        help="use torch.compile: a slow start, then faster steps",
    )


def main(args: argparse.Namespace) -> int:
    """Train with the parsed `args`, print the progress, and return the exit status."""
    if not (args.voices_directory or args.multitracks_directory):
        raise UsageError("train needs --voices or --multitracks")
    with require_train_extra("training"):
        from unchoir.models.training.run import TrainingOptions, run_training

    options = TrainingOptions(**{name: getattr(args, name) for name in TrainingOptions.__dataclass_fields__})
    model_path = run_training(options, lambda line: print(strip_control_characters(line), flush=True))
    print(f"wrote {format_path(model_path.absolute())}; give it to `unchoir lead --model`")
    return 0


def _make_positive_parser(number_type: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:  # argparse shows this name in its error message
        if not 0 < (value := number_type(text)) < float("inf"):
            raise ValueError(text)
        return value

    return positive_number
