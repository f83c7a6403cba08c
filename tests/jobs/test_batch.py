import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from filelock import FileLock
from support import UNCHOIR, make_panned_sources, read_audio, wait_until, write_audio, write_mix

from unchoir.engine.execution.fingerprint import compute_fingerprint
from unchoir.engine.execution.output import remove_stale_staging_directories
from unchoir.engine.execution.planner import plan_tasks, run_task
from unchoir.engine.jobs.request import Request

SESSION = """
[defaults]
method = "dasss"
mode = "classic"
sources = 3

[[job]]
input = "takes"
"""


@pytest.fixture
def album_directory(tmp_path):
    directory = tmp_path / "album"
    for number in range(4):
        write_mix(directory / "takes" / f"{number}.wav", 0.2, seed=number)
    (directory / "session.toml").write_text(SESSION)
    return directory


def add_long_input(album_directory):
    """Add an input that sorts second and runs long enough to be interrupted."""
    write_audio(
        album_directory / "takes" / "1-slow.wav",
        np.tile(make_panned_sources(48000).sum(axis=0), (150, 1)),
        subtype="PCM_16",
    )


def find_partial_stem(album_directory):
    """Return the long input's first stem while it is being written, or None."""
    for partial_path in album_directory.glob("stems/.unchoir-partial-*/stems/source-1.part"):
        if os.path.exists(partial_path) and partial_path.stat().st_size > 100_000:
            return partial_path.resolve()
    return None


def find_writing_process(partial_path, parent):
    processes = [psutil.Process(parent.pid), *psutil.Process(parent.pid).children(recursive=True)]
    return next(
        process for process in processes if str(partial_path) in [file.path for file in process.open_files()]
    )


def assert_each_input_separated_once(album_directory):
    input_paths = sorted(album_directory.glob("takes/*.wav"))
    assert sorted(os.listdir(album_directory / "stems")) == sorted(
        input_path.stem for input_path in input_paths
    )
    for input_path in input_paths:
        total = sum(map(read_audio, (album_directory / "stems" / input_path.stem).glob("*.wav")))
        assert np.abs(total - read_audio(input_path)).max() < 1e-6


def list_pending_inputs(unchoir, album_directory):
    result = unchoir("run", album_directory / "session.toml", "--dry-run")
    return [Path(line.split(":")[0]).name for line in result.stderr.splitlines()]


def test_run_repeated_skips_unchanged_jobs(unchoir, album_directory, tmp_path):
    (album_directory / "takes" / "bad.wav").write_text("not audio")
    first = unchoir("run", album_directory / "session.toml", "--json")
    assert first.returncode == 1 and "4 separated, 0 already done, 1 failed" in first.stderr
    (album_directory / "takes" / "bad.wav").unlink()
    assert_each_input_separated_once(album_directory)

    second = unchoir("run", album_directory / "session.toml", "--json")
    assert second.returncode == 0 and "0 separated, 4 already done" in second.stderr
    assert set(second.stdout.splitlines()) == {
        line for line in first.stdout.splitlines() if "stems" in json.loads(line)
    }

    album_directory = Path(shutil.move(album_directory, tmp_path / "moved"))
    assert list_pending_inputs(unchoir, album_directory) == []
    write_mix(album_directory / "takes" / "1.wav", 0.2, seed=9)
    (album_directory / "stems" / "3" / "source-2.wav").unlink()
    assert list_pending_inputs(unchoir, album_directory) == ["1.wav", "3.wav"]
    (album_directory / "session.toml").write_text(SESSION + "window = 32\n")
    assert len(list_pending_inputs(unchoir, album_directory)) == 4


def test_compute_fingerprint_modified_sidecar_differs(tmp_path):
    request = Request("lead", write_mix(tmp_path / "take.wav"), tmp_path / "stems")
    fingerprints = set()
    for lyrics in ("", "[00:00.10]la", "[00:00.10]la la"):
        if lyrics:
            (tmp_path / "take.lrc").write_text(lyrics)
        fingerprints.add(compute_fingerprint(request).exact)
    assert len(fingerprints) == 3


def test_plan_tasks_many_inputs_lists_directory_once(tmp_path, monkeypatch):
    listed_directories, listdir = [], os.listdir
    monkeypatch.setattr(
        os, "listdir", lambda directory: listed_directories.append(directory) or listdir(directory)
    )
    plan_tasks([Request("lead", tmp_path / f"{number}.wav", tmp_path / "stems") for number in range(5)])
    assert listed_directories.count(tmp_path) == 1


def test_remove_stale_staging_directories_locked_is_kept_until_released(tmp_path):
    staging_directory = tmp_path / "stems" / ".unchoir-partial-x"
    (staging_directory / "stems").mkdir(parents=True)
    lock = FileLock(staging_directory / "lock", thread_local=False)
    lock.acquire()
    remove_stale_staging_directories(staging_directory.parent)
    assert staging_directory.exists()
    threading.Timer(0.1, lock.release).start()
    remove_stale_staging_directories(staging_directory.parent, lock_timeout=60)
    assert not staging_directory.exists()


def test_run_invalid_output_directory_fails_each_job(unchoir, album_directory):
    (album_directory / "session.toml").write_text(f'{SESSION}output = "{"x" * 300}"\n')
    result = unchoir("run", album_directory / "session.toml", "--cores", 1)
    assert result.stderr.count("cannot write to") == 4 and "0 already done, 4 failed" in result.stderr


