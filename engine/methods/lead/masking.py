"""Applies a model's masks to make stems: one voice and the remainder, or several voice parts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.audio.stft import Spectra
from unchoir.engine.guides.conditioning import NOTE_REST, FrameConditioning
from unchoir.engine.guides.phoneme_inventory import REST, UNKNOWN
from unchoir.engine.guides.targets import ALL_VOICES, VOICE_PARTS
from unchoir.engine.inference.bandsplit import BandSplitRunner
from unchoir.engine.inference.onnx_session import Model
from unchoir.engine.methods.lead.cache import WindowCache
from unchoir.engine.methods.lead.corrections import CorrectedVoice, select_visible_voices
from unchoir.engine.methods.lead.graph import GraphInput
from unchoir.engine.methods.lead.network import LeadNetwork
from unchoir.engine.methods.lead.pitch_track import LeadTrack
from unchoir.engine.methods.lead.tracking import Floats, WindowPredictions
from unchoir.engine.methods.lead.voice_parts import apply_score
from unchoir.engine.methods.lead.windows import Window, join_audio

_LYRIC_TOLERANCE_SECONDS, _NOTE_TOLERANCE_SECONDS = 0.07, 0.2
"""How far a voice may extend into a marked rest. Consonants begin well before their notes."""
_DECAY_FRAME_COUNT = 20
"""The time constant of a part's claim on frames in which every part rests."""


def compute_rest_mask(guide: FrameConditioning, frame_rate: float) -> NDArray[np.bool_]:
    """Return a mask of the frames, at `frame_rate`, in which `guide` implies that the lead is silent."""

    def erode_rests(rests: NDArray[np.bool_], tolerance_seconds: float) -> NDArray[np.bool_]:
        radius = round(tolerance_seconds * frame_rate)
        return ~np.convolve(~rests, np.ones(2 * radius + 1, bool))[radius:-radius]

    lyric_rests = erode_rests(guide.phonemes == REST, _LYRIC_TOLERANCE_SECONDS)
    is_between_notes = (guide.notes == NOTE_REST) & np.isin(guide.phonemes, (UNKNOWN, REST))
    return lyric_rests | erode_rests(is_between_notes, _NOTE_TOLERANCE_SECONDS)


@dataclass(frozen=True)
class VoiceSelector:
    """What selects one stem. The notes of `guide` take precedence over `target`."""

    guide: FrameConditioning
    target: str | None = None


def _get_score(voices: Sequence[VoiceSelector]) -> dict[str, FrameConditioning]:
    """Return the guide of each part if `voices` are two or more different VOICE_PARTS, else nothing.

    A divided part needs a guided pass of the tracker, which finds only one voice for each part.
    """
    guides = {voice.target: voice.guide for voice in voices if voice.target in VOICE_PARTS}
    return guides if len(guides) == len(voices) > 1 else {}


class _MaskedWindow(NamedTuple):
    """The uncorrected results of one window."""

    predictions: list[WindowPredictions]
    stems: Spectra
    voices_mask: Spectra | None
    """The mask of all singers together, if there is an instrumental stem."""


