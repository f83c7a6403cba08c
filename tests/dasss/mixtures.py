"""Synthetic speech, and stereo mixtures of it."""

from functools import cache

import numpy as np

from unchoir.engine import separate
from unchoir.engine.evaluation.scoring import compute_image_sdrs

SAMPLE_RATE = 16000


@cache
def synthesize_talker(seed, sample_rate=SAMPLE_RATE, duration_seconds=6):
    """Return harmonic syllables with pitch glides, noise and gaps, generated from `seed`."""
    rng = np.random.default_rng(seed)
    segments, length = [], 0
    while length < duration_seconds * sample_rate:
        frame_count = int(rng.uniform(0.15, 0.5) * sample_rate)
        pitch = rng.uniform(110, 300) * np.linspace(1, rng.uniform(0.9, 1.1), frame_count)
        phase = 2 * np.pi * np.cumsum(pitch) / sample_rate
        signal = sum(
            rng.uniform(0.2, 1) / harmonic * np.sin(harmonic * phase + harmonic * harmonic)
            for harmonic in range(1, 20)
        )
        signal += 0.02 * rng.standard_normal(frame_count)
        segments += [
            0.1 * signal * np.hanning(frame_count) ** 0.5,
            np.zeros(int(rng.uniform(0.02, 0.3) * sample_rate)),
        ]
        length += frame_count + len(segments[-1])
    return np.concatenate(segments)[: duration_seconds * sample_rate]


@cache
def synthesize_instrument(seed, duration_seconds=6):
    """Return legato harmonic notes of constant pitch, generated from `seed`."""
    rng = np.random.default_rng(seed)
    notes = []
    while sum(map(len, notes)) < duration_seconds * SAMPLE_RATE:
        times = np.arange(int(rng.uniform(0.5, 1) * SAMPLE_RATE)) / SAMPLE_RATE
        pitch = rng.uniform(150, 500)
        note = sum(np.sin(2 * np.pi * pitch * harmonic * times) / harmonic for harmonic in range(1, 14))
        notes.append(0.1 * note * np.exp(-times) * np.minimum(1, times[::-1] / 0.02))
    return np.concatenate(notes)[: duration_seconds * SAMPLE_RATE]


def pan_source(signal, pan, delay=0.0, is_inverted=False, sample_rate=SAMPLE_RATE):
    frequencies_khz = np.fft.rfftfreq(len(signal), 1000 / sample_rate)
    delayed_signal = np.fft.irfft(
        np.fft.rfft(signal) * np.exp(-2j * np.pi * frequencies_khz * delay), len(signal)
    )
    angle = (pan + 100) * np.pi / 400
    return np.stack([np.cos(angle) * signal, (-1) ** is_inverted * np.sin(angle) * delayed_signal], 1).astype(
        np.float32
    )


def synthesize_reverb(signal, level, seed):
    """Return stereo reverb of `signal` at the relative `level`, which decays by 60 dB in 0.15 s."""
    frame_count = int(0.15 * SAMPLE_RATE)
    response = (
        np.random.default_rng(seed).standard_normal((frame_count, 2))
        * np.logspace(0, -3, frame_count)[:, None]
    )
    response[:48] = 0
    response *= level / np.linalg.norm(response)
    spectrum = np.fft.rfft(signal)[:, None] * np.fft.rfft(response, len(signal), axis=0)
    return np.fft.irfft(spectrum, len(signal), axis=0).astype(np.float32)


def make_images(*directions, sample_rate=SAMPLE_RATE, reverb_level=0.0):
    """Return the stereo image of one talker at each (pan, delay, is_inverted) in `directions`."""
    images = [
        pan_source(synthesize_talker(seed, sample_rate), *direction, sample_rate=sample_rate)
        for seed, direction in enumerate(directions)
    ]
    if reverb_level:
        images = [
            image + synthesize_reverb(synthesize_talker(seed), reverb_level, seed)
            for seed, image in enumerate(images)
        ]
    return np.array(images)


def make_close_microphone_images(directions):
    """Return an instrument at each (pan, delay) in `directions`, with echoes as at microphones 5 cm apart."""
    rng, images = np.random.default_rng(0), []
    for seed, direction in enumerate(directions):
        impulse = np.eye(1, SAMPLE_RATE // 2, 32)[0]
        response = pan_source(impulse, *direction)
        for lag in rng.integers(80, SAMPLE_RATE // 4, 60):
            echo = pan_source(np.roll(impulse, lag), 0, rng.uniform(-0.146, 0.146))
            response += rng.normal(0, 0.3) * 10 ** (-6 * lag / SAMPLE_RATE) * echo
        signal = synthesize_instrument(seed)
        spectrum = np.fft.rfft(signal)[:, None] * np.fft.rfft(response, len(signal), axis=0)
        images.append(np.fft.irfft(spectrum, len(signal), axis=0))
    return np.array(images, np.float32)


def run_dasss(images, sample_rate=SAMPLE_RATE, **options):
    return separate(images.sum(axis=0), "dasss", rate=sample_rate, **options)


def compute_mean_sdr(images, result):
    return np.mean(compute_image_sdrs(images, result.stems))


def get_directions(result):
    return [(source["pan"], source["delay"], source["inverted"]) for source in result.analysis["sources"]]
