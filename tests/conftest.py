"""Fixtures for all tests. Helper functions are in support.py."""

import os
import subprocess

import pytest
from hypothesis import HealthCheck, settings

# Tests run in parallel, and PyTorch is very slow when its threads compete for cores.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolate_user_data(tmp_path_factory):
    """Isolate every test and fixture from the user's data directory and running engine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNCHOIR_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("UNCHOIR_PORT", "0")
        yield


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """An empty data directory for one test."""
    directory = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("UNCHOIR_HOME", str(directory))
    return directory


@pytest.fixture
def unchoir(tmp_path, monkeypatch, capfd):
    """Run a command in this process, from `tmp_path`. The result has returncode, stdout and stderr."""
    from unchoir.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        capfd.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return subprocess.CompletedProcess(arguments, status, *capfd.readouterr())

    return run_command
