"""The interface of the modes, and the driver that runs one over a stream, several chunks at a time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Protocol

import numpy as np

from unchoir.engine.audio.source import Samples
from unchoir.engine.methods.dasss.stft_config import StftConfig
from unchoir.engine.methods.spatial.jit import Complexes


class Demixer(Protocol):
    context_frame_count: int
    """How many frames on each side a frame's result depends on."""

    def separate_spectra(self, spectra: Complexes) -> Iterator[Complexes]:
        """Yield each stem of the contiguous stereo `spectra` as (channels, frames, bins). Thread-safe."""


class IdentityDemixer:
    context_frame_count = 0

    def separate_spectra(self, spectra: Complexes) -> Iterator[Complexes]:
        """Yield `spectra`, since a single source equals the mixture."""
        yield spectra


class ProjectionDemixer:
    def __init__(self, stereo_demixer: Demixer, gains: Complexes) -> None:
        self._stereo_demixer, self._beamformers = stereo_demixer, gains.conj()[:, :, None]
        self.context_frame_count = stereo_demixer.context_frame_count

    def separate_spectra(self, spectra: Complexes) -> Iterator[Complexes]:
        """Yield the stereo demixer's stems of `spectra` in mono, each projected onto its direction."""
        images = self._stereo_demixer.separate_spectra(spectra)
        for image, weights in zip(images, self._beamformers, strict=True):
            yield np.sum(image * weights, axis=0, keepdims=True)


def demix_blocks(
    blocks: Iterable[Samples], demixer: Demixer, config: StftConfig, stem_count: int, thread_count: int
) -> Iterator[list[Samples]]:
    """Yield the first `stem_count` stems that `demixer` makes of `blocks`, whatever their boundaries."""
    stft, context = config.stft, demixer.context_frame_count
    ramp = stft.fft_size - stft.hop_length
    margin = ramp + context * stft.hop_length

    def demix_chunk(chunk_and_length: tuple[Samples, int]) -> list[Samples]:
        chunk, length = chunk_and_length
        spectra = stft.transform_frames(chunk)
        return [
            stft.overlap_add(stem[:, context : spectra.shape[1] - context])[ramp : ramp + length]
            for stem in islice(demixer.separate_spectra(spectra), stem_count)
        ]

    chunks = _iterate_padded_chunks(
        blocks, config.batch_frame_count * stft.hop_length, margin, stft.hop_length
    )
    with ThreadPoolExecutor(thread_count, "dasss") as pool:
        yield from pool.map(demix_chunk, chunks, buffersize=thread_count)


def _iterate_padded_chunks(
    blocks: Iterable[Samples], step: int, margin: int, hop_length: int
) -> Iterator[tuple[Samples, int]]:
    """Yield each `step` samples of `blocks` with `margin` on both sides, and the unpadded length."""
    buffer = np.zeros((margin, 2), np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) >= step + 2 * margin:
            yield buffer[: step + 2 * margin], step
            buffer = buffer[step:]
    if length := len(buffer) - margin:
        yield np.pad(buffer, ((0, -length % hop_length + margin), (0, 0))), length
