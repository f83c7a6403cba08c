"""GPU code paths, with a CPU session that reports a GPU provider."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime
import pytest

from unchoir.engine.inference.onnx_session import CUDA, DIRECTML, open_model


@pytest.fixture
def open_model_on(tmp_path, monkeypatch):
    """Return a function that opens a model on `provider`, with `on_run` in place of inference."""

    def open_with_provider(provider, on_run=None):
        class Session(onnxruntime.InferenceSession):
            def __init__(self, path, options, providers):
                print("session created")
                self.requested_providers = providers
                super().__init__(path, options, providers[-1:])

            def get_providers(self):
                return self.requested_providers

            def run(self, names, *_):
                on_run()
                return names

        monkeypatch.setattr(
            onnxruntime, "get_available_providers", lambda: [provider, "CPUExecutionProvider"]
        )
        monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
        monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("libraries preloaded"))
        return open_model(
            Path(shutil.copy(Path(__file__).with_name("samples") / "guided-v1.onnx", tmp_path)), 1
        )

    return open_with_provider


def run_concurrently(model):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.run, [{}] * 4))


def test_run_on_directml_is_serialized(open_model_on):
    events = []

    def record_run():
        events.append("start")
        time.sleep(0.02)
        events.append("stop")

    run_concurrently(open_model_on(DIRECTML, record_run))
    assert events == ["start", "stop"] * 4


def test_run_on_cuda_is_concurrent(open_model_on):
    barrier = threading.Barrier(4, timeout=60)
    run_concurrently(open_model_on(CUDA, barrier.wait))
    assert not barrier.broken


def test_open_model_on_cuda_preloads_libraries_and_keeps_stdout_empty(open_model_on, capsys):
    assert open_model_on(CUDA).device == "CUDA"
    assert capsys.readouterr() == ("", "libraries preloaded\nsession created\n")
