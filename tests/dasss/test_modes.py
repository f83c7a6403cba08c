"""The stems and the analysis of each mode."""

import io
import json

import numpy as np
import pytest
from dasss.mixtures import (
    SAMPLE_RATE,
    compute_mean_sdr,
    get_directions,
    make_close_microphone_images,
    make_images,
    pan_source,
    run_dasss,
    synthesize_instrument,
    synthesize_talker,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import DATA_DIRECTORY, write_audio

from unchoir.engine import separate
from unchoir.engine.errors import UnchoirError
from unchoir.engine.evaluation.datasets import find_cases
from unchoir.engine.evaluation.metrics import compute_sdr
from unchoir.engine.evaluation.scoring import score_stereo
from unchoir.engine.methods.dasss import input_analysis
from unchoir.engine.methods.dasss.demixer import demix_blocks
from unchoir.engine.methods.dasss.direction import Direction, compute_steering_vectors
from unchoir.engine.methods.dasss.full_rank import FullRankDemixer, fit_room_model
from unchoir.engine.methods.dasss.pairs import PairsDemixer
from unchoir.engine.methods.dasss.spectral_model import approximate_magnitudes, fit_bases
from unchoir.engine.methods.dasss.stft_config import StftConfig

THREE_DIRECTIONS = (-60,), (5,), (50,)
PAIRS = [f"{winner},{runner_up}" for winner in (1, 2, 3) for runner_up in (1, 2, 3) if winner != runner_up]
BENCHMARK_DIRECTORY = DATA_DIRECTORY / "bench" / "stereo"


def test_pairs_mode_on_dry_mixture_exceeds_classic_sdr():
    images = make_images(*THREE_DIRECTIONS)
    classic = run_dasss(images, mode="classic")
    assert list(classic.stems) == ["source-1", "source-2", "source-3", "residual"]
    assert 9 < compute_mean_sdr(images, classic) < compute_mean_sdr(images, run_dasss(images)) - 3
    assert compute_mean_sdr(images[:2], run_dasss(images[:2])) > 30


def test_spectral_model_of_two_notes_restores_missing_partial():
    notes = np.float32([[1, 0, 1, 0, 1, 0, 1, 0], [0, 1, 0, 1, 0, 1, 0, 1]])
    bases = fit_bases(np.tile(notes, (1, 20, 1)), 32)
    damaged = np.float32([[[1, 0, 1, 0, 0, 0, 1, 0]]])
    restored = approximate_magnitudes(damaged, bases, 4)[0, 0]
    assert restored[::2].min() > 0.6 and restored[1::2].max() < 1e-3


def test_auto_mode_on_reverberant_mixture_selects_room():
    images = make_images((-20, 1.5), (0, 0.2), (20, -1.2), reverb_level=0.8)
    auto = run_dasss(images, sources=3)
    assert auto.analysis["mode"] == "room" and auto.analysis["thresholds"] == []
    assert compute_mean_sdr(images, auto) > max(
        7, compute_mean_sdr(images, run_dasss(images, sources=3, mode="pairs")) + 3
    )


def test_room_mode_on_panned_reverberant_sources_separates_them():
    images = make_images(*THREE_DIRECTIONS, reverb_level=0.3)
    assert compute_mean_sdr(images, run_dasss(images, mode="room")) > 9


def test_auto_mode_on_sustained_notes_at_close_microphones_selects_room_and_possible_delays():
    directions = (-3, 0.12), (0, 0), (3, -0.12)
    images = make_close_microphone_images(directions)
    result = run_dasss(images, sources=3)
    assert result.analysis["mode"] == "room"
    delays = sorted(delay for _, delay, _ in get_directions(result))
    assert delays == pytest.approx([-0.12, 0, 0.12], abs=0.04)
    assert (
        compute_mean_sdr(images, result)
        > compute_mean_sdr(images, run_dasss(images, sources=3, mode="pairs")) + 1
    )


@pytest.mark.parametrize("mode", ["pairs", "room"])
def test_window_for_sustained_notes_is_longer_than_for_speech(mode):
    notes = np.array([pan_source(synthesize_instrument(seed), pan) for seed, pan in enumerate((-40, 40))])
    speech = make_images((-40,), (40,))
    windows = [run_dasss(images, mode=mode, duration=0.1).analysis["window_ms"] for images in (speech, notes)]
    assert windows[1] > 1.2 * windows[0]
    assert run_dasss(notes, mode="classic", duration=0.1).analysis["window_ms"] == 96


def test_room_demixer_in_chunks_equals_single_transform():
    mixture = make_images(*THREE_DIRECTIONS, reverb_level=0.3).sum(axis=0)[:12_000]
    config = StftConfig(SAMPLE_RATE, 24)
    directions = [Direction.from_pan(pan) for (pan,) in THREE_DIRECTIONS]
    gains = compute_steering_vectors(directions, config.frequencies_khz)
    padded = config.stft.transform_frames(np.pad(mixture, ((240, 240), (0, 0))))
    demixer = FullRankDemixer(fit_room_model(gains, [padded], True, 1, lambda _: None))
    expected = [config.stft.overlap_add(stem)[240:12_240] for stem in demixer.separate_spectra(padded)]
    blocks = list(demix_blocks([mixture], demixer, config, 3, 2))
    assert len(blocks) > 1
    np.testing.assert_allclose(np.concatenate(blocks, axis=1), expected, atol=1e-4)


def test_threshold_at_extremes_assigns_all_or_no_bins():
    images = make_images(*THREE_DIRECTIONS)
    max_thresholds = [f"{pair}=1" for pair in PAIRS]
    classic, pairs = (
        run_dasss(images, mode=mode, threshold=max_thresholds, window=96) for mode in ("classic", "pairs")
    )
    assert np.abs(classic.stems["residual"]).max() < 1e-6
    assert all(np.allclose(stem, classic.stems[name], atol=1e-6) for name, stem in pairs.stems.items())

    result = run_dasss(images, mode="classic", threshold=["1,2=0", "1,3=0"])
    assert not result.stems["source-1"].any() and result.analysis["shares"]["source-1"] == 0
    assert np.array_equal(result.stems["source-3"], run_dasss(images, mode="classic").stems["source-3"])
    first_pair = result.analysis["thresholds"][0]
    assert (first_pair["winner"], first_pair["runner_up"], first_pair["value"]) == (1, 2, 0) and first_pair[
        "automatic"
    ] > 0


def test_threshold_when_inapplicable_raises_or_warns():
    with pytest.raises(UnchoirError, match="threshold 1,4"):
        run_dasss(make_images(*THREE_DIRECTIONS), threshold="1,4=0.1")
    assert (
        "no thresholds"
        in run_dasss(make_images(*THREE_DIRECTIONS), mode="room", threshold="1,2=0.1").notices[-1]
    )


@pytest.mark.parametrize("mode", ["auto", "pairs", "room"])
def test_cancelled_rendering_in_any_mode_returns_mono_sources(mode):
    result = run_dasss(make_images(*THREE_DIRECTIONS), cancelled=True, mode=mode)
    assert list(result.stems) == ["source-1", "source-2", "source-3"]
    assert all(
        compute_sdr(synthesize_talker(seed), stem.ravel()) > 8
        for seed, stem in enumerate(result.stems.values())
    )


@settings(max_examples=12)
@given(st.integers(1, 30_000), st.lists(st.integers(0, 30_000), max_size=4), st.integers(1, 3))
def test_demix_blocks_with_any_boundaries_equals_single_transform(length, split_indices, thread_count):
    mixture, config = make_images(*THREE_DIRECTIONS).sum(axis=0)[:length], StftConfig(SAMPLE_RATE, 24)
    stft, gains = (
        config.stft,
        compute_steering_vectors(
            [Direction.from_pan(pan) for (pan,) in THREE_DIRECTIONS], config.frequencies_khz
        ),
    )
    padded = stft.transform_frames(np.pad(mixture, ((240, 240), (0, 0))))
    pairs = PairsDemixer(gains, config.frequencies_khz, np.zeros((3, 3), np.float32), [padded])
    expected = [stft.overlap_add(stem)[240 : 240 + length] for stem in pairs.separate_spectra(padded)]
    blocks = list(demix_blocks(np.split(mixture, sorted(split_indices)), pairs, config, 3, thread_count))
    np.testing.assert_allclose(np.concatenate(blocks, axis=1), expected, atol=1e-4)
    np.testing.assert_allclose(np.sum(expected, axis=0), mixture, atol=1e-5)


def test_analysis_of_three_sources_is_compact_and_matches_stems(tmp_path):
    result = run_dasss(
        make_images((-60, 0.4), (5, 0), (50, -0.3)), mode="classic", window=64, plot=tmp_path / "a.png"
    )
    analysis = result.analysis
    assert len(json.dumps(analysis, allow_nan=False, separators=(",", ":"))) < 12_000
    assert analysis["window_ms"] == pytest.approx(64, rel=0.1)

    energy = np.array([np.sum(stem * sum(result.stems.values())) for stem in result.stems.values()])
    np.testing.assert_allclose(list(analysis["shares"].values()), energy / energy.sum(), atol=0.02)
    assert sum(pair["share"] for pair in analysis["thresholds"]) == pytest.approx(1, abs=1e-3)

    cells = np.array(analysis["histogram"]["cells"])
    delays = np.linspace(*analysis["histogram"]["delay"], len(cells))
    for source in analysis["sources"]:
        column = cells[:, round((source["pan"] + 100) / 2)]
        assert column.max() > 50 and delays[column.argmax()] == pytest.approx(source["delay"], abs=0.03)
    assert len(Image.open(io.BytesIO(*result.files.values())).getcolors(1 << 20)) > 100


def test_input_analysis_of_unchanged_file_is_cached(tmp_path, monkeypatch):
    calls, read_subsample = [], input_analysis.read_subsample
    monkeypatch.setattr(
        input_analysis, "read_subsample", lambda *arguments: calls.append(1) or read_subsample(*arguments)
    )
    path = write_audio(tmp_path / "mix.wav", make_images(*THREE_DIRECTIONS).sum(axis=0))

    def count_stems(**options):
        return len(separate(path, "dasss", output=tmp_path / "stems", duration=0.5, **options).stems)

    assert (count_stems(), count_stems(sources=2), len(calls)) == (3, 2, 1)
    write_audio(path, make_images(*THREE_DIRECTIONS[:2]).sum(axis=0)[:-1])
    assert (count_stems(), len(calls)) == (2, 2)


@pytest.mark.skipif(not BENCHMARK_DIRECTORY.is_dir(), reason="needs the benchmark recordings")
@pytest.mark.parametrize(("name", "min_sdr"), [("panned", 12.5), ("spaced", 12.5), ("room", 7.0)])
@pytest.mark.slow
def test_dasss_on_real_recordings_exceeds_min_sdr(name, min_sdr):
    scores = [score_stereo(case, {}) for case in find_cases(BENCHMARK_DIRECTORY) if case.set_name == name]
    assert np.mean([score.sdr for score in scores]) > min_sdr
    assert all(score.counted == score.sources for score in scores)
