"""The four preview pages, driven by keys and mouse against a real engine."""

from itertools import pairwise

import mido
import numpy as np
import pytest
from support import read_audio, write_audio, write_mix
from textual.events import MouseMove

from unchoir.engine.evaluation.examples import make_quartet_example
from unchoir.engine.execution.runner import run_request
from unchoir.engine.guides.g2p.languages import LANGUAGES
from unchoir.engine.guides.parts import SCORELESS_PARTS
from unchoir.engine.jobs.option_types import Marker, Pin, Threshold
from unchoir.tui.state.dasss_edits import list_sources
from unchoir.tui.widgets.heat_map import HeatMap
from unchoir.tui.widgets.thresholds import Histogram

pytestmark = [pytest.mark.asyncio, pytest.mark.slow]

PINNED_OPTIONS = 'method = "dasss"\nmode = "classic"\nsource = ["pan=-66", "pan=0", "pan=66"]\n'


def write_session(tmp_path, options, duration_seconds=2):
    write_mix(tmp_path / "mix.wav", duration_seconds)
    (tmp_path / "session.toml").write_text(f'[[job]]\ninput = "mix.wav"\n{options}')


async def read_saved_request(ui):
    return (await ui.read_saved_session()).jobs[0].build_request()


async def test_sources_page_key_edits_update_pins(open_ui, tmp_path):
    write_session(tmp_path, 'method = "dasss"\nsources = 3')
    async with open_ui() as ui:
        await ui.press_keys("2")
        preview = await ui.wait_for_preview()
        detected = list_sources(preview.request, preview.analysis)
        await ui.press_keys("tab", "right", "right", "up")
        first, moved, last = (await read_saved_request(ui)).source
        assert (first, last) == (detected[0], detected[2])
        assert moved.pan == pytest.approx(detected[1].pan + 2) and moved.delay > detected[1].delay

        await ui.open_dialog("enter", "Source 2")
        await ui.fill_field("name", "[i]voice")
        await ui.fill_field("pan", "200")
        await ui.press_keys("enter")
        await ui.wait_for_text("pan must be from -100 to 100")
        await ui.fill_field("pan", "90r")
        await ui.fill_field("delay", "0,1")
        await ui.close_dialog("enter")
        assert [stem.name for stem in (await ui.wait_for_preview()).stems][:2] == ["source-1", "source-2"]
        assert (await read_saved_request(ui)).source[2] == Pin(90, 0.1, "[i]voice")
        await ui.wait_for_text("[i]voice")

        await ui.press_keys("x")
        assert len((await ui.wait_for_preview()).analysis.sources) == 2
        await ui.press_keys("a")
        assert [pin.pan for pin in (await read_saved_request(ui)).source] == pytest.approx(
            [-66, 0, 66], abs=8
        )
        await ui.press_keys("0")
        assert (await ui.read_saved_session()).jobs[0].options == {}


async def test_sources_page_mouse_edits_update_pins(open_ui, tmp_path):
    write_session(tmp_path, PINNED_OPTIONS)
    async with open_ui() as ui:
        await ui.press_keys("2")
        await ui.wait_for_preview()
        heat_map = ui.app.screen.query_one(HeatMap)

        def get_offset(pan):
            return heat_map.content_region.offset + heat_map.get_cell(heat_map.model, pan, 0)

        async def read_pans():
            await ui.flush_messages()
            return pytest.approx([pin.pan for pin in (await read_saved_request(ui)).source], abs=2)

        await ui.pilot.mouse_down(offset=get_offset(0))
        await ui.pilot._post_mouse_events([MouseMove], offset=get_offset(90), button=1)
        await ui.pilot.mouse_up(offset=get_offset(90))
        assert await read_pans() == [-66, 66, 90]
        await ui.pilot.double_click(offset=get_offset(-20))
        assert await read_pans() == [-66, -20, 66, 90]
        await ui.pilot.click(offset=get_offset(-66), button=3)
        assert await read_pans() == [-20, 66, 90]


