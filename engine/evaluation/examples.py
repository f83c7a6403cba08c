"""Short synthetic mixtures with reference stems, all of Beethoven's Ode to Joy."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, cycle, pairwise
from pathlib import Path

import numpy as np

from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.source import Samples
from unchoir.engine.audio.wav_header import WaveTags
from unchoir.engine.audio.writer import AudioLayout, open_writer
from unchoir.engine.errors import UnchoirError
from unchoir.engine.evaluation.metrics import compute_sdr, compute_si_sdr_improvement, match_estimates
from unchoir.engine.evaluation.synthesis import (
    SAMPLE_RATE,
    synthesize_drums,
    synthesize_plucked_string,
    synthesize_voice,
)
from unchoir.engine.filesystem import generate_numbered_names
from unchoir.engine.guides.guide import Lyric, Note, Unit
from unchoir.engine.guides.targets import VOICE_PARTS
from unchoir.engine.guides.writer import write_guide
from unchoir.engine.jobs.events import Result
from unchoir.engine.jobs.request import Request

_BEAT_SECONDS, _START_SECONDS, _CONSONANT_SECONDS = 0.5, 0.25, 0.07
_FRAME_COUNT = round((2 * _START_SECONDS + 16 * _BEAT_SECONDS) * SAMPLE_RATE)

_MELODY = (66, 66, 67, 69, 69, 67, 66, 64, 62, 62, 64, 66, 64, 62, 62)
_MELODY_BEATS = (*[1] * 12, 1.5, 0.5, 2)
_SYLLABLES = ("lu", "mi", "na", "me", "a", "lu", "na", "ma", "ne", "a", "ni", "ma", "la", "le", "no")
_DESCANT = (74, 71, 74, 73, 71, 71, 73, 74)
_TENOR = (57, 59, 57, 57, 54, 55, 55, 54)
_BASS = (50, 43, 42, 45, 47, 43, 45, 50)
"""Each note of the descant, the tenor and the bass lasts two beats."""


@dataclass(frozen=True)
class Example:
    name: str
    method: str
    stems: dict[str, Samples]
    guides: dict[str, tuple[str, bytes]]
    """The file name and content for each request option."""
    options: Mapping[str, str] = field(default_factory=dict)
    """The other options of the request."""

    @property
    def mixture(self) -> Samples:
        mixture: Samples = np.sum(list(self.stems.values()), axis=0)
        return mixture

    def save(self, directory: Path) -> Request:
        """Write the mixture and its guides to `directory`. Return a request with output `directory/stems`."""
        path, mixture = directory / f"{self.name}.wav", self.mixture
        layout = AudioLayout(SAMPLE_RATE, mixture.shape[1], _FRAME_COUNT, WaveTags())
        with closing(open_writer(path, "wav24", layout)) as writer:
            writer.write(mixture)
        options: dict[str, object] = {"output": directory / "stems", **self.options}
        for option, (name, content) in self.guides.items():
            options[option] = directory / name
            (directory / name).write_bytes(content)
        return Request.from_options(self.method, path, options)

    def score_stems(self, result: Result) -> dict[str, float]:
        """Return each reference stem's SI-SDR improvement in the output files of `result`."""
        outputs = {name: _read_samples(path) for name, path in result.stems.items()}
        references = list(self.stems.values())
        names_match = outputs.keys() == self.stems.keys()
        estimates = (
            [outputs[name] for name in self.stems]
            if names_match
            else match_estimates(references, list(outputs.values()))
        )
        return {
            name: compute_si_sdr_improvement(reference, estimate, self.mixture)
            for name, reference, estimate in zip(self.stems, references, estimates, strict=True)
        }


@cache
def _synthesize_quartet() -> dict[str, Samples]:
    """Return four mono parts from the highest to the lowest. The alto has the melody."""
    rng = np.random.default_rng(1)
    melody = _make_notes(_MELODY, _MELODY_BEATS)
    parts = {
        "alto": 1.2 * synthesize_voice(melody, make_phonemes(melody, _SYLLABLES), _FRAME_COUNT, 1.0, rng)
    }
    for name, pitches, syllable, tract_length in (
        ("soprano", _DESCANT, "nu", 0.95),
        ("tenor", _TENOR, "mo", 1.15),
        ("bass", _BASS, "mo", 1.25),
    ):
        notes = _make_notes(pitches, [2] * len(pitches))
        parts[name] = synthesize_voice(
            notes, make_phonemes(notes, [syllable]), _FRAME_COUNT, tract_length, rng
        )
    return {name: parts[name].astype(np.float32)[:, None] for name in VOICE_PARTS}


