"""Segments a sung pitch curve into notes of whole semitones."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.spans import find_constant_runs

Pitches = NDArray[np.float32]
"""The MIDI pitch of each frame; 0 where it is unvoiced."""

_NOTE_CHANGE_COST = 0.07
"""In semitone-seconds of error: enough that vibrato and scoops stay inside one note."""
_VIBRATO_PERIOD_SECONDS = 0.18


def estimate_tuning(pitch: Pitches, frame_rate: float) -> float:
    """Return the offset of `pitch`, sampled at `frame_rate`, from equal temperament: within 0.5 semitones."""
    # A wide vibrato spends most of its time between semitones, so it is averaged out first.
    window = np.ones(round(_VIBRATO_PERIOD_SECONDS * frame_rate))
    mean_pitch = (np.convolve(pitch, window) / len(window))[np.convolve(pitch > 0, window) == len(window)]
    return float(np.angle(np.exp(2j * np.pi * mean_pitch).sum()) / (2 * np.pi))


def quantize_pitch(pitch: Pitches, frame_rate: float) -> Pitches:
    """Return the MIDI note number of each frame of `pitch`, which is sampled at `frame_rate`."""
    retuned_pitch = np.where(pitch > 0, pitch - estimate_tuning(pitch, frame_rate), 0).astype(np.float32)
    return _compile_decoder()(retuned_pitch, _NOTE_CHANGE_COST * frame_rate)


def find_nonzero_runs(values: NDArray[np.generic]) -> list[tuple[int, int]]:
    """Return the start and stop index of each run of equal, nonzero `values`."""
    return [(start, stop) for value, start, stop in find_constant_runs(values) if value]


@cache
def _compile_decoder() -> Callable[[Pitches, float], Pitches]:
    import numba  # a job that needs no notes starts faster without it

    decoder: Callable[[Pitches, float], Pitches] = numba.njit(cache=True, nogil=True)(_decode_notes)
    return decoder


def _decode_notes(pitch: Pitches, change_cost: float) -> Pitches:
    """Return the Viterbi path over the 128 MIDI notes for `pitch`, at `change_cost` per transition."""
    notes = np.arange(128, dtype=np.float32)
    cost = np.zeros(128, np.float32)
    best_notes = np.zeros(len(pitch), np.int64)
    is_transition = np.ones((len(pitch), 128), np.bool_)
    for frame in range(len(pitch)):
        if pitch[frame] <= 0:
            cost[:] = 0
            continue
        for note in range(128):
            is_transition[frame, note] = cost[note] > change_cost
            cost[note] = min(cost[note], change_cost) + min(abs(notes[note] - pitch[frame]), 2.0)
        best_notes[frame] = cost.argmin()
        cost -= cost[best_notes[frame]]
    path = np.zeros(len(pitch), np.float32)
    note = 0
    for frame in range(len(pitch) - 1, -1, -1):
        if note == 0 or pitch[frame] <= 0 or is_transition[frame + 1, note]:
            note = best_notes[frame]
        path[frame] = note
    return path
