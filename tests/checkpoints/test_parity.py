"""Compares an imported checkpoint with the reference classes: in PyTorch, in ONNX and as a command."""

import json

import numpy as np
import pytest
from checkpoints.reference import (
    CHUNK_LENGTH,
    SAMPLE_RATE,
    compute_agreement_db,
    make_checkpoint,
    make_noise,
    torch,
)
from support import read_audio, write_audio

from unchoir.engine.inference.bandsplit import BandSplitRunner
from unchoir.engine.inference.onnx_session import open_model
from unchoir.models.export.bandsplit import load_network
from unchoir.models.management import import_checkpoint
from unchoir.models.network.bands import make_mel_bands


def measure_network_agreement(checkpoint, audio):
    """Return the agreement of the model file or of the module loaded from it, whichever is lower."""
    path = checkpoint.path.with_suffix(".onnx")
    import_checkpoint(checkpoint.path, checkpoint.config_path, path, is_int8=False)
    network = load_network(path).eval()
    (onnx_stems,) = BandSplitRunner(open_model(path, 1)).separate_blocks([audio], SAMPLE_RATE, len(audio), 1)
    with torch.no_grad():
        torch_stems = network.separate(torch.tensor(audio.T[None]))[0].transpose(1, 2).numpy()
    expected = checkpoint.separate_audio(audio)
    return min(compute_agreement_db(expected, stems) for stems in (torch_stems, onnx_stems))


@pytest.mark.parametrize("family", ["bs", "mel"])
@pytest.mark.parametrize("channel_count", [1, 2])
@pytest.mark.parametrize("stem_count", [1, 3])
def test_network_for_each_family_matches_reference(tmp_path, family, channel_count, stem_count):
    assert (
        measure_network_agreement(
            make_checkpoint(tmp_path, family, channel_count == 2, stem_count),
            make_noise(CHUNK_LENGTH, channel_count),
        )
        > 100
    )


@pytest.mark.parametrize("family", ["bs", "mel"])
@pytest.mark.parametrize(
    "settings",
    [
        {"depth": 3, "skip_connection": True},
        {"zero_dc": False},
        {"mask_estimator_depth": 1},
        {"mask_estimator_depth": 3, "mlp_expansion_factor": 1},
        {"time_transformer_depth": 2, "freq_transformer_depth": 3},
        {"stft_normalized": True, "flash_attn": False, "ff_dropout": 0.5},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_network_with_each_setting_matches_reference(tmp_path, family, settings):
    assert (
        measure_network_agreement(
            make_checkpoint(tmp_path, family, **settings), make_noise(CHUNK_LENGTH, 2) + np.float32(0.1)
        )
        > 100
    )


def test_network_with_window_shorter_than_fft_matches_reference(tmp_path):
    assert (
        measure_network_agreement(make_checkpoint(tmp_path, stft_win_length=200), make_noise(CHUNK_LENGTH, 2))
        > 100
    )


def test_network_from_half_precision_checkpoint_matches_reference(tmp_path):
    checkpoint = make_checkpoint(tmp_path)
    torch.save(checkpoint.model.half().state_dict(), checkpoint.path)
    checkpoint.model.float()
    assert measure_network_agreement(checkpoint, make_noise(CHUNK_LENGTH, 2)) > 100


@pytest.mark.parametrize("band_count", [30, 60, 64, 80])
@pytest.mark.parametrize(
    ("sample_rate", "n_fft"), [(44100, 2048), (48000, 2048), (44100, 4096), (16000, 1024)]
)
def test_make_mel_bands_for_common_sizes_matches_librosa(band_count, sample_rate, n_fft):
    filter_bank = (
        pytest.importorskip("librosa").filters.mel(sr=sample_rate, n_fft=n_fft, n_mels=band_count) > 0
    )
    filter_bank[0, 0] = filter_bank[-1, -1] = True
    assert make_mel_bands(band_count, sample_rate, n_fft) == tuple(
        (bins[0], bins[-1] + 1) for bins in map(np.flatnonzero, filter_bank)
    )


@pytest.mark.parametrize(
    ("family", "channel_count", "stem_count", "settings"),
    [
        ("bs", 2, 1, {"depth": 3, "skip_connection": True}),
        ("bs", 1, 3, {"stft_win_length": 240}),
        ("mel", 2, 2, {"mask_estimator_depth": 2}),
        ("mel", 1, 1, {"time_transformer_depth": 2}),
    ],
)
def test_stems_command_on_one_chunk_matches_reference(
    tmp_path, home, unchoir, family, channel_count, stem_count, settings
):
    checkpoint = make_checkpoint(tmp_path, family, channel_count == 2, stem_count, **settings)
    assert unchoir(*checkpoint.get_import_arguments("exact")).returncode == 0
    assert unchoir(*checkpoint.get_import_arguments("small"), "--int8").returncode == 0
    for level in (0.1, 1e-7, 1e-14):  # the last is under the norm's floor
        audio = make_noise(CHUNK_LENGTH, channel_count, level)
        write_audio(tmp_path / "song.wav", audio, SAMPLE_RATE)
        for model, min_agreement_db in (("exact", 60), ("small", 25)):
            result = unchoir("stems", "song.wav", "--model", model, "--overlap", 1, "--json")
            paths = json.loads(result.stdout)["stems"]
            *stems_audio, remainder = map(read_audio, paths.values())
            for reference, actual in zip(checkpoint.separate_audio(audio), stems_audio, strict=True):
                assert compute_agreement_db(reference, actual) > min_agreement_db
            assert compute_agreement_db(audio, sum(stems_audio) + remainder) > 100
    stem_names = ["vocals", "drums", "other"][:stem_count]
    assert list(paths) == (["vocals", "instrumental"] if stem_count == 1 else [*stem_names, "residual"])
