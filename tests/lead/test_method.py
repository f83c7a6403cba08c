import re
from unittest.mock import Mock

import numpy as np
import pytest
from support import read_audio, write_audio

from unchoir.engine import separate
from unchoir.engine.errors import UnchoirError
from unchoir.engine.evaluation.examples import make_quartet_example
from unchoir.engine.evaluation.metrics import compute_sdr, compute_si_sdr_improvement
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE, synthesize_voice
from unchoir.engine.guides.guide import Lyric, Note, Span, Unit
from unchoir.engine.guides.reader import read_parts
from unchoir.engine.inference.metadata import append_checksum
from unchoir.engine.inference.onnx_session import Model
from unchoir.engine.inference.registry import find_model
from unchoir.engine.methods.lead.note_segmentation import quantize_pitch
from unchoir.engine.methods.lead.pitch_track import LeadTrack
from unchoir.engine.methods.lead.results import warn_low_confidence
from unchoir.engine.methods.lead.tracking import WindowPredictions

UPPER_PITCHES, LOWER_PITCHES = (72, 74, 76, 72, 71, 74, 72, 69), (55, 53, 55, 52, 55, 58, 52, 53)
"""No note is an octave or a twelfth above the other voice, where all its partials would be shared."""


@pytest.fixture(scope="module")
def song(tmp_path_factory):
    example = make_quartet_example()
    melody = example.save(tmp_path_factory.mktemp("song")).melody
    return example.stems["lead"], example.stems["backing"], melody


def synthesize_part(pitches, vocal_tract_scale=1.0):
    notes = [Note(0.5 * index, 0.5 * (index + 1), pitch) for index, pitch in enumerate(pitches)]
    vowels = [Lyric(note.start, note.end, "aeo"[index % 3], Unit.PHONEME) for index, note in enumerate(notes)]
    rng = np.random.default_rng(pitches)  # no mask can separate partials that have the same vibrato
    return synthesize_voice(notes, vowels, len(notes) * SAMPLE_RATE // 2, vocal_tract_scale, rng).astype(
        np.float32
    )


def separate_lead(mixture, **options):
    return separate(mixture, rate=SAMPLE_RATE, **options).stems["lead"]


def test_lead_in_long_guide_rest_skips_masker(song, tmp_path, monkeypatch):
    segment_lengths, run_model = [], Model.run

    def record_segments(model, inputs):
        segment_lengths.append(inputs["segment_spectrum"].shape[1])
        return run_model(model, inputs)

    monkeypatch.setattr(Model, "run", record_segments)
    separate_lead(song[0] + song[1])
    unguided_frame_count = sum(segment_lengths)
    segment_lengths.clear()
    (tmp_path / "sings.txt").write_text("0.25\t2.4\t*\n5.8\t8.25\t*\n")
    assert separate_lead(song[0] + song[1], lyrics=tmp_path / "sings.txt").any()
    assert sum(segment_lengths) < 0.9 * unguided_frame_count


def test_lead_in_guide_rest_is_silent(song, tmp_path):
    (tmp_path / "sings.txt").write_text("0.25\t3\t*\n5\t8.25\t*\n")
    lead = separate_lead(song[0] + song[1], lyrics=tmp_path / "sings.txt")
    assert np.abs(lead[round(3.2 * SAMPLE_RATE) : round(4.8 * SAMPLE_RATE)]).max() < 1e-6
    assert lead[SAMPLE_RATE : 3 * SAMPLE_RATE].std() > 0.01


@pytest.mark.slow
def test_lead_with_inverted_channel_matches_mono_score(song):
    lead, backing, melody = song
    mono_improvement = compute_si_sdr_improvement(
        lead, separate_lead(lead + backing, melody=melody), lead + backing
    )
    for lead_polarity, backing_polarity in ((-1, -1), (-1, 1), (1, -1)):
        expected = lead * np.float32([1, lead_polarity])
        mixture = expected + backing * np.float32([1, backing_polarity])
        assert (
            compute_si_sdr_improvement(expected, separate_lead(mixture, melody=melody), mixture)
            > mono_improvement - 0.5
        )


@pytest.mark.slow
def test_lead_with_distinct_pan_exceeds_mono_score(song):
    lead, backing, melody = song
    mono_improvement = compute_si_sdr_improvement(
        lead, separate_lead(lead + backing, melody=melody), lead + backing
    )
    expected = lead * np.float32([0.707, 0.707])
    mixture = expected + backing * np.float32([0.95, 0.31])
    assert (
        compute_si_sdr_improvement(expected, separate_lead(mixture, melody=melody), mixture)
        > mono_improvement + 2
    )


