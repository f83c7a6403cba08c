"""Times each job through each interface, against its lower bound (floor) and its peer. Linux only.

python benchmarks/product.py [--jobs A,B] [--interfaces A,B] [--seconds 5,240,2400] [--rates 44100] [--cpu]

The input is 24-bit stereo, and each figure is one run, in seconds. A cell is empty if it does not apply.
In Ardour, `correction` is the action that replaces a range of finished stems. Elsewhere it is a whole job.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import tomlkit
from ardour import JOB_TIMEOUT_SECONDS, check_stems_imported, open_ardour, run_separation
from common import UNCHOIR, make_band_loop, write_looped_audio
from dasss import measure_fft_bound
from terminal import open_terminal, stop_engine

from unchoir.engine import separate
from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.resample import resample
from unchoir.engine.audio.source import Samples
from unchoir.engine.audio.wav_header import WaveTags
from unchoir.engine.audio.writer import AudioLayout, open_writer
from unchoir.engine.evaluation.examples import make_choir_example
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import State
from unchoir.engine.osc.client import Client, connect

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
TINY_MODEL_PATH = Path("tiny.onnx")
WARM_UP_SECONDS, MAX_DUET_SECONDS, MAX_PYTORCH_SECONDS = 4, 240, 5
CORRECTION_SECONDS = 1, 4
LOOP_SECONDS, LOOP_LINES = 8.5, {0.18: "lumina mea luna ma", 4.18: "ne anima laleno"}
"""The length of the choir's loop, and the lead's lines by their start."""
CHOIR_GAINS = {"soprano": (0.5, 0.3), "alto": (0.8, 0.7), "tenor": (0.4, 0.5), "bass": (0.3, 0.5)}

JOBS: dict[str, dict[str, str | bool]] = {
    "dasss": {},
    "stems": {"model": str(TINY_MODEL_PATH)},
    "lead": {},
    "parts": {"part": "all"},
    "karaoke": {"karaoke": True, "language": "la"},
    "correction": {"follow": "{},{},lower".format(*CORRECTION_SECONDS)},
    "mp3": {"format": "mp3"},
    "m4a": {},
    "pack": {"part": "all", "practice-mix": "louder", "format": "mp3"},
}
"""The options of each job. All but the first two use `lead`."""

type TimedCall = Iterator[Callable[[], object] | None]
"""An interface sets up, yields the call to time or None if the job does not apply, and cleans up."""


class Job(NamedTuple):
    name: str
    duration_seconds: int
    sample_rate: int

    @property
    def method(self) -> str:
        return self.name if self.name in ("dasss", "stems") else "lead"

    @property
    def audio_path(self) -> Path:
        suffix = ".m4a" if self.name == "m4a" else ".wav"
        return Path(f"{self.name}-{self.duration_seconds}{suffix}").absolute()

    @property
    def lines(self) -> dict[float, str]:
        """The lyrics by their start in seconds. Only karaoke has any."""
        offsets = np.arange(0, self.duration_seconds, LOOP_SECONDS).tolist() if self.name == "karaoke" else []
        lines = {offset + start: text for offset in offsets for start, text in LOOP_LINES.items()}
        return {start: text for start, text in lines.items() if start < self.duration_seconds}

    @property
    def options(self) -> dict[str, str | bool]:
        return JOBS[self.name] | ({"lyrics": str(self.audio_path.with_suffix(".lrc"))} if self.lines else {})

    @property
    def warm_up_job(self) -> Job:
        return self._replace(duration_seconds=WARM_UP_SECONDS)

    def write_inputs(self) -> None:
        """Write the audio, and any lyrics, of this job."""
        loop = (make_choir_loop if self.method == "lead" else make_band_loop)(self.sample_rate)
        wav_path = self.audio_path.with_suffix(".wav")
        write_looped_audio(wav_path, loop, self.sample_rate, self.duration_seconds)
        if self.name == "m4a":
            run_command("ffmpeg", "-y", "-i", wav_path, "-aac_coder", "fast", self.audio_path)
        if self.lines:
            lines = [f"[{start // 60:.0f}:{start % 60:05.2f}]{text}\n" for start, text in self.lines.items()]
            wav_path.with_suffix(".lrc").write_text("".join(lines))

    def write_session(self) -> Path:
        """Write a session file with this job, and return its path."""
        path = Path("session.toml")
        path.write_text(
            tomlkit.dumps({"job": [{"input": str(self.audio_path), "method": self.method, **self.options}]})
        )
        return path

    def submit_and_wait(self, engine: Client) -> None:
        """Run this job through `engine`."""
        request = Request.from_options(self.method, self.audio_path, self.options).resolve_paths(Path.cwd())
        assert engine.separate(request).wait().state is State.DONE


def run_command(*command: str | Path) -> None:
    """Run `command`, and raise if it fails."""
    process = subprocess.run(command, capture_output=True, text=True)
    assert not process.returncode, process.stderr


def prepare_cli(job: Job) -> TimedCall:
    """Yield `job` as a command."""
    flags = [f"--{key}" if value is True else f"--{key}={value}" for key, value in job.options.items()]
    yield lambda: run_command(*UNCHOIR, job.method, job.audio_path, *flags)


def prepare_session(job: Job) -> TimedCall:
    """Yield `job` through `unchoir run`."""
    path = job.write_session()
    yield lambda: run_command(*UNCHOIR, "run", path)


def prepare_python(job: Job) -> TimedCall:
    """Yield `job` through the warmed-up Python API."""
    separate(job.warm_up_job.audio_path, job.method, **job.warm_up_job.options)
    yield lambda: separate(job.audio_path, job.method, **job.options)


def prepare_osc(job: Job) -> TimedCall:
    """Yield `job` through a warmed-up OSC engine."""
    stop_engine()  # otherwise the terminal UI would show its finished jobs on this file as done
    with connect() as engine:
        job.warm_up_job.submit_and_wait(engine)
        yield lambda: job.submit_and_wait(engine)


def prepare_tui(job: Job) -> TimedCall:
    """Yield the key press that runs `job` in a warmed-up engine, until its row shows as done."""
    with contextmanager(prepare_osc)(job), open_terminal(job.write_session()) as screen:
        screen.wait_for_pattern("● engine")
        screen.drain_output(0.5)
        yield lambda: screen.press_keys("r", f"[✓▲] {job.audio_path.name}", delay_seconds=0)


def prepare_ardour(job: Job) -> TimedCall:
    """Yield the action for `job` in Ardour, including its export and import."""
    if job.name == "m4a" or "format" in job.options:
        yield None
        return
    choices = {key: value for key, value in JOBS[job.name].items() if key not in ("model", "follow")}
    with open_ardour(job.audio_path, str(TINY_MODEL_PATH) if job.method == "stems" else None) as ardour:
        for start, text in job.lines.items():
            ardour.run_lua("T.add_marker(sample, text)", sample=round(start * job.sample_rate), text=text)
        ardour.run_lua('T.select_regions("Song")')
        if job.name == "correction":
            run_separation(ardour, job.method)
            start, stop = (seconds * job.sample_rate for seconds in CORRECTION_SECONDS)
            ardour.run_lua('T.select_range(start, stop, "Song lead")', start=start, stop=stop)

            def correct_range() -> None:
                ardour.start_action("correct", voice="lower")
                assert not (message := ardour.wait_for_action(JOB_TIMEOUT_SECONDS)), message

            yield correct_range
        else:
            yield lambda: run_separation(ardour, job.method, **choices)
        check_stems_imported(ardour)


def prepare_lower_bound(job: Job) -> TimedCall:
    """Yield reading the input of `job` and writing as many files in its format, plus the FFTs for dasss."""
    file_count = {"parts": 4, "karaoke": 3, "pack": 8}.get(job.name, 2)
    format_name = str(job.options.get("format", "wav"))

    def copy_audio() -> None:
        with open_audio(job.audio_path) as source, ExitStack() as stack:
            layout = AudioLayout(source.sample_rate, source.channel_count, source.frame_count, WaveTags())
            writers = [
                stack.enter_context(closing(open_writer(Path("stems", str(index)), format_name, layout)))
                for index in range(file_count)
            ]
            for block in source.read_blocks():
                for writer in writers:
                    writer.write(block)
        if job.method == "dasss":
            measure_fft_bound(source.frame_count)

    Path("stems").mkdir()
    yield copy_audio


def prepare_peer(job: Job) -> TimedCall:
    """Yield nussl's DUET or the published backbone, unless `job` is too long for them."""
    if job.name == "dasss" and job.duration_seconds <= MAX_DUET_SECONDS:
        yield lambda: run_command(
            sys.executable, BENCHMARK_DIRECTORY / "duet.py", job.audio_path, "3", "stems"
        )
    elif job.name == "lead" and job.duration_seconds <= MAX_PYTORCH_SECONDS:
        script_path = BENCHMARK_DIRECTORY / "lead.py"
        yield lambda: run_command(sys.executable, script_path, "run_peer", job.audio_path, "peer.wav")
    else:
        yield None


