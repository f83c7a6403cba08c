"""The inner loops of the forward-backward algorithm, over a block of frames and a band of HMM steps.

A step is a sequence of states, each with a self-loop and a transition to the next. Probability that leaves a
step passes through every optional step after it, or enters a shared jump state that leads to any step. Each
frame therefore visits each state once, regardless of the number of skips and jumps.
"""

import math
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

MAX_COLUMNS = 4
ANCHOR_RADIUS = 8
"""The maximum distance of a step's start from its anchor, in multiples of its spread."""
MIN_MASS = 1e-100

STEP_DTYPE = np.dtype(
    [
        ("start", np.int64),
        ("stop", np.int64),
        ("columns", np.int64, MAX_COLUMNS),
        ("onset_column", np.int64),
        ("self_loop", np.float64),
        ("skip", np.float64),
        ("jump_out", np.float64),
        ("jump_in", np.float64),
        ("bypass", np.float64),
        ("rejoins", np.int64),
        ("anchor", np.float64),
        ("spread", np.float64),
    ]
)

Steps = NDArray[np.void]
Masses = NDArray[np.float64]
Emissions = NDArray[np.float32]
"""(frames, columns): each frame's likelihood ratio of a column's label to an unknown label. Positive."""


@numba.njit(cache=True, nogil=True, inline="always")
def _compute_anchor_prior(step: Any, frame: int) -> float:
    if step.spread == 0:
        return 1.0
    deviation = abs(frame - step.anchor) / step.spread
    return math.exp(-deviation) * math.tanh(0.5 / step.spread) if deviation <= ANCHOR_RADIUS else 0.0


@numba.njit(cache=True, nogil=True, inline="always")
def _compute_likelihood(step: Any, frame_emissions: NDArray[np.float32]) -> float:
    product = 1.0
    for column in range(MAX_COLUMNS):
        product *= frame_emissions[step.columns[column]]
    return product


@numba.njit(cache=True, nogil=True)
def run_forward(
    steps: Steps, deadlines: Masses, emissions: Emissions, start_frame: int, masses: Masses
) -> float:
    """Fill `masses[1:]` with the forward probabilities of `steps`, and return the log likelihood.

    Row 1 is frame `start_frame` of `emissions`. `deadlines` is the last frame allowed for each state.
    """
    base_state = steps[0]["start"]
    log_likelihood = 0.0
    for row in range(1, len(masses)):
        frame = start_frame + row - 1
        previous, current, frame_emissions = masses[row - 1], masses[row], emissions[frame]
        flow = jump_mass = 1.0 if frame == 0 else 0.0
        for step in steps:
            jump_mass += previous[step.stop - 1 - base_state] * (1 - step.self_loop) * step.jump_out
        total = bypass_flow = 0.0
        for step in steps:
            flow = (flow + jump_mass * step.jump_in) * _compute_anchor_prior(step, frame)
            if step.rejoins:
                flow += bypass_flow
                bypass_flow = flow * step.bypass
                flow -= bypass_flow
            inflow = flow * (1 - step.skip) * frame_emissions[step.onset_column]
            likelihood = _compute_likelihood(step, frame_emissions)
            for state in range(step.start - base_state, step.stop - base_state):
                mass = (previous[state] * step.self_loop + inflow) * likelihood
                current[state] = mass if frame <= deadlines[state] else 0.0
                total += current[state]
                inflow = previous[state] * (1 - step.self_loop)
            flow = flow * step.skip + inflow * (1 - step.jump_out)
        log_likelihood += math.log(total)
        scale, min_mass = 1 / total, total * MIN_MASS
        for state in range(len(current)):
            current[state] = current[state] * scale if current[state] > min_mass else 0.0
    return log_likelihood


@numba.njit(cache=True, nogil=True)
def run_backward(
    steps: Steps,
    emissions: Emissions,
    start_frame: int,
    masses: Masses,
    beta: Masses,
    path: NDArray[np.int64],
    posteriors: Masses,
) -> None:
    """Propagate `beta` from the last row of `masses` to the first, and fill `path` and `posteriors`.

    `steps`, `emissions` and `start_frame` are as in `run_forward`.
    """
    base_state = steps[0]["start"]
    entry_betas = np.zeros(len(steps) + 1)
    for row in range(len(masses) - 1, 0, -1):
        frame = start_frame + row - 1
        current, frame_emissions = masses[row], emissions[frame]
        scale = 1 / (current * beta).sum()
        cumulative_posterior = 0.0
        for index, step in enumerate(steps):
            posterior, likelihood = 0.0, _compute_likelihood(step, frame_emissions) * scale
            for state in range(step.start - base_state, step.stop - base_state):
                posterior += current[state] * beta[state] * scale
                beta[state] = beta[state] * likelihood if current[state] > 0 else 0.0
                beta[state] = beta[state] if beta[state] > MIN_MASS else 0.0
            if cumulative_posterior < 0.5:
                path[row - 1] = index
            cumulative_posterior += posterior
            posteriors[row - 1, step.columns[0]] += posterior
        jump_beta = rejoin_beta = 0.0
        for index in range(len(steps) - 1, -1, -1):
            step = steps[index]
            entry_beta = (1 - step.skip) * frame_emissions[step.onset_column] * beta[step.start - base_state]
            anchor_prior = _compute_anchor_prior(step, frame)
            entry_betas[index] = (entry_beta + step.skip * entry_betas[index + 1]) * anchor_prior
            if step.rejoins:
                rejoin_beta = (1 - step.bypass) * entry_betas[index] + step.bypass * rejoin_beta
                entry_betas[index] = rejoin_beta
            jump_beta += step.jump_in * entry_betas[index]
        for index, step in enumerate(steps):
            last_state = step.stop - 1 - base_state
            for state in range(step.start - base_state, last_state):
                beta[state] = step.self_loop * beta[state] + (1 - step.self_loop) * beta[state + 1]
            exit_beta = (1 - step.jump_out) * entry_betas[index + 1] + step.jump_out * jump_beta
            beta[last_state] = step.self_loop * beta[last_state] + (1 - step.self_loop) * exit_beta
