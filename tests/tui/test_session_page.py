"""The Session page, driven by keys against a real engine."""

import os
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import read_audio, write_audio, write_mix

from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.session import Session
from unchoir.engine.jobs.status import State
from unchoir.engine.osc.client import connect

pytestmark = [pytest.mark.asyncio, pytest.mark.slow]


def list_input_names(rows):
    return [row.input.name for row in rows]


def write_mixes(directory, *names):
    return [write_mix(directory / f"{name}.wav", seed=seed) for seed, name in enumerate(names)]


def read_stems(directory):
    return {path.name: read_audio(path) for path in sorted(directory.glob("*.wav"))}


def list_done_in_start_order(updates):
    """Return the input names of the jobs that `updates` report as done, ordered by their last start."""
    previous_states, start_indices = {}, {}
    for index, job in enumerate(updates):
        if job.state is State.RUNNING and previous_states.get(job.input) is not State.RUNNING:
            start_indices[job.input] = index
        previous_states[job.input] = job.state
    inputs = [path for path, state in previous_states.items() if state is State.DONE]
    return [Path(path).stem for path in sorted(inputs, key=start_indices.get)]


@pytest.fixture
def open_ui(open_ui):
    """Use `dasss`, the fastest method, for new rows."""
    return partial(open_ui, method="dasss")


@pytest.fixture
def suspend_engine():
    """Return a function that sends SIGSTOP to the engine of `ui`, so that its jobs stay queued."""
    suspended_pids = []

    async def suspend_process(ui):
        await ui.wait_until(lambda: ui.state.connection.client)
        suspended_pids.append(pid := ui.state.connection.client.get_status().pid)
        os.kill(pid, signal.SIGSTOP)
        return pid

    if os.name == "nt":
        pytest.skip("Windows has no SIGSTOP")
    yield suspend_process
    for pid in suspended_pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


async def test_session_page_new_session_matches_run_command(open_ui, tmp_path, unchoir):
    write_mixes(tmp_path / "music", "[b]x", "other")
    async with open_ui(session=None) as ui:
        await ui.wait_for_text("add recordings")
        await ui.open_dialog("a", "Add audio")
        await ui.press_keys(*"mus", "enter")
        await ui.wait_for_text("[b]x.wav")
        await ui.close_dialog("enter")
        await ui.wait_for_text("[b]x.wav")
        await ui.open_dialog("enter", "[b]x.wav · dasss")
        await ui.fill_field("sources", "3")
        await ui.close_dialog("enter")
        await ui.open_dialog("ctrl+s", "Save the session as")
        await ui.close_dialog(*"mine", "enter")
        await ui.wait_for_text("mine.toml · saved")
        await ui.press_keys("r")
        await ui.wait_for_text("done · 3 stems")
        job_id = ui.rows[0].job_id
    stems = read_stems(tmp_path / "stems/[b]x")

    assert unchoir("run", "mine.toml").returncode == 0
    assert [path.name for path in (tmp_path / "stems").iterdir()] == ["[b]x"], "the job ran again"
    (tmp_path / "stems").rename(tmp_path / "from the UI")
    assert unchoir("run", "mine.toml").returncode == 0
    np.testing.assert_equal(read_stems(tmp_path / "stems/[b]x"), stems)

    async with open_ui(session="mine.toml") as ui:
        await ui.wait_for_text("done · 3 stems")
        await ui.press_keys("r")
        await ui.wait_for_text("Nothing is left to run")
        assert ui.rows[0].job_id == job_id, "a detached job would not match its row"


async def test_paste_files_and_directories_adds_rows_with_default_method(open_ui, tmp_path):
    stereo, encoded = write_mix(tmp_path / "an album/a.wav"), tmp_path / "an album/b.m4a"
    encoded.touch()
    mono = write_audio(tmp_path / "it's mono.wav", np.zeros(800))
    async with open_ui(method=None) as ui:
        await ui.paste_text(f"{stereo.parent}\r\n{mono.as_uri()}\r\n{tmp_path / 'gone.wav'}")
        await ui.wait_for_text("3 rows")
        assert [(row.input, row.method) for row in ui.rows] == [
            (stereo, "lead"),
            (encoded, "lead"),
            (mono, "lead"),
        ]
        assert (
            "gone.wav: no such file" in (await ui.wait_until(lambda: list(ui.app._notifications)))[0].message
        )


