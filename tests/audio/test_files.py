import io
from contextlib import closing
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import encode_audio, make_panned_sources, read_audio

from unchoir.engine import UnchoirError
from unchoir.engine.audio.reader import open_audio
from unchoir.engine.audio.wav_header import WaveTags, build_header, read_tags
from unchoir.engine.audio.writer import AudioLayout, open_writer

AUDIO = make_panned_sources(48000, 48000).sum(axis=0)


def load_samples(path):
    with open_audio(path) as source:
        all_samples = source.read(0, 10**9)
        assert np.array_equal(source.read(30000, 100), all_samples[30000:30100])
        assert np.array_equal(np.concatenate(list(source.read_blocks(7000))), all_samples)
        assert all_samples.shape == (source.frame_count, source.channel_count)
        return all_samples


def compute_error_db(audio, expected=AUDIO):
    return 10 * np.log10(np.sum((audio - expected) ** 2) / np.sum(expected**2))


@pytest.mark.parametrize("extension", ["wav", "flac", "aiff", "caf", "w64", "rf64", "au", "ogg", "mp3"])
def test_open_audio_soundfile_format_returns_samples(tmp_path, extension):
    soundfile.write(tmp_path / f"take.{extension}", AUDIO, 48000)
    assert compute_error_db(load_samples(tmp_path / f"take.{extension}")) < -20


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a:b.m4a", {}),
        ("lossless.m4a", {"codec": "alac"}),
        ("video.mp4", {"video": True}),
        ("video.mkv", {"codec": "flac", "video": True}),
        ("input.opus", {}),
        ("input.webm", {}),
        ("misnamed.wav", {"format": "mp4"}),
        ("misnamed.au", {"format": "mp3"}),
        ("misnamed.mp3", {"format": "flac"}),
        ("misnamed.raw", {"format": "wav"}),
    ],
)
def test_open_audio_without_ffmpeg_program_preserves_length(tmp_path, monkeypatch, name, options):
    monkeypatch.setenv("PATH", "")
    assert compute_error_db(load_samples(encode_audio(tmp_path / name, AUDIO, **options))) < -15


@pytest.mark.parametrize("format_name", ["wav", "flac", "aiff", "au", "w64"])
def test_open_audio_piped_file_with_unknown_length_returns_all_samples(tmp_path, format_name):
    with (
        (tmp_path / "input").open("wb") as file,
        av.open(SimpleNamespace(write=file.write), "w", format_name) as container,
    ):
        stream = container.add_stream(container.default_audio_codec, 48000)
        frame = av.AudioFrame.from_ndarray(AUDIO.reshape(1, -1), "flt", "stereo")
        frame.sample_rate = 48000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert compute_error_db(load_samples(tmp_path / "input")) < -60


def test_open_audio_vbr_mp3_without_xing_header_reads_to_end(tmp_path):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (24000, 2))
    audio, path = np.concatenate([noise, 0 * AUDIO, AUDIO]), tmp_path / "input.mp3"
    soundfile.write(path, audio, 48000, bitrate_mode="VARIABLE", compression_level=0)
    content = path.read_bytes()
    path.write_bytes(content[content.index(content[:2], 100) :])
    assert b"Xing" in content and b"Xing" not in path.read_bytes()
    assert len(load_samples(path)) >= len(audio)


def test_open_audio_cached_mp3_is_decoded_once_until_changed(tmp_path):
    path, cancellation_checks = tmp_path / "take.mp3", []
    soundfile.write(path, AUDIO, 48000)
    with open_audio(path, use_cache=True) as source:
        first_samples = source.read(0, source.frame_count)
    with open_audio(path, lambda: cancellation_checks.append("decoding")) as source:
        np.testing.assert_array_equal(source.read(0, source.frame_count), first_samples)
    assert not cancellation_checks

    soundfile.write(path, -AUDIO, 48000)
    np.testing.assert_allclose(load_samples(path), read_audio(path), atol=1e-6)


