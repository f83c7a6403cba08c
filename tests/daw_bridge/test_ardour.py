"""Tests the actions in a real Ardour, against the real engine. The tests share one session."""

import os
import shutil
import signal

import mido
import numpy as np
import pytest
import soundfile
from ardour_harness import IS_AVAILABLE, SAMPLE_RATE, ArdourHarness
from support import make_panned_sources, read_audio, wait_until, write_audio, write_mix

from unchoir.daw_bridge.ipc import get_jobs_directory
from unchoir.engine.audio.resample import resample
from unchoir.engine.evaluation import examples, synthesis
from unchoir.engine.guides.guide import WORDLESS
from unchoir.engine.guides.reader import read_parts
from unchoir.engine.jobs.status import State
from unchoir.engine.osc.client import find_engine

pytestmark = [
    pytest.mark.ardour,
    pytest.mark.skipif(not IS_AVAILABLE, reason="needs Ardour 7, Xvfb and xdotool"),
]

DASSS_CHOICES = {"method": "dasss", "sources": "2"}
MAX_MIX_DIFFERENCE = 1e-5
"""-100 dB. Ardour's faders ramp to within about this much of their setting."""


@pytest.fixture(scope="module")
def shared_ardour(tmp_path_factory, engine_data_directory):
    with ArdourHarness(tmp_path_factory.mktemp("ardour")) as ardour:
        yield ardour


@pytest.fixture
def ardour(shared_ardour):
    """The shared Ardour, with the tracks of earlier tests deactivated."""
    shared_ardour.run_lua("""
        Session:cancel_all_solo()
        for _ = 1, 100 do ARDOUR.LuaAPI.usleep(Session:soloing() and 50000 or 0) end
        for route in Session:get_routes():iter() do route:set_active(route:is_master(), nil) end
        Editor:get_selection():clear_all()
    """)
    return shared_ardour


def add_track(ardour, name, position=5000, duration_seconds=3, seed=0):
    path = write_mix(
        ardour.directory / f"input-{len(list(ardour.directory.glob('*.wav')))}.wav",
        duration_seconds,
        SAMPLE_RATE,
        seed,
    )
    ardour.run_lua("T.import_track(path, name, position)", path=path, name=name, position=position)


def export_master(ardour, duration_seconds=4):
    ardour.run_lua(
        'T.export_master(directory, "master", stop)',
        directory=ardour.directory,
        stop=duration_seconds * SAMPLE_RATE,
    )
    return read_audio(ardour.directory / "master.wav")