@pytest.mark.slow
def test_lead_at_other_level_and_thread_count_is_unchanged(song):
    mixture = np.tile(song[0] + song[1], (2, 1))
    lead = separate_lead(mixture, threads=1)
    assert compute_sdr(lead, separate_lead(mixture * np.float32(2**-20), threads=3) * 2**20) > 80


def test_lead_across_window_boundaries_has_no_clicks():
    sustained_note = synthesize_part([64] * 34)
    backing = separate(sustained_note, rate=SAMPLE_RATE).stems["backing"]
    curvature = np.abs(np.diff(backing, 2))[SAMPLE_RATE:-SAMPLE_RATE]
    assert curvature.max() < 0.5 * np.abs(np.diff(sustained_note, 2)).max()
    assert compute_sdr(sustained_note, sustained_note - backing) > 18


def test_lead_with_excerpt_uses_matching_guide_segment(song):
    lead, backing, melody = song
    span = slice(3 * SAMPLE_RATE, 7 * SAMPLE_RATE)
    excerpt = separate_lead(lead + backing, melody=melody, start=3, duration=4)
    assert compute_si_sdr_improvement(lead[span], excerpt, (lead + backing)[span]) > 8


def test_export_melody_without_guide_writes_reusable_sung_notes(tmp_path):
    upper, lower = synthesize_part(UPPER_PITCHES), synthesize_part(LOWER_PITCHES, 1.2)
    input_path = write_audio(tmp_path / "take.wav", upper + 0.5 * lower, SAMPLE_RATE)
    (melody,) = separate(input_path, output=tmp_path, export_melody=True).files
    notes = read_parts(melody)[0].notes
    exported_pitches = [
        next(note.pitch for note in notes if note.start < 0.5 * index + 0.3 < note.end) for index in range(8)
    ]
    assert exported_pitches == list(UPPER_PITCHES)
    quiet_lead_mixture = 0.6 * upper + lower
    assert (
        compute_si_sdr_improvement(
            upper, separate_lead(quiet_lead_mixture, melody=melody), quiet_lead_mixture
        )
        > 10
    )


def test_part_all_with_score_writes_stem_and_practice_mix_per_part(tmp_path):
    import mido

    score = mido.MidiFile(ticks_per_beat=480)
    for name, pitches in (("High", UPPER_PITCHES), ("Low/Bass", LOWER_PITCHES)):
        track = score.add_track(name)
        for pitch in pitches:
            track += [mido.Message("note_on", note=pitch), mido.Message("note_off", note=pitch, time=480)]
    score.save(tmp_path / "score.mid")
    parts = {"High": synthesize_part(UPPER_PITCHES), "Low/Bass": synthesize_part(LOWER_PITCHES, 1.2)}
    input_path = write_audio(tmp_path / "take.wav", mixture := sum(parts.values()), SAMPLE_RATE)

    result = separate(input_path, output=tmp_path, melody=tmp_path / "score.mid", part="all", practice=True)

    stems = {name: read_audio(path)[:, 0] for name, path in result.stems.items()}
    assert all(compute_si_sdr_improvement(parts[name], stems[name], mixture) > 10 for name in parts)
    assert compute_sdr(mixture, sum(stems.values())) > 100
    assert [path.name for path in result.files] == ["practice-High.wav", "practice-Low_Bass.wav"]
    assert compute_sdr(stems["High"] + 0.3 * stems["Low/Bass"], read_audio(result.files[0])[:, 0]) > 100


def test_find_low_confidence_spans_with_tied_voices_returns_their_span():
    lead = np.tile(np.float32([0.98, 0.02, 0]), (400, 1))
    lead[200:300] = 0.5, 0.5, 0
    track = LeadTrack(400, 40)
    pitch = np.tile(np.float32([60, 67]), (400, 1))
    track.add_predictions(slice(0, 400), WindowPredictions(pitch, lead, pitch > 0, 0, None, None, None))
    ((start, end),) = track.find_low_confidence_spans()
    assert 4.5 < start < 5.5
    assert 7 < end < 8


@pytest.mark.parametrize(("glide_frame_count", "span_count"), [(1, 1), (3, 0)])
def test_find_low_confidence_spans_with_alternating_pitches_flags_only_leaps(glide_frame_count, span_count):
    pitch = np.full(400, 60, np.float32)
    pitch[200:280] += np.tile(np.repeat([5, 0], 8), 5)
    glide = np.ones(glide_frame_count) / glide_frame_count
    pitch = np.float32(60 + np.convolve(pitch - 60, glide, "same"))[:, None]
    lead = np.tile(np.float32([1, 0]), (400, 1))
    track = LeadTrack(400, 40)
    track.add_predictions(slice(0, 400), WindowPredictions(pitch, lead, pitch > 0, 0, None, None, None))
    assert track.find_low_confidence_spans() == [pytest.approx((5, 6.8), abs=0.3)] * span_count


