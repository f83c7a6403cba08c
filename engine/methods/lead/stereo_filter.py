"""Estimates the lead's stereo image from its mask, using the directions of the lead and the backing.

The lead is stationary, so it has one covariance per frequency. The backing is several voices, of which one or
two are active near any bin, so its covariance is local: that of the residual after subtracting the lead.
"""

import numpy as np

from unchoir.engine.methods.spatial.covariance import (
    DOT_EPSILON,
    accumulate_statistics,
    apply_covariance,
    compute_adjugate,
    compute_covariances,
    compute_dot,
    normalize_power,
    smooth_planes,
)
from unchoir.engine.methods.spatial.jit import EPSILON, ONE, TWO, Complexes, Reals, compile_kernel

_COVARIANCE_ITERATIONS, _FILTER_ITERATIONS = 4, 3
_BAND_BINS = 41
_BROADBAND_WEIGHT = 0.1
"""The weight of the whole spectrum's covariance in that of a band."""
_LEAD_COHERENCE, _BACKING_COHERENCE = np.float32(0.99), np.float32(0.9)
"""Upper limits, which regularize each estimated direction."""
_MIN_PRIOR = np.float32(0.02)
_LEAD_BIAS = np.float32(1.5)
"""Compensates for the low likelihood, under the lead's narrow covariance, of a bin with any backing in it."""
_MIN_SUPPORT_FRACTION = 0.002
"""Directions have half their weight if the lead or the backing dominates this fraction of the magnitude."""
_TIME_DECAY = np.float32(0.9)
_MEAN_COVARIANCE_WEIGHT, _MEAN_COHERENCE_EXPONENT = 4, 16
_DISTANCE_SCALE = np.float32(64)
"""Directions have their full weight from about 4 degrees apart."""


def estimate_lead_image(spectra: Complexes, mask: Complexes) -> Complexes:
    """Return the lead in `spectra` (2, frames, bins) given its `mask`. For dual mono, it is their product."""
    spectra, mask = np.ascontiguousarray(spectra, np.complex64), np.ascontiguousarray(mask, np.complex64)
    lead_ratio = _compute_lead_ratio(mask)
    planes = compute_covariances(spectra)
    local_covariances = normalize_power(smooth_planes(planes, 0.7, 0.4))
    lead_covariances, confidence = _estimate_lead_direction(planes, lead_ratio)
    lead: Complexes = spectra * lead_ratio
    for _ in range(_FILTER_ITERATIONS):
        mean = _estimate_backing_covariances(spectra, lead, planes)
        # The time average counts if it is coherent, since in a unison the local covariance is biased.
        mean *= _MEAN_COVARIANCE_WEIGHT * _compute_coherence(mean) ** _MEAN_COHERENCE_EXPONENT
        _filter_lead(
            spectra, local_covariances, mask, lead_ratio, lead_covariances, planes, mean, confidence, lead
        )
    return lead


def estimate_group_image(spectra: Complexes, fraction: Reals) -> Complexes:
    """Return the group of sources that has `fraction` (frames, bins) of `spectra` (2, frames, bins).

    The group or the remainder, whichever is nearer to one direction, is modelled as the stationary lead.
    """
    if _is_group_more_coherent(spectra, fraction):
        return estimate_lead_image(spectra, fraction.astype(np.complex64))
    return np.asarray(spectra - estimate_lead_image(spectra, (1 - fraction).astype(np.complex64)))


def _is_group_more_coherent(spectra: Complexes, fraction: Reals) -> bool:
    observed = compute_covariances(np.ascontiguousarray(spectra, np.complex64))
    scale = 1 / (np.sqrt(observed[0]) + EPSILON)
    group_coherence, remainder_coherence = (
        _compute_coherence(np.vecdot(observed, _weigh_bins(ratio, scale)))
        for ratio in (fraction, 1 - fraction)
    )
    return group_coherence > remainder_coherence


def _weigh_bins(ratio: Reals, scale: Reals) -> Reals:
    return np.asarray(np.square(np.square(ratio)) * scale)


def _compute_coherence(covariances: Reals) -> float:
    power, *direction = covariances.sum(1, np.float64)  # squares of loud input overflow float32
    return float(np.linalg.norm(direction) / (power + EPSILON))


def _estimate_lead_direction(observed: Reals, lead_ratio: Reals) -> tuple[Reals, np.float32]:
    """Return the lead's covariances and the confidence in them. `observed` is normalized in place."""
    magnitude = np.sqrt(observed[0])
    lead_weights = _weigh_bins(lead_ratio, magnitude)
    # If the lead rests throughout, its estimated direction is that of a backing voice, which would leak in.
    support = min(lead_weights.sum(), _weigh_bins(1 - lead_ratio, magnitude).sum())
    confidence = np.float32(support / (support + _MIN_SUPPORT_FRACTION * magnitude.sum() + EPSILON))
    return _estimate_lead_covariances(normalize_power(observed), lead_weights[None]), confidence