async def test_file_browser_marks_or_paste_add_rows(open_ui, tmp_path):
    *_, last = write_mixes(tmp_path, "a", "b", "c", "d")
    async with open_ui() as ui:
        await ui.open_dialog("a", "a.wav")
        await ui.close_dialog("tab", "down", "tab", "enter")
        await ui.wait_for_text("2 rows")
        await ui.open_dialog("a", "Add audio")
        await ui.paste_text(f"'{last}'")
        await ui.wait_for_text("3 rows")
        assert list_input_names(ui.rows) == ["a.wav", "c.wav", "d.wav"]


async def test_session_page_marked_rows_edit_and_undo_together(open_ui, tmp_path):
    (tmp_path / "words.txt").write_text("la la")
    async with open_ui(*write_mixes(tmp_path, "a", "b", "c")) as ui:
        await ui.press_keys("down", "space", "space")
        await ui.open_dialog("m", "Method for 2 rows")
        await ui.close_dialog("up", "enter")
        await ui.open_dialog("o", "2 rows · lead")
        await ui.fill_field("lyrics", "words.txt")
        await ui.close_dialog("enter")
        await ui.press_keys("shift+up")
        jobs = (await ui.read_saved_session()).jobs
        assert [(job.input.stem, job.method, job.build_request().lyrics) for job in jobs] == [
            ("b", "lead", tmp_path / "words.txt"),
            ("c", "lead", tmp_path / "words.txt"),
            ("a", "dasss", None),
        ]
        await ui.press_keys("x")
        assert list_input_names((await ui.read_saved_session()).jobs) == ["a.wav"]
        await ui.press_keys(*["ctrl+z"] * 4)
        assert [(job.input.stem, job.method) for job in (await ui.read_saved_session()).jobs] == [
            (name, "dasss") for name in "abc"
        ]


async def test_options_form_invalid_value_shows_error(open_ui, tmp_path):
    async with open_ui(*write_mixes(tmp_path, "a")) as ui:
        await ui.open_dialog("o", "a.wav · dasss")
        await ui.fill_field("sources", "[b]")
        await ui.press_keys("enter")
        await ui.wait_for_text("sources: '[b]' is not a number")
        await ui.close_dialog("escape")
        await ui.open_dialog("m", "Method for")
        await ui.close_dialog("down", "enter")
        await ui.wait_for_text("stems needs a model")
        assert (await ui.read_saved_session()).jobs[0].options == {}


async def test_session_editor_edit_preserves_comments_and_defaults(open_ui, tmp_path):
    write_mixes(tmp_path / "album", "a", "b", "c")
    path = tmp_path / "session.toml"
    path.write_text(
        '# mine\n[defaults]\nmethod = "dasss"\nsources = 3\n\n'
        '[[job]]\ninput = "x.wav"\n\n# all\n[[job]]\ninput = "album"\n'
    )
    async with open_ui() as ui:
        await ui.wait_for_text("4 rows")
        await ui.press_keys("x")
        assert list_input_names((await ui.read_saved_session()).jobs) == ["album"]
        await ui.press_keys("down")
        await ui.open_dialog("o", "b.wav")
        await ui.fill_field("sources", "")
        await ui.close_dialog("enter")
        jobs = (await ui.read_saved_session()).jobs
    assert [(job.input.name, job.build_request().sources) for job in jobs] == [
        ("a.wav", 3),
        ("b.wav", None),
        ("c.wav", 3),
    ]
    assert path.read_text().count("# mine") == path.read_text().count("# all") == 1


async def test_session_editor_external_edit_is_never_overwritten(open_ui, tmp_path):
    path = tmp_path / "session.toml"
    async with open_ui(*write_mixes(tmp_path, "a")) as ui:
        await ui.read_saved_session()
        path.write_text(path.read_text() + '\n[[job]]\ninput = "by hand.wav"\n')
        await ui.wait_for_text("by hand.wav")
        path.write_text("half typed = ")
        await ui.press_keys("x")
        await ui.wait_for_text("not saved")
        await ui.open_dialog("ctrl+q", "Not saved")
        await ui.close_dialog("enter")
        await ui.wait_until(lambda: "Save the session as" in ui.text and ui.app.focused)
        await ui.close_dialog(*"copy.toml", "enter")
        await ui.wait_for_text("copy.toml · saved")
    assert path.read_text() == "half typed = "
    assert list_input_names(Session.open(tmp_path / "copy.toml").jobs) == ["by hand.wav"]


