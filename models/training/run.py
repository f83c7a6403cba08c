"""A whole training run: from the options of `unchoir train` to an exported model file."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from unchoir.engine.errors import UnchoirError
from unchoir.engine.inference.registry import find_model
from unchoir.models.data.corpus import Corpus
from unchoir.models.training.datasets import DataOptions, load_datasets
from unchoir.models.training.presets import create_preset_task, load_model_task, match_saved_state
from unchoir.models.training.trainer import STATE_FILE_NAME, Schedule, Trainer


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(DataOptions):
    """The options of `unchoir train`. None selects the default for the network or the machine."""

    output_directory: Path
    preset: str
    model: str | None
    frozen_modules: Sequence[str]
    step_count: int | None
    batch_size: int | None
    learning_rate_scale: float
    validation_interval: int
    seed: int
    device: str | None
    thread_count: int | None
    worker_count: int | None
    reuse_count: int
    should_compile: bool


def run_training(options: TrainingOptions, log: Callable[[str], None]) -> Path:
    """Start or resume the run that `options` describe, with progress to `log`. Return the model's path."""
    if options.device == "cuda" and not torch.cuda.is_available():
        raise UnchoirError("--device cuda: PyTorch finds no CUDA device")
    device = torch.device(options.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    core_count, is_cuda = options.thread_count or os.process_cpu_count() or 1, device.type == "cuda"
    torch.set_num_threads(1 if is_cuda else core_count)
    torch.set_float32_matmul_precision("high" if is_cuda else "highest")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(options.seed)

    task = load_model_task(find_model(options.model)) if options.model else create_preset_task(options.preset)
    task = match_saved_state(task, options.output_directory / STATE_FILE_NAME)
    task.batch_size = options.batch_size or task.batch_size
    task.freeze_modules(options.frozen_modules)
    schedule = Schedule(
        options.step_count or task.default_step_count,
        options.seed,
        options.validation_interval,
        options.learning_rate_scale,
        options.worker_count or (core_count - 1 if is_cuda else 0),
        options.reuse_count,
    )
    origin = f"--from {options.model}" if options.model else f"--preset {options.preset}"
    try:
        trainer = Trainer(task, options.output_directory, device, origin)
        corpus = Corpus(task.batch_builder.sample_rate, options.output_directory / "analysed")
        datasets = load_datasets(corpus, options)
        log(f"training on {device} from step {trainer.step}; held out: {', '.join(datasets.held_out_names)}")
        if options.should_compile:
            task.compile_network()
        trainer.train_network(datasets.training, datasets.held_out, schedule, log)
        return trainer.export_model()
    except OSError as error:
        path = error.filename or options.output_directory
        raise UnchoirError(f"{path}: {error.strerror or error}") from error
