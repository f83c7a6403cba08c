"""Times start-up, reading and writing, and `unchoir run`.

python benchmarks/sessions.py [start] [files] [batch] [cores] [editing]
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from common import UNCHOIR, ProcessCost, make_band_loop, measure_command, write_looped_audio

from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.source import BLOCK_FRAMES
from unchoir.engine.audio.wav_header import WaveTags
from unchoir.engine.audio.writer import AudioLayout, open_writer
from unchoir.engine.jobs.session import Session

SAMPLE_RATE = 48000
_FFT_LOOP_PROGRAM = """
import numpy
spectra = numpy.ones((16, 2049), numpy.complex64)
for _ in range(20000):
    numpy.fft.irfft(spectra)
"""


def measure_startup(directory: Path) -> None:
    """Print the time of `--help` and of a short separation in `directory`."""
    clip = write_looped_audio(directory / "clip.wav", make_band_loop(SAMPLE_RATE), SAMPLE_RATE, 10)
    for name, arguments in {"--help": ["--help"], "a 10 s clip": ["dasss", clip, "-o", directory]}.items():
        print(f"{name}: {min(measure_command([*UNCHOIR, *arguments]).seconds for _ in range(3)):.2f} s")


def measure_file_io(directory: Path) -> None:
    """Print the time to write and read 4 minutes of stereo in `directory`, and that of a raw write."""
    block = make_band_loop(SAMPLE_RATE)[:BLOCK_FRAMES]
    block_count = 240 * SAMPLE_RATE // len(block)

    def write_raw(path: Path) -> None:
        with path.open("wb") as file:
            file.writelines([block.data] * block_count)

    def write_audio(path: Path) -> None:
        with closing(
            open_writer(path, path.stem, AudioLayout(SAMPLE_RATE, 2, block_count * len(block), WaveTags()))
        ) as writer:
            for _ in range(block_count):
                writer.write(block)

    def read_audio(path: Path) -> None:
        with open_audio(path) as source:
            for _ in source.read_blocks():
                pass

    print(f"plain write: {_time_call(write_raw, directory / 'plain'):.2f} s")
    for path in (
        directory / "wav.wav",
        directory / "wav24.wav",
        directory / "wav16.wav",
        directory / "flac.flac",
    ):
        print(
            f"{path.stem}: write {_time_call(write_audio, path):.2f} s, "
            f"read {_time_call(read_audio, path):.2f} s"
        )


def measure_batch(directory: Path) -> None:
    """Print the time and memory of large sessions in `directory`, each with one corrupt file."""
    for file_count in (50, 500):
        session_path = _write_session(directory / str(file_count), file_count - 1, duration_seconds=1)
        (session_path.parent / "inputs" / "25-corrupt.wav").write_bytes(os.urandom(4000))
        first_run, second_run = _run_session(session_path), _run_session(session_path)
        done_count, failed_count = first_run.stdout.count('"stems"'), first_run.stdout.count('"error"')
        directory_count = len(list(session_path.parent.glob("stems/*")))
        print(
            f"{file_count} files of 1 s: {done_count} done, {failed_count} failed, "
            f"{directory_count} directories, {first_run.seconds:.1f} s, "
            f"largest process {first_run.peak_mb:.0f} MB; run again in {second_run.seconds:.2f} s"
        )


def measure_core_scaling(directory: Path) -> None:
    """Print a session's speed-up on two cores, and that of two FFT loops as a bound. Linux only."""
    file_count, duration_seconds = 80, 20
    session_path, cpu_ids = (
        _write_session(directory, file_count, duration_seconds),
        sorted(os.sched_getaffinity(0)),
    )
    loop_command = f"{sys.executable} -c '{_FFT_LOOP_PROGRAM}'"
    batches, loops = [], []
    for core_count in (1, 2):
        os.sched_setaffinity(0, cpu_ids[:core_count])
        batches.append(_run_session(session_path))
        loops.append(measure_command(["sh", "-c", f"{loop_command} & {loop_command}; wait"]))
        shutil.rmtree(directory / "stems")
    os.sched_setaffinity(0, cpu_ids)
    for name, (one_core, two_cores) in {
        f"{file_count} files of {duration_seconds} s": batches,
        "two FFT loops": loops,
    }.items():
        print(
            f"{name}: one core {one_core.seconds:.1f} s, two {two_cores.seconds:.1f} s, "
            f"{one_core.seconds / two_cores.seconds:.2f}x "
            f"(CPU time {one_core.cpu_seconds:.1f} s and {two_cores.cpu_seconds:.1f} s)"
        )


def measure_editing(directory: Path) -> None:
    """Print the time to open, edit and save a session of 1,000 jobs in `directory`."""
    path = directory / "session.toml"
    path.write_text(
        "".join(
            f'# job {index}\n[[job]]\ninput = "{index}.wav"\nlyrics = "{index}.lrc"\n'
            for index in range(1000)
        )
    )
    session = Session.open(path)

    def edit_and_save(_: Path) -> None:
        session.jobs[500].apply_changes({"offset": time.time()})
        session.save()

    open_ms, save_ms = (
        1000 * min(_time_call(action, path) for _ in range(3)) for action in (Session.open, edit_and_save)
    )
    print(f"1,000 jobs: open {open_ms:.0f} ms, edit and save {save_ms:.0f} ms")


def _write_session(directory: Path, file_count: int, duration_seconds: float) -> Path:
    (directory / "inputs").mkdir(parents=True)
    first_path = write_looped_audio(
        directory / "inputs" / "0.wav", make_band_loop(SAMPLE_RATE), SAMPLE_RATE, duration_seconds
    )
    for index in range(1, file_count):
        first_path.with_stem(str(index)).hardlink_to(first_path)
    path = directory / "session.toml"
    path.write_text('[[job]]\ninput = "inputs"\nmethod = "dasss"\n')
    return path


def _run_session(session_path: Path) -> ProcessCost:
    return measure_command([*UNCHOIR, "run", session_path, "--json"], check=False)


def _time_call(action: Callable[[Path], object], path: Path) -> float:
    start_time = time.perf_counter()
    action(path)
    return time.perf_counter() - start_time


def main() -> None:
    """Run the parts that the command line requests."""
    parts = {
        "start": measure_startup,
        "files": measure_file_io,
        "batch": measure_batch,
        "cores": measure_core_scaling,
        "editing": measure_editing,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    for name in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as directory:
            parts[name](Path(directory))


if __name__ == "__main__":
    main()
