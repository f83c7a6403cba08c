"""The model's explicit targets: the automatic choice, `--part` with no score, and the tracking cache."""

import json
from dataclasses import replace

import mido
import numpy as np
import pytest
from support import DATA_DIRECTORY, read_audio, write_audio

from unchoir.engine import UnchoirError, UsageError, separate
from unchoir.engine.evaluation.examples import make_phonemes
from unchoir.engine.evaluation.metrics import compute_sdr, compute_si_sdr_improvement
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE, synthesize_voice
from unchoir.engine.guides.guide import Note
from unchoir.engine.guides.reader import read_parts
from unchoir.engine.guides.targets import TARGETS
from unchoir.engine.inference.metadata import read_metadata
from unchoir.engine.inference.registry import find_model
from unchoir.engine.methods.lead import classification, method, tracking_cache
from unchoir.engine.methods.lead.graph import Graph
from unchoir.engine.methods.lead.stereo_filter import estimate_group_image
from unchoir.engine.methods.lead.tracking import Tracking
from unchoir.engine.methods.lead.voice_parts import assign_tokens, name_parts

BENCHMARK_DIRECTORY = DATA_DIRECTORY / "bench" / "lead"
CHORALE = {
    "soprano": (72, 74, 71, 72, 69, 71, 72, 74, 72, 71, 69, 72),
    "alto": (64, 65, 62, 64, 65, 62, 64, 65, 64, 62, 60, 64),
    "tenor": (55, 57, 55, 57, 60, 55, 57, 59, 55, 56, 53, 55),
    "bass": (48, 50, 43, 45, 50, 47, 45, 43, 48, 52, 45, 48),
}


def synthesize_part(pitches, seed):
    notes = [Note(0.2 + 0.6 * index, 0.8 + 0.6 * index, pitch) for index, pitch in enumerate(pitches)]
    phonemes = make_phonemes(notes, ["ma", "ni", "lo", "me", "nu"])
    audio = synthesize_voice(
        notes, phonemes, round(7.6 * SAMPLE_RATE), 0.9 + 0.1 * seed, np.random.default_rng(seed)
    )
    return (0.05 * audio / audio.std()).astype(np.float32)


@pytest.fixture(scope="module")
def parts():
    return {name: synthesize_part(pitches, seed) for seed, (name, pitches) in enumerate(CHORALE.items())}


@pytest.fixture
def set_accompaniment(monkeypatch):
    """Return a function that overrides the model's classification of the accompaniment."""

    def set_class(has_accompaniment):
        def classify(*arguments):
            return replace(classification.classify_recording(*arguments), has_accompaniment=has_accompaniment)

        monkeypatch.setattr(method, "classify_recording", classify)

    return set_class


def test_bundled_model_metadata_lists_all_targets():
    assert tuple(read_metadata(find_model("lead")).targets) == TARGETS


def test_lead_with_equal_parts_selects_and_reports_top_voice(parts):
    mixture = sum(parts.values())
    result = separate(mixture, rate=SAMPLE_RATE)
    assert result.analysis["target"] == "top"
    assert "following the top voice; --part soloist selects a soloist instead" in result.notices
    assert compute_si_sdr_improvement(parts["soprano"], result.stems["lead"], mixture) > 8
    np.testing.assert_array_equal(
        separate(mixture, rate=SAMPLE_RATE, part="S.").stems["lead"], result.stems["lead"]
    )


def test_lead_with_activity_marks_has_same_classification_as_without(parts, monkeypatch):
    results = []

    def record_classification(*arguments):
        results.append(classification.classify_recording(*arguments))
        return results[-1]

    monkeypatch.setattr(method, "classify_recording", record_classification)
    for options in ({}, {"marker": ["0.2,3.2,*", "3.8,7.4,*"]}):
        separate(sum(parts.values()), rate=SAMPLE_RATE, **options)
    assert results[0] == results[1]


