"""Model-labels the phonemes of solo singing: `python -m unchoir.models.data.labelling VOICES OUTPUT CACHE`.

VOICES is a training directory whose index.csv has the columns voice, kind, language and minutes. Each song of
a voice without phoneme labels gets OUTPUT/<voice>/<clip>.phones.txt, unless too little of it can be trusted.
OUTPUT may be VOICES. CACHE is a directory for the models' outputs.

The words come from `<clip>.words.txt` or, in a voice that has no such files, from Whisper. They are
force-aligned with two acoustic models: the lead model, and a linear probe on wav2vec2 features that is fitted
to the clips that have phoneme labels. Singing on which the two disagree is labelled `?`.

Needs the `train` extra, and the packages `transformers` and `faster-whisper`.
"""

import argparse
import csv
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress, count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation, binary_opening

from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.resample import resample
from unchoir.engine.guides.conditioning import FrameConditioning
from unchoir.engine.guides.g2p.languages import ENGLISH
from unchoir.engine.guides.g2p.phonemes import Phonemes
from unchoir.engine.guides.g2p.words import WORD_PATTERN, WordConverter
from unchoir.engine.guides.phoneme_inventory import INDEX, INVENTORY, REST, SINGING, UNKNOWN
from unchoir.engine.guides.reader import read_parts
from unchoir.engine.guides.spans import find_constant_runs, frames_to_span
from unchoir.engine.jobs.inputs import find_audio_files
from unchoir.engine.methods.lead.analyzer import create_analyzer
from unchoir.models.data.pitch import TICK_SECONDS, Floats
from unchoir.models.data.voice import Ints, analyze_clip

SAMPLE_RATE, FRAME_RATE = 16_000, 50
_WAV2VEC2_MODEL, _WAV2VEC2_LAYERS, _WAV2VEC2_WINDOW = "facebook/wav2vec2-base-960h", (2, 6), 400
_WHISPER_MODEL = "openai/whisper-small"
_PROBE_SECONDS_PER_VOICE, _FOLD_COUNT = 40, 3
_ANNOTATED_MARGIN_SECONDS, _TRANSCRIBED_MARGIN_SECONDS = 0.15, 1.0
_MIN_WORD_PROBABILITY, _MIN_TRUSTED_FRACTION = 0.3, 0.4
_STATES_PER_PHONEME = 2
_SHORT_PHONEME_COST, _UNKNOWN_COST, _OUTSIDE_WORD_COST, _MAX_COST = 0.5, 4.5, 4.0, 6.0
"""Per frame, in nats relative to the most probable phoneme."""
_MAX_TRUSTED_COST = 3.0
_SUBSTITUTES = {"ae": "a e", "ax": "a e o u", "er": "e o u", "ih": "e i u", "l": "r n", "ng": "n", "v": "b"}
"""For phonemes that both models have learnt mostly from speech, those that they predict in singing."""
_SUBSTITUTION_COST = 1.0
_TOLERANCE_FRAMES, _MIN_REST_FRAMES = 3, 5
_SILENCE_LEVEL, _BREATH_LEVEL = 0.02, 0.2


class TimedWord(NamedTuple):
    start: float
    end: float
    phonemes: Phonemes
    is_trusted: bool = True


