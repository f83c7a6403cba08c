"""Dry mixtures whose bins contain several sources. Two channels determine any two sources exactly.

With e_i the local power of the signal with source i cancelled, and D the squared determinant of two sources'
gains, the pair (i, j) is likely in proportion to a power of D / (e_i e_j) (the local Gaussian model of
Vincent, Arberet and Gribonval). A source is the mean of its exact solutions, weighted by that. A second
pass also weighs each source by its activity around the bin, and by its mean power ratio at that frequency.

A third pass is for bins with three or more sources. It is a Wiener filter whose variances v come from a
spectral model of the second pass's result, and equals the same mean with the weights D v_i v_j.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from unchoir.engine.methods.dasss.activity import (
    MIN_ACTIVITY,
    average_over_frequency,
    average_over_time,
    normalize_sources,
)
from unchoir.engine.methods.dasss.scoring import (
    UNASSIGNED,
    Indices,
    cancel_sources,
    compute_determinants,
    score_bins,
)
from unchoir.engine.methods.dasss.spectral_model import approximate_magnitudes, fit_bases
from unchoir.engine.methods.spatial.covariance import smooth_planes
from unchoir.engine.methods.spatial.jit import EPSILON, ONE, ZERO, Complexes, Reals, compile_kernel

_MIN_D = 1e-4
"""Limits the gain at frequencies where two directions coincide."""
_D_EXPONENT = 3.3
_MIN_POWER = np.float32(1e-5)
_TIME_RADIUS = 3
_MAX_MODELLED_KHZ = 4.0
_BASIS_ITERATIONS, _ACTIVATION_ITERATIONS = 32, 4
_MIN_VARIANCE, _WIENER_WEIGHT = np.float32(1e-4), np.float32(0.75)


class _PairSolver:
    def __init__(self, gains: Complexes, d_exponent: float) -> None:
        determinant = compute_determinants(gains)
        regularized_d = np.hypot(np.abs(determinant) ** 2, _MIN_D)
        self._pair_weights = regularized_d**d_exponent
        self._solvers = (self._pair_weights * determinant.conj() / regularized_d).astype(np.complex64)

    def estimate_sources(self, cancelled: Complexes, likelihoods: Reals) -> Complexes:
        """Return each source's mean solution of `cancelled`, over pairs weighted by their `likelihoods`."""
        sources = np.empty_like(cancelled)
        _solve_pairs(cancelled, likelihoods, self._pair_weights, self._solvers, sources)
        return sources


class PairsDemixer:
    context_frame_count = _TIME_RADIUS + 1

    def __init__(
        self, gains: Complexes, frequencies_khz: Reals, thresholds: Reals, batches: Iterable[Complexes]
    ) -> None:
        self._gains, self._thresholds = gains, thresholds
        self._solver = _PairSolver(gains, _D_EXPONENT)
        self._low_band = np.s_[..., : np.searchsorted(frequencies_khz, _MAX_MODELLED_KHZ)]
        self._wiener_solver = _PairSolver(gains[self._low_band], 1)

        profile, magnitudes = np.zeros((len(gains), 1, gains.shape[2]), np.float32), []
        for spectra in batches:
            cancelled = cancel_sources(spectra, gains)
            sources = self._solver.estimate_sources(cancelled, _compute_likelihoods(cancelled))
            profile += _compute_power_ratios(sources).sum(axis=1, keepdims=True)
            magnitudes.append(np.abs(sources[self._low_band]))
        is_exact = len(gains) < 3
        self._bases = None if is_exact else fit_bases(np.concatenate(magnitudes, axis=1), _BASIS_ITERATIONS)
        profile = smooth_planes(profile, 0, 1)[:, 0]
        self._spectral_prior = profile / (profile.sum(axis=0) + EPSILON) + MIN_ACTIVITY

    def separate_spectra(self, spectra: Complexes) -> Iterator[Complexes]:
        """Yield each source's stereo image in `spectra`. The images sum to `spectra`."""
        cancelled = cancel_sources(spectra, self._gains)
        likelihoods = _compute_likelihoods(cancelled)
        ratios = _compute_power_ratios(self._solver.estimate_sources(cancelled, likelihoods))
        time_prior = np.empty_like(ratios)
        average_over_time(ratios, _TIME_RADIUS, time_prior)
        average_over_frequency(ratios, ratios)
        _apply_priors(likelihoods, time_prior, ratios, self._spectral_prior)
        sources = self._solver.estimate_sources(cancelled, likelihoods)
        if self._bases is not None:
            self._blend_wiener_estimate(cancelled, self._bases, sources)

        residual = np.empty_like(spectra)
        assignments = score_bins(cancelled).assign_bins(self._thresholds)
        _compute_residual(spectra, self._gains, assignments, sources, likelihoods, residual)
        for source, gains, weight in zip(sources, self._gains, likelihoods, strict=True):
            image = np.empty_like(spectra)
            _render_image(source, gains, weight, residual, image)
            yield image

    def _blend_wiener_estimate(self, cancelled: Complexes, bases: Reals, sources: Complexes) -> None:
        """Move the low band of `sources` in place towards a Wiener filter with the spectral model `bases`."""
        low_band = sources[self._low_band]
        magnitudes = np.abs(low_band)
        magnitudes *= 1 / (magnitudes.sum(axis=(0, 2), keepdims=True) + EPSILON)
        variances = approximate_magnitudes(magnitudes, bases, _ACTIVATION_ITERATIONS)
        variances *= np.sqrt(variances)  # a square would overstate the model's certainty
        normalize_sources(variances)
        variances += _MIN_VARIANCE
        estimate = self._wiener_solver.estimate_sources(cancelled[self._low_band].copy(), variances)
        low_band += _WIENER_WEIGHT * (estimate - low_band)


