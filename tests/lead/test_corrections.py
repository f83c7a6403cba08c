"""`--follow` replaces the singer in its range, and changes nothing else."""

from dataclasses import replace

import numpy as np
import pytest
from support import DATA_DIRECTORY, read_audio, write_audio

from unchoir.engine import separate
from unchoir.engine.audio.resample import resample
from unchoir.engine.errors import UnchoirError
from unchoir.engine.evaluation.examples import make_choir_example
from unchoir.engine.evaluation.metrics import compute_sdr, compute_si_sdr
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE
from unchoir.engine.execution.runner import run_request
from unchoir.engine.jobs.analysis import CORRECTION_MARGIN_SECONDS, parse_analysis
from unchoir.engine.jobs.option_types import Correction
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.lead.graph import Graph
from unchoir.engine.methods.lead.pitch_track import LeadTrack
from unchoir.engine.methods.lead.tracking import WindowPredictions
from unchoir.engine.methods.lead.voice_linking import Candidates, find_adjacent_voice, follow_seed

PARTS = make_choir_example().stems
MIXTURE = sum(PARTS.values())


def slice_seconds(samples, start, end, sample_rate=SAMPLE_RATE):
    return samples[round(start * sample_rate) : round(end * sample_rate)]


def separate_short(samples=MIXTURE, **options):
    return separate(slice_seconds(samples, 0, 3), rate=SAMPLE_RATE, **{"part": "soprano", **options})


def get_lead_pitch(result, time):
    lines = parse_analysis("lead", result.analysis).voices
    (line,) = [line for line in lines if line.is_lead and line.start <= time < line.end]
    return line.pitches[int((time - line.start) / (line.end - line.start) * len(line.pitches))]


@pytest.mark.parametrize(
    ("corrections", "part", "expected_pitch"),
    [
        (["lower"], "alto", 66),
        (["lower", "lower"], "tenor", 57),
        (["bass", "higher"], "tenor", 57),
        (["F#4"], "alto", 66),
    ],
)
def test_follow_with_quartet_selects_named_singer(corrections, part, expected_pitch):
    result = separate_short(follow=[f"0.3,2.2,{who}" for who in corrections])
    scores = {
        name: compute_si_sdr(slice_seconds(samples, 0.4, 2.1), slice_seconds(result.stems["lead"], 0.4, 2.1))
        for name, samples in PARTS.items()
    }
    assert max(scores, key=scores.get) == part
    assert get_lead_pitch(result, 1) == pytest.approx(expected_pitch, abs=1)
    assert get_lead_pitch(result, 2.7) == pytest.approx(74, abs=1)
    assert [correction["error"] for correction in result.analysis["corrections"]] == [""] * len(corrections)


def test_follow_in_guide_rest_overrides_guide():
    options = {"part": None, "note": ["0.25,1.25,D5"], "follow": ["1.5,2.2,G4", "0.5,1,none"]}
    lead = separate_short(**options).stems["lead"]
    assert compute_si_sdr(slice_seconds(PARTS["alto"], 1.55, 2.15), slice_seconds(lead, 1.55, 2.15)) > 0
    assert np.abs(slice_seconds(lead, 0.6, 0.9)).max() < 1e-6 < slice_seconds(lead, 1.1, 1.2).std()


@pytest.mark.slow
def test_follow_in_stereo_changes_only_its_range_and_excerpt_equals_whole(tmp_path, monkeypatch):
    angles, sample_rate = np.float32([0.3, 0.6, 0.9, 1.2]), 44_100
    panned = sum(
        part * [np.cos(angle), np.sin(angle)] for part, angle in zip(PARTS.values(), angles, strict=True)
    )
    path = write_audio(tmp_path / "take.wav", resample(panned, SAMPLE_RATE, sample_rate), sample_rate)
    request = Request("lead", path, tmp_path, part="soprano", follow=(Correction(1, 3, "lower"),))

    def read_stems(**changes):
        return np.hstack(list(map(read_audio, run_request(replace(request, **changes)).stems.values())))

    before = read_stems()
    request = replace(request, follow=(*request.follow, Correction(6, 7.9, "bass")))
    after = read_stems()
    start, end = 6 - CORRECTION_MARGIN_SECONDS, 7.9 + CORRECTION_MARGIN_SECONDS
    assert compute_sdr(*(slice_seconds(stems[:, :2], 6, 7.9, sample_rate) for stems in (before, after))) < 3
    slice_seconds(before, start, end, sample_rate)[:] = read_stems(start=start, duration=end - start)
    np.testing.assert_array_equal(before, after)

    masked_frames, run_masker = [], Graph._run_masker

    def count_masked_frames(graph, window, *arguments):
        masked_frames.append(len(window.notes[window.output_frames]))
        return run_masker(graph, window, *arguments)

    monkeypatch.setattr(Graph, "_run_masker", count_masked_frames)
    monkeypatch.setattr(Graph, "track_voices", None)  # the first preview has cached its results
    read_stems(start=start, duration=end - start, follow=(Correction(6, 7.2, "tenor"),))
    assert sum(masked_frames) == 50