INTERFACES = {
    "cli": prepare_cli,
    "session": prepare_session,
    "python": prepare_python,
    "osc": prepare_osc,
    "tui": prepare_tui,
    "ardour": prepare_ardour,
    "floor": prepare_lower_bound,
    "peer": prepare_peer,
}


def make_choir_loop(sample_rate: int) -> Samples:
    """Return a stereo loop of four singers at `sample_rate`. The alto has the lyrics, and is the loudest."""
    stems = make_choir_example().stems
    mixture = np.sum([stems[name] * np.float32(gains) for name, gains in CHOIR_GAINS.items()], axis=0)
    return resample(mixture, SAMPLE_RATE, sample_rate)


def make_tiny_model() -> None:
    """Write a model with a public checkpoint's STFT and chunk, whose inference time is negligible."""
    from unchoir.models.export.bandsplit import save_network
    from unchoir.models.network.bands import make_disjoint_bands
    from unchoir.models.network.bandsplit import BandSplitNetwork
    from unchoir.models.network.config import BandSplitConfig, TrunkConfig

    trunk, bands = TrunkConfig(dim=16, depth=1, heads=1, dim_head=16), make_disjoint_bands([64, 192, 769])
    config = BandSplitConfig(
        trunk, stems=("vocals",), remainder="rest", rate=44_100, channels=2, bands=bands, head_expansion=1
    )
    save_network(BandSplitNetwork(config), TINY_MODEL_PATH)