def _compute_power_ratios(signals: Complexes) -> Reals:
    """Return the fraction of each bin's power that each of `signals` has."""
    ratios = np.empty(signals.shape, np.float32)
    _compute_powers(signals, ratios)
    normalize_sources(ratios)
    return ratios


def _compute_likelihoods(cancelled: Complexes) -> Reals:
    powers = np.empty(cancelled.shape, np.float32)
    _compute_powers(cancelled, powers)
    local_powers = smooth_planes(powers, 1, 0.4)
    normalize_sources(local_powers)
    _compute_inverse_cubes(local_powers.reshape(-1))
    return local_powers


@compile_kernel
def _compute_powers(signals: Complexes, out: Reals) -> None:
    for i in range(out.shape[0]):
        for t in range(out.shape[1]):
            for k in range(out.shape[2]):
                out[i, t, k] = signals[i, t, k].real ** 2 + signals[i, t, k].imag ** 2


@compile_kernel
def _compute_inverse_cubes(values: Reals) -> None:
    for k in range(len(values)):
        value = values[k] + _MIN_POWER
        values[k] = ONE / (value * value * value)


@compile_kernel
def _apply_priors(likelihoods: Reals, time_prior: Reals, band_prior: Reals, profile: Reals) -> None:
    for i in range(likelihoods.shape[0]):
        for t in range(likelihoods.shape[1]):
            for k in range(likelihoods.shape[2]):
                likelihoods[i, t, k] *= time_prior[i, t, k] * band_prior[i, t, k] * profile[i, k]


@compile_kernel
def _solve_pairs(
    cancelled: Complexes, likelihoods: Reals, weights: Reals, solvers: Complexes, out: Complexes
) -> None:
    source_count, frame_count, bin_count = cancelled.shape
    total = np.empty(bin_count, np.float32)
    for t in range(frame_count):
        for k in range(bin_count):
            total[k] = EPSILON
        for i in range(source_count):
            for j in range(i):
                for k in range(bin_count):
                    total[k] += likelihoods[i, t, k] * likelihoods[j, t, k] * weights[i, j, k]
        for i in range(source_count):
            source = out[i, t]
            for k in range(bin_count):
                source[k] = 0
            for j in range(source_count):
                if j != i:
                    for k in range(bin_count):
                        probability = likelihoods[i, t, k] * likelihoods[j, t, k] / total[k]
                        source[k] += solvers[i, j, k] * probability * cancelled[j, t, k]


@compile_kernel
def _compute_residual(
    spectra: Complexes,
    gains: Complexes,
    assignments: Indices,
    sources: Complexes,
    weights: Reals,
    residual: Complexes,
) -> None:
    """Write `spectra` minus `sources` to `residual`, and normalize `weights` in place to distribute it.

    The residual is negligible, except where directions coincide. In an assigned bin it is the whole mixture.
    """
    source_count, frame_count, bin_count = sources.shape
    for t in range(frame_count):
        for i in range(source_count):
            index = np.int32(i)
            for k in range(bin_count):
                unassigned_mask = ONE if assignments[t, k] == UNASSIGNED else ZERO
                sources[i, t, k] *= unassigned_mask
                assigned_mask = ONE if assignments[t, k] == index else ZERO
                weights[i, t, k] = weights[i, t, k] * unassigned_mask + assigned_mask
        for channel in range(2):
            row = residual[channel, t]
            for k in range(bin_count):
                row[k] = spectra[channel, t, k]
            for i in range(source_count):
                for k in range(bin_count):
                    row[k] -= gains[i, channel, k] * sources[i, t, k]
    normalize_sources(weights)


@compile_kernel
def _render_image(
    source: Complexes, gains: Complexes, weight: Reals, residual: Complexes, out: Complexes
) -> None:
    for channel in range(2):
        for t in range(source.shape[0]):
            for k in range(source.shape[1]):
                out[channel, t, k] = gains[channel, k] * source[t, k] + residual[channel, t, k] * weight[t, k]
