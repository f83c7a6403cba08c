"""Scores a network on examples from held-out voices."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from unchoir.models.data.example import ExampleSource
from unchoir.models.training.task import TrainingTask

_EXAMPLE_COUNT = 32


@torch.no_grad()
def compute_validation_scores(
    task: TrainingTask, network: nn.Module, source: ExampleSource, device: torch.device
) -> dict[str, float]:
    """Return the mean SDR improvement of `network` in dB for each guidance, on fixed examples of `source`."""
    scores = {}
    for guidance in task.batch_builder.guidance_weights:
        batch_builder = replace(task.batch_builder, guidance_weights={guidance: 1}, error_probability=0)
        improvements = []
        for seed in range(_EXAMPLE_COUNT):
            batch = batch_builder.build_batch(source, np.random.default_rng(seed), 1).to(device)
            error = (task.estimate_lead(network, batch) - batch.lead).square().sum()
            floor = 1e-3 * (batch.lead + batch.backing).square().sum() + 1e-12
            error_ratio = (batch.backing.square().sum() + floor) / (error + floor)
            improvements.append(10 * error_ratio.log10().item())
        scores[(guidance.name or "").lower().replace("|", "+")] = float(np.mean(improvements))
    return scores
