"""The terminal UI's latency: `python benchmarks/tui.py [start] [keys] [previews] [lead]`.

It runs the real command in a pseudo-terminal of 160x50, and measures from writing a key to reading
the updated text. Linux and macOS only.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from common import UNCHOIR, make_band_loop, make_quartet_loop, write_looped_audio
from terminal import open_terminal, stop_engine

ROW_COUNT, SAMPLE_RATE, REPEAT_COUNT = 1000, 48_000, 20
DOWN, RIGHT, SHIFT_DOWN, SHIFT_RIGHT, SHIFT_LEFT = "\x1b[B", "\x1b[C", "\x1b[1;2B", "\x1b[1;2C", "\x1b[1;2D"
PAGE_DOWN = "\x1b[6~"
PREVIEW_UPDATED_PATTERN = "updating….*╰─{158}╯"
"""The preview panel shows `updating`, and then a plain border."""


@contextmanager
def start_engine() -> Iterator[None]:
    """Run an engine as a child process, so that it inherits the benchmark's priority."""
    stop_engine()
    with subprocess.Popen(
        [*UNCHOIR, "serve", "--port", "0"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as server:
        try:
            assert server.stdout and server.stdout.readline()
            yield
        finally:
            server.terminate()


def print_times(label: str, seconds: Sequence[float]) -> None:
    """Print `label` with the median and the maximum of `seconds`, in milliseconds."""
    print(f"{label:<52}{1000 * statistics.median(seconds):>8.0f}{1000 * max(seconds):>8.0f}", flush=True)


def write_large_session() -> Path:
    """Write a session whose rows are 4-minute recordings, so that the engine stays busy."""
    if not (session := Path("large.toml")).exists():
        recording = write_looped_audio(Path("quartet.wav"), make_quartet_loop(SAMPLE_RATE), SAMPLE_RATE, 240)
        Path("takes").mkdir()
        for number in range(ROW_COUNT):
            os.link(recording, f"takes/take {number}.wav")
    session.write_text(
        "".join(f'[[job]]\ninput = "takes/take {number}.wav"\n' for number in range(ROW_COUNT))
    )
    return session


def measure_start() -> None:
    """Measure the time until the first screen."""
    for label, arguments, pattern in (
        ("empty", [], "pulls a recording apart"),
        ("1,000 rows", [write_large_session()], "take 30"),
    ):
        times = []
        for _ in range(5):
            with open_terminal(*arguments) as screen:
                times.append(screen.wait_for_pattern(pattern))
                if not times[1:]:
                    screen.wait_for_pattern("● engine")  # only the first run starts an engine
        print_times(f"first screen, {label}", times)


def measure_keys() -> None:
    """Measure key latency in a large session with running jobs."""
    with start_engine(), open_terminal(write_large_session()) as screen:
        screen.wait_for_pattern("● engine")
        print_times("run all, until they show as queued", [screen.press_keys("r", "queued")])
        screen.wait_for_pattern("left")
        print("with 1,000 rows and jobs running:")
        steps = range(1, 3 * REPEAT_COUNT)
        print_times("  next row", [screen.press_keys(DOWN, f"takes/take {step}.wav") for step in steps])
        print_times(
            "  mark a row", [screen.press_keys(" ", f"{step} marked") for step in steps[:REPEAT_COUNT]]
        )
        print_times("  move 20 rows down", [screen.press_keys(SHIFT_DOWN, "▌") for _ in range(REPEAT_COUNT)])
        page_changes = [("2", "This page is for dasss"), ("1", "settings")] * (REPEAT_COUNT // 2)
        print_times("  another page", [screen.press_keys(*page_change) for page_change in page_changes])
        for label, key, pattern in (
            ("the method list", "m", "esc cancel"),
            ("the options form", "o", "duration"),
        ):
            times = []
            for _ in range(5):
                times.append(screen.press_keys(key, pattern))
                screen.press_keys("\x1b", "take")
            print_times(f"  open {label}", times)
        screen.press_keys("C", "cancelled")


def measure_previews() -> None:
    """Measure the latency of `dasss` previews."""
    song = write_looped_audio(Path("band.wav"), make_band_loop(SAMPLE_RATE), SAMPLE_RATE, 240)
    with start_engine(), open_terminal(song) as screen:
        screen.wait_for_pattern("● engine")
        screen.press_keys("2", "This page is for dasss")
        print_times("first preview of a 4 minute song", [screen.press_keys("u", "Preview 0:")])
        moves = [SHIFT_RIGHT, SHIFT_LEFT] * (REPEAT_COUNT // 2)
        print_times("a moved source: its mark", [screen.press_keys(move, r"\+") for move in moves])
        screen.drain_output(1)
        for mode in ("pairs", "classic"):
            print_times(
                f"a moved source: its preview, {mode}",
                [screen.press_keys(move, PREVIEW_UPDATED_PATTERN) for move in moves],
            )
            screen.press_keys("3", "Errors of")
            print_times(
                f"a moved threshold: its preview, {mode}",
                [screen.press_keys(RIGHT, PREVIEW_UPDATED_PATTERN) for _ in moves],
            )
            screen.press_keys("m", PREVIEW_UPDATED_PATTERN)
            screen.press_keys("2", "100L")
        page_changes = [("5", "mix"), ("3", "Errors of"), ("2", "100L")] * 5
        print_times(
            "another page, with a preview on it",
            [screen.press_keys(*page_change) for page_change in page_changes],
        )


def measure_lead() -> None:
    """Measure the latency of `lead` previews."""
    recording = write_looped_audio(Path("take.wav"), loop := make_quartet_loop(SAMPLE_RATE), SAMPLE_RATE, 240)
    starts = (round(repeat * len(loop) / SAMPLE_RATE) for repeat in range(240 * SAMPLE_RATE // len(loop)))
    words = "lumina mea luna mane anima laleno"
    recording.with_suffix(".lrc").write_text(
        "".join(f"[{start // 60}:{start % 60:02}.00]{words}\n" for start in starts)
    )
    with start_engine(), open_terminal(recording) as screen:
        screen.wait_for_pattern("● engine")
        print_times(
            "first preview of a 4 minute take with timed lines", [screen.press_keys("4", "Preview 0:")]
        )
        print_times(
            "its next ten seconds", [screen.press_keys(PAGE_DOWN, PREVIEW_UPDATED_PATTERN) for _ in range(3)]
        )
        print_times("a fixed word: its preview", [screen.press_keys(SHIFT_RIGHT, PREVIEW_UPDATED_PATTERN)])


def main() -> None:
    parts = {"start": measure_start, "keys": measure_keys, "previews": measure_previews, "lead": measure_lead}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    selected_names = parser.parse_args().parts or parts
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ.update(UNCHOIR_HOME=directory, UNCHOIR_PORT="0", TMPDIR=directory)
        os.environ.update(TERM="xterm-256color", COLORTERM="truecolor")
        print(f"{'milliseconds':<52}{'median':>8}{'worst':>8}")
        try:
            for name in selected_names:
                parts[name]()
        finally:
            stop_engine()


if __name__ == "__main__":
    main()
