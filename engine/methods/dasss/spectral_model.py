"""Each source's magnitude spectrogram as a non-negative matrix factorization (NMF).

`bases` are (sources, components, bins), and each component sums to one. `activations` are (sources, frames,
components). A component links the partials of a note, so an ambiguous partial follows the others.
"""

import numpy as np

from unchoir.engine.methods.spatial.jit import EPSILON, ZERO, Reals, compile_kernel

COMPONENT_COUNT = 8
_MIN_MAGNITUDE = np.float32(1e-12)


def draw_factors(shape: tuple[int, int, int], seed: int) -> Reals:
    """Return positive initial bases or activations of `shape`, which differ so that components diverge."""
    return np.random.default_rng(seed).uniform(0.1, 1, shape).astype(np.float32)


def normalize_bases(bases: Reals) -> Reals:
    """Return `bases` with each component positive and summing to one."""
    bases = bases / (bases.sum(axis=2, keepdims=True) + EPSILON) + _MIN_MAGNITUDE
    return np.asarray(bases / bases.sum(axis=2, keepdims=True))


def fit_bases(magnitudes: Reals, iteration_count: int) -> Reals:
    """Return the bases of `magnitudes` (sources, frames, bins) after `iteration_count` EM steps."""
    source_count, frame_count, bin_count = magnitudes.shape
    bases = normalize_bases(draw_factors((source_count, COMPONENT_COUNT, bin_count), 0))
    activations = draw_factors((source_count, frame_count, COMPONENT_COUNT), 1)
    ratios = np.empty_like(magnitudes)
    for _ in range(iteration_count):
        predict_magnitudes(bases, activations, ratios)
        np.divide(magnitudes, ratios, out=ratios)
        basis_gains = np.zeros_like(bases)
        accumulate_basis_gains(ratios, activations, basis_gains)
        update_activations(ratios, bases, activations)
        bases = normalize_bases(bases * basis_gains)
    return bases


def approximate_magnitudes(magnitudes: Reals, bases: Reals, iteration_count: int) -> Reals:
    """Return the combination of `bases` that fits each frame of `magnitudes`, in `iteration_count` steps."""
    activations = np.ones((*magnitudes.shape[:2], COMPONENT_COUNT), np.float32)
    predicted = np.empty_like(magnitudes)
    predict_magnitudes(bases, activations, predicted)
    for _ in range(iteration_count):
        update_activations(np.divide(magnitudes, predicted, out=predicted), bases, activations)
        predict_magnitudes(bases, activations, predicted)
    return predicted


@compile_kernel
def predict_magnitudes(bases: Reals, activations: Reals, out: Reals) -> None:
    """Write the product of `activations` and `bases` to `out` (sources, frames, bins)."""
    source_count, frame_count, bin_count = out.shape
    for i in range(source_count):
        for t in range(frame_count):
            row = out[i, t]
            for k in range(bin_count):
                row[k] = _MIN_MAGNITUDE
            for component in range(bases.shape[1]):
                activation, basis = activations[i, t, component], bases[i, component]
                for k in range(bin_count):
                    row[k] += activation * basis[k]


@compile_kernel
def update_activations(ratios: Reals, bases: Reals, activations: Reals) -> None:
    """Apply an EM step to `activations`. `ratios` are the target magnitudes divided by the predicted ones."""
    source_count, frame_count, bin_count = ratios.shape
    for i in range(source_count):
        for t in range(frame_count):
            row = ratios[i, t]
            for component in range(bases.shape[1]):
                basis, total = bases[i, component], ZERO
                for k in range(bin_count):
                    total += row[k] * basis[k]
                activations[i, t, component] = activations[i, t, component] * total + _MIN_MAGNITUDE


@compile_kernel
def accumulate_basis_gains(ratios: Reals, activations: Reals, out: Reals) -> None:
    """Add to `out` the factor by which an EM step with `ratios` and `activations` multiplies the bases."""
    source_count, frame_count, bin_count = ratios.shape
    for i in range(source_count):
        for component in range(out.shape[1]):
            result = out[i, component]
            for t in range(frame_count):
                activation, row = activations[i, t, component], ratios[i, t]
                for k in range(bin_count):
                    result[k] += activation * row[k]
