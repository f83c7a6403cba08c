"""Evaluation cases: directories with a mixture, its reference stems and its guides."""

import json
from dataclasses import dataclass
from pathlib import Path

from unchoir.engine.audio.extensions import AUDIO_EXTENSIONS
from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.source import ArraySource, Samples
from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.guides.targets import VOICE_PARTS
from unchoir.engine.jobs.options import make_unknown_name_error

GUIDE_FILES = {
    "activity": ("lyrics", "activity.txt"),
    "phonemes": ("lyrics", "phonemes.lab"),
    "words": ("lyrics", "words.txt"),
    "lines": ("lyrics", "lines.lrc"),
    "text": ("lyrics", "lyrics.txt"),
    "melody": ("melody", "melody.mid"),
    "score": ("melody", "score.musicxml"),
}
"""The request option and the file name of each guide."""


@dataclass(frozen=True)
class Case:
    directory: Path
    audio: dict[str, Path]
    """By lower-case stem name: `mix`, and `lead`, the voice parts with any `accompaniment`, or `source-N`."""
    set_name: str
    language: str | None

    @property
    def method(self) -> str:
        return "lead" if "lead" in self.audio or self.has_parts else "dasss"

    @property
    def has_parts(self) -> bool:
        return "lead" not in self.audio and not self.audio.keys().isdisjoint(VOICE_PARTS)

    def read_mixture(self) -> ArraySource:
        """Load the mixture into memory, where it has no path and therefore no sidecar guides."""
        with open_audio(self.audio["mix"]) as source:
            return ArraySource(source.read(0, source.frame_count), source.sample_rate, source.name)

    def read_reference(self, name: str, mixture: ArraySource) -> Samples:
        """Load the reference stem `name`, which must have the sample rate and shape of `mixture`."""
        with open_audio(self.audio[name]) as source:
            if (
                len(
                    {
                        (audio.sample_rate, audio.frame_count, audio.channel_count)
                        for audio in (source, mixture)
                    }
                )
                > 1
            ):
                raise UnchoirError(
                    f"{source.name}: sample rate, length or channel count differs from the mix"
                )
            return source.read(0, source.frame_count)


def find_cases(root: Path) -> list[Case]:
    """Return the cases in `root` and in its subdirectories at any depth."""
    audio_by_directory: dict[Path, dict[str, Path]] = {}
    for path in sorted(root.rglob("*")):
        if path.suffix.lower() in AUDIO_EXTENSIONS:
            audio_by_directory.setdefault(path.parent, {})[path.stem.lower()] = path
    cases = [
        _load_case(directory, audio)
        for directory, audio in audio_by_directory.items()
        if "mix" in audio and not audio.keys().isdisjoint(("lead", "source-1", *VOICE_PARTS))
    ]
    if not cases:
        raise UnchoirError(
            f"{root}: no directory contains mix.wav with lead.wav, soprano.wav or source-1.wav (or FLAC)"
        )
    return cases


def find_guide_files(case: Case, guide: str) -> dict[str, Path] | None:
    """Return the options for `guide`: `none`, a name, or two joined by +. None if `case` lacks a file."""
    paths: dict[str, Path] = {}
    for name in [] if guide == "none" else guide.split("+"):
        if name not in GUIDE_FILES:
            raise make_unknown_name_error("guide", name, ["none", *GUIDE_FILES])
        option, file_name = GUIDE_FILES[name]
        if option in paths:
            raise UsageError(f"--guides: {guide} joins two kinds of {option}; + joins lyrics with a melody")
        paths[option] = case.directory / file_name
    return paths if all(path.exists() for path in paths.values()) else None


def _load_case(directory: Path, audio: dict[str, Path]) -> Case:
    path = directory / "case.json"
    try:
        metadata = json.loads(path.read_bytes()) if path.exists() else {}
        return Case(directory, audio, str(metadata.get("set", "all")), metadata.get("language"))
    except (OSError, ValueError, AttributeError) as error:
        raise UnchoirError(f"{path}: expected a JSON object ({error})") from None
