"""The training task of the compact network."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from unchoir.engine.guides.targets import ALL_VOICES, TARGETS
from unchoir.models.compact import grid
from unchoir.models.compact.export import export_compact
from unchoir.models.compact.losses import LOSS_WEIGHTS, compute_tracker_losses
from unchoir.models.compact.network import Compact, Tracking
from unchoir.models.data.example import Guidance
from unchoir.models.training.batches import Batch, BatchBuilder
from unchoir.models.training.muon import Muon
from unchoir.models.training.task import TrainingTask

_TRACKED_FRAME_COUNT, _MASKED_FRAME_COUNT = 448, 128
_WARM_UP_STEPS, _DECAY_FRACTION = 60, 0.45
_ERROR_FLOOR = 0.003
"""Error below this fraction of the mixture's power is discounted, or easy examples would dominate."""
_LEAD_GUIDANCE = {
    Guidance.NONE: 36,
    Guidance.ACTIVITY: 7,
    Guidance.PHONEMES: 21,
    Guidance.MELODY: 7,
    Guidance.MELODY | Guidance.ACTIVITY: 1,
    Guidance.MELODY | Guidance.PHONEMES: 3,
}
_TARGET_GUIDANCE = {
    Guidance.VOICE_PART: 22,
    Guidance.VOICE_PART | Guidance.PHONEMES: 1,
    Guidance.ALL_VOICES: 15,
}


class CompactTask(TrainingTask):
    batch_size, default_step_count, averaging_step_count = 4, 60_000, 150

    def __init__(self, network: Compact) -> None:
        self.network: Compact = network
        guidance_weights = _LEAD_GUIDANCE | (_TARGET_GUIDANCE if network.config.has_targets else {})
        sample_count = (_TRACKED_FRAME_COUNT - 1) * grid.HOP_LENGTH
        self.batch_builder = BatchBuilder(
            grid.SAMPLE_RATE, grid.HOP_LENGTH, sample_count, guidance_weights, error_probability=0.4
        )
        self._compute_tracking_losses = _compute_tracking_losses
        self._compute_masking_losses = _compute_masking_losses

    def create_optimizers(self) -> list[Optimizer]:
        """Muon for the hidden matrices, where it converges much faster than Adam; AdamW for the rest."""
        linear_weights = [module.weight for module in self.network.modules() if isinstance(module, nn.Linear)]
        matrices = [weight for weight in linear_weights if min(weight.shape) >= 32]
        matrix_ids = set(map(id, matrices))
        other_parameters = [weight for weight in self.network.parameters() if id(weight) not in matrix_ids]
        return [
            Muon(matrices, lr=2.5e-3, weight_decay=0.05, momentum=0.93),
            AdamW(other_parameters, lr=3e-3, betas=(0.9, 0.98), weight_decay=0.01, fused=True),
        ]

    def compute_learning_rate_factor(self, step: int, step_count: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1, (step_count - step) / (_DECAY_FRACTION * step_count))

    def compile_network(self) -> None:
        # A step launches thousands of small kernels, so on a GPU it is replayed as a CUDA graph.
        mode = "reduce-overhead" if self.network.retune.weight.is_cuda else None
        self._compute_tracking_losses = torch.compile(_compute_tracking_losses, dynamic=False, mode=mode)
        self._compute_masking_losses = torch.compile(_compute_masking_losses, dynamic=False, mode=mode)

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Track all frames of `batch` and mask a random segment, under a random equalizer."""
        equalizer = _draw_equalizer(len(batch.lead), batch.lead.device)
        lead_spectrum = _compute_stft(batch.lead) * equalizer
        spectrum = lead_spectrum + _compute_stft(batch.backing) * equalizer
        losses, gain, accompaniment, masker_inputs = self._compute_tracking_losses(
            self.network, spectrum, *batch[2:]
        )
        start = int(torch.randint(spectrum.shape[1] - _MASKED_FRAME_COUNT + 1, ()))
        segments = (
            tensor[:, start : start + _MASKED_FRAME_COUNT].contiguous()
            for tensor in (lead_spectrum, spectrum, batch.phonemes, *masker_inputs)
        )
        timbre, error = self._compute_masking_losses(
            self.network, batch.target, gain, accompaniment, *segments
        )
        error_ratio = _compute_istft(error).square().mean(-1) * _RATIO_SCALE
        return losses | {"timbre": timbre, "separation": 2.5 * (error_ratio / _ERROR_FLOOR + 1).log().mean()}

    def estimate_lead(self, network: nn.Module, batch: Batch) -> Tensor:
        """Return the target of `batch`. The classifier alone selects the soloist or the top voice."""
        assert isinstance(network, Compact)
        spectrum = _compute_stft(batch.lead + batch.backing)
        tracking = network.track_voices(spectrum, batch.phonemes, batch.notes)
        is_choice = (batch.target < 2) & (batch.notes < 0).all(1)
        target = torch.where(is_choice, (tracking.pool_classes()[:, 0] < 0).long(), batch.target)
        inputs = (spectrum * tracking.gain, batch.phonemes, *_select_masker_inputs(tracking, target))
        segments = zip(*(tensor.split(_MASKED_FRAME_COUNT, 1) for tensor in inputs), strict=True)
        compute_mask = partial(
            network.compute_mask,
            is_all_voices=_flag_all_voices(target),
            accompaniment=tracking.compute_accompaniment(),
        )
        masks = [compute_mask(*segment) for segment in segments]
        mask = torch.cat(masks, 1)
        return _compute_istft(grid.multiply_complex(mask, spectrum))

    def export_model(self, network: nn.Module, path: Path) -> None:
        assert isinstance(network, Compact)
        export_compact(network, path, _MASKED_FRAME_COUNT)


_RATIO_SCALE = grid.WINDOW_LENGTH * 3 / 8 * grid.BIN_COUNT / grid.FINE_BIN_COUNT
"""Turns the waveform power of a normalized spectrum into a fraction of the mixture's power."""


