"""The engine on the frozen version-1 model files in samples/, which every later release must run."""

import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import read_audio, write_audio

from unchoir.engine.audio.source import ArraySource
from unchoir.engine.errors import Cancelled, UnchoirError
from unchoir.engine.execution.runner import JobReporter, run_in_memory
from unchoir.engine.guides.phoneme_inventory import INDEX, REST
from unchoir.engine.inference.bandsplit import BandSplitRunner
from unchoir.engine.inference.metadata import BandSplitMetadata, append_checksum, read_metadata
from unchoir.engine.inference.onnx_session import Model, open_model
from unchoir.engine.inference.vocals import extract_vocals
from unchoir.engine.jobs.request import Request

SAMPLE_DIRECTORY = Path(__file__).parent / "samples"
SONG_MODEL, GUIDED_MODEL = (
    SAMPLE_DIRECTORY / "song-v1.onnx",
    SAMPLE_DIRECTORY / "guided-v1.onnx",
)  # stereo in int8; mono with FiLM
SAMPLE_RATE, CHUNK_LENGTH = 16000, 4000


def make_noise(frame_count, channel_count):
    return (0.1 * np.random.default_rng(0).standard_normal((frame_count, channel_count))).astype(np.float32)


def separate_stems(audio, model=SONG_MODEL, sample_rate=SAMPLE_RATE, **options):
    request = Request.from_options("stems", "audio", {"model": str(model), **options})
    return run_in_memory(ArraySource(audio, sample_rate), request, thread_count=1).stems


def compute_error_db(reference, estimate):
    return 10 * np.log10(np.sum((reference - estimate) ** 2) / np.sum(reference**2) + 1e-30)


def test_stems_with_format_1_models_match_stored_output():
    expected = np.load(SAMPLE_DIRECTORY / "expected-v1.npz")
    assert compute_error_db(expected["song"], separate_stems(expected["input"])["vocals"]) < -25
    assert (
        compute_error_db(expected["guided"], separate_stems(expected["input"][:, :1], GUIDED_MODEL)["lead"])
        < -80
    )


@given(
    model=st.sampled_from([SONG_MODEL, GUIDED_MODEL]),
    frame_count=st.sampled_from([1, 2, 63, 1023, CHUNK_LENGTH - 1, CHUNK_LENGTH, CHUNK_LENGTH + 1, 9001]),
    channel_count=st.sampled_from([1, 2, 3, 6]),
    sample_rate=st.sampled_from([SAMPLE_RATE, 11025, 44100, 96000]),
    overlap=st.sampled_from([None, 1, 3]),
)
@example(model=SONG_MODEL, frame_count=1, channel_count=1, sample_rate=96000, overlap=1)
def test_stems_of_any_input_keep_shape_and_sum_to_input(
    model, frame_count, channel_count, sample_rate, overlap
):
    audio = make_noise(frame_count, channel_count)
    first, second = separate_stems(audio, model, sample_rate, overlap=overlap).values()
    assert first.shape == second.shape == audio.shape
    assert first.any(axis=0).all()
    assert compute_error_db(audio, first + second) < -100


def test_stems_of_silent_channels_are_silent():
    audio = make_noise(9000, 2) * np.float32([1, 0])
    for model in (SONG_MODEL, GUIDED_MODEL):
        assert not any(stem.any() for stem in separate_stems(audio * 0, model).values())
        assert not any(stem[:, 1].any() for stem in separate_stems(audio, model).values())


