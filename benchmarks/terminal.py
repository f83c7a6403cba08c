"""`unchoir tui` in a pseudo-terminal of 160x50, timed by the text that it draws. Linux and macOS only."""

import codecs
import os
import pty
import re
import select
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import UNCHOIR

from unchoir.engine.osc.client import find_engine

_ESCAPE_CODE = re.compile(r"\x1b\[[0-9;?<>=$]*[A-Za-z]")


class Terminal:
    def __init__(self, *arguments: str | Path) -> None:
        self._master_fd, slave_fd = pty.openpty()
        termios.tcsetwinsize(slave_fd, (50, 160))
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._start_time = time.perf_counter()
        self._process = subprocess.Popen(
            [*UNCHOIR, "tui", *arguments], stdin=slave_fd, stdout=slave_fd, stderr=slave_fd
        )
        os.close(slave_fd)

    def wait_for_pattern(self, pattern: str) -> float:
        """Wait until `pattern` is drawn, and return the seconds since the start or the last key."""
        output = ""
        while not re.search(pattern, _ESCAPE_CODE.sub("", output), re.DOTALL):
            if not (chunk := self._read_output(60)):
                raise TimeoutError(f"{pattern!r} was not drawn within 60 seconds")
            output += chunk + "".join(iter(lambda: self._read_output(0), ""))
            arrival_time = time.perf_counter()
        return arrival_time - self._start_time

    def press_keys(self, keys: str, pattern: str, delay_seconds: float = 0.15) -> float:
        """Write `keys` after `delay_seconds`, and return the seconds from then until `pattern` is drawn."""
        self.drain_output(delay_seconds)
        self._start_time = time.perf_counter()
        os.write(self._master_fd, keys.encode())
        return self.wait_for_pattern(pattern)

    def drain_output(self, seconds: float) -> None:
        """Read and discard output for `seconds`."""
        deadline = time.perf_counter() + seconds
        while (remaining_seconds := deadline - time.perf_counter()) > 0:
            self._read_output(remaining_seconds)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._master_fd)

    def _read_output(self, timeout: float) -> str:
        ready = select.select([self._master_fd], [], [], timeout)[0]
        return self._decoder.decode(os.read(self._master_fd, 1 << 16)) if ready else ""


@contextmanager
def open_terminal(*arguments: str | Path) -> Iterator[Terminal]:
    """Run `unchoir tui` with `arguments`, and kill it on exit."""
    screen = Terminal(*arguments)
    try:
        yield screen
    finally:
        screen.close()


def stop_engine() -> None:
    """Stop the running engine, if any. An engine that the UI starts outlives the UI."""
    if client := find_engine():
        client.quit()
