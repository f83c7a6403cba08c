"""The pitch, level and glottal pulses of a solo voice."""

import numba
import numpy as np
import soxr
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from unchoir.engine.methods.lead.note_segmentation import find_nonzero_runs

Floats = NDArray[np.float32]

TICK_SECONDS = 0.006
"""Seconds between the values of every control curve and label in a training example."""

_ANALYSIS_SAMPLE_RATE, _TICK_SAMPLES, _WINDOW_LENGTH = 12_000, 72, 288
_MIN_PERIOD, _MAX_PERIOD = 9, 190
_CANDIDATE_COUNT = 6
_UNVOICED_COST, _VOICING_CHANGE_COST, _OCTAVE_JUMP_COST, _LOW_OCTAVE_COST = 0.42, 0.8, 3.0, 0.035
_UNVOICED_PULSE_HZ = 220.0


def midi_to_hz(midi: NDArray[np.floating]) -> NDArray[np.floating]:
    """Convert the pitches `midi` to frequencies in Hz."""
    return 440 * np.exp2((midi - 69) / 12)


def compute_rms(audio: Floats, sample_rate: int, tick_count: int) -> Floats:
    """Return the RMS of `audio` around each of `tick_count` ticks."""
    starts = np.minimum(np.arange(tick_count) * (TICK_SECONDS * sample_rate), len(audio) - 1).astype(np.int64)
    power = np.add.reduceat(audio * audio, starts) / np.float32(TICK_SECONDS * sample_rate)
    level: Floats = np.sqrt(np.maximum(uniform_filter1d(power, 4), 0))
    return level


