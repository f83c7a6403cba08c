"""Opens a model file in ONNX Runtime, on the fastest available device, and caches the session."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import FileSignature, get_file_signature
from unchoir.engine.inference.metadata import (
    ModelMetadata,
    PitchFirstMetadata,
    read_metadata,
    verify_checksum,
)

CPU, CUDA, DIRECTML = "CPUExecutionProvider", "CUDAExecutionProvider", "DmlExecutionProvider"
# Core ML is excluded: it may compute in half precision, where the norm's floor underflows.
_ACCELERATOR_NAMES = {CUDA: "CUDA", DIRECTML: "DirectML"}
_POLL_INTERVAL_SECONDS = 0.1
_MAX_CACHED_MODELS = 2  # a lead model, and the stems model before it

_ACCELERATOR_LOCK = threading.Lock()


@dataclass(frozen=True)
class Model:
    path: Path
    metadata: ModelMetadata
    session: onnxruntime.InferenceSession

    @property
    def device(self) -> str:
        return _ACCELERATOR_NAMES.get(self.session.get_providers()[0], "CPU")

    def run(
        self, inputs: Mapping[str, NDArray[Any]], raise_if_cancelled: Callable[[], None] = lambda: None
    ) -> dict[str, NDArray[Any]]:
        """Return the outputs for `inputs` by name, polling `raise_if_cancelled` during a long run."""
        names = [output.name for output in self.session.get_outputs()]
        options = onnxruntime.RunOptions()

        def run_session() -> Any:
            # DirectML does not support concurrent calls to `run`.
            with _ACCELERATOR_LOCK if DIRECTML in self.session.get_providers() else nullcontext():
                return self.session.run(names, inputs, options)

        with ThreadPoolExecutor(1) as pool:
            outputs = pool.submit(run_session)
            try:
                while not wait([outputs], _POLL_INTERVAL_SECONDS).done:
                    raise_if_cancelled()
            finally:
                options.terminate = True
        return dict(zip(names, outputs.result(), strict=True))


def open_model(path: Path, thread_count: int) -> Model:
    """Load `path` for `thread_count` threads. Raises `UnchoirError` if it is missing, corrupt or too new."""
    read_metadata(path)
    return _load_model(path.absolute(), thread_count, get_file_signature(path))


@lru_cache(maxsize=_MAX_CACHED_MODELS)
def _load_model(path: Path, thread_count: int, _file_signature: FileSignature | None) -> Model:
    verify_checksum(path)
    metadata = read_metadata(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4  # errors are raised as exceptions
    if isinstance(metadata, PitchFirstMetadata):
        # A pattern reserves one block for each input shape, which the other shapes cannot reuse.
        options.enable_mem_pattern = False
        # If malloc shares freed blocks between threads, NumPy can reuse them between runs.
        options.enable_cpu_mem_arena = os.environ.get("MALLOC_ARENA_MAX") != "1"
    if metadata.is_optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # The 8-bit kernels run only on the CPU.
    providers = [] if metadata.is_int8 else onnxruntime.get_available_providers()
    accelerators = [name for name in _ACCELERATOR_NAMES if name in providers]
    try:
        return Model(path, metadata, _create_session(path, options, accelerators))
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        cause = " ".join(str(error).split())
        raise UnchoirError(
            f"{path}: ONNX Runtime {onnxruntime.__version__} cannot load it: {cause}"
        ) from error


def _create_session(
    path: Path, options: onnxruntime.SessionOptions, accelerators: list[str]
) -> onnxruntime.InferenceSession:
    if not accelerators:
        return onnxruntime.InferenceSession(path, options, [CPU])
    # ONNX Runtime prints an accelerator's errors to stdout, which would corrupt the output of `--json`.
    with _ACCELERATOR_LOCK, redirect_stdout(sys.stderr):
        if CUDA in accelerators:
            onnxruntime.preload_dlls()  # the nvidia-* wheels are not on the library search path
        options.enable_mem_pattern &= DIRECTML not in accelerators  # DirectML does not support it
        return onnxruntime.InferenceSession(path, options, [*accelerators, CPU])
