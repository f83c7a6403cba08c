"""The engine under OSC control: `python benchmarks/osc.py [PART...]`. Everything stays on 127.0.0.1."""

import argparse
import os
import random
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from common import UNCHOIR, make_band_loop, make_quartet_loop, write_looped_audio

from unchoir.engine.audio.source import Samples
from unchoir.engine.execution import runner
from unchoir.engine.jobs.option_types import Threshold
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import Job, State
from unchoir.engine.osc import messages
from unchoir.engine.osc.client import Client, JobHandle, connect
from unchoir.engine.osc.codec import decode_packet, encode_message

SAMPLE_RATE = 44100


@cache
def get_loop(method: str) -> Samples:
    """Return a loop of audio that suits `method`."""
    return make_band_loop(SAMPLE_RATE) if method == "dasss" else make_quartet_loop(SAMPLE_RATE)


def write_mix(path: Path, method: str, duration_seconds: float, index: int = 0) -> Path:
    """Write `duration_seconds` of audio for `method` to `path`. Each `index` has its own offset."""
    return write_looped_audio(
        path, np.roll(get_loop(method), index * 4567, axis=0), SAMPLE_RATE, duration_seconds
    )


def make_request(path: Path, method: str) -> Request:
    """Return a request that separates `path` with `method`."""
    return Request.from_options(method, path, {"output": path.parent / "stems"})


