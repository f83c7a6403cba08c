"""The contracts of every stem, for every method, on edge-case inputs."""

import threading
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from support import encode_audio, make_panned_sources, read_audio, write_audio, write_mix

from unchoir.engine import Cancelled, UnchoirError, separate
from unchoir.engine.audio.source import BLOCK_FRAMES
from unchoir.engine.jobs.events import Progress


def make_mixture(frame_count, sample_rate=16000):
    return make_panned_sources(frame_count, sample_rate).sum(axis=0)


def assert_stems_sum_to(stems, expected):
    assert all(stem.shape == expected.shape for stem in stems)
    assert np.sum((np.sum(stems, axis=0, dtype=np.float64) - expected) ** 2) <= 1e-10 * np.sum(expected**2.0)


def skip_random_weights(method_options):
    if method_options["method"] == "stems":
        pytest.skip("random weights cause delays and clicks; tests/inference covers this contract")


def assert_input_preserved(result, path):
    assert_stems_sum_to([read_audio(stem) for stem in result.stems.values()], read_audio(path))
    for stem in map(soundfile.info, result.stems.values()):
        assert (stem.samplerate, stem.subtype) == (soundfile.info(path).samplerate, "FLOAT")


@pytest.mark.parametrize("frame_count", [1, 1023, 60417, BLOCK_FRAMES - 1, BLOCK_FRAMES, BLOCK_FRAMES + 1])
def test_separate_any_length_is_preserved(run_separation, tmp_path, frame_count):
    path = write_audio(tmp_path / "take.wav", make_mixture(frame_count, 96000) + 0.01, 96000)
    assert_input_preserved(run_separation(path), path)


def test_separate_empty_input_is_rejected(run_separation, tmp_path):
    with pytest.raises(UnchoirError, match=r"take\.wav: it holds no samples"):
        run_separation(write_audio(tmp_path / "take.wav", np.zeros((0, 2))))


@settings(max_examples=6)
@given(
    frame_count=st.integers(1, 12000),
    rate=st.integers(4000, 192000),
    level=st.sampled_from([1e-6, 1, 2.0**31]),
)
def test_separate_any_sample_rate_and_level_sums_to_input(run_separation, frame_count, rate, level):
    audio = level * make_mixture(frame_count, rate)
    assert_stems_sum_to(list(run_separation(audio, rate=rate).stems.values()), audio)


def make_edge_case_signals():
    rng, music = np.random.default_rng(0), make_mixture(12000)
    return {
        "dual mono": music[:, [0, 0]],
        "antiphase": music[:, [0, 0]] * [1, -1],
        "a dead channel": music * [1, 0],
        "silence": 0 * music,
        "faint noise": 1e-8 * rng.normal(size=music.shape),
        "a silent gap": music * (np.abs(np.arange(12000) - 6000) > 3000)[:, None],
        "noise and DC": 0.1 * rng.normal(size=music.shape) + 0.3,
        "clipped": np.clip(10 * music, -1, 1),
        "past full scale": 1.5 * music / np.abs(music).max(),
    }


@pytest.mark.parametrize("signal_name", make_edge_case_signals())
def test_separate_edge_case_signal_sums_to_input(run_separation, tmp_path, signal_name):
    path = write_audio(tmp_path / "take.wav", make_edge_case_signals()[signal_name])
    assert_input_preserved(run_separation(path), path)


@pytest.mark.parametrize(("channel_count", "reason"), [(1, "mono.*unchoir lead"), (6, "6 channels")])
def test_separate_channel_count_is_preserved_or_rejected(
    run_separation, method_options, tmp_path, channel_count, reason
):
    path = write_audio(tmp_path / "take.wav", np.tile(make_mixture(8000), 3)[:, :channel_count])
    if method_options["method"] == "dasss":
        with pytest.raises(UnchoirError, match=rf"take\.wav: .*{reason}"):
            run_separation(path)
    else:
        assert_input_preserved(run_separation(path), path)


@pytest.mark.parametrize(("audio", "reason"), [("dual mono", "same|identical|mono"), ("silence", "silen")])
def test_dasss_single_direction_gives_one_stem_and_notice(audio, reason):
    result = separate(make_edge_case_signals()[audio], "dasss", rate=16000)
    assert list(result.stems) == ["source-1"]
    assert any(word in " ".join(result.notices) for word in reason.split("|"))


