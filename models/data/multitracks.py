"""Examples cut from real multitracks: one directory per song and one file per part, as in jaCappella."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.inputs import find_audio_files
from unchoir.models.data.corpus import Corpus
from unchoir.models.data.example import Guidance, TrainingExample
from unchoir.models.data.psola import REST_POSITION, choose_item, replay_recording
from unchoir.models.data.voice import Voice

Song = Sequence[Voice]
"""The lead comes first."""

_MIXTURE_NAMES = ("mixture", "mix")
_PERCUSSION_KEYWORDS = ("percussion", "snap", "drum")


def read_songs(corpus: Corpus, directory: Path) -> dict[str, Song]:
    """Return a song for each directory under `directory`, at any depth, that contains audio."""
    song_parts: dict[Path, list[Path]] = {}
    for path in find_audio_files(directory):
        if path.stem.casefold() not in _MIXTURE_NAMES:
            song_parts.setdefault(path.parent, []).append(path)
    return {
        song.relative_to(directory).as_posix(): _read_song(corpus, song, parts)
        for song, parts in song_parts.items()
    }


def _read_song(corpus: Corpus, directory: Path, part_paths: list[Path]) -> Song:
    lead_paths = [path for path in part_paths if path.stem.casefold().startswith("lead")]
    if len(lead_paths) != 1 or len(part_paths) < 2:
        raise UnchoirError(f"{directory}: a song needs one part named lead (or lead_vocal), and other parts")
    return [
        corpus.load_voice(
            [path],
            "percussion" if any(word in path.stem.casefold() for word in _PERCUSSION_KEYWORDS) else "song",
        )
        for path in sorted(part_paths, key=lambda path: path not in lead_paths)
    ]


class MultitrackSource:
    """Cuts examples from `songs`, with their original balance."""

    def __init__(self, songs: Sequence[Song]) -> None:
        self._songs = songs

    def generate_example(self, rng: Generator, tick_count: int, guidance: Guidance) -> TrainingExample:
        """Return a random segment of `tick_count` ticks, marked with `guidance`."""
        song = choose_item(rng, self._songs)
        start_tick = rng.integers(max(1, len(song[0].pitch) - tick_count))
        position = start_tick + np.arange(tick_count, dtype=np.float64)
        tracks = [
            replay_recording(part, np.where(position < len(part.pitch), position, REST_POSITION), 1)
            for part in song
        ]
        backing = np.sum([track.audio for track in tracks[1:]], 0)
        voice_tracks = [track for track, part in zip(tracks, song, strict=True) if part.kind != "percussion"]
        return TrainingExample(tracks[0].audio, backing, voice_tracks, guidance)
