"""The lead's stereo image, from an imperfect mask."""

import numpy as np
import pytest
from dasss.mixtures import pan_source, synthesize_reverb, synthesize_talker

from unchoir.engine.audio.stft import Stft
from unchoir.engine.methods.lead.stereo_filter import estimate_lead_image

STFT = Stft(1536, 384)


def measure_gain_over_mask(lead, backing):
    """Return the filter's gain in dB over a softened ideal mask with errors that span several frames."""
    lead, backing = STFT.compute_spectra(lead), STFT.compute_spectra(backing)
    power, backing_power = (np.square(np.abs(signal)).sum(axis=0) + 1e-6 for signal in (lead, backing))
    errors = np.random.default_rng(0).standard_normal(power.shape).repeat(4, 0).repeat(3, 1)
    ratios = np.clip(power / backing_power, 1e-3, 1e3) ** 0.6 * np.exp(errors[: len(power), : power.shape[1]])
    mask, mixture = (ratios / (1 + ratios)).astype(np.complex64), lead + backing
    mask_error, filter_error = (
        np.linalg.norm(lead - signal) for signal in (mixture * mask, estimate_lead_image(mixture, mask))
    )
    return 20 * np.log10(mask_error / filter_error)


@pytest.mark.parametrize(
    ("lead", "backing"),
    [
        ((0,), [(-70,), (40,), (85,)]),
        ((-75,), [(-25,), (25,), (75,)]),
        ((0, 0.5), [(0, 0.1), (0, -0.3), (0, -0.8)]),
        ((0,), [(0, 0, True)] * 3),
        ((0, 0, True), [(0,)] * 3),
    ],
    ids=["centred", "at the side", "spaced", "antiphase backing", "antiphase lead"],
)
def test_lead_image_with_distinct_directions_improves_on_mask(lead, backing):
    backing_audio = sum(
        pan_source(synthesize_talker(seed), *direction) for seed, direction in enumerate(backing, 1)
    )
    assert measure_gain_over_mask(pan_source(synthesize_talker(0), *lead), backing_audio) > 2


def test_lead_image_with_reverberant_backing_improves_on_mask():
    backing_audio = synthesize_talker(1) + synthesize_talker(2)
    assert (
        measure_gain_over_mask(
            pan_source(synthesize_talker(0), 0),
            pan_source(backing_audio, 0) / 2 + synthesize_reverb(backing_audio, 1, 0),
        )
        > 0
    )


def test_lead_image_with_silent_lead_leaks_no_backing():
    spectra = STFT.compute_spectra(
        pan_source(synthesize_talker(1), -60) + 0.5 * pan_source(synthesize_talker(2), 60)
    )
    mask = np.full(spectra.shape[1:], 0.03, np.complex64)
    assert np.linalg.norm(estimate_lead_image(spectra, mask)) < 1.1 * np.linalg.norm(spectra * mask)


@pytest.mark.parametrize("frame_count", [1, 40])
def test_lead_image_of_dual_mono_equals_masked_input(frame_count):
    mono, mask = np.random.default_rng(0).standard_normal((2, frame_count, 60), np.float32).view(np.complex64)
    spectra = np.array([mono, mono])
    np.testing.assert_allclose(estimate_lead_image(spectra, mask), spectra * mask, atol=1e-3)


@pytest.mark.parametrize("level", [0, 1])
def test_lead_image_with_silence_or_binary_mask_is_exact(level):
    spectra = level * STFT.compute_spectra(
        pan_source(synthesize_talker(0), -30) + pan_source(synthesize_talker(1), 60)
    )
    for value in (0, 1):
        image = estimate_lead_image(spectra, np.full(spectra.shape[1:], value, np.complex64))
        np.testing.assert_allclose(image, value * spectra, atol=1e-3)
