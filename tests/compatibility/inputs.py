"""Inputs that the tests share with make_fixtures.py. The fixtures depend on their exact values."""

import os
import shutil
from pathlib import Path

import numpy as np
from support import write_audio

FIXTURES = Path(__file__).with_name("fixtures")
SAMPLE_RATE = 16000
MODIFICATION_TIME = 1_700_000_000
LEAD_OPTIONS = {"unguided": {}, "notes": {"note": ["0,0.5,57", "0.5,1,59", "1,1.5,60"]}}


def make_voice(pitches):
    """Return a harmonic tone with vibrato, with half a second for each MIDI pitch."""
    pitch = np.repeat(pitches, SAMPLE_RATE // 2)
    pitch = pitch + 0.3 * np.sin(2 * np.pi * 5.5 * np.arange(len(pitch)) / SAMPLE_RATE)
    phase = 2 * np.pi * np.cumsum(440 * 2 ** ((pitch - 69) / 12)) / SAMPLE_RATE
    return (0.1 * sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 12))).astype(np.float32)


def make_duet():
    return make_voice([57, 59, 60]) + make_voice([66, 67, 64])


def copy_stems_model(directory):
    path = Path(shutil.copy(FIXTURES.parents[1] / "inference/samples/song-v1.onnx", directory / "song.onnx"))
    os.utime(path, (MODIFICATION_TIME, MODIFICATION_TIME))
    return path


def write_voices(directory):
    for name, lowest_pitch in {"alto": 60, "bass": 48, "tenor": 54}.items():
        voice = make_voice(lowest_pitch + np.tile([0, 2, 4, 5, 7, 4], 2))
        write_audio(directory / "voices" / name / "scale.wav", voice, SAMPLE_RATE)
    return directory / "voices"
