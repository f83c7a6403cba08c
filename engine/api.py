"""`separate`, the Python API."""

import os
from dataclasses import replace
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.source import MAX_CHANNEL_COUNT, ArraySource, Samples, check_layout, check_samples
from unchoir.engine.errors import UsageError
from unchoir.engine.execution.runner import run_in_memory, run_request
from unchoir.engine.jobs.events import ArrayResult, CancellationToken, EventCallback, Result
from unchoir.engine.jobs.methods import DEFAULT_METHOD
from unchoir.engine.jobs.request import Request


@overload
def separate(audio: str | os.PathLike[str], method: str = ..., **options: Any) -> Result: ...
@overload
def separate(audio: NDArray[Any], method: str = ..., *, rate: int, **options: Any) -> ArrayResult: ...
def separate(
    audio: str | os.PathLike[str] | NDArray[Any],
    method: str = DEFAULT_METHOD,
    *,
    rate: int | None = None,
    on_event: EventCallback | None = None,
    cancel: CancellationToken | None = None,
    threads: int | None = None,
    **options: Any,
) -> Result | ArrayResult:
    """Separate `audio` with `method`: a file into files, or an array at `rate` into float32 arrays.

    An array is (frames,), (frames, channels) or (channels, frames), and the stems have its shape. `on_event`
    receives progress and notices, setting `cancel` stops the job, and `threads` limits its threads. `options`
    are the long options of the command line, as in `sources=3`. Raises `UnchoirError`.
    """
    if isinstance(audio, str | os.PathLike):
        return run_request(Request.from_options(method, os.fspath(audio), options), on_event, cancel, threads)
    if rate is None:
        raise UsageError("an array needs its sample rate, as in separate(samples, rate=48000)")
    request = Request.from_options(method, "audio", options)
    samples = _convert_to_float32(np.asarray(audio))
    is_mono_vector = samples.ndim == 1
    channels_first = not is_mono_vector and samples.shape[1] > MAX_CHANNEL_COUNT >= samples.shape[0]
    samples = np.ascontiguousarray(
        samples[:, None] if is_mono_vector else samples.T if channels_first else samples
    )
    source = ArraySource(samples, int(rate))
    check_layout(source)
    check_samples(source, samples, 0)
    result = run_in_memory(source, request, on_event, cancel, threads)

    def restore_shapes(arrays: dict[str, Samples]) -> dict[str, Samples]:
        if is_mono_vector:  # a panned mix is stereo
            return {name: array[:, 0] if array.shape[1] == 1 else array for name, array in arrays.items()}
        return {name: array.T if channels_first else array for name, array in arrays.items()}

    return replace(result, stems=restore_shapes(result.stems), mixes=restore_shapes(result.mixes))


def _convert_to_float32(audio: NDArray[Any]) -> Samples:
    if audio.ndim not in (1, 2):
        raise UsageError(f"an array of audio has one axis or two, not {audio.ndim}")
    if audio.dtype in (np.int16, np.int32):
        return audio.astype(np.float32) / np.float32(-np.iinfo(audio.dtype).min)
    if audio.dtype.kind != "f":
        raise UsageError(f"an array of audio must contain floats, int16 or int32, not {audio.dtype}")
    return audio.astype(np.float32, copy=False)
