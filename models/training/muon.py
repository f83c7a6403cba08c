"""Muon (Keller Jordan, 2024): momentum whose singular values are all set near one.

PyTorch's implementation always uses bfloat16, which takes half of a step's time on a CPU that emulates it.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

_QUINTIC_COEFFICIENTS, _ITERATION_COUNT = (3.4445, -4.7750, 2.0315), 5
_ADAM_RMS = 0.2
"""Updates are scaled to the usual size of Adam's, so that both use similar learning rates."""


class Muon(Optimizer):
    def __init__(self, matrices: Sequence[Tensor], lr: float, weight_decay: float, momentum: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update every matrix that has a gradient."""
        for group in self.param_groups:
            learning_rate, momentum = group["lr"], group["momentum"]
            # Matrices of one shape are updated together, since kernel launches limit a GPU's speed.
            weights_by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    weights_by_shape[weight.shape].append(weight)
                    if not self.state[weight]:
                        self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
            for shape, weights in weights_by_shape.items():
                gradients = [weight.grad for weight in weights if weight.grad is not None]
                momentum_buffers = [self.state[weight]["momentum_buffer"] for weight in weights]
                for buffer, gradient in zip(momentum_buffers, gradients, strict=True):
                    buffer.lerp_(gradient, 1 - momentum)
                nesterov = torch.stack(gradients).lerp_(torch.stack(momentum_buffers), momentum)
                updates = _orthogonalize(nesterov)
                updated = torch.stack(weights).mul_(1 - learning_rate * group["weight_decay"])
                updated.add_(updates, alpha=-learning_rate * _ADAM_RMS * max(shape) ** 0.5)
                for weight, value in zip(weights, updated, strict=True):
                    weight.copy_(value)


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration on a batch of `matrices`, on the side where the Gram matrix is smaller."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    first, third, fifth = _QUINTIC_COEFFICIENTS
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    for _ in range(_ITERATION_COUNT):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=third, alpha=fifth), x, beta=first)
    return x
