"""Audio effects for data augmentation: timbre, dynamics, reverberation and noise."""

from collections.abc import Sequence

import numba
import numpy as np
import scipy.fft
import soxr
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, sosfilt

from unchoir.models.data.pitch import TICK_SECONDS, Floats, compute_rms, midi_to_hz
from unchoir.models.data.psola import Curve, PartTrack, apply_gain, choose_item, generate_smooth_noise
from unchoir.models.data.voice import Voice


def db_to_gain(gain_db: float) -> float:
    """Convert `gain_db` to an amplitude ratio."""
    return float(10 ** (gain_db / 20))


def randomize_timbre(rng: Generator, track: PartTrack, sample_rate: int, is_low_pass: bool) -> Floats:
    """Return the audio of `track` with a random timbre, low-pass filtered if `is_low_pass`.

    High voices have a strong fundamental, which pitch-shifted low voices lack.
    """
    pitch = float(np.median(track.pitch[track.pitch > 0])) if track.pitch.any() else 60.0
    peaking_filters = [
        (float(midi_to_hz(np.array(pitch))), rng.normal(np.interp(pitch, [45, 60, 75], [8, 2, 6]), 4), 0.9),
        (2 ** rng.uniform(8.5, 11), rng.normal(0, 4), rng.uniform(0.7, 2)),
        (2 ** rng.uniform(11, 12.3), rng.normal(1, 6), rng.uniform(0.4, 2)),
    ]
    biquads = [_design_peaking_filter(hz / sample_rate, gain_db, q) for hz, gain_db, q in peaking_filters]
    sections = np.array(biquads, np.float32)
    if is_low_pass:  # a soft head voice or a hum has few harmonics
        low_pass = butter(2, peaking_filters[0][0] * 2 ** rng.uniform(0.2, 2.3), fs=sample_rate, output="sos")
        sections = np.concatenate((sections, low_pass), dtype=np.float32)
    # The offset keeps the filters' tails from decaying into slow denormal numbers.
    filtered: Floats = sosfilt(sections, track.audio + np.float32(1e-9))
    return filtered


def _design_peaking_filter(frequency: float, gain_db: float, q: float) -> list[float]:
    """Return the biquad coefficients of a peaking filter. `frequency` is in cycles per sample."""
    amplitude, omega = db_to_gain(gain_db / 2), 2 * np.pi * frequency
    alpha, cosine_term = np.sin(omega) / (2 * q), -2 * np.cos(omega)
    section = [1 + alpha * amplitude, cosine_term, 1 - alpha * amplitude]
    section += [1 + alpha / amplitude, cosine_term, 1 - alpha / amplitude]
    return [value / section[3] for value in section]


def compress_dynamics(rng: Generator, audio: Floats, sample_rate: int, tick_count: int) -> None:
    """Compress the dynamic range of `audio` in place, with a random threshold and ratio."""
    level = uniform_filter1d(compute_rms(audio, sample_rate, tick_count), 12)
    threshold_ratio = np.maximum(level / (level.max() * rng.uniform(0.1, 0.5) + 1e-9), 1)
    apply_gain(audio, (threshold_ratio ** -rng.uniform(0.3, 0.8)).astype(np.float32))


def add_shimmer(rng: Generator, audio: Floats, sample_rate: int) -> None:
    """Modulate `audio` in place with noise, which widens the unnaturally pure harmonics of PSOLA."""
    modulation = rng.standard_normal(int(len(audio) / sample_rate * 2 ** rng.uniform(6, 10)), np.float32)
    apply_gain(audio, 1 + modulation * np.float32(0.01 + 0.13 * rng.random() ** 1.5))


def add_chorus(rng: Generator, audio: Floats, sample_rate: int, copy_count: int) -> Floats:
    """Return `audio` plus `copy_count` copies with drifting delays, to imitate a section of singers."""
    section, tick_count = audio.copy(), int(len(audio) / sample_rate / TICK_SECONDS)
    for _ in range(copy_count):
        slow_drift = generate_smooth_noise(rng, tick_count, 0.5) * 0.004
        drift = slow_drift + generate_smooth_noise(rng, tick_count, 0.12) * 0.0006
        delays = (drift * rng.uniform(0.5, 1.5) + rng.normal(0, 0.025)) * sample_rate
        _add_delayed(section, audio, delays, rng.uniform(0.6, 1))
    return section


@numba.njit(cache=True, fastmath=True)
def _add_delayed(output: Floats, audio: Floats, delays: Curve, gain: float) -> None:
    ticks_per_sample = (len(delays) - 1) / len(audio)
    for index in range(len(audio)):
        tick = int(index * ticks_per_sample)
        position = (
            index - delays[tick] - (index * ticks_per_sample - tick) * (delays[tick + 1] - delays[tick])
        )
        if 0 <= position < len(audio) - 1:
            left = int(position)
            output[index] += gain * (audio[left] + (position - left) * (audio[left + 1] - audio[left]))


