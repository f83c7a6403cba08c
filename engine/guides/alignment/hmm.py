"""A left-to-right hidden Markov model with skips and jumps, used to align both lyrics and melodies.

Time is linear in the recording's length and memory is almost constant: only a band of states around the most
probable is evaluated, and forward probabilities are checkpointed per block and then recomputed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.alignment.forward_backward import (
    ANCHOR_RADIUS,
    MAX_COLUMNS,
    STEP_DTYPE,
    Emissions,
    Masses,
    run_backward,
    run_forward,
)

NEUTRAL_COLUMN = 0
"""The column that is all ones in every emission matrix."""

BLOCK_FRAME_COUNT = 128
BAND_STATE_COUNT = 8192
"""About ten minutes of a song. The maximum jump distance is half of this."""
UNFINISHED_PROBABILITY = 1e-3
"""The probability that a recording ends before its guide."""
_MIN_SELF_LOOP = 0.05


class Anchor(NamedTuple):
    """The expected start of a step, or of the one after it if it is skipped. Both fields are in frames."""

    frame: float
    spread: float


@dataclass(slots=True)
class Step:
    columns: tuple[int, ...]
    """The emission columns whose product is this step's likelihood. The first is the step's label."""
    mean_frame_count: float

    state_count: int = 1
    """The minimum duration in frames. More states reduce the variance of the duration."""
    skip: float = 0.0
    jump_out: float = 0.0
    """The probability of a jump from the step's end."""
    jump_in: float = 0.0
    """The probability that a jump, or the recording's start, enters this step."""
    bypass: float = 0.0
    """The probability of going from its start straight to the start of the next step that `rejoins`."""
    rejoins: bool = False
    """Must be true if `bypass` is not zero. Neither may be used in an HMM with anchors."""
    anchor: Anchor | None = None
    onset_column: int = NEUTRAL_COLUMN
    """An emission column that applies only to the step's first frame."""


class Decoding(NamedTuple):
    steps: NDArray[np.int64]
    """Each frame's median step. Medians preserve order, and minimise the expected error of onsets."""
    posteriors: NDArray[np.float16]
    """(frames, columns): the posterior probability that the frame is in a step with this label."""
    score: float
    """The log likelihood ratio of this HMM to unknown labels."""


class _Band(NamedTuple):
    steps: slice
    states: slice


class _Block(NamedTuple):
    frames: slice
    band: _Band
    initial_masses: Masses


