"""Mono synthesis of a singing voice, a plucked string and a drum kit, at `SAMPLE_RATE`."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from unchoir.engine.audio.stft import Stft
from unchoir.engine.guides.guide import Lyric, Note

SAMPLE_RATE = 32000

Waveform = NDArray[np.float64]

_PHONEME_FORMANTS = {
    "a": ((850, 1300, 2850, 3900), 1.0),
    "e": ((550, 2150, 2900, 4000), 1.0),
    "i": ((370, 2600, 3200, 4100), 0.9),
    "o": ((540, 900, 2900, 3800), 1.0),
    "u": ((390, 1150, 2700, 3800), 0.9),
    "l": ((380, 1500, 2900, 3900), 0.5),
    "m": ((260, 1100, 2400, 3600), 0.4),
    "n": ((260, 1700, 2700, 3700), 0.4),
}
"""The formant frequencies of a female voice in Hz, and the gain."""
_BANDWIDTHS = (110, 130, 180, 260)
_STFT = Stft(1024, 160)


def synthesize_voice(
    notes: Sequence[Note], phonemes: Sequence[Lyric], frame_count: int, tract_length: float, rng: Generator
) -> Waveform:
    """Return `frame_count` samples of `notes` sung on `phonemes`, by source-filter synthesis.

    `tract_length` is relative: 1 for a female voice, 1.2 for a male one. `rng` draws vibrato and noise.
    """
    times = np.arange(_STFT.count_frames(frame_count)) * _STFT.hop_length / SAMPLE_RATE
    note_indices = np.maximum(np.searchsorted([note.start for note in notes], times, "right") - 1, 0)
    starts, ends, pitches = np.array([(item.start, item.end, item.pitch) for item in notes])[note_indices].T
    vibrato = np.sin(2 * np.pi * rng.uniform(5, 6) * times + rng.uniform(0, 6)) * np.minimum(
        times - starts, 0.4
    )
    pitch = _smooth_curve(pitches, 13) + 0.8 * vibrato + 0.4 * _smooth_curve(rng.normal(size=len(times)), 41)
    f0_hz = np.interp(np.arange(frame_count) / SAMPLE_RATE, times, _midi_to_hz(pitch))
    phase = 2 * np.pi * np.cumsum(f0_hz) / SAMPLE_RATE
    harmonics = range(1, int(SAMPLE_RATE / 2 / f0_hz.max()) + 1)
    excitation = sum(np.cos(harmonic * phase) / harmonic for harmonic in harmonics) + 0.015 * rng.normal(
        size=frame_count
    )

    phoneme_indices = np.maximum(
        np.searchsorted([item.start or 0 for item in phonemes], times, "right") - 1, 0
    )
    formants = (
        np.array([_PHONEME_FORMANTS[item.text][0] for item in phonemes])[phoneme_indices] / tract_length
    )
    level = np.array([_PHONEME_FORMANTS[item.text][1] for item in phonemes])[phoneme_indices] * (
        (times >= starts) & (times < ends)
    )
    frequencies = np.fft.rfftfreq(_STFT.fft_size, 1 / SAMPLE_RATE)
    envelope = np.ones((len(times), _STFT.bin_count))
    for formant, bandwidth in zip(formants.T, _BANDWIDTHS, strict=True):
        centre = _smooth_curve(formant, 11)[:, None]
        envelope *= centre**2 / np.hypot(centre**2 - frequencies**2, bandwidth * frequencies)
    spectra = _STFT.compute_spectra(excitation.astype(np.float32)[:, None]) * (envelope + 0.05)
    spectra *= _smooth_curve(level, 11)[:, None] / np.linalg.norm(spectra, axis=-1, keepdims=True)
    return _normalize_level(
        _STFT.invert_spectra(spectra.astype(np.complex64), frame_count)[:, 0].astype(np.float64)
    )


def synthesize_plucked_string(notes: Sequence[Note], frame_count: int) -> Waveform:
    """Return `frame_count` samples of `notes` as decaying harmonic tones."""
    waveform = np.zeros(frame_count)
    for note in notes:
        times = np.arange(round((note.end - note.start) * SAMPLE_RATE)) / SAMPLE_RATE
        tone = sum(
            np.sin(2 * np.pi * harmonic * _midi_to_hz(note.pitch) * times)
            * np.exp(-(2 + harmonic) * times)
            / harmonic
            for harmonic in range(1, 13)
        )
        _mix_into(waveform, note.start, tone * np.minimum(1, 200 * np.minimum(times, times[::-1])))
    return _normalize_level(waveform)


def synthesize_drums(beat_times: Sequence[float], frame_count: int, rng: Generator) -> Waveform:
    """Return `frame_count` samples of alternating kick and snare at `beat_times`, with noise from `rng`."""
    times = np.arange(SAMPLE_RATE // 4) / SAMPLE_RATE
    kick = np.sin(2 * np.pi * (50 * times - 3 * np.exp(-30 * times))) * np.exp(-18 * times)
    waveform = np.zeros(frame_count)
    for index, start in enumerate(beat_times):
        _mix_into(
            waveform, start, 0.5 * rng.normal(size=len(times)) * np.exp(-25 * times) if index % 2 else kick
        )
    return _normalize_level(waveform)


def _midi_to_hz(pitch: Waveform | float) -> Waveform:
    return np.asarray(440 * 2 ** ((pitch - 69) / 12))


def _smooth_curve(values: Waveform, window_length: int) -> Waveform:
    window = np.hanning(window_length)
    return np.convolve(np.pad(values, window_length // 2, "edge"), window / window.sum(), "valid")


def _mix_into(waveform: Waveform, start_seconds: float, samples: Waveform) -> None:
    destination = waveform[round(start_seconds * SAMPLE_RATE) :][: len(samples)]
    destination += samples[: len(destination)]


def _normalize_level(waveform: Waveform) -> Waveform:
    return 0.05 * waveform / float(waveform.std())
