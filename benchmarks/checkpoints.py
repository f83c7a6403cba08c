"""Imported checkpoints against the PyTorch classes of `msst` 0.1.0: time, memory and agreement.

    python benchmarks/checkpoints.py [--size NAME]... [--seconds N] [--overlap N] [--work DIR]

Weights are random, since time and memory do not depend on them. Each figure is for a whole process. Both
sides split the input into the same chunks.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import yaml
from common import UNCHOIR, ProcessCost, measure_command

from unchoir.engine.audio.source import Samples
from unchoir.engine.inference.chunking import process_overlapping_chunks

SAMPLE_RATE = 44_100
SIZES: dict[str, tuple[int, dict[str, Any]]] = {  # the chunk length and `model` section of common configs
    "bs-192x6": (131_584, {"dim": 192, "depth": 6}),
    "bs-256x12": (640_000, {"dim": 256, "depth": 12}),
    "mel-384x6": (
        352_800,
        {"dim": 384, "depth": 6, "num_bands": 60, "stft_hop_length": 441, "mask_estimator_depth": 2},
    ),
    "bs-512x12": (352_800, {"dim": 512, "depth": 12, "stft_hop_length": 441}),
}


def build_reference_model(size: str) -> Any:
    """Return the `msst` network of `size`."""
    from msst.models.bs_roformer import BSRoformer, MelBandRoformer

    model_class = MelBandRoformer if size.startswith("mel") else BSRoformer
    extra_options = {"match_input_audio_length": True} if size.startswith("mel") else {}
    return model_class(**get_model_section(size), **extra_options).eval()


def get_model_section(size: str) -> dict[str, Any]:
    """Return the `model` section of the config of `size`."""
    return {"stereo": True, "time_transformer_depth": 1, "freq_transformer_depth": 1, **SIZES[size][1]}


def make_checkpoint(size: str, checkpoint_path: str) -> None:
    """Save seeded random weights of `size` to `checkpoint_path`."""
    import torch

    torch.manual_seed(0)
    model = build_reference_model(size)
    for name, weight in model.named_parameters():
        if name.endswith("gamma"):
            weight.data.uniform_(0.5, 1.5)
    torch.save(model.state_dict(), checkpoint_path)


def run_reference(size: str, checkpoint_path: str, song_path: str, overlap: str, output_path: str) -> None:
    """Separate `song_path` in PyTorch into `output_path`, and print the seconds of inference."""
    import torch

    model = build_reference_model(size)
    model.load_state_dict(torch.load(checkpoint_path))

    def forward(chunk: Samples, _start: int) -> Samples:
        with torch.inference_mode():
            vocals: Samples = model(torch.tensor(chunk.T[None])).reshape(2, -1).T.numpy()
        return vocals

    audio, chunk, start_time = (
        soundfile.read(song_path, dtype="float32")[0],
        SIZES[size][0],
        time.perf_counter(),
    )
    vocals = np.concatenate(
        list(process_overlapping_chunks([audio], forward, chunk, int(chunk / float(overlap))))
    )
    print(time.perf_counter() - start_time)
    soundfile.write(output_path, vocals, SAMPLE_RATE, "FLOAT")


def prepare_models(size: str, work_directory: Path) -> None:
    """Create the checkpoint of `size` in `work_directory`, and import it as fp32 and as int8."""
    checkpoint_path, config_path = work_directory / f"{size}.ckpt", work_directory / f"{size}.yaml"
    sections = {"audio": {"chunk_size": SIZES[size][0]}, "training": {"target_instrument": "vocals"}}
    config_path.write_text(yaml.dump({"model": get_model_section(size), **sections}))
    if not checkpoint_path.exists():
        measure_command([sys.executable, __file__, "make_checkpoint", size, checkpoint_path])
    for name, flags in ((f"{size}-fp32", []), (f"{size}-int8", ["--int8"])):
        if not (work_directory / "models" / f"{name}.onnx").exists():
            cost = measure_command(
                [
                    *UNCHOIR,
                    "models",
                    "import",
                    checkpoint_path,
                    "--config",
                    config_path,
                    "--name",
                    name,
                    *flags,
                ]
            )
            print(f"{name}: imported in {cost.cpu_seconds:.0f} s of CPU time and {cost.peak_mb:.0f} MB")


def compare_implementations(
    size: str, duration_seconds: float | None, overlap: str, work_directory: Path
) -> None:
    """Print the cost of separating `duration_seconds` of noise with each implementation of `size`."""
    frame_count = round(duration_seconds * SAMPLE_RATE) if duration_seconds else SIZES[size][0]
    song_path, reference_path = work_directory / "song.wav", work_directory / "reference.wav"
    soundfile.write(
        song_path, 0.1 * np.random.default_rng(0).standard_normal((frame_count, 2)), SAMPLE_RATE, "FLOAT"
    )
    reference_cost = measure_command(
        [
            sys.executable,
            __file__,
            "run_reference",
            size,
            work_directory / f"{size}.ckpt",
            song_path,
            overlap,
            reference_path,
        ]
    )
    print(f"{size}, {frame_count / SAMPLE_RATE:.1f} s of audio, overlap {overlap}")
    print_cost("PyTorch", reference_cost, f"{float(reference_cost.stdout):.1f} s in its forward passes")
    reference = soundfile.read(reference_path)[0]
    for precision in ("fp32", "int8"):
        options = (
            "--model",
            f"{size}-{precision}",
            "--overlap",
            overlap,
            "-o",
            work_directory / "stems",
            "--json",
        )
        cost = measure_command([*UNCHOIR, "stems", song_path, *options])
        error = soundfile.read(json.loads(cost.stdout)["stems"]["vocals"])[0] - reference
        agreement_db = 10 * np.log10(np.sum(reference**2) / np.sum(error**2))
        print_cost(
            precision, cost, f"{reference_cost.seconds / cost.seconds:.1f}x, agrees to {agreement_db:.1f} dB"
        )


def print_cost(name: str, cost: ProcessCost, details: str) -> None:
    """Print one row of results: `name`, `cost` and `details`."""
    print(
        f"  {name:8}{cost.seconds:6.1f} s  CPU {cost.cpu_seconds:6.1f} s {cost.peak_mb:6.0f} MB  {details}",
        flush=True,
    )


def main() -> None:
    """Run the comparisons that the command line requests."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", action="append", choices=SIZES, help="default: all")
    parser.add_argument("--seconds", type=float, help="the input's duration (default: one chunk)")
    parser.add_argument("--overlap", default="2")
    parser.add_argument("--work", type=Path, help="keep the checkpoints and models here, for the next run")
    parser.add_argument("--prepare-only", action="store_true", help="only create and import the checkpoints")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = args.work or Path(temporary_directory)
        work_directory.mkdir(parents=True, exist_ok=True)
        os.environ["UNCHOIR_HOME"] = str(work_directory)
        for size in args.size or SIZES:
            prepare_models(size, work_directory)
            if not args.prepare_only:
                compare_implementations(size, args.seconds, args.overlap, work_directory)


if __name__ == "__main__":
    # The parts that need PyTorch run as separate processes, so that their memory is measured separately.
    if sys.argv[1:2] == ["make_checkpoint"]:
        make_checkpoint(*sys.argv[2:])
    elif sys.argv[1:2] == ["run_reference"]:
        run_reference(*sys.argv[2:])
    else:
        main()
