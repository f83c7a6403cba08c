"""Concatenated, damaged, unfinalized and multichannel inputs."""

import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import encode_audio, read_audio, write_audio

from unchoir.engine import Cancelled, UnchoirError
from unchoir.engine.audio.reader import open_audio

SAMPLES_DIRECTORY = Path(__file__).parent / "samples"
SAMPLE_RATE = 48000
NOISE = np.random.default_rng(0).normal(0, 0.1, (4 * SAMPLE_RATE + 500, 2)).astype(np.float32)


def load_audio(path):
    with open_audio(path) as source:
        return source.read(0, source.frame_count), source


def overwrite_with_zeros(path, offset, byte_count=2000):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(byte_count))


@pytest.mark.parametrize(
    ("name", "expected_seconds", "warning_count"),
    [
        ("m4a-named-mp3.mp3", 2, 0),
        ("two-mp3s-joined.mp3", 3, 0),
        ("chained.ogg", 3, 0),
        ("recorder-stopped.wav", 2, 1),
        ("last-frame-cut.mp3", 2, 0),
        ("last-frame-cut.aac", 2, 1),
        ("surround-centre.ogg", 1, 0),
    ],
)
def test_open_audio_sample_file_has_full_duration(capfd, name, expected_seconds, warning_count):
    _, source = load_audio(SAMPLES_DIRECTORY / name)
    assert source.duration_seconds == pytest.approx(expected_seconds, abs=0.004)
    assert len(source.warnings) == warning_count
    assert not capfd.readouterr().err


def test_open_audio_surround_vorbis_uses_wav_channel_order():
    samples, source = load_audio(SAMPLES_DIRECTORY / "surround-centre.ogg")
    vorbis_samples = read_audio(SAMPLES_DIRECTORY / "surround-centre.ogg")
    np.testing.assert_allclose(samples, vorbis_samples[:, [0, 2, 1, 5, 3, 4]], atol=1e-5)
    assert (samples.std(axis=0).argmax(), source.tags.channel_mask) == (2, 0x3F)
    assert load_audio(SAMPLES_DIRECTORY / "surround-layout.m4a")[1].tags.channel_mask == 0x3F


@pytest.mark.parametrize(
    ("name", "layout", "expected_mask"),
    [
        *(
            (f"a.{suffix}", "5.1", 0x3F)
            for suffix in ("m4a", "aac", "opus", "flac", "aiff", "caf", "w64", "wv")
        ),
        ("a.ac3", "5.1(side)", 0x60F),
        ("a.flac", "4.0", 0x107),
        ("a.flac", "7.1", 0x63F),
        ("a.opus", "7.1", 0x63F),
        ("a.m4a", "5.0", 0x37),
    ],
)
def test_open_audio_multichannel_file_preserves_order_and_mask(tmp_path, name, layout, expected_mask):
    frequencies = 40 + 10 * np.arange(expected_mask.bit_count())
    tones = 0.2 * np.sin(2 * np.pi * np.outer(np.arange(SAMPLE_RATE) / SAMPLE_RATE, frequencies))
    samples, source = load_audio(encode_audio(tmp_path / name, tones, layout=layout, bit_rate=384_000))
    assert np.abs(np.fft.rfft(samples, SAMPLE_RATE, axis=0)).argmax(axis=0).tolist() == frequencies.tolist()
    assert source.tags.channel_mask == expected_mask


def test_open_audio_aiff_with_64_channels_and_no_layout_is_exact(tmp_path):
    path = write_audio(tmp_path / "a.aiff", NOISE[:3200].reshape(-1, 64), subtype="PCM_24")
    samples, source = load_audio(path)
    assert np.array_equal(samples, read_audio(path)) and source.tags.channel_mask == 0


