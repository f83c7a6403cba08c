"""Practice mixes and the karaoke track: content, names, tempo and headroom."""

import tracemalloc

import av
import numpy as np
import pytest
from support import read_audio, write_mix

from unchoir.engine import separate
from unchoir.engine.audio.source import BLOCK_FRAMES, ArraySource
from unchoir.engine.evaluation.metrics import compute_sdr
from unchoir.engine.execution.manifest import ResultIndex
from unchoir.engine.execution.rendering import separate_to_arrays, separate_to_files
from unchoir.engine.execution.runner import JobReporter, run_request
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.session import Session
from unchoir.engine.methods.base import Separator
from unchoir.engine.methods.lead.mixes import build_mixes

SAMPLE_RATE = 16000
TIMES = np.arange(SAMPLE_RATE)[:, None] / SAMPLE_RATE
ALTO, BASS, PIANO = (np.float32(0.2 * np.sin(2 * np.pi * hertz * TIMES)) for hertz in (440, 147, 1047))
CHOIR = {"alto": ALTO, "bass": BASS, "instrumental": PIANO}
KINDS = ["louder", "alone", "without", "panned"]


class KnownStemSeparator(Separator):
    """Returns the given stems, with the mixes of the lead method."""

    def __init__(self, stems, request):
        self.stem_names, self._stems = list(stems), list(stems.values())
        self.mixes = build_mixes(request, self.stem_names, [name for name in stems if name != "instrumental"])

    def separate_blocks(self, blocks):
        position = 0
        for block in blocks:
            yield [stem[position : position + len(block)] for stem in self._stems[:-1]]
            position += len(block)

    def get_analysis(self):
        raise NotImplementedError


def prepare_job(stems, piece="Ave", **options):
    request = Request.from_options("lead", f"{piece}.wav", options)
    source = ArraySource(sum(stems.values()), SAMPLE_RATE)
    return source, request, KnownStemSeparator(stems, request), JobReporter()


def render_mixes(stems, **options):
    return separate_to_arrays(*prepare_job(stems, **options))[1]


def test_practice_mix_each_kind_has_its_gains():
    mixes = render_mixes(CHOIR, practice=True, practice_mix=KINDS)
    expected = {
        "practice-alto": ALTO + 0.3 * (BASS + PIANO),
        "Ave - alto (louder)": ALTO + 0.3 * (BASS + PIANO),
        "Ave - bass (alone)": BASS + 0.3 * PIANO,
        "Ave - bass (without)": ALTO + PIANO,
        "Ave - alto (panned)": np.hstack([ALTO, BASS + PIANO]),
    }
    assert len(mixes) == 10
    for name, samples in expected.items():
        assert mixes[name].shape == samples.shape and compute_sdr(samples, mixes[name]) > 100


@pytest.mark.parametrize("channel_gains", [[1, 1], [1, -1], [1] * 6])
def test_practice_mix_panned_is_stereo_at_full_level(channel_gains):
    stems = {name: stem * np.float32(channel_gains) for name, stem in CHOIR.items()}
    panned = render_mixes(stems, practice_mix="panned")["Ave - alto (panned)"]
    assert compute_sdr(np.hstack([ALTO, BASS + PIANO]), panned) > 100


def test_karaoke_is_input_without_lead_at_original_tempo():
    stems = {"lead": ALTO, "backing": BASS, "instrumental": PIANO}
    mixes = render_mixes(stems, karaoke=True, practice_speed=0.8)
    assert compute_sdr(BASS + PIANO, mixes["Ave (karaoke)"]) > 100


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, []),
        ({"practice_speed": 0.8}, ["Ave - lead (louder, 0.8x)", "Ave - backing (louder, 0.8x)"]),
        ({"practice_speed": 0.8, "practice": True}, ["practice-lead", "practice-backing"]),
        ({"practice_mix": ["alone", "alone"], "part": "A."}, ["Ave - alto (alone)"]),
    ],
)
def test_build_mixes_options_select_names(options, expected):
    assert list(render_mixes({"lead": ALTO, "backing": BASS}, **options)) == expected


def test_practice_mix_long_names_keep_part_and_kind(tmp_path):
    stems = {"𝄞" * 60 + "1": ALTO, "𝄞" * 60 + "2": BASS, "Low/Bass": PIANO}
    job = prepare_job(stems, "𝄢" * 60, practice_mix="without", practice_speed=0.855, format="flac")
    names = [path.name for path in separate_to_files(*job, tmp_path).files]
    assert len(set(names)) == 3 and names[2].endswith("𝄢 - Low_Bass (without, 0.855x).flac")
    assert all(name.startswith("𝄢" * 10) and name.endswith("(without, 0.855x).flac") for name in names)


def test_build_mixes_long_piece_names_stay_distinct():
    title = "Mozart - Requiem in D minor K626 - rehearsal 2026-01-10"
    pieces = [f"{title} - 03 Dies irae", *(f"{title} - take {number} - {title}" for number in (1, 2))]
    stems, options = (
        {"lead": ALTO, "backing": BASS},
        {"part": "alto", "practice_mix": "alone", "karaoke": True},
    )
    names = [mix.file_name for piece in pieces for mix in prepare_job(stems, piece, **options)[2].mixes]
    assert names[:2] == [f"{pieces[0]} - alto (alone)", f"{pieces[0]} (karaoke)"]
    assert len(set(names)) == 6 and max(map(len, names)) < 100


