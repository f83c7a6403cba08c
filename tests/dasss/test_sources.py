"""Detecting, counting and pinning sources."""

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
    synthesize_talker,
)
from support import encode_audio

from unchoir.engine import separate
from unchoir.engine.audio.source import ArraySource
from unchoir.engine.evaluation import examples, synthesis
from unchoir.engine.evaluation.metrics import compute_sdr
from unchoir.engine.methods.dasss.innovation import compute_innovation
from unchoir.engine.methods.dasss.input_analysis import read_subsample
from unchoir.engine.methods.dasss.onsets import extract_onset_features
from unchoir.engine.methods.dasss.room_evidence import measure_evidence
from unchoir.engine.methods.dasss.room_peaks import COEFFICIENTS_PATH
from unchoir.engine.methods.dasss.room_search import RoomSearch

THREE_DIRECTIONS = (-60, 0, False), (5, 0, False), (50, 0, False)
LAYOUTS = {
    "two": [(-10, 0, False), (10, 0, False)],
    "hard": [(-100, 0, False), (0, 0, False), (100, 0, False)],
    "five": [(pan, 0, False) for pan in (-90, -45, 0, 40, 80)],
    "inverted": [(-50, 0, False), (0, 0, True), (55, 0, False)],
    "a metre apart": [(-15, 2.9, False), (0, 0.31, False), (12, -2.2, False)],
    "delay alone": [(0, 0.6, False), (0, 0, False), (0, -0.9, False)],
    "close microphones": [(-8, 0.1, False), (0, 0, False), (9, -0.08, False)],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_dasss_on_dry_layout_locates_and_separates_sources(name):
    images = make_images(*LAYOUTS[name])
    result = run_dasss(images)
    assert len(get_directions(result)) == len(images)
    for (pan, delay, inverted), expected in zip(get_directions(result), LAYOUTS[name], strict=True):
        assert (pan, delay, inverted) == (
            pytest.approx(expected[0], abs=1),
            pytest.approx(expected[1], abs=0.01),
            expected[2],
        )
    assert result.analysis["mode"] == "pairs" and not result.warnings
    assert compute_mean_sdr(images, result) > (9 if len(images) > 3 else 14)


@pytest.mark.parametrize("sample_rate", [11025, 44100, 96000])
def test_dasss_at_any_sample_rate_keeps_delays_and_window_duration(sample_rate):
    images = make_images((-40, 1.2), (0, 0), (45, -0.5), sample_rate=sample_rate)
    result = run_dasss(images, sample_rate)
    np.testing.assert_allclose(
        [direction[1] for direction in get_directions(result)], [1.2, 0, -0.5], atol=0.01
    )
    assert 128 < result.analysis["window_ms"] < 162
    assert compute_mean_sdr(images, result) > 14


@pytest.mark.parametrize("level", [1e-9, 1e4])
def test_dasss_at_extreme_level_returns_scaled_stems(level):
    images = make_images(*THREE_DIRECTIONS)
    unscaled, scaled = run_dasss(images).stems, run_dasss(images * level).stems
    assert all(compute_sdr(stem, scaled[name] / level) > 40 for name, stem in unscaled.items())


def test_detection_with_source_20_db_down_counts_it():
    images = make_images(*THREE_DIRECTIONS) * np.float32([1, 1, 0.1])[:, None, None]
    assert len(get_directions(run_dasss(images))) == 3


@pytest.mark.parametrize(
    ("name", "codec_options", "tolerance"),
    [
        ("band.mp3", {}, 3),
        ("band.ogg", {}, 3),
        ("band.m4a", {"aac_coder": "twoloop", "aac_is": "0"}, 3),
        ("band.m4a", {}, 3.5),  # intensity stereo rounds the drums' level difference to 9.03 dB: pan 56.8
    ],
)
@pytest.mark.parametrize("bit_rate", [128_000, 192_000])
def test_detection_on_lossy_input_finds_only_real_sources(tmp_path, name, codec_options, tolerance, bit_rate):
    encode_audio(
        tmp_path / name,
        examples.make_band_example().mixture,
        synthesis.SAMPLE_RATE,
        bit_rate=bit_rate,
        codec_options=codec_options,
    )
    detected = get_directions(separate(tmp_path / name, "dasss", output=tmp_path))
    assert [pan for pan, *_ in detected] == pytest.approx([-70, -25, 15, 60], abs=tolerance)


@pytest.mark.parametrize(("pan", "gain"), [(-100, 0.1), (-45, 0.1), (0, 0.3), (85, 0.05)])
def test_detection_with_quiet_treble_source_counts_it(pan, gain):
    spectrum = np.fft.rfft(synthesize_talker(7))
    spectrum[: len(spectrum) // 4] = 0
    treble = np.fft.irfft(spectrum)
    quiet = pan_source(treble * (gain * synthesize_talker(0).std() / treble.std()), pan)
    detected = get_directions(run_dasss(np.array([*make_images((-60,), (50,)), quiet])))
    assert [detected_pan for detected_pan, *_ in detected] == pytest.approx(sorted([-60, 50, pan]), abs=1)


@pytest.mark.parametrize("is_solo", [False, True])
def test_detection_with_quiet_centred_source_counts_it(is_solo):
    images = make_images((-60,), (50,), (0,)) * np.float32([1, 1, 0.15])[:, None, None]
    if is_solo:
        images[:2, :3000] = images[2, 3000:] = 0
    assert [pan for pan, *_ in get_directions(run_dasss(images))] == pytest.approx([-60, 0, 50], abs=1)


@pytest.mark.parametrize(
    "layout",
    [
        [(-20, 1.5, False), (0, 0.2, False), (20, -1.2, False)],
        [(-50, 0, False), (0, 0, True), (55, 0, False)],
        [(-40, 0, False), (30, 0, False)],
    ],
)
def test_detection_on_reverberant_layout_locates_sources(layout):
    result = run_dasss(make_images(*layout, reverb_level=0.6), duration=0.1)
    assert get_directions(result) == [
        (pytest.approx(pan, abs=8), pytest.approx(delay, abs=0.02), is_inverted)
        for pan, delay, is_inverted in layout
    ]
    assert result.analysis["mode"] == "room" and not result.warnings


def test_detection_on_long_reverberant_input_ignores_joins_of_subsample():
    images = np.tile(make_images((-20, 1.5), (20, -1.2), reverb_level=0.8), (1, 6, 1))
    result = run_dasss(images, mode="classic", duration=0.1)
    assert [delay for _, delay, _ in get_directions(result)] == pytest.approx([1.5, -1.2], abs=0.02)


@pytest.mark.parametrize("right_gain", [1, -1])
def test_detection_on_sustained_notes_in_room_counts_sources_at_either_polarity(right_gain):
    images = make_close_microphone_images([(-3, 0.12), (0, 0), (3, -0.12)]) * np.float32([1, right_gain])
    detected = get_directions(run_dasss(images, mode="classic", duration=0.1))
    assert sorted(delay for _, delay, _ in detected) == pytest.approx([-0.12, 0, 0.12], abs=0.04)
    assert all(is_inverted == (right_gain < 0) for *_, is_inverted in detected)


@pytest.mark.parametrize("reverb_level", [0, 0.6])
def test_sources_option_above_detected_count_adds_no_longer_delay(reverb_level):
    images = make_images((-40, 0.3), (30, -0.2), reverb_level=reverb_level)
    detected = get_directions(run_dasss(images, sources=5, mode="classic", duration=0.1))
    assert len(detected) == 5 and max(abs(delay) for _, delay, _ in detected) < 0.37


def test_compute_innovation_of_sustained_tone_keeps_only_its_onset():
    spectra = np.zeros((1, 2, 200, 3), np.complex64)
    spectra[:, :, 50:] = np.exp(0.7j * np.arange(150))[:, None]
    magnitudes = np.abs(compute_innovation(spectra))
    np.testing.assert_allclose(magnitudes[:, :, 50:52], 1, atol=1e-4)
    assert magnitudes[:, :, 70:].max() < 0.05


def test_room_coefficients_match_evidence_names():
    mixture = make_images((-40,), (30,), reverb_level=0.6).sum(axis=0)[:SAMPLE_RATE]
    search = RoomSearch(extract_onset_features(mixture, SAMPLE_RATE, len(mixture)))
    evidence = measure_evidence(search, search.propose_candidates())
    assert set(json.loads(COEFFICIENTS_PATH.read_bytes())) == set(evidence)


@pytest.mark.parametrize("sample_count", [1, 479, 481, 900, 3000])
def test_detection_on_very_short_noise_returns_finite_stems(sample_count):
    noise = np.random.default_rng(sample_count).normal(0, 0.1, (1, sample_count, 2)).astype(np.float32)
    stems = list(run_dasss(noise, sources=3).stems.values())
    np.testing.assert_allclose(np.sum(stems, axis=0), noise[0], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"source": ["pan=5", "pan=8,name=voice"]}, "source-1 (5R) and voice (8R) are too close"),
        ({"sources": 4}, "cannot be told apart"),
    ],
)
def test_warning_with_indistinct_sources_names_cause(options, cause):
    (warning,) = run_dasss(make_images(*THREE_DIRECTIONS), duration=0.1, **options).warnings
    assert cause in warning


