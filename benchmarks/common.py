"""Shared by the benchmarks: test audio of any length, and the time and memory of a whole process."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from unchoir.engine.audio.resample import resample
from unchoir.engine.audio.source import Samples
from unchoir.engine.evaluation.examples import make_band_example, make_quartet_example
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE

UNCHOIR = (sys.executable, "-m", "unchoir.cli")

_LAUNCHER_PROGRAM = """
import os, subprocess, sys, time
start_time = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
with open(sys.argv[1], "w") as report:
    print(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""
"""A child's peak memory starts at its parent's, so a minimal Python process launches the command."""


class ProcessCost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """The peak resident memory of the largest single process."""
    stdout: str


def measure_command(
    command: Sequence[str | Path], check: bool = True, cwd: Path | None = None
) -> ProcessCost:
    """Run `command` in `cwd` to completion. With `check`, raise if it fails. Linux and macOS only."""
    with tempfile.NamedTemporaryFile("r") as report:
        launcher_command = [sys.executable, "-S", "-c", _LAUNCHER_PROGRAM, report.name, *map(str, command)]
        process = subprocess.run(launcher_command, capture_output=True, text=True, cwd=cwd)
        if check and process.returncode:
            raise RuntimeError(f"{command} failed: {process.stderr}")
        seconds, cpu_seconds, max_rss = map(float, report.read().split())
    return ProcessCost(
        seconds, cpu_seconds, max_rss / (1e6 if sys.platform == "darwin" else 1e3), process.stdout
    )


def make_band_loop(sample_rate: int) -> Samples:
    """Return a stereo loop of three panned sources at `sample_rate`."""
    stems = make_band_example().stems
    return resample(stems["guitar"] + stems["voice"] + stems["drums"], SAMPLE_RATE, sample_rate)


def make_quartet_loop(sample_rate: int) -> Samples:
    """Return a mono loop of four singers at `sample_rate`."""
    return resample(make_quartet_example().mixture, SAMPLE_RATE, sample_rate)


def write_looped_audio(
    path: Path, loop: Samples, sample_rate: int, duration_seconds: float, subtype: str = "PCM_24"
) -> Path:
    """Write `loop`, repeated for `duration_seconds`, to `path` in the encoding `subtype`."""
    frame_count = round(duration_seconds * sample_rate)
    with soundfile.SoundFile(path, "w", sample_rate, loop.shape[1], subtype) as file:
        for start in range(0, frame_count, len(loop)):
            file.write(np.ascontiguousarray(loop[: frame_count - start]))
    return path