async def test_thresholds_page_edit_and_reset_update_preview(open_ui, tmp_path):
    write_session(tmp_path, PINNED_OPTIONS)
    async with open_ui() as ui:
        await ui.press_keys("3")
        before = await ui.wait_for_preview()
        await ui.press_keys("down", "down", "left", "shift+right")
        automatic_values = {
            (pair.winner, pair.runner_up): pair.automatic_value for pair in before.analysis.thresholds
        }
        expected = max(0, automatic_values[2, 1] - 0.005) + 0.001
        (threshold,) = (await read_saved_request(ui)).threshold
        assert (threshold.winner, threshold.runner_up) == (2, 1)
        assert threshold.value == pytest.approx(expected, abs=1e-3)

        histogram = ui.app.screen.query_one(Histogram)
        await ui.pilot.click(offset=histogram.content_region.offset)
        strict = await ui.wait_for_preview()
        assert strict.request.threshold == (Threshold(2, 1, 0),)
        await ui.open_dialog("enter", "Source 2 over source 1")
        await ui.close_dialog(*"0.3", "enter")
        loose = await ui.wait_for_preview()
        assert (
            loose.energy_fractions[1] > strict.energy_fractions[1]
            and loose.energy_fractions[3] < strict.energy_fractions[3]
        )
        await ui.wait_for_text("0.300*")

        await ui.press_keys("0")
        assert (await ui.wait_for_preview()).energy_fractions == before.energy_fractions
        await ui.press_keys("c")
        assert [stem.samples.shape[1] for stem in (await ui.wait_for_preview()).stems] == [1, 1, 1]
        await ui.press_keys("c", "m")
        assert (await ui.wait_for_preview()).analysis.mode == "pairs"
        await ui.pilot.click(offset=ui.find_text("room"))
        await ui.wait_for_text("Room mode has no thresholds")
        await ui.press_keys("left", "down", "0", "enter")
        request = await read_saved_request(ui)
        assert (request.mode, request.cancelled, request.threshold) == ("room", False, ())


async def test_preview_moved_window_matches_full_result(open_ui, tmp_path):
    write_session(tmp_path, PINNED_OPTIONS, duration_seconds=24)
    async with open_ui() as ui:
        await ui.press_keys("5")
        await ui.wait_for_preview()
        await ui.press_keys("right", "right", "right", "right")
        await ui.wait_for_text("Preview 0:14–0:24")
        await ui.open_dialog("t", "minutes:seconds")
        await ui.close_dialog(*"0:03", "enter")
        preview = await ui.wait_for_preview()
        await ui.press_keys("down", "s")
        await ui.wait_for_text("source-2      solo")
        assert [ui.state.mixer.is_audible(stem) for stem in range(4)] == [False, True, False, False]
        await ui.press_keys("b")
        await ui.wait_for_text("· the mix")
        request = ui.rows[0].request
        temporary_directory = ui.state.previewer._submitted_request.output
        await ui.wait_until(lambda: not any(temporary_directory.iterdir()))
    assert not temporary_directory.exists() and not (tmp_path / "stems").exists()

    inner = slice(16000, -16000)
    np.testing.assert_allclose(preview.excerpt.mix.samples, read_audio(request.input)[48000:208000])
    for stem, path in zip(preview.stems, run_request(request).stems.values(), strict=True):
        expected = read_audio(path)[48000:208000]
        assert np.sum((stem.samples - expected)[inner] ** 2) < 0.05 * np.sum(
            read_audio(request.input)[48000:208000] ** 2
        )


async def test_preview_page_unusable_row_shows_cause(open_ui, tmp_path):
    async with open_ui(write_audio(tmp_path / "mono.wav", np.zeros(8000))) as ui:
        await ui.press_keys("2")
        await ui.wait_for_text("This page is for dasss")
        await ui.press_keys("a", "x", "left", "tab", "enter", "space", "0", "u")
        await ui.wait_for_text("mono")
        await ui.wait_until(lambda: ui.state.previewer.error)
        await ui.wait_for_text("for the row's options")
        await ui.press_keys("ctrl+z")
        await ui.wait_for_text("This page is for dasss")


