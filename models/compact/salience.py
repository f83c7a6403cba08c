"""Multi-pitch estimation: the probability that any voice sings each pitch."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from unchoir.engine.guides.conditioning import MIN_PITCH, PITCH_STEPS, STEPS_PER_SEMITONE
from unchoir.models.compact.grid import (
    BIN_HZ,
    compress_magnitude,
    compute_log_power,
    convolve_channels_last,
    convolve_planes,
    make_triangular_filters,
    midi_to_hz,
)

_MULTIPLES = (1 / 3, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9, 10, 12)
"""Multiples of the fundamental. The fractional ones reveal harmonic and subharmonic errors."""
_INPUT_BIN_COUNT = 576


class Salience(nn.Module):
    """Convolutions over time and pitch, whose channels start as the spectrum at each pitch's harmonics."""

    to_log_frequency: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        offsets = (12 * STEPS_PER_SEMITONE * torch.tensor(_MULTIPLES).log2()).round().long()
        steps = torch.arange(int(offsets[0]), PITCH_STEPS + int(offsets[-1]))
        centres = midi_to_hz(MIN_PITCH + steps / STEPS_PER_SEMITONE)
        weights = make_triangular_filters(torch.arange(_INPUT_BIN_COUNT) * BIN_HZ, centres, BIN_HZ)
        self.register_buffer("to_log_frequency", weights, persistent=False)
        self._starts: list[int] = (offsets - offsets[0]).tolist()
        self.first = nn.Conv2d(2 * len(_MULTIPLES), dim, 3, padding=1)
        self.pitch_bias = nn.Parameter(torch.zeros(PITCH_STEPS, dim))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(dim, dim, 3, padding=dilation, dilation=dilation) for dilation in ((1, 1), (2, 2))
        )
        self.out = nn.Linear(dim, 1)
        nn.init.constant_(self.out.bias, -3)

    def forward(self, power: Tensor) -> tuple[Tensor, Tensor]:
        """Map `power` (batch, time, bins) to logits (batch, time, pitches) and their `dim` features."""
        spectrum = power[..., :_INPUT_BIN_COUNT] @ self.to_log_frequency
        levels = (
            compute_log_power(spectrum).to(spectrum.dtype),
            compress_magnitude(spectrum).to(spectrum.dtype),
        )
        planes = [level[..., start : start + PITCH_STEPS] for level in levels for start in self._starts]
        x = silu(convolve_planes(self.first, planes) + self.pitch_bias.to(spectrum.dtype))
        for convolution in self.convolutions:
            assert isinstance(convolution, nn.Conv2d)
            x = x + silu(convolve_channels_last(convolution, x))
        return self.out(x)[..., 0].float(), x
