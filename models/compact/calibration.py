"""Example inputs of the compact network's graphs, on which the ranges of 8-bit values are measured."""

import torch
from torch import Tensor

from unchoir.engine.audio.resample import resample
from unchoir.engine.audio.stft import Stft
from unchoir.engine.evaluation.examples import make_band_example
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE
from unchoir.engine.guides.conditioning import FrameConditioning
from unchoir.engine.guides.phoneme_inventory import INVENTORY
from unchoir.models.compact import grid
from unchoir.models.compact.network import Compact

_WINDOW_COUNT = 3


@torch.no_grad()
def make_example_inputs(network: Compact) -> tuple[list[tuple[Tensor, ...]], list[tuple[Tensor, ...]]]:
    """Return lists of arguments for `track_voices` and `compute_mask` of `network`, from a synthesized song.

    The first window has a guide, and the last has the last target, which is all voices if there are several.
    """
    audio = resample(make_band_example().mixture.mean(1, keepdims=True), SAMPLE_RATE, grid.SAMPLE_RATE)
    spectra = torch.tensor(Stft(grid.WINDOW_LENGTH, grid.HOP_LENGTH).compute_spectra(audio))
    tracker_inputs: list[tuple[Tensor, ...]] = []
    masker_inputs: list[tuple[Tensor, ...]] = []
    for index, spectrum in enumerate(torch.view_as_real(spectra).chunk(_WINDOW_COUNT, 1)):
        guide = FrameConditioning.make_unknown(spectrum.shape[1])
        phonemes, notes = torch.tensor(guide.phonemes)[None], torch.tensor(guide.notes)[None]
        if index == 0:
            phonemes = torch.arange(spectrum.shape[1])[None] // 3 % len(INVENTORY)
            notes = network.track_voices(spectrum, phonemes, notes).pitch[..., 0].round()
        tracking, is_last = network.track_voices(spectrum, phonemes, notes), index == _WINDOW_COUNT - 1
        voices = tracking.tracks.tokens.half(), tracking.pitch, tracking.presence
        weights, flag = tracking.weights[..., -1 if is_last else 0], torch.full((1, 1, 1), float(is_last))
        tracker_inputs.append((spectrum, phonemes, notes))
        masker_inputs.append((spectrum * tracking.gain, phonemes, *voices, weights, flag, flag))
    return tracker_inputs, masker_inputs
