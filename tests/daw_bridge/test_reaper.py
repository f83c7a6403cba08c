"""Tests the separation action and the self-check against the REAPER double."""

import json
import shutil
from pathlib import Path

import pytest
from lua_harness import requires_lua
from reaper_harness import (
    SAMPLE_RATE,
    SPECIAL_TEXT,
    assert_mix_unchanged_in_one_undo_step,
    get_item_spans,
    write_quartet,
)
from support import make_panned_sources, write_audio

from unchoir.daw_bridge import dialog_fields
from unchoir.engine.guides.guide import WORDLESS
from unchoir.engine.guides.reader import read_parts

pytestmark = requires_lua
parametrize_lua_versions = pytest.mark.parametrize("version", ["5.3", "5.4"])


def get_track_parents(outcome):
    return [(track["name"], track["parent"]) for track in outcome.after["tracks"]]


def assert_refused(outcome, *expected_texts):
    assert len(outcome.messages) == bool(expected_texts)
    assert all(text in outcome.messages[0] for text in expected_texts)
    assert outcome.after == outcome.before
    assert outcome.files == []


@parametrize_lua_versions
def test_action_on_items_in_time_selection_nests_stems_and_preserves_mix(run_scenario, version):
    outcome = run_scenario(
        """
        T.add_track("Vocals", { I_FOLDERDEPTH = 1 })
        track = T.add_track(special_text, { I_FOLDERDEPTH = -1, D_PAN = 0.4 })
        track.has_distortion = true
        T.model.add_send(track, T.add_track("Reverb"))
        T.add_item(track, wav_1, 0.25, 1, { D_STARTOFFS = 0.3, D_VOL = 0.7, D_FADEINLEN = 0.5 })
        T.add_item(track, wav_2, 4.5, 1.25, { D_PLAYRATE = 1.25 })
        project.time_selection = { 0.5, 5 }
        """,
        'T.run_script("separate", nil, function() T.model.add_project("/elsewhere/other.rpp") end)',
        version,
    )
    assert outcome.messages == []
    stems = [f"{SPECIAL_TEXT} source-{number}" for number in (1, 2)]
    assert get_track_parents(outcome) == [
        ("Vocals", ""),
        (SPECIAL_TEXT, "Vocals"),
        *((stem, SPECIAL_TEXT) for stem in stems),
        ("Reverb", ""),
    ]
    spans_including_fade = [(2000, 10000), (36000, 40000)]
    assert (
        get_item_spans(outcome.tracks[stems[0]])
        == get_item_spans(outcome.tracks[SPECIAL_TEXT], muted=True)
        == spans_including_fade
    )
    assert get_item_spans(outcome.tracks[SPECIAL_TEXT]) == [(40000, 46000)]
    assert len({outcome.tracks[stem]["values"]["I_CUSTOMCOLOR"] for stem in stems}) == 2
    assert [name.count("/") for name in outcome.files] == [0, 1, 2, 2]
    assert not outcome.is_initial_project_active
    assert_mix_unchanged_in_one_undo_step(outcome)


def test_action_on_razor_edits_with_silent_track_separates_other_and_warns(run_scenario):
    outcome = run_scenario(
        """
        track, second_track = T.add_track("Choir"), T.add_track("Empty")
        T.add_item(track, wav_1, 0, 1)
        T.add_item(track, wav_2, 1.5, 2)
        track.text.P_RAZOREDITS = '0.5 2.0 "" 4.0 5.0 "{ENVELOPE}"'
        second_track.text.P_RAZOREDITS = '0.5 2.0 ""'
        """,
        version="5.3",
    )
    assert outcome.messages == ["The selection on “Empty” is silent or muted."]
    assert get_item_spans(outcome.tracks["Choir source-1"]) == [(4000, 16000)]
    assert get_item_spans(outcome.tracks["Choir"]) == [(0, 4000), (16000, 28000)]
    assert_mix_unchanged_in_one_undo_step(outcome)


