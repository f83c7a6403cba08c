"""Two-channel covariances as four real numbers (Stokes parameters).

A covariance is (power, balance, real, imaginary) = (LL + RR, LL - RR, 2 Re LR*, 2 Im LR*). The last three,
over the power, are a point in the unit ball: on its surface for one dry source, at its centre for diffuse
sound. With the Minkowski product dot(A, B) = A0 B0 - A1 B1 - A2 B2 - A3 B3, dot(A, A) is 4 det A, and
the trace of inv(A) B is 2 dot(A, B) / dot(A, A).
"""

import numpy as np

from unchoir.engine.methods.spatial.jit import EPSILON, TWO, Complexes, Reals, compile_kernel

Covariance = tuple[np.float32, np.float32, np.float32, np.float32]

DOT_EPSILON = np.float32(1e-6)
"""Added to the Minkowski product of unit-power covariances before dividing by it."""


def compute_covariances(spectra: Complexes) -> Reals:
    """Return the covariance of each bin of `spectra` (2, frames, bins), as (4, frames, bins)."""
    out = np.empty((4, *spectra.shape[1:]), np.float32)
    _fill_covariances(np.ascontiguousarray(spectra), out)
    return out


def normalize_power(planes: Reals) -> Reals:
    """Scale `planes` to unit power in place, which keeps their products within float32. Zero stays zero."""
    planes *= 1 / (planes[0] + EPSILON)
    return planes


def smooth_planes(planes: Reals, time_weight: float, frequency_weight: float) -> Reals:
    """Return `planes` (planes, frames, bins) with each value's weighted neighbours added to it."""
    out = np.empty_like(planes)
    row = np.empty_like(planes[0, 0])
    _smooth_neighbours(planes, np.float32(time_weight), np.float32(frequency_weight), row, out)
    return out


@compile_kernel
def compute_dot(a: Covariance, b: Covariance) -> np.float32:
    """Return the Minkowski product of `a` and `b`."""
    return a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3]


@compile_kernel
def compute_adjugate(a: Covariance) -> Covariance:
    """Return a multiple of the inverse of `a`: applying both scales a bin by dot(a, a)."""
    return a[0], -a[1], -a[2], -a[3]


@compile_kernel
def apply_covariance(
    a: Covariance, left: np.complex64, right: np.complex64
) -> tuple[np.complex64, np.complex64]:
    """Return twice the matrix of `a` times the vector (`left`, `right`)."""
    cross = np.complex64(complex(a[2], a[3]))
    return left * (a[0] + a[1]) + cross * right, right * (a[0] - a[1]) + cross.conjugate() * left


@compile_kernel
def accumulate_statistics(observed: Reals, models: Reals, weights: Reals, out: Reals) -> None:
    """Add to `out` one unnormalized step of Tyler's estimator for each of `models` (sources, 4, bins).

    `observed` has unit power, and `weights` are (sources, frames, bins).
    """
    source_count, frame_count, bin_count = weights.shape
    row = np.empty(bin_count, np.float32)
    for t in range(frame_count):
        for i in range(source_count):
            for k in range(bin_count):
                model = models[i, 0, k], models[i, 1, k], models[i, 2, k], models[i, 3, k]
                sample = observed[0, t, k], observed[1, t, k], observed[2, t, k], observed[3, t, k]
                row[k] = weights[i, t, k] / (compute_dot(model, sample) + DOT_EPSILON)
            for component in range(4):
                for k in range(bin_count):
                    out[i, component, k] += row[k] * observed[component, t, k]


@compile_kernel
def _fill_covariances(spectra: Complexes, out: Reals) -> None:
    for t in range(spectra.shape[1]):
        for k in range(spectra.shape[2]):
            left, right = spectra[0, t, k], spectra[1, t, k]
            left_power, right_power = left.real**2 + left.imag**2, right.real**2 + right.imag**2
            cross = left * right.conjugate()
            out[0, t, k], out[1, t, k] = left_power + right_power, left_power - right_power
            out[2, t, k], out[3, t, k] = TWO * cross.real, TWO * cross.imag


@compile_kernel
def _smooth_neighbours(
    planes: Reals, time_weight: np.float32, frequency_weight: np.float32, row: Reals, out: Reals
) -> None:
    plane_count, frame_count, bin_count = planes.shape
    for i in range(plane_count):
        for t in range(frame_count):
            before, after = planes[i, max(t - 1, 0)], planes[i, min(t + 1, frame_count - 1)]
            current = planes[i, t]
            for k in range(bin_count):
                row[k] = current[k] + time_weight * (before[k] + after[k])
            result = out[i, t]
            for k in range(bin_count - 2):
                result[k + 1] = row[k + 1] + frequency_weight * (row[k] + row[k + 2])
            result[0], result[-1] = row[0] + frequency_weight * row[1], row[-1] + frequency_weight * row[-2]
