"""Tests the helper's time mapping, Lua serialization and saved dialog choices."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from unchoir.daw_bridge import install
from unchoir.daw_bridge.dialog_fields import load_fields, parse_choices
from unchoir.daw_bridge.lua_serializer import serialize_to_lua
from unchoir.daw_bridge.separation import build_markers
from unchoir.daw_bridge.time_mapping import UNCERTAIN_MARKER_PREFIX, Segment, TimeMap
from unchoir.engine.jobs.analysis import LeadAnalysis, TimeSpan
from unchoir.engine.jobs.option_types import Marker, Note
from unchoir.engine.jobs.request import Request

SAMPLE_RATE = 100
TIME_MAP = TimeMap([(1000, 500), (60000, 300)], SAMPLE_RATE)
"""10 to 15 s and 600 to 603 s of the project."""


def test_time_map_with_long_gap_shortens_it():
    assert TIME_MAP.segments == [Segment(1000, 500, 0), Segment(60000, 300, 700)]
    assert TIME_MAP.frame_count == 1000


@given(st.floats(-100, 1000))
def test_time_map_round_trip_returns_project_time(project_time):
    assert TIME_MAP.to_project_time(TIME_MAP.to_audio_time(project_time)) == pytest.approx(
        project_time, abs=1e-3
    )


def test_map_markers_outside_selection_omits_them():
    markers = [
        Marker(601, None, "second verse"),
        Marker(2, None, "long before"),
        Marker(9, None, "still being sung"),
        Marker(12, 14, "a range"),
        Marker(12, 14, "a range"),
        Marker(13, None, " "),
        Marker(300, None, "in the gap"),
        Marker(603, None, "after"),
    ]
    assert TIME_MAP.map_markers(markers) == [
        Marker(-1, None, "still being sung"),
        Marker(2, 4, "a range"),
        Marker(8, None, "second verse"),
    ]


def test_map_markers_with_aligned_words_omits_their_line():
    markers = [
        Marker(10, None, "la lu"),
        Marker(10.1, 11, "♪ la"),
        Marker(11, 12, "♪ lo"),
        Marker(13, None, "more"),
    ]
    assert [marker.text for marker in TIME_MAP.map_markers(markers)] == ["la", "lo", "more"]


def test_map_markers_with_uncertain_phrase_neither_reads_it_nor_ends_line_at_it():
    markers = [Marker(9, None, "a line"), Marker(9.5, None, UNCERTAIN_MARKER_PREFIX + "Choir")]
    markers.append(Marker(11, 12, UNCERTAIN_MARKER_PREFIX + "Choir"))
    assert TIME_MAP.map_markers(markers) == [Marker(-1, None, "a line")]


def test_build_markers_with_uncertain_span_across_gap_marks_each_side():
    analysis = LeadAnalysis((), (), (), "", (TimeSpan(4, 8),), "", "", "", "", "")
    assert build_markers(analysis, TIME_MAP, "Choir", {"mark-uncertain": True}) == [
        Marker(14, 15, "Uncertain lead: Choir"),
        Marker(600, 601, "Uncertain lead: Choir"),
    ]
    assert build_markers(analysis, TIME_MAP, "Choir", {"mark-uncertain": False}) == []


def test_map_time_ranges_in_warning_converts_only_ranges():
    warning = 'unsure at 0:01-0:04, 0:08-0:09; not lyrics: "0:03"'
    assert TIME_MAP.map_time_ranges(warning) == 'unsure at 0:11-0:14, 10:01-10:02; not lyrics: "0:03"'


def test_map_notes_across_selection_edge_clips_them():
    notes = [Note(602, 700, 64), Note(9, 11, 60), Note(20, 21, 62)]
    assert TIME_MAP.map_notes(notes) == [Note(0, 1, 60), Note(9, 10, 64)]


@pytest.mark.skipif(not shutil.which("lua5.3"), reason="needs Lua 5.3")
@given(st.lists(st.text(), min_size=1))
@example(['"]] os.exit() --', "\\1", "\x011", "\r\n\0", "é歌%s"])
def test_serialize_to_lua_with_any_text_round_trips_through_json(texts):
    encoder_path = Path(install.__file__).parent / "lua" / "common" / "json.lua"
    program = f"io.write(dofile({serialize_to_lua(encoder_path)})({serialize_to_lua(texts)}))"
    assert json.loads(subprocess.check_output(["lua5.3", "-e", program])) == texts


def test_load_fields_with_version_1_file_restores_only_valid_choices(home):
    (home / "bridge").mkdir()
    (home / "bridge" / "choices.json").write_text(
        '{"version": 1, "choices": {"method": "stems:removed", "language": "ja", "export-melody": true}}'
    )
    values = {field["key"]: field["value"] for field in load_fields()["separate"]}
    assert (values["method"], values["language"], values["export-melody"]) == ("lead", "ja", True)


@pytest.mark.parametrize(
    ("method", "expected_options"),
    [
        ("lead", {"language": "ja", "after": "vocals", "export-melody": True}),
        ("dasss", {"sources": 3}),
        ("stems:vocals", {"model": "vocals", "overlap": 4}),
    ],
)
def test_parse_choices_for_each_method_returns_only_its_options(method, expected_options):
    choices = {"method": method, "markers": True, "language": "ja", "after": "vocals", "export-melody": True}
    parsed_method, parsed_options = parse_choices(choices | {"sources": "3", "mode": "auto", "overlap": "4"})
    assert Request.from_options(parsed_method, "input.wav", parsed_options).to_options() == expected_options