def test_pins_at_detected_directions_reproduce_stems():
    images = make_images(*LAYOUTS["a metre apart"])
    detected = run_dasss(images)
    pinned = run_dasss(
        images, source=[f"pan={pan},delay={delay}" for pan, delay, _ in get_directions(detected)]
    )
    assert all(np.array_equal(pinned.stems[name], stem) for name, stem in detected.stems.items())


def test_pins_with_names_are_ordered_and_supplemented_by_peaks():
    images = make_images(*THREE_DIRECTIONS)
    fully_pinned = run_dasss(images, source=["pan=50,name=guitar", "ratio=0.325"])
    assert list(fully_pinned.stems) == ["source-1", "guitar"]
    assert [source["pin"] for source in fully_pinned.analysis["sources"]] == [1, 0]
    for options in (
        {"source": "pan=7,name=voice"},
        {"source": ["pan=7,name=voice", "pan=-60"], "sources": 3},
    ):
        partly_pinned = run_dasss(images, **options)
        assert list(partly_pinned.stems) == ["source-1", "voice", "source-3"]
        np.testing.assert_allclose(
            [direction[0] for direction in get_directions(partly_pinned)], [-60, 7, 50], atol=0.5
        )


@pytest.mark.parametrize("mode", ["classic", "pairs", "room"])
def test_pins_with_equal_direction_and_name_give_bounded_stems(mode):
    images = make_images(*THREE_DIRECTIONS)[:, :SAMPLE_RATE]
    result = run_dasss(images, source=["pan=5,name=residual"] * 2, mode=mode)
    assert list(result.analysis["shares"]) == list(result.stems)
    assert max(np.abs(stem).max() for stem in result.stems.values()) < 2 * np.abs(images.sum(axis=0)).max()


