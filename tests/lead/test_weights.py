"""Regression tests of the bundled weights: separation quality, and response to guides."""

import numpy as np
import pytest
from support import DATA_DIRECTORY, read_audio

from unchoir.engine import separate
from unchoir.engine.evaluation.examples import make_phonemes, make_quartet_example
from unchoir.engine.evaluation.metrics import compute_si_sdr_improvement
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE, synthesize_voice
from unchoir.engine.guides.guide import Note
from unchoir.engine.guides.writer import write_guide

BENCHMARK_DIRECTORY = DATA_DIRECTORY / "bench" / "lead"


def synthesize_singer(pitches, syllables, beat_seconds, seed):
    notes = [
        Note(0.2 + beat_seconds * index, 0.2 + beat_seconds * (index + 1), pitch)
        for index, pitch in enumerate(pitches)
    ]
    phonemes = make_phonemes(notes, syllables.split())
    audio = synthesize_voice(notes, phonemes, round(6.4 * SAMPLE_RATE), 1.0, np.random.default_rng(seed))
    return audio.astype(np.float32), write_guide(".lab", phonemes=phonemes, duration_seconds=6.4)


def test_bundled_model_with_equal_singers_follows_phonemes(tmp_path):
    singers = [
        synthesize_singer((60, 62, 64, 67, 65, 64, 62, 60, 59, 60, 65, 67), "ma ni lo me nu la", 0.5, 1),
        synthesize_singer((67, 65, 57, 59, 60, 67, 69, 64, 57, 62), "li no ma nu le", 0.6, 2),
    ]
    mixture = singers[0][0] + singers[1][0]
    for audio, labels in singers:
        (tmp_path / "words.lab").write_bytes(labels)
        lead = separate(mixture, rate=SAMPLE_RATE, lyrics=tmp_path / "words.lab").stems["lead"]
        assert compute_si_sdr_improvement(audio, lead, mixture) > 6


@pytest.mark.slow
def test_bundled_model_with_melody_separates_inner_voice(tmp_path):
    example = make_quartet_example()
    request = example.save(tmp_path)
    assert example.score_stems(separate(request.input, output=tmp_path, melody=request.melody))["lead"] > 9


@pytest.mark.skipif(not BENCHMARK_DIRECTORY.exists(), reason="needs the benchmark recordings")
@pytest.mark.parametrize(
    ("case", "guides", "min_improvement"),
    [
        ("acappella-004a1", {}, 10),
        ("choir-1111", {}, 8),
        ("twosongs-dev1a", {"lyrics": "phonemes.lab"}, 7),
        ("twosongs-dev1b", {"lyrics": "phonemes.lab"}, 7),
        ("inner-alto1111", {"melody": "melody.mid"}, 11),
    ],
)
@pytest.mark.slow
def test_bundled_model_on_real_recordings_exceeds_min_improvement(tmp_path, case, guides, min_improvement):
    directory = BENCHMARK_DIRECTORY / case
    result = separate(
        directory / "mix.flac", output=tmp_path, **{key: directory / name for key, name in guides.items()}
    )
    assert (
        compute_si_sdr_improvement(
            read_audio(directory / "lead.flac"),
            read_audio(result.stems["lead"]),
            read_audio(directory / "mix.flac"),
        )
        > min_improvement
    )
