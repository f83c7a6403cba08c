import subprocess
import sys

import numpy as np
from support import write_audio

PROGRAM = "import sys; from unchoir.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"


def test_lead_command_on_mono_without_guide_imports_no_compiler_or_parser(tmp_path):
    write_audio(tmp_path / "song.wav", np.zeros((8000, 1), np.float32), 16_000)
    command = [sys.executable, "-c", PROGRAM, "lead", tmp_path / "song.wav", "-o", tmp_path]
    modules = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert (tmp_path / "song/lead.wav").exists()
    assert not modules & {"numba", "unchoir.engine.guides.reader", "unchoir.engine.guides.writer"}
