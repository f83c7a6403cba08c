"""The training task of a band-split network: the loss, optimizer and augmentation of Narahata et al."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from unchoir.models.data.example import Guidance
from unchoir.models.export.bandsplit import save_network
from unchoir.models.network.bandsplit import BandSplitNetwork
from unchoir.models.training.batches import Batch, BatchBuilder
from unchoir.models.training.task import TrainingTask

_LOSS_WINDOW_LENGTHS, _LOSS_HOP_LENGTH, _MIN_FFT_SIZE = (4096, 2048, 1024, 512, 256), 147, 2048


class BandSplitTask(TrainingTask):
    batch_size, default_step_count = 8, 1_000_000

    def __init__(
        self, network: BandSplitNetwork, guidance_weights: dict[Guidance, float], error_probability: float = 0
    ) -> None:
        self.network, config = network, network.config
        self.batch_builder = BatchBuilder(
            config.rate, config.hop, config.chunk, guidance_weights, error_probability, gain_range=(0.5, 1.5)
        )

    def create_optimizers(self) -> list[Optimizer]:
        return [Adam(self.network.parameters(), lr=5e-5, betas=(0.9, 0.999))]

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        error = self.estimate_lead(self.network, batch) - batch.lead
        windows = [torch.hann_window(window_length).to(error) for window_length in _LOSS_WINDOW_LENGTHS]
        stft = partial(torch.stft, error, hop_length=_LOSS_HOP_LENGTH, return_complex=True)
        spectra = [
            stft(max(len(window), _MIN_FFT_SIZE), win_length=len(window), window=window) for window in windows
        ]
        return {
            "waveform": error.abs().mean(),
            "spectra": torch.stack([spectrum.abs().mean() for spectrum in spectra]).sum(),
        }

    def estimate_lead(self, network: nn.Module, batch: Batch) -> Tensor:
        assert isinstance(network, BandSplitNetwork)
        mixture = (batch.lead + batch.backing)[:, None].expand(-1, network.config.channels, -1)
        return network.separate(mixture, batch.phonemes)[:, 0].mean(1)

    def export_model(self, network: nn.Module, path: Path) -> None:
        assert isinstance(network, BandSplitNetwork)
        save_network(network, path)
