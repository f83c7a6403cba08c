"""The two-channel Wiener filter, for sources with a full covariance per frequency and a variance per bin.

`models` are the covariances as (sources, 4, bins) with unit power; `variances` are (sources, frames, bins).
"""

from collections.abc import Iterator

import numpy as np

from unchoir.engine.methods.spatial.covariance import apply_covariance, compute_adjugate, compute_dot
from unchoir.engine.methods.spatial.jit import ONE, TWO, ZERO, Complexes, Reals, compile_kernel

_MIN_VARIANCE = np.float32(1e-4)


def apply_wiener_filter(spectra: Complexes, models: Reals, variances: Reals) -> Iterator[Complexes]:
    """Yield each source's stereo image. They sum to `spectra`. `variances` must sum to about one."""
    whitened = np.empty_like(spectra)
    _whiten_spectra(spectra, models, variances, whitened)
    for model, variance in zip(models, variances, strict=True):
        image = np.empty_like(spectra)
        _color_spectra(whitened, model, variance, image)
        yield image


@compile_kernel
def fit_variances(observed: Reals, models: Reals, variances: Reals, iteration_count: int) -> None:
    """Increase the likelihood of the unit-power `observed`, by multiplicative updates of `variances`."""
    source_count, frame_count, bin_count = variances.shape
    mixtures = np.empty((4, bin_count), np.float32)
    for t in range(frame_count):
        for _ in range(iteration_count):
            _mix_covariances(models, variances, t, mixtures)
            for i in range(source_count):
                for k in range(bin_count):
                    mixture = mixtures[0, k], mixtures[1, k], mixtures[2, k], mixtures[3, k]
                    model = models[i, 0, k], models[i, 1, k], models[i, 2, k], models[i, 3, k]
                    sample = observed[0, t, k], observed[1, t, k], observed[2, t, k], observed[3, t, k]
                    # tr(inv(mixture) sample inv(mixture) model) / tr(inv(mixture) model)
                    ratio = TWO * compute_dot(mixture, sample) / compute_dot(mixture, mixture)
                    ratio -= compute_dot(model, sample) / compute_dot(mixture, model)
                    variances[i, t, k] *= np.sqrt(max(ratio, ZERO))


@compile_kernel
def _mix_covariances(models: Reals, variances: Reals, t: int, out: Reals) -> None:
    for component in range(4):
        row = out[component]
        for k in range(len(row)):
            row[k] = ZERO
        for i in range(len(models)):
            for k in range(len(row)):
                row[k] += (variances[i, t, k] + _MIN_VARIANCE) * models[i, component, k]


@compile_kernel
def _whiten_spectra(spectra: Complexes, models: Reals, variances: Reals, out: Complexes) -> None:
    mixtures = np.empty((4, spectra.shape[2]), np.float32)
    for t in range(spectra.shape[1]):
        _mix_covariances(models, variances, t, mixtures)
        for k in range(spectra.shape[2]):
            mixture = mixtures[0, k], mixtures[1, k], mixtures[2, k], mixtures[3, k]
            scale = ONE / compute_dot(mixture, mixture)
            left, right = apply_covariance(compute_adjugate(mixture), spectra[0, t, k], spectra[1, t, k])
            out[0, t, k], out[1, t, k] = left * scale, right * scale


@compile_kernel
def _color_spectra(whitened: Complexes, model: Reals, variance: Reals, out: Complexes) -> None:
    for t in range(whitened.shape[1]):
        for k in range(whitened.shape[2]):
            scale = variance[t, k] + _MIN_VARIANCE
            covariance = model[0, k], model[1, k], model[2, k], model[3, k]
            left, right = whitened[0, t, k] * scale, whitened[1, t, k] * scale
            out[0, t, k], out[1, t, k] = apply_covariance(covariance, left, right)