@dataclass
class Clip:
    """The audio file `path` in `language`. Its arrays have a row per frame at FRAME_RATE."""

    path: Path
    language: str
    cache_directory: Path

    @cached_property
    def audio(self) -> Floats:
        with open_audio(self.path) as source:
            return resample(source.read(0, source.frame_count).mean(1), source.sample_rate, SAMPLE_RATE)

    @cached_property
    def times(self) -> NDArray[np.float64]:
        return np.arange(len(self.audio) * FRAME_RATE // SAMPLE_RATE + 1) / FRAME_RATE

    @cached_property
    def analysis(self) -> tuple[Floats, Floats, Ints]:
        """The level relative to its 95th percentile, the MIDI pitch, and the existing phoneme labels."""
        path = self.path.with_suffix(".phones.txt")
        voice = analyze_clip(self.audio, SAMPLE_RATE, read_parts(path)[0].lyrics if path.exists() else ())
        ticks = np.round(self.times / TICK_SECONDS).astype(np.int64).clip(max=len(voice.level) - 1)
        return voice.level[ticks] / np.percentile(voice.level, 95), voice.pitch[ticks], voice.phonemes[ticks]

    def get_cache_path(self, suffix: str) -> Path:
        """Return the path of this clip's cache file with `suffix`, and create its directory."""
        directory = self.cache_directory / self.path.parent.name
        directory.mkdir(parents=True, exist_ok=True)
        return directory / f"{self.path.stem}{suffix}"

    def load_array(self, suffix: str, compute: Callable[[Clip], NDArray[Any]]) -> Floats:
        """Return `compute(self)`, which is cached in the file with `suffix`."""
        if not (path := self.get_cache_path(suffix)).exists():
            np.save(path, compute(self).astype(np.float16))
        return np.asarray(np.load(path), np.float32)

    def load_features(self) -> torch.Tensor:
        """Return wav2vec2's hidden states."""
        return torch.from_numpy(self.load_array(".npy", _compute_features))


@cache
def _load_wav2vec2() -> Any:
    from transformers import Wav2Vec2Model

    return Wav2Vec2Model.from_pretrained(_WAV2VEC2_MODEL, num_hidden_layers=max(_WAV2VEC2_LAYERS))


@cache
def _load_whisper(directory: Path) -> Any:
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    if not directory.exists():
        converter = TransformersConverter(_WHISPER_MODEL, copy_files=["tokenizer.json"])
        converter.convert(str(directory), quantization="int8")
    return WhisperModel(str(directory), compute_type="int8")


@torch.no_grad()
def _compute_features(clip: Clip) -> Floats:
    audio = np.pad((clip.audio - clip.audio.mean()) / clip.audio.std(), _WAV2VEC2_WINDOW // 2)
    states = _load_wav2vec2()(torch.from_numpy(audio)[None], output_hidden_states=True).hidden_states
    return torch.cat([states[layer][0] for layer in _WAV2VEC2_LAYERS], 1).numpy()


def _compute_lead_posteriors(clip: Clip) -> Floats:
    with open_audio(clip.path) as source:
        analyzer = create_analyzer(source, None, 1)
        posteriors = analyzer.predict_posteriors(FrameConditioning.make_unknown(analyzer.frame_count))
    times = np.arange(analyzer.frame_count) / analyzer.frame_rate
    columns = [np.interp(clip.times, times, column) for column in posteriors.lead_phonemes.T]
    return np.stack(columns, 1, dtype=np.float32)


def _transcribe_clip(clip: Clip) -> dict[str, Any]:
    if not (path := clip.get_cache_path(".json")).exists():
        segments, information = _load_whisper(clip.cache_directory / "whisper").transcribe(
            clip.audio,
            language=None if clip.language in ("und", "mul") else clip.language,
            beam_size=1,
            temperature=0,
            condition_on_previous_text=False,
            word_timestamps=True,
            max_new_tokens=160,
        )
        words = [
            [word.start, word.end, word.word, word.probability] for part in segments for word in part.words
        ]
        path.write_text(json.dumps({"language": information.language, "words": words}))
    return dict(json.loads(path.read_text()))


def read_words(clip: Clip) -> list[TimedWord]:
    """Return the annotated or transcribed words of `clip`, with a margin for the error of their times."""
    rows: list[Any]
    if (path := clip.path.with_suffix(".words.txt")).exists():
        rows = [(lyric.start, lyric.end, lyric.text, 1) for lyric in read_parts(path)[0].lyrics]
        language, margin = clip.language, _ANNOTATED_MARGIN_SECONDS
    else:
        transcript = _transcribe_clip(clip)
        rows, language, margin = transcript["words"], transcript["language"], _TRANSCRIBED_MARGIN_SECONDS
    converter = WordConverter(lyrics := " ".join(row[2] for row in rows), None)
    if converter.language is not ENGLISH:  # index.csv may give another language for an English song
        converter = WordConverter(lyrics, language)
    return [
        TimedWord(start - margin, end + margin, word.phonemes, probability >= _MIN_WORD_PROBABILITY)
        for start, end, text, probability in rows
        for match in re.finditer(WORD_PATTERN, text)
        for word in converter.convert_word(match)
        if word.phonemes and word.phonemes[0].id != SINGING
    ]


def fit_probe(examples: Sequence[tuple[Clip, Ints]]) -> torch.nn.Module:
    """Return a linear classifier of wav2vec2 features, fitted to the clips and labels in `examples`."""
    features = torch.cat([clip.load_features() for clip, _ in examples])
    targets = torch.from_numpy(np.concatenate([labels for _, labels in examples]))
    is_known = (targets != UNKNOWN) & (targets != SINGING)
    features, targets = features[is_known], targets[is_known]
    # With this offset in the loss only, the logits contain half of the log prior.
    offset = 0.5 * (torch.bincount(targets, minlength=len(INVENTORY)) + 100.0).log()
    torch.manual_seed(0)
    probe = torch.nn.Linear(features.shape[1], len(INVENTORY))
    optimizer = torch.optim.AdamW(probe.parameters(), 3e-3, weight_decay=1.0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, step_count := 600)
    for batch in torch.randint(len(targets), (step_count, 256)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(probe(features[batch]) + offset, targets[batch]).backward()
        optimizer.step()
        schedule.step()
    return probe.requires_grad_(False)


def _compute_costs(log_posteriors: Floats) -> Floats:
    costs: Floats = (log_posteriors.max(1, keepdims=True) - log_posteriors).clip(max=_MAX_COST)
    for name, substitutes in _SUBSTITUTES.items():
        substitute_cost = costs[:, [INDEX[substitute] for substitute in substitutes.split()]].min(1)
        costs[:, INDEX[name]] = np.minimum(costs[:, INDEX[name]], substitute_cost + _SUBSTITUTION_COST)
    return costs


def align_words(costs: Floats, words: Sequence[TimedWord]) -> Ints:
    """Return each frame's index among the phonemes of `words`, or -1 in a gap, on the minimum-cost path.

    `costs` has shape (frames, inventory). A gap is silence or unknown singing between two words.
    """
    times = np.arange(len(costs)) / FRAME_RATE
    gap = (-1, costs[:, REST].clip(max=_UNKNOWN_COST))
    states = [gap]
    phoneme_indices = count()
    for word in words:
        outside_cost = _OUTSIDE_WORD_COST * ((times < word.start) | (times > word.end))
        for phoneme in word.phonemes:
            column = costs[:, phoneme.id] + outside_cost + _SHORT_PHONEME_COST * (not phoneme.is_nucleus)
            states += [(next(phoneme_indices), column)] * _STATES_PER_PHONEME
        states.append(gap)
    indices, state_costs = (
        np.array([state[0] for state in states]),
        np.stack([state[1] for state in states], 1),
    )
    skip_costs = np.where(indices[1:-1] < 0, 0, np.inf)
    totals = np.where(np.arange(len(states)) < 2, 0, np.inf)
    candidates, steps = np.full((3, len(states)), np.inf), np.zeros(state_costs.shape, np.int8)
    for frame, frame_costs in enumerate(state_costs):
        candidates[0], candidates[1, 1:], candidates[2, 2:] = totals, totals[:-1], totals[:-2] + skip_costs
        steps[frame], totals = candidates.argmin(0), candidates.min(0) + frame_costs
    state, path = len(states) - 2 + int(totals[-2:].argmin()), np.zeros(len(costs), np.int64)
    for frame in reversed(range(len(costs))):
        path[frame], state = indices[state], state - int(steps[frame, state])
    return path


def label_clip(clip: Clip, words: Sequence[TimedWord], probe: torch.nn.Module) -> Ints:
    """Return an inventory index for each frame of `clip`, which sings `words`, using `probe`."""
    lead_posteriors = clip.load_array(".lead.npy", _compute_lead_posteriors)
    log_posteriors = (probe(clip.load_features()).numpy(), np.log(lead_posteriors + 1e-3))
    costs = _compute_costs(np.mean(log_posteriors, 0))
    level, pitch, _ = clip.analysis
    is_rest = (level < _SILENCE_LEVEL) | ((level < _BREATH_LEVEL) & (pitch == 0) & (costs[:, REST] < 1))
    is_rest = binary_opening(is_rest, np.ones(_MIN_REST_FRAMES))
    labels = np.where(is_rest, REST, UNKNOWN)
    if not words:
        return labels
    path = align_words(costs, words)
    model_paths = [align_words(_compute_costs(values), words) for values in log_posteriors]
    first_index = 0
    for word in words:
        trusted = []
        for index, phoneme in enumerate(word.phonemes, first_index):
            frames = np.flatnonzero(path == index)
            labels[frames] = UNKNOWN
            if phoneme.is_nucleus:  # a singer may breathe inside a melisma
                labels[frames[is_rest[frames]]] = REST
                frames = frames[~is_rest[frames]]
            if (
                len(frames)
                and costs[frames, phoneme.id].mean() <= _MAX_TRUSTED_COST
                and (not phoneme.is_nucleus or np.mean(pitch[frames] > 0) >= 0.5)
                and all(_is_confirmed(frames, other_path == index) for other_path in model_paths)
            ):
                trusted.append((frames, phoneme.id))
        first_index += len(word.phonemes)
        if word.is_trusted and 2 * len(trusted) >= len(word.phonemes):
            for frames, phoneme_id in trusted:
                labels[frames] = phoneme_id
    return labels


def _is_confirmed(frames: Ints, mask: NDArray[np.bool_]) -> bool:
    """Return whether most of `frames` are within _TOLERANCE_FRAMES of a frame that is set in `mask`."""
    return bool(binary_dilation(mask, iterations=_TOLERANCE_FRAMES)[frames].mean() > 0.6)


def write_labels(labels: Ints, path: Path) -> None:
    """Write the per-frame inventory indices `labels` to `path` as Audacity labels."""
    runs = [
        (frames_to_span(start, stop, FRAME_RATE), index) for index, start, stop in find_constant_runs(labels)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{start:.4f}\t{end:.4f}\t{INVENTORY[index]}\n" for (start, end), index in runs))


def find_clips(voices_directory: Path, cache_directory: Path) -> tuple[list[Clip], list[Clip]]:
    """Return a sample of the labelled clips in `voices_directory`, and the songs to label."""
    labelled_clips, songs = [], []
    for row in csv.DictReader((voices_directory / "index.csv").read_text(encoding="utf-8").splitlines()):
        paths = find_audio_files(voices_directory / row["voice"])
        clips = [Clip(path, row["language"], cache_directory) for path in paths]
        labelled = [clip for clip in clips if clip.path.with_suffix(".phones.txt").exists()]
        worded = [clip for clip in clips if clip.path.with_suffix(".words.txt").exists()]
        if row["language"] == "zxx":  # no words
            continue
        if labelled:
            clip_count = int(np.ceil(_PROBE_SECONDS_PER_VOICE / (float(row["minutes"]) * 60 / len(clips))))
            labelled_clips += labelled[:: max(1, len(labelled) // clip_count)][:clip_count]
        elif row["kind"] == "song":
            songs += worded or clips
    return labelled_clips, songs


def label_songs(labelled_clips: Sequence[Clip], songs: Sequence[Clip]) -> list[Ints]:
    """Return the labels of `songs`, with probes that are fitted to `labelled_clips`.

    A second pass adapts the probe to the new languages, with the first pass's labels of the other voices.
    """
    examples = [(clip, clip.analysis[2]) for clip in labelled_clips]
    words, probe = [read_words(song) for song in songs], fit_probe(examples)
    first_pass = [(song, label_clip(song, words[index], probe)) for index, song in enumerate(songs)]
    voices = sorted({song.path.parent for song in songs})
    folds = [voices.index(song.path.parent) % _FOLD_COUNT for song in songs]
    probes = [
        fit_probe([*examples, *compress(first_pass, np.not_equal(folds, fold))])
        for fold in range(_FOLD_COUNT)
    ]
    return [label_clip(song, words[index], probes[folds[index]]) for index, song in enumerate(songs)]


def main() -> None:
    """Label the directory that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("voices", "output", "cache"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    arguments = parser.parse_args()
    labelled_clips, songs = find_clips(arguments.voices, arguments.cache)
    if not labelled_clips:
        parser.error(f"{arguments.voices}: expected at least one clip with a .phones.txt file, found none")
    for song, labels in zip(songs, label_songs(labelled_clips, songs), strict=True):
        trusted_fraction = np.sum(labels > SINGING) / max(1, np.sum(labels != REST))
        relative_path = Path(song.path.parent.name, song.path.name)
        print(f"{relative_path}: {trusted_fraction:.0%} of the singing is trusted")
        if trusted_fraction >= _MIN_TRUSTED_FRACTION:
            write_labels(labels, arguments.output / relative_path.with_suffix(".phones.txt"))


if __name__ == "__main__":
    main()