@pytest.mark.parametrize("gain", [1, 1e-5])
def test_stems_and_extract_vocals_with_dithered_silence_skip_it(monkeypatch, gain):
    audio = make_noise(20 * CHUNK_LENGTH, 2)
    envelope = np.full((20, CHUNK_LENGTH), 2e-4, np.float32)  # as loud as 16-bit dither
    envelope[5], envelope[15] = 1, 0.003  # the second is a quiet passage, 50 dB down
    audio *= gain * envelope.reshape(-1, 1)
    run_model, calls = Model.run, []
    monkeypatch.setattr(Model, "run", lambda *arguments: calls.append(1) or run_model(*arguments))

    vocals, instrumental = separate_stems(audio).values()
    assert len(calls) == 6  # of 39 chunks, three overlap each passage
    assert not vocals[: 4 * CHUNK_LENGTH].any()
    np.testing.assert_allclose(vocals + instrumental, audio, rtol=0, atol=1e-7 * gain)
    extracted = extract_vocals(ArraySource(audio, SAMPLE_RATE), str(SONG_MODEL), JobReporter(thread_count=1))
    assert len(calls) == 12 and np.array_equal(extracted.read(0, len(audio)), vocals)

    blocks = BandSplitRunner(open_model(SONG_MODEL, 1)).separate_blocks([audio], SAMPLE_RATE, len(audio))
    unskipped, is_audible = np.concatenate([stems[0] for stems in blocks]), envelope.ravel() > 0.001
    assert np.array_equal(vocals[is_audible], unskipped[is_audible])


def test_stems_at_higher_sample_rate_have_no_offset_and_ultrasound_in_remainder():
    def make_tones(sample_rate):
        time = np.arange(sample_rate // 5)[:, None] / sample_rate
        return (np.sin(2 * np.pi * time * [440, 1230]) * np.hanning(len(time))[:, None]).astype(np.float32)

    high_rate_tones = make_tones(96000)
    ultrasound = np.float32(np.sin(np.arange(len(high_rate_tones)) * 2) * np.hanning(len(high_rate_tones)))[
        :, None
    ]
    vocals = separate_stems(high_rate_tones + ultrasound, sample_rate=96000)["vocals"]
    assert abs(vocals[:, 0] @ ultrasound[:, 0]) < 1e-4 * (ultrasound**2).sum()
    assert compute_error_db(separate_stems(make_tones(SAMPLE_RATE))["vocals"], vocals[::6]) < -20


def test_stems_with_default_overlap_have_no_clicks():
    hum = np.float32(np.sin(2 * np.pi * 51 * np.arange(int(3.5 * CHUNK_LENGTH)) / SAMPLE_RATE))[:, None]

    def measure_boundary_step(**options):
        steps = np.abs(np.diff(separate_stems(hum, **options)["vocals"][:, 0]))
        boundaries = np.arange(CHUNK_LENGTH // 2, len(hum), CHUNK_LENGTH // 2)
        return (
            steps[boundaries[:, None] + np.arange(-3, 3)].max() / steps[200 : CHUNK_LENGTH // 2 - 200].max()
        )

    assert measure_boundary_step() < 1.1 < measure_boundary_step(overlap=1)


def test_band_split_runner_with_labels_changes_output_at_their_times():
    def separate_lead(get_labels):
        runner = BandSplitRunner(open_model(GUIDED_MODEL, 1), get_labels)
        return np.concatenate(
            [stems[0] for stems in runner.separate_blocks([make_noise(16000, 1)], SAMPLE_RATE, 16000)]
        )

    unguided = separate_lead(lambda times: np.full(len(times), REST))
    guided = separate_lead(lambda times: np.where(times > 0.76, INDEX["a"], REST))
    assert np.array_equal(unguided[:8000], guided[:8000])
    assert compute_error_db(unguided[12500:], guided[12500:]) > -20


def test_extract_vocals_with_song_model_equals_vocals_stem():
    audio, reporter = make_noise(9000, 2), JobReporter(thread_count=1)
    vocals = extract_vocals(ArraySource(audio, 22050), str(SONG_MODEL), reporter)
    assert np.array_equal(
        np.concatenate(list(vocals.read_blocks(4000))), separate_stems(audio, sample_rate=22050)["vocals"]
    )

    excerpt = extract_vocals(
        ArraySource(audio, SAMPLE_RATE), str(SONG_MODEL), reporter, range(3000, 5000)
    ).read(0, 9000)
    assert np.array_equal(excerpt, np.pad(separate_stems(audio[3000:5000])["vocals"], [(3000, 4000), (0, 0)]))

    with pytest.raises(UnchoirError, match="makes no vocals"):
        extract_vocals(ArraySource(audio, SAMPLE_RATE), str(GUIDED_MODEL), reporter)


def test_model_run_when_cancelled_stops_its_thread():
    def raise_cancelled():
        raise Cancelled

    thread_count = threading.active_count()
    with pytest.raises(Cancelled):
        open_model(SONG_MODEL, 1).run(
            {"spectrum": np.ones((1, 30_000, 65, 2, 2), np.float32)}, raise_cancelled
        )
    assert threading.active_count() <= thread_count


def test_stems_command_with_excerpt_names_device_and_writes_excerpt(unchoir, tmp_path):
    audio = make_noise(SAMPLE_RATE, 2)
    write_audio(tmp_path / "song.wav", audio)
    result = unchoir("stems", "song.wav", "--model", SONG_MODEL, "--start", 0.25, "--duration", 0.5)
    assert "on CPU" in result.stderr
    stems = [read_audio(tmp_path / "stems" / "song" / f"{name}.wav") for name in ("vocals", "instrumental")]
    assert compute_error_db(audio[4000:12000], sum(stems)) < -100


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: b"<html>", "damaged"),
        (lambda data: data.replace(b'"n_fft"', b'"n_ffx"'), "damaged"),
        (lambda data: data.replace(b'"remainder"', b'"remaindex"'), "damaged"),
        (lambda data: data.replace(b'"format": 1', b'"format": 9'), "later unchoir"),
        (lambda data: data.replace(b"unchoir", b"another"), "not an unchoir model"),
    ],
)
def test_stems_command_with_corrupt_model_prints_one_error_line(unchoir, tmp_path, home, corrupt, cause):
    (home / "models").mkdir()
    (home / "models" / "bad.onnx").write_bytes(corrupt(SONG_MODEL.read_bytes()))
    write_audio(tmp_path / "song.wav", make_noise(100, 2))
    result = unchoir("stems", "song.wav", "--model", "bad")
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert cause in result.stderr and "bad.onnx" in result.stderr
    assert "bad" in unchoir("models", "list").stdout


