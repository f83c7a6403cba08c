"""The trunk and the FiLM layer as PyTorch modules, for use in other networks."""

from torch import Tensor, nn

from unchoir.models.network.config import TrunkConfig
from unchoir.models.network.forward import apply_film, apply_trunk
from unchoir.models.network.layout import describe_film, describe_trunk
from unchoir.models.network.torch_backend import TorchBackend, add_layers


class Film(nn.Module):
    """Scales and shifts features by a linear map of a condition. It starts as the identity."""

    def __init__(self, condition_dim: int, dim: int) -> None:
        super().__init__()
        add_layers(self, describe_film(condition_dim, dim))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        """Return the result of `apply_film` for `x` and `condition`."""
        return apply_film(TorchBackend(self), "", x, condition)


class Trunk(nn.Module):
    """Blocks of time and band transformers."""

    def __init__(self, config: TrunkConfig) -> None:
        super().__init__()
        self.config = config
        add_layers(self, describe_trunk(config))

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """Return the result of `apply_trunk` for `x` and `condition`."""
        return apply_trunk(TorchBackend(self), "", self.config, x, condition)
