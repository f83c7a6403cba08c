import os
import subprocess
import sys
import threading

import psutil
import pytest
from osc.harness import TIMEOUT_SECONDS, EngineProcess, has_exited
from support import wait_until

from unchoir.engine.errors import Cancelled, FailureCode, UnchoirError
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import Job, Kind, State
from unchoir.engine.osc import discovery, replies
from unchoir.engine.osc.client import Client, EngineConnectionError, connect, find_engine

PRINT_PORT_SCRIPT = """
import sys
from unchoir.engine.osc.client import connect
print(connect().port, "numpy" in sys.modules)
"""


@pytest.fixture
def isolated_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("UNCHOIR_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("UNCHOIR_PORT", "0")
    yield
    while client := find_engine():
        client.quit()


def test_client_sender_and_subscriber_see_same_job(engine, input_path, monkeypatch):
    monkeypatch.setenv("UNCHOIR_HOME", str(engine.directory / "home"))
    monkeypatch.chdir(input_path.parent)
    job_updates = []
    options = {"source": ["pan=-61.123456789,name=voice", "pan=61"], "sources": 2}
    with connect() as sender, Client(engine.port, on_change=job_updates.append) as subscriber:
        assert sender.get_status().pid == engine.process.pid
        subscriber.subscribe()
        job = sender.separate(Request.from_options("dasss", "take.wav", options)).wait(TIMEOUT_SECONDS)
        assert (job.state, job.stems["voice"]) == (
            State.DONE,
            input_path.parent / "stems" / "take" / "voice.wav",
        )
        wait_until(lambda: job_updates and job_updates[-1] == job)
        assert job_updates[0].state is State.QUEUED and sum(update.finished for update in job_updates) == 1
        sender.cancel(job.id)
        assert sender.list_jobs()[-1].stems == job.stems

        analysis_job = sender.analyse(Request.from_options("dasss", input_path, options)).wait(
            TIMEOUT_SECONDS
        )
        assert analysis_job.kind is Kind.ANALYSE and analysis_job.analysis["sources"][0]["name"] == "voice"
        refused_job = sender.preview(Request("dasss", input_path)).wait(TIMEOUT_SECONDS)
        assert refused_job.state is State.FAILED and "duration" in refused_job.reason
        wait_until(lambda: job_updates[-1] == refused_job)


def test_cancel_with_unresponsive_worker_ends_job(engine, input_path):
    with Client(engine.port) as client:
        request = Request.from_options("dasss", input_path, {"output": input_path.parent, "duration": 0.5})
        assert client.preview(request).wait(TIMEOUT_SECONDS).state is State.DONE
        with engine.suspend_workers(engine.list_workers()) as workers:
            handle = client.preview(request, "stuck")
            with pytest.raises(UnchoirError, match="has not finished"):
                client.preview(request, "stuck")
            wait_until(lambda: handle.job.state is State.RUNNING)
            client.cancel("stuck")
            assert handle.wait(TIMEOUT_SECONDS).state is State.CANCELLED
        assert client.preview(request, "stuck").wait(TIMEOUT_SECONDS).state is State.DONE
        assert engine.list_workers() == workers, "a cancelled preview must not restart its worker"


def test_connect_from_concurrent_processes_starts_one_engine(isolated_data_directory):
    processes = [
        subprocess.Popen([sys.executable, "-c", PRINT_PORT_SCRIPT], stdout=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    outputs = {process.communicate(timeout=TIMEOUT_SECONDS)[0] for process in processes}
    [registration] = discovery.list_registrations()
    assert outputs == {f"{registration.port} False\n"}


def test_client_after_engine_kill_fails_jobs_and_reconnects(isolated_data_directory, input_path):
    lost_event = threading.Event()
    client = connect(on_lost=lost_event.set)
    process = psutil.Process(client.get_status().pid)
    handles = [client.separate(Request("dasss", input_path, input_path.parent)) for _ in range(100)]
    children = wait_until(lambda: len(process.children()) > 1 and process.children())
    process.kill()
    assert handles[-1].wait(TIMEOUT_SECONDS).reason == "the engine stopped"
    assert handles[-1].job.failure_code is FailureCode.ENGINE_LOST
    assert lost_event.wait(TIMEOUT_SECONDS)
    with pytest.raises(EngineConnectionError):
        client.get_status()
    wait_until(lambda: all(map(has_exited, children)))
    with connect() as client:
        assert (
            [registration.pid for registration in discovery.list_registrations()]
            == [client.get_status().pid]
            != [process.pid]
        )


def test_started_engine_with_busy_port_uses_another_and_exits_when_idle(
    isolated_data_directory, engine, monkeypatch
):
    monkeypatch.setenv("UNCHOIR_PORT", str(engine.port))
    with connect(idle_seconds=2) as client:
        process = psutil.Process(client.get_status().pid)
        assert process.pid != engine.process.pid
    wait_until(lambda: has_exited(process))
    assert discovery.list_registrations() == []


def test_connect_with_startup_failure_reports_cause(isolated_data_directory, monkeypatch):
    monkeypatch.setenv("UNCHOIR_PORT", "many")
    with pytest.raises(UnchoirError, match="did not start: UNCHOIR_PORT"):
        connect()


@pytest.mark.parametrize(
    ("target", "replacement", "expected_message"),
    [
        ("unchoir.engine.osc.discovery.read_token", lambda port: "wrong", "must be the token"),
        ("unchoir.engine.osc.client.__version__", "0.0.0", "expected version 0.0.0"),
        ("unchoir.engine.osc.discovery.STARTUP_TIMEOUT_SECONDS", -1, "did not start"),
    ],
    ids=["token", "version", "timeout"],
)
def test_connect_with_unusable_engine_leaves_no_process(
    isolated_data_directory, monkeypatch, target, replacement, expected_message
):
    monkeypatch.setattr(target, replacement)
    existing_children = set(psutil.Process().children())
    for _ in range(3):
        with pytest.raises(UnchoirError, match=expected_message):
            connect(idle_seconds=30)
        assert set(psutil.Process().children()) <= existing_children
    assert discovery.list_registrations() == []


def test_find_with_engine_of_other_version_keeps_it_registered(isolated_data_directory, monkeypatch):
    with connect() as client, monkeypatch.context() as version_patch:
        version_patch.setattr("unchoir.engine.osc.client.__version__", "0.0.0")
        with pytest.raises(UnchoirError, match="expected version"):
            connect()
        assert [registration.port for registration in discovery.list_registrations()] == [client.port]
        assert client.list_jobs() == []


@pytest.mark.parametrize("user_token", ["", "correct horse battery"])
def test_started_engine_without_its_token_refuses_requests(
    isolated_data_directory, input_path, connect_client, monkeypatch, user_token
):
    monkeypatch.setenv("UNCHOIR_TOKEN", user_token)
    with connect() as client:
        udp, tcp = connect_client(client), connect_client(client, "length")
        udp.send_message("separate", "udp", "dasss", input_path, "output", input_path.parent)
        assert tcp.query("separate", "tcp", "dasss", input_path, "output", input_path.parent)[0] == "error"
        token = discovery.read_token(client.port)
        assert len(token) == 64 and udp.query("ping", token)[0] == "pong"
        with Client(client.port) as second_client:
            assert second_client.list_jobs() == []
        [registration] = discovery.list_registrations()
        assert os.name == "nt" or registration.token_path.stat().st_mode & 0o777 == 0o600
        client.quit()
    wait_until(lambda: not registration.token_path.exists())
    with connect() as client:
        assert discovery.read_token(client.port) not in ("", token)


def test_client_serve_on_port_of_killed_engine_sends_no_stale_token(isolated_data_directory, tmp_path):
    with connect() as client:
        process = psutil.Process(client.get_status().pid)
    process.kill()
    wait_until(lambda: has_exited(process))
    with (
        EngineProcess(tmp_path, "--port", client.port, "--allow", tmp_path) as engine,
        Client(engine.port) as client,
    ):
        assert client.get_status().pid == engine.process.pid


def test_job_state_follows_failure_code_not_message():
    job = Job("id", Kind.SEPARATE, "lead", "take.wav")
    assert job.with_failure(UnchoirError("cancelled")).state is State.FAILED
    cancelled_job = job.with_failure(Cancelled("stopped by the user"))
    assert cancelled_job.state is State.CANCELLED
    [reply] = replies.build_replies(job, cancelled_job, None)
    assert reply.values == ("id", "cancelled")
    for mirrored in (replies.apply_reply(job, reply), replies.parse_job(replies.build_entry(cancelled_job))):
        assert mirrored.failure_code is FailureCode.CANCELLED
