"""Choosing the voice of a phrase on the Lead page."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_audio
from textual.geometry import Offset

from unchoir.engine.evaluation.examples import make_quartet_example
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE
from unchoir.engine.jobs.analysis import TimeSpan
from unchoir.engine.jobs.option_types import Correction
from unchoir.engine.jobs.session import Session
from unchoir.engine.jobs.status import Kind, State
from unchoir.tui.pages.phrase_page import PhrasePage
from unchoir.tui.state.corrections import (
    add_correction,
    get_pitch,
    list_uncertain_phrases,
    remove_corrections,
    revert_correction,
)
from unchoir.tui.widgets.timeline import Timeline

PHRASE = TimeSpan(4, 6)


@given(st.lists(st.sampled_from(["higher", "lower", "alto", "none", 64.0]), max_size=8))
def test_add_correction_any_sequence_keeps_other_phrases(targets):
    follow = other_corrections = (Correction(0, 2, "lower"), Correction(5, 9, "higher"))
    for target in targets:
        follow = add_correction(follow, PHRASE, target)
    stored_targets = [correction.target for correction in follow[2:]]
    assert remove_corrections(follow, PHRASE) == other_corrections
    assert set(stored_targets[1:]) <= {"higher", "lower"} and not {"higher", "lower"} <= set(stored_targets)


@pytest.mark.parametrize("target", ["lower", "alto"])
def test_revert_correction_restores_replaced_corrections_and_keeps_later_ones(target):
    before, later = (Correction(4, 6, "lower"),), Correction(8, 9, "none")
    after = add_correction(before, PHRASE, target)
    assert revert_correction((*after, later), before, after) == (*before, later)
    assert revert_correction(before, before, after) == before


def test_list_uncertain_phrases_omits_corrected_and_nested_spans():
    spans = [TimeSpan(8, 8.5), TimeSpan(4.001, 5.999), TimeSpan(8, 11), TimeSpan(1, 2), TimeSpan(9, 10)]
    assert list_uncertain_phrases(spans, [Correction(4, 6, "lower")]) == [TimeSpan(1, 2), TimeSpan(8, 11)]


@pytest.fixture
def quartet_path(tmp_path):
    """A quartet of about 8 s, and then silence up to 24 s."""
    samples = make_quartet_example().mixture
    padding = (0, 24 * SAMPLE_RATE - len(samples)), (0, 0)
    return write_audio(tmp_path / "take.wav", np.pad(samples, padding), SAMPLE_RATE)


async def type_correction(ui, start, end, voice):
    await ui.open_dialog("v", "Correct a phrase")
    for key, text in (("voice", voice), ("start", start), ("end", end)):
        await ui.fill_field(key, text)
    await ui.close_dialog("enter")


@pytest.mark.slow
@pytest.mark.asyncio
async def test_lead_page_voice_keys_store_compare_and_undo_corrections(open_ui, quartet_path):
    async with open_ui(quartet_path, size=(120, 50)) as ui:
        await ui.press_keys("4")
        before = await ui.wait_for_preview()
        await type_correction(ui, "2", "5", "")
        await ui.press_keys("down")
        after = await ui.wait_for_preview()
        assert (await ui.read_saved_session()).jobs[0].build_request().follow == (Correction(2, 5, "lower"),)
        assert not np.allclose(after.stems[0].samples, before.stems[0].samples, atol=1e-3)
        assert [ui.state.mixer.is_audible(index) for index in range(2)] == [True, False]
        await ui.press_keys("a")
        await ui.wait_for_text("before the correction")
        assert ui.state.previewer.current is before and ui.rows[0].request.follow
        await ui.press_keys("a")
        await ui.wait_for_text("after the correction")
        assert ui.state.previewer.current is after
        await ui.press_keys("ctrl+z")
        assert await ui.wait_for_preview() is before

        timeline = ui.app.screen.query_one(Timeline)
        lane = timeline.get_pitch_lane(timeline.model)
        column = int(np.searchsorted(lane.column_times, 3.2))
        time = lane.column_times[column]
        lines = [
            line for line in before.analysis.voices if line.start <= time < line.end and not line.is_lead
        ]
        pitch = min(get_pitch(line, time) for line in lines)
        await ui.pilot.click(
            offset=timeline.content_region.offset + Offset(lane.region.x + column, lane.get_row(pitch))
        )
        (correction,) = await ui.wait_until(lambda: ui.rows[0].request.follow)
        assert (correction.start, correction.end) == (2, 5)
        assert correction.target == pytest.approx(pitch, abs=2), "a row has about two semitones"
        await ui.press_keys("backspace")
        assert not ui.rows[0].request.follow

        await type_correction(ui, "18", "20", "higher")
        await ui.wait_for_text("no higher voice")
        assert not (await ui.read_saved_session()).jobs[0].build_request().follow


@pytest.mark.slow
@pytest.mark.asyncio
async def test_lead_page_refused_correction_with_cancelled_preview_is_removed(open_ui, quartet_path):
    async with open_ui(quartet_path) as ui:
        await ui.press_keys("4")
        await ui.wait_for_preview()
        await type_correction(ui, "18", "20", "")
        await ui.wait_for_preview()
        page = ui.app.screen.query_one(PhrasePage)
        # The event loop does not run between these calls, so no preview can return.
        page.action_follow_voice("higher")
        page.action_follow_voice("higher")
        page.edit_row({"instrumental": True})
        page.action_move_window(-2)
        await ui.press_keys("1")
        await ui.wait_until(lambda: not ui.rows[0].request.follow)
        request = (await ui.read_saved_session()).jobs[0].build_request()
        assert request.instrumental and not request.follow
        await ui.wait_for_text("no higher voice")
        await ui.press_keys("ctrl+z")
        assert not ui.rows[0].request.instrumental and not ui.rows[0].request.follow


@pytest.mark.slow
@pytest.mark.asyncio
async def test_quit_before_correction_is_refused_does_not_store_it(open_ui, quartet_path, monkeypatch):
    async with open_ui(quartet_path) as ui:
        await ui.press_keys("4")
        await ui.wait_for_preview()
        await type_correction(ui, "18", "20", "")
        await ui.wait_for_preview()
        monkeypatch.setattr("unchoir.tui.app._VERIFICATION_TIMEOUT_SECONDS", 0)
        async with ui.state.verification_lock:
            await ui.open_dialog("ctrl+q", "A correction is not checked yet")
            await ui.close_dialog("enter")
        monkeypatch.setattr("unchoir.tui.app._VERIFICATION_TIMEOUT_SECONDS", 180)
        ui.app.screen.query_one(PhrasePage).action_follow_voice("higher")
        assert ui.rows[0].request.follow
        await ui.app.action_quit()
        await ui.wait_until(lambda: ui.app.return_code is not None)
    assert not Session.open(ui.state.editor.session.path).jobs[0].build_request().follow


@pytest.mark.slow
@pytest.mark.asyncio
async def test_lead_page_next_key_visits_phrases_of_whole_recording(open_ui, quartet_path):
    async with open_ui(quartet_path) as ui:
        await ui.press_keys("4")
        job = (await ui.wait_for_preview()).job
        analyses = []
        ui.state.connection.job_listeners.append(
            lambda job: job.kind is Kind.ANALYSE and job.finished and analyses.append(job)
        )
        await ui.press_keys("n")
        await ui.wait_until(lambda: analyses and not ui.state.span_finder.is_busy)
        assert [job.state for job in analyses] == [State.DONE]

        # The spans of a finished job need no analysis. These are independent of the model's weights.
        spans = [{"start": 1, "end": 3}, {"start": 19, "end": 22}]
        job = replace(
            job,
            id=ui.rows[0].job_id,
            kind=Kind.SEPARATE,
            analysis_json=json.dumps(job.analysis | {"unsure": spans}),
        )
        ui.state.tracker._jobs[job.id] = job
        await ui.press_keys("escape", "f5")
        await ui.wait_for_preview()
        for key, text in (("n", "0:01.0–0:03.0 uncertain 1 of 2"), ("n", "uncertain 2 of 2")):
            await ui.press_keys(key)
            await ui.wait_for_text(text)
        await ui.wait_for_text("Preview 0:14–0:24")
        await ui.press_keys("N")
        await ui.wait_for_text("uncertain 1 of 2")
        assert len(analyses) == 1


@pytest.mark.slow
@pytest.mark.asyncio
async def test_lead_page_all_parts_with_single_lead_option_shows_warning(open_ui, quartet_path):
    async with open_ui(quartet_path, size=(120, 50)) as ui:
        await ui.press_keys("4")
        preview = await ui.wait_for_preview()
        page = ui.app.screen.query_one(PhrasePage)
        page.edit_row({"karaoke": True})
        await ui.open_dialog("p", "All parts")
        await ui.close_dialog("end", "enter")
        await ui.wait_for_text("--karaoke applies to a single lead")
        assert ui.rows[0].request.part is None

        page.edit_row({"karaoke": None, "part": "all"})
        line = next(line for line in preview.analysis.voices if not line.is_lead)
        page.post_message(Timeline.Clicked(position_seconds=line.start, line=line, is_double_click=False))
        await ui.wait_for_text("--follow applies to a single lead")
        assert not ui.rows[0].request.follow


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_revert_correction_with_repeats_refused_in_any_order_removes_all(order):
    higher, later = Correction(18, 20, "higher"), Correction(1, 2, "none")
    follow = (higher, higher, later)
    for count in order:
        follow = revert_correction(follow, (higher,) * count, (higher,) * (count + 1))
    assert follow == (later,)