@contextmanager
def run_engine() -> Iterator[Client]:
    """Run `unchoir serve` on a free port, and yield a connected client."""
    with subprocess.Popen([*UNCHOIR, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        with Client(int(process.stderr.readline().partition("port ")[2].partition(",")[0])) as client:
            try:
                yield client
            finally:
                client.quit()


@contextmanager
def connect_udp(client: Client) -> Iterator[socket.socket]:
    """Yield a UDP socket connected to the engine of `client`."""
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.connect(("127.0.0.1", client.port))
        udp.settimeout(5)
        yield udp


def wait_for_success(handle: JobHandle) -> Job:
    """Return the job of `handle` when it has finished, and exit if it failed."""
    job = handle.wait()
    if job.state is not State.DONE:
        raise SystemExit(f"{job.input}: {job.reason}")
    return job


def run_requests(client: Client, requests: list[Request]) -> list[Job]:
    """Submit all `requests` through `client`, and return their finished jobs."""
    return [wait_for_success(handle) for handle in [client.separate(request) for request in requests]]


def wait_until_separating(handle: JobHandle, fraction: float) -> None:
    """Wait until the job of `handle` reaches the progress `fraction`, or finishes."""
    while handle.job.progress < fraction and not handle.job.finished:
        time.sleep(0.002)


def time_call(action: Callable[..., object], *arguments: object) -> float:
    """Return the seconds that `action` takes with `arguments`."""
    start_time = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start_time


def print_durations(label: str, durations: list[float]) -> None:
    """Print the median and maximum of `durations`, which are in seconds, after `label`."""
    median_ms, max_ms = statistics.median(durations) * 1000, max(durations) * 1000
    print(f"{label}: median {median_ms:.2f} ms, worst {max_ms:.1f} ms, of {len(durations)}")


def send_ping(udp: socket.socket) -> None:
    """Send a ping on `udp`, and wait for the pong."""
    udp.send(encode_message(messages.PING()))
    while decode_packet(udp.recv(1 << 16))[0].address != messages.PONG.address:
        pass


def get_resident_mb(client: Client) -> tuple[float, float]:
    """Return the resident memory, in MB, of the engine of `client` and of its workers."""
    process = psutil.Process(client.get_status().pid)
    return process.memory_info().rss / 1e6, sum(
        worker.memory_info().rss for worker in process.children()
    ) / 1e6


def measure_startup(directory: Path, method: str) -> None:
    """Print the time to start an engine and connect. `directory` and `method` are unused."""
    durations = []
    for _ in range(3):
        start_time = time.perf_counter()
        client = connect()
        durations.append(time.perf_counter() - start_time)
        client.quit()
    print_durations("start an engine and connect", durations)


def measure_overhead(directory: Path, method: str) -> None:
    """Print the time of a `method` job in `directory`, in process and over OSC."""
    request = make_request(write_mix(directory / "input.wav", method, 10), method)
    with run_engine() as client:
        actions = (lambda: runner.run_request(request), lambda: wait_for_success(client.separate(request)))
        direct_durations, osc_durations = zip(
            *[[time_call(action) for action in actions] for _ in range(11)][1:], strict=True
        )
    print_durations("a warm 10 s job, called in Python", list(direct_durations))
    print_durations("the same over OSC", list(osc_durations))


def measure_latency_under_load(directory: Path, method: str) -> None:
    """Print the latency of pings, previews and cancels while every worker runs `method` on a long file."""
    long_request = make_request(write_mix(directory / "long.wav", method, 240), method)
    excerpt = replace(long_request, start=100, duration=10)
    with run_engine() as client, connect_udp(client) as udp:
        wait_for_success(client.preview(excerpt))
        if method == "dasss":
            wait_for_success(client.preview(replace(excerpt, mode="classic")))
        handles = [client.separate(long_request) for _ in range(40)]
        wait_until_separating(handles[0], 0.5)
        pings, previews, cancels = [], [], []
        for _ in range(500):
            pings.append(time_call(send_ping, udp))
            time.sleep(0.004)
        for step in range(10):
            changed_request = replace(excerpt, start=100 + step)
            if method == "dasss":
                changed_request = replace(
                    excerpt, mode="classic", threshold=(Threshold(1, 2, 0.05 + step / 100),)
                )
            previews.append(
                time_call(lambda request: wait_for_success(client.preview(request)), changed_request)
            )
        for step in range(10):
            handle = next(
                candidate
                for candidate in handles
                if not candidate.job.finished and candidate.job.progress < 0.6
            )
            wait_until_separating(handle, 0.01 + 0.06 * step)
            cancels.append(
                time_call(lambda candidate: (client.cancel(candidate.job.id), candidate.wait()), handle)
            )
    print_durations("ping while separating", pings)
    print_durations("a changed 10 s preview while separating", previews)
    print_durations("cancel", cancels)


def measure_batch(directory: Path, method: str) -> None:
    """Print the time and memory of `method` on 500 files in `directory`, one of them corrupt."""
    paths = [write_mix(directory / f"{index:03}.wav", method, 1, index) for index in range(500)]
    paths[250].write_bytes(b"RIFF" + bytes(100))
    with run_engine() as client:
        start_time = time.perf_counter()
        handles = [client.separate(make_request(path, method)) for path in paths]
        for file_count in (100, 300, 500):
            handles[file_count - 1].wait()
            print(
                "after {} files: engine {:.0f} MB, workers {:.0f} MB".format(
                    file_count, *get_resident_mb(client)
                )
            )
        jobs = [handle.wait() for handle in handles]
        elapsed_seconds = time.perf_counter() - start_time
    reasons = [job.reason for job in jobs if job.reason]
    complete_count = sum(
        job.state is State.DONE and all(map(Path.is_file, job.stems.values())) for job in jobs
    )
    print(f"500 files of 1 s in {elapsed_seconds:.1f} s: {complete_count} complete; failed: {reasons}")


def measure_core_scaling(directory: Path, method: str) -> None:
    """Print the speed-up of `method` on two cores. Linux only; the engine inherits the CPU affinity."""
    requests = [
        make_request(write_mix(directory / f"{index}.wav", method, 10, index), method) for index in range(24)
    ]
    cpu_ids, medians = sorted(os.sched_getaffinity(0)), []
    for core_count in (1, 2):
        os.sched_setaffinity(0, cpu_ids[:core_count])
        with run_engine() as client:
            run_requests(client, requests[-4:])
            durations = [time_call(run_requests, client, requests) for _ in range(3)]
        shutil.rmtree(directory / "stems")
        print_durations(f"24 files of 10 s on {core_count} core(s)", durations)
        medians.append(statistics.median(durations))
    os.sched_setaffinity(0, cpu_ids)
    print(f"two cores give {medians[0] / medians[1]:.2f}x one")


def measure_malformed_packets(directory: Path, method: str) -> None:
    """Send malformed packets. A ping after every 100 shows that they were read, not dropped."""
    rng = random.Random(0)
    templates = [
        encode_message(messages.SEPARATE("job", "none", "input.wav", "sources", 3)),
        encode_message(messages.NOTE("job", 1.0, 2.0, 60)),
        b"#bundle\0" + bytes(8) + b"\xff\xff\xff\xfc",
    ]
    with run_engine() as client, connect_udp(client) as udp:
        initial_mb, start_time = get_resident_mb(client)[0], time.perf_counter()
        for _ in range(1000):
            for _ in range(100):
                packet = bytearray(rng.choice([*templates, rng.randbytes(64)]))
                packet[rng.randrange(len(packet))] = rng.randrange(256)
                udp.send(packet[: rng.randrange(len(packet))])
            send_ping(udp)
        elapsed_seconds = time.perf_counter() - start_time
        print(f"100,000 malformed packets in {elapsed_seconds:.1f} s")
        print(f"the engine's memory: {initial_mb:.0f} MB, then {get_resident_mb(client)[0]:.0f} MB")
        print_durations("ping afterwards", [time_call(send_ping, udp) for _ in range(100)])


PARTS = {
    "start": measure_startup,
    "overhead": measure_overhead,
    "busy": measure_latency_under_load,
    "batch": measure_batch,
    "cores": measure_core_scaling,
    "malformed": measure_malformed_packets,
}


def main() -> None:
    """Run the parts that the command line requests."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--method", choices=("dasss", "lead"), default="dasss")
    args = parser.parse_args()
    for name in args.parts or PARTS:
        with tempfile.TemporaryDirectory() as directory:
            os.environ.update(UNCHOIR_HOME=str(Path(directory, "home")), UNCHOIR_PORT="0")
            PARTS[name](Path(directory), args.method)


if __name__ == "__main__":
    main()
