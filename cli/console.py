"""Console output: results go to stdout, messages and progress to stderr. rich is imported lazily."""

import json
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from unchoir.engine.jobs.events import Event, Notice, Result

if TYPE_CHECKING:
    from rich.live import Live

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LOG_INTERVAL_SECONDS = 10.0
_MIN_ESTIMATE_SECONDS = 0.5
_BAR_WIDTH = 24


def strip_control_characters(text: str) -> str:
    """Replace the line breaks and terminal escapes in `text`, which file names and lyrics may contain."""
    return _CONTROL_CHARACTER.sub(" ", text)


def print_error(message: str) -> None:
    """Print `message` to stderr as one line, after the program's name."""
    print(f"unchoir: {strip_control_characters(message)}", file=sys.stderr)


def format_duration(duration_seconds: float) -> str:
    """Return `duration_seconds` as M:SS or H:MM:SS."""
    minutes, seconds = divmod(round(duration_seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def format_path(path: Path) -> str:
    """Return `path` as one line, relative to the working directory if it is inside it."""
    directory = Path.cwd()
    return strip_control_characters(
        str(path.relative_to(directory) if path.is_relative_to(directory) else path)
    )


def format_notice(label: str, notice: Notice) -> str:
    """Return the console line for `notice` of the job called `label`."""
    return strip_control_characters(f"{label}: {'warning: ' if notice.warning else ''}{notice.text}")


def print_result(input_path: Path, result: Result, as_json: bool, summary: str) -> None:
    """Print the files of `result`, as one line of JSON or as a list under `input_path` and `summary`."""
    if as_json:
        stems = {name: str(path) for name, path in result.stems.items()}
        paths = {"input": str(input_path), "stems": stems, "files": list(map(str, result.files))}
        text = json.dumps(paths | {"notices": result.notices, "warnings": result.warnings})
    else:
        lines = [f"  {format_path(path)}" for path in [*result.stems.values(), *result.files]]
        text = "\n".join([f"{format_path(input_path)}: {summary}", *lines])
    print(text, flush=True)


def print_failure(input_path: Path, reason: str, as_json: bool) -> None:
    """Print `reason` with exactly one prefix that names `input_path`."""
    reason = f"{input_path}: {reason.removeprefix(f'{input_path}: ')}"
    print_error(reason)
    if as_json:
        print(json.dumps({"input": str(input_path), "error": reason}), flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print `rows`, if any, under `header`. The first column is left-aligned, the others right-aligned."""
    from rich.console import Console
    from rich.table import Table

    if not rows:
        return
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(strip_control_characters(title), justify="right" if index else "left")
    for row in rows:
        table.add_row(*map(strip_control_characters, row))
    # The width prevents truncation, and the flags keep users' text literal.
    console = Console(width=10_000, markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        console.print(table)
    print(*map(str.rstrip, capture.get().splitlines()), "", sep="\n")


class ProgressBar:
    """An event callback and context manager that shows progress: a bar on a terminal, else periodic lines."""

    def __init__(self, label: str) -> None:
        self.label = label
        self._display = _create_live_display()
        self._last_log_time = time.monotonic()
        self._first_report: tuple[float, float] | None = None

    def __enter__(self) -> Self:
        self._draw_bar(0.0, "")
        return self

    def __exit__(self, *_: object) -> None:
        self.erase_bar()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.print_message(format_notice(self.label, event))
        else:
            self.show_progress(event.fraction)

    def print_message(self, message: str) -> None:
        """Print `message` to stderr in place of the bar."""
        self.erase_bar()
        print(strip_control_characters(message), file=sys.stderr)

    def show_progress(self, fraction: float) -> None:
        """Show `fraction` and the remaining time, measured from the first call to exclude model loading."""
        now = time.monotonic()
        start_time, start_fraction = self._first_report = self._first_report or (now, fraction)
        estimate = ""
        if fraction > start_fraction and now - start_time > _MIN_ESTIMATE_SECONDS:
            remaining_seconds = (now - start_time) * (1 - fraction) / (fraction - start_fraction)
            estimate = f", {format_duration(remaining_seconds)} left"
        self._draw_bar(fraction, estimate)
        if not self._display and now - self._last_log_time >= _LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            self.print_message(f"{self.label}: {fraction:.0%}{estimate}")

    def erase_bar(self) -> None:
        """Erase the bar until the next update."""
        if self._display:
            self._display.stop()

    def _draw_bar(self, fraction: float, estimate: str) -> None:
        if self._display:
            from rich.text import Text

            bar = ("█" * round(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, "░")
            line = Text(
                f"{bar} {fraction:4.0%}{estimate}  {strip_control_characters(self.label)}", no_wrap=True
            )
            line.truncate(self._display.console.width - 1, overflow="crop")
            self._display.update(line)
            self._display.start()
            self._display.refresh()


def _create_live_display() -> Live | None:
    """Return a transient display on stderr, or None if that is not an interactive terminal."""
    if not sys.stderr.isatty():
        return None
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    display = Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    return display if console.is_interactive else None