@pytest.mark.parametrize(("is_leaping", "is_soloist"), [(False, True), (True, False)])
def test_soloist_evidence_with_target_leaping_between_parts_selects_top_voice(is_leaping, is_soloist):
    frames, weights = np.arange(200), np.zeros((200, 4, 2), np.float32)
    weights[frames, 1 + is_leaping * (frames // 20 % 2), 0] = weights[:, 0, 1] = 1
    pitch = np.tile(np.float32([72, 64, 55]), (200, 1))
    tracking = Tracking(
        None,
        pitch,
        np.full_like(pitch, 9),
        weights,
        np.ones((200, 2)),
        np.ones((200, 4, 1)),
        None,
        None,
        None,
    )
    assert (tracking.sum_evidence(np.zeros(200, int), slice(None)).compute_logit() > 0) == is_soloist


def test_lead_with_single_voice_selects_soloist(parts):
    result = separate(parts["alto"], rate=SAMPLE_RATE)
    assert result.analysis["target"] == "soloist"
    assert compute_sdr(parts["alto"], result.stems["lead"]) > 18


def test_part_option_with_loud_inner_voice_selects_soloist_or_top_voice(parts):
    mixture = sum(parts.values()) + 1.5 * parts["alto"]
    for part, expected in (("soloist", "alto"), ("soprano", "soprano")):
        lead = separate(mixture, rate=SAMPLE_RATE, part=part).stems["lead"]
        assert compute_si_sdr_improvement(parts[expected], lead, mixture) > 5


def test_part_all_without_score_writes_four_stems_that_sum_to_input(parts, set_accompaniment):
    set_accompaniment(False)
    mixture = sum(parts.values())
    stems = separate(mixture, rate=SAMPLE_RATE, part="all").stems
    assert list(stems) == list(CHORALE)
    assert all(compute_si_sdr_improvement(parts[name], stems[name], mixture) > 4 for name in CHORALE)
    assert compute_sdr(mixture, sum(stems.values())) > 100


def test_assign_tokens_with_two_parts_on_one_voice_gives_weaker_part_the_free_voice():
    weights = np.float32([[[0.9, 0.55], [0.05, 0.4], [0.05, 0.05]]])
    assert assign_tokens(weights, np.float32([[1, 1]]))[0].argmax(0).tolist() == [0, 1]
    assert assign_tokens(weights[:, ::2], np.float32([[1]]))[0].argmax(0).tolist() == [0, 0]  # a unison


@pytest.mark.parametrize(
    ("pitches", "expected"),
    [
        ({"soprano": 69, "alto": 63, "bass": 50}, ["soprano", "alto", "bass"]),
        ({"soprano": 60, "tenor": 55, "bass": 48}, ["tenor", "baritone", "bass"]),
        ({"soprano": 64.5, "alto": 58, "bass": 49}, ["alto", "tenor", "bass"]),
        ({"soprano": 72, "alto": 67, "tenor": 61}, ["soprano-1", "soprano-2", "alto"]),
    ],
)
def test_name_parts_by_pitch_returns_names_of_choir_type(pitches, expected):
    assert name_parts(tuple(pitches), pitches) == dict(zip(expected, pitches, strict=True))


@pytest.mark.parametrize("names", [("soprano", "alto"), ("tenor", "bass")])
def test_part_all_with_two_part_choir_invents_no_part(parts, names):
    stems = separate(sum(parts[name] for name in names), rate=SAMPLE_RATE, part="all").stems
    assert set(stems) - {"instrumental"} == set(names)


def test_part_option_with_absent_part_warns(parts):
    result = separate(parts["tenor"] + parts["bass"], rate=SAMPLE_RATE, part="alto")
    assert "found little or no alto in the recording" in result.warnings


def test_part_all_with_resting_part_keeps_its_stem_silent(parts):
    rest = slice(round(8.6 * SAMPLE_RATE), None)
    mixture = np.concatenate([sum(parts.values()), parts["soprano"] + parts["alto"]])
    bass = separate(mixture, rate=SAMPLE_RATE, part="all").stems["bass"]
    assert bass[rest].std() < 0.03 * mixture[rest].std()


def test_part_all_with_accompaniment_writes_instrumental_and_reusable_score(
    parts, set_accompaniment, tmp_path
):
    set_accompaniment(True)
    path = write_audio(tmp_path / "choir.wav", mixture := sum(parts.values()), SAMPLE_RATE)
    result = separate(path, output=tmp_path, part="all", export_melody=True)
    assert list(result.stems) == [*CHORALE, "instrumental"]
    assert compute_sdr(mixture, sum(map(read_audio, result.stems.values()))[:, 0]) > 100
    (score,) = result.files
    for part, (name, pitches) in zip(read_parts(score), CHORALE.items(), strict=True):
        assert part.part == name.title()
        assert np.median([note.pitch for note in part.notes]) == pytest.approx(np.median(pitches), abs=3)

    stems = separate(mixture, rate=SAMPLE_RATE, part="all", melody=score).stems
    assert list(stems) == [*map(str.title, CHORALE), "instrumental"]
    assert all(compute_si_sdr_improvement(parts[name], stems[name.title()], mixture) > 3 for name in CHORALE)


def test_part_all_with_doubling_piano_moves_its_notes_to_instrumental(parts):
    choir, rng = sum(parts.values()), np.random.default_rng(0)
    piano, time = np.zeros_like(choir), np.arange(round(0.6 * SAMPLE_RATE))[:, None] / SAMPLE_RATE
    harmonics = np.arange(1, 9)
    for pitches in CHORALE.values():
        for index, pitch in enumerate(pitches):
            phases = 2 * np.pi * (440 * 2 ** ((pitch - 69) / 12) * harmonics * time + rng.random(8))
            note = (np.sin(phases) * np.exp(-time * (1.5 + 0.5 * harmonics)) / harmonics).sum(1)
            piano[round((0.2 + 0.6 * index) * SAMPLE_RATE) :][: len(note)] += note
    piano *= 0.7 * choir.std() / piano.std()
    stems = separate(choir + piano, rate=SAMPLE_RATE, part="all", instrumental=True).stems
    assert compute_si_sdr_improvement(piano, stems["instrumental"], choir + piano) > 2


@pytest.mark.parametrize("options", [{}, {"part": "alto"}])
def test_instrumental_option_writes_three_stems_and_keeps_lead(parts, options):
    times = np.arange(len(parts["alto"])) / SAMPLE_RATE
    drums = np.random.default_rng(0).normal(0, 0.1, len(times)) * np.exp(-30 * (times % 0.4))
    mixture = sum(parts.values()) + drums.astype(np.float32)
    stems = separate(mixture, rate=SAMPLE_RATE, instrumental=True, **options).stems
    assert list(stems) == ["lead", "backing", "instrumental"]
    assert compute_sdr(mixture, sum(stems.values())) > 100
    assert compute_sdr(separate(mixture, rate=SAMPLE_RATE, **options).stems["lead"], stems["lead"]) > 100
    assert compute_si_sdr_improvement(drums, stems["instrumental"], mixture) > 3


@pytest.mark.parametrize("is_group_spread", [False, True])
def test_estimate_group_image_with_one_side_spread_improves_on_mask(is_group_spread):
    rng = np.random.default_rng(0)
    shape = (3, 1, 200, 100)
    sources = (rng.normal(size=shape) + 1j * rng.normal(size=shape)) * rng.random(shape) ** 6
    images = sources * np.array([[0.7, 0.7], [1, 0.1], [0.1, 1]])[..., None, None]
    mixture = images.sum(0).astype(np.complex64)
    expected = mixture - images[0] if is_group_spread else images[0]
    magnitudes = np.linalg.norm([expected, mixture - expected], axis=1) * rng.lognormal(0, 1, (2, 200, 100))
    fraction = np.float32(magnitudes[0] / magnitudes.sum(0))
    error = np.linalg.norm(estimate_group_image(mixture, fraction) - expected)
    assert error < 0.9 * np.linalg.norm(mixture * fraction - expected)


def test_instrumental_option_with_model_without_targets_raises_error(parts, monkeypatch):
    monkeypatch.setattr(Graph, "has_targets", False)
    with pytest.raises(UnchoirError, match="lead has no all-voices target, which --instrumental needs"):
        separate(parts["alto"], rate=SAMPLE_RATE, instrumental=True)


def test_part_option_with_score_of_another_piece_still_follows_named_part(parts, tmp_path):
    score = mido.MidiFile(ticks_per_beat=480)
    for name, pitches in (("Soprano", (80, 67, 78, 69, 82, 66)), ("Alto", (58, 70, 59, 68, 57, 66))):
        track = score.add_track(name)
        for pitch in pitches * 4:
            track += [mido.Message("note_on", note=pitch), mido.Message("note_off", note=pitch, time=300)]
    score.save(tmp_path / "other.mid")
    mixture = sum(parts.values())
    result = separate(mixture, rate=SAMPLE_RATE, melody=tmp_path / "other.mid", part="alto")
    assert "other.mid" in result.warnings[0]
    assert compute_si_sdr_improvement(parts["alto"], result.stems["lead"], mixture) > 4


def test_evaluate_with_part_stems_scores_every_part(unchoir, parts, set_accompaniment, tmp_path):
    set_accompaniment(True)
    references = {**parts, "accompaniment": np.random.default_rng(0).normal(0, 0.02, len(parts["alto"]))}
    for name, audio in {**references, "mix": sum(references.values())}.items():
        write_audio(tmp_path / "choir" / f"{name}.wav", audio, SAMPLE_RATE)
    score = json.loads(unchoir("evaluate", "choir", "--json").stdout)
    assert (score["guide"], list(score["parts"])) == ("none", list(CHORALE))
    assert min(score["parts"].values()) > 4
    assert score["instrumental"] > 1
    assert "tenor" in unchoir("evaluate", "choir").stdout


def test_part_option_with_unknown_name_lists_choices(parts):
    with pytest.raises(UsageError, match="'descant': without a score, expected one of soloist, soprano"):
        separate(parts["alto"], rate=SAMPLE_RATE, part="descant")


def record_tracked_frames(monkeypatch):
    """Return a list that receives the number of output frames of each tracker run."""
    frame_counts, track_voices = [], Graph.track_voices

    def count_frames(graph, window):
        frame_counts.append(len(window.notes[window.output_frames]))
        return track_voices(graph, window)

    monkeypatch.setattr(Graph, "track_voices", count_frames)
    return frame_counts


def test_part_all_with_score_of_crossed_parts_follows_notes_in_one_tracker_pass(parts, monkeypatch, tmp_path):
    singers = {"Soprano": "soprano", "Alto": "tenor", "Tenor": "alto", "Bass": "bass"}
    score = mido.MidiFile(ticks_per_beat=500)  # a tick is 1 ms
    for name, singer in singers.items():
        track = score.add_track(name)
        for index, pitch in enumerate(CHORALE[singer]):
            track.append(mido.Message("note_on", note=pitch, time=0 if index else 200))
            track.append(mido.Message("note_off", note=pitch, time=600))
    score.save(path := tmp_path / "score.mid")
    mixture, frame_counts = sum(parts.values()), record_tracked_frames(monkeypatch)
    stems = separate(mixture, rate=SAMPLE_RATE, part="all", melody=path).stems
    assert sum(frame_counts) == pytest.approx(len(mixture) / SAMPLE_RATE / 0.024, abs=5)
    for name, singer in singers.items():
        assert compute_si_sdr_improvement(parts[singer], stems[name], mixture) > 5


def test_lead_automatic_choice_tracks_each_window_once(parts, monkeypatch):
    mixture = np.tile(sum(parts.values()), 2)
    expected = separate(mixture, rate=SAMPLE_RATE).stems["lead"]
    frame_counts = record_tracked_frames(monkeypatch)
    monkeypatch.setattr(tracking_cache, "_MAX_MEMORY_BYTES", 1)  # the cache overflows to its file
    np.testing.assert_array_equal(separate(mixture, rate=SAMPLE_RATE).stems["lead"], expected)
    assert len(frame_counts) > 1
    assert sum(frame_counts) == pytest.approx(len(mixture) / SAMPLE_RATE / 0.024, abs=5)


def test_lead_preview_uses_choice_of_whole_recording(parts, tmp_path):
    choir = sum(parts.values())
    solo = choir + 3 * parts["alto"]
    assert separate(solo, rate=SAMPLE_RATE).analysis["target"] == "soloist"
    path = write_audio(tmp_path / "piece.wav", np.concatenate([solo, *[choir] * 5]), SAMPLE_RATE)
    assert separate(path, output=tmp_path, duration=3).analysis["target"] == "top"


@pytest.mark.slow
@pytest.mark.skipif(not BENCHMARK_DIRECTORY.exists(), reason="needs the benchmark recordings")
@pytest.mark.parametrize(
    ("case", "expected_target"),
    [
        ("band-otamajakushi", "soloist"),
        ("english-male01", "soloist"),
        ("hall-1111", "top"),
        ("choir-2222", "top"),
    ],
)
def test_lead_on_real_recordings_selects_expected_target(tmp_path, case, expected_target):
    directory = BENCHMARK_DIRECTORY / case
    result = separate(directory / "mix.flac", output=tmp_path)
    assert result.analysis["target"] == expected_target
    assert (
        compute_si_sdr_improvement(
            read_audio(directory / "lead.flac"),
            read_audio(result.stems["lead"]),
            read_audio(directory / "mix.flac"),
        )
        > 5
    )