def make_choir_example() -> Example:
    """Return a mono mixture of four parts with no guide, to be separated into a practice pack."""
    options = {"part": "all", "practice-mix": "louder", "format": "mp3"}
    return Example(
        "choir", "lead", {name: part.copy() for name, part in _synthesize_quartet().items()}, {}, options
    )


def make_quartet_example() -> Example:
    """Return a mono mixture of four singers. The lead is an inner voice, so it requires a guide."""
    parts = _synthesize_quartet()
    stems = {"lead": parts["alto"].copy(), "backing": parts["soprano"] + parts["tenor"] + parts["bass"]}
    melody = _make_notes(_MELODY, _MELODY_BEATS)
    phonemes = make_phonemes(melody, _SYLLABLES)
    guides = {
        "lyrics": (
            "quartet-lyrics.lab",
            write_guide(".lab", phonemes=phonemes, duration_seconds=_FRAME_COUNT / SAMPLE_RATE),
        ),
        "melody": ("quartet-melody.mid", write_guide(".mid", notes=melody)),
    }
    return Example("quartet", "lead", stems, guides)


def make_band_example() -> Example:
    """Return a stereo mixture of four instruments, each with a different pan."""
    rng = np.random.default_rng(2)
    melody = _make_notes(_MELODY, _MELODY_BEATS)
    arpeggio = [
        pitch
        for high, low in zip(_DESCANT, _TENOR, strict=True)
        for pitch in (low, high - 12, low + 12, high)
    ]
    instruments = {
        "guitar": (
            -70,
            synthesize_plucked_string(_make_notes(arpeggio, [0.5] * len(arpeggio)), _FRAME_COUNT),
        ),
        "bass": (
            -25,
            synthesize_plucked_string(
                _make_notes([pitch - 12 for pitch in _BASS], [2] * len(_BASS)), _FRAME_COUNT
            ),
        ),
        "voice": (15, synthesize_voice(melody, make_phonemes(melody, _SYLLABLES), _FRAME_COUNT, 1.0, rng)),
        "drums": (
            60,
            synthesize_drums(
                [_START_SECONDS + beat * _BEAT_SECONDS for beat in range(16)], _FRAME_COUNT, rng
            ),
        ),
    }
    stems = {}
    for name, (pan, waveform) in instruments.items():
        angle = (pan + 100) * np.pi / 400
        stems[name] = np.outer(waveform, [np.cos(angle), np.sin(angle)]).astype(np.float32)
    return Example("band", "dasss", stems, {})


def write_demo_examples() -> Iterator[tuple[Example, Request]]:
    """Write each example to one new directory in the working directory, and yield it with its request."""
    directory = Path(
        next(name for name in generate_numbered_names("unchoir-demo") if not os.path.lexists(name))
    )
    for make_example in (make_quartet_example, make_choir_example, make_band_example):
        example = make_example()
        try:
            directory.mkdir(exist_ok=True)
            yield example, example.save(directory)
        except OSError as error:
            raise UnchoirError(f"cannot write to {directory.absolute()}: {error.strerror}") from None


def measure_null_depth(input_path: Path, result: Result) -> float:
    """Return the level of `input_path` over its difference from the sum of `result`'s stems, in dB."""
    return compute_sdr(
        _read_samples(input_path), np.sum([_read_samples(path) for path in result.stems.values()], axis=0)
    )


def _make_notes(pitches: Sequence[int], beats: Sequence[float]) -> list[Note]:
    times = [_START_SECONDS + beat * _BEAT_SECONDS for beat in accumulate(beats, initial=0.0)]
    return [Note(start, end, pitch) for (start, end), pitch in zip(pairwise(times), pitches, strict=True)]


def make_phonemes(notes: Sequence[Note], syllables: Sequence[str]) -> list[Lyric]:
    """Return timed phonemes for `notes`, cycling through `syllables` of the form V or CV."""
    phonemes = []
    for note, syllable in zip(notes, cycle(syllables)):
        onset = note.start + _CONSONANT_SECONDS * (len(syllable) - 1)
        if len(syllable) > 1:
            phonemes.append(Lyric(note.start, onset, syllable[0], Unit.PHONEME))
        phonemes.append(Lyric(onset, note.end, syllable[-1], Unit.PHONEME))
    return phonemes


def _read_samples(path: Path) -> Samples:
    with open_audio(path) as source:
        return source.read(0, source.frame_count)
