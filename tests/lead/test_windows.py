"""Windows reconstruct their input, and an excerpt equals that part of the whole."""

import numpy as np
import pytest

from unchoir.engine.audio.resample import resample
from unchoir.engine.audio.source import ArraySource
from unchoir.engine.inference.metadata import read_metadata
from unchoir.engine.inference.registry import find_model
from unchoir.engine.methods.lead.windows import Window, WindowGrid, join_audio


def reconstruct_audio(grid, excerpt):
    windows = [Window(grid, span) for span in grid.find_spans(excerpt)]
    chunks = (
        grid.synthesize_audio(window.span, window.spectra[:, window.output_frames]) for window in windows
    )
    return np.concatenate(list(join_audio(chunks, excerpt)))


@pytest.mark.parametrize("sample_rate", [1000, 16_000, 44_100, 44_101, 48_000, 96_000])
def test_window_grid_with_random_excerpts_reconstructs_input(sample_rate):
    rng, metadata = np.random.default_rng(sample_rate), read_metadata(find_model("lead"))
    for frame_count in (1, *rng.integers(sample_rate, 2 * sample_rate, 2).tolist()):
        samples = rng.normal(0, 0.1, (frame_count, 1)).astype(np.float32)
        grid = WindowGrid(ArraySource(samples, sample_rate), metadata, 20)
        whole = reconstruct_audio(grid, range(frame_count))
        expected = resample(resample(samples, sample_rate, 48_000), 48_000, sample_rate, frame_count)
        assert whole.shape == samples.shape
        # The reference lacks the resampler's pre-ringing at its start.
        np.testing.assert_allclose(whole[300:], expected[300:], atol=1e-5)
        start, stop = sorted(rng.choice(frame_count + 1, 2, replace=False).tolist())
        np.testing.assert_array_equal(reconstruct_audio(grid, range(start, stop)), whole[start:stop])
