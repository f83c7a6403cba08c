"""The typed result of each method's first pass, and its JSON form. Front ends import this: keep it light."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, get_args, get_origin

MAX_HISTOGRAM_LEVEL = 99
"""Histograms hold integers from 0 to this, proportional to the square root of each count."""
CORRECTION_MARGIN_SECONDS = 0.5
"""A correction changes no sample that is farther than this from its range."""


@dataclass(frozen=True)
class DirectionHistogram:
    """The strength of each direction. The outermost cells are centred on the ends of the ranges."""

    pan_range: tuple[float, float]
    delay_range: tuple[float, float]
    """In milliseconds."""
    cells: tuple[tuple[int, ...], ...]
    """One row for each delay, and one column for each pan."""


@dataclass(frozen=True)
class SourceDirection:
    name: str
    pan: float
    """From -100 (left) to 100 (right)."""
    delay: float
    """Milliseconds by which the right channel lags."""
    is_inverted: bool
    pin_index: int | None
    """The index in `Request.source`, or None for a detected source."""


@dataclass(frozen=True)
class PairThreshold:
    """The error threshold for the bins that source `winner` wins over `runner_up`. Both count from 1."""

    winner: int
    runner_up: int
    value: float
    automatic_value: float
    histogram: tuple[int, ...]
    """The distribution of those bins' errors over `DasssAnalysis.error_range`."""
    energy_fraction: float


@dataclass(frozen=True)
class DasssAnalysis:
    mode: str
    window_ms: float
    cancelled: bool
    """Whether the stems use the cancelled (mono) rendering."""
    histogram: DirectionHistogram
    sources: tuple[SourceDirection, ...]
    error_range: tuple[float, float]
    thresholds: tuple[PairThreshold, ...]
    energy_fractions: Mapping[str, float]
    """By stem name."""


@dataclass(frozen=True)
class TimeSpan:
    """In seconds from the start of the input."""

    start: float
    end: float


@dataclass(frozen=True)
class TimedText(TimeSpan):
    text: str


@dataclass(frozen=True)
class AlignedWord(TimedText):
    is_low_confidence: bool


@dataclass(frozen=True)
class TimedNote(TimeSpan):
    pitch: float
    """MIDI pitch."""


@dataclass(frozen=True)
class PitchLine(TimeSpan):
    """One voice, for as long as it sings without a rest and remains either the lead or backing."""

    pitches: tuple[float, ...]
    """The MIDI pitch in each of `len(pitches)` equal intervals from `start` to `end`."""
    is_lead: bool
    confidence: float
    """The mean probability that this voice is the lead."""


@dataclass(frozen=True)
class CorrectionResult(TimeSpan):
    who: str
    """The WHO of `--follow`. A pitch is given as its MIDI number."""
    error: str
    """The warning that says why the correction was ignored, or empty if it was applied."""


@dataclass(frozen=True)
class LeadAnalysis:
    words: tuple[AlignedWord, ...]
    phonemes: tuple[TimedText, ...]
    notes: tuple[TimedNote, ...]
    """The aligned melody or, without one, the notes of the tracked voice."""
    language: str
    low_confidence_spans: tuple[TimeSpan, ...]
    """Where another voice may be the lead."""
    guide_name: str
    part: str
    target: str
    model: str
    device: str
    voices: tuple[PitchLine, ...] = ()
    """Every tracked voice, after the corrections, in order of `start`."""
    corrections: tuple[CorrectionResult, ...] = ()
    """In the order of `Request.follow`. An excerpt omits those that cannot affect it."""

    @property
    def lyrics(self) -> tuple[TimedText, ...]:
        """What `--export-lyrics` writes: the aligned words or, for a guide without words, the phonemes."""
        return self.words or self.phonemes


@dataclass(frozen=True)
class StemsAnalysis:
    model: str
    device: str
    stems: tuple[str, ...]


type Analysis = DasssAnalysis | LeadAnalysis | StemsAnalysis

_ANALYSIS_TYPES = {"dasss": DasssAnalysis, "lead": LeadAnalysis, "stems": StemsAnalysis}
_JSON_KEYS = {
    "automatic_value": "automatic",
    "delay_range": "delay",
    "energy_fraction": "share",
    "energy_fractions": "shares",
    "guide_name": "guide",
    "is_inverted": "inverted",
    "is_lead": "lead",
    "is_low_confidence": "unsure",
    "low_confidence_spans": "unsure",
    "pan_range": "pan",
    "pin_index": "pin",
}
"""The documented JSON key of each field whose name differs from it."""


def serialize_analysis(analysis: Analysis) -> dict[str, Any]:
    """Return `analysis` as JSON-compatible dicts and lists."""
    return dict(_serialize_value(analysis))


def parse_analysis(method: str, data: Mapping[str, Any]) -> Analysis:
    """Return the analysis of `method` from `data`, a result of `serialize_analysis`."""
    analysis: Analysis = _parse_value(_ANALYSIS_TYPES[method], data)
    return analysis


def _serialize_value(value: Any) -> Any:
    if is_dataclass(value):
        names = [field.name for field in fields(value)]
        return {_JSON_KEYS.get(name, name): _serialize_value(getattr(value, name)) for name in names}
    return [_serialize_value(item) for item in value] if isinstance(value, tuple) else value


def _parse_value(value_type: Any, value: Any) -> Any:
    if get_origin(value_type) is tuple:
        return tuple(_parse_value(get_args(value_type)[0], item) for item in value)
    if isinstance(value_type, type) and is_dataclass(value_type):
        arguments = [
            _parse_value(field.type, value[_JSON_KEYS.get(field.name, field.name)])
            for field in fields(value_type)
        ]
        return value_type(*arguments)
    return value
