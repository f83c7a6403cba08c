"""Compound option values. Each has one text form, shared by flags, OSC messages and session files.

`parse` and the constructors raise ValueError, whose message `Option.parse` prefixes with the option's key.
"""

import math
import re
from dataclasses import dataclass

MAX_SOURCE_COUNT = 8
MAX_DELAY_MS = 20.0
CORRECTION_TARGETS = ("higher", "lower", "soloist", "soprano", "alto", "tenor", "bass", "none")

_PITCH_NAME = re.compile(r"([a-g])([#♯b♭]?)(-?\d)", re.IGNORECASE)
_SEMITONES = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11}
_ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "b": -1, "♭": -1}


def parse_number(value: object) -> float:
    """Return `value`, a number or text with a decimal point or comma, as a finite float."""
    try:
        result = float(str(value).replace(",", ".").replace("−", "-"))
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{value!r} is not a number")
    return result


def parse_seconds(value: object) -> float:
    """Return the seconds in `value`: a number, or [hours:]minutes:seconds as messages show them."""
    text = str(value).strip()
    if ":" not in text:
        return parse_number(value)
    if not re.fullmatch(r"\d{1,9}(:[0-5]?\d){1,2}([.,]\d*)?", text):
        raise ValueError(f"{text!r} is not a time, such as 83.5 or 1:23.5")
    return sum(parse_number(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))


def parse_integer(value: object) -> int:
    """Return `value` as an int, if it has no fractional part."""
    result = parse_number(value)
    if not result.is_integer():
        raise ValueError(f"{value!r} is not an integer")
    return int(result)


def parse_pitch(text: str) -> float:
    """Return the MIDI pitch of `text`, which is a number or a note name. Middle C is 60, or C4."""
    if match := _PITCH_NAME.fullmatch(text.strip().lower()):
        return float(12 * (int(match[3]) + 1) + _SEMITONES[match[1]] + _ACCIDENTALS[match[2]])
    try:
        return parse_number(text)
    except ValueError:
        raise ValueError(f"{text.strip()!r} is not a pitch, such as 64 or E4") from None


def check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    """Raise ValueError, which names `name`, unless `value` is from `minimum` to `maximum`."""
    if not minimum <= value <= maximum:
        limits = f"{minimum:g} or more" if maximum == math.inf else f"from {minimum:g} to {maximum:g}"
        raise ValueError(f"{name} must be {limits}, not {value:g}")