@parametrize_lua_versions
def test_action_on_folder_track_adds_rendered_stems_as_sibling(run_scenario, version):
    outcome = run_scenario(
        """
        T.add_track("All", { I_FOLDERDEPTH = 1 })
        track = T.add_track("Stack", { I_FOLDERDEPTH = 1, D_PAN = -0.3 })
        second_track, third_track = T.add_track("Alto"), T.add_track("Tenor", { I_FOLDERDEPTH = -2 })
        T.add_item(second_track, wav_1, 0, 2).selected = false
        T.add_item(third_track, wav_2, 0.5, 2).selected = false
        local reverb = T.add_track("Reverb")
        T.model.add_send(track, reverb).values.I_SENDMODE = 0
        T.model.add_send(track, reverb).values.D_VOL = 0.3
        T.model.add_send(second_track, reverb)
        T.model.add_trim_envelope(track).active = true
        track.trim.points = { { time = 0, value = 1, shape = 0 }, { time = 3, value = 0.2, shape = 1 } }
        track.has_distortion, track.selected, second_track.selected = true, true, true
        project.time_selection = { 1, 2 }
        """,
        version=version,
    )
    assert get_track_parents(outcome)[3:] == [
        ("Tenor", "Stack"),
        ("Stack stems", "All"),
        ("Stack source-1", "Stack stems"),
        ("Stack source-2", "Stack stems"),
        ("Reverb", ""),
    ]
    assert get_item_spans(outcome.tracks["Stack source-1"]) == [(8000, 16000)]
    assert [name for name, track in outcome.tracks.items() if track["selected"]] == ["Stack", "Alto"]
    assert_mix_unchanged_in_one_undo_step(outcome)


TWO_TRACKS = """
    track = T.add_track("Left", { D_PAN = -0.8 })
    second_track = T.add_track("Right", { D_PAN = 0.5, D_VOL = 1.2 })
    T.add_item(track, wav_1, 0, 1)
    T.add_item(second_track, wav_2, 0.5, 1)
"""
RUN_WITH_SUM = 'T.run_script("separate", { { "Sum the selected tracks first" }, { "Sources", "3" } })'


def test_action_with_summed_tracks_preserves_mix_and_saves_choices(run_scenario):
    outcome = run_scenario(TWO_TRACKS, RUN_WITH_SUM)
    assert get_track_parents(outcome)[2:4] == [("Left +1 stems", ""), ("Left +1 source-1", "Left +1 stems")]
    assert get_item_spans(outcome.tracks["Left +1 source-3"]) == [(0, 12000)]
    assert "Language" not in outcome.dialog
    assert_mix_unchanged_in_one_undo_step(outcome)
    saved_values = {field["key"]: field["value"] for field in dialog_fields.load_fields()["separate"]}
    assert (saved_values["summed"], saved_values["sources"]) == (True, "3")


@parametrize_lua_versions
def test_action_with_markers_and_looped_melody_sends_and_imports_guides(run_scenario, tmp_path, version):
    """The markers are too short for the significance test, so they are used even if they align poorly."""
    outcome = run_scenario(
        """
        track = T.add_track("Choir")
        item = T.add_item(track, voices, 1, 4, { D_STARTOFFS = 0.125, B_LOOPSRC = 0 })
        item.take.markers = { { 0, "trimmed away" }, { 1.25, "na me" } }
        project.markers = { { start = 1.125, text = "lu mi" }, { start = 4.125, stop = 4.9, text = "na" },
          { start = 50, text = special_text } }
        local midi = T.add_item(T.add_track("Tune"), nil, 1, 3.5).take.midi
        midi.ticks, midi.texts = 2880, { { 960, 5, "a" }, { 0, 1, "annotation" } }
        midi.notes = { { 0, 960, 66 }, { 960, 1920, 99, muted = true }, { 1440, 2400, 67 } }
        """,
        """T.run_script("separate", { { "Separate into", "Lead and backing" },
          { "Add the aligned lyrics as markers" }, { "Mark the uncertain phrases" },
          { "Add the lead's melody as MIDI" } })""",
        version,
        voices=write_quartet(tmp_path / "voices.wav", 5),
    )
    job = json.loads(outcome.job)
    notes = [(note["start"], note["stop"], note["pitch"]) for note in job["notes"]]
    assert notes == [(1, 1.5, 66), (1.75, 2.5, 67), (3, 4, 66)]
    markers = [(marker["start"], marker["text"]) for marker in job["markers"] + job["sources"][0]["markers"]]
    assert sorted(markers) == [
        (1.125, "lu mi"),
        (1.5, "a"),
        (2.125, "na me"),
        (4, "a"),
        (4.125, "na"),
        (50, SPECIAL_TEXT),
    ]
    assert list(outcome.tracks) == ["Choir", "Choir lead", "Choir backing", "Choir melody", "Tune"]
    directory = Path(outcome.tracks["Choir lead"]["items"][0]["file"]).parent
    (lyrics,), (melody,) = read_parts(directory / "lyrics.txt"), read_parts(directory / "melody.mid")
    imported_notes = outcome.tracks["Choir melody"]["items"][0]["notes"]
    assert [note[2] for note in imported_notes] == [note.pitch for note in melody.notes]
    words = outcome.after["markers"][3:]
    aligned_words = [word for word in lyrics.lyrics if word.text != WORDLESS]
    assert aligned_words and [word["text"] for word in words] == [f"♪ {word.text}" for word in aligned_words]
    assert [word["start"] for word in words] == pytest.approx(
        [1 + word.start for word in aligned_words], abs=1e-5
    )
    assert_mix_unchanged_in_one_undo_step(outcome)


