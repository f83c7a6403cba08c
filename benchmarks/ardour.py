"""Measures the time that Ardour's export and import add to the engine's, for one long stereo region.

python benchmarks/ardour.py [--minutes 4] [--rate 48000] [--method dasss|lead|stems] [--model NAME] [--runs 3]
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

import soundfile
from common import make_band_loop, write_looped_audio

from unchoir.engine.inference.registry import find_model, get_new_model_path
from unchoir.engine.jobs.status import Job, State
from unchoir.engine.osc.client import connect

sys.path.append(str(Path(__file__).parents[1] / "tests" / "daw_bridge"))
from ardour_harness import ArdourHarness  # type: ignore[import-not-found]

JOB_TIMEOUT_SECONDS = 24 * 3600
MODEL_NAME = "measured"


@contextmanager
def open_ardour(
    audio_path: Path, model: str | None = None, on_change: Callable[[Job], None] = lambda job: None
) -> Iterator[ArdourHarness]:
    """Run Ardour and a new engine, with `audio_path` selected on the track "Song" at the session's start.

    `model`, an installed model's name or an ONNX file, is offered as `MODEL_NAME`. `on_change` gets each job.
    """
    model_path = find_model(model).absolute() if model else None
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(patch.dict(os.environ, UNCHOIR_HOME=str(directory / "home"), UNCHOIR_PORT="0"))
        if model_path:
            link = get_new_model_path(MODEL_NAME)
            link.parent.mkdir(parents=True)
            link.symlink_to(model_path)
        engine = connect(on_change=on_change)
        stack.callback(engine.quit)
        engine.subscribe()
        ardour = stack.enter_context(ArdourHarness(directory, soundfile.info(audio_path).samplerate))
        ardour.run_lua('T.import_track(audio, "Song", 0)', audio=audio_path.absolute())
        ardour.wait_for_regions()
        ardour.run_lua('T.select_regions("Song")')
        yield ardour


def run_separation(ardour: ArdourHarness, method: str, **choices: object) -> None:
    """Separate the selection in `ardour` with `method` and the dialog's other `choices`."""
    ardour.start_action(method=f"stems:{MODEL_NAME}" if method == "stems" else method, **choices)
    ardour.wait_for_action(JOB_TIMEOUT_SECONDS)


def check_stems_imported(ardour: ArdourHarness) -> None:
    """Raise unless a separation has muted the original region in `ardour`."""
    if not ardour.run_lua('return T.get_regions("Song")[1]:muted()'):
        raise RuntimeError("no stems were imported")


def main() -> None:
    """Time the runs that the command line requests, and print a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--rate", type=int, default=48000)
    parser.add_argument("--method", choices=("dasss", "lead", "stems"), default="dasss")
    parser.add_argument("--model", help="for stems")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()

    event_times: dict[State | None, float] = {}

    def record_time(job: Job) -> None:
        event_times.setdefault(job.state if job.finished else None, time.monotonic())

    rows = []
    with tempfile.TemporaryDirectory() as directory:
        song_path = write_looped_audio(
            Path(directory) / "song.wav", make_band_loop(args.rate), args.rate, 60 * args.minutes
        )
        with open_ardour(song_path, args.model, record_time) as ardour:
            for _ in range(args.runs):
                event_times.clear()
                start_time = time.monotonic()
                run_separation(ardour, args.method)
                export_seconds = event_times[None] - start_time
                engine_seconds = event_times[State.DONE] - event_times[None]
                import_seconds = time.monotonic() - event_times[State.DONE]
                rows.append((export_seconds, engine_seconds, import_seconds, export_seconds + import_seconds))
                check_stems_imported(ardour)
                ardour.run_lua("Editor:undo(1)")
                ardour.run_lua('T.select_regions("Song")')
    print("seconds  export  engine  import   added")
    for label, row in [*enumerate(rows, 1), ("median", map(median, zip(*rows, strict=True)))]:
        print(f"{label:>7}" + "".join(f"{seconds:8.2f}" for seconds in row))


if __name__ == "__main__":
    main()