@pytest.mark.parametrize("speed", [0.5, 0.8, 1.5])
def test_practice_speed_scales_time_and_keeps_pitch(speed):
    alto = np.concatenate([0 * ALTO, ALTO, 0 * ALTO, ALTO])
    mixes = render_mixes({"alto": alto, "bass": 0 * alto}, practice_speed=speed)
    mix = mixes[f"Ave - alto (louder, {speed}x)"][:, 0]
    assert len(mix) == round(len(alto) / speed)
    assert np.abs(np.fft.rfft(mix)).argmax() * SAMPLE_RATE / len(mix) == pytest.approx(440, abs=1)
    for start, expected_level in [(0, 0), (1, ALTO.std()), (2, 0), (3, ALTO.std())]:
        second = mix[
            round((start + 0.06) * SAMPLE_RATE / speed) : round((start + 0.94) * SAMPLE_RATE / speed)
        ]
        assert second.std() == pytest.approx(expected_level, abs=0.003)


@pytest.mark.parametrize(("frame_count", "channel_count"), [(1, 1), (100, 2), (3000, 6), (3000, 64)])
def test_practice_speed_any_shape_has_exact_length(frame_count, channel_count):
    stems = {name: np.tile(stem[:frame_count], channel_count) for name, stem in CHOIR.items()}
    for speed in (0.5, 1.5):
        shapes = {mix.shape for mix in render_mixes(stems, practice_speed=speed).values()}
        assert shapes == {(round(frame_count / speed), channel_count)}


@pytest.mark.parametrize("format_name", ["wav16", "flac", "mp3"])
def test_practice_mix_above_full_scale_is_not_clipped(tmp_path, format_name):
    # The parts cancel in the input, but not in the mixes.
    alto = np.concatenate([ALTO, 7 * ALTO])
    job = prepare_job({"alto": alto, "bass": -0.5 * alto}, practice_mix="alone", format=format_name)
    mix = read_audio(separate_to_files(*job, tmp_path).files[0])
    quiet, loud = mix[:15000], mix[17000:]
    assert mix.shape == alto.shape and compute_sdr(alto[:15000], quiet) > (20 if format_name == "mp3" else 70)
    assert 0.7 < np.abs(mix).max() < 0.9995
    assert compute_sdr(loud, alto[17000:] * loud.std() / alto[17000:].std()) > 35  # clipping gives 17 dB


def test_practice_pack_long_input_has_constant_memory(tmp_path):
    def measure_peak_bytes(block_count):
        alto = np.resize(ALTO, (block_count * BLOCK_FRAMES, 1))
        options = {"part": "alto", "practice_mix": "panned", "practice_speed": 0.8, "format": "wav16"}
        job = prepare_job({"lead": alto, "backing": alto}, **options)
        (directory := tmp_path / str(block_count)).mkdir()
        tracemalloc.start()
        try:
            separate_to_files(*job, directory)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_bytes(8) * 1.5 > measure_peak_bytes(24)


def test_separate_mono_vector_returns_stereo_panned_mix():
    mixture = (ALTO + BASS)[:, 0]
    result = separate(mixture, rate=SAMPLE_RATE, practice_mix=["panned"], karaoke=True)
    assert compute_sdr(mixture, result.mixes["audio - lead (panned)"].sum(axis=1)) > 100
    assert compute_sdr(mixture, result.mixes["audio (karaoke)"] + result.stems["lead"]) > 100


def test_session_practice_pack_is_done_until_an_mp3_is_truncated(tmp_path):
    write_mix(tmp_path / "Ave.wav")
    (tmp_path / "choir.toml").write_text(
        'version = 1\n[[job]]\ninput = "Ave.wav"\npart = "alto"\nformat = "mp3"\n'
        'practice-mix = ["louder", "panned"]\npractice-speed = 0.8\n'
    )
    (request,) = Session.open(tmp_path / "choir.toml").build_requests()
    louder, panned = run_request(request).files
    assert (louder.name, panned.name) == ("Ave - alto (louder, 0.8x).mp3", "Ave - alto (panned, 0.8x).mp3")
    with av.open(f"file:{panned}") as container:
        assert (container.metadata["title"], container.metadata["artist"]) == (panned.stem, "alto")
    assert read_audio(panned).shape == (20000, 2) and ResultIndex().find_result(request)
    panned.write_bytes(panned.read_bytes()[:-1])
    assert not ResultIndex().find_result(request)


def test_build_mixes_part_selected_by_number_uses_score_name():
    request = Request.from_options("lead", "Ave.wav", {"part": "2", "practice-mix": "alone"})
    (mix,) = build_mixes(request, ["lead", "backing"], ["lead", "backing"], "Alto")
    assert mix.name == "Ave - Alto (alone)"
