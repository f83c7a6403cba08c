"""Finds the partials of instruments by their constant frequency, also where a singer has the same note."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from unchoir.models.compact.grid import (
    BIN_HZ,
    POWER_FLOOR,
    compute_log_power,
    multiply_conjugate,
    split_complex,
)

STATIONARY_BIN_COUNT = 192
"""Bins up to 2 kHz. Above that, a voice's partials fluctuate enough to be told apart in one frame."""
_LAGS = ((1, 1), (2, 3), (4, 6), (7, 12))
"""Inclusive ranges of frame offsets. Each is averaged before a frame, and after it."""
_FEATURE_COUNT = 2 + 3 * (2 + 2 * len(_LAGS))


class StationarityFilter(nn.Module):
    """A multilayer perceptron on each bin, which compares it with the same bin up to 0.3 s away."""

    def __init__(self, dim: int, cell_dim: int) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(_FEATURE_COUNT, dim), nn.SiLU())
        self.to_cells, self.hidden = nn.Linear(dim, cell_dim), nn.Linear(dim, cell_dim)
        self.from_cells, self.out = nn.Linear(cell_dim, cell_dim), nn.Linear(cell_dim, 2)
        for layer in (self.to_cells, self.from_cells, self.out):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, spectrum: Tensor) -> Tensor:
        """Encode the lowest bins of `spectrum`, (batch, time, bins, 2), as (batch, time, bins, dim)."""
        encoded: Tensor = self.encode(compute_stationarity_features(spectrum))
        return encoded

    def compute_mask(self, encoded: Tensor, cells: Tensor) -> Tensor:
        """Return the instruments' complex mask for the `encoded` bins, given the masker's `cells` there."""
        mask: Tensor = self.out(functional.silu(self.hidden(encoded) + self.from_cells(cells)))
        return mask.float()


def compute_stationarity_features(spectrum: Tensor) -> Tensor:
    """Return (batch, time, STATIONARY_BIN_COUNT, features) for `spectrum`, (batch, time, bins, 2).

    Each bin is demodulated by its mean frequency nearby. A partial of constant frequency then equals its
    averages at _LAGS, whereas a singer's partial drifts out of phase with them.
    """
    re, im = (part[..., :STATIONARY_BIN_COUNT] for part in split_complex(spectrum))
    power = re.square() + im.square() + POWER_FLOOR
    frames = torch.arange(spectrum.shape[1], device=spectrum.device)
    offsets = frames - frames[:, None]

    previous = (functional.pad(part[:, :-1], (0, 0, 1, 0)) for part in (re, im))
    is_near = (offsets.abs() <= _LAGS[-1][1]).float()
    advance_re, advance_im = ((is_near @ part).float() for part in multiply_conjugate(re, im, *previous))
    magnitude = (advance_re.square() + advance_im.square()).sqrt()
    phase = (2 * (advance_im / (magnitude + advance_re + 1e-12)).atan()).cumsum(1)
    steady_re, steady_im = multiply_conjugate(re, im, phase.cos(), phase.sin())
    filters = torch.cat(
        [
            ((sign * offsets >= first) & (sign * offsets <= last)) / (last - first + 1)
            for first, last in _LAGS
            for sign in (-1, 1)
        ]
    )
    average_re, average_im = (
        (filters @ part).float().unflatten(1, (2 * len(_LAGS), -1)) for part in (steady_re, steady_im)
    )
    neighbour_re, neighbour_im = (
        torch.stack((functional.pad(part[..., 1:], (0, 1)), functional.pad(part[..., :-1], (1, 0))), 1)
        for part in (re, im)
    )
    log_frequency = (torch.arange(STATIONARY_BIN_COUNT, device=re.device) * (BIN_HZ / 500) + 0.1).log()
    planes = (
        *_compare_bins(average_re, average_im, steady_re, steady_im, power),
        *_compare_bins(neighbour_re, neighbour_im, re, im, power),
        compute_log_power(power)[:, None],
        log_frequency.expand_as(power)[:, None],
    )
    return torch.cat(planes, 1).permute(0, 2, 3, 1)


def _compare_bins(
    other_re: Tensor, other_im: Tensor, re: Tensor, im: Tensor, power: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the bounded complex ratio and power ratio of each plane of `other_re`, `other_im` to a bin."""
    scale = 2 / (other_re.square() + other_im.square() + power[:, None])
    ratio_re, ratio_im = multiply_conjugate(other_re, other_im, re[:, None], im[:, None])
    return ratio_re * scale, ratio_im * scale, power[:, None] * scale - 1
