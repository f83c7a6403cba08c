import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unchoir.engine.inference.chunking import process_overlapping_chunks


def process_in_blocks(audio, process_chunk, size, step, block_length=1000):
    blocks = (audio[start : start + block_length] for start in range(0, len(audio), block_length))
    return np.concatenate([audio[:0], *process_overlapping_chunks(blocks, process_chunk, size, step)])


@given(st.integers(0, 300), st.integers(1, 40), st.integers(1, 40), st.integers(1, 100))
def test_overlapping_chunks_with_identity_function_return_input(length, size, step, block_length):
    audio = np.random.default_rng(0).standard_normal((length, 2)).astype(np.float32)

    def check_chunk(chunk, start):
        assert np.array_equal(chunk, audio[start : start + size])
        return chunk

    np.testing.assert_allclose(
        process_in_blocks(audio, check_chunk, size, min(step, size), block_length), audio, atol=1e-5
    )


@pytest.mark.parametrize("overlap", [2, 3, 4, 8])
@pytest.mark.parametrize("length", [4001, 6000, 14000, 14001])
def test_overlapping_chunks_with_different_results_have_no_discontinuity(overlap, length):
    step = 4000 // overlap
    joined = process_in_blocks(
        np.ones(length, np.float32), lambda chunk, start: chunk * (start // step % 2), 4000, step
    )
    assert np.ptp(joined) > 1e-4
    assert np.abs(np.diff(joined)).max() < 0.002


def test_overlapping_chunks_of_long_input_are_read_lazily():
    blocks = iter([np.ones(100, np.float32)] * 1000)
    next(process_overlapping_chunks(blocks, lambda chunk, _: chunk, 400, 200))
    assert len(list(blocks)) >= 995
