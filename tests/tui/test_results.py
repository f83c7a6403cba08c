"""Scores, output options, the filter and playback of finished stems. No engine runs."""

import time
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from support import write_audio, write_mix
from textual.geometry import Offset

from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import Job, Kind, State
from unchoir.tui.state.mixer import MixerState
from unchoir.tui.state.player import Player
from unchoir.tui.state.preview import remove_output_options
from unchoir.tui.state.result_reader import open_result
from unchoir.tui.state.stem_stream import StemStream
from unchoir.tui.widgets.stems import Overview

pytestmark = pytest.mark.usefixtures("disable_engine")

SAMPLE_RATE = 4000


def write_session(directory, *names):
    (directory / "session.toml").write_text("".join(f'[[job]]\ninput = "{name}.wav"\n' for name in names))


def finish_row(ui, row, **fields):
    ui.state.tracker._jobs[row.job_id] = Job(row.job_id, Kind.SEPARATE, row.method, "", State.DONE, **fields)
    ui.app.request_refresh()


def write_result(directory, duration_seconds, start=0):
    """Write `take.wav`, and two stems of it from `start` seconds. Returns the stems' paths and samples."""
    samples = np.random.default_rng(0).uniform(-0.2, 0.2, (2, duration_seconds * SAMPLE_RATE, 2))
    write_audio(directory / "take.wav", samples.sum(axis=0), SAMPLE_RATE)
    stems = dict(zip(("lead", "backing"), samples[:, start * SAMPLE_RATE :], strict=True))
    return {name: write_audio(directory / f"{name}.wav", stems[name], SAMPLE_RATE) for name in stems}, stems


def open_stream(directory, paths, start=0, position_seconds=0, sample_rate=SAMPLE_RATE):
    job = Job("", Kind.SEPARATE, "lead", "", State.DONE, stems=paths)
    result = open_result(Request("lead", directory / "take.wav", start=start), job)
    return StemStream(result.tracks, position_seconds, sample_rate)


def read_to_end(stream, sample_rate=SAMPLE_RATE):
    """Yield the blocks of `stream`, without the silence that it returns while its queue is empty."""
    while not stream.is_finished:
        position_seconds, block = stream.position_seconds, stream.read_block(1000)
        frame_count = round((stream.position_seconds - position_seconds) * sample_rate)
        yield block[:frame_count]
        time.sleep(0 if frame_count else 0.001)


@pytest.mark.parametrize(
    ("mixer", "expected_gains"),
    [
        (MixerState().set_level(0, 6).set_level(1, -99), (10**0.3, 10**-1.2)),
        (MixerState().toggle_mute(0), (0, 1)),
        (MixerState().toggle_mute(0).toggle_bypass(), (1, 1)),
    ],
    ids=["faders", "mute", "mix"],
)
def test_stem_stream_with_mixer_plays_to_last_frame(tmp_path, mixer, expected_gains):
    paths, stems = write_result(tmp_path, 30, start=2)
    stream = open_stream(tmp_path, paths, start=2, position_seconds=3)
    stream.gains = mixer.compute_gains(2)
    expected = np.tensordot(expected_gains, list(stems.values()), 1)[3 * SAMPLE_RATE :]
    played = np.concatenate(list(read_to_end(stream)))
    np.testing.assert_allclose(played[1000:], expected[1000:], atol=1e-6)  # the first block fades in


def test_stem_stream_long_result_has_bounded_memory(tmp_path):
    peak_bytes = []
    for duration_seconds in (40, 400):
        paths, _ = write_result(tmp_path, duration_seconds)
        tracemalloc.start()
        stream = open_stream(tmp_path, paths, sample_rate=6000)
        frame_count = sum(map(len, read_to_end(stream, 6000)))
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert frame_count == duration_seconds * 6000
    assert peak_bytes[1] < peak_bytes[0] + 4e6, "one stem of 400 s alone has 13 MB"


def test_stem_stream_overwritten_stem_ends_with_error(tmp_path):
    paths, _ = write_result(tmp_path, 60)
    stream = open_stream(tmp_path, paths)
    paths["lead"].write_bytes(b"")
    assert sum(map(len, read_to_end(stream))) < 60 * SAMPLE_RATE
    assert "lead.wav" in stream.error


def test_remove_output_options_keeps_options_of_stems():
    options = {"karaoke": True, "practice-mix": "alone", "practice-speed": 0.8, "format": "mp3"}
    request = Request.from_options("lead", "a.wav", options | {"instrumental": True, "follow": "1,2,lower"})
    assert remove_output_options(request).to_options() == {"instrumental": True, "follow": ["1,2,lower"]}


