import json

import pytest
from support import make_panned_sources, write_mix

from unchoir.engine import separate
from unchoir.engine.audio.source import ArraySource
from unchoir.engine.execution.runner import analyse_request, run_in_memory, run_request
from unchoir.engine.jobs.events import Notice
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.session import Session
from unchoir.tui.pages.details import format_details
from unchoir.tui.state.job_tracker import find_completed_jobs
from unchoir.tui.state.rows import build_rows

OPTIONS = {"mode": "room", "sources": 3, "threshold": "1,2=0.1"}
WARNING = "room mode has no thresholds; they apply to classic and pairs"


def test_separate_file_or_array_lists_warnings_among_notices(tmp_path):
    samples, path = make_panned_sources(8000).sum(axis=0), write_mix(tmp_path / "take.wav", 0.5)
    for result in (
        separate(samples, "dasss", rate=16000, **OPTIONS),
        separate(path, "dasss", output=tmp_path, **OPTIONS),
    ):
        assert result.warnings == [WARNING]
        assert WARNING in result.notices and len(result.notices) > 1


def test_run_json_keeps_warnings_when_already_done(unchoir, tmp_path):
    write_mix(tmp_path / "take.wav", 0.5)
    first = unchoir("dasss", "take.wav", "--json", *(f"--{key}={value}" for key, value in OPTIONS.items()))
    settings = {"input": "take.wav", "method": "dasss", **OPTIONS}
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    (tmp_path / "session.toml").write_text("\n".join(["[[job]]", *lines]))
    second = unchoir("run", "session.toml", "--json")
    assert "1 already done" in second.stderr
    for process in (first, second):
        assert json.loads(process.stdout)["warnings"] == [WARNING]
        assert f"take.wav: warning: {WARNING}\n" in process.stderr
        assert process.stderr.count("warning:") == 1


class RepairedSource(ArraySource):
    def read(self, start, count):
        self.warnings[:] = ["a corrupt packet was replaced by silence"]
        return super().read(start, count)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass


@pytest.mark.parametrize("function", [run_request, analyse_request, run_in_memory])
def test_runner_reports_source_warnings_once(tmp_path, monkeypatch, function):
    source, events = RepairedSource(make_panned_sources(8000).sum(axis=0), 16000), []
    monkeypatch.setattr("unchoir.engine.execution.runner.open_audio", lambda *_, **__: source)
    request = Request("dasss", tmp_path / "take.wav", tmp_path, mode="classic", sources=3)
    result = function(*([source] if function is run_in_memory else []), request, events.append)
    assert result.warnings == ["a corrupt packet was replaced by silence"]
    assert events.count(Notice(result.warnings[0], warning=True)) == 1


def test_tui_row_done_on_disk_shows_warnings_first(tmp_path):
    session = Session.new(tmp_path / "session.toml")
    (row,) = build_rows([session.add_job(write_mix(tmp_path / "take.wav", 0.5), "dasss", OPTIONS)])
    run_request(row.request)
    job = find_completed_jobs([row])[row.job_id]
    assert job.warnings == (WARNING,)
    text = format_details(row, job, is_expanded=False).plain
    assert text.index(f"warning {WARNING}") < text.index("note ")