class LeftToRightHmm:
    def __init__(self, steps: Sequence[Step]) -> None:
        state_counts = np.array([step.state_count for step in steps])
        self._steps = table = np.zeros(len(steps), STEP_DTYPE)
        table["stop"] = state_counts.cumsum()
        table["start"] = table["stop"] - state_counts
        table["columns"] = [pad_columns(step.columns) for step in steps]
        mean_lengths = np.array([max(step.mean_frame_count, 1) for step in steps], np.float64)
        table["self_loop"] = np.maximum(1 - state_counts / mean_lengths, _MIN_SELF_LOOP)
        for field in ("onset_column", "skip", "jump_out", "jump_in", "bypass", "rejoins"):
            table[field] = [getattr(step, field) for step in steps]
        table["anchor"], table["spread"] = np.array([step.anchor or (0, 0) for step in steps]).T
        self._compute_deadlines(state_counts)
        is_final = np.arange(len(steps)) >= max(np.flatnonzero(table["skip"] == 0), default=0)
        self._final_weights = np.repeat(np.where(is_final, 1, UNFINISHED_PROBABILITY), state_counts)

    def _compute_deadlines(self, state_counts: NDArray[np.int64]) -> None:
        """Postpone unreachable anchors, and compute each state's last frame for meeting the next anchor.

        Every state within its deadline then has a successor, so the total probability never becomes zero.
        """
        table = self._steps
        is_anchored, min_lengths = table["spread"] > 0, np.where(table["skip"] == 0, state_counts, 0)
        earliest = min_lengths.cumsum() - min_lengths
        slack = np.maximum.accumulate(np.where(is_anchored, table["anchor"] - earliest, 0).clip(0))
        table["anchor"] = earliest + slack
        radius = ANCHOR_RADIUS * table["spread"]
        self._earliest_frames = np.maximum.accumulate(np.where(is_anchored, table["anchor"] - radius, 0))
        max_slack = np.where(is_anchored, np.floor(slack + radius - 1e-6), np.inf)
        slack_ahead = np.append(np.minimum.accumulate(max_slack[::-1])[::-1][1:], np.inf)
        step_offsets = slack_ahead + earliest + min_lengths - table["stop"]
        self._deadlines = np.repeat(step_offsets, state_counts) + np.arange(state_counts.sum())
        self._latest_frames = np.maximum.accumulate(self._deadlines[table["stop"] - 1])

    def compute_score(self, emissions: Emissions) -> float:
        """Return `decode(emissions).score`, at a third of the cost."""
        return self._run_forward(emissions)[1]

    def decode(self, emissions: Emissions) -> Decoding:
        """Run the forward-backward algorithm on `emissions`."""
        blocks, score = self._run_forward(emissions)
        path = np.zeros(len(emissions), np.int64)
        posteriors = np.zeros((len(emissions), self._steps["columns"][:, 0].max() + 1), np.float16)
        beta = self._final_weights
        for block in reversed(blocks):
            frames, band = block.frames, block.band
            masses, _ = self._compute_masses(block, emissions)
            band_beta, block_posteriors = beta[band.states].copy(), np.zeros(posteriors[frames].shape)
            steps = self._steps[band.steps]
            run_backward(steps, emissions, frames.start, masses, band_beta, path[frames], block_posteriors)
            path[frames] += band.steps.start
            posteriors[frames] = block_posteriors
            beta = np.zeros(len(beta))
            beta[band.states] = band_beta
        return Decoding(path, posteriors, score)

    def score_path(self, emissions: Emissions, steps: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the log likelihood ratio of each frame of `emissions` in its step, which `steps` gives."""
        return np.asarray(np.log(np.take_along_axis(emissions, self._steps["columns"][steps], 1)).sum(1))

    def _run_forward(self, emissions: Emissions) -> tuple[list[_Block], float]:
        blocks, score = [], 0.0
        last_masses = np.zeros(len(self._deadlines))
        for start in range(0, len(emissions), BLOCK_FRAME_COUNT):
            frames = slice(start, min(start + BLOCK_FRAME_COUNT, len(emissions)))
            band = self._select_band(frames, best_state=int(last_masses.argmax()))
            blocks.append(_Block(frames, band, last_masses[band.states].copy()))
            masses, block_score = self._compute_masses(blocks[-1], emissions)
            score += block_score
            last_masses[:] = 0
            last_masses[band.states] = masses[-1]
        return blocks, score + float(np.log(last_masses @ self._final_weights))

    def _compute_masses(self, block: _Block, emissions: Emissions) -> tuple[Masses, float]:
        frames, band, initial_masses = block
        masses = np.empty((frames.stop - frames.start + 1, len(initial_masses)))
        masses[0] = initial_masses
        steps, deadlines = self._steps[band.steps], self._deadlines[band.states]
        return masses, run_forward(steps, deadlines, emissions, frames.start, masses)

    def _select_band(self, frames: slice, best_state: int) -> _Band:
        starts, stops = self._steps["start"], self._steps["stop"]
        min_state = max(0, min(best_state - BAND_STATE_COUNT // 2, len(self._deadlines) - BAND_STATE_COUNT))
        start = self._latest_frames.searchsorted(frames.start - 1)
        start = max(start, stops.searchsorted(min_state, "right"))
        stop = self._earliest_frames.searchsorted(frames.stop, "right")
        stop = min(stop, starts.searchsorted(min_state + BAND_STATE_COUNT))
        return _Band(slice(int(start), int(stop)), slice(int(starts[start]), int(stops[stop - 1])))


def pad_columns(columns: tuple[int, ...]) -> tuple[int, ...]:
    """Return `columns` padded with NEUTRAL_COLUMN, or truncated, to MAX_COLUMNS."""
    return (*columns, *[NEUTRAL_COLUMN] * MAX_COLUMNS)[:MAX_COLUMNS]
