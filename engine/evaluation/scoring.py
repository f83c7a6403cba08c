"""Separation and scoring of evaluation cases. `evaluate --json` prints the field names of the scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.errors import UnchoirError
from unchoir.engine.evaluation.datasets import Case, find_cases, find_guide_files
from unchoir.engine.evaluation.metrics import compute_sdr, compute_si_sdr_improvement, match_estimates
from unchoir.engine.execution.runner import run_in_memory
from unchoir.engine.guides.guide import compute_latest_ends
from unchoir.engine.guides.parts import ALL, parse_target
from unchoir.engine.guides.phoneme_inventory import INDEX, REST, SINGING, parse_phoneme_symbol
from unchoir.engine.guides.reader import read_parts
from unchoir.engine.guides.targets import VOICE_PARTS
from unchoir.engine.jobs.options import make_unknown_name_error
from unchoir.engine.jobs.request import Request

DEFAULT_GUIDES = (
    *("none", "activity", "phonemes", "words", "lines", "text"),
    *("melody", "phonemes+melody", "score"),
)
_PARTS_SCORE_FILE = "score.mid"


@dataclass(frozen=True)
class LeadScore:
    """The SI-SDR improvements of `lead` on one case with one choice of guides."""

    case: str
    set: str
    guide: str
    lead: float
    backing: float
    by_overlap: dict[int, float]
    """The lead's improvement, by the number of backing parts on its phoneme. Requires their labels."""


@dataclass(frozen=True)
class PartsScore:
    """The SI-SDR improvements of `lead --part all` on one choir."""

    case: str
    set: str
    guide: str
    """`none` or `score`."""
    parts: dict[str, float]
    """By voice part. A part with no output stem scores 0."""
    instrumental: float | None = None
    """None if the case has no accompaniment."""


@dataclass(frozen=True)
class StereoScore:
    """The result of `dasss` on one case."""

    case: str
    set: str
    sdr: float
    """The mean image SDR, given only the source count."""
    mode: str
    sources: int
    counted: int
    """The source count that was estimated when none was given."""


type Score = LeadScore | PartsScore | StereoScore


def plan_trials(
    root: Path, set_names: Sequence[str], guide_names: Sequence[str], options: Mapping[str, object]
) -> list[Callable[[], Score]]:
    """Return a scoring function for each case under `root` and each guide that it has.

    Empty `set_names` select all sets, and empty `guide_names` select DEFAULT_GUIDES. `options` has the
    request options `model`, `mode` and `window`.
    """
    cases, guide_names = find_cases(root), guide_names or DEFAULT_GUIDES
    existing_sets = list(dict.fromkeys(case.set_name for case in cases))
    for name in set_names:
        if name not in existing_sets:
            raise make_unknown_name_error("set", name, existing_sets)
    lead_options, dasss_options = {"model": options["model"]}, {k: options[k] for k in ("mode", "window")}
    trials: list[Callable[[], Score]] = []
    for case in (case for case in cases if not set_names or case.set_name in set_names):
        if case.method == "dasss":
            trials.append(partial(score_stereo, case, dasss_options))
        elif case.has_parts:
            guides = ["none", "score"] if (case.directory / _PARTS_SCORE_FILE).exists() else ["none"]
            trials += [
                partial(score_parts, case, name, lead_options) for name in guides if name in guide_names
            ]
        else:
            guides = [name for name in guide_names if find_guide_files(case, name) is not None]
            trials += [partial(score_lead, case, name, lead_options) for name in guides]
    if not trials:
        raise UnchoirError(f"{root}: no case has the files for the requested guides")
    return trials


def score_lead(case: Case, guide: str, options: Mapping[str, object]) -> LeadScore:
    """Separate the lead of `case` with `guide` and the request `options`, and score both stems."""
    source = case.read_mixture()
    mixture, lead = source.read(0, source.frame_count), case.read_reference("lead", source)
    options = {"language": case.language, **options, **(find_guide_files(case, guide) or {})}
    stems = run_in_memory(source, Request.from_options("lead", source.name, options)).stems
    return LeadScore(
        case.directory.name,
        case.set_name,
        guide,
        compute_si_sdr_improvement(lead, stems["lead"], mixture),
        compute_si_sdr_improvement(mixture - lead, stems["backing"], mixture),
        score_by_overlap(case.directory, source, lead, stems["lead"]),
    )


