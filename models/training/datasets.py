"""The example sources of a run: one for training, and a held-out one for validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from numpy.random import Generator

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.models.data.accompaniment import Accompaniment
from unchoir.models.data.corpus import Corpus
from unchoir.models.data.ensembles import EnsembleSource
from unchoir.models.data.example import ExampleSource, Guidance, TrainingExample
from unchoir.models.data.multitracks import MultitrackSource, read_songs
from unchoir.models.data.psola import choose_item

_HELD_OUT_STRIDE = 8


@dataclass(frozen=True)
class DataOptions:
    """Where the training data is. At least one of the first two directories is required."""

    voices_directory: Path | None = None
    multitracks_directory: Path | None = None
    rooms_directory: Path | None = None
    accompaniment_directory: Path | None = None
    instruments_directory: Path | None = None
    held_out_names: Sequence[str] = ()
    """Singers and songs. If it names no singer, or no song, every eighth of those is held out."""


@dataclass(frozen=True)
class CombinedSource:
    sources: Sequence[ExampleSource]

    def generate_example(self, rng: Generator, tick_count: int, guidance: Guidance) -> TrainingExample:
        """Return an example of `tick_count` ticks with `guidance`, from a random one of the sources."""
        return choose_item(rng, self.sources).generate_example(rng, tick_count, guidance)


class Datasets(NamedTuple):
    training: ExampleSource
    held_out: ExampleSource
    held_out_names: Sequence[str]


def load_datasets(corpus: Corpus, options: DataOptions) -> Datasets:
    """Load the directories in `options` through `corpus`, and split them into training and held-out data."""
    voices_directory, songs_directory = options.voices_directory, options.multitracks_directory
    voices = corpus.load_voices(voices_directory) if voices_directory else {}
    percussion = [voice for voice in voices.values() if voice.kind == "percussion"]
    singers = {name: voice for name, voice in voices.items() if voice.kind != "percussion"}
    songs = read_songs(corpus, songs_directory) if songs_directory else {}
    if unknown_names := set(options.held_out_names) - set(singers) - set(songs):
        raise UsageError(f"--hold-out: there is no singer or song named {min(unknown_names)!r}")
    if silent_names := [name for name, voice in singers.items() if not len(voice.syllables)]:
        raise UnchoirError(f"{voices_directory}: no singing was detected in {silent_names[0]}")
    rooms = corpus.read_recordings(options.rooms_directory)
    recordings = corpus.read_recordings(options.accompaniment_directory)
    instruments = corpus.read_recordings(options.instruments_directory)
    accompaniment = (
        Accompaniment(corpus.sample_rate, recordings, instruments) if recordings or instruments else None
    )

    sources: list[Sequence[ExampleSource]] = []
    held_out_names: list[str] = []
    if voices_directory:
        names, singer_groups = _split_held_out(singers, options.held_out_names, voices_directory)
        sources.append([EnsembleSource(group + percussion, rooms, accompaniment) for group in singer_groups])
        held_out_names += names
    if songs_directory:
        names, song_groups = _split_held_out(songs, options.held_out_names, songs_directory)
        sources.append([MultitrackSource(group) for group in song_groups])
        held_out_names += names
    training, held_out = (CombinedSource(group) for group in zip(*sources, strict=True))
    return Datasets(training, held_out, held_out_names)


def _split_held_out[Item](
    items: Mapping[str, Item], requested_names: Sequence[str], directory: Path
) -> tuple[list[str], tuple[list[Item], list[Item]]]:
    """Return the held-out names, and `items` as a training group and a held-out group."""
    names = [name for name in items if name in requested_names] or list(items)[::-_HELD_OUT_STRIDE]
    if len(names) == len(items):
        raise UnchoirError(f"{directory}: expected one singer or song to train on, and one to hold out")
    training_items = [item for name, item in items.items() if name not in names]
    return names, (training_items, [items[name] for name in names])
