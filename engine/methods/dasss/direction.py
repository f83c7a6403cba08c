"""A source's direction, in a form that also represents hard panning and inverted polarity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Direction:
    """The left gain is cos(angle) and the right sin(angle): DUET's a is tan(angle)."""

    angle: float
    """Radians, from 0 (hard left) to pi / 2 (hard right)."""
    delay: float = 0.0
    """Milliseconds by which the right channel lags."""
    is_inverted: bool = False
    """Whether the right channel's polarity is inverted."""

    @classmethod
    def from_pan(cls, pan: float, delay: float = 0.0, is_inverted: bool = False) -> Direction:
        """Return the direction at `pan`, from -100 (left) to 100 (right), with `delay` in milliseconds."""
        return cls((pan + 100) * math.pi / 400, delay, is_inverted)

    def __str__(self) -> str:
        pan, delay = round(self.pan), round(self.delay, 2)
        pan_text = f"{abs(pan)}{'L' if pan < 0 else 'R'}" if pan else "centre"
        return pan_text + (f" {delay:+} ms" if delay else "") + (" flipped" if self.is_inverted else "")

    @property
    def pan(self) -> float:
        return self.angle * 400 / math.pi - 100

    @property
    def position(self) -> float:
        """A sort key from left to right: by pan, and by delay among sources of nearly equal pan."""
        return self.pan - 15 * math.tanh(self.delay / 0.3)

    def measure_distance(self, other: Direction) -> float:
        """Return the mean angle between the steering vectors of this and `other`, from 0.1 to 4 kHz."""
        frequencies_khz = np.linspace(0.1, 4, 64, dtype=np.float32)
        gains, other_gains = compute_steering_vectors([self, other], frequencies_khz)
        return float(np.arccos(np.minimum(np.abs((gains * other_gains.conj()).sum(axis=0)), 1)).mean())

    def compute_phase(self, frequencies_khz: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the right channel's phase relative to the left at `frequencies_khz`, in radians."""
        return np.float32(math.pi * self.is_inverted) - np.float32(2 * math.pi * self.delay) * frequencies_khz


def compute_steering_vectors(
    directions: Sequence[Direction], frequencies_khz: NDArray[np.float32]
) -> NDArray[np.complex64]:
    """Return the unit-norm gains of `directions` at `frequencies_khz`, as (sources, channels, bins)."""
    gains = np.empty((len(directions), 2, len(frequencies_khz)), np.complex64)
    for row, direction in zip(gains, directions, strict=True):
        row[0] = math.cos(direction.angle)
        row[1] = math.sin(direction.angle) * np.exp(1j * direction.compute_phase(frequencies_khz))
    return gains