def format_option_value(value: object) -> str:
    """Format `value` losslessly. An integral float has no point, since Pd and Max send `part 2` as 2.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Pin:
    """A source with a user-specified direction."""

    pan: float = 0.0
    """From -100 (left) to 100 (right), at constant power: the angle is (pan + 100) * pi / 400."""
    delay: float = 0.0
    """Milliseconds by which the right channel lags the left."""
    name: str | None = None
    inverted: bool = False
    """The two channels have opposite polarity."""

    def __post_init__(self) -> None:
        check_range("pan", self.pan, -100, 100)
        check_range("delay", self.delay, -MAX_DELAY_MS, MAX_DELAY_MS)
        if self.name and "," in self.name:
            raise ValueError("a name cannot contain a comma")

    @classmethod
    def parse(cls, text: str) -> Pin:
        """Parse `text` such as `pan=-30,delay=0.2,name=guitar`."""
        parts: dict[str, str] = {}
        for part in filter(str.strip, text.split(",")):
            key, equals, value = (token.strip() for token in part.partition("="))
            if not equals or key.lower() not in ("pan", "ratio", "delay", "polarity", "name"):
                raise ValueError(f"{part.strip()!r} is not one of pan=, ratio=, delay=, polarity= and name=")
            parts[key.lower()] = value
        if ("pan" in parts) == ("ratio" in parts):
            raise ValueError("give either pan= or ratio=, as in pan=-30,delay=0.2,name=guitar")
        polarity = parts.get("polarity", "normal").lower()
        if polarity not in ("normal", "flipped"):
            raise ValueError(f"polarity must be normal or flipped, not {polarity!r}")
        ratio = parse_number(parts.get("ratio", 1))
        pan = parse_number(parts["pan"]) if "pan" in parts else math.atan(abs(ratio)) * 400 / math.pi - 100
        delay = parse_number(parts.get("delay", 0))
        return cls(pan, delay, parts.get("name") or None, inverted=polarity == "flipped" or ratio < 0)

    def __str__(self) -> str:
        parts = (
            f"pan={format_option_value(self.pan)}",
            f"delay={format_option_value(self.delay)}" if self.delay else "",
            "polarity=flipped" if self.inverted else "",
            f"name={self.name}" if self.name else "",
        )
        return ",".join(filter(None, parts))


@dataclass(frozen=True)
class Threshold:
    """The maximum error at which a bin is assigned entirely to `winner`. Sources count from 1, left first."""

    winner: int
    runner_up: int
    value: float

    def __post_init__(self) -> None:
        check_range("the winner", self.winner, 1, MAX_SOURCE_COUNT)
        check_range("the runner-up", self.runner_up, 1, MAX_SOURCE_COUNT)
        check_range("the value", self.value, 0, 1)
        if self.winner == self.runner_up:
            raise ValueError("the winner and the runner-up must differ")

    @classmethod
    def parse(cls, text: str) -> Threshold:
        """Parse `text` of the form WINNER,RUNNER_UP=VALUE."""
        pair, equals, value = text.partition("=")
        if not equals or pair.count(",") != 1:
            raise ValueError("write WINNER,RUNNER_UP=VALUE, as in 1,2=0.15")
        winner, runner_up = map(parse_integer, pair.split(","))
        return cls(winner, runner_up, parse_number(value))

    def __str__(self) -> str:
        return f"{self.winner},{self.runner_up}={format_option_value(self.value)}"


@dataclass(frozen=True)
class Marker:
    """A lyric with its times in the input, in seconds. Without `end`, it lasts until the next marker."""

    start: float
    end: float | None
    text: str

    def __post_init__(self) -> None:
        if self.end is not None and self.end < self.start:
            raise ValueError("it ends before it starts")

    @classmethod
    def parse(cls, text: str) -> Marker:
        """Parse `text` of the form START,END,TEXT."""
        if text.count(",") < 2:
            raise ValueError("write START,END,TEXT, as in 1.5,3,hello there; END may be empty")
        start, end, words = text.split(",", 2)
        return cls(parse_seconds(start), parse_seconds(end) if end.strip() else None, words.strip())

    def __str__(self) -> str:
        end = "" if self.end is None else format_option_value(self.end)
        return f"{format_option_value(self.start)},{end},{self.text}"


@dataclass(frozen=True)
class Note:
    """A note of the melody: seconds in the input, and a MIDI pitch that may be fractional."""

    start: float
    end: float
    pitch: float

    def __post_init__(self) -> None:
        check_range("the pitch", self.pitch, 0, 127)
        if self.end < self.start:
            raise ValueError("it ends before it starts")

    @classmethod
    def parse(cls, text: str) -> Note:
        """Parse `text` of the form START,END,PITCH."""
        if text.count(",") != 2:
            raise ValueError("write START,END,PITCH, as in 1.5,2,69")
        start, end, pitch = text.split(",")
        return cls(parse_seconds(start), parse_seconds(end), parse_pitch(pitch))

    def __str__(self) -> str:
        return ",".join(map(format_option_value, (self.start, self.end, self.pitch)))


@dataclass(frozen=True)
class Correction:
    """Another voice for the lead to follow, from `start` to `end` seconds of the input."""

    start: float
    end: float
    target: str | float
    """One of CORRECTION_TARGETS, or the MIDI pitch through which the voice passes."""

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise ValueError("END must be after START")
        if not isinstance(self.target, str):
            check_range("the pitch", self.target, 0, 127)

    @classmethod
    def parse(cls, text: str) -> Correction:
        """Parse `text` of the form START,END,WHO."""
        if text.count(",") != 2:
            raise ValueError("write START,END,WHO, as in 41,44.5,lower")
        start, end, name = (part.strip() for part in text.split(","))
        try:
            target = name.lower() if name.lower() in CORRECTION_TARGETS else parse_pitch(name)
        except ValueError:
            raise ValueError(f"WHO must be {', '.join(CORRECTION_TARGETS)} or a pitch such as E4") from None
        return cls(parse_seconds(start), parse_seconds(end), target)

    def __str__(self) -> str:
        return ",".join(map(format_option_value, (self.start, self.end, self.target)))