@pytest.mark.slow
def test_action_with_sung_section_label_imports_it_as_aligned_word(run_scenario, tmp_path):
    outcome = run_scenario(
        """
        T.add_item(T.add_track("Choir"), voices, 0, 3)
        project.markers = { { start = 0.125, stop = 1.5, text = "Chorus of angels" },
          { start = 2.25, stop = 2.875, text = "sing" } }
        """,
        """T.run_script("separate", { { "Separate into", "Lead and backing" }, { "Language", "English" },
          { "Add the aligned lyrics as markers" }, { "Mark the uncertain phrases" } })""",
        voices=write_quartet(tmp_path / "voices.wav", 3),
    )
    words = [marker["text"] for marker in outcome.after["markers"][2:]]
    assert words == ["♪ Chorus", "♪ of", "♪ angels", "♪ sing"]


ONE_ITEM = 'track = T.add_track("Choir") item = T.add_item(track, wav_1, 0, 1)'


def test_action_with_installed_model_adds_its_stems(run_scenario, stems_model_name):
    choices = f'{{ "Separate into", "Model: {stems_model_name}" }}, {{ "Overlap", "1: fastest" }}'
    outcome = run_scenario(ONE_ITEM, f'T.run_script("separate", {{ {choices} }})')
    assert outcome.messages == []
    assert get_track_parents(outcome) == [
        ("Choir", ""),
        ("Choir vocals", "Choir"),
        ("Choir instrumental", "Choir"),
    ]
    assert_mix_unchanged_in_one_undo_step(outcome)


def test_action_with_no_selection_refuses(run_scenario):
    assert_refused(
        run_scenario(ONE_ITEM + " item.selected, track.selected = false, true"), "No audio is selected"
    )


def test_action_in_unsaved_project_refuses(run_scenario):
    assert_refused(run_scenario(ONE_ITEM, project_path=""), "Save the project")


def test_prepare_sum_with_different_sends_refuses(run_scenario):
    outcome = run_scenario(
        TWO_TRACKS + 'T.model.add_send(track, T.add_track("Reverb")).values.I_SENDMODE = 0', RUN_WITH_SUM
    )
    assert_refused(outcome, "“Left” and “Right”", "folder")


def test_action_with_stopped_render_refuses(run_scenario):
    assert_refused(
        run_scenario(TWO_TRACKS + "T.host.is_render_stopped = true", RUN_WITH_SUM), "render was stopped"
    )


@pytest.mark.parametrize(
    "cancel_code",
    [
        'T.screen.click_text("Cancel")',
        "T.screen.press_key(-1)",
        "T.host.deferred_callbacks, T.is_script_terminated = {}, true",
    ],
)
def test_action_when_cancelled_leaves_project_unchanged(run_scenario, cancel_code):
    assert_refused(run_scenario(ONE_ITEM, f'T.run_script("separate", nil, function() {cancel_code} end)'))


@pytest.mark.parametrize(
    ("change", "revert_code", "expected_text"),
    [
        ("project.tracks = {}", "project.tracks = { track }", "deleted"),
        ("item.values.D_POSITION = 2", "item.values.D_POSITION = 0", "edited"),
    ],
)
def test_action_with_source_changed_during_job_refuses(run_scenario, change, revert_code, expected_text):
    assert_refused(
        run_scenario(ONE_ITEM, f'T.run_script("separate", nil, function() {change} end) {revert_code}'),
        "“Choir”",
        expected_text,
    )


