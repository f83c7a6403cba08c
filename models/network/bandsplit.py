"""BS- and Mel-Band RoFormers as a PyTorch module."""

import torch
from torch import Tensor, nn

from unchoir.models.network.config import BandSplitConfig
from unchoir.models.network.forward import compute_masks
from unchoir.models.network.layout import describe_band_split
from unchoir.models.network.torch_backend import TorchBackend, add_layers


class BandSplitNetwork(nn.Module):
    heads: nn.ModuleList

    def __init__(self, config: BandSplitConfig) -> None:
        super().__init__()
        self.config = config
        add_layers(self, describe_band_split(config))

    def add_film(self, label_count: int, embedding_dim: int) -> BandSplitNetwork:
        """Return a copy with identity FiLM layers, for `label_count` labels of `embedding_dim` features."""
        network = BandSplitNetwork(self.config.add_labels(label_count, embedding_dim))
        network.load_state_dict(self.state_dict(), strict=False)
        return network

    def forward(self, spectrum: Tensor, labels: Tensor | None = None) -> Tensor:
        """Return the result of `compute_masks` for `spectrum` and `labels`."""
        return compute_masks(TorchBackend(self), self.config, spectrum, labels)

    def separate(self, audio: Tensor, labels: Tensor | None = None) -> Tensor:
        """Return the stems (batch, stems, channels, samples) of `audio` (batch, channels, samples).

        `labels` has 1 + samples // hop frames, and frame t is centred on sample t * hop.
        """
        config = self.config
        stft_arguments = (config.n_fft, config.hop, config.window, torch.hann_window(config.window).to(audio))
        spectrum = torch.stft(audio.flatten(0, 1), *stft_arguments, return_complex=True)
        spectrum = spectrum.unflatten(0, audio.shape[:2]).permute(0, 3, 2, 1)
        masks = torch.view_as_complex(self(torch.view_as_real(spectrum), labels).contiguous())
        masked = (spectrum[:, None] * masks).permute(0, 1, 4, 3, 2)
        stems = torch.istft(masked.flatten(0, 2), *stft_arguments, length=audio.shape[-1])
        return torch.unflatten(stems, 0, masked.shape[:3])