def test_open_audio_long_mp3_is_continuous_across_blocks(tmp_path, capfd):
    audio = make_panned_sources(300_000, 48000).sum(axis=0)
    soundfile.write(tmp_path / "take.mp3", audio, 48000)
    np.testing.assert_allclose(
        load_samples(tmp_path / "take.mp3"), read_audio(tmp_path / "take.mp3"), atol=1e-6
    )
    assert not capfd.readouterr().err


def test_open_audio_silent_video_or_playlist_raises(tmp_path):
    with pytest.raises(UnchoirError, match="no audio track"):
        load_samples(encode_audio(tmp_path / "video.mp4", AUDIO[:0], video=True))
    encode_audio(tmp_path / "original.wav", AUDIO)
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile original.wav\n")
    with pytest.raises(UnchoirError, match="not audio"):
        load_samples(tmp_path / "list.m4a")


@given(
    offset=st.integers(0, 90),
    byte=st.sampled_from([0, 1, 3, 127, 255]),
    truncated_size=st.sampled_from([30, 60, None]),
)
def test_open_audio_corrupt_header_returns_samples_or_raises(tmp_path, offset, byte, truncated_size):
    content = bytearray(build_header(48000, 2, 100, 16, WaveTags(5)) + bytes(400))
    content[offset] = byte
    (tmp_path / "take.wav").write_bytes(content[:truncated_size])
    try:
        assert len(load_samples(tmp_path / "take.wav"))
    except UnchoirError as error:
        assert "take.wav" in str(error)


@pytest.mark.parametrize("format_name", ["wav", "wav24", "wav16"])
@pytest.mark.parametrize("channel_count", [1, 2, 6])
def test_open_writer_wav_output_is_readable_by_libsndfile(tmp_path, format_name, channel_count):
    audio, tags = np.tile(AUDIO[:1001], 3)[:, :channel_count], WaveTags(7, 0x60F if channel_count == 6 else 0)
    with closing(
        open_writer(tmp_path / "a.wav", format_name, AudioLayout(44100, channel_count, 1001, tags))
    ) as writer:
        stored_samples = np.concatenate(
            [writer.write(np.asfortranarray(block)) for block in np.split(audio, [300])]
        )
    content = (tmp_path / "a.wav").read_bytes()
    assert (
        np.array_equal(read_audio(tmp_path / "a.wav"), stored_samples)
        and np.abs(stored_samples - audio).max() < 2e-5
    )
    assert int.from_bytes(content[4:8], "little") == len(content) - 8
    assert read_tags(io.BytesIO(content)) == tags


def test_build_header_above_4_gb_uses_rf64(tmp_path):
    frame_count, path = 2**29 + 10, tmp_path / "long.wav"
    assert build_header(48000, 2, 2**29 - 100, 32, WaveTags(9)).startswith(b"RIFF")
    with path.open("wb") as file:
        file.write(build_header(48000, 2, frame_count, 32, WaveTags(9)))
        file.seek((frame_count - 1) * 8, io.SEEK_CUR)  # a sparse region, which uses no disk space
        file.write(np.float32([0.25, -0.5]).tobytes())
    with open_audio(path) as source:
        assert (soundfile.info(path).format, source.frame_count, source.tags.time_reference) == (
            "RF64",
            frame_count,
            9,
        )
        assert source.read(frame_count - 1, 5).tolist() == [[0.25, -0.5]]
    path.unlink()


def test_time_reference_round_trips_through_ffmpeg(tmp_path):
    with av.open(
        tmp_path / "a.wav", "w", container_options={"write_bext": "1", "rf64": "always"}
    ) as container:
        container.metadata["time_reference"] = "5000000000"
        frame = av.AudioFrame.from_ndarray(AUDIO.reshape(1, -1), "flt", "stereo")
        frame.sample_rate = 48000
        container.mux(container.add_stream("pcm_s16le", 48000).encode(frame))
    with open_audio(tmp_path / "a.wav") as source:
        (tmp_path / "b.wav").write_bytes(build_header(48000, 2, 10, 32, source.tags) + bytes(80))
    with av.open(tmp_path / "b.wav") as container:
        assert container.metadata["time_reference"] == "5000000000"
