"""The interface between the trainer and a network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, nn
from torch.optim import Optimizer

from unchoir.engine.jobs.options import make_unknown_name_error
from unchoir.models.training.batches import Batch, BatchBuilder


class TrainingTask(ABC):
    """A network with its batches, losses, optimizers and export."""

    network: nn.Module
    batch_builder: BatchBuilder
    batch_size: int
    default_step_count: int
    averaging_step_count: int = 1
    """The exported weights are a running mean over about this many steps."""

    @abstractmethod
    def create_optimizers(self) -> list[Optimizer]:
        """Return optimizers that together cover the network's parameters."""

    def compute_learning_rate_factor(self, step: int, step_count: int) -> float:
        """Return the multiplier of the learning rates at `step` of `step_count`."""
        return 1.0

    @abstractmethod
    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the weighted losses of `batch`, whose sum is minimized."""

    @abstractmethod
    def estimate_lead(self, network: nn.Module, batch: Batch) -> Tensor:
        """Return the lead that `network` separates from `batch`, as (batch, samples)."""

    @abstractmethod
    def export_model(self, network: nn.Module, path: Path) -> None:
        """Write `network` to the model file `path`."""

    def freeze_modules(self, names: Sequence[str]) -> None:
        """Exclude the network's top-level modules `names` from training."""
        modules = dict(self.network.named_children())
        for name in names:
            if name not in modules:
                raise make_unknown_name_error("part", name, list(modules))
            modules[name].requires_grad_(False)

    def compile_network(self) -> None:
        """Compile the computation of the losses with `torch.compile`."""
        self.network.compile(dynamic=False)
