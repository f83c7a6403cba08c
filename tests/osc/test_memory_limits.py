import tracemalloc

import pytest
from osc.harness import filter_replies

from unchoir.engine.errors import UsageError
from unchoir.engine.jobs.option_types import Marker, Note
from unchoir.engine.osc.request_parser import MAX_DRAFT_BYTES, MAX_DRAFT_VALUES, MAX_DRAFTS, DraftStore


@pytest.mark.parametrize("text", ["x" * 4000, "🎵" * 4000], ids=["ascii", "astral"])
def test_drafts_many_jobs_stay_under_total_limit(text):
    drafts = DraftStore()
    tracemalloc.start()
    try:
        for job in range(20):
            for index in range(500):
                drafts.add_value(str(job), "marker", Marker(index, None, f"{index}{text}"))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1.1 * MAX_DRAFT_BYTES
    assert "total limit" in drafts.pop_draft("0").error
    assert len(drafts.pop_draft("19").values) == 500


def test_drafts_popped_or_evicted_free_their_capacity():
    drafts = DraftStore()
    for job in range(6 * MAX_DRAFTS):
        drafts.add_value(f"good {job}", "marker", Marker(0, None, "x" * 4000))
        drafts.reject_draft(f"bad {job}", "invalid")
    for job in range(6 * MAX_DRAFTS):
        drafts.pop_draft(f"good {job}")
    for index in range(MAX_DRAFT_VALUES):
        drafts.add_value("song", "note", Note(index, index + 1, 60))
    with pytest.raises(UsageError, match="20000 markers and notes"):
        drafts.add_value("song", "note", Note(0, 1, 61))


def test_marker_past_total_limit_is_refused_and_fails_its_job(engine, connect_client, input_path):
    client = connect_client(engine, "length")
    for index in range(5000):
        client.send_message("marker", "large", index, index, "x" * 4000)
    [(_, reason)] = filter_replies(client.drain_replies(), "error")
    assert "total limit of 32 MiB" in reason
    assert client.run_job("separate", "large", "lead", input_path) == [("fail", "large", f"marker: {reason}")]


@pytest.mark.slow
def test_separate_past_queued_options_limit_fails_until_jobs_end(
    engine, connect_client, input_path, tmp_path
):
    client = connect_client(engine, "length")
    arguments = "lead", input_path, "output", tmp_path, "language", "x" * 1_000_000
    with engine.suspend_workers():
        client.send_message("separate", "running", "dasss", input_path, "output", tmp_path)
        for job in range(34):
            client.send_message("separate", job, *arguments)
        assert filter_replies(client.drain_replies(), "fail") == [
            ("33", "the queue is full, at 64 MiB of markers and options")
        ]
        client.send_message("cancel", 32)
        client.send_message("separate", 32, *arguments)
        assert filter_replies(client.drain_replies(), "accepted") == [("32",)]
        for job in range(33):
            client.send_message("cancel", job)
        client.drain_replies()
    assert client.read_until("done")[-1] == ("done", "running")
