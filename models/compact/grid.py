"""The time and frequency axes that the compact network's parts share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unchoir.engine.guides.conditioning import MIN_PITCH, PITCH_STEPS, STEPS_PER_SEMITONE

SAMPLE_RATE, WINDOW_LENGTH, HOP_LENGTH = 24_000, 2304, 576
"""96 ms windows: ideal masks on ensembles gain little from longer ones, and vibrato smears in them."""
BIN_COUNT = WINDOW_LENGTH // 2 + 1
BIN_HZ = SAMPLE_RATE / WINDOW_LENGTH
FINE_BIN_COUNT = 384
"""Bins up to 4 kHz, which hold nearly all of a voice's energy."""
POWER_FLOOR = 1e-6
"""Added to powers before compression. The mean power of the fine bins is normalized to 1."""


def make_pitch_axis(device: torch.device) -> Tensor:
    """Return the MIDI pitch of each salience step, on `device`."""
    return MIN_PITCH + torch.arange(PITCH_STEPS, device=device) / STEPS_PER_SEMITONE


def midi_to_hz(midi: Tensor) -> Tensor:
    """Convert the pitches `midi` to frequencies in Hz."""
    return 440 * torch.pow(2.0, (midi - 69) / 12)


def make_mel_frequencies(min_hz: float, max_hz: float, count: int) -> Tensor:
    """Return `count` frequencies from `min_hz` to `max_hz`, evenly spaced on the mel scale."""
    mel_limits = torch.tensor([min_hz, max_hz]).div(700).log1p()
    return 700 * torch.linspace(float(mel_limits[0]), float(mel_limits[1]), count).expm1()


def make_triangular_filters(frequencies: Tensor, centres: Tensor, min_width: float = 0.0) -> Tensor:
    """Return (frequencies, centres) weights that fall from 1 at a centre to 0 at its neighbours.

    No filter's half-width is below `min_width`.
    """
    width = torch.gradient(centres)[0].clamp_min(min_width)
    return (1 - (frequencies[:, None] - centres).abs() / width).clamp_min(0)


def split_complex(spectrum: Tensor) -> tuple[Tensor, ...]:
    """Return the real and the imaginary part of `spectrum` (..., bins, 2)."""
    return spectrum.mT.unbind(-2)  # ONNX Runtime is slow on a short last axis


def compute_power(spectrum: Tensor) -> Tensor:
    """Return the squared magnitude of `spectrum` (..., bins, 2)."""
    re, im = split_complex(spectrum)
    return re * re + im * im


def compute_log_power(power: Tensor) -> Tensor:
    """Return the logarithm of `power`, scaled to about -1 to 1."""
    return (power.float() + POWER_FLOOR).log() * 0.15 + 0.6


def compress_magnitude(power: Tensor) -> Tensor:
    """Return the fourth root of `power`, in which strong partials stand out more than in log power."""
    return (power.float() + POWER_FLOOR).sqrt().sqrt() * 0.7


def convolve_channels_last(convolution: torch.nn.Conv2d, x: Tensor) -> Tensor:
    """Apply `convolution` to `x` of (batch, time, frequency, channels), the fastest layout on CPUs."""
    output: Tensor = convolution(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    return output


def convolve_planes(convolution: torch.nn.Conv2d, planes: Sequence[Tensor]) -> Tensor:
    """Apply `convolution` to `planes` of (batch, time, frequency). The result has its channels last."""
    stacked = torch.stack(list(planes), 1).contiguous(memory_format=torch.channels_last)
    output: Tensor = convolution(stacked).permute(0, 2, 3, 1)
    return output


def shift_frames(x: Tensor, frame_offset: int) -> Tensor:
    """Return `x` of (batch, time, ...) read `frame_offset` frames later, repeating the edge frames."""
    frame_count = x.shape[1]
    indices = torch.arange(frame_count, device=x.device) + frame_offset
    return x.index_select(1, indices.clamp_min(0).clamp_max(frame_count - 1))


def multiply_conjugate(re: Tensor, im: Tensor, other_re: Tensor, other_im: Tensor) -> tuple[Tensor, Tensor]:
    """Return (`re` + i `im`) times the conjugate of (`other_re` + i `other_im`)."""
    return re * other_re + im * other_im, im * other_re - re * other_im


def multiply_complex(first: Tensor, second: Tensor) -> Tensor:
    """Multiply `first` and `second`, whose last axis holds the real and the imaginary part."""
    (a, b), (c, d) = first.unbind(-1), second.unbind(-1)
    return torch.stack((a * c - b * d, a * d + b * c), -1)
