"""Downloading a catalogue model from a local fake of the Hugging Face server."""

import hashlib
import io
import json
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock
from huggingface_hub import constants
from support import write_mix

from unchoir.engine.inference.catalogue import CATALOGUE
from unchoir.engine.inference.registry import get_new_model_path, list_installed_models
from unchoir.models.management import pull_checkpoint

SAMPLE_DIRECTORY = Path(__file__).parent / "samples"
WEIGHTS = (SAMPLE_DIRECTORY / "model.ckpt").read_bytes()
ENTRY_NAME = "anvuew-vocals"


@pytest.fixture
def hub(home, monkeypatch):
    """Serve the sample checkpoint at an entry's URLs, and record the `offsets` of the requests for it.

    Each response is cut off after the next of `byte_limits`, while there are any.
    """
    entry = replace(
        CATALOGUE[ENTRY_NAME], sha256=hashlib.sha256(WEIGHTS).hexdigest(), size_bytes=len(WEIGHTS)
    )
    monkeypatch.setitem(CATALOGUE, ENTRY_NAME, entry)
    state = SimpleNamespace(weights=WEIGHTS, offsets=[], byte_limits=[], supports_range=True)
    base_path = f"/{entry.repository}/resolve/{entry.revision}/"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == base_path + entry.config_file:
                self.send_content(200, (SAMPLE_DIRECTORY / "model.yaml").read_bytes())
            elif self.path == base_path + entry.checkpoint:  # the real server redirects large files too
                self.send_response(302)
                self.send_header("Location", "/storage")
                self.end_headers()
            elif self.path == "/storage" and state.weights:
                state.offsets.append(int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-")))
                offset = state.offsets[-1] * state.supports_range
                byte_limit = state.byte_limits.pop(0) if state.byte_limits else None
                self.send_content(206 if offset else 200, state.weights[offset:], byte_limit)
            else:
                self.send_error(404)

        def send_content(self, status, content, byte_limit=None):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:byte_limit])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        # The library reads HF_ENDPOINT and the other variables on import.
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield state
        server.shutdown()


@pytest.fixture
def type_answer(monkeypatch):
    """A function that makes the standard streams look like a terminal at which `answer` is typed."""

    def set_answer(answer):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        for stream in (sys.stdin, sys.stderr):
            monkeypatch.setattr(stream, "isatty", lambda: True)

    return set_answer


def test_pull_on_success_installs_model_and_removes_download(hub, unchoir):
    result = unchoir("models", "pull", ENTRY_NAME)
    assert result.returncode == 0, result.stderr
    assert "vocals, instrumental" in result.stdout
    path = list_installed_models()[ENTRY_NAME]
    assert list(path.parent.iterdir()) == [path]


def test_pull_when_declined_shows_size_and_licence_without_download(hub, unchoir, type_answer):
    type_answer("n\n")
    result = unchoir("models", "pull", ENTRY_NAME)
    assert "0.1 MB" in result.stderr and "GPL-3.0" in result.stderr
    assert result.returncode and not hub.offsets


@pytest.mark.parametrize(("content", "expected_error"), [(b"other bytes", "checksum"), (b"", "HTTP 404")])
def test_pull_with_corrupt_or_missing_file_installs_nothing_until_retried(
    hub, unchoir, content, expected_error
):
    hub.weights = content
    result = unchoir("models", "pull", ENTRY_NAME)
    assert result.returncode == 1 and expected_error in result.stderr.splitlines()[-1]
    assert ENTRY_NAME not in list_installed_models()
    hub.weights = WEIGHTS
    assert unchoir("models", "pull", ENTRY_NAME).returncode == 0


@pytest.mark.parametrize("supports_range", [True, False])
def test_pull_after_failed_download_resumes_at_its_end(hub, unchoir, supports_range):
    hub.byte_limits = [1000, 2000, 0]
    result = unchoir("models", "pull", ENTRY_NAME)
    assert result.returncode == 1 and "resumes" in result.stderr.splitlines()[-1]
    hub.supports_range = supports_range
    assert unchoir("models", "pull", ENTRY_NAME).returncode == 0
    assert hub.offsets == [0, 1000, 3000, 3000]


def test_pull_checkpoint_with_dropped_connection_reports_increasing_progress(hub):
    hub.byte_limits, fractions = [len(WEIGHTS) // 4], []
    pull_checkpoint(ENTRY_NAME, get_new_model_path("mine"), False, fractions.append)
    assert fractions == sorted(fractions) and fractions[0] <= 0.25 and fractions[-1] == 1


def test_pull_during_another_download_fails(hub, unchoir, home):
    with FileLock(home / "models" / f".download-{ENTRY_NAME}" / "lock"):
        assert "already downloading" in unchoir("models", "pull", ENTRY_NAME).stderr
    assert not hub.offsets


def test_pull_with_unknown_name_suggests_catalogue_entry(unchoir):
    result = unchoir("models", "pull", "kim-vocal")
    assert result.returncode == 2 and "kim-vocals" in result.stderr


@pytest.mark.parametrize(("command", "flag"), [("stems", "--model"), ("lead", "--after")])
def test_job_with_missing_model_at_terminal_downloads_it_once(
    hub, unchoir, tmp_path, type_answer, command, flag
):
    type_answer("y\ny\n")
    arguments = (
        command,
        write_mix(tmp_path / "song.wav"),
        "--duration",
        0.2,
        flag,
        ENTRY_NAME.upper(),
        "--json",
    )
    result = unchoir(*arguments)
    assert "GPL-3.0" in result.stderr and "instrumental" in json.loads(result.stdout)["stems"]
    assert "Download it?" not in unchoir(*arguments).stderr


@pytest.mark.parametrize("answer", [None, "n\n", "\n", ""])
def test_job_with_missing_model_without_consent_names_pull_command(
    hub, unchoir, tmp_path, type_answer, answer
):
    if answer is not None:
        type_answer(answer)
    result = unchoir("lead", write_mix(tmp_path / "song.wav"), "--after", ENTRY_NAME)
    assert result.returncode == 1 and f"`unchoir models pull {ENTRY_NAME}`" in result.stderr
    assert ("Download it?" in result.stderr) == (answer is not None) and not hub.offsets


@pytest.mark.parametrize("answer", [None, "y\n"])
def test_lead_after_model_without_vocals_is_refused_before_download(
    hub, unchoir, tmp_path, type_answer, answer
):
    if answer:
        type_answer(answer)
    result = unchoir("lead", write_mix(tmp_path / "song.wav"), "--after", "anvuew-karaoke")
    assert "makes no vocals" in result.stderr and "Download it?" not in result.stderr