def test_open_model_with_unknown_operator_reports_runtime_error(tmp_path):
    path = tmp_path / "novel.onnx"
    path.write_bytes(SONG_MODEL.read_bytes().replace(b"MultiHeadAttention", b"MultiHeadInvention"))
    append_checksum(path)
    with pytest.raises(UnchoirError, match=r"cannot load it: .*MultiHeadInvention"):
        open_model(path, 1)


def test_open_model_with_flipped_bit_raises_error(tmp_path):
    data = bytearray(GUIDED_MODEL.read_bytes())
    data[data.rindex(b"heads.0.1.2.weight.T") + 400] ^= 0x10
    (tmp_path / "corrupt.onnx").write_bytes(data)
    with pytest.raises(UnchoirError, match="damaged"):
        open_model(tmp_path / "corrupt.onnx", 1)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("nothing", "no model is called"), ("gone.onnx", "No such file"), ("raw.ckpt", "models import")],
)
def test_stems_command_with_missing_model_prints_one_error_line(unchoir, tmp_path, name, cause):
    write_audio(tmp_path / "song.wav", make_noise(100, 2))
    result = unchoir("stems", "song.wav", "--model", name)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and cause in result.stderr


def test_open_model_with_unchanged_file_returns_cached_session(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(SONG_MODEL.read_bytes())
    assert open_model(path, 1) is open_model(path, 1)
    path.write_bytes(GUIDED_MODEL.read_bytes())
    assert open_model(path, 1).metadata.label_count


def test_read_metadata_of_band_split_model_returns_typed_fields():
    metadata = read_metadata(SONG_MODEL)
    assert isinstance(metadata, BandSplitMetadata) and metadata.is_int8
    assert metadata.stems == ("vocals", "instrumental")
    assert (metadata.sample_rate, metadata.channel_count, metadata.chunk_length) == (
        SAMPLE_RATE,
        2,
        CHUNK_LENGTH,
    )