def test_follow_with_stereo_instrumental_changes_no_stem_outside_its_range():
    panned = PARTS["soprano"] * np.float32([0.9, 0.3]) + PARTS["tenor"] * np.float32([0.3, 0.9])
    before, after = (
        np.hstack(list(separate_short(panned, instrumental=True, follow=follow).stems.values()))
        for follow in (None, ["1,2,lower"])
    )
    changed_times = np.flatnonzero((before != after).any(1)) / SAMPLE_RATE
    assert changed_times[[0, -1]] == pytest.approx([1, 2], abs=CORRECTION_MARGIN_SECONDS)


def test_follow_without_other_voice_or_outside_audio_warns_and_changes_nothing():
    expected_reasons = {
        "0,3,lower": "no lower voice sings there",
        "0,3,higher": "no higher voice sings there",
        "0,3,40": "no voice at pitch 40 sings there",
        "0,3,bass": "no separate bass sings there",
        "3,1e+300,lower": "it is outside the audio, which ends at 3.0 s",
        "-2,-1,none": "it is outside the audio, which ends at 3.0 s",
        "1.01,1.011,none": "it is shorter than one frame of 24 ms",
    }
    result = separate_short(PARTS["alto"], part="soloist", follow=list(expected_reasons))
    expected = [f"ignored --follow {text}: {reason}" for text, reason in expected_reasons.items()]
    assert (
        result.warnings == [correction["error"] for correction in result.analysis["corrections"]] == expected
    )
    np.testing.assert_array_equal(
        result.stems["lead"], separate_short(PARTS["alto"], part="soloist").stems["lead"]
    )


def test_follow_with_all_parts_or_model_without_targets_raises_error(monkeypatch):
    with pytest.raises(UnchoirError, match="cannot be combined with --part all"):
        separate_short(part="all", follow=["0,1,lower"])
    monkeypatch.setattr(Graph, "has_targets", False)
    with pytest.raises(UnchoirError, match="no voice targets, which --follow needs"):
        separate_short(part=None, follow=["0,1,lower"])


@pytest.mark.slow
@pytest.mark.parametrize("start", [5, 8])
def test_follow_lower_in_real_quartet_separates_alto(start):
    directory = DATA_DIRECTORY / "bench" / "parts" / "satb-1111"
    if not directory.exists():
        pytest.skip("needs the benchmark data")
    mixture, alto = (read_audio(directory / name) for name in ("mix.flac", "alto.flac"))
    options = {"follow": [f"{start},15,lower"], "start": start, "duration": 15 - start}
    result = separate(mixture, rate=16_000, part="soprano", **options)
    assert compute_si_sdr(slice_seconds(alto, start, 15, 16_000), result.stems["lead"]) > 3


def test_follow_seed_without_matching_target_links_candidates_through_lead_rest():
    lower_pitch = np.repeat(np.float32([60, 62, 0, 59]), 20)
    pitch = np.stack([np.full(80, 67), np.where(lower_pitch, lower_pitch, 90), np.full(80, 48)], 1)
    pitch = np.random.default_rng(0).permuted(pitch.astype(np.float32), axis=1)
    weights = np.pad(pitch == 67, ((0, 0), (0, 1)))[..., None].astype(np.float32)
    candidates = Candidates(pitch, (pitch < 90).astype(np.float32), weights)
    lead_pitch = np.repeat(np.float32([67, 0, 67, 67]), 20)
    target_index, line = follow_seed(candidates, find_adjacent_voice(candidates, lead_pitch, -1), lead_pitch)
    assert target_index is None
    np.testing.assert_array_equal(line[lower_pitch > 0], lower_pitch[lower_pitch > 0])


def test_lead_track_with_confident_leap_to_bass_flags_it_until_corrected():
    pitch, weights = np.tile(np.float32([72, 48]), (600, 1)), np.tile(np.float32([1, 0, 0]), (600, 1))
    weights[200:300] = 0, 1, 0
    track = LeadTrack(600, 40)
    track.add_predictions(slice(0, 600), WindowPredictions(pitch, weights, pitch > 0, 0, None, None, None))
    (span,) = track.find_low_confidence_spans()
    assert span == pytest.approx((5, 7.5), abs=0.3)
    backing = [(round(line.start), set(line.pitches)) for line in track.extract_lines() if not line.is_lead]
    assert backing == [(0, {48}), (5, {72}), (7, {48})]
    track.apply_correction(slice(200, 300), pitch[200:300, 0])
    assert not track.find_low_confidence_spans()
    lines = [(line.is_lead, set(line.pitches)) for line in track.extract_lines()]
    assert lines == [(True, {72}), (False, {48})]