def test_lead_with_ambiguous_middle_voice_warns_of_low_confidence():
    result = separate(synthesize_part(UPPER_PITCHES), rate=SAMPLE_RATE)
    assert re.fullmatch(
        r"running lead on CPU\nfollowing the (soloist|top voice); [^\n]*", "\n".join(result.notices)
    )
    assert not result.warnings
    outer_voices = synthesize_part([60, 62, 64, 65, 67, 69] * 2) + synthesize_part(
        [48, 50, 46, 48, 47, 45] * 2
    )
    middle_voice = synthesize_part([56, 58, 58, 57, 55, 54] * 2)
    # Bisect for the gain at which the model's choice changes from the highest voice to the loudest.
    low_gain, high_gain = 1.0, 4.0
    for _ in range(7):
        gain = (low_gain + high_gain) / 2
        result = separate(outer_voices + gain * middle_voice, rate=SAMPLE_RATE)
        low_gain, high_gain = (gain, high_gain) if result.analysis["target"] == "top" else (low_gain, gain)
    assert re.fullmatch(
        r"low confidence in the choice of singer at 0:0\d-0:.*with --follow", result.notices[-1]
    )


def test_warn_low_confidence_with_span_inside_one_second_gives_range_that_follow_accepts():
    track, reporter = Mock(), Mock()
    track.find_low_confidence_spans.return_value = [Span(1.6, 2.4), Span(59.7, 61.2)]
    warn_low_confidence(track, False, reporter)
    assert reporter.report_notice.call_args.args[0].endswith("at 0:01-0:03, 0:59-1:02")


def test_quantize_pitch_with_vibrato_and_detuning_returns_whole_semitones():
    time = np.arange(200) / 100
    pitch = np.where(time < 1, 60, 62) - 0.4 + 0.6 * np.sin(2 * np.pi * 5.5 * time)
    pitch[150:160] = 0
    note_numbers = quantize_pitch(pitch.astype(np.float32), 100)
    assert set(note_numbers[:97]) == {60}
    assert set(note_numbers[103:150]) == set(note_numbers[160:]) == {62}
    assert not note_numbers[150:160].any()


@pytest.mark.parametrize("defect", ["missing", "truncated", "bit flip"])
def test_lead_command_with_bad_model_file_prints_one_error_line(unchoir, tmp_path, defect):
    content = bytearray(find_model("lead").read_bytes())
    content[len(content) // 2] ^= 1
    if defect != "missing":
        (tmp_path / "bad.onnx").write_bytes(content[:100_000] if defect == "truncated" else content)
    process = unchoir(
        "lead",
        write_audio(tmp_path / "take.wav", synthesize_part(UPPER_PITCHES), SAMPLE_RATE),
        "--model",
        "bad.onnx",
    )
    assert process.returncode == 1
    (line,) = process.stderr.splitlines()
    assert "bad.onnx" in line


def test_lead_with_unknown_architecture_raises_error(tmp_path):
    model_path = tmp_path / "later.onnx"
    model_path.write_bytes(find_model("lead").read_bytes().replace(b"pitch-first", b"pitch-later"))
    append_checksum(model_path)
    with pytest.raises(UnchoirError, match=r"later\.onnx: .* of its design"):
        separate_lead(synthesize_part(UPPER_PITCHES), model=str(model_path))


def test_lead_command_with_unknown_phoneme_prints_one_warning_line(unchoir, tmp_path):
    phonemes = ["sil", "k", "a", "s", "a", "xq", "o", "n", "i", "m", "u", "pau"]
    lines = [
        f"{index * 3_000_000} {(index + 1) * 3_000_000} {phoneme}\n" for index, phoneme in enumerate(phonemes)
    ]
    (tmp_path / "take.lab").write_text("".join(lines))
    process = unchoir(
        "lead",
        write_audio(tmp_path / "take.wav", synthesize_part(UPPER_PITCHES), SAMPLE_RATE),
        "--lyrics",
        "take.lab",
    )
    assert process.returncode == 0
    (line,) = [line for line in process.stderr.splitlines() if "xq" in line]
    assert line.endswith("not an ARPAbet or Sinsy phoneme, so treated as unknown singing: 'xq'")
