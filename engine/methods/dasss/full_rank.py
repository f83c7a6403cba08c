"""Reverberant mixtures, where a source has a full covariance at each frequency (Duong, Vincent, Gribonval).

The covariances are initialized from the directions, and estimated from the subsample by EM on a mixture of
angular Gaussians. A source's mixture weight in a bin is the geometric mean of its activity in the frame's
nearby bins and its fraction of a spectral model, which prevents permutations between frequencies.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from unchoir.engine.methods.dasss.activity import MIN_ACTIVITY, normalize_sources
from unchoir.engine.methods.dasss.spectral_model import (
    COMPONENT_COUNT,
    accumulate_basis_gains,
    draw_factors,
    normalize_bases,
    predict_magnitudes,
    update_activations,
)
from unchoir.engine.methods.spatial.covariance import (
    DOT_EPSILON,
    accumulate_statistics,
    compute_covariances,
    compute_dot,
    normalize_power,
    smooth_planes,
)
from unchoir.engine.methods.spatial.jit import EPSILON, ZERO, Complexes, Reals, compile_kernel
from unchoir.engine.methods.spatial.wiener import apply_wiener_filter, fit_variances

_TRAINING_ITERATIONS, _ACTIVITY_ITERATIONS, _VARIANCE_ITERATIONS = 28, 4, 4
_WARM_UP_ITERATIONS = 2
"""The covariances stay at their prior until the activity is informative."""
_PANNED_PRIOR, _SPACED_PRIOR = (0.85, 3), (0.6, 2.5)
"""A direction's coherence, and its weight in frames. Reflections blur it more at spaced microphones."""
_MAX_COHERENCE = 0.9995
_FLATTENING_EXPONENT, _FLATTENING_BAND_COUNT = 0.35, 16
_ACTIVITY_RADIUS_BINS, _ACTIVITY_FLOOR = 20, np.float32(0.08)


@dataclass(frozen=True)
class RoomModel:
    covariances: Reals
    """(sources, 4, bins), with unit power."""
    bases: Reals
    """Of the spectral model."""
    bin_gains: Reals
    """They flatten the mean spectrum, so that the spectral model also fits the treble."""


def fit_room_model(
    gains: Complexes,
    batches: Sequence[Complexes],
    is_panned: bool,
    thread_count: int,
    on_progress: Callable[[float], None],
) -> RoomModel:
    """Fit a model to `batches` on `thread_count` threads, from the steering `gains`.

    `is_panned` is whether no source has a delay.
    """
    source_count, _, bin_count = gains.shape
    prior = np.ascontiguousarray(compute_covariances(gains.swapaxes(0, 1)).swapaxes(0, 1))
    coherence, prior_frame_count = _PANNED_PRIOR if is_panned else _SPACED_PRIOR
    prior[:, 1:] *= coherence
    prior_statistics = prior * np.float32(prior_frame_count / (1 - coherence**2))
    bases = normalize_bases(draw_factors((source_count, COMPONENT_COUNT, bin_count), 0))
    model = RoomModel(prior, bases, _compute_bin_gains(batches))
    states = [_BatchState(compute_covariances(spectra), model) for spectra in batches]
    for seed, state in enumerate(states, 1):
        state.activations *= draw_factors(state.activations.shape, seed) ** 2
    with ThreadPoolExecutor(thread_count, "dasss") as pool:
        for iteration in range(_TRAINING_ITERATIONS):
            on_progress(iteration / _TRAINING_ITERATIONS)
            statistics, basis_gains = zip(
                *pool.map(_BatchState.run_e_step, states, repeat(model)), strict=True
            )
            model = replace(model, bases=normalize_bases(model.bases * sum(basis_gains)))
            if iteration >= _WARM_UP_ITERATIONS:
                covariances = sum(statistics, prior_statistics)
                covariances /= covariances[:, :1]
                covariances[:, 1:] *= _MAX_COHERENCE
                model = replace(model, covariances=covariances)
    return model


def _compute_bin_gains(batches: Sequence[Complexes]) -> Reals:
    """Return a smooth gain for each bin that partly flattens the mean spectrum of `batches`."""
    power = np.sum([np.square(np.abs(spectra)).sum(axis=(0, 1)) for spectra in batches], axis=0)
    bins = np.arange(len(power))
    bands = np.array_split(bins, min(len(bins), _FLATTENING_BAND_COUNT))
    band_powers = np.array([power[band].mean() for band in bands]) / (power.mean() + EPSILON) + 1e-6
    band_gains = band_powers**-_FLATTENING_EXPONENT
    return np.asarray(np.interp(bins, [band.mean() for band in bands], band_gains), np.float32)