def _compute_tracking_losses(
    network: Compact,
    spectrum: Tensor,
    phonemes: Tensor,
    notes: Tensor,
    pitches: Tensor,
    voice_phonemes: Tensor,
    target: Tensor,
    voice_indices: Tensor,
    classes: Tensor,
) -> tuple[dict[str, Tensor], Tensor, Tensor, tuple[Tensor, ...]]:
    """Return the weighted losses, the spectrum's gain, the accompaniment's probability, and masker inputs."""
    tracking = network.track_voices(spectrum, phonemes, notes)
    if not network.config.has_targets:  # its one output follows the lead of every kind of ensemble
        voice_indices, classes = torch.zeros_like(voice_indices[:, :1]), -torch.ones_like(classes)
    losses = compute_tracker_losses(tracking, pitches, voice_phonemes, phonemes, voice_indices, classes)
    weighted = {name: LOSS_WEIGHTS[name] * loss for name, loss in losses.items()}
    return weighted, tracking.gain, tracking.compute_accompaniment(), _select_masker_inputs(tracking, target)


def _select_masker_inputs(tracking: Tracking, target: Tensor) -> tuple[Tensor, ...]:
    target_count = tracking.weights.shape[-1]
    all_targets = torch.arange(target_count, device=target.device)
    selection = target.clamp_max(target_count - 1)[:, None] == all_targets
    weights = (tracking.weights * selection[:, None, None]).sum(-1)
    return tracking.tracks.tokens, tracking.pitch.detach(), tracking.presence, weights


def _compute_masking_losses(
    network: Compact,
    target: Tensor,
    gain: Tensor,
    accompaniment: Tensor,
    lead: Tensor,
    spectrum: Tensor,
    *masker_inputs: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the loss on compressed magnitudes, and the normalized error spectrum."""
    phonemes, tokens, pitch, presence, weights = masker_inputs
    lead, spectrum = lead * gain, spectrum * gain
    mask = network.compute_mask(
        spectrum, phonemes, tokens, pitch, presence, weights, _flag_all_voices(target), accompaniment
    )
    estimate = grid.multiply_complex(mask, spectrum)
    # Sibilants and the top octaves hold too little energy to affect the error's power.
    actual, expected = ((6 * x.square().sum(-1) + 1e-5).sqrt().sqrt() for x in (estimate, lead))
    return 10 * (actual - expected).abs().mean(), estimate - lead


def _flag_all_voices(target: Tensor) -> Tensor:
    return (target == TARGETS.index(ALL_VOICES)).float()[:, None, None]


def _draw_equalizer(batch_size: int, device: torch.device) -> Tensor:
    """Return (batch, 1, bins, 1) smooth random gains, so that a replayed example differs each time."""
    log_frequency = (torch.arange(grid.BIN_COUNT, device=device) * (grid.BIN_HZ / 100)).log1p()
    phases = torch.arange(1, 5, device=device)[:, None] * 0.7 * log_frequency
    ripples = (phases + 2 * torch.pi * torch.rand(batch_size, 4, 1, device=device)).cos()
    return (0.2 * torch.randn(batch_size, 4, 1, device=device) * ripples).sum(1).exp()[:, None, :, None]


def _compute_stft(audio: Tensor) -> Tensor:
    padded = nn.functional.pad(audio, (grid.WINDOW_LENGTH // 2,) * 2)
    window = torch.hann_window(grid.WINDOW_LENGTH, device=audio.device)
    return torch.view_as_real(torch.fft.rfft(padded.unfold(-1, grid.WINDOW_LENGTH, grid.HOP_LENGTH) * window))


def _compute_istft(spectrum: Tensor) -> Tensor:
    """Overlap-add that fades at both ends. Unlike `torch.istft`, it does not wait for the GPU."""
    window = torch.hann_window(grid.WINDOW_LENGTH, device=spectrum.device)
    overlap = grid.WINDOW_LENGTH // grid.HOP_LENGTH
    frames = torch.fft.irfft(torch.view_as_complex(spectrum.contiguous())) * (window / (overlap * 3 / 8))
    hops = frames.unflatten(-1, (overlap, -1)).unbind(2)
    padded = [nn.functional.pad(hop, (0, 0, index, overlap - 1 - index)) for index, hop in enumerate(hops)]
    return torch.stack(padded).sum(0)[:, overlap // 2 : -(overlap // 2)].flatten(1)