async def test_lead_page_guide_edits_update_request(open_ui, tmp_path):
    recording = make_quartet_example().save(tmp_path).input
    words, edges = (
        ["lumina", "mea", "luna", "mane", "anima", "laleno"],
        [0.25, 1.75, 2.75, 3.75, 4.75, 6.25, 8.25],
    )
    lyrics = "".join(
        f"{start}\t{end}\t{word}\n" for (start, end), word in zip(pairwise(edges), words, strict=True)
    )
    (tmp_path / "words.txt").write_text(lyrics)
    async with open_ui(recording) as ui:
        await ui.press_keys("4")
        await ui.wait_for_preview()
        await ui.wait_for_text("press g to pick a guide")
        await ui.open_dialog("g", "Lyrics or melody")
        await ui.close_dialog(*"words", "enter")
        await ui.wait_until(lambda: ui.rows[0].request.lyrics)
        await ui.open_dialog("l", "Latin")
        await ui.close_dialog(
            *["down"] * (1 + [language.name for language in LANGUAGES].index("Latin")), "enter"
        )
        await ui.press_keys(".", ".", ",")
        analysis = (await ui.wait_for_preview()).analysis
        assert [word.text for word in analysis.words] == words
        assert analysis.phonemes and analysis.language == "Latin"
        await ui.wait_for_text("shifted +0.1 s")

        await ui.press_keys("right")
        await ui.open_dialog("enter", "Fix a word")
        await ui.fill_field("text", "mia")
        await ui.fill_field("start", "1.9")
        await ui.fill_field("end", "0:02.5")
        await ui.close_dialog("enter")
        await ui.press_keys("shift+left")
        request = await read_saved_request(ui)
        assert request.marker[1] == Marker(1.78, 2.4, "mia")
        assert (request.language, request.offset, len(request.marker)) == ("la", 0.1, 6)
        assert [word.text for word in (await ui.wait_for_preview()).analysis.words][1] == "mia"
    assert (tmp_path / "words.txt").read_text() == lyrics


async def test_lead_page_with_score_offers_its_parts(open_ui, tmp_path):
    score = mido.MidiFile()
    for name, pitch in (("Soprano", 72), ("Alto", 64)):
        note = [mido.Message("note_on", note=pitch), mido.Message("note_off", note=pitch, time=480)]
        score.tracks.append(mido.MidiTrack([mido.MetaMessage("track_name", name=name), *note]))
    score.save(tmp_path / "score.mid")
    async with open_ui(write_audio(tmp_path / "take.wav", np.zeros(8000))) as ui:
        await ui.press_keys("4")
        await ui.open_dialog("g", "score.mid")
        await ui.close_dialog("enter")
        await ui.wait_until(lambda: ui.rows[0].request.melody)
        await ui.open_dialog("p", "All parts")
        await ui.close_dialog("down", "down", "enter")
        request = await read_saved_request(ui)
    assert (request.melody, request.lyrics, request.part) == (tmp_path / "score.mid", None, "Alto")


@pytest.mark.parametrize(
    "sidecar", [None, "take.lrc", "take.lead.mid"], ids=["no guide", "lyrics", "corrupt score"]
)
async def test_lead_page_without_score_offers_scoreless_parts(open_ui, tmp_path, sidecar):
    if sidecar:
        (tmp_path / sidecar).write_text("[00:00.10]la")
    async with open_ui(write_audio(tmp_path / "take.wav", np.zeros(8000))) as ui:
        await ui.press_keys("4")
        for part in SCORELESS_PARTS:
            await ui.open_dialog("p", "Soloist")
            await ui.close_dialog("down", "enter")
            assert ui.rows[0].request.part == part
        await ui.open_dialog("p", "Automatic")
        await ui.close_dialog("home", "enter")
        assert (await read_saved_request(ui)).part is None


async def test_lead_page_with_single_melody_offers_no_parts(open_ui, tmp_path):
    note = [mido.Message("note_on", note=60), mido.Message("note_off", note=60, time=480)]
    mido.MidiFile(tracks=[mido.MidiTrack(note)]).save(tmp_path / "take.lead.mid")
    async with open_ui(write_audio(tmp_path / "take.wav", np.zeros(8000))) as ui:
        await ui.press_keys("4", "p")
        await ui.wait_for_text("there are no parts")