async def test_quit_after_edit_saves_recent_session(open_ui, tmp_path):
    async with open_ui(*write_mixes(tmp_path, "a", "b"), session=None) as ui:
        await ui.press_keys("x", "ctrl+t", "ctrl+q")
        await ui.wait_until(lambda: ui.app.return_code == 0)
    (tmp_path / "bad.toml").write_text("[[job]]\ninptu = 'a.wav'")
    async with open_ui(session=None) as ui:
        assert ui.app.theme == "light"
        await ui.open_dialog("ctrl+r", "Recent sessions")
        await ui.close_dialog("enter")
        await ui.wait_for_text("b.wav")
        assert ui.rows[0].request.output == tmp_path / "stems"
        await ui.open_dialog("ctrl+o", "bad.toml")
        await ui.close_dialog("enter")
        await ui.wait_for_text("'inptu'")
        assert list_input_names(ui.rows) == ["b.wav"]
        await ui.press_keys("ctrl+n")
        await ui.wait_for_text("add recordings")


async def test_session_page_failed_job_shows_reason_and_retries(open_ui, tmp_path):
    (corrupt := tmp_path / "broken.wav").write_text("not audio")
    (tmp_path / "session.toml").write_text('[defaults]\nmethod = "dasss"\n')
    async with open_ui(corrupt, *write_mixes(tmp_path, "good")) as ui:
        await ui.press_keys("r")
        await ui.wait_for_text("1 done · 1 failed")
        assert ui.state.tracker.get_job(ui.rows[0]).reason.rpartition(": ")[2][:20] in ui.text
        write_mix(corrupt)
        await ui.press_keys("R")
        await ui.wait_for_text("2 done")


async def test_job_tracker_reorder_and_cancel_update_engine_queue(open_ui, tmp_path, suspend_engine):
    async with open_ui(*write_mixes(tmp_path, "a", "b", "c", "d")) as ui:
        pid, updates = await suspend_engine(ui), []
        ui.state.connection.job_listeners.append(updates.append)
        await ui.press_keys("r")
        await ui.wait_until(lambda: len(ui.state.tracker._submitted_ids) == 4)
        await ui.press_keys("down", "c", "end", "shift+up")
        await ui.wait_until(lambda: ui.state.tracker._withdrawn_ids)
        os.kill(pid, signal.SIGCONT)
        await ui.wait_for_text("3 done · 1 cancelled")
    assert list_done_in_start_order(updates) == ["a", "d", "c"]
    assert not (tmp_path / "stems/b").exists()


async def test_job_tracker_edit_and_removal_replace_queued_jobs(open_ui, tmp_path, suspend_engine):
    async with open_ui(*write_mixes(tmp_path, "a", "b")) as ui:
        pid = await suspend_engine(ui)
        await ui.press_keys("r")
        await ui.wait_until(lambda: len(ui.state.tracker._submitted_ids) == 2)
        await ui.press_keys("x")
        await ui.open_dialog("o", "b.wav · dasss")
        await ui.fill_field("sources", "2")
        await ui.close_dialog("enter")
        await ui.wait_until(lambda: len(ui.state.tracker._withdrawn_ids) == 2)
        os.kill(pid, signal.SIGCONT)
        await ui.wait_for_text("done · 2 stems")
        await ui.wait_until(lambda: not ui.state.tracker._submitted_ids)
    assert [path.name for path in tmp_path.glob("stems/[ab]*")] == ["b"]


async def test_job_tracker_over_submission_limit_runs_every_row(
    open_ui, tmp_path, suspend_engine, monkeypatch
):
    monkeypatch.setattr("unchoir.tui.state.job_tracker._MAX_SUBMITTED_JOBS", 1)
    async with open_ui(*write_mixes(tmp_path, "a", "b", "c")) as ui:
        pid = await suspend_engine(ui)
        await ui.press_keys("r")
        await ui.wait_for_text("3 queued")
        assert await ui.wait_until(lambda: ui.state.tracker._submitted_ids) == {ui.rows[0].job_id}
        os.kill(pid, signal.SIGCONT)
        await ui.wait_for_text("3 done")


async def test_new_session_with_detached_jobs_finishes_them(open_ui, tmp_path, suspend_engine):
    async with open_ui(*write_mixes(tmp_path, "a", "b", "c", "d")) as ui:
        pid = await suspend_engine(ui)
        await ui.press_keys("r")
        await ui.wait_for_text("4 queued")
        await ui.open_dialog("ctrl+n", "4 jobs not finished")
        await ui.close_dialog("enter")
        os.kill(pid, signal.SIGCONT)
        await ui.wait_until(lambda: not ui.rows and not ui.state.tracker.count_unfinished())
    assert len(list(tmp_path.glob("stems/[abcd]"))) == 4


async def test_quit_over_queue_limit_is_refused(open_ui, tmp_path, suspend_engine, monkeypatch):
    monkeypatch.setattr("unchoir.tui.state.job_tracker.MAX_UNFINISHED_JOBS", 1)
    async with open_ui(*(write_mix(tmp_path / f"{name}.wav") for name in "ab")) as ui:
        pid = await suspend_engine(ui)
        await ui.press_keys("r")
        await ui.wait_for_text("2 queued")
        await ui.open_dialog("ctrl+q", "2 jobs not finished")
        await ui.close_dialog("enter")
        await ui.wait_for_text("1 jobs at most")
        os.kill(pid, signal.SIGCONT)
        await ui.wait_for_text("2 done")