def _estimate_lead_covariances(observed: Reals, weights: Reals) -> Reals:
    """Return (4, bins). Each iteration reweights `observed` by its fit to the last, to reject outliers."""
    estimate = np.zeros((1, 4, weights.shape[2]), np.float32)
    estimate[:, 0] = 1
    for _ in range(_COVARIANCE_ITERATIONS):
        statistics = np.zeros_like(estimate)
        accumulate_statistics(observed, estimate, weights, statistics)
        rows = statistics[0] * (1 - np.square(estimate[0, 1:]).sum(axis=0))
        window = np.ones(_BAND_BINS)
        sums = np.array([np.convolve(row, window)[_BAND_BINS // 2 :][: len(row)] for row in rows])
        sums += _BROADBAND_WEIGHT * sums.mean(axis=1, keepdims=True)
        estimate[0, 1:] = _LEAD_COHERENCE * sums[1:] / (sums[0] + EPSILON)
    return np.asarray(estimate[0])


@compile_kernel
def _compute_lead_ratio(mask: Complexes) -> Reals:
    """Return the lead's fraction of the summed magnitudes of the lead and the backing."""
    ratio = np.empty(mask.shape, np.float32)
    for t in range(len(mask)):
        mask_row, row = mask[t], ratio[t]
        for k in range(len(row)):
            re, im = mask_row[k].real, mask_row[k].imag
            magnitude = np.sqrt(re * re + im * im)
            row[k] = magnitude / (magnitude + np.sqrt((ONE - re) * (ONE - re) + im * im))
    return ratio


@compile_kernel
def _estimate_backing_covariances(spectra: Complexes, lead: Complexes, out: Reals) -> Reals:
    """Fill `out` with the covariances of `spectra` - `lead`, smoothed. Return their time average (4, bins).

    Adjacent bins are summed, and a one-pole filter runs forwards and backwards in time.
    """
    _, frame_count, bin_count = spectra.shape
    rows, mean = np.zeros((4, bin_count + 2), np.float32), np.zeros((4, bin_count), np.float32)
    power, balance, real, imaginary = rows[0, 1:], rows[1, 1:], rows[2, 1:], rows[3, 1:]
    for t in range(frame_count):
        for k in range(bin_count):
            left, right = spectra[0, t, k] - lead[0, t, k], spectra[1, t, k] - lead[1, t, k]
            left_power, right_power = left.real**2 + left.imag**2, right.real**2 + right.imag**2
            cross = left * right.conjugate()
            power[k], balance[k] = left_power + right_power, left_power - right_power
            real[k], imaginary[k] = TWO * cross.real, TWO * cross.imag
        for i in range(4):
            row, result = rows[i], out[i, t]
            for k in range(bin_count):
                result[k] = row[k] + row[k + 1] + row[k + 2]
            if t:
                _add_scaled_row(result, out[i, t - 1], _TIME_DECAY)
    for i in range(4):
        for t in range(frame_count - 1, -1, -1):
            _add_scaled_row(mean[i], out[i, t], np.float32(1 / frame_count))
            if t:
                _add_scaled_row(out[i, t - 1], out[i, t], _TIME_DECAY)
    return mean


@compile_kernel
def _add_scaled_row(row: Reals, other_row: Reals, scale: np.float32) -> None:
    for k in range(len(row)):
        row[k] += scale * other_row[k]


@compile_kernel
def _filter_lead(
    spectra: Complexes,
    observed: Reals,
    mask: Complexes,
    lead_ratio: Reals,
    lead_covariances: Reals,
    residual: Reals,
    mean_residual: Reals,
    confidence: np.float32,
    out: Complexes,
) -> None:
    for t in range(spectra.shape[1]):
        for k in range(spectra.shape[2]):
            r1, r2, r3 = lead_covariances[1, k], lead_covariances[2, k], lead_covariances[3, k]
            scale = _BACKING_COHERENCE / (residual[0, t, k] + mean_residual[0, k] + EPSILON)
            b1 = (residual[1, t, k] + mean_residual[1, k]) * scale
            b2 = (residual[2, t, k] + mean_residual[2, k]) * scale
            b3 = (residual[3, t, k] + mean_residual[3, k]) * scale
            lead, backing = (ONE, r1, r2, r3), (ONE, b1, b2, b3)
            sample = observed[0, t, k], observed[1, t, k], observed[2, t, k], observed[3, t, k]

            # The bin's direction updates the mask by the square root of the likelihood ratio.
            prior = _MIN_PRIOR + (ONE - TWO * _MIN_PRIOR) * lead_ratio[t, k]
            lead_score = _LEAD_BIAS * prior * np.sqrt(compute_dot(lead, lead))
            lead_score *= compute_dot(backing, sample) + DOT_EPSILON
            backing_score = (ONE - prior) * np.sqrt(compute_dot(backing, backing))
            backing_score *= compute_dot(lead, sample) + DOT_EPSILON
            posterior = lead_score / (lead_score + backing_score)

            mix = ONE, b1 + posterior * (r1 - b1), b2 + posterior * (r2 - b2), b3 + posterior * (r3 - b3)
            left, right = apply_covariance(compute_adjugate(mix), spectra[0, t, k], spectra[1, t, k])
            left, right = apply_covariance(lead, left, right)

            # Where the two directions coincide they are uninformative, and the mask applies unchanged.
            ratio = _LEAD_COHERENCE / _BACKING_COHERENCE
            squared_distance = (r1 - ratio * b1) ** 2 + (r2 - ratio * b2) ** 2 + (r3 - ratio * b3) ** 2
            weight = confidence * min(ONE, _DISTANCE_SCALE * squared_distance)
            filter_gain, mask_gain = weight * posterior / compute_dot(mix, mix), mask[t, k] * (ONE - weight)
            out[0, t, k] = left * filter_gain + mask_gain * spectra[0, t, k]
            out[1, t, k] = right * filter_gain + mask_gain * spectra[1, t, k]
