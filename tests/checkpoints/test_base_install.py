"""Converting and running a checkpoint in a process that cannot import the `train` extra."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
from support import read_audio, write_audio

from unchoir.models.checkpoints.weights import read_weights

SAMPLE_DIRECTORY = Path(__file__).parent / "samples"
PROGRAM = """
import sys

sys.modules.update(dict.fromkeys(["torch", "onnx_ir", "onnxscript", "scipy", "sympy", "tensorboard"]))
from unchoir.cli.main import main
import unchoir.models.checkpoints.download

for name, *arguments in (["ckpt", sys.argv[1]], ["safe", "w.safetensors"], ["int8", sys.argv[1], "--int8"]):
    assert main(["models", "import", *arguments, "--config", sys.argv[2], "--name", name]) == 0
    assert main(["stems", "song.wav", "--model", name, "-o", name]) == 0
"""


def test_import_command_with_torch_blocked_matches_reference_output(tmp_path, home):
    expected = np.load(SAMPLE_DIRECTORY / "expected.npz")
    write_audio(tmp_path / "song.wav", expected["input"])
    safetensors.numpy.save_file(read_weights(SAMPLE_DIRECTORY / "model.ckpt"), tmp_path / "w.safetensors")
    command = [
        sys.executable,
        "-c",
        PROGRAM,
        SAMPLE_DIRECTORY / "model.ckpt",
        SAMPLE_DIRECTORY / "model.yaml",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    for name, max_relative_error in (("ckpt", 1e-4), ("safe", 1e-4), ("int8", 0.05)):
        error = read_audio(tmp_path / name / "song" / "vocals.wav") - expected["vocals"]
        assert np.linalg.norm(error) < max_relative_error * np.linalg.norm(expected["vocals"])
    assert (home / "models" / "int8.onnx").stat().st_size < 0.7 * (
        home / "models" / "ckpt.onnx"
    ).stat().st_size
