"""Writes samples/, for the tests that run without PyTorch: `cd tests; python -m checkpoints.make_sample`."""

from pathlib import Path

import numpy as np
from checkpoints.reference import make_checkpoint, make_noise

if __name__ == "__main__":
    directory = Path(__file__).parent / "samples"
    settings = {"stft_n_fft": 32, "stft_win_length": 32, "stft_hop_length": 8, "freqs_per_bands": (5, 12)}
    checkpoint = make_checkpoint(directory, heads=1, mlp_expansion_factor=1, **settings)
    audio = make_noise(800, 2)
    np.savez(directory / "expected.npz", input=audio, vocals=checkpoint.separate_audio(audio)[0])
