"""Text snapshots of every page at two sizes. `UPDATE_SNAPSHOTS=1 pytest` rewrites them; review the diff.

The previews are synthetic and no engine runs, so that the snapshots depend on no model or timing.
A blank cell whose background differs from the page's is written as ░.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from unchoir.engine.audio.waveform import Excerpt, PeakEnvelope
from unchoir.engine.jobs.status import Job, Kind, State
from unchoir.tui.state.preview import Preview, Previewer
from unchoir.tui.themes import PALETTES

pytestmark = pytest.mark.asyncio

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
SAMPLE_RATE = 3200
SESSION = """
[[job]]
input = "[b]band.wav"
method = "dasss"
threshold = ["1,2=0.2"]
[[job]]
input = "合唱.wav"
lyrics = "words.lrc"
[[job]]
input = "a take whose name is far too long for any column to hold, even in a wide window.wav"
[[job]]
input = "broken.wav"
[[job]]
input = "later.wav"
[[job]]
input = "doubtful.wav"
practice-mix = ["alone", "panned"]
"""
DASSS_ANALYSIS = {
    "mode": "classic",
    "window_ms": 64,
    "cancelled": False,
    "histogram": {"pan": [-100, 100], "delay": [-0.5, 0.5], "cells": [[0] * 101] * 33},
    "sources": [
        {"name": "source-1", "pan": -60, "delay": 0.25, "inverted": False, "pin": None},
        {"name": "[i]voice", "pan": 0, "delay": 0, "inverted": False, "pin": None},
        {"name": "source-3", "pan": 100, "delay": -0.5, "inverted": True, "pin": None},
    ],
    "error_range": [0, 0.32],
    "thresholds": [
        {
            "winner": winner,
            "runner_up": runner_up,
            "value": 0.1,
            "automatic": 0.1,
            "histogram": [99, 60, 20, 45],
            "share": 0.15,
        }
        for winner, runner_up in [(1, 2), (1, 3), (2, 1), (2, 3), (3, 1), (3, 2)]
    ],
    "shares": {"source-1": 0.2, "[i]voice": 0.5, "source-3": 0.3},
}
LEAD_ANALYSIS = {
    "words": [
        {"start": 0.25, "end": 1.0, "text": "[b]la", "unsure": False},
        {"start": 1.0, "end": 1.75, "text": "うた", "unsure": True},
    ],
    "phonemes": [{"start": 0.25, "end": 0.5, "text": "l"}, {"start": 0.5, "end": 1.0, "text": "a"}],
    "notes": [{"start": 0.25, "end": 1.0, "pitch": 60}, {"start": 1.0, "end": 2.5, "pitch": 72}],
    "unsure": [],
    "voices": [
        {
            "start": 0.25,
            "end": 2.5,
            "pitches": [60, 60, 60, 72, 72, 72, 72, 72, 72],
            "lead": True,
            "confidence": 0.9,
        },
        {"start": 0.5, "end": 2.5, "pitches": [55, 57, 64, 62], "lead": False, "confidence": 0.1},
        {"start": 0.0, "end": 2.0, "pitches": [48, 50], "lead": False, "confidence": 0.0},
    ],
    "corrections": [],
    "language": "Japanese",
    "guide": "words.lrc",
    "part": "Alto",
    "target": "",
    "model": "lead",
    "device": "cpu",
}


def set_synthetic_preview(previewer, request):
    """Replaces `Previewer.set_request`. Each stem has a constant level in each second."""
    if previewer.current and previewer.current.request == request:
        return
    analysis = DASSS_ANALYSIS if request.method == "dasss" else LEAD_ANALYSIS
    names = analysis.get("shares", ["lead", "backing"])
    stems = {
        name: np.repeat(np.roll([0, 1, 4, 2, 8, 1, 0, 4, 2, 1], 3 * index), SAMPLE_RATE)[:, None].astype(
            np.float32
        )
        / 32
        for index, name in enumerate(names)
    }
    excerpt = Excerpt(sum(stems.values()), SAMPLE_RATE, 0)
    job = Job(
        "",
        Kind.PREVIEW,
        request.method,
        "",
        State.DONE,
        notices=("a notice",),
        analysis_json=json.dumps(analysis),
    )
    previewer.current = Preview(request, job, excerpt, [excerpt.make_track(*stem) for stem in stems.items()])
    previewer.envelope = PeakEnvelope(np.tile(excerpt.mix.peaks, 3), 30)
    previewer._request = previewer._submitted_request = request
    previewer._start_times[request.input] = 0


@pytest.fixture(autouse=True)
def use_synthetic_previews(disable_engine, monkeypatch):
    monkeypatch.setattr(Previewer, "set_request", set_synthetic_preview)


def render_snapshot(ui):
    background = tuple(PALETTES[ui.app.theme].background.to_bytes(3))

    def shade_segment(segment):
        is_tinted = segment.style and segment.style.bgcolor and segment.style.bgcolor.triplet != background
        return segment.text.replace(" ", "░") if is_tinted else segment.text.replace("\u00a0", " ")

    return "".join("".join(map(shade_segment, strip)).rstrip() + "\n" for strip in ui.render_strips())


async def assert_snapshot(ui, name):
    path = SNAPSHOT_DIRECTORY / "{}-{}x{}.txt".format(name, *ui.app.size)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        await ui.pilot.pause(1)
        path.write_text(render_snapshot(ui), encoding="utf-8")
    expected = path.read_text(encoding="utf-8")
    try:
        await ui.wait_until(lambda: render_snapshot(ui) == expected, timeout=20)
    except AssertionError:
        assert render_snapshot(ui) == expected


@pytest.mark.slow
@pytest.mark.parametrize("size", [(80, 24), (160, 50)], ids=str)
async def test_pages_at_two_sizes_match_snapshots(open_ui, tmp_path, size):
    async with open_ui(size=size) as ui:
        await assert_snapshot(ui, "welcome")
    (tmp_path / "session.toml").write_text(SESSION, encoding="utf-8")
    async with open_ui(size=size) as ui:
        await ui.press_keys("2")
        await assert_snapshot(ui, "sources")
        await ui.press_keys("3")
        await assert_snapshot(ui, "thresholds")
        await ui.press_keys("5", "minus", "minus", "minus", "down", "m")
        await assert_snapshot(ui, "listen")
        await ui.press_keys("]", "4")
        await assert_snapshot(ui, "lead")

        outcomes = (
            {"state": State.DONE, "stems": {"a": tmp_path / "stems/a.wav"}},
            {"state": State.RUNNING, "progress": 0.4},
            {"state": State.QUEUED},
            {"state": State.FAILED, "reason": "it is [red]damaged\x1b[2J"},
            None,
            {"state": State.DONE, "stems": {"a": tmp_path / "stems/b.wav"}, "warnings": ("unsure at 0:41",)},
        )
        for row, outcome in zip(ui.rows, outcomes, strict=False):
            job = Job(row.job_id, Kind.SEPARATE, row.method, str(row.input))
            if outcome:
                ui.state.tracker._jobs[job.id] = replace(job, **outcome)
        (tmp_path / "later.mid").touch()
        await ui.press_keys("1", "down", "space")
        await assert_snapshot(ui, "session")


@pytest.mark.parametrize(
    ("target", "label"), [("soloist", "soloist"), ("top", "top voice"), ("alto", "alto")]
)
async def test_lead_page_with_target_shows_it(open_ui, tmp_path, monkeypatch, target, label):
    monkeypatch.setitem(LEAD_ANALYSIS, "target", target)
    (tmp_path / "session.toml").write_text('[[job]]\ninput = "take.wav"\n')
    async with open_ui() as ui:
        await ui.press_keys("4")
        await ui.wait_for_text(f"Alto · target: {label}")


async def test_lead_page_click_on_word_selects_it(open_ui, tmp_path):
    (tmp_path / "session.toml").write_text('[[job]]\ninput = "take.wav"\n')
    async with open_ui() as ui:
        await ui.press_keys("4", "right")
        await ui.wait_for_text("0:01.00–0:01.75")
        await ui.pilot.click(offset=ui.find_text("[b]la"))
        await ui.wait_for_text("0:00.25–0:01.00")


@pytest.mark.slow
async def test_pages_at_any_size_fill_screen_width(open_ui, tmp_path):
    (tmp_path / "session.toml").write_text(SESSION, encoding="utf-8")
    async with open_ui() as ui:
        await ui.press_keys("ctrl+t")
        for size in [(3, 3), (30, 9), (45, 14), (60, 19), (200, 12)]:
            await ui.pilot.resize_terminal(*size)
            for key in ["1", "home", "2", "3", "5", "v", "]", "4"]:
                await ui.press_keys(key)
                await ui.pilot.pause(0)
                assert {strip.cell_length for strip in ui.render_strips()} == {size[0]}
