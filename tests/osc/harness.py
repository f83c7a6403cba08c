"""A real engine process, and OSC clients that share no code with the product."""

import os
import re
import socket
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import soundfile
from pythonosc.osc_message import OscMessage
from pythonosc.osc_message_builder import OscMessageBuilder
from support import UNCHOIR, wait_until

TIMEOUT_SECONDS = 120
SERVE_COMMAND = [*UNCHOIR, "serve"]
SAMPLE_RATE = 16000


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def write_two_sources(path, duration_seconds=1.0, seed=0):
    """Write two alternating noise sources, panned left and right, to `path`."""
    frame_count = int(duration_seconds * SAMPLE_RATE)
    noise = np.random.default_rng(seed).normal(0, 0.1, (frame_count, 1))
    is_first_active = (np.arange(frame_count) // (SAMPLE_RATE // 4) % 2 == 0)[:, None]
    soundfile.write(
        path, noise * np.where(is_first_active, [0.95, 0.3], [0.3, 0.95]), SAMPLE_RATE, subtype="FLOAT"
    )
    return path


def build_packet(name, *values):
    builder = OscMessageBuilder(name if name.startswith("/") else f"/unchoir/{name}")
    for value in values:
        builder.add_arg(str(value) if isinstance(value, os.PathLike) else value)
    return builder.build().dgram


class EngineProcess:
    def __init__(self, directory, *arguments, **environment):
        self.directory = directory
        self.log_path = directory / "serve.log"
        with self.log_path.open("w") as log_file:
            self.process = subprocess.Popen(
                [*SERVE_COMMAND, "--port", "0", *map(str, arguments)],
                stderr=log_file,
                cwd=directory,
                env={**os.environ, "UNCHOIR_HOME": str(directory / "home"), **environment},
            )
        wait_until(lambda: "listening" in self.log_path.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log_path.read_text()
        self.port = int(re.search(r"port (\d+)", self.log_path.read_text())[1])

    def list_workers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if not has_exited(child) and "spawn_main" in str(child.cmdline())]

    @contextmanager
    def suspend_workers(self, workers=None):
        """Suspend `workers` (default: those for `separate`), so that their jobs stay in the running state."""
        workers = workers or [
            worker for worker in self.list_workers() if worker.nice() > psutil.Process().nice()
        ]
        assert workers
        for worker in workers:
            worker.suspend()
        try:
            yield workers
        finally:
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.resume()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.wait(TIMEOUT_SECONDS)
        assert "Traceback" not in self.log_path.read_text()


class OscClient:
    """A client whose `transport` is `udp`, `slip` or `length`. A reply is a tuple (name, value, ...)."""

    def __init__(self, port, transport="udp"):
        self.transport = transport
        self.socket = socket.socket(type=socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM)
        self.socket.settimeout(TIMEOUT_SECONDS)
        self.socket.connect(("127.0.0.1", port))
        self.port = self.socket.getsockname()[1]
        self._stream = self.socket.makefile("rb")

    def send_message(self, name, *values):
        self.send_packet(build_packet(name, *values))

    def send_packet(self, data):
        if self.transport == "slip":
            data = b"\xc0" + data.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0"
        elif self.transport == "length":
            data = len(data).to_bytes(4) + data
        self.socket.sendall(data)

    def read_reply(self):
        if self.transport == "udp":
            data = self.socket.recv(4096)
        elif self.transport == "length":
            data = self._stream.read(int.from_bytes(self._stream.read(4)))
        else:
            assert self._stream.read(1) == b"\xc0"
            data = b"".join(iter(lambda: self._stream.read(1) or b"\xc0", b"\xc0"))
            data = data.replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")
        message = OscMessage(data)
        return (message.address.removeprefix("/unchoir/"), *message.params)

    def read_until(self, *names):
        replies = [self.read_reply()]
        while replies[-1][0] not in names:
            replies.append(self.read_reply())
        return replies

    def query(self, name, *values):
        self.send_message(name, *values)
        return self.read_reply()

    def run_job(self, name, *values):
        self.send_message(name, *values)
        return self.read_until("done", "fail")

    def drain_replies(self):
        """Return the replies that the engine has sent so far."""
        self.send_message("ping")
        return self.read_until("pong")[:-1]

    def read_until_closed(self):
        with suppress(ConnectionResetError):
            return self._stream.read()
        return b""

    def close(self):
        self._stream.close()
        self.socket.close()


def filter_replies(replies, name):
    return [reply[1:] for reply in replies if reply[0] == name]
