import json

import numpy as np
import pytest
from support import make_panned_sources, write_audio

from unchoir.engine.audio.source import ArraySource
from unchoir.engine.errors import UsageError
from unchoir.engine.evaluation.datasets import Case, find_guide_files
from unchoir.engine.evaluation.examples import make_quartet_example
from unchoir.engine.evaluation.metrics import (
    compute_sdr,
    compute_si_sdr,
    compute_si_sdr_improvement,
    match_estimates,
)
from unchoir.engine.evaluation.scoring import score_by_overlap
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE

SINE, COSINE = (wave(2 * np.pi * np.arange(8000) / 100)[:, None] for wave in (np.sin, np.cos))


def test_metrics_known_errors_give_exact_scores():
    assert compute_sdr(SINE, SINE + 0.1 * COSINE) == pytest.approx(20)
    assert compute_sdr(SINE, 0.5 * SINE) == pytest.approx(6.02, abs=0.01)
    assert compute_si_sdr(SINE, 3 * (SINE + 0.1 * COSINE) + 1) == pytest.approx(20)
    assert compute_si_sdr_improvement(SINE, SINE + 0.1 * COSINE, SINE + COSINE) == pytest.approx(20)
    assert compute_si_sdr(SINE, 0 * SINE) < -100


def test_match_estimates_missing_source_is_silence():
    first, second, third = match_estimates([SINE, COSINE, SINE * COSINE], [COSINE, SINE])
    assert first is SINE and second is COSINE and not third.any()


def test_score_by_overlap_backing_labels_group_by_part_count(tmp_path):
    (tmp_path / "backing").mkdir()
    (tmp_path / "phonemes.lab").write_text("0 4000000 a\n4000000 8000000 i\n8000000 10000000 pau\n")
    (tmp_path / "backing" / "alto.lab").write_text("0 8000000 a\n8000000 10000000 pau\n")
    (tmp_path / "backing" / "bass.lab").write_text("0 4000000 a\n4000000 10000000 o\n")
    estimate = SINE + COSINE * np.where(np.arange(8000) < 3200, 0.1, 0.01)[:, None]
    scores = score_by_overlap(tmp_path, ArraySource(SINE + COSINE, 8000), SINE, estimate)
    assert scores == pytest.approx({2: 20, 0: 40})


def test_find_guide_files_joins_only_lyrics_with_melody(tmp_path):
    files = {"lyrics": tmp_path / "words.txt", "melody": tmp_path / "melody.mid"}
    for path in files.values():
        path.touch()
    case = Case(tmp_path, {}, "all", None)
    assert find_guide_files(case, "words+melody") == files
    with pytest.raises(UsageError, match="two kinds of lyrics"):
        find_guide_files(case, "lines+words")


@pytest.mark.slow
def test_evaluate_lead_and_stereo_cases_prints_scores(unchoir, tmp_path):
    images = make_panned_sources(32000)
    for number, image in enumerate(images[::-1], 1):
        write_audio(tmp_path / "trio" / f"source-{number}.wav", image)
    write_audio(tmp_path / "trio" / "mix.wav", images.sum(axis=0))
    example = make_quartet_example()
    write_audio(tmp_path / "sung" / "mix.flac", example.mixture, SAMPLE_RATE, "PCM_24")
    write_audio(tmp_path / "sung" / "lead.flac", example.stems["lead"], SAMPLE_RATE, "PCM_24")
    (tmp_path / "sung" / "melody.mid").write_bytes(example.guides["melody"][1])
    (tmp_path / "sung" / "case.json").write_text('{"set": "ode"}')

    lead_score, stereo_score = map(
        json.loads, unchoir("evaluate", ".", "--guides", "melody,words", "--json").stdout.splitlines()
    )
    assert (lead_score["set"], lead_score["guide"], stereo_score["sources"]) == ("ode", "melody", 3)
    assert min(lead_score["lead"], lead_score["backing"], stereo_score["sdr"]) > 5
    table = unchoir("evaluate", ".", "--guides", "melody").stdout
    assert all(
        f"{score:.1f}" in table for score in (lead_score["lead"], lead_score["backing"], stereo_score["sdr"])
    )
    assert "did you mean 'ode'" in unchoir("evaluate", ".", "--sets", "odes").stderr