class _BatchState:
    """One batch of frames, with the activations and activity of each source after the latest iteration."""

    def __init__(self, covariances: Reals, model: RoomModel) -> None:
        """`covariances` (4, frames, bins) are normalized in place."""
        source_count, frame_count = len(model.bases), covariances.shape[1]
        self._magnitudes = np.sqrt(covariances[0]) * model.bin_gains
        self.observed = normalize_power(covariances)
        self.activations = np.ones((source_count, frame_count, COMPONENT_COUNT), np.float32)
        self._activity = np.ones((source_count, *self._magnitudes.shape), np.float32)

    def compute_posteriors(self, model: RoomModel) -> tuple[Reals, Reals]:
        """Return the probability that each source dominates each bin, and its magnitude under `model`."""
        posteriors, predicted = np.empty_like(self._activity), np.empty_like(self._activity)
        predict_magnitudes(model.bases, self.activations, predicted)
        _compute_posteriors(self.observed, model.covariances, self._activity, predicted, posteriors)
        return posteriors, predicted

    def update_activity(self, model: RoomModel, basis_gains: Reals | None = None) -> Reals:
        """Run one iteration under `model`, add to any `basis_gains`, and return the posteriors."""
        posteriors, ratios = self.compute_posteriors(model)
        _average_nearby_bins(posteriors, self._activity)
        np.divide(posteriors, ratios, out=ratios)
        ratios *= self._magnitudes
        if basis_gains is not None:
            accumulate_basis_gains(ratios, self.activations, basis_gains)
        update_activations(ratios, model.bases, self.activations)
        return posteriors

    def run_e_step(self, model: RoomModel) -> tuple[Reals, Reals]:
        """Run one iteration, and return the batch's statistics for the covariances and bases of `model`."""
        statistics, basis_gains = np.zeros_like(model.covariances), np.zeros_like(model.bases)
        posteriors = self.update_activity(model, basis_gains)
        accumulate_statistics(self.observed, model.covariances, posteriors, statistics)
        return statistics, basis_gains


class FullRankDemixer:
    context_frame_count = 1

    def __init__(self, model: RoomModel) -> None:
        self._model = model

    def separate_spectra(self, spectra: Complexes) -> Iterator[Complexes]:
        """Yield each source's stereo image in `spectra`, from a Wiener filter."""
        model = self._model
        state = _BatchState(smooth_planes(compute_covariances(spectra), 0.1, 0.05), model)
        for _ in range(_ACTIVITY_ITERATIONS):
            state.update_activity(model)
        # The posteriors are overconfident as fractions of the power.
        variances = np.sqrt(state.compute_posteriors(model)[0])
        normalize_sources(variances)
        fit_variances(state.observed, model.covariances, variances, _VARIANCE_ITERATIONS)
        return apply_wiener_filter(spectra, model.covariances, variances)


@compile_kernel
def _average_nearby_bins(posteriors: Reals, out: Reals) -> None:
    """Write the moving average of `posteriors` over frequency, plus a floor, to `out`."""
    source_count, frame_count, bin_count = out.shape
    width = 2 * _ACTIVITY_RADIUS_BINS + 1
    sums = np.zeros(bin_count + width, np.float32)
    lower, upper, middle = sums[:bin_count], sums[width:], sums[_ACTIVITY_RADIUS_BINS + 1 :]
    scale = np.float32(1 / width)
    for i in range(source_count):
        for t in range(frame_count):
            total = ZERO
            for k in range(bin_count):
                total += posteriors[i, t, k]
                middle[k] = total
            middle[bin_count:] = total
            for k in range(bin_count):
                out[i, t, k] = (upper[k] - lower[k]) * scale + _ACTIVITY_FLOOR


@compile_kernel
def _compute_posteriors(
    observed: Reals, models: Reals, activity: Reals, predicted: Reals, out: Reals
) -> None:
    """Write the probability that each source dominates a bin to `out`.

    The likelihood has the exponent 3/4. With 1, EM settles on its first assignment of a sustained note.
    """
    source_count, frame_count, bin_count = out.shape
    total = np.empty(bin_count, np.float32)
    for t in range(frame_count):
        for k in range(bin_count):
            total[k] = EPSILON
        for i in range(source_count):
            for k in range(bin_count):
                total[k] += predicted[i, t, k]
        for i in range(source_count):
            for k in range(bin_count):
                model = models[i, 0, k], models[i, 1, k], models[i, 2, k], models[i, 3, k]
                sample = observed[0, t, k], observed[1, t, k], observed[2, t, k], observed[3, t, k]
                likelihood = compute_dot(model, model) / (compute_dot(model, sample) + DOT_EPSILON) ** 2
                weight = activity[i, t, k] * (predicted[i, t, k] / total[k] + MIN_ACTIVITY)
                out[i, t, k] = np.sqrt(weight * likelihood * np.sqrt(likelihood))
    normalize_sources(out)
