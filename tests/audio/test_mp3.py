"""MP3 output: length, offset, tags, and what the format cannot hold."""

import shutil
import subprocess
from contextlib import closing

import av
import numpy as np
import pytest
import soundfile
from support import read_audio, write_audio, write_mix

from unchoir.engine import separate
from unchoir.engine.audio.reader import open_audio, open_stem
from unchoir.engine.audio.wav_header import WaveTags
from unchoir.engine.audio.writer import AudioLayout, open_writer
from unchoir.engine.evaluation.metrics import compute_sdr


def make_sweep(frame_count, sample_rate, channel_count=1):
    """Return a sweep from 200 Hz upwards, which is out of phase with a shifted copy."""
    times = np.arange(frame_count) / sample_rate
    return np.outer(np.sin(2 * np.pi * (200 + 800 * times) * times), [0.5, -0.3][:channel_count])


def write_mp3(path, samples, sample_rate, channel_mask=0):
    layout = AudioLayout(sample_rate, samples.shape[1], len(samples), WaveTags(channel_mask=channel_mask))
    with closing(open_writer(path, "mp3", layout)) as writer:
        for start in range(0, len(samples), 3000):
            writer.write(samples[start : start + 3000])
    return writer


def decode_with_pyav(path):
    with av.open(f"file:{path}") as container:
        return np.concatenate([frame.to_ndarray().T for frame in container.decode(audio=0)])


def decode_with_ffmpeg(path):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    command = ["ffmpeg", "-v", "error", "-i", path, "-f", "f32le", "-"]
    content = subprocess.run(command, capture_output=True, check=True).stdout
    return np.frombuffer(content, "<f4").reshape(-1, soundfile.info(path).channels)


def decode_with_reader(path):
    with open_audio(path) as source:
        assert not source.warnings
        return source.read(0, source.frame_count)


@pytest.mark.parametrize("decode", [decode_with_pyav, read_audio, decode_with_ffmpeg, decode_with_reader])
@pytest.mark.parametrize(("sample_rate", "channel_count"), [(8000, 1), (22050, 2), (44100, 1), (48000, 2)])
def test_mp3_writer_any_decoder_returns_length_without_offset(tmp_path, decode, sample_rate, channel_count):
    samples = make_sweep(sample_rate // 2 + 7, sample_rate, channel_count)
    writer = write_mp3(tmp_path / "a.mp3", samples, sample_rate)
    decoded = decode(tmp_path / "a.mp3")
    assert decoded.shape == samples.shape and compute_sdr(samples, decoded) > 20
    assert not writer.warnings and not writer.clipped_count


@pytest.mark.parametrize("sample_rate", [16000, 44100])
def test_mp3_writer_any_length_is_preserved(tmp_path, sample_rate):
    for frame_count in [1, 46, 47, 48, 576, 1152, 1198, 1199, 1200, *range(2300, 3500, 97)]:
        write_mp3(path := tmp_path / f"{frame_count}.mp3", make_sweep(frame_count, sample_rate), sample_rate)
        assert len(read_audio(path)) == len(decode_with_pyav(path)) == frame_count


@pytest.mark.parametrize("sample_rate", [8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000])
def test_mp3_writer_loud_stereo_fills_encoder_buffers_without_clipping(tmp_path, sample_rate):
    samples = np.random.default_rng(0).uniform(-1, 1, (70_000, 2))
    write_mp3(tmp_path / "a.mp3", samples, sample_rate)
    decoded = read_audio(tmp_path / "a.mp3")
    assert decoded.shape == samples.shape and 0.7 < np.abs(decoded).max() < 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp3"]


@pytest.mark.parametrize(
    ("sample_rate", "expected_rate"), [(4000, 8000), (37800, 44100), (88200, 44100), (768000, 48000)]
)
def test_mp3_writer_unsupported_rate_is_resampled_with_warning(tmp_path, sample_rate, expected_rate):
    writer = write_mp3(tmp_path / "a.mp3", make_sweep(sample_rate // 2, sample_rate), sample_rate)
    decoded, decoded_rate = soundfile.read(tmp_path / "a.mp3", always_2d=True)
    assert (decoded_rate, len(decoded)) == (expected_rate, expected_rate // 2)
    assert compute_sdr(make_sweep(len(decoded), expected_rate), decoded) > 20
    assert [f"{expected_rate} Hz" in warning for warning in writer.warnings] == [True]


@pytest.mark.parametrize(
    ("channel_count", "channel_mask", "channel", "expected_sides"),
    [(6, 0, 2, [1, 1]), (6, 0, 4, [1, 0]), (4, 0, 3, [0, 1]), (4, 0x107, 3, [1, 1]), (64, 0, 63, [1, 1])],
)
def test_mp3_writer_surround_is_mixed_down_by_speaker(
    tmp_path, channel_count, channel_mask, channel, expected_sides
):
    samples = np.zeros((8000, channel_count))
    samples[:, [channel]] = make_sweep(8000, 16000)
    writer = write_mp3(tmp_path / "a.mp3", samples, 16000, channel_mask)
    assert list(read_audio(tmp_path / "a.mp3").std(axis=0) > 0.02) == expected_sides
    assert ["stereo" in warning for warning in writer.warnings] == [True]


def test_separate_mp3_stem_above_full_scale_is_limited_with_warning(tmp_path):
    samples = make_sweep(16000, 16000, 2)
    samples[8000:] *= 4
    result = separate(
        write_audio(tmp_path / "a.wav", samples), "dasss", output=tmp_path, format="mp3", sources=1
    )
    decoded = read_audio(result.stems["source-1"])
    assert np.abs(decoded).max() < 1 and compute_sdr(samples[:7000], decoded[:7000]) > 20
    assert any(warning.startswith("source-1.mp3 goes past full scale") for warning in result.warnings)


@pytest.mark.parametrize("piece", ["Ave verum", "さくら 𝄞 Богородице", "a=b;c,d"])
def test_separate_mp3_tags_name_piece_and_part(tmp_path, piece):
    result = separate(write_mix(tmp_path / f"{piece}.wav"), "dasss", output=tmp_path, format="mp3", sources=2)
    with av.open(f"file:{result.stems['source-2']}") as container:
        tags = [container.metadata[key] for key in ("title", "album", "artist")]
    assert tags == [f"{piece} - source-2", piece, "source-2"]


@pytest.mark.parametrize(("sample_rate", "channel_count"), [(22050, 2), (44100, 1), (48000, 2)])
def test_open_stem_mp3_at_any_position_equals_full_decode(tmp_path, capfd, sample_rate, channel_count):
    rng, path = np.random.default_rng(0), tmp_path / "alto.mp3"
    levels = rng.choice([0, 1e-4, 0.2], 12).repeat(sample_rate // 4)[:, None]
    write_mp3(path, levels * rng.standard_normal((len(levels), channel_count)), sample_rate)
    with open_audio(path) as expected, open_stem(path) as stem:
        assert stem.frame_count == expected.frame_count
        for start in rng.integers(0, stem.frame_count, 40).tolist():
            np.testing.assert_allclose(stem.read(start, 3000), expected.read(start, 3000), atol=1e-4)
    assert not capfd.readouterr().err
