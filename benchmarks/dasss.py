"""Times `unchoir dasss` against nussl's DUET and an FFT-only bound: `python benchmarks/dasss.py [PART...]`.

The parts are speed, peer, memory and preview. The audio is three panned sources at 48 kHz.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import numpy as np
import scipy.fft
from common import UNCHOIR, ProcessCost, make_band_loop, measure_command, write_looped_audio

from unchoir.engine.execution.runner import run_request
from unchoir.engine.jobs.request import Request

SAMPLE_RATE, DURATION_SECONDS = 48_000, 240
MODES = ("classic", "auto", "room")


def get_song_path(directory: Path, duration_seconds: float = DURATION_SECONDS) -> Path:
    """Return the path of a test song of `duration_seconds` in `directory`, writing it if necessary."""
    path = directory / f"{duration_seconds}.wav"
    return (
        path
        if path.exists()
        else write_looped_audio(path, make_band_loop(SAMPLE_RATE), SAMPLE_RATE, duration_seconds)
    )


def measure_median(command: Sequence[str | Path], directory: Path, run_count: int = 1) -> ProcessCost:
    """Return the median of `run_count` runs of `command`, which is given an output path in `directory`."""
    costs = []
    for _ in range(run_count):
        costs.append(measure_command([*command, directory / "stems"]))
        shutil.rmtree(directory / "stems")
    return sorted(costs)[run_count // 2]


def measure_dasss(path: Path, mode: str, run_count: int = 1) -> ProcessCost:
    """Return the median cost of `run_count` separations of `path` in `mode`."""
    return measure_median(
        [*UNCHOIR, "dasss", path, "--sources", "3", "--mode", mode, "-o"], path.parent, run_count
    )


def measure_fft_bound(sample_count: int = DURATION_SECONDS * SAMPLE_RATE) -> float:
    """Return one core's seconds for 2 FFTs and 6 inverse FFTs per frame of `sample_count` samples.

    The FFT size is 4096 and the hop length 1024.
    """
    frames = np.random.default_rng(0).standard_normal((16, 4096), np.float32)
    spectra = scipy.fft.rfft(frames)
    start_time = time.perf_counter()
    for _ in range(sample_count // 1024 // len(frames)):
        for _ in range(2):
            scipy.fft.rfft(frames)
        for _ in range(6):
            scipy.fft.irfft(spectra)
    return time.perf_counter() - start_time


def print_result(name: str, elapsed_seconds: float, details: str = "") -> None:
    """Print one row of results: `name`, `elapsed_seconds`, the real-time factor and `details`."""
    print(
        f"{name:14}{elapsed_seconds:6.2f} s {DURATION_SECONDS / elapsed_seconds:5.0f}x real time  {details}",
        flush=True,
    )


def measure_speed(directory: Path) -> None:
    """Print the time of each mode, with temporary files in `directory`."""
    for mode in MODES:
        measure_dasss(get_song_path(directory, 10), mode)  # compiles the kernels, unless they are cached
    print(f"{'10 s clip':14}{measure_dasss(get_song_path(directory, 10), 'auto', 3).seconds:6.2f} s")
    bound_seconds = median(measure_fft_bound() for _ in range(3))
    print_result("FFT bound", bound_seconds)
    for mode in MODES:
        cost = measure_dasss(get_song_path(directory), mode, 3)
        print_result(
            mode, cost.seconds, f"{cost.seconds / bound_seconds:.1f}x the bound  {cost.peak_mb:.0f} MB"
        )


def measure_peer(directory: Path) -> None:
    """Print the time and memory of nussl's DUET, with temporary files in `directory`."""
    cost = measure_median(
        [sys.executable, Path(__file__).with_name("duet.py"), get_song_path(directory), "3"], directory
    )
    print_result("nussl DUET", cost.seconds, f"{cost.peak_mb:.0f} MB")


def measure_memory(directory: Path) -> None:
    """Print each mode's peak memory on two input lengths, with temporary files in `directory`."""
    for mode in MODES:
        short_mb, long_mb = (
            measure_dasss(get_song_path(directory, duration_seconds), mode).peak_mb
            for duration_seconds in (DURATION_SECONDS, 10 * DURATION_SECONDS)
        )
        print(f"{mode:14}{short_mb:.0f} MB for 4 min, {long_mb:.0f} MB for 40 min", flush=True)


def measure_preview(directory: Path) -> None:
    """Print the time of repeated in-process 10 s previews in `directory`, each with a source moved."""
    for mode in MODES:
        durations = []
        for step in range(8):
            sources = [f"pan={step - 70}", "pan=15", "pan=60,delay=0.1"]  # a delay is room mode's worst case
            options = {
                "mode": mode,
                "source": sources,
                "start": 60,
                "duration": 10,
                "output": directory / "previews",
            }
            request = Request.from_options("dasss", get_song_path(directory), options)
            start_time = time.perf_counter()
            run_request(request)
            durations.append(time.perf_counter() - start_time)
        median_ms, max_ms = 1000 * median(durations[1:]), 1000 * max(durations[1:])
        print(f"{mode:14}{median_ms:.0f} ms per preview, at most {max_ms:.0f}")


PARTS: dict[str, Callable[[Path], None]] = {
    "speed": measure_speed,
    "peer": measure_peer,
    "memory": measure_memory,
    "preview": measure_preview,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(PARTS))
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in parser.parse_args().parts:
            PARTS[name](Path(temporary_directory))
