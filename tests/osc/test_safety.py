import subprocess

import psutil
import pytest
from osc.harness import (
    SERVE_COMMAND,
    TIMEOUT_SECONDS,
    EngineProcess,
    build_packet,
    filter_replies,
    write_two_sources,
)

from unchoir.engine.errors import UsageError
from unchoir.engine.osc.auth import AccessPolicy
from unchoir.engine.osc.transport import MAX_CONNECTIONS

TOKEN = "correct horse battery"


@pytest.fixture(scope="module")
def restricted_engine(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guarded")
    (directory / "open").mkdir()
    (directory / "open-not").mkdir()
    write_two_sources(directory / "open" / "take.wav")
    write_two_sources(directory / "open-not" / "secret.wav")
    (directory / "open" / "link").symlink_to(directory / "open-not")
    (directory / "open" / "take.lrc").symlink_to(directory / "open-not" / "secret.lrc")
    with EngineProcess(directory, "--allow", "open", UNCHOIR_TOKEN=TOKEN) as engine:
        yield engine


def test_serve_by_default_listens_only_on_loopback(engine):
    connections = psutil.Process(engine.process.pid).net_connections()
    assert {tuple(connection.laddr) for connection in connections} == {("127.0.0.1", engine.port)}


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "studio.example"])
def test_access_with_other_host_requires_token_and_directories(host, tmp_path):
    for token, allowed_directories in (("", ()), (TOKEN, ()), ("", (tmp_path,))):
        with pytest.raises(UsageError, match=r"UNCHOIR_TOKEN.*--allow"):
            AccessPolicy(host, token, allowed_directories)
    assert TOKEN not in repr(AccessPolicy(host, TOKEN, (tmp_path,)))


def test_serve_with_short_token_exits_with_usage_error(monkeypatch):
    monkeypatch.setenv("UNCHOIR_TOKEN", "1234")
    result = subprocess.run(
        [*SERVE_COMMAND, "--port", "0"], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert result.returncode == 2 and "16 characters" in result.stderr


def test_request_without_token_is_ignored_on_udp_and_closes_tcp(restricted_engine, connect_client):
    udp, tcp = connect_client(restricted_engine), connect_client(restricted_engine, "length")
    for values in ((), ("wrong",), (1,)):
        udp.send_message("quit", *values)
    assert udp.query("ping", TOKEN)[0] == "pong"
    assert tcp.query("quit") == ("error", "/unchoir/quit", "the first value must be the token")
    assert tcp.read_until_closed() == b""
    assert not (restricted_engine.directory / "home" / "engines").exists()


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("input", ("dasss", "open-not/secret.wav", "output", "open")),
        ("input", ("dasss", "open/../open-not/secret.wav", "output", "open")),
        ("input", ("dasss", "open/link/secret.wav", "output", "open")),
        ("output", ("dasss", "open/take.wav")),
        ("output", ("dasss", "open/take.wav", "output", "open/link/new")),
        ("plot", ("dasss", "open/take.wav", "output", "open", "plot", "plot.png")),
        ("lyrics", ("lead", "open/take.wav", "output", "open", "lyrics", "open-not/a.txt")),
        ("model", ("stems", "open/take.wav", "output", "open", "model", "open-not/a.ONNX")),
        ("guide", ("lead", "open/take.wav", "output", "open")),
    ],
)
def test_separate_path_outside_allowed_directories_fails(restricted_engine, connect_client, key, values):
    [(name, _, reason)] = connect_client(restricted_engine).run_job("separate", TOKEN, "job", *values)
    assert name == "fail" and reason.startswith(key) and "outside the allowed directories" in reason


def test_separate_paths_inside_allowed_directories_succeeds(restricted_engine, connect_client):
    assert connect_client(restricted_engine).run_job(
        "separate", TOKEN, "in", "dasss", "open/take.wav", "output", "open"
    )[-1] == (
        "done",
        "in",
    )


def test_separate_with_existing_files_overwrites_nothing(osc_client, input_path, tmp_path):
    existing_paths = [tmp_path / "take" / "source-1.wav", tmp_path / "plot.png"]
    existing_paths[0].parent.mkdir()
    for path in existing_paths:
        path.write_text("mine")
    osc_client.run_job("separate", "a", "dasss", input_path, "output", tmp_path, "plot", existing_paths[1])
    assert filter_replies(
        osc_client.run_job("separate", "a", "dasss", input_path, "output", tmp_path), "stem"
    )
    assert [path.read_text() for path in existing_paths] == ["mine", "mine"]


def test_separate_with_checkpoint_model_refuses_to_load_it(osc_client, input_path, tmp_path):
    (tmp_path / "model.ckpt").touch()
    assert (
        "convert this checkpoint"
        in osc_client.run_job("separate", "p", "stems", input_path, "model", tmp_path / "model.ckpt")[-1][2]
    )


@pytest.mark.parametrize(
    "first_bytes", [b"POST / HTTP/1.1\r\n\r\n", b"\x16\x03\x01", b"\xc0hello", b"/etc/passwd"]
)
def test_tcp_stream_not_starting_as_osc_is_closed(engine, connect_client, osc_client, first_bytes):
    tcp_client = connect_client(engine, "slip")
    tcp_client.socket.sendall(first_bytes + b"\xc0" + build_packet("quit") + b"\xc0")
    assert b"bye" not in tcp_client.read_until_closed()
    assert osc_client.query("ping")[0] == "pong"


def test_server_wildcard_address_returns_error(engine, connect_client):
    tcp_client = connect_client(engine, "slip")
    assert [tcp_client.query(address)[0] for address in ("/*", "/unchoir/*", "/unchoir/qu?t")] == [
        "error"
    ] * 3


def test_tcp_connection_past_limit_is_closed(restricted_engine, connect_client):
    tcp_clients = [connect_client(restricted_engine, "length") for _ in range(MAX_CONNECTIONS + 1)]
    assert tcp_clients[-1].read_until_closed() == b""
    assert tcp_clients[0].query("ping", TOKEN)[0] == "pong"