@pytest.mark.parametrize("source_count", [1, 2, 5])
def test_sources_option_with_any_count_sets_stem_count(source_count):
    assert len(run_dasss(make_images(*THREE_DIRECTIONS), sources=source_count).stems) == source_count


@pytest.mark.parametrize(
    ("gains", "reason"),
    [
        ((0, 0), "silent"),
        ((1, 1), "dual mono"),
        ((0, 1), "left channel is silent"),
        ((1, -0.5), "only in gain"),
    ],
)
def test_detection_with_single_direction_returns_one_source(gains, reason):
    result = separate(np.outer(synthesize_talker(0), gains), "dasss", rate=SAMPLE_RATE, sources=3)
    assert list(result.stems) == ["source-1"] and reason in result.notices[0]


def test_detection_on_diffuse_noise_returns_one_source():
    result = separate(
        np.random.default_rng(0).normal(0, 0.1, (5 * SAMPLE_RATE, 2)), "dasss", rate=SAMPLE_RATE
    )
    assert list(result.stems) == ["source-1"] and "no direction was detected" in result.notices[0]


def test_read_subsample_of_mostly_silent_track_is_bounded_and_contains_signal():
    signal, track = (
        pan_source(synthesize_talker(0), 30)[:SAMPLE_RATE],
        np.zeros((300 * SAMPLE_RATE, 2), np.float32),
    )
    track[171 * SAMPLE_RATE :][:SAMPLE_RATE] = signal
    subsample = read_subsample(ArraySource(track, SAMPLE_RATE), lambda _: None)
    assert len(subsample) < 25 * SAMPLE_RATE and np.sum(subsample**2) == pytest.approx(np.sum(signal**2))