@pytest.mark.parametrize(
    ("keys", "expected_count"), [((), 3), (("down",), 0)], ids=["let them finish", "cancel"]
)
async def test_quit_with_unfinished_jobs_applies_choice(
    open_ui, tmp_path, suspend_engine, keys, expected_count
):
    async with open_ui(
        *(write_mix(tmp_path / f"{name}.wav", 1 if expected_count else 60) for name in "abc")
    ) as ui:
        pid = await suspend_engine(ui)
        await ui.press_keys("r")
        await ui.wait_for_text("3 queued")
        await ui.open_dialog("ctrl+q", "3 jobs not finished")
        await ui.close_dialog("escape")
        await ui.open_dialog("ctrl+q", "3 jobs not finished")
        await ui.press_keys(*keys, "enter")
        await ui.wait_until(
            lambda: len(ui.state.tracker._submitted_ids) == 3 if expected_count else ui.app.return_code == 0
        )
        os.kill(pid, signal.SIGCONT)
        await ui.wait_until(lambda: ui.app.return_code == 0)
    with connect() as client:
        await ui.wait_until(lambda: all(job.finished for job in client.list_jobs()))
    assert len(list(tmp_path.glob("stems/[abc]"))) == expected_count


async def test_job_tracker_external_job_is_listed_below_rows(open_ui, tmp_path):
    own_input, external_input = write_mixes(tmp_path, "mine", "from the DAW")
    async with open_ui(own_input) as ui:
        await ui.wait_until(lambda: ui.state.connection.client)
        with connect() as client:
            client.separate(Request.from_options("dasss", external_input, {"sources": 2}), "reaper-1")
        await ui.press_keys("end")
        await ui.wait_until(
            lambda: (
                (jobs := ui.state.tracker.list_external_jobs())
                and jobs[-1].id == "reaper-1"
                and jobs[-1].finished
            )
        )
        await ui.press_keys("end", "x", "m", "o", "R", "shift+up", "space")
        await ui.wait_for_text("done · 2 stems")
        assert "another client" in ui.text
        assert list_input_names((await ui.read_saved_session()).jobs) == ["mine.wav"]
    connect().quit()  # later tests would otherwise list its job


async def test_job_tracker_killed_engine_resubmits_jobs(open_ui, tmp_path, suspend_engine):
    async with open_ui(*write_mixes(tmp_path, "a", "b", "c")) as ui:
        pid = await suspend_engine(ui)
        await ui.press_keys("r")
        await ui.wait_for_text("3 queued")
        os.kill(pid, signal.SIGKILL)
        await ui.wait_for_text("The engine stopped. Restarting it.")
        await ui.wait_for_text("3 done")
    assert sorted(path.name for path in (tmp_path / "stems").iterdir()) == ["a", "b", "c"]


async def test_table_many_rows_scrolls_and_edits_all(open_ui, tmp_path):
    jobs = (f'[[job]]\ninput = "take {number}.wav"\n' for number in range(300))
    (tmp_path / "session.toml").write_text("".join(jobs))
    async with open_ui() as ui:
        await ui.press_keys("ctrl+z", "pagedown", "pagedown")
        await ui.wait_until(lambda: "take 35.wav" in ui.text and "take 2.wav" not in ui.text)
        await ui.pilot.click(offset=ui.find_text("take 30.wav"))
        await ui.wait_until(lambda: ui.state.cursor_index == 30)
        await ui.press_keys("ctrl+a")
        await ui.open_dialog("m", "Method for 300 rows")
        await ui.close_dialog("down", "enter")
        await ui.press_keys("ctrl+q")
        await ui.wait_until(lambda: ui.app.return_code == 0)
    assert [job.method for job in Session.open(tmp_path / "session.toml").jobs] == ["dasss"] * 300


async def test_palette_and_help_list_page_bindings(open_ui, tmp_path):
    async with open_ui(*write_mixes(tmp_path, "a")) as ui:
        await ui.open_dialog("?", "Run the marked rows")
        await ui.close_dialog("escape")
        await ui.open_dialog("ctrl+p", "Search for commands")
        await ui.press_keys(*"Remove the row")
        await ui.wait_until(lambda: "Add files" not in ui.text and "its files stay" in ui.text)
        await ui.close_dialog("enter")
        await ui.wait_until(lambda: not ui.rows)