@pytest.mark.parametrize(
    ("rate", "frequency_hz", "level"), [(96000, 30000, 0.1), (48000, 1000, 10 ** (-110 / 20))]
)
def test_separate_ultrasonic_or_faint_tone_is_preserved(run_separation, tmp_path, rate, frequency_hz, level):
    tone = level * np.sin(2 * np.pi * frequency_hz * np.arange(48001) / rate)[:, None] * [1, 0.5]
    path = write_audio(tmp_path / "take.wav", tone, rate, "PCM_24")
    assert read_audio(path).any()
    assert_input_preserved(run_separation(path), path)


def test_separate_first_stem_has_no_delay(run_separation, method_options):
    """The sum cannot reveal a delay, because the last stem is the remainder."""
    skip_random_weights(method_options)
    audio = make_mixture(44100, 44100) + 0.01 * np.random.default_rng(0).normal(size=(44100, 2)).astype(
        np.float32
    )
    stem = next(iter(run_separation(audio, rate=44100).stems.values()))
    cross = np.fft.rfft(stem[:, 0]) * np.fft.rfft(audio[:, 0]).conj()
    correlation = np.abs(np.fft.irfft(cross / np.abs(np.fft.rfft(audio[:, 0])) ** 2))
    assert correlation.argmax() == 0


@pytest.mark.parametrize("name", ["take.wav", "take.mp3", "take.m4a"])
def test_separate_any_container_preserves_boundary_samples(tmp_path, name):
    clicks = np.zeros((24007, 2))
    clicks[0], clicks[-1] = (0.9, 0.3), (0.3, 0.9)
    path = tmp_path / name
    if path.suffix == ".m4a":
        encode_audio(path, clicks, bit_rate=256_000)
    else:
        soundfile.write(path, clicks, 48000)
    total = sum(map(read_audio, separate(path, "dasss", output=tmp_path / "stems").stems.values()))
    assert (len(total), total[:, 0].argmax(), total[:, 1].argmax()) == (24007, 0, 24006)


def test_separate_block_boundaries_are_continuous(run_separation, method_options):
    skip_random_weights(method_options)
    time = np.arange(round(3.5 * BLOCK_FRAMES)) / 96000
    audio = np.outer(np.sin(2 * np.pi * 50 * time), [0.4, 0.1]) + np.outer(
        np.sin(2 * np.pi * 330 * time), [0.1, 0.4]
    )
    for stem in run_separation(audio, rate=96000).stems.values():
        assert (
            np.abs(np.diff(stem[20000:-20000], 2, axis=0)).max() < 3 * np.abs(np.diff(audio, 2, axis=0)).max()
        )


@pytest.mark.slow
def test_separate_long_input_has_constant_memory(tmp_path):
    """The benchmarks measure each method's peak memory, including compiled code."""

    def measure_peak_bytes(block_count):
        path = write_audio(
            tmp_path / "take.wav", np.tile(make_mixture(BLOCK_FRAMES, 8000), (block_count, 1)), 8000, "PCM_16"
        )
        tracemalloc.start()
        separate(path, "dasss", output=tmp_path, mode="classic", format="wav16", threads=1)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    measure_peak_bytes(1)
    block_bytes = BLOCK_FRAMES * 8
    assert measure_peak_bytes(72) - measure_peak_bytes(12) < 30 * block_bytes


@pytest.mark.parametrize(
    ("sample", "cause"), [(np.nan, "NaN"), (np.inf, "NaN or infinite"), (-1e30, "out of range")]
)
def test_separate_invalid_sample_is_named_and_leaves_no_output(run_separation, tmp_path, sample, cause):
    audio = make_mixture(16000)
    audio[8000, 1] = sample
    with pytest.raises(UnchoirError, match=rf"take\.wav: the sample at 0\.500 s is {cause}"):
        run_separation(write_audio(tmp_path / "take.wav", audio))
    assert not list(tmp_path.glob("stems/*"))


def test_separate_cancelled_removes_partial_output(run_separation, tmp_path):
    cancel = threading.Event()
    with pytest.raises(Cancelled):
        run_separation(write_mix(tmp_path / "take.wav"), on_event=lambda _: cancel.set(), cancel=cancel)
    assert not list(tmp_path.glob("stems/*"))


def test_separate_excerpt_sums_to_input_with_monotonic_progress(run_separation, tmp_path):
    path, events = write_mix(tmp_path / "take.wav", 2), []
    result = run_separation(path, start=0.5, duration=1, on_event=events.append)
    assert_stems_sum_to([read_audio(stem) for stem in result.stems.values()], read_audio(path)[8000:24000])
    fractions = [event.fraction for event in events if isinstance(event, Progress)]
    assert fractions == sorted(fractions) and fractions[-1] == 1
