"""Resynthesizes a recorded voice on new notes, by pitch-synchronous overlap-add (PSOLA)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

from unchoir.engine.guides.phoneme_inventory import REST
from unchoir.engine.methods.lead.note_segmentation import find_nonzero_runs, quantize_pitch
from unchoir.models.data.pitch import TICK_SECONDS, Floats, compute_rms, midi_to_hz
from unchoir.models.data.voice import FULL_SCALE, Ints, Voice

Curve = NDArray[np.floating]
"""One value per tick."""

REST_POSITION = -1.0
"""The source position of a tick at which the voice rests."""


@dataclass
class PartTrack:
    """One part of an ensemble. Every field except `audio` has one value per tick."""

    audio: Floats
    pitch: Curve
    """The MIDI pitch as sung; 0 where unvoiced."""
    notes: Curve
    """The MIDI note as written; 0 in rests."""
    phonemes: Ints


def generate_smooth_noise(rng: Generator, tick_count: int, knot_seconds: float) -> Curve:
    """Return `tick_count` values of smooth noise, of about unit variance, with `knot_seconds` detail."""
    knot_ticks = max(2, round(knot_seconds / TICK_SECONDS))
    knots = rng.standard_normal(tick_count // knot_ticks + 3)
    positions = (np.arange(tick_count) + rng.integers(knot_ticks)) / knot_ticks
    interpolated = np.interp(positions, range(len(knots)), knots)
    smooth: Curve = uniform_filter1d(interpolated, knot_ticks // 2) * 1.3
    return smooth


def choose_item[Item](rng: Generator, items: Sequence[Item]) -> Item:
    """Return one of `items`, with uniform probability."""
    return items[int(rng.integers(len(items)))]


def replay_recording(voice: Voice, position: Curve, speed: float) -> PartTrack:
    """Return the recording of `voice`, resampled by `speed`. `position` must advance `speed` per tick."""
    tick_count = len(position)
    sample_count = round(tick_count * TICK_SECONDS * voice.sample_rate)
    audio = voice.get_samples(int(position[0]), int(speed * (position >= 0).sum()))
    audio = soxr.resample(audio, voice.sample_rate * speed, voice.sample_rate, "LQ") if speed != 1 else audio
    pitch = sample_values(voice.pitch, position)
    pitch = np.where(pitch > 0, pitch + 12 * np.log2(speed), 0).astype(np.float32)
    audio = np.pad(audio[:sample_count], (0, max(0, sample_count - len(audio))))
    return PartTrack(audio, pitch, transcribe_notes(pitch), sample_values(voice.phonemes, position, REST))


def transcribe_notes(pitch: Curve) -> Curve:
    """Return the notes of the curve `pitch`, without those shorter than 80 ms."""
    notes = quantize_pitch(pitch.astype(np.float32), 1 / TICK_SECONDS)
    for start, end in find_nonzero_runs(notes):
        if (end - start) * TICK_SECONDS < 0.08:
            notes[start:end] = notes[start - 1] if start else 0
    return notes


def sample_values(values: NDArray[np.generic], position: Curve, rest_value: float = 0) -> NDArray[Any]:
    """Return `values` at each `position`, or `rest_value` where the position is negative."""
    return np.where(position >= 0, values[np.clip(position.astype(np.int64), 0, len(values) - 1)], rest_value)


def resynthesize_track(
    voice: Voice, position: Curve, pitch: Curve, notes: Curve, formant_ratio: float, gain: Curve
) -> PartTrack:
    """Return the audio of `voice` at each tick's `position`, moved to `pitch` and scaled by `gain`.

    Formant frequencies are multiplied by `formant_ratio`. `notes` become the track's labels.
    """
    tick_count, tick_samples = len(position), TICK_SECONDS * voice.sample_rate
    period = (voice.sample_rate / midi_to_hz(pitch)).astype(np.float64)
    audio = _overlap_add_periods(
        voice.audio,
        voice.pulses,
        voice.pitch,
        position.astype(np.float64),
        period,
        formant_ratio,
        tick_samples,
    )
    # A new spacing moves harmonics on and off the formants, which changes the level more than singers do.
    target_level = uniform_filter1d(sample_values(voice.level, position), 7)
    actual_level = uniform_filter1d(compute_rms(audio, voice.sample_rate, tick_count), 7)
    correction = np.clip(target_level / (actual_level + 1e-6), 0.2, 5)
    curve = uniform_filter1d(gain * (position >= 0), 5) * correction
    apply_gain(audio, curve.astype(np.float32))
    voiced = sample_values(voice.pitch, position) > 0
    return PartTrack(audio, pitch * voiced, notes, sample_values(voice.phonemes, position, REST))


def generate_pitch_curve(rng: Generator, notes: Curve, expression: float) -> Curve:
    """Return a sung pitch curve for `notes`. `expression` ranges from 0 (steady) to 1 (a soloist)."""
    tick_count = len(notes)
    target, note_age = np.full(tick_count, 60.0), np.zeros(tick_count)
    scoop, previous_end = expression * rng.uniform(0, 2.5), 0
    inaccuracy = expression * rng.uniform(0.3, 1) * (rng.random() < 0.35)
    for start, end in find_nonzero_runs(notes):
        elapsed = np.arange(end - start) * TICK_SECONDS
        gap = start - previous_end
        detuned = notes[start] + rng.normal(0, 0.06 + 0.14 * expression + 0.2 * inaccuracy)
        target[previous_end + gap // 2 if previous_end else 0 :] = detuned
        depth = scoop * rng.random() * (gap > 10 or rng.random() < 0.3)
        target[start - gap // 2 : start] -= depth
        target[start:end] -= depth * np.exp(-elapsed / rng.uniform(0.03, 0.09))
        target[start:end] += inaccuracy * rng.normal(0, 0.8) * np.linspace(-0.5, 0.5, end - start)
        target[start:end] -= inaccuracy * rng.normal(0.6, 1) * np.exp(-elapsed[::-1] / 0.05)
        note_age[start:end], previous_end = elapsed, end
    vibrato_hz = rng.uniform(4.5, 6.8) + 0.35 * generate_smooth_noise(rng, tick_count, 0.5)
    vibrato_phase = 2 * np.pi * TICK_SECONDS * np.cumsum(vibrato_hz)
    mean_depth = rng.random() ** 2 * (0.15 + 0.85 * expression)
    vibrato_depth = mean_depth * (1 + 0.3 * generate_smooth_noise(rng, tick_count, 0.6))
    vibrato = vibrato_depth * uniform_filter1d(np.minimum(note_age / rng.uniform(0.05, 0.6), 1), 15)
    drift = generate_smooth_noise(rng, tick_count, 0.4) * 0.13
    drift += generate_smooth_noise(rng, tick_count, 0.07) * 0.09
    drift *= rng.uniform(0.3, 1.2) * (0.3 + expression + 1.5 * inaccuracy)
    pitch: Curve = _smooth_transitions(rng, target, expression) + vibrato * np.sin(vibrato_phase) + drift
    return pitch


def _smooth_transitions(rng: Generator, target: Curve, expression: float) -> Curve:
    """Return `target` through a damped second-order low-pass filter, which may overshoot a note."""
    omega, damping = TICK_SECONDS * rng.uniform(28, 60) * (1.6 - 0.7 * expression), rng.uniform(0.5, 0.95)
    radius = np.exp(-damping * omega)
    denominator = [1, -2 * radius * np.cos(omega * np.sqrt(1 - damping**2)), radius**2]
    lag = round(2 * damping / omega)
    advanced = np.pad(target[lag:], (0, lag), "edge")
    filtered: Curve = lfilter([sum(denominator)], denominator, advanced - target[0]) + target[0]
    return filtered


@numba.njit(cache=True, fastmath=True)
def apply_gain(audio: Floats, curve: Floats) -> None:
    """Multiply `audio` in place by `curve`, linearly interpolated to its length."""
    tick_samples = len(audio) / len(curve)
    for tick in range(len(curve)):
        span = audio[int(tick * tick_samples) : int((tick + 1) * tick_samples)]
        start_gain = curve[tick]
        slope = np.float32((curve[min(tick + 1, len(curve) - 1)] - start_gain) / len(span))
        for index in range(len(span)):
            span[index] *= start_gain + slope * np.float32(index)


@numba.njit(cache=True, fastmath=True)
def _overlap_add_periods(
    audio: NDArray[np.int16],
    pulses: NDArray[np.float64],
    source_pitch: Floats,
    position: NDArray[np.float64],
    period: NDArray[np.float64],
    formant_ratio: float,
    tick_samples: float,
) -> Floats:
    output = np.zeros(round(len(position) * tick_samples), np.float32)
    time = 0.0
    while time < len(output) - tick_samples:
        tick = int(time / tick_samples)
        tick_fraction = time / tick_samples - tick
        advance = position[tick + 1] - position[tick]
        source_time = (position[tick] + tick_fraction * (advance if abs(advance) < 4 else 1)) * tick_samples
        index = min(max(np.searchsorted(pulses, source_time), 4), len(pulses) - 5)
        index -= source_time - pulses[index - 1] < pulses[index] - source_time
        if position[tick] < 0:
            time += tick_samples
            continue
        centre, radius = pulses[index], (pulses[index + 1] - pulses[index - 1]) / (2 * formant_ratio)
        if source_pitch[int(centre / tick_samples)] > 0:
            midpoint = min(tick_fraction + 0.5 * period[tick] / tick_samples, 1.0)
            step = period[tick] + midpoint * (period[tick + 1] - period[tick])
            radius = min(radius, 1.5 * step)
        else:
            step = radius
            # Repeated noise would buzz, so unvoiced grains are read at pseudo-random offsets.
            centre += radius * (np.sin(12.9898 * time) if advance < 0.8 else 0)
        start_index = max(0, int(time - radius) + 1)
        grain = output[start_index : int(time + radius) + 1]
        origin = centre + (start_index - time) * formant_ratio
        window_start, window_step = (start_index - time) / radius, 1 / radius
        for offset in range(len(grain)):
            source = origin + offset * formant_ratio
            left = np.uint64(source)
            value = audio[left] + (source - left) * (np.float64(audio[left + np.uint64(1)]) - audio[left])
            distance = abs(window_start + offset * window_step)
            grain[offset] += value * (1 - distance * distance * (3 - 2 * distance)) * (1 / FULL_SCALE)
        time += step
    return output
