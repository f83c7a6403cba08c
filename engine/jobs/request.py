"""The description of a job, which every front end builds and the runner executes."""

# ruff: noqa: RUF009 (`_declare_option` returns a field)

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from unchoir.engine.errors import UsageError
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.option_types import MAX_SOURCE_COUNT, Correction, Marker, Note, Pin, Threshold
from unchoir.engine.jobs.options import (
    Option,
    OptionKind,
    SerializedValue,
    make_unknown_name_error,
    normalize_key,
    parse_path,
)


def _declare_option(
    default: Any,
    kind: OptionKind,
    help: str,
    metavar: str = "",
    choices: tuple[str, ...] = (),
    minimum: float = -math.inf,
    maximum: float = math.inf,
) -> Any:
    return field(default=default, metadata={"option": Option(kind, help, metavar, choices, minimum, maximum)})


@dataclass(frozen=True)
class Request:
    """One input, one method and its options. `from_options` validates user input and builds one."""

    method: str
    input: Path

    output: Path = _declare_option(
        Path("stems"), "path", "where each input's directory of stems goes", metavar="DIR"
    )
    format: str = _declare_option(
        "wav",
        "choice",
        "the stems' format: wav is 32-bit float, flac is 24-bit",
        choices=("wav", "wav24", "wav16", "flac", "flac16", "mp3"),
    )
    start: float = _declare_option(0.0, "number", "separate only from here on", metavar="SECONDS", minimum=0)
    duration: float | None = _declare_option(
        None, "number", "separate only this much", metavar="SECONDS", minimum=0
    )

    sources: int | None = _declare_option(
        None,
        "integer",
        "how many sources there are; counted if absent",
        "N",
        minimum=1,
        maximum=MAX_SOURCE_COUNT,
    )
    mode: str = _declare_option(
        "auto",
        "choice",
        "how bins with several sources are shared out",
        choices=("auto", "classic", "pairs", "room"),
    )
    source: tuple[Pin, ...] = _declare_option(
        (),
        "pin",
        "pin a source, as in pan=-30,delay=0.2,name=guitar: pan from -100 to 100 or ratio (right gain over "
        "left), the right channel's delay in ms, and polarity=flipped",
        "PIN",
    )
    threshold: tuple[Threshold, ...] = _declare_option(
        (),
        "threshold",
        "the largest error, from 0 to 1, at which a bin goes whole to its winner, as in 1,2=0.15",
        "WINNER,RUNNER_UP=VALUE",
    )
    cancelled: bool = _declare_option(False, "flag", "write mono stems with the nearest neighbour cancelled")
    window: float | None = _declare_option(
        None, "number", "the STFT window; chosen from the signal if absent", "MS", minimum=8, maximum=1000
    )
    plot: Path | None = _declare_option(None, "path", "draw the analysis", "FILE.png")

    lyrics: Path | None = _declare_option(None, "path", "the lead's lyrics, timed or plain", "FILE")
    melody: Path | None = _declare_option(
        None, "path", "the lead's notes: MIDI, MusicXML or UltraStar", "FILE"
    )
    language: str | None = _declare_option(None, "text", "the lyrics' language, such as en or ja", "CODE")
    part: str | None = _declare_option(
        None,
        "text",
        "the part of a score to take, or all for one stem per part; without a score, it takes soloist, "
        "soprano, alto, tenor or bass",
        "NAME|all",
    )
    offset: float = _declare_option(0.0, "number", "move the guides later by this much", "SECONDS")
    encoding: str | None = _declare_option(None, "text", "the guide files' text encoding", "NAME")
    marker: tuple[Marker, ...] = _declare_option(
        (), "marker", "a lyric and its time in seconds; END may be empty", "START,END,TEXT"
    )
    note: tuple[Note, ...] = _declare_option(
        (), "note", "a note of the melody: seconds, and a pitch such as 64 or E4", "START,END,PITCH"
    )
    follow: tuple[Correction, ...] = _declare_option(
        (),
        "correction",
        "follow another voice in a time range: higher, lower, a voice part, a pitch such as E4, or none",
        "START,END,WHO",
    )
    instrumental: bool = _declare_option(
        False, "flag", "also separate the instruments, as an instrumental stem"
    )
    karaoke: bool = _declare_option(
        False, "flag", "also write the input without the lead, and the timed lyrics as LRC, SRT and ASS"
    )
    practice: bool = _declare_option(False, "flag", "also write practice mixes, each with one part louder")
    practice_mix: tuple[str, ...] = _declare_option(
        (),
        "choice",
        "also write this practice mix for each part; panned has the part left and the rest right",
        choices=("louder", "alone", "without", "panned"),
    )
    practice_speed: float = _declare_option(
        1.0,
        "number",
        "the tempo of the practice mixes, at unchanged pitch",
        "RATIO",
        minimum=0.5,
        maximum=1.5,
    )
    export_melody: bool = _declare_option(False, "flag", "also write the lead's notes, as melody.mid")
    export_lyrics: bool = _declare_option(False, "flag", "also write the timed lyrics, as lyrics.txt")
    after: str | None = _declare_option(
        None, "model", "first take the vocals out of a full song with this model", "NAME"
    )

    model: str | None = _declare_option(None, "model", "an installed model, or an ONNX file", "NAME")
    overlap: float = _declare_option(
        2.0, "number", "how many chunks cover each sample", "N", minimum=1, maximum=16
    )

    @classmethod
    def from_options(cls, method: str, input: str | Path, options: Mapping[str, object]) -> Request:
        """Build a request for `method` and `input`, or raise `UsageError`.

        The keys of `options` are the long option names, and a value of None selects the default.
        """
        method = parse_method_name(method)
        values = {}
        for key, value in options.items():
            option = get_option(key)
            if value is None:
                continue
            check_option_applies(option, method)
            values[option.field] = option.parse(value)
        try:
            request = cls(method, parse_path(input), **values)
        except ValueError as error:
            raise UsageError(f"input: {error}") from None
        request._validate_combination()
        return request

    def to_options(self) -> dict[str, SerializedValue]:
        """Return the options that differ from their defaults, in the form that `from_options` accepts."""
        return {
            key: option.serialize_value(value)
            for key, option in OPTIONS.items()
            if (value := getattr(self, option.field)) != option.default
        }

    def get_paths(self) -> dict[str, Path]:
        """Return every path in the request by option key, including `input`."""
        return {"input": self.input} | {
            key: Path(value)
            for key, option in OPTIONS.items()
            if (value := getattr(self, option.field)) is not None and option.is_path_value(value)
        }

    def resolve_paths(self, base_directory: Path) -> Request:
        """Return this request with its relative paths resolved against `base_directory`."""
        resolved: dict[str, Any] = {
            key: str(base_directory / path) if isinstance(getattr(self, key), str) else base_directory / path
            for key, path in self.get_paths().items()
        }
        return replace(self, **resolved)

    def get_frame_range(self, sample_rate: int, frame_count: int) -> range:
        """Return the frame indices to separate, of an input with `frame_count` frames at `sample_rate`."""
        start_index = round(min(self.start * sample_rate, frame_count))
        stop_index = (
            frame_count
            if self.duration is None
            else round(min(start_index + self.duration * sample_rate, frame_count))
        )
        return range(start_index, stop_index)

    @property
    def is_memory_intensive(self) -> bool:
        """Whether it runs an imported model, which uses gigabytes and every core. Such jobs run serially."""
        return METHODS[self.method].uses_imported_model or self.after is not None

    def _validate_combination(self) -> None:
        if METHODS[self.method].uses_imported_model and self.model is None:
            raise UsageError(f"{self.method} needs a model; `unchoir models list` shows those installed")
        if len(self.source) > (self.sources or MAX_SOURCE_COUNT):
            raise UsageError(
                f"{len(self.source)} sources are pinned, of {self.sources or MAX_SOURCE_COUNT} at most"
            )
        for key in ("karaoke", "follow"):
            if getattr(self, key) and (self.part or "").strip().casefold() == "all":
                raise UsageError(
                    f"--{key} applies to a single lead, so it cannot be combined with --part all"
                )
        if self.plot and self.plot.suffix.lower() != ".png":
            raise UsageError(f"plot: {self.plot} must end in .png")


OPTIONS: Mapping[str, Option] = {
    (key := request_field.name.replace("_", "-")): replace(
        request_field.metadata["option"], key=key, default=request_field.default
    )
    for request_field in fields(Request)
    if request_field.metadata
}


def get_method_options(method: str) -> list[Option]:
    """Return the options that `method` accepts."""
    return [option for option in OPTIONS.values() if method in option.methods]


def get_option(key: str) -> Option:
    """Return the option with `key`, or raise `UsageError`."""
    option = OPTIONS.get(normalize_key(key))
    if option is None:
        raise make_unknown_name_error("option", key, OPTIONS)
    return option


def parse_method_name(name: str) -> str:
    """Return `name` as a key of `METHODS`, or raise `UsageError`."""
    if name.lower() not in METHODS:
        raise make_unknown_name_error("method", name, METHODS)
    return name.lower()


def check_option_applies(option: Option, method: str) -> None:
    """Raise `UsageError` unless `method` accepts `option`."""
    if method not in option.methods:
        raise UsageError(f"{option.key} is an option of {' and '.join(option.methods)}, not of {method}")