def add_reverberation(
    rng: Generator, audio: Floats, rooms: Sequence[Floats], sample_rate: int, is_distant: bool
) -> Floats:
    """Convolve each row of `audio` with a response from `rooms`, or a synthetic one, at unchanged level.

    With `is_distant`, the reverberation is long and about as loud as the direct sound.
    """
    time = np.arange(2 * sample_rate, dtype=np.float32) / sample_rate
    if rooms and rng.random() < 0.45:
        room_response = choose_item(rng, rooms)
        tail = room_response[np.abs(room_response).argmax() + sample_rate // 400 :][: len(time)]
        tails = [tail * np.exp(-time[: len(tail)] * rng.uniform(0, 2.5 if is_distant else 8))] * len(audio)
    else:
        decay = np.exp(-6.9 * time / (rng.uniform(0.7, 2.4) if is_distant else rng.uniform(0.2, 1.8)))
        damping = butter(1, 2 ** rng.uniform(10.5, 13.4), fs=sample_rate, output="sos")
        tails = [sosfilt(damping, rng.standard_normal(len(time))) * decay for _ in audio]
    fft_size = scipy.fft.next_fast_len(audio.shape[1] + len(time) + sample_rate // 50, real=True)
    wet_db = rng.uniform(-6, 5) if is_distant else rng.uniform(-24, -5)
    responses = np.zeros((len(audio), fft_size), np.float32)
    for response, tail in zip(responses, tails, strict=True):
        delay = rng.integers(sample_rate // 400, sample_rate // 50)
        gain = db_to_gain(rng.normal(wet_db, 1.5)) / np.linalg.norm(tail)
        response[delay : delay + len(tail)] = tail * gain
        response[0] = 1
        response /= np.linalg.norm(response)
    wet: Floats = scipy.fft.irfft(scipy.fft.rfft(audio, fft_size) * scipy.fft.rfft(responses), fft_size)
    return wet[:, : audio.shape[1]]


def apply_random_equalizer(rng: Generator, audio: Floats, sample_rate: int) -> Floats:
    """Return `audio` filtered by three random peaking filters."""
    peaking_filters = [
        _design_peaking_filter(2 ** rng.uniform(6, 13) / sample_rate, rng.normal(0, 6), rng.uniform(0.3, 1.5))
        for _ in range(3)
    ]
    filtered: Floats = sosfilt(np.array(peaking_filters, np.float32), audio + np.float32(1e-9))
    return filtered


def limit_bandwidth(rng: Generator, audio: Floats, sample_rate: int) -> Floats:
    """Return `audio` low-pass filtered, as by a low sample rate or a lossy codec."""
    sections = butter(12, rng.choice([3800, 5200, 7500, 7500, 7500, 10400]), fs=sample_rate, output="sos")
    limited: Floats = sosfilt(sections.astype(np.float32), audio + np.float32(1e-9))
    return limited


def generate_noise(rng: Generator, sample_count: int, sample_rate: int) -> Floats:
    """Return `sample_count` samples of white noise, at times with low-frequency rumble."""
    audio = (rng.random(sample_count, np.float32) - 0.5) * db_to_gain(rng.uniform(-75, -25))
    if rng.random() < 0.25:
        level_db = generate_smooth_noise(rng, sample_count // 100, 0.3) * 6 + rng.uniform(-30, -10)
        rumble = soxr.resample(rng.standard_normal(sample_count // 100, np.float32), 1, 100, "QQ")
        apply_gain(rumble, (10 ** (level_db / 20)).astype(np.float32))
        low_pass = butter(4, rng.uniform(25, 60), fs=sample_rate, output="sos")
        audio[: len(rumble)] += sosfilt(low_pass, rumble)
    return audio


def generate_percussion(rng: Generator, voice: Voice, tick_count: int) -> Floats:
    """Return a looped pattern of three hits from `voice`, `tick_count` ticks long."""
    audio = np.zeros(round(tick_count * TICK_SECONDS * voice.sample_rate), np.float32)
    onsets = np.flatnonzero(voice.level[4:] > 3 * voice.level[:-4] + 0.1 * voice.level.max())
    hits = [voice.get_samples(start, int(rng.integers(12, 45))) for start in rng.choice(onsets, 3)]
    hits = [soxr.resample(hit, 2 ** rng.uniform(-0.6, 0.6), 1, "QQ") for hit in hits]
    hits = [
        hit * np.sqrt(np.linspace(1, 0, len(hit), dtype=np.float32)) / float(hit.std() + 1e-5) for hit in hits
    ]
    pattern, step_samples = rng.integers(-1, 3, 8), round(rng.uniform(0.15, 0.4) * voice.sample_rate)
    for beat, start in enumerate(range(rng.integers(step_samples), len(audio), step_samples)):
        if pattern[beat % 8] >= 0:
            hit = hits[pattern[beat % 8]][: len(audio) - start]
            audio[start : start + len(hit)] += hit * float(rng.uniform(0.5, 1))
    return audio
