"""Generates seeded stereo cases for `unchoir evaluate`: `python benchmarks/stereo_cases.py DATA OUTPUT`.

DATA has the directories `voices`, `instruments` and `accompaniment`. A third of the cases go to OUTPUT/test,
which is for final figures only, and the others to OUTPUT/tuning. The two share no speech, song or
accompaniment clip. Each `case.json` has the true directions.
"""

import argparse
import io
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyroomacoustics
import scipy.signal
import soundfile
import soxr
from numpy.typing import NDArray
from pyroomacoustics.directivities import Cardioid, DirectionVector

Signal = NDArray[np.floating]
Metadata = dict[str, Any]

CASE_COUNTS = {"panned": 60, "mp3": 24, "reverb": 36, "spaced": 108, "xy": 36, "ortf": 36}
CONTENTS = ("speech", "ensemble", "song")
_NOTE_SECONDS, _NOTE_PITCHES = 3, np.arange(34, 86, 3)
_MAJOR_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])
_CARDIOID_PAIRS = {"xy": (0.0, 45), "ortf": (0.17, 55)}
"""The spacing in metres, and each microphone's angle from the front in degrees."""
_MIN_PAN_GAP, _MIN_AZIMUTH_GAP = 15, 20


@cache
def read_clip(path: Path, sample_rate: int) -> Signal:
    """Return the mono file `path` at `sample_rate`."""
    samples, file_rate = soundfile.read(path, dtype="float32")
    return np.asarray(soxr.resample(samples, file_rate, sample_rate))


