"""Reads training data from directories, and caches its analysis so that a resumed run starts quickly."""

import csv
import hashlib
import io
import os
import re
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import numpy as np

from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.resample import resample
from unchoir.engine.errors import UnchoirError
from unchoir.engine.filesystem import write_atomically
from unchoir.engine.guides.formats.text import decode_text
from unchoir.engine.guides.guide import Lyric
from unchoir.engine.guides.phoneme_inventory import parse_phoneme_symbol
from unchoir.engine.guides.reader import read_parts
from unchoir.engine.jobs.inputs import find_audio_files
from unchoir.models.data.pitch import Floats
from unchoir.models.data.voice import VOICE_KINDS, Voice, analyze_clip, concatenate_clips, split_long_vowels

_LABEL_SUFFIXES = (".phones.txt", ".lab", ".textgrid")
_ANALYSIS_VERSION = 1


class Corpus:
    """Loads audio at `sample_rate`, and caches analyzed voices in `cache_directory`."""

    def __init__(self, sample_rate: int, cache_directory: Path) -> None:
        self.sample_rate, self._cache_directory = sample_rate, cache_directory

    def load_voices(self, directory: Path) -> dict[str, Voice]:
        """Return a voice for each subdirectory of `directory`. Its `index.csv` may give their kinds."""
        kinds = _read_kinds(directory / "index.csv")
        return {
            subdirectory.name: self.load_voice(
                find_audio_files(subdirectory), kinds.get(_normalize_name(subdirectory.name), "song")
            )
            for subdirectory in _list_subdirectories(directory)
        }

    def read_recordings(self, directory: Path | None) -> list[Floats]:
        """Return the first channel of each audio file in `directory`, which is optional."""
        return [self._read_audio(path)[:, 0] for path in find_audio_files(directory)] if directory else []

    def load_voice(self, clips: Sequence[Path], kind: str) -> Voice:
        """Return the audio files `clips` and their phoneme labels as one voice of `kind`."""
        labels = _find_label_files(clips)
        signatures = [(str(path.resolve()), path.stat().st_mtime_ns) for path in (*clips, *labels.values())]
        key = hashlib.sha256(repr((_ANALYSIS_VERSION, self.sample_rate, signatures)).encode()).hexdigest()
        cache_path = self._cache_directory / f"{key[:24]}.npz"
        if not cache_path.exists():
            with ThreadPoolExecutor(os.process_cpu_count()) as pool:
                analyzed_clips = list(pool.map(self._analyze_clip, clips, map(labels.get, clips)))
            self._write_cache(concatenate_clips(analyzed_clips, kind), cache_path)
        with np.load(cache_path) as arrays:
            voice = Voice(self.sample_rate, **arrays, kind=kind)
        if kind == "vowel":
            voice.syllables = split_long_vowels(voice.syllables)
        return voice

    def _analyze_clip(self, path: Path, label_path: Path | None) -> Voice:
        return analyze_clip(self._read_audio(path).mean(1), self.sample_rate, _read_phonemes(label_path))

    def _read_audio(self, path: Path) -> Floats:
        with open_audio(path) as source:
            return resample(source.read(0, source.frame_count), source.sample_rate, self.sample_rate)

    def _write_cache(self, voice: Voice, path: Path) -> None:
        arrays = {field.name: getattr(voice, field.name) for field in fields(voice)}
        del arrays["sample_rate"], arrays["kind"]
        np.savez(content := io.BytesIO(), **arrays)
        self._cache_directory.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.getvalue())


def _list_subdirectories(directory: Path) -> list[Path]:
    subdirectories = sorted(path for path in directory.glob("[!.]*") if path.is_dir())
    if not subdirectories:
        raise UnchoirError(f"{directory}: expected a subdirectory for each singer, found none")
    return subdirectories


def _read_kinds(index_path: Path) -> dict[str, str]:
    if not index_path.exists():
        return {}
    lines = re.sub("[;\t|]", ",", _normalize_name(decode_text(index_path.read_bytes(), None))).splitlines()
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines)]
    header = next((row for row in rows if {"voice", "kind"} <= set(row)), None)
    if header is None:
        raise UnchoirError(f"{index_path}: expected the columns voice and kind")
    entries = [dict(zip(header, row, strict=False)) for row in rows[rows.index(header) + 1 :] if any(row)]
    kinds = {entry.get("voice", ""): entry.get("kind") or "song" for entry in entries}
    if unknown := set(kinds.values()) - set(VOICE_KINDS):
        raise UnchoirError(f"{index_path}: unknown kind {min(unknown)!r}; use {', '.join(VOICE_KINDS)}")
    return kinds


def _normalize_name(name: str) -> str:
    """Return `name` case-folded and in NFC, since macOS stores directory names decomposed."""
    return unicodedata.normalize("NFC", name).casefold()


def _find_label_files(clips: Sequence[Path]) -> dict[Path, Path]:
    directories = {clip.parent for clip in clips}
    sidecars = {str(path).casefold(): path for directory in directories for path in directory.iterdir()}
    return {
        clip: sidecars[name]
        for clip in clips
        for suffix in reversed(_LABEL_SUFFIXES)
        if (name := f"{clip.with_suffix('')}{suffix}".casefold()) in sidecars
    }


def _read_phonemes(path: Path | None) -> Sequence[Lyric]:
    lyrics = read_parts(path)[0].lyrics if path else ()
    if any(lyric.start is None or not parse_phoneme_symbol(lyric.text) for lyric in lyrics):
        raise UnchoirError(f"{path}: training needs timed phonemes; `unchoir align` makes them from words")
    return lyrics