@pytest.mark.parametrize("suffix", ["mp3", "ogg", "opus", "flac", "wav"])
def test_open_audio_concatenated_files_equal_their_parts(tmp_path, suffix):
    paths = [encode_audio(tmp_path / f"{index}.{suffix}", NOISE[: 20_000 + index]) for index in range(3)]
    (tmp_path / "joined").write_bytes(b"".join(path.read_bytes() for path in paths))
    samples, source = load_audio(tmp_path / "joined")
    assert np.array_equal(samples, np.concatenate([load_audio(path)[0] for path in paths]))
    assert (len(samples), source.warnings) == (60_003, [])


@pytest.mark.parametrize("suffix", ["mp3", "ogg", "aac"])
def test_open_audio_format_change_converts_and_warns(tmp_path, suffix):
    first_path = encode_audio(tmp_path / f"a.{suffix}", NOISE[:SAMPLE_RATE])
    second_path = encode_audio(tmp_path / f"b.{suffix}", NOISE[:32000, :1], 32000)
    (tmp_path / "joined").write_bytes(first_path.read_bytes() + second_path.read_bytes())
    _, source = load_audio(tmp_path / "joined")
    assert (source.sample_rate, source.channel_count, source.duration_seconds) == (
        SAMPLE_RATE,
        2,
        pytest.approx(2, abs=0.1),
    )
    assert len(source.warnings) == 1 and "changes to 32000 Hz mono" in source.warnings[0]


@pytest.mark.parametrize("suffix", ["mp3", "aac", "ogg", "flac", "wav"])
def test_open_audio_id3_tags_are_not_damage(tmp_path, suffix):
    path = encode_audio(tmp_path / f"a.{suffix}", NOISE[:SAMPLE_RATE])
    expected, _ = load_audio(path)
    picture = b"APIC" + (2**14 - 10).to_bytes(4) + bytes(2) + random.Random(0).randbytes(2**14 - 10)
    prefix = b"" if suffix in ("ogg", "wav") else b"ID3\3\0\0\0\1\0\0" + picture
    path.write_bytes(prefix + path.read_bytes() + b"TAG" + bytes(125))
    samples, source = load_audio(path)
    assert np.array_equal(samples, expected) and not source.warnings


@pytest.mark.parametrize("suffix", ["ogg", "opus", "mp3", "aac", "m4a", "ac3"])
@pytest.mark.parametrize("fraction", [0.1, 0.45])
def test_open_audio_zeroed_bytes_keep_timeline_and_warn(tmp_path, suffix, fraction):
    path = encode_audio(tmp_path / f"a.{suffix}", NOISE)
    expected, intact_source = load_audio(path)
    overwrite_with_zeros(path, round(fraction * path.stat().st_size))
    samples, source = load_audio(path)
    assert samples.shape == expected.shape
    assert np.corrcoef(samples[-20_000:, 0], expected[-20_000:, 0])[0, 1] > 0.9
    assert not intact_source.warnings and len(source.warnings) == 1
    assert "replaced with silence" in source.warnings[0]


@pytest.mark.parametrize("offset", [1200, 30_000])
def test_open_audio_damaged_vbr_mp3_keeps_timeline_by_xing_header(tmp_path, offset):
    path = tmp_path / "a.mp3"
    soundfile.write(
        path,
        np.concatenate([0 * NOISE[:24000], NOISE]),
        SAMPLE_RATE,
        bitrate_mode="VARIABLE",
        compression_level=0,
    )
    expected, _ = load_audio(path)
    overwrite_with_zeros(path, offset)
    samples, source = load_audio(path)
    np.testing.assert_allclose(samples[-SAMPLE_RATE:], expected[-SAMPLE_RATE:], atol=1e-5)
    assert samples.shape == expected.shape and "estimated" not in source.warnings[0]


