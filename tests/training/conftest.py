import numpy as np
import pytest
from support import write_audio

from unchoir.engine.evaluation.examples import make_phonemes
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE, synthesize_drums, synthesize_voice
from unchoir.engine.guides.guide import Note
from unchoir.engine.guides.writer import write_guide

DURATION_SECONDS = 7


def write_scale(path, lowest_pitch, seed, has_labels=True):
    """Write a scale of half-second notes from `lowest_pitch`, starting at 0.25 s, with optional labels."""
    notes = [
        Note(0.25 + 0.5 * index, 0.75 + 0.5 * index, lowest_pitch + step)
        for index, step in enumerate([0, 2, 4, 5, 7, 4] * 2)
    ]
    phonemes = make_phonemes(notes, ["ma", "ni", "lo", "me", "nu"])
    write_audio(
        path,
        synthesize_voice(notes, phonemes, DURATION_SECONDS * SAMPLE_RATE, 1.0, np.random.default_rng(seed)),
        SAMPLE_RATE,
    )
    if has_labels:
        path.with_suffix(".lab").write_bytes(
            write_guide(".lab", phonemes=phonemes, duration_seconds=DURATION_SECONDS)
        )


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """A directory with the subdirectories voices, rooms and songs."""
    pytest.importorskip("torch")
    directory = tmp_path_factory.mktemp("recordings")
    rng = np.random.default_rng(0)
    beats = synthesize_drums(np.arange(0.2, 6, 0.5), DURATION_SECONDS * SAMPLE_RATE, rng)
    for seed, (name, lowest_pitch) in enumerate({"alto": 60, "bass": 48, "tenor": 54}.items()):
        write_scale(directory / "voices" / name / "scale.wav", lowest_pitch, seed, has_labels=name != "bass")
    write_audio(directory / "voices" / "beats" / "loop.wav", beats, SAMPLE_RATE)
    (directory / "voices" / "index.csv").write_text(
        "Our singers\r\n\r\nVoice;Kind\r\nBeats;Percussion\r\n", "utf-8-sig"
    )
    write_audio(
        directory / "rooms" / "hall.wav", rng.standard_normal(8000) * np.exp(-np.arange(8000) / 1500) / 5
    )
    for seed, song in enumerate(("folk/one", "jazz/two")):
        write_scale(directory / "songs" / song / "lead_vocal.wav", 64 + seed, seed)
        write_scale(directory / "songs" / song / "bass.wav", 48, seed, has_labels=False)
        write_audio(directory / "songs" / song / "vocal_percussion.wav", beats, SAMPLE_RATE)
        write_audio(
            directory / "songs" / song / "mixture.wav", np.ones(DURATION_SECONDS * SAMPLE_RATE), SAMPLE_RATE
        )
    return directory
