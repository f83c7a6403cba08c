"""Tests the correction action and the options of the lead method against the REAPER double."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from lua_harness import requires_lua
from reaper_harness import SAMPLE_RATE, assert_mix_unchanged_in_one_undo_step, get_item_spans, write_quartet
from saved_choices import reset_choices

pytestmark = [requires_lua, pytest.mark.slow]

ADD_QUARTET = """
    track = T.add_track("Choir")
    item = T.add_item(track, voices, 0.5, 5)
"""
SEPARATE_QUARTET = """
    T.run_script("separate")
    local lead, backing = project.tracks[2], project.tracks[3]
    local function render_lead() return T.model.render_items(lead, 0, 6 * T.model.sample_rate) end
    local function correct_range(start, stop, label, on_results_ready)
      project.time_selection = { start, stop }
      T.run_script("correct", { { "“Choir lead” follows", label } }, on_results_ready)
    end
"""


@pytest.fixture
def run_on_stems(run_scenario, tmp_path):
    """A function that runs `action_code` after the quartet has been separated into `lead` and `backing`."""
    reset_choices(method="lead", part="soprano", mark_uncertain=False)
    voices = write_quartet(tmp_path / "voices.wav", 5)
    return lambda action_code, **variables: run_scenario(
        ADD_QUARTET, SEPARATE_QUARTET + action_code, voices=voices, **variables
    )


def get_rms(samples, start_seconds, stop_seconds):
    return np.std(samples[round(2 * SAMPLE_RATE * start_seconds) : round(2 * SAMPLE_RATE * stop_seconds)])


def test_correction_of_edited_stems_in_moved_project_builds_on_earlier_one(run_on_stems, tmp_path):
    outcome = run_on_stems(
        """
        for _, stem in ipairs({ lead, backing }) do
          local stem_item = stem.items[1]
          stem_item.values.D_POSITION, stem_item.take.values.D_STARTOFFS = 1, 0.25
          stem_item.values.D_LENGTH, stem_item.values.D_FADEOUTLEN, stem_item.take.values.D_VOL = 4.5, 1, 0.5
        end
        local original_mix, leads = T.render_mix(project), { render_lead() }
        correct_range(2, 4.25, "None: the lead is silent")
        leads[2] = render_lead()
        T.move_project(project, new_directory)
        os.execute('rm -r "$UNCHOIR_HOME"/bridge/jobs/input-*')
        T.set_baseline(project)
        T.initial_mix = original_mix
        correct_range(3.5, 4.25, "Part: bass")
        leads[3] = render_lead()
        return leads
        """,
        new_directory=tmp_path / "moved",
        version="5.3",
    )
    assert outcome.messages == []
    assert list(outcome.tracks) == ["Choir", "Choir lead", "Choir backing"]
    expected_spans = [(8000, 12000), (12000, 24000), (24000, 44000)]  # the last includes the whole fade
    assert get_item_spans(outcome.tracks["Choir lead"]) == expected_spans
    assert get_item_spans(outcome.tracks["Choir backing"]) == expected_spans
    original, silenced, corrected = map(np.array, outcome.value)
    assert get_rms(silenced, 2.1, 4.15) < 0.01 * get_rms(original, 2.1, 4.15)  # each edge has a cross-fade
    assert get_rms(silenced - original, 0, 1.5) == 0
    assert get_rms(corrected - original, 4.75, 6) < 1e-4
    assert get_rms(corrected, 3, 3.1) < 0.01 * get_rms(original, 3, 3.1)
    assert get_rms(corrected, 3.5, 4.25) > 0.1 * get_rms(original, 3.5, 4.25)
    assert_mix_unchanged_in_one_undo_step(outcome)


def test_correction_that_cannot_apply_shows_one_line_and_changes_nothing(run_on_stems):
    outcome = run_on_stems("""
        T.set_baseline(project)
        correct_range(0, 0, "Lower voice")
        correct_range(5.5, 6, "Lower voice")
        correct_range(2, 3, "Selected MIDI notes")
        local midi = T.add_item(T.add_track("Tune"), nil, 2, 1).take.midi
        midi.ticks, midi.notes = 960, { { 0, 960, 120 } }
        correct_range(2, 3, "Selected MIDI notes")
        table.remove(project.tracks)
        correct_range(2, 3, "None: the lead is silent", function() backing.items[1].values.D_POSITION = 1 end)
        backing.items[1].values.D_POSITION, backing.items[1].take.values.D_PLAYRATE = 0.5, 2
        correct_range(2, 3, "Lower voice")
        backing.items[1].take.values.D_PLAYRATE = 1
        local backing_item = table.remove(backing.items)
        correct_range(2, 3, "Lower voice")
        table.insert(backing.items, backing_item)
    """)
    expected_texts = [
        "No time range",
        "outside the audio",
        "no selected MIDI note",
        "pitch 120",
        "edited during the job",
        "“Choir backing” is time-stretched",
        "no longer has the backing stem",
    ]
    for message, expected_text in zip(outcome.messages, expected_texts, strict=True):
        assert expected_text in message and "\n" not in message
    assert outcome.after == outcome.before
    assert outcome.files == [
        "unchoir",
        "unchoir/Choir",
        "unchoir/Choir/backing.wav",
        "unchoir/Choir/lead.wav",
    ]


def test_separation_with_all_parts_and_no_midi_adds_track_for_each_part(run_scenario, tmp_path):
    reset_choices(export_melody=True)
    outcome = run_scenario(
        ADD_QUARTET,
        'T.run_script("separate", { { "Separate into", "Lead and backing" }, { "Singer", "All parts" } })',
        voices=write_quartet(tmp_path / "voices.wav", 5),
    )
    assert json.loads(outcome.job)["notes"] == []
    assert {"Choir soprano", "Choir bass"} <= outcome.tracks.keys()
    soprano_pitch, bass_pitch = (
        np.median([note[2] for note in outcome.tracks[f"Choir {part} melody"]["items"][0]["notes"]])
        for part in ("soprano", "bass")
    )
    assert soprano_pitch > bass_pitch + 12
    assert_mix_unchanged_in_one_undo_step(outcome)


def test_separation_with_karaoke_keeps_gaps_and_names_its_directory(run_scenario, tmp_path):
    reset_choices(method="lead", karaoke=True, instrumental=True)
    outcome = run_scenario(
        """
        track = T.add_track("Song")
        T.add_item(track, voices, 1, 0.5)
        T.add_item(track, voices, 4, 2)
        project.markers = { { start = 4.25, stop = 5.75, text = "lu mi" } }
        """,
        """
        T.run_script("separate")
        project.time_selection = { 4.5, 5 }
        T.run_script("correct", { { "“Song lead” follows", "None: the lead is silent" } })
        """,
        voices=write_quartet(tmp_path / "voices.wav", 2),
    )
    assert list(outcome.tracks) == ["Song", "Song lead", "Song backing", "Song instrumental"]
    assert outcome.difference < 1e-5
    assert outcome.after["undo"] == 2
    (message,) = outcome.messages
    directory = Path(re.search("karaoke files of “Song” are in (.*)", message)[1])
    paths = {path.suffix: path for path in directory.glob("Song (karaoke).*")}
    assert paths.keys() == {".wav", ".lrc", ".srt", ".ass"}
    assert soundfile.info(paths[".wav"]).duration == 5
    assert float(re.search(r"<00:([\d.]+)> ?lu", paths[".lrc"].read_text())[1]) == pytest.approx(
        3.25, abs=0.5
    )