@pytest.mark.asyncio
async def test_listen_page_finished_row_plays_full_length(open_ui, tmp_path, monkeypatch):
    def open_device(player):
        player._stream, player.sample_rate = SimpleNamespace(active=True, close=lambda: None), SAMPLE_RATE

    monkeypatch.setattr(Player, "open", open_device)
    paths, stems = write_result(tmp_path, 70)
    write_session(tmp_path, "take")
    async with open_ui() as ui:
        await ui.press_keys("5", "f")
        await ui.wait_for_text("no finished stems")
        finish_row(ui, ui.rows[0], stems=paths)
        await ui.wait_for_text("Finished 0:00–1:10")
        await ui.pilot.click(offset=ui.find_text("━●") + Offset(3, 0))
        await ui.wait_for_text("+6dB")
        await ui.press_keys("down", "m", "pagedown", "right", "space")
        stream = await ui.wait_until(lambda: ui.state.player.stem_stream)
        played = np.concatenate(list(read_to_end(stream)))
        np.testing.assert_allclose(
            played[1000:], 10**0.3 * stems["lead"][15 * SAMPLE_RATE + 1000 :], atol=1e-6
        )
        await ui.wait_until(lambda: not ui.state.player.is_playing and "0:00 of 1:10" in ui.text)
        overview = ui.app.screen.query_one(Overview).content_region
        await ui.pilot.click(offset=(overview.x + overview.width // 2, overview.y))
        await ui.wait_for_text("0:35 of 1:10")
        await ui.press_keys("0")
        assert ui.state.mixer == MixerState()
        await ui.press_keys("1")
        await ui.wait_until(lambda: ui.state.result_reader.current is None)


@pytest.mark.asyncio
async def test_session_page_scores_key_sets_melody_of_marked_rows(open_ui, tmp_path):
    write_session(tmp_path, "ave", "none", "Kyrie")
    for name in ("ave.mid", "ave.lrc", "KYRIE.MusicXML", "Kyrie.mid"):
        (tmp_path / name).touch()
    async with open_ui() as ui:
        await ui.wait_for_text("g uses ave.mid")
        await ui.press_keys("down", "g")
        await ui.wait_for_text("no unused score")
        await ui.press_keys("ctrl+a", "g")
        await ui.wait_for_text("Using a score for 2 of 3 rows")
        requests = [job.build_request() for job in (await ui.read_saved_session()).jobs]
        assert [(request.melody, request.lyrics) for request in requests] == [
            (tmp_path / "ave.mid", tmp_path / "ave.lrc"),
            (None, None),
            (tmp_path / "KYRIE.MusicXML", None),
        ]
        await ui.press_keys("ctrl+z")
        assert not any(row.request.melody for row in ui.rows)


@pytest.mark.asyncio
async def test_session_page_filter_limits_keys_to_rows_with_warnings(open_ui, tmp_path):
    write_session(tmp_path, "clean", "early", "late", "waiting")
    async with open_ui() as ui:
        await ui.wait_for_text("4 rows")
        finish_row(ui, ui.rows[0])
        finish_row(ui, ui.rows[2], warnings=("unsure at 0:41",))
        await ui.wait_for_text("1 done · 1 with warnings")
        assert "✓ clean.wav" in ui.text and "▲ late.wav" in ui.text
        await ui.open_dialog("f", "done with warnings")
        await ui.close_dialog("enter")
        await ui.wait_until(lambda: "filter: with warnings" in ui.text and "clean.wav" not in ui.text)

        finish_row(ui, ui.rows[1], warnings=("unsure at 0:07",))
        await ui.wait_for_text("▲ early.wav")
        assert ui.state.current_row is ui.rows[2]
        ui.state.editor.edit_rows([ui.rows[2].key], {"follow": "41,44,lower"})
        await ui.wait_for_text("1 correction")
        await ui.press_keys("ctrl+a", "x")
        await ui.wait_for_text("esc removes a filter")
        await ui.press_keys("escape")
        assert [row.input.stem for row in ui.state.visible_rows] == ["clean", "waiting"]


@pytest.mark.asyncio
async def test_options_form_practice_pack_is_stored_and_files_are_listed(open_ui, tmp_path):
    write_session(tmp_path, "ave")
    async with open_ui(size=(80, 24)) as ui:
        await ui.open_dialog("o", "ave.wav · lead")
        await ui.fill_field("karaoke", ["right"])
        await ui.fill_field("practice-mix", ["space", "right", "space", "space", "left", "left", "space"])
        await ui.fill_field("practice-speed", "0.8")
        await ui.fill_field("format", ["left"])
        await ui.close_dialog("enter")
        options = {
            "format": "mp3",
            "karaoke": True,
            "practice-mix": ["louder", "panned"],
            "practice-speed": 0.8,
        }
        assert (await ui.read_saved_session()).jobs[0].build_request().to_options() == options | {
            "output": str(tmp_path / "stems")
        }

        files = tuple(tmp_path / f"ave-part-{number}.mp3" for number in range(30))
        finish_row(ui, ui.rows[0], stems={"lead": tmp_path / "lead.mp3"}, files=files)
        await ui.wait_for_text("i shows all")
        await ui.open_dialog("i", "ave-part-0.mp3")
        await ui.press_keys("end")
        await ui.wait_for_text("ave-part-29.mp3")


@pytest.mark.asyncio
async def test_job_tracker_over_analysis_limit_discards_oldest(open_ui, monkeypatch):
    monkeypatch.setattr("unchoir.tui.state.job_tracker._MAX_RETAINED_ANALYSES", 2)
    async with open_ui() as ui:
        for job_id in "abc":
            job = Job(job_id, Kind.SEPARATE, "lead", "a.wav", State.DONE, analysis_json="{}")
            ui.state.tracker._handle_job_update(job)
        assert [job.analysis_json for job in ui.state.tracker.list_external_jobs()] == ["", "{}", "{}"]


@pytest.mark.asyncio
async def test_options_form_keys_in_one_burst_apply_to_their_fields(open_ui, disable_engine, tmp_path):
    async with open_ui(write_mix(tmp_path / "song.wav")) as ui:
        await ui.open_dialog("enter", "song.wav · lead")
        await ui.fill_field("part", "")
        keys = [
            *"alx",
            "backspace",
            *"to",
            *["down"] * 6,
            "right",
            "down",
            "space",
            "down",
            "down",
            "right",
            "space",
            "down",
            *"0.8",
        ]
        for key in (*keys, "enter"):
            ui.post_key(key)
        await ui.wait_until(lambda: ui.app.screen is ui.app.main_screen)
        expected = {
            "part": "alto",
            "instrumental": True,
            "karaoke": True,
            "practice-mix": ["alone"],
            "practice-speed": 0.8,
        }
        assert expected.items() <= ui.rows[0].options.items()