def test_open_audio_zeroed_bytes_in_flac_raises(tmp_path):
    path = encode_audio(tmp_path / "a.flac", NOISE)
    overwrite_with_zeros(path, path.stat().st_size // 2)
    with pytest.raises(UnchoirError, match=r"a\.flac: it is (damaged|truncated)"):
        load_audio(path)


@pytest.mark.parametrize("suffix", ["wav", "aiff", "caf", "w64", "au", "flac", "mp3", "ogg", "opus", "webm"])
def test_open_audio_truncated_file_returns_prefix_and_warns(tmp_path, suffix):
    path = encode_audio(tmp_path / f"a.{suffix}", NOISE)
    expected, intact_source = load_audio(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    samples, source = load_audio(path)
    assert 1.9 < source.duration_seconds < 2.8 and np.array_equal(samples[:90_000], expected[:90_000])
    assert not intact_source.warnings and len(source.warnings) == 1 and "truncated" in source.warnings[0]


@pytest.mark.parametrize("stated_frames", [0, 1000])
@pytest.mark.parametrize(
    ("suffix", "subtype"),
    [
        ("wav", "PCM_16"),
        ("wav", "PCM_24"),
        ("wav", "FLOAT"),
        ("rf64", "PCM_16"),
        ("w64", "PCM_16"),
        ("aiff", "PCM_24"),
        ("caf", "PCM_16"),
    ],
)
def test_open_audio_unfinalized_header_returns_all_samples(tmp_path, suffix, subtype, stated_frames):
    path = write_audio(tmp_path / f"a.{suffix}", NOISE[:9000], subtype=subtype)
    expected = read_audio(path)
    stale = write_audio(tmp_path / f"stale.{suffix}", NOISE[:stated_frames], subtype=subtype).read_bytes()
    path.write_bytes(stale + path.read_bytes()[len(stale) :])
    samples, source = load_audio(path)
    assert np.array_equal(samples, expected)
    assert len(source.warnings) == 1 and "not finalized" in source.warnings[0]


@pytest.mark.parametrize(
    "trailer",
    [b"iXML" + (8000).to_bytes(4, "little") + b"x" * 8000, bytes(8000), b"junk"],
    ids=["chunk", "padding", "junk"],
)
def test_open_audio_bytes_after_wav_data_are_not_samples(tmp_path, trailer):
    path = write_audio(tmp_path / "a.wav", NOISE[:1000])
    path.write_bytes(path.read_bytes() + trailer)
    samples, source = load_audio(path)
    assert np.array_equal(samples, NOISE[:1000]) and not source.warnings


@pytest.mark.parametrize("suffix", ["mp3", "ogg", "opus", "aac", "m4a", "webm", "flac", "wav", "aiff", "caf"])
def test_open_audio_random_corruption_returns_samples_or_raises(tmp_path, suffix):
    path, generator = encode_audio(tmp_path / f"a.{suffix}", NOISE[:12_000]), random.Random(0)
    original = path.read_bytes()
    for _ in range(25):
        content = bytearray(original)
        offset = generator.randrange(generator.choice([100, len(content)]))
        content[offset : offset + generator.choice([1, 4, 500])] = generator.randbytes(
            generator.choice([1, 4])
        )
        path.write_bytes(content)
        try:
            assert len(load_audio(path)[0])
        except UnchoirError as error:
            assert str(error).startswith(f"{path}: ")


def test_open_audio_cancelled_decoding_raises(tmp_path):
    def raise_cancelled():
        raise Cancelled

    with pytest.raises(Cancelled), open_audio(encode_audio(tmp_path / "a.mp3", NOISE), raise_cancelled):
        pass


def test_open_audio_long_compressed_file_uses_bounded_memory(tmp_path):
    path = encode_audio(tmp_path / "a.aac", NOISE)
    path.write_bytes(path.read_bytes() * 15)
    load_audio(SAMPLES_DIRECTORY / "chained.ogg")  # imports the decoder
    tracemalloc.start()
    with open_audio(path) as source:
        peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert source.duration_seconds > 60 and peak_bytes < 3e6


def test_open_audio_wav_and_flac_do_not_import_av(tmp_path):
    paths = [
        write_audio(tmp_path / name, NOISE[:600].reshape(-1, 6), subtype="PCM_16")
        for name in ("a.wav", "a.flac")
    ]
    script = (
        "import sys\nfrom unchoir.engine.audio.reader import open_audio\n"
        "for path in sys.argv[1:]:\n with open_audio(path) as source: source.read(0, 9)\n"
        "assert 'av' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