def track_pitch(audio: Floats, sample_rate: int, level: Floats) -> Floats:
    """Return the MIDI pitch of `audio` per tick of `level`, 0 where unvoiced: YIN, then Viterbi."""
    margin = _WINDOW_LENGTH + _MAX_PERIOD + _TICK_SAMPLES
    samples = soxr.resample(audio, sample_rate, _ANALYSIS_SAMPLE_RATE)
    padded = np.pad(samples, ((_WINDOW_LENGTH + _MAX_PERIOD // 3) // 2, margin))
    periods, costs = _find_yin_candidates(padded, len(level))
    costs[level < 0.02 * np.percentile(level, 95)] = 9
    period = _decode_viterbi(periods, costs)
    pitch = 69 + 12 * np.log2(_ANALYSIS_SAMPLE_RATE / 440 / np.maximum(period, 1))
    return np.where(period > 0, pitch, 0).astype(np.float32)


def find_pulses(audio: Floats, sample_rate: int, pitch: Floats) -> NDArray[np.float64]:
    """Return one sample position in `audio` per period of `pitch`, in phase and near its energy peak."""
    samples = soxr.resample(audio, sample_rate, _ANALYSIS_SAMPLE_RATE, "QQ").astype(np.float64)
    time = np.arange(len(samples)) / _TICK_SAMPLES
    cycles_per_sample = np.full(len(samples), _UNVOICED_PULSE_HZ / _ANALYSIS_SAMPLE_RATE)
    for start, end in find_nonzero_runs(pitch > 0):
        span = slice(start * _TICK_SAMPLES, end * _TICK_SAMPLES)
        if len(time[span]) > _TICK_SAMPLES:
            frequency_hz = np.interp(time[span], np.arange(start, end), midi_to_hz(pitch[start:end]))
            nominal = frequency_hz / _ANALYSIS_SAMPLE_RATE
            step = np.diff(_lock_phase(samples[span], nominal), prepend=0)
            cycles_per_sample[span] = np.clip(step, 0.7 * nominal, 1.4 * nominal)
            # The first step restarts the count, so that integer cycle counts fall on the pulses.
            preceding_cycles = cycles_per_sample[: span.start].sum()
            cycles_per_sample[span.start] = (step[0] - preceding_cycles) % 1
    cycles = np.cumsum(cycles_per_sample)
    return np.interp(np.arange(1, int(cycles[-1])), cycles, time * (TICK_SECONDS * sample_rate))


def _lock_phase(samples: NDArray[np.float64], nominal: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the cumulative cycles of the frequency `nominal`, phase-locked to `samples`."""
    period = int(1 / nominal.mean())
    energy = np.diff(samples, prepend=samples[0]) ** 2
    cycles = np.cumsum(nominal)
    for signal, width in ((samples, 2 * period), (energy, _ANALYSIS_SAMPLE_RATE // 8)):
        demodulated = uniform_filter1d(uniform_filter1d(signal * np.exp(-2j * np.pi * cycles), width), width)
        cycles = cycles + np.unwrap(np.angle(demodulated)) / (2 * np.pi)
    return cycles


@numba.njit(cache=True, fastmath=True, nogil=True)
def _find_yin_candidates(audio: Floats, tick_count: int) -> tuple[Floats, Floats]:
    """Return the periods and costs of each tick's best minima of YIN's difference function."""
    periods = np.ones((tick_count, _CANDIDATE_COUNT), np.float32)
    costs = np.full((tick_count, _CANDIDATE_COUNT), 9, np.float32)
    differences = np.ones(_MAX_PERIOD + 1, np.float32)
    normalized = np.ones(_MAX_PERIOD + 1, np.float32)
    for tick in range(tick_count):
        frame = audio[tick * _TICK_SAMPLES :]
        total = 1e-12
        for lag in range(1, _MAX_PERIOD + 1):
            lagged, difference = frame[lag:], np.float32(0)
            for index in range(_WINDOW_LENGTH):
                difference += (frame[index] - lagged[index]) * (frame[index] - lagged[index])
            total += float(difference)
            differences[lag], normalized[lag] = difference, (difference + 1e-12) * lag / total
        for lag in range(_MIN_PERIOD, _MAX_PERIOD):
            if differences[lag - 1] > differences[lag] <= differences[lag + 1]:
                curvature = differences[lag - 1] - 2 * differences[lag] + differences[lag + 1]
                shift = 0.5 * (differences[lag - 1] - differences[lag + 1]) / curvature
                depth = normalized[lag] - 0.25 * (normalized[lag - 1] - normalized[lag + 1]) * shift
                cost = depth + _LOW_OCTAVE_COST * np.log2(lag / _MIN_PERIOD)
                worst_index = costs[tick].argmax()
                if cost < costs[tick, worst_index]:
                    periods[tick, worst_index], costs[tick, worst_index] = lag + shift, cost
    return periods, costs


@numba.njit(cache=True, nogil=True)
def _decode_viterbi(periods: Floats, costs: Floats) -> Floats:
    """Return each tick's period on the minimum-cost path, or 0 where it is unvoiced."""
    tick_count, unvoiced_state = periods.shape
    octaves = np.log2(periods)
    total, transition_costs = np.zeros(unvoiced_state + 1), np.zeros(unvoiced_state + 1)
    backpointers = np.zeros((tick_count, unvoiced_state + 1), np.int64)
    for tick in range(tick_count):
        previous_total = total.copy()
        for current in range(unvoiced_state + 1):
            for previous in range(unvoiced_state + 1):
                if current == unvoiced_state or previous == unvoiced_state:
                    voicing_cost = _VOICING_CHANGE_COST * (current != previous)
                    transition_costs[previous] = previous_total[previous] + voicing_cost
                else:
                    jump = abs(octaves[tick, current] - octaves[tick - 1, previous])
                    transition_costs[previous] = previous_total[previous] + _OCTAVE_JUMP_COST * jump
            backpointers[tick, current] = transition_costs.argmin()
            emission_cost = _UNVOICED_COST if current == unvoiced_state else costs[tick, current]
            total[current] = transition_costs.min() + emission_cost
    path = np.zeros(tick_count, np.float32)
    state = total.argmin()
    for tick in range(tick_count - 1, -1, -1):
        path[tick] = 0 if state == unvoiced_state else periods[tick, state]
        state = backpointers[tick, state]
    return path
