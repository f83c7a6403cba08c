"""From the tracked voices to a complex mask: a Wiener filter of harmonic combs, corrected by the RoFormer."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from unchoir.models.compact import grid
from unchoir.models.compact.grid import (
    BIN_COUNT,
    BIN_HZ,
    FINE_BIN_COUNT,
    compress_magnitude,
    compute_log_power,
    compute_power,
    convolve_channels_last,
    convolve_planes,
    multiply_conjugate,
    shift_frames,
    split_complex,
)
from unchoir.models.compact.stationarity import STATIONARY_BIN_COUNT, StationarityFilter
from unchoir.models.network.config import TrunkConfig
from unchoir.models.network.torch_backend import Norm
from unchoir.models.network.trunk import Trunk

_CELL_BINS = (1,) * FINE_BIN_COUNT + (8,) * 48 + (24,) * 15 + (25,)
"""A cell is one bin up to 4 kHz, and several above."""
_CELLS_PER_BAND, _KNOT_COUNT, _FEATURE_COUNT = 16, 32, 16
_DECAY_PER_FRAME = 0.85
"""The power ratio of successive frames at a reverberation time of 2 s."""
_BAND_COUNT = len(_CELL_BINS) // _CELLS_PER_BAND


class Masker(nn.Module):
    """Computes the mask of one target on cells: single bins up to 4 kHz, and groups of bins above."""

    cell_of_bin: Tensor
    to_coarse_cells: Tensor
    cell_hz: Tensor
    min_variance: Tensor
    from_knots: Tensor
    advance: Tensor

    def __init__(
        self, token_dim: int, cell_dim: int, trunk: TrunkConfig, has_targets: bool, stationarity_dim: int
    ) -> None:
        """`has_targets` adds reverberation features and an output for all voices.

        A `stationarity_dim` of 0 omits the filter that removes instruments.
        """
        super().__init__()
        self.has_targets = has_targets
        cell_sizes = torch.tensor(_CELL_BINS)
        cell_of_bin = torch.repeat_interleave(cell_sizes)
        to_cells = functional.one_hot(cell_of_bin) / cell_sizes
        cell_hz = torch.arange(BIN_COUNT) * BIN_HZ @ to_cells
        knots = grid.make_mel_frequencies(0, 12_000, _KNOT_COUNT)
        phase_advance = torch.arange(FINE_BIN_COUNT) * (2 * math.pi * grid.HOP_LENGTH / grid.WINDOW_LENGTH)
        for name, table in {
            "cell_of_bin": cell_of_bin,
            "to_coarse_cells": to_cells[FINE_BIN_COUNT:, FINE_BIN_COUNT:].contiguous(),
            "cell_hz": cell_hz,
            "min_variance": (0.6 * BIN_HZ) ** 2 + (0.4 * BIN_HZ * cell_sizes) ** 2,
            "from_knots": functional.normalize(
                grid.make_triangular_filters(cell_hz, knots), p=1
            ).T.contiguous(),
            "advance": torch.stack((phase_advance.cos(), phase_advance.sin())),
        }.items():
            self.register_buffer(name, table, persistent=False)
        self.envelope = nn.Linear(token_dim, _KNOT_COUNT + 1)
        self.local = nn.Conv2d(_FEATURE_COUNT + 3 * has_targets, cell_dim, 3, padding=1)
        self.to_bands = nn.Linear(_CELLS_PER_BAND * cell_dim, trunk.dim)
        self.band_bias = nn.Parameter(0.3 * torch.randn(_BAND_COUNT, trunk.dim))
        self.from_lead = nn.Linear(token_dim, trunk.dim)
        self.trunk = Trunk(trunk)
        self.from_bands = nn.Sequential(Norm(trunk.dim), nn.Linear(trunk.dim, _CELLS_PER_BAND * cell_dim))
        self.refine = nn.Conv2d(cell_dim, cell_dim, 3, padding=1)
        self.out = nn.Linear(cell_dim, 6 if has_targets else 3)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)
        self.stationarity = StationarityFilter(stationarity_dim, cell_dim) if stationarity_dim else None

    def forward(
        self,
        spectrum: Tensor,
        tokens: Tensor,
        pitch: Tensor,
        presence: Tensor,
        lead: Tensor,
        condition: Tensor,
        is_all_voices: Tensor,
        accompaniment: Tensor,
    ) -> Tensor:
        """Return a mask shaped as `spectrum`, (batch, time, bins, 2). `lead` holds each token's weight.

        `is_all_voices` is (batch, 1, 1): 1 where the target is every singer, else 0. `accompaniment`
        has that shape too, and is the probability that instruments play.
        """
        power = compute_power(spectrum)
        coarse_cells = (power[..., FINE_BIN_COUNT:] @ self.to_coarse_cells).float()
        cells = torch.cat((power[..., :FINE_BIN_COUNT], coarse_cells), -1)
        wiener, combs = self._compute_combs(tokens, pitch, presence, lead)
        log_frequency = (self.cell_hz / 500 + 0.1).log().expand_as(cells) / 2
        phase_differences = self._compute_phase_differences(spectrum, power)
        planes = [
            compute_log_power(cells),
            compress_magnitude(cells),
            log_frequency,
            *combs,
            *phase_differences,
        ]
        if self.has_targets:
            decay_features = _compute_decay_features(cells, combs[3] / 2, combs[6])
            planes += [*decay_features, is_all_voices.expand_as(cells)]
        local = convolve_planes(self.local, planes)
        if self.stationarity:
            encoded = self.stationarity(spectrum)
            local = local + _pad_cells(self.stationarity.to_cells(encoded))
        local = functional.silu(local)

        bands = self.to_bands(local.unflatten(2, (_BAND_COUNT, -1)).flatten(3)) + self.band_bias
        bands = bands + self.from_lead((lead[..., None] * tokens).sum(2))[:, :, None]
        x = functional.silu(local + self.from_bands(self.trunk(bands, condition)).reshape(local.shape))
        outputs = self.out(x + functional.silu(convolve_channels_last(self.refine, x))).float().mT
        if self.has_targets:
            outputs = torch.where(is_all_voices[..., None] > 0, outputs[:, :, 3:], outputs[:, :, :3])
        correction, real, imaginary = outputs.unbind(2)
        re, im = (wiener + 2 * correction).sigmoid() + 0.2 * real, 0.2 * imaginary
        if self.stationarity:
            instruments = self.stationarity.compute_mask(encoded, x[:, :, :STATIONARY_BIN_COUNT])
            other_re, other_im = split_complex(_pad_cells(instruments * accompaniment[..., None]))
            removed_re, removed_im = multiply_conjugate(re, im, other_re, -other_im)
            re, im = re - removed_re, im - removed_im
        return torch.stack((re, im), 2).mT.index_select(2, self.cell_of_bin)

    def _compute_combs(
        self, tokens: Tensor, pitch: Tensor, presence: Tensor, lead: Tensor
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Decode each token's spectrum. Return the logit of the lead's Wiener gain, and feature planes."""
        decoded = self.envelope(tokens)
        envelope = (decoded[..., 1:] @ self.from_knots).float().clamp(-8, 4).mul(2).exp()
        f0 = grid.midi_to_hz(pitch)[..., None]
        offset = self.cell_hz - (self.cell_hz / f0).round().clamp_min(1) * f0
        spread = 0.03 * (decoded[:, :, :-1, :1].float() - 1.5).sigmoid() * self.cell_hz
        variance = self.min_variance + spread.square()
        wide_comb = 1 / (1 + offset.square() / (6 * variance))
        narrow_comb = wide_comb.square().square()
        voiced = envelope[:, :, :-1] * (narrow_comb + 0.003)
        lead_weight, unpitched = lead[:, :, :-1, None], lead[:, :, -1:]
        backing_weight = (1 - lead_weight) * presence[..., None]
        lead_power = (lead_weight * voiced).sum(2) + 0.1 * unpitched * envelope[:, :, -1]
        lead_level = compute_log_power(lead_power + 1e-4)
        backing_level = compute_log_power((backing_weight * voiced).sum(2) + 0.1 * envelope[:, :, -1] + 1e-4)
        wiener = (lead_level - backing_level) / 0.15
        offset_feature = (lead_weight * (narrow_comb * offset * variance.rsqrt())).sum(2)
        lead_combs = (2 * (lead_weight * narrow_comb).sum(2), (lead_weight * wide_comb).sum(2))
        levels = (lead_level, backing_level, 2 * wiener.sigmoid())
        return wiener, (*levels, *lead_combs, 2 * offset_feature, (backing_weight * narrow_comb).sum(2))

    def _compute_phase_differences(self, spectrum: Tensor, power: Tensor) -> list[Tensor]:
        """Return each fine bin's phase differences to its neighbours, which show beating partials."""
        inverse_magnitude = (power[..., :FINE_BIN_COUNT] + grid.POWER_FLOOR).rsqrt()
        re, im = (part[..., :FINE_BIN_COUNT] * inverse_magnitude for part in split_complex(spectrum))
        cos, sin = self.advance
        neighbours = (
            multiply_conjugate(shift_frames(re, -1), shift_frames(im, -1), cos, -sin),
            multiply_conjugate(shift_frames(re, 1), shift_frames(im, 1), cos, sin),
            (-functional.pad(re[..., 1:], (0, 1)), -functional.pad(im[..., 1:], (0, 1))),
        )
        coarse_cell_count = len(_CELL_BINS) - FINE_BIN_COUNT
        return [
            functional.pad(0.5 * part, (0, coarse_cell_count))
            for neighbour in neighbours
            for part in multiply_conjugate(re, im, *neighbour)
        ]


def _pad_cells(x: Tensor) -> Tensor:
    """Extend `x` of (batch, time, STATIONARY_BIN_COUNT, channels) to all cells, with zeros."""
    return functional.pad(x, (0, 0, 0, len(_CELL_BINS) - STATIONARY_BIN_COUNT))


def _compute_decay_features(cells: Tensor, lead_comb: Tensor, backing_comb: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log power of the lead's predicted reverberation, and its fraction of the total."""
    frames = torch.arange(cells.shape[1], device=cells.device)
    age = (frames[:, None] - frames).float()
    decay = (age > 0) * (age.clamp_min(0) * math.log(_DECAY_PER_FRAME)).exp() * (1 - _DECAY_PER_FRAME)
    lead_tail, backing_tail = ((decay @ (cells * comb)).float() for comb in (lead_comb, backing_comb))
    total_power = lead_tail + backing_tail + 0.02 * cells + grid.POWER_FLOOR
    return compute_log_power(lead_tail), 2 * lead_tail / total_power