@dataclass
class SourceSampler:
    """Draws dry mono sources of `sample_count` samples."""

    data_directory: Path
    rng: np.random.Generator
    is_test: bool
    sample_rate: int
    sample_count: int

    def draw_sources(self, content: str, source_count: int) -> list[Signal]:
        """Return `source_count` sources of the kind `content`, in random order, within 6 dB of each other."""
        if content == "speech":
            speakers = self.rng.permutation(
                sorted(p.name for p in self.data_directory.glob("voices/speech-*"))
            )
            sources = [self._draw_clip(f"voices/{name}/*.opus") for name in np.resize(speakers, source_count)]
        elif content == "ensemble":
            sources = self._play_instruments(source_count)
        else:
            patterns = ("voices/vocadito-*/*.opus", "accompaniment/*.opus", "voices/makam-*/*.opus")
            sources = [self._draw_clip(pattern) for pattern in patterns[: max(2, source_count - 1)]]
            sources += self._play_instruments(source_count - len(sources))
        return [
            sources[index] / sources[index].std() * 10 ** (self.rng.uniform(-3, 3) / 20)
            for index in self.rng.permutation(source_count)
        ]

    def _draw_clip(self, pattern: str) -> Signal:
        paths = sorted(self.data_directory.glob(pattern))
        paths = [path for index, path in enumerate(paths) if (index % 3 == 2) == self.is_test]
        clip = read_clip(paths[self.rng.integers(len(paths))], self.sample_rate)
        start = self.rng.integers(max(1, len(clip) - self.sample_count))
        return np.resize(clip[start:], self.sample_count)

    def _play_instruments(self, instrument_count: int) -> list[Signal]:
        """Return instruments that play one chord progression on one beat, so that their partials coincide."""
        rng = self.rng
        paths = sorted(self.data_directory.glob("instruments/*.opus"))
        beat_length, key = int(rng.uniform(0.3, 0.6) * self.sample_rate), rng.integers(12)
        beat_count = self.sample_count // beat_length + 1
        roots = rng.integers(7, size=beat_count // 4 + 1)
        tracks: list[Signal] = []
        for index in rng.choice(len(paths), instrument_count, replace=False):
            track, lowest_pitch, beat = np.zeros(2 * self.sample_count), rng.integers(40, 68), 0
            while beat < beat_count:
                duration = min(rng.choice([1, 1, 2, 4]), 4 - beat % 4)
                chord = key + _MAJOR_SCALE[(roots[beat // 4] + np.array([0, 2, 4])) % 7]
                for pitch_class in rng.choice(chord, rng.choice([1, 1, 2]), replace=False):
                    pitch = lowest_pitch + (pitch_class - lowest_pitch) % 12 + rng.normal(0, 0.04)
                    note = self._render_note(paths[index], pitch, duration * beat_length)
                    start = beat * beat_length + int(rng.uniform(0, 0.03) * self.sample_rate)
                    track[start : start + len(note)] += note * rng.uniform(0.6, 1)
                beat += duration
            tracks.append(track[: self.sample_count])
        return tracks

    def _render_note(self, path: Path, pitch: float, length: int) -> Signal:
        index, slot_length = np.abs(_NOTE_PITCHES - pitch).argmin(), _NOTE_SECONDS * self.sample_rate
        sample = read_clip(path, self.sample_rate)[index * slot_length :][: min(slot_length, 2 * length)]
        note = soxr.resample(sample, 2 ** ((pitch - _NOTE_PITCHES[index]) / 12), 1, "MQ")[:length]
        return np.asarray(note * np.minimum(1, np.arange(len(note))[::-1] / (0.04 * self.sample_rate)))


def draw_positions(rng: np.random.Generator, count: int, limit: float, min_gap: float) -> Signal:
    """Return `count` ascending values from -`limit` to `limit`, at least `min_gap` apart."""
    offsets = np.sort(rng.uniform(0, 2 * limit - (count - 1) * min_gap, count))
    return offsets + min_gap * np.arange(count) - limit


def make_panned_responses(
    rng: np.random.Generator, source_count: int, sample_rate: int, has_reverb: bool
) -> tuple[list[Signal], Metadata]:
    """Return (taps, 2) responses of `source_count` pan pots. With `has_reverb`, all feed one reverb."""
    pans = draw_positions(rng, source_count, 100, _MIN_PAN_GAP)
    angles = (pans + 100) * np.pi / 400
    responses = [np.array([[np.cos(angle), np.sin(angle)]]) for angle in angles]
    metadata: Metadata = {"pans": pans.tolist(), "delays": [0] * source_count}
    if has_reverb:
        metadata["rt60"] = rt60 = rng.uniform(0.4, 1.8)
        tap_count = int(rt60 * sample_rate)
        tail = rng.standard_normal((tap_count, 2)) * np.logspace(0, -3, tap_count)[:, None]
        tail = np.pad(tail / np.linalg.norm(tail), ((int(rng.uniform(0.005, 0.04) * sample_rate), 0), (0, 0)))
        sends = 10 ** ((rng.uniform(-18, -6) + rng.uniform(-3, 3, source_count)) / 20)
        responses = [
            np.concatenate([direct, send * tail]) for direct, send in zip(responses, sends, strict=True)
        ]
    return responses, metadata


def make_room_responses(
    rng: np.random.Generator, source_count: int, sample_rate: int, set_name: str
) -> tuple[list[Signal], Metadata]:
    """Return (taps, 2) responses from `source_count` positions in a room to the pair `set_name`."""
    rt60 = rng.uniform(0.1, 0.6)
    size = rng.uniform([4, 3.6, 2.4], [4.6, 4, 2.6]) * (0.9 + rt60)
    absorption, max_order = pyroomacoustics.inverse_sabine(rt60, size)
    room = pyroomacoustics.ShoeBox(  # half of the order covers the first 30 dB of the decay
        size, sample_rate, materials=pyroomacoustics.Material(absorption), max_order=max_order // 2 + 4
    )
    spacing, axis_degrees = _CARDIOID_PAIRS.get(set_name, (0.05 * 20 ** rng.uniform(), None))
    centre = np.array([size[0] * rng.uniform(0.46, 0.54), size[1] * rng.uniform(0.25, 0.4), 1.4])
    microphones = centre + np.outer([-0.5, 0.5], [spacing, 0, 0])
    directivities = axis_degrees and [
        Cardioid(DirectionVector(90 + sign * axis_degrees, 90)) for sign in (1, -1)
    ]
    room.add_microphone_array(pyroomacoustics.MicrophoneArray(microphones.T, sample_rate, directivities))
    metadata: Metadata = {"rt60": rt60, "spacing": spacing, "pans": [], "delays": []}
    for azimuth in np.radians(draw_positions(rng, source_count, 70, _MIN_AZIMUTH_GAP)):
        offset = rng.uniform(0.8, 1.6) * np.array([np.sin(azimuth), np.cos(azimuth), rng.uniform(-0.1, 0.1)])
        room.add_source(centre + offset)
        distances = np.linalg.norm(centre + offset - microphones, axis=1)
        gains = 1 / distances
        if axis_degrees:
            gains *= 1 + np.cos(azimuth + np.radians([axis_degrees, -axis_degrees]))
        metadata["pans"].append(np.arctan2(gains[1], gains[0]) * 400 / np.pi - 100)
        metadata["delays"].append(1000 * (distances[1] - distances[0]) / room.c)
    room.compute_rir()
    return [
        np.stack([left[: len(right)], right[: len(left)]], 1) for left, right in zip(*room.rir, strict=True)
    ], metadata


def transcode_mp3(samples: Signal, sample_rate: int) -> Signal:
    """Return `samples` at `sample_rate` after coding as MP3 at 128 kbit/s."""
    buffer = io.BytesIO()
    level = (320 - 128) / (320 - 32)
    soundfile.write(
        buffer, samples, sample_rate, format="MP3", compression_level=level, bitrate_mode="CONSTANT"
    )
    buffer.seek(0)
    return np.asarray(soundfile.read(buffer)[0])


def write_case(
    data_directory: Path, root: Path, set_name: str, index: int, seconds: float, seed: int
) -> None:
    """Write case `index` of `set_name`, `seconds` long, from `data_directory` and `seed`, under `root`."""
    rng = np.random.default_rng([seed, list(CASE_COUNTS).index(set_name), index])
    is_test, content, source_count = index % 3 == 2, CONTENTS[index // 3 % 3], 2 + index // 3 % 4
    sample_rate = 44_100 if set_name == "mp3" else 16_000
    sampler = SourceSampler(data_directory, rng, is_test, sample_rate, int(seconds * sample_rate))
    sources = sampler.draw_sources(content, source_count)
    if set_name in ("panned", "mp3", "reverb"):
        responses, metadata = make_panned_responses(rng, source_count, sample_rate, set_name == "reverb")
    else:
        responses, metadata = make_room_responses(rng, source_count, sample_rate, set_name)
    images = np.array(
        [
            scipy.signal.fftconvolve(source[:, None], response, axes=0)[: len(source)]
            for source, response in zip(sources, responses, strict=True)
        ]
    )
    images *= 0.7 / np.abs(images).sum(axis=0).max()
    mixture = transcode_mp3(images.sum(axis=0), sample_rate) if set_name == "mp3" else images.sum(axis=0)

    directory = root / ("test" if is_test else "tuning") / f"{set_name}-{index:03}"
    directory.mkdir(parents=True, exist_ok=True)
    for name, samples in {"mix": mixture, **{f"source-{n}": x for n, x in enumerate(images, 1)}}.items():
        soundfile.write(directory / f"{name}.wav", samples, sample_rate, "PCM_16")
    metadata |= {"set": set_name, "sources": source_count, "content": content}
    (directory / "case.json").write_text(json.dumps(metadata))


def main() -> None:
    """Write every case."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("output_directory", type=Path, metavar="OUTPUT")
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for set_name, case_count in CASE_COUNTS.items():
        for index in range(case_count):
            write_case(
                arguments.data_directory,
                arguments.output_directory,
                set_name,
                index,
                arguments.seconds,
                arguments.seed,
            )


if __name__ == "__main__":
    main()
