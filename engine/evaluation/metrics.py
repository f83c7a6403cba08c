"""Separation scores, in decibels, over all of a signal's samples and channels."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from unchoir.engine.audio.source import Samples

_EPSILON = 1e-20
"""Keeps a perfect or a silent signal's score finite."""


def compute_sdr(reference: Samples, estimate: Samples) -> float:
    """Return the SDR of `estimate` to `reference`. A wrong gain is error. In stereo, it is the image SDR."""
    return _to_decibels(_compute_energy(reference), _compute_energy(reference - estimate))


def compute_si_sdr(reference: Samples, estimate: Samples) -> float:
    """Return the SI-SDR of `estimate` to `reference`, both made zero-mean. Silence scores very low."""
    reference, estimate = reference - reference.mean(axis=0), estimate - estimate.mean(axis=0)
    gain = float(np.sum(reference * estimate, dtype=np.float64)) / (_compute_energy(reference) + _EPSILON)
    if not gain:
        return _to_decibels(0, 1)
    return _to_decibels(_compute_energy(gain * reference), _compute_energy(gain * reference - estimate))


def compute_si_sdr_improvement(reference: Samples, estimate: Samples, mixture: Samples) -> float:
    """Return the SI-SDR of `estimate` minus that of `mixture`, both relative to `reference`."""
    return compute_si_sdr(reference, estimate) - compute_si_sdr(reference, mixture)


def match_estimates(references: Sequence[Samples], estimates: Sequence[Samples]) -> list[Samples]:
    """Permute `estimates` to maximize the mean SDR to `references`. Missing estimates are silence."""
    estimates = [*estimates, *[np.zeros_like(references[0])] * (len(references) - len(estimates))]
    scores = [[compute_sdr(reference, estimate) for estimate in estimates] for reference in references]
    order = max(
        permutations(range(len(estimates)), len(references)),
        key=lambda order: sum(row[index] for row, index in zip(scores, order, strict=True)),
    )
    return [estimates[index] for index in order]


def _compute_energy(samples: Samples) -> float:
    return float(np.square(samples, dtype=np.float64).sum())


def _to_decibels(signal_energy: float, error_energy: float) -> float:
    return float(10 * np.log10((signal_energy + _EPSILON) / (error_energy + _EPSILON)))