def assert_mix_unchanged(ardour, expected_mix):
    assert np.abs(expected_mix).max() > 0.01
    assert (
        np.abs(export_master(ardour, len(expected_mix) // SAMPLE_RATE) - expected_mix).max()
        < MAX_MIX_DIFFERENCE
    )


def describe_tracks(ardour):
    return {track["name"]: track for track in ardour.run_lua("return T.describe_routes()")}


def get_unmuted_spans(track):
    return [(region["start"], region["length"]) for region in track["regions"] if not region["muted"]]


def capture_state(ardour):
    return (
        describe_tracks(ardour),
        ardour.run_lua("return T.get_markers()"),
        sorted(ardour.session_directory.glob("unchoir/**/*")),
    )


def test_action_with_no_selection_shows_message(ardour):
    ardour.trigger_action()
    assert "No audio is selected" in ardour.wait_for_message()


def test_action_on_partial_range_preserves_mix_in_one_undo_step(ardour):
    name = 'Chœur "歌" $(id) <&>'
    add_track(ardour, name)
    ardour.run_lua(
        """
        local track, region = T.get_route(name), T.get_regions(name)[1]:to_audioregion()
        region:set_fade_in_length(40000)
        region:set_scale_amplitude(20) -- above full scale, which a 24-bit session must not clip
        Session:cfg():set_native_file_data_format(ARDOUR.SampleFormat.Int24)
        T.set_control(track:trim_control(), 0.2)
        T.set_control(track:pan_azimuth_control(), 0.3)
        track:gain_control():alist():add(Temporal.timepos_t(0), 0.2, false, false)
        track:gain_control():alist():add(Temporal.timepos_t(150000), 0.6, false, false)
        track:gain_control():set_automation_state(ARDOUR.AutoState.Play)
        T.add_bus("Reverb")
        T.add_send(name, "Reverb")
        """,
        name=name,
    )
    expected_mix = export_master(ardour)
    ardour.run_lua("T.select_range(20001, 100000, name)", name=name)

    assert ardour.run_action(**DASSS_CHOICES) is None

    tracks_after = describe_tracks(ardour)
    source_index = list(tracks_after).index(name)
    stems = list(tracks_after.values())[source_index + 1 : source_index + 3]
    assert [stem["name"] for stem in stems] == [f"{name} source-1", f"{name} source-2"]
    assert [get_unmuted_spans(stem) for stem in stems] == [[(20001, 79999)]] * 2
    assert not any(stem["regions"][0]["fades"] for stem in stems)
    assert stems[0]["color"] != stems[1]["color"]
    assert ardour.run_lua("return Session:route_groups():back():size()") == 2
    assert len(list(ardour.session_directory.glob("unchoir/Chœur*/source-?.wav"))) == 2
    assert ardour.run_lua("return Session:cfg():get_native_file_data_format() == ARDOUR.SampleFormat.Int24")
    assert_mix_unchanged(ardour, expected_mix)

    ardour.run_lua("Editor:undo(1) Session:cfg():set_native_file_data_format(ARDOUR.SampleFormat.Float)")
    tracks_after_undo = describe_tracks(ardour)
    assert [
        get_unmuted_spans(tracks_after_undo[track]) for track in (name, *(stem["name"] for stem in stems))
    ] == [
        [(5000, 144000)],
        [],
        [],
    ]
    assert_mix_unchanged(ardour, expected_mix)


def test_action_on_two_tracks_copies_each_strip_and_shares_compressor(ardour):
    add_track(ardour, "Plain", seed=1)
    add_track(ardour, "Squashed", duration_seconds=1, seed=2)
    ardour.run_lua("""
        T.set_control(T.get_route("Plain"):gain_control(), 0.4)
        T.add_compressor("Squashed")
        local vca = Session:vca_manager():create_vca(1, "Voices"):table()[1]
        for _, name in ipairs({ "Plain", "Squashed" }) do
          T.get_route(name):to_slavable():assign(vca)
          T.set_control(T.get_route(name):solo_control(), 1)
        end
        T.set_control(vca:gain_control(), 0.5)
        local copy = ARDOUR.RegionFactory.clone_region(T.get_regions("Squashed")[1], true, false)
        T.get_route("Squashed"):to_track():playlist():add_region(copy, Temporal.timepos_t(200000), 1, false)
    """)
    expected_mix = export_master(ardour, 6)
    ardour.run_lua('T.select_regions("Plain", "Squashed")')

    assert ardour.run_action(**DASSS_CHOICES) is None

    tracks_after = describe_tracks(ardour)
    assert list(tracks_after)[-7:] == [
        *("Plain", "Plain source-1", "Plain source-2"),
        *("Squashed", "Squashed source-1", "Squashed source-2", "Squashed stems"),
    ]
    assert tracks_after["Plain source-2"]["gain"] == pytest.approx(0.4 * 0.5)
    assert get_unmuted_spans(tracks_after["Squashed"]) == []
    assert get_unmuted_spans(tracks_after["Squashed source-1"]) == [
        (5000, SAMPLE_RATE),
        (200000, SAMPLE_RATE),
    ]
    assert_mix_unchanged(ardour, expected_mix)


def test_export_span_with_edited_regions_reads_only_unedited_segments_from_files(ardour):
    linked_path = ardour.directory / "linked 歌.FLAC"
    soundfile.write(
        linked_path,
        read_audio(write_mix(ardour.directory / "long.wav", 12, SAMPLE_RATE, 3)) * 0.5,
        SAMPLE_RATE,
    )
    content = linked_path.read_bytes()
    add_track(ardour, "Comped", position=0, duration_seconds=4, seed=4)
    ardour.run_lua(
        """
        local playlist = T.get_route("Comped"):to_track():playlist()
        local recording, file = T.get_regions("Comped")[1], T.embed_file(linked_path)
        local function add_excerpt(original, position, start, length)
          local region = ARDOUR.RegionFactory.clone_region(original, true, false)
          region:set_length(Temporal.timecnt_t(length))
          region:set_start(Temporal.timepos_t(start))
          playlist:add_region(region, Temporal.timepos_t(position), 1, false)
          return playlist:top_region_at(Temporal.timepos_t(position)):to_audioregion()
        end
        recording:to_audioregion():set_scale_amplitude(-0.7)
        add_excerpt(file, 330000, 1234, 560000):set_fade_in_length(100000)
        add_excerpt(recording, 600000, 0, 1000) -- a punch-in, well inside a block
        add_excerpt(recording, 700000, 0, 140000):set_opaque(false)
        """,
        linked_path=linked_path,
    )
    expected_mix = export_master(ardour, 19)
    ardour.run_lua('T.select_range(0, 890000, "Comped")')

    assert ardour.run_action(**DASSS_CHOICES) is None

    assert_mix_unchanged(ardour, expected_mix)
    file_segments = ardour.read_last_job()["sources"][0]["spans"][0]["originals"]
    assert [
        (segment["offset"] >> 16, segment["length"] >> 16, len(segment["channels"]))
        for segment in file_segments
    ] == [
        (1, 1, 2),
        (3, 2, 0),
        (7, 2, 2),
    ]
    assert file_segments[2]["channels"] == [
        {"path": str(linked_path), "channel": channel} for channel in (0, 1)
    ]
    assert linked_path.read_bytes() == content


def test_action_on_bus_routes_rendered_stems_through_it(ardour):
    add_track(ardour, "Alto", seed=3)
    add_track(ardour, "Tenor", position=30000, seed=4)
    ardour.run_lua(
        'T.add_bus("Stack") T.add_bus("Hall") '
        'T.add_latency_plugin("Alto") T.add_latency_plugin("Stack") T.add_compressor("Stack")'
    )
    ardour.run_lua("""
        T.connect_routes("Alto", "Stack")
        T.connect_routes("Tenor", "Stack")
        T.add_send("Tenor", "Hall")
        T.set_control(T.get_route("Alto"):gain_control(), 0.5)
        T.set_control(T.get_route("Stack"):gain_control(), 0.7)
    """)
    expected_mix = export_master(ardour)
    ardour.run_lua('T.select_range(40001, 120000, "Stack")')

    assert ardour.run_action(**DASSS_CHOICES) is None

    tracks_after = describe_tracks(ardour)
    assert list(tracks_after)[-4:] == ["Stack", "Stack source-1", "Stack source-2", "Hall"]
    assert get_unmuted_spans(tracks_after["Stack source-1"]) == [(40001, 79999)]
    assert np.abs(read_audio(tracks_after["Stack source-1"]["regions"][0]["file"])).max() > 0.01
    assert_mix_unchanged(ardour, expected_mix)
    ardour.run_lua("Editor:undo(1)")
    assert get_unmuted_spans(describe_tracks(ardour)["Stack source-1"]) == []
    assert_mix_unchanged(ardour, expected_mix)


def test_action_on_aux_bus_from_sample_zero_preserves_mix(ardour):
    add_track(ardour, "Sender", position=0, seed=5)
    ardour.run_lua("""
        T.add_bus("Aux")
        T.add_send("Sender", "Aux")
        T.set_control(T.get_route("Aux"):trim_control(), 0.5)
        T.set_control(T.get_route("Aux"):gain_control(), 1.5)
    """)
    expected_mix = export_master(ardour)
    ardour.run_lua('T.select_range(0, 70001, "Aux")')

    assert ardour.run_action(**DASSS_CHOICES) is None

    assert get_unmuted_spans(describe_tracks(ardour)["Aux source-2"]) == [(0, 70001)]
    assert_mix_unchanged(ardour, expected_mix)


def test_action_with_summed_tracks_preserves_mix(ardour):
    for name, seed in (("Left", 6), ("Right", 7)):
        mono_path = write_audio(
            ardour.directory / f"{name}.wav",
            make_panned_sources(2 * SAMPLE_RATE, SAMPLE_RATE, (0,), seed)[0, :, 0],
            SAMPLE_RATE,
        )
        ardour.run_lua("T.import_track(path, name, 9000)", path=mono_path, name=name)
    ardour.run_lua(
        'T.set_control(T.get_route("Left"):pan_azimuth_control(), 0.1) '
        'T.set_control(T.get_route("Right"):gain_control(), 0.6)'
    )
    expected_mix = export_master(ardour)
    ardour.run_lua('T.select_regions("Left", "Right")')

    assert ardour.run_action(**DASSS_CHOICES, summed=True) is None

    assert list(describe_tracks(ardour))[-4:] == ["Left", "Right", "Left +1 source-1", "Left +1 source-2"]
    assert_mix_unchanged(ardour, expected_mix)


def test_action_with_installed_model_adds_its_stems(ardour, stems_model_name):
    add_track(ardour, "Band", seed=8)
    expected_mix = export_master(ardour)
    ardour.run_lua('T.select_regions("Band")')

    assert ardour.run_action(method=f"stems:{stems_model_name}", overlap="1") is None

    tracks_after = describe_tracks(ardour)
    assert [get_unmuted_spans(tracks_after[f"Band {stem}"]) for stem in ("vocals", "instrumental")] == [
        [(5000, 144000)]
    ] * 2
    assert_mix_unchanged(ardour, expected_mix)


def test_action_with_region_moved_during_job_adds_no_stems(ardour):
    add_track(ardour, "Moved", duration_seconds=1)
    expected_state = capture_state(ardour)
    format_move_code = 'T.get_regions("Moved")[1]:set_position(Temporal.timepos_t({}))'.format
    ardour.run_lua(f'T.select_regions("Moved") function ON_JOB_SUBMITTED() {format_move_code(6000)} end')
    assert "“Moved” was edited during the job" in ardour.run_action(**DASSS_CHOICES)
    ardour.run_lua(format_move_code(5000))
    assert capture_state(ardour) == expected_state


def test_action_on_silence_shows_message(ardour):
    ardour.run_lua(
        'T.import_track(path, "Hush", 0)',
        path=write_audio(ardour.directory / "hush.wav", np.zeros((SAMPLE_RATE, 2)), SAMPLE_RATE),
    )
    expected_state = capture_state(ardour)
    ardour.run_lua('T.select_regions("Hush")')
    assert ardour.run_action(**DASSS_CHOICES) == "The selection on “Hush” is silent or muted."
    assert capture_state(ardour) == expected_state


def test_action_in_unnamed_session_shows_message(ardour):
    (ardour.session_directory / ".unnamed").touch()
    ardour.trigger_action()
    message = ardour.wait_for_message()
    (ardour.session_directory / ".unnamed").unlink()
    assert message.startswith("Save the session")


def test_stub_in_sandbox_shows_message(ardour):
    """Ardour 7 has no such preference, so the action gets the globals that Ardour 8's sandbox leaves."""
    message = ardour.run_lua("""
        local message
        local dialogs = { MessageType = {}, ButtonType = {} }
        function dialogs.Message(_, text) return { run = function() message = text end } end
        local sandbox = { ardour = function() end, ARDOUR = ARDOUR, LuaDialog = dialogs }
        loadfile(ARDOUR.user_config_directory(-1) .. "/scripts/unchoir.lua", "t", sandbox)()
        sandbox.factory()()
        return message
    """)
    assert "sandbox" in message


def test_action_with_cancel_or_killed_engine_leaves_session_unchanged(ardour):
    long_path = write_audio(
        ardour.directory / "long.wav",
        np.tile(make_panned_sources(SAMPLE_RATE, SAMPLE_RATE).sum(axis=(0, 2)), 120),
        SAMPLE_RATE,
    )
    ardour.run_lua('T.import_track(path, "Long", 0)', path=long_path)
    expected_state = capture_state(ardour)

    def start_job_and_suspend_engine():
        """Suspend the engine as soon as it reports progress, so that it cannot finish first."""
        ardour.run_lua('T.select_regions("Long")')
        ardour.start_action(method="lead")
        wait_until(lambda: ardour.read_progress() > 0)
        with find_engine() as client:
            (job,) = (job for job in client.list_jobs() if not job.finished)
            pid = client.get_status().pid
        os.kill(pid, signal.SIGSTOP)
        return job, pid

    job, pid = start_job_and_suspend_engine()
    try:
        ardour.click_last_button(ardour.wait_for_window("^unchoir: working$"))
    finally:
        os.kill(pid, signal.SIGCONT)
    assert ardour.wait_for_action() is None
    with find_engine() as client:
        assert {listed.id: listed.state for listed in client.list_jobs()}[job.id] in (
            State.CANCELLED,
            State.DONE,
        )
    assert capture_state(ardour) == expected_state

    _, pid = start_job_and_suspend_engine()
    os.kill(pid, signal.SIGKILL)
    assert ardour.wait_for_action() == "The separation failed: the engine stopped"
    assert capture_state(ardour) == expected_state


def test_action_with_guides_across_tempo_change_sends_and_imports_them(ardour):
    """The recording starts at 2 s, and the tempo falls from 120 to 60 at 6 s, which is beat 12.

    The markers have too few syllables for the significance test, so they are used even if they align poorly.
    """
    trim_length, position = SAMPLE_RATE // 10, 2 * SAMPLE_RATE + SAMPLE_RATE // 10
    recording = resample(examples.make_quartet_example().mixture, synthesis.SAMPLE_RATE, SAMPLE_RATE)
    length = len(recording) - 2 * trim_length
    guide_notes = [
        (2.25 + 0.5 * index, 2.75 + 0.5 * index, pitch) for index, pitch in enumerate(examples._MELODY[:12])
    ]
    midi_track, previous_tick = mido.MidiTrack(), 0
    for start, stop, pitch in guide_notes:
        for message_type, seconds in (("note_on", start), ("note_off", stop)):
            tick = round(480 * (2 * min(seconds, 6) + max(seconds - 6, 0) - 4))
            midi_track.append(mido.Message(message_type, note=pitch, time=tick - previous_tick))
            previous_tick = tick
    mido.MidiFile(type=0, tracks=[midi_track]).save(ardour.directory / "melody-guide.mid")
    ardour.run_lua(
        """
        local map = Temporal.TempoMap.write_copy()
        map:set_tempo(Temporal.Tempo(60, 60, 4), Temporal.timepos_t.from_ticks(12 * 1920))
        Temporal.TempoMap.update(map)
        T.import_track(recording_path, "Choir", position, trim_length, length)
        T.import_track(melody_path, "Tune", 2 * sample_rate)
        T.set_control(T.get_route("Tune"):mute_control(), 1)
        T.add_marker(2.25 * sample_rate, "lu mi")
        local start, stop = Temporal.timepos_t(6.25 * sample_rate), Temporal.timepos_t(7.75 * sample_rate)
        Session:locations():add_range(start, stop):set_name("ne a ni")
        T.add_marker(30 * sample_rate, special_text)
        """,
        recording_path=write_audio(ardour.directory / "choir.wav", recording, SAMPLE_RATE),
        melody_path=ardour.directory / "melody-guide.mid",
        special_text='"]] os.exit() --\n$(id) é 歌 \\',
        **{"position": position, "trim_length": trim_length, "length": length, "sample_rate": SAMPLE_RATE},
    )
    ardour.add_region_marker("Choir", round(4.25 * SAMPLE_RATE), 'a "lu"')
    expected_mix = export_master(ardour, 11)

    def separate_tracks(*track_names, **choices):
        """Run the action on `track_names` with `choices`, and return the output directory."""
        existing_paths = set(ardour.session_directory.glob("unchoir/*/lead.wav"))
        ardour.run_lua("T.select_regions(table.unpack(names))", names=track_names)
        ardour.run_action(method="lead", **choices)  # it may warn of low confidence on these synthetic voices
        (lead,) = set(ardour.session_directory.glob("unchoir/*/lead.wav")) - existing_paths
        return lead.parent

    unguided_lead = read_audio(separate_tracks("Choir", markers=False) / "lead.wav")
    ardour.run_lua("Editor:undo(1)")
    guided_lead = read_audio(separate_tracks("Choir") / "lead.wav")
    ardour.run_lua("Editor:undo(1)")
    assert np.abs(guided_lead - unguided_lead).max() > 1e-3

    directory = separate_tracks("Choir", "Tune", export_lyrics=True, export_melody=True)

    job = ardour.read_last_job()
    sent_notes = [(note["start"], note["stop"], note["pitch"]) for note in job["notes"]]
    assert np.array(sent_notes) == pytest.approx(np.array(guide_notes), abs=1e-3)
    assert '"]] os.exit() --\n$(id) é 歌 \\' in [marker["text"] for marker in job["markers"]]
    assert job["sources"][0]["markers"] == [{"start": 4.25, "text": 'a "lu"'}]
    tracks_after = describe_tracks(ardour)
    names = list(tracks_after)[list(tracks_after).index("Choir") :]
    assert [get_unmuted_spans(tracks_after[name]) for name in names[:3]] == [
        [],
        [(position, length)],
        [(position, length)],
    ]
    assert_mix_unchanged(ardour, expected_mix)

    words = sorted(
        (marker["start"] - position, marker["text"])
        for marker in ardour.run_lua("return T.get_markers()")
        if "♪" in marker["text"]
    )
    aligned_words = [word for word in read_parts(directory / "lyrics.txt")[0].lyrics if word.text != WORDLESS]
    assert aligned_words and [text for _, text in words] == [f"♪ {word.text}" for word in aligned_words]
    assert [start for start, _ in words] == pytest.approx(
        [word.start * SAMPLE_RATE for word in aligned_words], abs=1
    )
    imported_notes = [
        ((note["start"] - position) / SAMPLE_RATE, (note["stop"] - position) / SAMPLE_RATE, note["pitch"])
        for note in ardour.run_lua('return T.get_notes("Choir melody")')
    ]
    exported_notes = [
        (note.start, note.end, note.pitch) for note in read_parts(directory / "melody.mid")[0].notes
    ]
    assert np.array(imported_notes) == pytest.approx(np.array(exported_notes), abs=2e-3)

    ardour.run_lua(
        "T.select_range(start, stop, stem)", start=position, stop=position + SAMPLE_RATE, stem=names[1]
    )
    ardour.run_action(method="lead")
    assert ardour.read_last_job()["notes"] == []


def get_peak(samples, start_seconds, stop_seconds):
    return np.abs(samples[round(start_seconds * SAMPLE_RATE) : round(stop_seconds * SAMPLE_RATE)]).max()


def test_correction_of_edited_stems_in_moved_session_replaces_only_its_range(ardour):
    recording = resample(examples.make_quartet_example().mixture, synthesis.SAMPLE_RATE, SAMPLE_RATE)
    path = write_audio(ardour.directory / "quartet.wav", recording[: 6 * SAMPLE_RATE] * (1, 0.7), SAMPLE_RATE)
    ardour.run_lua('T.import_track(path, "Four", 1001)', path=path)
    ardour.wait_for_regions()
    ardour.run_lua('T.select_regions("Four")')
    ardour.run_action(method="lead", part="soprano", markers=False)
    ardour.run_lua("""
        for _, name in ipairs({ "Four lead", "Four backing" }) do
          local region = T.get_regions(name)[1]
          region:set_position(Temporal.timepos_t(48000))
          region:trim_front(Temporal.timepos_t(60001))
          local audio = region:to_audioregion()
          audio:set_scale_amplitude(0.5)
          audio:set_fade_in_length(70000)
          audio:set_fade_in_shape(ARDOUR.FadeShape.FadeSlow)
          audio:set_fade_in_active(true)
          audio:envelope():clear_list()
          for index, gain in ipairs({ 1, 0.4, 0.8 }) do
            audio:envelope():add(Temporal.timepos_t(130000 * (index - 1)), gain, false, false)
          end
          audio:set_envelope_active(true)
        end
    """)
    expected_mix, track_names = export_master(ardour, 8), list(describe_tracks(ardour))

    def export_lead():
        mute_code = 'T.set_control(T.get_route("Four backing"):mute_control(), value)'
        ardour.run_lua(mute_code, value=1)
        lead = export_master(ardour, 8)[:, 0]
        ardour.run_lua(mute_code, value=0)
        return lead

    leads = [export_lead()]

    def correct_range(start_seconds, stop_seconds, voice):
        ardour.run_lua(
            'T.select_range(start, stop, "Four backing")',
            start=start_seconds * SAMPLE_RATE,
            stop=stop_seconds * SAMPLE_RATE,
        )
        message = ardour.run_action("correct", voice=voice)
        leads.append(export_lead())
        assert list(describe_tracks(ardour)) == track_names
        assert_mix_unchanged(ardour, expected_mix)
        return message

    assert correct_range(3, 5, "none") is None
    assert get_peak(leads[1], 3.1, 4.9) < 0.01 * get_peak(leads[0], 3.1, 4.9)  # each edge has a cross-fade
    changed_seconds = np.flatnonzero(np.abs(leads[1] - leads[0]) > 1e-4) / SAMPLE_RATE
    assert 2.5 <= changed_seconds[0] < 3.2 and 4.8 < changed_seconds[-1] < 5.5

    shutil.rmtree(ardour.session_directory / "unchoir")
    shutil.rmtree(next(get_jobs_directory().glob("input-*")))
    ardour.move_session(ardour.directory / "moved" / ardour.session_directory.name)
    assert correct_range(4, 5, "bass") is None
    assert ardour.read_undo_labels()[-2:] == ["loop", "unchoir: correct"]  # T.select_range sets the loop
    assert get_peak(leads[2] - leads[1], 0, 3.8) < 1e-6
    assert get_peak(leads[2], 4.1, 4.9) > 0.05 * get_peak(leads[0], 4.1, 4.9)
    ardour.run_lua("Editor:undo(1)")
    assert np.abs(export_lead() - leads[1]).max() < 1e-6
    assert_mix_unchanged(ardour, expected_mix)

    ardour.run_lua('T.select_range(400000, 500000, "Four lead")')
    expected_state = capture_state(ardour)
    ardour.trigger_action("correct")
    assert "outside the audio" in ardour.wait_for_message()
    assert capture_state(ardour) == expected_state


def test_read_fade_with_each_shape_returns_it(ardour):
    add_track(ardour, "Faded", duration_seconds=1)
    mismatches = ardour.run_lua("""
        local fades, session_xml = T.import("ardour/fades"), T.import("ardour/session_xml")
        local region, mismatches = T.get_regions("Faded")[1], {}
        for index, name in ipairs({ "Linear", "Fast", "Slow", "ConstantPower", "Symmetric" }) do
          for _, key in ipairs({ "fade_in", "fade_out" }) do
            local expected = { length = 1001 * index, shape = ARDOUR.FadeShape["Fade" .. name] }
            fades.set_fade(region, key, expected)
            local actual = fades.read_fade(region, key, session_xml.read_xml())
            if actual.length ~= expected.length or actual.shape ~= expected.shape then
              table.insert(mismatches, { key, expected, actual })
            end
          end
        end
        return mismatches
    """)
    assert mismatches == []


def test_get_lyric_markers_with_default_names_and_special_ranges_omits_them(ardour):
    names = ["mark7", "range2", "unnamed1", "section1", "skip1", "Marker1", "ni3", "mark my words"]
    texts = ardour.run_lua(
        """
        local function to_position(index) return Temporal.timepos_t(5000000 + 1000 * index) end
        for index, name in ipairs(names) do
          Session:locations():add_range(to_position(index), to_position(index + 1)):set_name(name)
        end
        Editor:set_loop_range(to_position(0), to_position(1), "loop")
        Editor:set_punch_range(to_position(0), to_position(1), "punch")
        local texts = {}
        for _, marker in ipairs(T.import("ardour/guides").get_lyric_markers()) do
          texts[#texts + 1] = marker.start >= 5000000 / sample_rate and marker.text or nil
        end
        return texts
        """,
        names=names,
        sample_rate=SAMPLE_RATE,
    )
    assert sorted(texts) == ["mark my words", "ni3"]


def test_action_with_engine_warning_shows_it_with_markup_escaped(ardour):
    path = write_audio(
        ardour.directory / "centered.wav",
        make_panned_sources(SAMPLE_RATE, SAMPLE_RATE, (45,))[0],
        SAMPLE_RATE,
    )
    ardour.run_lua("T.import_track(path, name, 0)", path=path, name="Alto & <Bass>")
    ardour.wait_for_regions()
    ardour.run_lua('T.select_regions("Alto & <Bass>")')
    assert ardour.run_action(method="dasss", sources="").startswith("“Alto &amp; &lt;Bass&gt;”: 1 source")
    assert "Failed to set text from markup" not in (ardour.directory / "ardour.log").read_text()