def score_parts(case: Case, guide: str, options: Mapping[str, object]) -> PartsScore:
    """Separate every part of `case` with `guide` and the request `options`, and score each."""
    source = case.read_mixture()
    mixture = source.read(0, source.frame_count)
    melody_path = case.directory / _PARTS_SCORE_FILE if guide == "score" else None
    request = Request.from_options("lead", source.name, {**options, "part": ALL, "melody": melody_path})
    stems = {parse_target(name) or name: stem for name, stem in run_in_memory(source, request).stems.items()}

    def score_stem(reference_name: str, stem_name: str) -> float:
        reference = case.read_reference(reference_name, source)
        return compute_si_sdr_improvement(reference, np.asarray(stems.get(stem_name, mixture)), mixture)

    parts = {part: score_stem(part, part) for part in VOICE_PARTS if part in case.audio}
    instrumental = score_stem("accompaniment", "instrumental") if "accompaniment" in case.audio else None
    return PartsScore(case.directory.name, case.set_name, guide, parts, instrumental)


def score_stereo(case: Case, options: Mapping[str, object]) -> StereoScore:
    """Separate `case` with `dasss` and the request `options`, and score its stems and its source count."""
    source = case.read_mixture()
    references = [case.read_reference(name, source) for name in case.audio if name.startswith("source-")]
    request = Request.from_options("dasss", source.name, {**options, "sources": len(references)})
    result = run_in_memory(source, request)
    # The source count comes from the analysis pass, which covers the whole input at any duration.
    blind_request = Request.from_options("dasss", source.name, {"mode": "classic", "duration": 0.1})
    estimated_count = len(run_in_memory(source, blind_request).analysis["sources"])
    mean_sdr, mode = fmean(compute_image_sdrs(references, result.stems)), result.analysis["mode"]
    return StereoScore(case.directory.name, case.set_name, mean_sdr, mode, len(references), estimated_count)


def compute_image_sdrs(references: Sequence[Samples], stems: Mapping[str, Samples]) -> list[float]:
    """Return the SDR of each of `references` in `stems`. What is left in the residual counts as error."""
    estimates = match_estimates(references, [stem for name, stem in stems.items() if name != "residual"])
    return list(map(compute_sdr, references, estimates, strict=False))


def score_by_overlap(directory: Path, source: Source, lead: Samples, estimate: Samples) -> dict[int, float]:
    """Score `estimate` against `lead` in the mixture `source`, by the number of parts on the lead's phoneme.

    `directory` must have the lead's `phonemes.lab` and a `backing/*.lab` for each other part.
    """
    backing_paths = sorted(directory.glob("backing/*.lab"))
    if not backing_paths or not (directory / "phonemes.lab").exists():
        return {}
    labels = _read_sample_labels(directory / "phonemes.lab", source)
    overlap = np.sum([_read_sample_labels(path, source) == labels for path in backing_paths], axis=0)
    mixture = source.read(0, source.frame_count)
    return {
        count: compute_si_sdr_improvement(lead[mask], estimate[mask], mixture[mask])
        for count in range(len(backing_paths) + 1)
        if (mask := (overlap == count) & (labels > SINGING)).any()
    }


def _read_sample_labels(path: Path, source: Source) -> NDArray[np.uint8]:
    """Return the phoneme in `path` at each sample of `source`. A diphthong or cluster counts as its first."""
    labels = np.full(source.frame_count, REST, np.uint8)
    lyrics = read_parts(path)[0].lyrics
    for lyric, end in zip(lyrics, compute_latest_ends(lyrics), strict=True):
        if lyric.start is not None and (phonemes := parse_phoneme_symbol(lyric.text)):
            start, stop = (
                max(0, round(time * source.sample_rate))
                for time in (lyric.start, end or source.duration_seconds)
            )
            labels[start:stop] = INDEX[phonemes[0]]
    return labels
