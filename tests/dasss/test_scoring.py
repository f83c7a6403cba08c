"""The kernels against the published formulas, in the notation of the paper."""

import numpy as np
import pytest

from unchoir.engine.methods.dasss.classic import CancelledDemixer, ClassicDemixer
from unchoir.engine.methods.dasss.direction import Direction, compute_steering_vectors
from unchoir.engine.methods.dasss.scoring import UNASSIGNED, cancel_sources, compute_determinants, score_bins
from unchoir.engine.methods.dasss.thresholds import BUCKET_COUNT, find_first_cluster_end

FREQUENCIES_KHZ = np.linspace(0, 8, 67, dtype=np.float32)
W = 2 * np.pi * FREQUENCIES_KHZ
RATIOS, DELAYS = np.array([0.3, 0.9, 1.4, 4.0]), np.array([0.2, 0.0, -0.07, 0.5])
GAINS = compute_steering_vectors(
    [Direction(np.arctan(a), d) for a, d in zip(RATIOS, DELAYS, strict=True)], FREQUENCIES_KHZ
)
X = np.random.default_rng(0).standard_normal((2, 9, 2 * len(FREQUENCIES_KHZ)), np.float32).view(np.complex64)
MAX_THRESHOLDS = np.ones((4, 4), np.float32)

Y = np.array([X[0] - np.exp(1j * W * d) * X[1] / a for a, d in zip(RATIOS, DELAYS, strict=True)])
U = (RATIOS / np.sqrt(1 + RATIOS**2))[:, None, None] * np.abs(Y)


def compute_alpha(u, v):
    return 1 - RATIOS[v] / RATIOS[u] * np.exp(1j * W * (DELAYS[u] - DELAYS[v]))


def test_cancel_sources_on_random_spectra_matches_published_y():
    np.testing.assert_allclose(cancel_sources(X, GAINS) / GAINS[:, 1, None], Y, atol=1e-4)
    np.testing.assert_allclose(np.abs(cancel_sources(X, GAINS)), U, atol=1e-5)


@pytest.mark.parametrize(("i", "g"), [(0, 1), (3, 0), (2, 3), (1, 1)])
def test_determinants_for_any_pair_match_published_predictions(i, g):
    predicted = compute_determinants(GAINS)[g, i] * X[0] / GAINS[g, 0] / GAINS[i, 1]
    np.testing.assert_allclose(predicted, compute_alpha(i, g) * X[0], atol=1e-4)
    expected_error = np.sqrt(1 + RATIOS[g] ** 2) / RATIOS[i] * np.abs(cancel_sources(X, GAINS)[g])
    np.testing.assert_allclose(np.abs(compute_alpha(i, g) * X[0] - Y[i]), expected_error, atol=1e-4)


def test_classic_demixer_with_pair_thresholds_assigns_lowest_error_source():
    f = U / U.sum(axis=0)
    winner, runner_up = np.argsort(f, axis=0)[:2]
    scores = score_bins(cancel_sources(X, GAINS))
    assert np.array_equal(scores.winner, winner) and np.array_equal(scores.runner_up, runner_up)
    np.testing.assert_allclose(scores.error, f.min(axis=0), atol=1e-6)

    thresholds = np.random.default_rng(1).uniform(0, 0.25, (4, 4)).astype(np.float32)
    assignments = np.where(f.min(axis=0) < thresholds[winner, runner_up], winner, UNASSIGNED)
    for stem, source_index in zip(
        ClassicDemixer(GAINS, thresholds).separate_spectra(X), (0, 1, 2, 3, UNASSIGNED), strict=True
    ):
        assert stem.any() and np.array_equal(stem, X * (assignments == source_index))


def test_score_bins_with_swapped_channels_is_symmetric():
    mirrored = compute_steering_vectors(
        [Direction(np.arctan(1 / a), -d) for a, d in zip(RATIOS, DELAYS, strict=True)], FREQUENCIES_KHZ
    )
    scores, mirrored_scores = (
        score_bins(cancel_sources(X, GAINS)),
        score_bins(cancel_sources(X[::-1].copy(), mirrored)),
    )
    assert np.array_equal(scores.winner, mirrored_scores.winner)
    np.testing.assert_allclose(scores.error, mirrored_scores.error, atol=1e-5)


def test_cancelled_demixer_on_random_spectra_returns_bounded_y_over_alpha():
    scores, stems = (
        score_bins(cancel_sources(X, GAINS)),
        list(CancelledDemixer(GAINS, MAX_THRESHOLDS).separate_spectra(X)),
    )
    for g, i in ((1, 0), (0, 2), (3, 1)):
        bins = (
            (scores.winner == g) & (scores.runner_up == i) & (np.abs(compute_determinants(GAINS)[g, i]) > 0.3)
        )
        # The paper scales a source to the left channel; a stem has the power of both channels.
        assert bins.any()
        np.testing.assert_allclose(
            (stems[g][0] * GAINS[g, 0])[bins], (Y[i] / compute_alpha(i, g))[bins], rtol=2e-3
        )

    equal_pan_gains = compute_steering_vectors([Direction(0.7, 0.0), Direction(0.7, 0.5)], FREQUENCIES_KHZ)
    assert all(
        np.abs(stem).max() < 20 * np.abs(X).max()
        for stem in CancelledDemixer(equal_pan_gains, MAX_THRESHOLDS).separate_spectra(X)
    )


def make_cluster(centre, width=2.0):
    return np.exp(-(((np.arange(BUCKET_COUNT) - centre) / width) ** 2))


@pytest.mark.parametrize(
    ("histogram", "min_index", "max_index"),
    [
        (make_cluster(2) + 0.8 * make_cluster(22, 5), 5, 13),
        (0.7 * make_cluster(8) + make_cluster(28, 4), 11, 21),
        (0.05 * make_cluster(1) + make_cluster(14) + make_cluster(30), 17, 27),
        (make_cluster(0, 4), 3, 8),
        (make_cluster(36), 20, 20),
        (np.zeros(BUCKET_COUNT), 20, 20),
    ],
    ids=["two clusters", "the second larger", "a small one first", "one cluster", "no small errors", "empty"],
)
def test_find_first_cluster_end_on_known_histograms_is_in_expected_range(histogram, min_index, max_index):
    assert min_index <= find_first_cluster_end(histogram) <= max_index
