"""Write the files in fixtures/ with the `unchoir` that is installed.

The committed fixtures come from commit 46e25aa. Never regenerate them with a later version.
"""

import io
import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from compatibility.inputs import (
    FIXTURES,
    LEAD_OPTIONS,
    MODIFICATION_TIME,
    SAMPLE_RATE,
    copy_stems_model,
    make_duet,
    write_voices,
)
from support import UNCHOIR, write_mix

from unchoir.engine import separate

SESSION = """\
version = 1

[defaults]
output = "out"  # a comment
format = "wav16"

[[job]]
input = "band.wav"
method = "dasss"
mode = "classic"
source = ["pan=-60,name=guitar", "pan=60,delay=0.1"]
threshold = ["1,2=0.15"]
window = 64
start = 0.1
duration = 0.3
plot = "band.png"

[[job]]
input = "band.wav"
method = "stems"
model = "song.onnx"
overlap = 1.5

[[job]]
input = "band.wav"
lyrics = "合唱.lrc"
language = "es"
encoding = "utf-8"
offset = -0.05
note = ["0.1,0.4,57"]
export-melody = true

[[job]]
input = "band.wav"
marker = ["0.1,0.4,la, la"]
after = "song.onnx"

# This job finds its lyrics as a sidecar.
[[job]]
input = "合唱.wav"
"""


def write_finished_session(directory):
    """The archive preserves modification times, which are part of each manifest's fingerprint."""
    (directory / "session.toml").write_text(SESSION, encoding="utf-8")
    (directory / "合唱.lrc").write_text("[00:00.10]la la\n", encoding="utf-8")
    model_path = copy_stems_model(directory)
    for name in ("band.wav", "合唱.wav"):
        write_mix(directory / name, 0.5, 8000)
    for path in directory.iterdir():
        os.utime(path, (MODIFICATION_TIME, MODIFICATION_TIME))
    subprocess.run([*UNCHOIR, "run", "session.toml"], cwd=directory, check=True)
    model_path.unlink()  # the tests copy it again
    (directory / "band.png").write_bytes(b"")  # to keep the archive small

    def remove_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(FIXTURES / "finished-session.tar.xz", "w:xz") as archive:
        archive.add(directory, ".", filter=remove_owner)


def write_training_state(directory):
    """Fill each weight tensor with a distinct constant, so that the state compresses to kilobytes."""
    command = ["train", "--voices", write_voices(directory), "-o", "run", "--steps", "1", "--batch", "1"]
    subprocess.run([*UNCHOIR, *command], cwd=directory, check=True)
    state = torch.load(directory / "run/state.pt", weights_only=True)
    generator = np.random.default_rng(0)
    for name, weight in state["weights"].items():
        weight.fill_(generator.uniform(-0.02, 0.02))
        state["average"][name].copy_(-weight)
    for optimizer in state["optimisers"]:
        for moments in optimizer["state"].values():
            for name, moment in moments.items():
                if name != "step":
                    moment.fill_(generator.uniform(0.001, 0.002))
    torch.save(state, content := io.BytesIO())
    (FIXTURES / "state.pt.xz").write_bytes(lzma.compress(content.getvalue()))


def write_expected_leads():
    for name, options in LEAD_OPTIONS.items():
        lead = separate(make_duet(), rate=SAMPLE_RATE, **options).stems["lead"]
        soundfile.write(FIXTURES / f"lead-{name}.flac", lead, SAMPLE_RATE)


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    write_expected_leads()
    for write_fixture in (write_finished_session, write_training_state):
        with tempfile.TemporaryDirectory() as directory:
            write_fixture(Path(directory))