class VoiceMasker:
    """Makes the lead and the backing, or several parts, then any instrumental. It omits the last stem."""

    def __init__(
        self,
        network: LeadNetwork,
        voices: Sequence[VoiceSelector],
        tracks: Sequence[LeadTrack],
        corrections: Sequence[CorrectedVoice] = (),
        has_instrumental: bool = False,
        cache: WindowCache | None = None,
    ) -> None:
        """`tracks` receive the predictions for `voices`. `corrections` apply to the first one.

        `cache` holds a lead's uncorrected stems, so that a preview of a correction computes only its range.
        """
        self._cache = cache if len(voices) == 1 else None
        self._network, self._tracks, self._corrections = network, tracks, corrections
        self._has_instrumental = has_instrumental
        self._voices = [*voices, VoiceSelector(voices[-1].guide, ALL_VOICES)] if has_instrumental else voices
        self._score = _get_score(voices)
        self._activity = np.ones((network.grid.frame_count, len(self._voices)), bool)
        for index, voice in enumerate(voices):
            self._activity[:, index] = ~compute_rest_mask(voice.guide, network.grid.frame_rate)

    def separate_excerpt(self, excerpt: range) -> Iterator[list[Samples]]:
        """Yield the stems of the samples in `excerpt`, in blocks."""
        grid = self._network.grid

        def render_window(window: Window) -> tuple[range, Samples]:
            return grid.synthesize_audio(window.span, self._separate_window(window))

        for block in join_audio(self._network.map_windows(render_window, grid.find_spans(excerpt)), excerpt):
            yield np.hsplit(block, block.shape[1] // grid.source.channel_count)

    def _compute_masks(self, window: Window) -> list[tuple[WindowPredictions, Spectra]]:
        network, activity = self._network, self._activity[window.span]
        if self._score:
            notes_by_part = {part: window.slice_guide(guide).notes for part, guide in self._score.items()}
            no_guide = FrameConditioning.make_unknown(1)
            tracking = apply_score(network.track_voices(window, no_guide), notes_by_part)
            targets = [voice.target for voice in self._voices]
            graph_input = GraphInput.from_guide(window, no_guide)
            return network.graph.compute_masks(graph_input, targets, activity, tracking)
        results: list[tuple[WindowPredictions, Spectra]] = []
        # Voices with the same guide share one pass of the tracker.
        for _, group in groupby(self._voices, key=lambda voice: id(voice.guide)):
            voices = list(group)
            targets, columns = [voice.target for voice in voices], activity[:, len(results) :]
            results += network.compute_masks(window, voices[0].guide, targets, columns[:, : len(voices)])
        return results

    def _mask_window(self, window: Window, mixture: Spectra) -> _MaskedWindow:
        results = self._compute_masks(window)
        masks = [mask for _, mask in results]
        voices_mask = masks.pop() if self._has_instrumental else None
        stems = _build_stems(mixture, masks, voices_mask)
        return _MaskedWindow([predictions for predictions, _ in results], stems, voices_mask)

    def _get_masked_window(self, window: Window, mixture: Spectra) -> _MaskedWindow:
        if not self._cache:
            return self._mask_window(window, mixture)
        guide, targets = window.slice_guide(self._voices[0].guide), [voice.target for voice in self._voices]
        key = window.span.start, guide.phonemes.tobytes(), guide.notes.tobytes(), *targets
        cached = self._cache.get_or_compute(key, partial(self._mask_window, window, mixture))
        return cached._replace(stems=cached.stems.copy())

    def _compute_corrected_masks(self, window: Window) -> Iterator[tuple[slice, Spectra]]:
        """Yield the output frames of `window` that each correction replaces, and its mask in them."""
        if not (visible_voices := select_visible_voices(self._corrections, window.span)):
            return
        network, guide = self._network, self._voices[0].guide
        tracking = network.track_voices(window, guide, with_notes=False)
        graph_input = GraphInput.from_guide(window, guide)
        phonemes = np.where(graph_input.phonemes == REST, UNKNOWN, graph_input.phonemes)  # of another singer
        for voice, frames in visible_voices:
            start, stop = frames.start - window.span.start, frames.stop - window.span.start
            mask = np.zeros((len(frames), window.spectra.shape[2]), np.complex64)
            if voice.pitch.any():
                output_frames = slice(window.output_frames.start + start, window.output_frames.start + stop)
                mask = network.graph.compute_mask(
                    replace(graph_input, phonemes=phonemes, output_frames=output_frames),
                    tracking,
                    voice.compute_weights(tracking, window.input_frames),
                )
            yield slice(start, stop), mask

    def _separate_window(self, window: Window) -> Spectra:
        """Return the stems of `window`, concatenated along the channel axis."""
        mixture = np.ascontiguousarray(window.spectra[:, window.output_frames])
        predictions, stems, voices_mask = self._get_masked_window(window, mixture)
        for track, voice_predictions in zip(self._tracks, predictions, strict=False):
            track.add_predictions(window.span, voice_predictions)
        for frames, mask in self._compute_corrected_masks(window):
            # The stereo filters pool over their frames, so a correction is filtered apart from the rest.
            corrected_voices_mask = None if voices_mask is None else voices_mask[frames]
            stems[:, frames] = _build_stems(mixture[:, frames], [mask], corrected_voices_mask)
        return stems


def _build_stems(mixture: Spectra, masks: Sequence[Spectra], voices_mask: Spectra | None) -> Spectra:
    """Return all but the last stem of `mixture` for `masks`. `voices_mask` adds an instrumental stem."""
    stems = [_apply_mask(mixture, mask) for mask in masks]
    if len(stems) == 1 and voices_mask is None:
        return stems[0]
    residual = mixture - sum(stems)
    if voices_mask is not None:
        claimed_mask = np.sum(masks, 0)
        fraction = _compute_voice_fraction(voices_mask, claimed_mask)
        residual = _remove_instruments(residual, fraction)
        if len(stems) > 1:  # a doubling instrument is cancelled by phase, which a real fraction cannot do
            residual += mixture * (voices_mask - claimed_mask - fraction * (1 - claimed_mask))
    if len(stems) == 1:
        return np.concatenate([stems[0], residual])
    parts = [stem + weight * residual for stem, weight in zip(stems, _weigh_parts(masks), strict=True)]
    return np.concatenate(parts if voices_mask is not None else parts[:-1])


def _compute_voice_fraction(voices_mask: Spectra, claimed_mask: Spectra) -> Floats:
    """Return the voices' fraction of what `claimed_mask` leaves of the mixture that `voices_mask` is for."""
    unclaimed = 1 - claimed_mask
    projection = ((voices_mask - claimed_mask) * unclaimed.conj()).real
    return np.asarray((projection / (np.abs(unclaimed) ** 2 + np.float32(1e-3))).clip(0, 1))


def _remove_instruments(residual: Spectra, fraction: Floats) -> Spectra:
    """Return the voices in `residual`, which have `fraction` of it."""
    if len(residual) != 2:
        return np.asarray(residual * fraction)
    from unchoir.engine.methods.lead.stereo_filter import (
        estimate_group_image,
    )  # only stereo needs its kernels

    return estimate_group_image(residual, fraction)


def _weigh_parts(masks: Sequence[Spectra]) -> Floats:
    """Return each part's fraction of the residual, by its squared mask. It is 0 if only other parts sing."""
    weights = np.abs(masks) ** 2
    levels = weights.mean(2, keepdims=True)
    frames = np.arange(weights.shape[1], dtype=np.float32)
    nearby_levels = np.exp(-np.abs(frames[:, None] - frames) / _DECAY_FRAME_COUNT) @ levels
    weights += np.where(levels.any(0), 1e-3 * levels, nearby_levels + 1e-20)
    return np.asarray(weights / weights.sum(0))


def separate_with_band_split(
    model: Model,
    guide: FrameConditioning,
    frame_rate: float,
    source: Source,
    excerpt: range,
    raise_if_cancelled: Callable[[], None],
) -> Iterator[list[Samples]]:
    """Yield the lead in `excerpt` of `source`, from `model`, muted in the rests of `guide`."""
    blocks, sample_rate = source.read_blocks(span=excerpt), source.sample_rate

    def get_labels(times: NDArray[np.float64]) -> NDArray[np.int64]:
        frames = np.round((times + excerpt.start / sample_rate) * frame_rate).astype(int)
        return guide.phonemes.take(frames, mode="clip")

    runner, position = BandSplitRunner(model, get_labels, raise_if_cancelled), excerpt.start
    frame_positions = np.arange(len(guide.notes)) * (sample_rate / frame_rate)
    activity = 1.0 - compute_rest_mask(guide, frame_rate)
    for lead, *_ in runner.separate_blocks(blocks, sample_rate, len(excerpt)):
        gate = np.interp(position + np.arange(len(lead)), frame_positions, activity)
        yield [lead * gate.astype(np.float32)[:, None]]
        position += len(lead)


def _apply_mask(mixture: Spectra, mask: Spectra) -> Spectra:
    if len(mixture) != 2:
        return mixture * mask
    from unchoir.engine.methods.lead.stereo_filter import estimate_lead_image  # only stereo needs its kernels

    return np.asarray(estimate_lead_image(mixture, mask) * mask.any(1, keepdims=True))  # rests stay silent
