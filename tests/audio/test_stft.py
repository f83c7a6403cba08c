import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unchoir.engine.audio.resample import get_resampled_length, resample, resample_blocks
from unchoir.engine.audio.stft import Stft

SAMPLE_RATES = st.sampled_from([8000, 16000, 22050, 44100, 48000, 96000, 12345])


def generate_noise(frame_count):
    return np.random.default_rng(frame_count).standard_normal((frame_count, 2)).astype(np.float32)


@given(
    stft_arguments=st.sampled_from([(256, 64), (256, 128), (256, 55), (250, 50), (256, 40, 200)]),
    frame_count=st.integers(1, 3000),
    split_indices=st.lists(st.integers(0, 3000), max_size=5).map(sorted),
)
def test_stft_any_block_sizes_equals_whole_array_and_inverts(stft_arguments, frame_count, split_indices):
    stft, audio = Stft(*stft_arguments), generate_noise(frame_count)
    spectra, spectra_blocks = (
        stft.compute_spectra(audio),
        list(stft.stream_spectra(np.split(audio, split_indices))),
    )
    assert (
        spectra.shape == (2, stft.count_frames(frame_count), stft.bin_count) and spectra.dtype == np.complex64
    )
    np.testing.assert_allclose(np.concatenate(spectra_blocks, axis=1), spectra, atol=1e-4)
    np.testing.assert_allclose(stft.invert_spectra(spectra, frame_count), audio, atol=1e-5)
    np.testing.assert_allclose(
        np.concatenate(list(stft.stream_samples(spectra_blocks, frame_count))), audio, atol=1e-5
    )


@pytest.mark.parametrize(("fft_size", "hop_length", "window_size"), [(2048, 441, 2048), (512, 128, 400)])
def test_stft_with_masked_spectra_equals_torch(fft_size, hop_length, window_size):
    torch = pytest.importorskip("torch")
    stft, audio = Stft(fft_size, hop_length, window_size), generate_noise(9000)
    settings = fft_size, hop_length, window_size, torch.hann_window(window_size)
    expected = torch.stft(torch.tensor(audio.T), *settings, return_complex=True)
    actual = stft.compute_spectra(audio, "reflect")
    np.testing.assert_allclose(actual, expected.transpose(1, 2), atol=1e-3)
    mask = np.random.default_rng(0).random(actual.shape, np.float32)
    masked = torch.istft(expected * torch.tensor(mask).transpose(1, 2), *settings, length=9000)
    np.testing.assert_allclose(stft.invert_spectra(actual * mask, 9000), masked.T, atol=1e-4)


@given(
    input_rate=SAMPLE_RATES,
    output_rate=SAMPLE_RATES,
    frame_count=st.integers(1, 5000),
    block_count=st.integers(1, 4),
)
def test_resample_blocks_round_trip_has_exact_lengths(input_rate, output_rate, frame_count, block_count):
    resampled_blocks = list(
        resample_blocks(np.array_split(generate_noise(frame_count), block_count), input_rate, output_rate)
    )
    assert sum(map(len, resampled_blocks)) == get_resampled_length(frame_count, input_rate, output_rate)
    assert (
        sum(map(len, resample_blocks(resampled_blocks, output_rate, input_rate, frame_count))) == frame_count
    )


@given(input_rate=SAMPLE_RATES, output_rate=SAMPLE_RATES)
def test_resample_any_rates_adds_no_delay(input_rate, output_rate):
    def generate_burst(sample_rate):
        time = np.arange(get_resampled_length(1, 5, sample_rate)) / sample_rate
        return (np.sin(2 * np.pi * 1000 * time) * np.exp(-(((time - 0.1) / 0.02) ** 2))).astype(np.float32)

    np.testing.assert_allclose(
        resample(generate_burst(input_rate), input_rate, output_rate), generate_burst(output_rate), atol=1e-3
    )
