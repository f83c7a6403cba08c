"""Tests what a project stores for corrections, and which audio a correction replaces, with no DAW."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lua_harness import requires_lua, run_lua

from unchoir.daw_bridge.correction import build_corrections
from unchoir.daw_bridge.dialog_fields import SELECTED_NOTES
from unchoir.daw_bridge.records import HistoryEntry, JobRecord, merge_histories
from unchoir.engine.errors import UnchoirError
from unchoir.engine.guides.guide import Note
from unchoir.engine.jobs.option_types import Correction

SAMPLE_RATE = 100
RECORD = JobRecord("Choir", SAMPLE_RATE, 6000, 2, ["lead", "backing"], {})
OTHER_RECORD = JobRecord("Duet", SAMPLE_RATE, 6000, 2, ["lead", "backing"], {})


@given(st.text())
def test_job_record_with_any_text_round_trips_as_one_ascii_word(text):
    record = JobRecord(text, 48000, 1, 2, ["lead", "backing"], {"marker": [f"1,2,{text}"]})
    serialized = record.serialize()
    assert serialized.isascii() and serialized.split() == [serialized]
    assert JobRecord.parse(serialized) == record


@pytest.mark.parametrize(
    "text", ["", "é", RECORD.serialize()[:-8], JobRecord("x", 1, 1, 1, [], {"plot": "x.png"}).serialize()]
)
def test_job_record_parse_with_corrupt_text_or_other_option_raises(text):
    with pytest.raises(UnchoirError, match="corrupt"):
        JobRecord.parse(text)


def test_merge_histories_of_overlapping_files_keeps_order_and_repetitions():
    first, second = (
        HistoryEntry(9, Correction(1.25, 4, "lower")),
        HistoryEntry(10, Correction(1.25, 4, "lower")),
    )
    third = HistoryEntry(11, Correction(0, 2, 64))
    tags = [RECORD.format_tag("lead", range(9), history) for history in ([first, third], [first, second], [])]
    assert merge_histories(tag.rpartition("/")[2] for tag in tags) == [first, second, third]


def test_build_corrections_with_notes_covers_span_without_gaps():
    notes = [Note(0, 0.5, 50), Note(1.25, 1.5, 60), Note(2, 2.5, 62), Note(3, 4, 70)]
    assert build_corrections({"start": 100, "length": 200}, SAMPLE_RATE, SELECTED_NOTES, notes) == [
        Correction(1, 2, 60),
        Correction(2, 3, 62),
    ]


def make_clip(stem_name, start, duration, file_offset=0, record=RECORD, **fields):
    track_name = f"{record.name} {stem_name}"
    return {
        "tag": record.format_tag(stem_name, range(record.frame_count)),
        **{"track_id": track_name, "track_name": track_name, "channels": [], "restrictions": []},
        **{"start": start, "duration": duration, "file_offset": file_offset, "file_duration": 60},
        **{"fade_in": 0, "fade_out": 0, "is_active": True, "is_muted": False},
    } | fields


def plan_correction(clips, start, stop, selected_track=""):
    """Return the replaced pieces as (track name, start, stop) in project time, and the message."""
    result = run_lua(
        """
        local planner, results, pieces = import("common/correction_plan"), {}, {}
        local succeeded, target = pcall(planner.find_target, clips, { range }, { [selected_track] = true })
        if not succeeded then return { pieces = pieces, message = target.message } end
        local plan = planner.create_plan(clips, target, 0.5)
        for index in ipairs(plan.patches) do results[index] = { patch = index, stems = { {}, {} } } end
        for _, replacement in ipairs(planner.list_replacements(plan, results)) do
          local clip = replacement.clip
          for _, piece in ipairs(replacement.pieces) do
            local start, stop = piece.start or clip.start, piece.stop or clip.start + clip.duration
            table.insert(pieces, { clip.track_name, start, stop })
          end
        end
        return { pieces = pieces, message = plan.warning or "" }
        """,
        clips=clips,
        range={"start": start, "stop": stop},
        selected_track=selected_track,
    )
    return sorted(map(tuple, result["pieces"])), result["message"]


@requires_lua
def test_create_plan_with_copied_and_separately_moved_stems_replaces_nearest_ones():
    clips = [make_clip("lead", 10, 20), make_clip("lead", 100, 20)]
    clips += [make_clip("backing", 11, 20), make_clip("backing", 100, 20)]
    assert plan_correction(clips, 15, 16, "Choir lead") == (
        [("Choir backing", 15.5, 17.5), ("Choir lead", 14.5, 16.5)],
        "",
    )


@requires_lua
def test_create_plan_across_edit_replaces_both_passages_in_every_stem():
    clips = [make_clip(name, *times) for name in RECORD.stem_names for times in ((0, 10, 0), (10, 10, 30))]
    pieces, _ = plan_correction(clips, 8, 12)
    assert pieces == [
        (f"Choir {name}", *times) for name in ("backing", "lead") for times in ((7.5, 10), (10, 12.5))
    ]


@requires_lua
def test_create_plan_with_trimmed_backing_warns_that_mix_changes():
    pieces, message = plan_correction([make_clip("lead", 0, 20), make_clip("backing", 0, 5)], 4, 8)
    assert pieces == [("Choir backing", 3.5, 5), ("Choir lead", 3.5, 8.5)]
    assert message.startswith("“Choir backing” is muted or cut")


@requires_lua
@pytest.mark.parametrize(
    ("start", "selected_track", "expected_text"),
    [(1, "Drums", "different separations"), (15, "Choir lead", "outside"), (35, "", "outside")],
)
def test_find_target_with_ambiguous_or_empty_range_refuses(start, selected_track, expected_text):
    clips = [make_clip("lead", 0, 10), make_clip("lead", 0, 20, record=OTHER_RECORD)]
    clips.append(make_clip("lead", 30, 10, file_duration=10))  # its file was replaced
    pieces, message = plan_correction(clips, start, start + 1, selected_track)
    assert pieces == [] and expected_text in message
