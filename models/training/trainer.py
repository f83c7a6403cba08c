"""The training loop. A step depends only on the seed and its index, so a resumed run continues exactly."""

import copy
import io
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.tensorboard import SummaryWriter

from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import write_atomically
from unchoir.models.data.example import ExampleSource
from unchoir.models.training.batches import Batch
from unchoir.models.training.replay import generate_batches
from unchoir.models.training.task import TrainingTask
from unchoir.models.training.validation import compute_validation_scores

STATE_FILE_NAME, _MODEL_FILE_NAME = "state.pt", "lead.onnx"
_STATE_VERSION = 2
_REPORT_INTERVAL, _SAVE_INTERVAL_SECONDS, _MAX_GRADIENT_NORM = 50, 60, 5.0


@dataclass(frozen=True)
class Schedule:
    step_count: int
    seed: int = 1
    validation_interval: int = 2000
    learning_rate_scale: float = 1.0
    """Multiplies the preset's learning rate."""
    worker_count: int = 0
    """Processes that generate examples; 0 generates them in this one."""
    reuse_count: int = 1
    """How often each example is trained on, on average."""


class Trainer:
    """Trains a task, and keeps its state, TensorBoard logs and model file in `output_directory`."""

    def __init__(
        self, task: TrainingTask, output_directory: Path, device: torch.device, origin: str = ""
    ) -> None:
        """`origin` names the source of the initial weights. A run with another origin is not resumed."""
        self.task, self.output_directory, self.device, self.origin = task, output_directory, device, origin
        self.averaged_network = copy.deepcopy(task.network.to(device)).eval().requires_grad_(False)
        self.optimizers = task.create_optimizers()
        self._base_learning_rates = [group["lr"] for group in self._get_parameter_groups()]
        self.step = 0
        output_directory.mkdir(parents=True, exist_ok=True)
        if (output_directory / STATE_FILE_NAME).exists():
            self._load_state(output_directory / STATE_FILE_NAME)

    def train_network(
        self, source: ExampleSource, held_out: ExampleSource, schedule: Schedule, log: Callable[[str], None]
    ) -> None:
        """Train on `source` until `schedule` ends, validate on `held_out`, and pass progress to `log`."""
        history: list[dict[str, Tensor]] = []
        steps = range(self.step, schedule.step_count)
        batches = generate_batches(
            self.task, source, steps, schedule.seed, schedule.worker_count, schedule.reuse_count, self.device
        )
        save_time = report_time = time.monotonic()
        with SummaryWriter(self.output_directory, purge_step=self.step + 1) as writer, _flush_denormals():
            for batch in batches:
                history.append(self._run_step(batch, schedule))
                is_last_step, now = self.step == schedule.step_count, time.monotonic()
                if is_last_step or self.step % _REPORT_INTERVAL == 0:
                    means = self._average_losses(history)
                    for name, mean in means.items():
                        writer.add_scalar(f"loss/{name}", mean, self.step)
                    losses = " ".join(f"{name} {mean:.2f}" for name, mean in means.items())
                    step_seconds = (now - report_time) / len(history)
                    log(f"step {self.step}/{schedule.step_count}, {step_seconds:.3f} s each: {losses}")
                    history, report_time = [], now
                if is_last_step or now - save_time > _SAVE_INTERVAL_SECONDS:
                    self._save_state()
                    save_time = now
                if is_last_step or self.step % schedule.validation_interval == 0:
                    log(self._validate_network(held_out, writer))

    def _validate_network(self, held_out: ExampleSource, writer: SummaryWriter) -> str:
        with _use_mixed_precision(self.device):
            scores = compute_validation_scores(self.task, self.averaged_network, held_out, self.device)
        for name, score in scores.items():
            writer.add_scalar(f"held out/{name}", score, self.step)
        summary = ", ".join(f"{name} {score:.1f}" for name, score in scores.items())
        return f"held-out SDR improvement in dB: {summary}"

    def _run_step(self, batch: Batch, schedule: Schedule) -> dict[str, Tensor]:
        """Update the weights and return the losses. Nothing here waits for the GPU."""
        task, weights = self.task, list(self.task.network.parameters())
        torch.compiler.cudagraph_mark_step_begin()
        with _use_mixed_precision(self.device):
            losses = task.compute_losses(batch)
        values = torch.stack(list(losses.values()))
        values.sum().backward()
        nn.utils.clip_grad_norm_(weights, _MAX_GRADIENT_NORM)
        for weight in weights:
            if weight.grad is not None:
                weight.grad.nan_to_num_(0, 0, 0)  # one overflow must not end a long run
        factor = task.compute_learning_rate_factor(self.step, schedule.step_count)
        factor *= schedule.learning_rate_scale
        for group, learning_rate in zip(self._get_parameter_groups(), self._base_learning_rates, strict=True):
            group["lr"] = learning_rate * factor
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        self.step += 1
        average_weight = 1 / min(task.averaging_step_count, 1 + self.step / 10)
        get_ema_multi_avg_fn(1 - average_weight)(list(self.averaged_network.parameters()), weights, None)
        return dict(zip(losses, values.detach(), strict=True))

    def _average_losses(self, history: list[dict[str, Tensor]]) -> dict[str, float]:
        values = torch.stack([torch.stack(list(losses.values())) for losses in history]).cpu()
        finite = values[values.isfinite().all(1)]
        if 2 * len(finite) <= len(values):
            raise UnchoirError(
                f"{self.output_directory}: training diverged at step {self.step}; lower --rate-scale"
            )
        return dict(zip(history[0], finite.mean(0).tolist(), strict=True))

    def export_model(self) -> Path:
        """Write the averaged weights as a model file, and return its path."""
        path = self.output_directory / _MODEL_FILE_NAME
        self.task.export_model(copy.deepcopy(self.averaged_network).cpu(), path)
        return path

    def _save_state(self) -> None:
        state = {
            "unchoir": _STATE_VERSION,
            "start": self.origin,
            "config": asdict(self.task.network.config),  # type: ignore[call-overload]
            "step": self.step,
            "weights": self.task.network.state_dict(),
            "average": self.averaged_network.state_dict(),
            "optimisers": [optimizer.state_dict() for optimizer in self.optimizers],
        }
        torch.save(state, content := io.BytesIO())
        write_atomically(self.output_directory / STATE_FILE_NAME, content.getvalue())

    def _load_state(self, path: Path) -> None:
        state = read_state(path)
        with _translate_state_errors(path):
            self.step = state["step"]
            self.task.network.load_state_dict(state["weights"])
            self.averaged_network.load_state_dict(state["average"])
            for optimizer, optimizer_state in zip(self.optimizers, state["optimisers"], strict=True):
                optimizer.load_state_dict(optimizer_state)
        if (origin := state.get("start", self.origin)) != self.origin:
            raise UnchoirError(
                f"{self.output_directory} contains a run that started with {origin}; choose another -o"
            )

    def _get_parameter_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]


def read_state(path: Path) -> dict[str, Any]:
    """Return the training state in `path`. Format 1 has no `config`, and is given an empty one."""
    with _translate_state_errors(path):
        state = torch.load(path, "cpu", weights_only=True)
        if state["unchoir"] > _STATE_VERSION:
            raise UnchoirError(f"{path}: written by a newer version of unchoir")
        return {"config": {}, **state}


@contextmanager
def _translate_state_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, KeyError, EOFError, pickle.UnpicklingError) as error:
        raise UnchoirError(
            f"{path}: the state is corrupt, or belongs to another network; choose another -o"
        ) from error


@contextmanager
def _flush_denormals() -> Iterator[None]:
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _use_mixed_precision(device: torch.device) -> torch.autocast:
    """Use bfloat16 on a GPU that supports it. On a CPU, the compiled masker returns NaN in bfloat16."""
    is_supported = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
    return torch.autocast(device.type, torch.bfloat16, enabled=is_supported)
