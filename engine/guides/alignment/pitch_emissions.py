"""Per-semitone emissions from the model's pitch posteriors, corrected for drifting tuning."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.alignment.significance import FrameSelection
from unchoir.engine.guides.conditioning import MIN_PITCH, PITCH_STEPS, PITCHES, STEPS_PER_SEMITONE, Posteriors

SEMITONE_COUNT = PITCH_STEPS // STEPS_PER_SEMITONE + 1
TUNING_SECONDS = 5.0
MIN_DRIFT_SEMITONES = 0.3
VIBRATO_RADIUS = 2
"""A note with vibrato passes through its pitch within this many frames of any of its frames."""
SALIENCE_FLOOR = 0.15
"""As a fraction of the mean salience of the active pitches."""
_BLOCK_FRAME_COUNT = 4096

Tuning = NDArray[np.float32]
"""Each frame's offset from equal temperament, in semitones."""


@dataclass(frozen=True)
class PitchEmissions:
    log_ratios: NDArray[np.float16]
    """(frames, semitones): the log ratio of each semitone's salience to its mean."""
    log_means: NDArray[np.float32]
    """The log of each semitone's mean salience."""
    tuning: Tuning

    def get_log_ratios(self, pitches: NDArray[np.int64], frames: slice = slice(None)) -> NDArray[np.float32]:
        """Return `frames` of the columns for the MIDI `pitches`. Those outside the model's range are zero."""
        columns = pitches - MIN_PITCH
        in_range = ((columns >= 0) & (columns < SEMITONE_COUNT)).astype(np.float32)
        return self.log_ratios[frames].take(columns, axis=1, mode="clip") * in_range

    def get_log_means(self, pitches: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the log means of the MIDI `pitches`. Outside the model's range it is the minimum."""
        return np.pad(self.log_means, 1, "minimum").take(pitches - MIN_PITCH + 1, mode="clip")

    def select_frames(self, frames: FrameSelection) -> PitchEmissions:
        """Return the emissions of `frames` only."""
        return PitchEmissions(self.log_ratios[frames], self.log_means, self.tuning[frames])

    def reverse_time(self) -> PitchEmissions:
        """Return a time-reversed copy, as a null sample."""
        return PitchEmissions(self.log_ratios[::-1], self.log_means, self.tuning)

    def invert_pitch(self) -> PitchEmissions:
        """Return a pitch-inverted copy, as a null sample."""
        return PitchEmissions(self.log_ratios[:, ::-1], self.log_means[::-1], self.tuning)


def estimate_tunings(posteriors: Posteriors, frame_rate: float) -> list[Tuning]:
    """Return a constant tuning for `posteriors` at `frame_rate` and, if it drifts, a time-varying one."""
    phase = _sum_phases(posteriors, frame_rate).sum()
    constant_tuning = np.full(len(posteriors.voices), np.angle(phase) / (2 * np.pi), np.float32)
    drifting_tuning = estimate_local_tuning(posteriors, frame_rate, TUNING_SECONDS)
    return (
        [constant_tuning]
        if np.ptp(drifting_tuning) < MIN_DRIFT_SEMITONES
        else [constant_tuning, drifting_tuning]
    )


def estimate_local_tuning(posteriors: Posteriors, frame_rate: float, window_seconds: float) -> Tuning:
    """Return the unwrapped tuning of `posteriors` at `frame_rate`, smoothed over about `window_seconds`."""
    phases, radius = _sum_phases(posteriors, frame_rate), round(3 * window_seconds)
    window = np.exp(-0.5 * (np.arange(-radius, radius + 1) / window_seconds) ** 2)
    drift = np.unwrap(np.angle(np.convolve(np.pad(phases, radius), window, "valid"))) / (2 * np.pi)
    block_centres = (np.arange(len(phases)) + 0.5) * round(frame_rate)
    return np.asarray(np.interp(np.arange(len(posteriors.voices)), block_centres, drift), np.float32)


def _sum_phases(posteriors: Posteriors, frame_rate: float) -> NDArray[np.complex128]:
    """Return, for each second of `posteriors`, a phasor whose angle is the offset from equal temperament."""
    blocks = np.split(posteriors.voices, range(0, len(posteriors.voices), round(frame_rate))[1:])
    energies = np.array([np.square(block, dtype=np.float32).sum(0) for block in blocks])
    return np.asarray(energies @ np.exp(2j * np.pi * PITCHES))


def compute_pitch_emissions(posteriors: Posteriors, tuning: Tuning, lead_weight: float) -> PitchEmissions:
    """Return the emissions of `posteriors` at `tuning`, weighting the model's lead by `lead_weight`."""
    salience = np.zeros((len(tuning) + 2 * VIBRATO_RADIUS, SEMITONE_COUNT), np.float32)
    for start in range(0, len(tuning), _BLOCK_FRAME_COUNT):
        block = slice(start, start + _BLOCK_FRAME_COUNT)
        # The square root compresses salience, since a pitch's presence matters more than its level.
        compressed = np.sqrt(posteriors.voices[block], dtype=np.float32)
        combined = (1 - lead_weight) * compressed + lead_weight * posteriors.lead[block]
        combined = np.pad(combined, ((0, 0), (2, 2)))
        dilated = np.maximum(combined[:, 2:-2], 0.8 * np.maximum(combined[:, 1:-3], combined[:, 3:-1]))
        dilated = np.maximum(dilated, 0.3 * np.maximum(combined[:, :-4], combined[:, 4:]))
        steps = np.rint((np.arange(SEMITONE_COUNT) + tuning[block, None]) * STEPS_PER_SEMITONE)
        block_salience = np.take_along_axis(dilated, steps.astype(np.int64).clip(0, PITCH_STEPS - 1), 1)
        for lag in range(2 * VIBRATO_RADIUS + 1):
            rows = salience[start + lag : start + lag + len(block_salience)]
            np.maximum(rows, block_salience, out=rows)
    salience = salience[VIBRATO_RADIUS:-VIBRATO_RADIUS]
    means = salience.mean(axis=0) + 1e-6
    active_mean = float(means @ means / means.sum())
    floor = SALIENCE_FLOOR * active_mean
    # The divisor discounts pitches that are always present, but limits the boost of rare ones.
    salience += floor
    salience /= (means + active_mean) / 2 + floor
    return PitchEmissions(np.log(salience, out=salience).astype(np.float16), np.log(means + floor), tuning)
