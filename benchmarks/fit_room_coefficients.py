"""Fits the model that counts sources in a room: `python benchmarks/fit_room_coefficients.py DIRECTORY...`.

Each DIRECTORY is a `tuning` directory of stereo_cases.py. The bundled coefficients are from three, in this
order: `--seed 0`, `--seed 1` and `--seed 2 --seconds 20`.

At each step of the search, the model should select a candidate that matches a true source, or else none.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import soundfile
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from unchoir.engine.methods.dasss.direction import Direction
from unchoir.engine.methods.dasss.onsets import extract_onset_features
from unchoir.engine.methods.dasss.room_evidence import Evidence, measure_evidence
from unchoir.engine.methods.dasss.room_peaks import COEFFICIENTS_PATH, convert_point
from unchoir.engine.methods.dasss.room_search import RoomSearch

_TOLERANCES = {"spaced": (30, 0.02), "ortf": (20, 0.05), "xy": (8, 0.06), "reverb": (7.5, 0.06)}
"""In pan and in milliseconds, by set."""
_SPACED_TOLERANCE_MS_PER_METRE = 0.15
_HARD_PAN = 92
"""From here, any delay and polarity match."""
_VARIANT_INTERVAL, _LOOP_INTERVAL = 3, 5
_LOOP_SECONDS, _LOOP_COUNT = 5, 4
_L2_PENALTY = 0.3


class Mixture(NamedTuple):
    samples: NDArray[np.float32]
    sample_rate: int
    pans: NDArray[np.float64]
    delays: NDArray[np.float64]
    tolerances: tuple[float, float]


def iterate_mixtures(directories: Sequence[Path]) -> Iterator[Mixture]:
    """Yield the reverberant cases in `directories`, and variants of some of them."""
    paths = [path for directory in directories for path in sorted(directory.glob("*/case.json"))]
    for index, path in enumerate(path for path in paths if path.parent.name.startswith(tuple(_TOLERANCES))):
        case = json.loads(path.read_text())
        pan_tolerance, delay_tolerance = _TOLERANCES[case["set"]]
        if case["set"] == "spaced":
            delay_tolerance += _SPACED_TOLERANCE_MS_PER_METRE * case["spacing"]
        samples, sample_rate = soundfile.read(path.with_name("mix.wav"), dtype="float32")
        pans, delays = np.array(case["pans"]), np.array(case["delays"])
        mixture = Mixture(samples, sample_rate, pans, delays, (pan_tolerance, delay_tolerance))
        yield mixture
        if index % _VARIANT_INTERVAL == 0:
            yield draw_variant(mixture, path.parent, np.random.default_rng(index))
        if index % _LOOP_INTERVAL == 0:  # a loop repeats the peaks that arise by chance
            yield mixture._replace(samples=np.tile(samples[: _LOOP_SECONDS * sample_rate], (_LOOP_COUNT, 1)))


def draw_variant(mixture: Mixture, case_directory: Path, rng: np.random.Generator) -> Mixture:
    """Return some sources of `mixture` from `case_directory`, with noise and unequal channel gains."""
    indices = rng.choice(len(mixture.pans), rng.integers(1, len(mixture.pans)), replace=False)
    right_gain = 10 ** (rng.uniform(-2, 2) / 20)
    images = [soundfile.read(case_directory / f"source-{index + 1}.wav")[0] for index in indices]
    samples = np.sum(images, axis=0) * [1, right_gain]
    samples += rng.normal(0, samples.std() * 10 ** (rng.uniform(-60, -35) / 20), samples.shape)
    angles = [np.arctan(right_gain * np.tan(Direction.from_pan(pan).angle)) for pan in mixture.pans[indices]]
    pans = np.array([Direction(angle).pan for angle in angles])
    return mixture._replace(samples=samples.astype(np.float32), pans=pans, delays=mixture.delays[indices])


def match_source(mixture: Mixture, point: NDArray[np.float32]) -> int | None:
    """Return the index of the source of `mixture` at `point`, or None if there is none."""
    direction, (pan_tolerance, delay_tolerance) = convert_point(point), mixture.tolerances
    delay_errors = np.abs(mixture.delays - direction.delay) / delay_tolerance + direction.is_inverted
    errors = np.maximum(
        np.abs(mixture.pans - direction.pan) / pan_tolerance,
        delay_errors * (np.abs(mixture.pans) < _HARD_PAN),
    )
    return int(errors.argmin()) if errors.min() < 1 else None


def iterate_steps(mixture: Mixture) -> Iterator[tuple[Evidence, list[bool]]]:
    """Yield the evidence at each step of a search of `mixture`, and which candidates are new sources."""
    samples = mixture.samples / np.abs(mixture.samples).max()
    search = RoomSearch(extract_onset_features(samples, mixture.sample_rate, len(samples)))
    while True:
        excluded = {None, *(match_source(mixture, point) for point in search.points)}
        candidates = search.propose_candidates()
        labels = [match_source(mixture, point) not in excluded for point in candidates]
        evidence = measure_evidence(search, candidates)
        yield evidence, labels
        if not any(labels):
            return
        scores = evidence["coarse_score"] + evidence["medium_score"] + evidence["sharp_score"]
        search.accept_point(candidates[np.where(labels, scores, -np.inf).argmax()])


def fit_coefficients(steps: Sequence[tuple[Evidence, list[bool]]]) -> dict[str, float]:
    """Return the coefficients of a softmax over the candidates of `steps`, in which "none" scores zero."""
    inputs = np.array([np.column_stack(list(evidence.values())) for evidence, _ in steps])
    inputs = np.pad(inputs, ((0, 0), (0, 1), (0, 0)))
    is_correct = np.array([[*labels, not any(labels)] for _, labels in steps])

    def compute_loss(weights: NDArray[np.float64]) -> tuple[float, Any]:
        logits = inputs @ weights
        correct_logits = np.where(is_correct, logits, -np.inf)
        loss = (logsumexp(logits, axis=1) - logsumexp(correct_logits, axis=1)).sum()
        gradient = np.tensordot(softmax(logits, axis=1) - softmax(correct_logits, axis=1), inputs)
        return loss + _L2_PENALTY * weights @ weights / 2, gradient + _L2_PENALTY * weights

    result = scipy.optimize.minimize(compute_loss, np.zeros(inputs.shape[2]), jac=True, method="BFGS")
    return dict(zip(steps[0][0], result.x.round(3).tolist(), strict=True))


def main() -> None:
    """Fit the coefficients, and replace the bundled ones."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIRECTORY")
    mixtures = iterate_mixtures(parser.parse_args().directories)
    coefficients = fit_coefficients([step for mixture in mixtures for step in iterate_steps(mixture)])
    COEFFICIENTS_PATH.write_text(json.dumps(coefficients, indent=2) + "\n")


if __name__ == "__main__":
    main()