def read_cpu_clock() -> float:
    """Return the CPU seconds of this process and its descendants, except those that have detached."""
    seconds = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


def measure_job(job: Job, interface: str, read_clock: Callable[[], float]) -> str:
    """Return the table cell for `job` through `interface`, timed by `read_clock`."""
    shutil.rmtree("stems", ignore_errors=True)
    with contextmanager(INTERFACES[interface])(job) as run:
        if run is None:
            return ""
        start_time = read_clock()
        run()
        return f"{read_clock() - start_time:.2f}"


def main() -> None:
    """Print a Markdown table of the combinations that the command line requests."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    defaults = {"jobs": ",".join(JOBS), "interfaces": ",".join(INTERFACES)}
    for name, default in {**defaults, "seconds": "5,240,2400", "rates": "44100"}.items():
        parser.add_argument(f"--{name}", type=lambda text: text.split(","), default=default, help=default)
    parser.add_argument("--cpu", action="store_true", help="measure CPU time instead of wall-clock time")
    args = parser.parse_args()
    read_clock = read_cpu_clock if args.cpu else time.perf_counter
    print("| job | seconds | kHz |", " | ".join(args.interfaces), "|")
    print("|---" * (3 + len(args.interfaces)) + "|")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ.update(UNCHOIR_HOME=directory, UNCHOIR_PORT="0", TERM="xterm-256color")
        if "stems" in args.jobs:
            make_tiny_model()
        try:
            for seconds, rate, name in product(map(int, args.seconds), map(int, args.rates), args.jobs):
                job = Job(name, seconds, rate)
                job.warm_up_job.write_inputs()
                job.write_inputs()
                print(f"| {name} | {seconds} | {rate / 1000:g} |", end="", flush=True)
                for interface in args.interfaces:
                    print(f" {measure_job(job, interface, read_clock)} |", end="", flush=True)
                print()
                job.audio_path.unlink()
        finally:
            stop_engine()


if __name__ == "__main__":
    main()