def test_import_results_with_unreadable_stem_undoes_changes(run_scenario):
    outcome = run_scenario(ONE_ITEM + " T.host.is_media_unreadable = true")
    assert "could not load" in outcome.messages[0]
    assert outcome.after == outcome.before


@pytest.mark.parametrize(
    ("python", "expected_text"),
    [("/no/such/python", "no longer at"), (shutil.which("true"), "did not respond")],
)
def test_action_with_missing_or_unresponsive_engine_refuses(run_scenario, python, expected_text):
    record = run_scenario.resource_directory / "unchoir-engine.lua"
    record.write_text(
        f"local engine = {record.read_text().removeprefix('return')} engine.python = '{python}' return engine"
    )
    fast_clock = "local now = 0 function os.time() now = now + 1 return now end "
    outcome = run_scenario(
        ONE_ITEM,
        fast_clock + 'T.run_script("separate") os.execute(\'rm -f "$UNCHOIR_HOME"/bridge/jobs/*.drop\')',
    )
    assert_refused(outcome, expected_text)


@pytest.mark.slow
def test_self_check_in_double_passes_all_cases(run_scenario):
    (report,) = run_scenario("", 'T.run_script("self_check")', "5.3").messages
    assert report.count(": ok") == 12, report


@pytest.mark.parametrize(("free_mode", "lane_state"), [(2, 0), (0, -1)])
def test_action_with_silent_lane_ignores_its_items_and_markers(run_scenario, free_mode, lane_state):
    outcome = run_scenario(
        """
        track = T.add_track("Comp", { I_FREEMODE = free_mode })
        T.add_item(track, wav_1, 0, 1, { C_LANEPLAYS = 1 }).take.markers = { { 0.5, "audible" } }
        T.add_item(track, wav_2, 0.25, 1.5, { C_LANEPLAYS = lane_state }).take.markers = { { 0.5, "silent" } }
        """,
        free_mode=free_mode,
        lane_state=lane_state,
    )
    assert (
        get_item_spans(outcome.tracks["Comp"], muted=True)
        == get_item_spans(outcome.tracks["Comp source-1"])
        == [(0, 8000)]
    )
    assert get_item_spans(outcome.tracks["Comp"]) == [(2000, 14000)]
    assert json.loads(outcome.job)["sources"][0]["markers"] == [{"start": 0.5, "text": "audible"}]
    assert_mix_unchanged_in_one_undo_step(outcome)


@pytest.mark.parametrize("action_code", ['T.run_script("separate")', RUN_WITH_SUM], ids=["read", "rendered"])
@pytest.mark.parametrize(
    "change",
    [
        "project.play_rate = 0.5",
        """project.play_rate_envelope = { points = {
          { time = 0, value = 1, shape = 1 }, { time = 0.6, value = 0.5, shape = 1 },
          { time = 0.8, value = 1, shape = 1 } } }""",
    ],
    ids=["slider", "envelope"],
)
def test_action_with_changed_master_play_rate_refuses(run_scenario, change, action_code):
    assert_refused(run_scenario(TWO_TRACKS + change, action_code), "master play rate is 0.5")


def test_action_with_empty_trim_envelope_activates_it(run_scenario):
    assert_mix_unchanged_in_one_undo_step(
        run_scenario(TWO_TRACKS + "T.model.add_trim_envelope(track)", RUN_WITH_SUM)
    )


def test_action_with_bypassed_trim_automation_refuses(run_scenario):
    points = "{ time = 0, value = 1, shape = 0 }, { time = 3, value = 0.2, shape = 0 }"
    outcome = run_scenario(
        TWO_TRACKS + f"T.model.add_trim_envelope(second_track).points = {{ {points} }}", RUN_WITH_SUM
    )
    assert_refused(outcome, "“Right”", "bypassed trim")


def test_action_with_engine_warnings_shows_each_with_its_track(run_scenario, tmp_path):
    centered = write_audio(
        tmp_path / "centered.wav", make_panned_sources(SAMPLE_RATE, SAMPLE_RATE, (45,))[0], SAMPLE_RATE
    )
    outcome = run_scenario(
        'for _, name in ipairs({ "Alto", "Bass" }) do T.add_item(T.add_track(name), centered, 0, 1) end',
        'T.run_script("separate", { { "Sources", "Count them" } })',
        centered=centered,
    )
    (message,) = outcome.messages
    assert [line.partition(": ")[0] for line in message.splitlines()] == ["“Alto”", "“Bass”"]
    assert message.count("1 source") == 2
