"""Measures the quality lost to 8 bits, by scoring the bundled model and a float export of its weights.

python benchmarks/int8.py DIRECTORY [options of `unchoir evaluate`, such as --guides none,melody]
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from common import UNCHOIR, measure_command

from unchoir.engine.inference.metadata import read_metadata
from unchoir.engine.inference.registry import find_model
from unchoir.models.compact.export import export_compact, load_compact


def evaluate_model(model_path: Path) -> dict[tuple[str, str, str], float]:
    """Return the lead's score with the model at `model_path`, by guide, set and case."""
    lines = measure_command(
        [*UNCHOIR, "evaluate", *sys.argv[1:], "--model", model_path, "--json"]
    ).stdout.splitlines()
    return {(row["guide"], row["set"], row["case"]): row["lead"] for row in map(json.loads, lines)}


def main() -> None:
    """Print the mean scores and the losses for each guide."""
    with tempfile.TemporaryDirectory() as directory:
        int8_path, float_path = find_model("lead"), Path(directory, "float.onnx")
        run_frames = read_metadata(int8_path).settings["run_frames"]
        export_compact(load_compact(int8_path), float_path, run_frames, int8=False)
        float_scores, int8_scores = evaluate_model(float_path), evaluate_model(int8_path)
    print("The lead's SI-SDR improvement, dB\nguide             cases   fp32   int8  mean loss  worst loss")
    for guide in dict.fromkeys(key[0] for key in float_scores):
        pairs = [(float_scores[key], int8_scores[key]) for key in float_scores if key[0] == guide]
        float_mean, int8_mean = map(fmean, zip(*pairs, strict=True))
        max_loss = max(float_score - int8_score for float_score, int8_score in pairs)
        mean_loss = float_mean - int8_mean
        print(
            f"{guide:17} {len(pairs):5} {float_mean:6.2f} {int8_mean:6.2f} {mean_loss:10.2f} {max_loss:11.2f}"
        )


if __name__ == "__main__":
    main()