def test_plan_tasks_same_names_are_numbered_in_request_order(tmp_path):
    requests = [
        Request("dasss", write_mix(tmp_path / disc / "01.wav", 0.1), tmp_path / "stems") for disc in "abab"
    ]
    _, (first, second) = plan_tasks(requests)
    directory_names = [run_task(task).stems["source-1"].parent.name for task in (second, first, second)]
    assert directory_names == ["01 (2)", "01", "01 (2)"]
    assert len(os.listdir(tmp_path / "stems")) == 2


def test_run_invalid_job_starts_nothing(unchoir, album_directory):
    (album_directory / "session.toml").write_text(SESSION + '[[job]]\ninput = "a.wav"\nlyrics = "a.lrc"\n')
    result = unchoir("run", album_directory / "session.toml")
    assert result.returncode == 2 and "job 2: lyrics is an option of lead" in result.stderr
    assert not (album_directory / "stems").exists()


@pytest.mark.slow
def test_run_killed_worker_or_parent_resumes(unchoir, album_directory):
    add_long_input(album_directory)
    command = [*UNCHOIR, "run", album_directory / "session.toml", "--cores", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        find_writing_process(wait_until(lambda: find_partial_stem(album_directory)), process).kill()
        stderr = process.communicate()[1]
    assert process.returncode == 1 and "1-slow.wav: the worker process" in stderr
    assert sorted(os.listdir(album_directory / "stems")) == ["0", "1", "2", "3"]

    shutil.rmtree(album_directory / "stems" / "3")
    with subprocess.Popen(command) as process:
        worker = find_writing_process(wait_until(lambda: find_partial_stem(album_directory)), process)
        worker.suspend()
        process.kill()
        worker.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert (
        "2 separated, 3 already done" in unchoir("run", album_directory / "session.toml", "--cores", 1).stderr
    )
    assert_each_input_separated_once(album_directory)


@pytest.mark.slow
def test_separate_command_killed_worker_fails_only_its_input(album_directory):
    add_long_input(album_directory)
    command = [*UNCHOIR, "dasss", "takes", "--mode", "classic", "--sources", "3"]
    with subprocess.Popen(command, cwd=album_directory, stderr=subprocess.PIPE, text=True) as process:
        find_writing_process(wait_until(lambda: find_partial_stem(album_directory)), process).kill()
        stderr = process.communicate()[1]
    assert process.returncode == 1 and stderr.count("1-slow.wav: the worker process") == 1
    assert sorted(os.listdir(album_directory / "stems")) == ["0", "1", "2", "3"]


@contextmanager
def start_dask(*arguments):
    command = [sys.executable, "-m", "dask", *map(str, arguments), "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen(
        [*command, "--dashboard-address", "127.0.0.1:0"], stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_cluster_last_worker_killed_reports_it_and_resumes(album_directory, tmp_path):
    pytest.importorskip("distributed")
    add_long_input(album_directory)
    (album_directory / "session.toml").write_text(
        f'{SESSION}[[job]]\ninput = "takes/0.wav"\noutput = "room"\nmode = "room"\nthreshold = "1,2=0.1"\n'
    )
    scheduler_file, log = tmp_path / "scheduler.json", tmp_path / "run.log"
    with start_dask("scheduler", "--port", 0, "--scheduler-file", scheduler_file), log.open("w") as stderr:
        address = json.loads(wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text()))[
            "address"
        ]
        worker = "worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path
        with start_dask(*worker) as first_worker:
            command = [*UNCHOIR, "run", album_directory / "session.toml", "--cluster", address]
            process = subprocess.Popen(command, stderr=stderr)
            find_writing_process(wait_until(lambda: find_partial_stem(album_directory)), first_worker).kill()
        wait_until(lambda: "waiting for a worker to join" in log.read_text())
        with start_dask(*worker), process:
            assert process.wait(300) == 0
    assert_each_input_separated_once(album_directory)
    assert "0.wav: warning: room mode has no thresholds" in log.read_text()


@pytest.mark.slow
def test_cluster_workers_and_scheduler_lost_reports_each(album_directory, tmp_path):
    pytest.importorskip("distributed")
    add_long_input(album_directory)
    scheduler_file, log = tmp_path / "scheduler.json", tmp_path / "run.log"
    with start_dask("scheduler", "--port", 0, "--scheduler-file", scheduler_file), log.open("w") as stderr:
        address = json.loads(wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text()))[
            "address"
        ]
        command = [*UNCHOIR, "run", album_directory / "session.toml", "--cluster", address]
        process = subprocess.Popen(command, stderr=stderr)
        wait_until(lambda: "waiting for a worker to join" in log.read_text())
        with start_dask("worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path):
            wait_until(lambda: find_partial_stem(album_directory))
        wait_until(lambda: "all workers have left" in log.read_text())
    assert process.wait(300) == 1
    assert "lost the scheduler" in log.read_text() and "Traceback" not in log.read_text()


def test_cluster_unreachable_prints_one_line(unchoir, album_directory, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("unchoir.engine.execution.cluster._CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unconnected_socket:
        unconnected_socket.bind(("127.0.0.1", 0))
        result = unchoir(
            "run",
            album_directory / "session.toml",
            "--cluster",
            f"127.0.0.1:{unconnected_socket.getsockname()[1]}",
        )
    assert (
        result.returncode == 1
        and "no Dask scheduler answers" in result.stderr
        and result.stderr.count("\n") == 1
    )
