import asyncio
import json
import random
import select
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from osc.harness import (
    SERVE_COMMAND,
    TIMEOUT_SECONDS,
    EngineProcess,
    build_packet,
    filter_replies,
    has_exited,
    write_two_sources,
)
from pythonosc.osc_message import OscMessage
from support import wait_until

from unchoir.engine import __version__
from unchoir.engine.evaluation.examples import make_quartet_example
from unchoir.engine.execution import runner
from unchoir.engine.guides.reader import read_parts
from unchoir.engine.jobs.option_types import Marker, Note
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import MAX_UNFINISHED_JOBS
from unchoir.engine.osc.request_parser import convert_max_path
from unchoir.engine.osc.transport import Sockets


def get_stem_paths(replies):
    return {name: Path(path) for _, name, path in filter_replies(replies, "stem")}


def parse_analysis_replies(replies):
    chunks = filter_replies(replies, "analysis")
    assert [chunk[1:3] for chunk in chunks] == [(index, len(chunks)) for index in range(len(chunks))]
    return json.loads("".join(chunk[3] for chunk in chunks))


def stems_sum_to_input(replies, input_path):
    total = sum(soundfile.read(path)[0] for path in get_stem_paths(replies).values())
    return np.allclose(total, soundfile.read(input_path)[0], atol=1e-5)


@pytest.mark.parametrize("transport", ["udp", "slip", "length"])
def test_separate_on_each_transport_returns_stems(engine, connect_client, tmp_path, transport):
    input_path = write_two_sources(tmp_path / "$(é) 歌.wav")
    osc_client = connect_client(engine, transport)
    assert osc_client.query("ping") == ("pong", __version__)
    replies = osc_client.run_job(
        "separate", "a", "dasss", input_path, "output", tmp_path / "out", "sources", 2
    )
    fractions = [fraction for _, fraction in filter_replies(replies, "progress")]
    assert (replies[0], replies[-1]) == (("accepted", "a"), ("done", "a"))
    assert fractions == sorted(fractions) and (fractions[0], fractions[-1]) == (0, 1)
    assert get_stem_paths(replies)["source-2"] == tmp_path / "out" / "$(é) 歌" / "source-2.wav"
    assert stems_sum_to_input(replies, input_path)
    assert osc_client.drain_replies() == []


def test_separate_loose_number_types_and_relative_path_succeeds(engine, osc_client):
    write_two_sources(engine.directory / "near.wav")
    replies = osc_client.run_job(
        "separate", 7.0, "dasss", "near.wav", "sources", 2.0, "duration", "0.5", "start", 0
    )
    assert replies[-1] == ("done", "7")
    assert get_stem_paths(replies)["source-1"] == engine.directory / "stems" / "near" / "source-1.wav"
    assert soundfile.info(get_stem_paths(replies)["source-1"]).duration == 0.5


@pytest.mark.parametrize(
    ("platform", "path"),
    [("darwin", "/Volumes/My HD/a b.wav"), ("win32", "My HD:/a b.wav"), ("linux", "/a b.wav")],
)
def test_convert_max_path_each_platform_returns_native_path(monkeypatch, platform, path):
    monkeypatch.setattr(sys, "platform", platform)
    assert convert_max_path("My HD:/a b.wav") == path
    assert convert_max_path("/music/a:/b.wav") == "/music/a:/b.wav"


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (("dasss",), "expected /unchoir/separate s:job s:method s:input"),
        (("dass", "a.wav"), "did you mean 'dasss'"),
        (("dasss", "a.wav", "sorces", 2), "did you mean 'sources'"),
        (("dasss", "a.wav", "sources"), "'sources' has no value"),
        (("dasss", "a.wav", "sources", 2.5), "is not an integer"),
        (("dasss", "a.wav", "mode", "x" * 9000), "is not one of"),
        (("dasss", "absent.wav"), "absent.wav"),
    ],
)
def test_separate_invalid_request_sends_one_fail_with_reason(osc_client, values, reason):
    name, job, actual_reason = osc_client.run_job("separate", "wrong", *values)[-1]
    assert (name, job) == ("fail", "wrong") and reason in actual_reason
    assert osc_client.drain_replies() == []
    assert osc_client.query("result", "wrong") == ("fail", "wrong", actual_reason)


def test_server_invalid_message_sends_error(osc_client):
    assert "did you mean '/unchoir/status'" in osc_client.query("statsu")[2]
    assert osc_client.query("cancel", "nobody")[:2] == ("error", "/unchoir/cancel")
    assert "65535" in osc_client.query("ping", "reply-port", 70000)[2]
    assert osc_client.query("result", "nobody") == ("fail", "nobody", "no such job")
    osc_client.send_packet(b"/unchoir/cancel\0,s\0\0caf\xe9\0\0\0\0")
    assert osc_client.read_reply() == ("error", "/unchoir/cancel", "a string is not UTF-8")


def test_separate_duplicate_request_runs_once_and_notifies_all_senders(
    engine, osc_client, connect_client, input_path, tmp_path
):
    request = ("separate", "again", "dasss", input_path, "output", tmp_path / "out")
    second_client = connect_client(engine)
    with engine.suspend_workers():
        for sender in (osc_client, osc_client, second_client):
            sender.send_message("source", "again", -60)
            sender.send_message(*request)
            sender.read_until("accepted")
        assert second_client.query(*request) == (
            "accepted",
            "again",
        )  # without the source, which the first consumed
    assert get_stem_paths(osc_client.read_until("done")) == get_stem_paths(second_client.read_until("done"))
    assert osc_client.query("status")[4:] == (0, 0)
    assert len(list((tmp_path / "out").iterdir())) == 1


def test_separate_same_id_with_changed_audio_writes_new_stems(engine, osc_client, input_path, tmp_path):
    request = ("separate", "loop", "dasss", input_path, "output", tmp_path / "out")
    with engine.suspend_workers():
        osc_client.query(*request)
        write_two_sources(input_path, duration_seconds=1.5, seed=1)
        osc_client.send_message(*request)
        osc_client.read_until("accepted")
    first, second = osc_client.read_until("done"), osc_client.read_until("done")
    assert stems_sum_to_input(second, input_path)
    write_two_sources(input_path, seed=2)
    third = osc_client.run_job(*request)
    assert stems_sum_to_input(third, input_path)
    assert len({get_stem_paths(replies)["source-1"] for replies in (first, second, third)}) == 3


def test_result_after_disconnect_resends_replies(engine, osc_client, connect_client, input_path, tmp_path):
    with engine.suspend_workers():
        disconnected_client = connect_client(engine, "slip")
        disconnected_client.query("separate", "lost", "dasss", input_path, "output", tmp_path)
        disconnected_client.close()
        assert osc_client.query("result", "lost") == ("accepted", "lost")
    stems = get_stem_paths(osc_client.read_until("done"))
    assert stems and get_stem_paths(connect_client(engine).run_job("result", "lost")) == stems


def test_subscribe_and_jobs_report_other_clients_jobs(
    engine, osc_client, connect_client, input_path, tmp_path
):
    subscriber = connect_client(engine, "length")
    assert subscriber.query("subscribe") == ("subscribed", 1)
    replies = osc_client.run_job("separate", "seen", "dasss", input_path, "output", tmp_path)
    subscriber_replies = subscriber.read_until("done")
    assert filter_replies(subscriber_replies, "job") == [
        ("seen", "separate", "dasss", str(input_path), state, 0) for state in ("queued", "running")
    ]
    assert [reply for reply in subscriber_replies if reply[0] != "job"] == replies

    subscriber.send_message("jobs")
    *entries, listed = subscriber.read_until("listed")
    stems = [text for _, *stem in filter_replies(replies, "stem") for text in stem]
    assert entries[-1] == ("entry", "seen", "separate", "dasss", str(input_path), "done", 1, "", *stems)
    assert listed == ("listed", "jobs", len(entries))

    assert subscriber.query("subscribe", 0) == ("subscribed", 0)
    osc_client.run_job("separate", "unseen", "nothing", input_path)
    assert subscriber.drain_replies() == []


def test_models_with_installed_model_lists_it(engine, osc_client):
    (engine.directory / "home" / "models").mkdir(parents=True, exist_ok=True)
    (engine.directory / "home" / "models" / "mine.onnx").touch()
    osc_client.send_message("models")
    *models, listed = osc_client.read_until("listed")
    assert ("model", "mine") in models and listed == ("listed", "models", len(models))


def test_reply_port_redirects_replies(engine, osc_client, connect_client):
    reply_receiver = connect_client(engine)
    osc_client.send_message("status", "reply-port", float(reply_receiver.port))
    assert reply_receiver.read_reply() == ("engine", __version__, engine.process.pid, 1, 0, 0)
    osc_client.send_message("reply-port", reply_receiver.port)
    osc_client.send_message("result", "nobody")
    assert [reply_receiver.read_reply()[0], reply_receiver.read_reply()[0]] == ["pong", "fail"]
    assert osc_client.query("reply-port", 0)[0] == "pong"


def test_analyse_and_preview_during_long_job_do_not_wait(
    engine, osc_client, connect_client, input_path, tmp_path
):
    tcp, udp = connect_client(engine, "length"), connect_client(engine)
    with engine.suspend_workers():
        osc_client.query("separate", "long", "dasss", input_path, "output", tmp_path / "long")
        udp.send_message("source", "look", -61, 0, "voice")
        udp.send_message("source", "look", 61.0)
        for value in (0.1, 0.2, 0.1):
            udp.send_message("threshold", "look", 1.0, 2, value)
        options = ("mode", "classic", "sources", 2, "output", tmp_path / "short")
        chunks = udp.run_job("analyse", "look", "dasss", input_path, *options)
        assert not (tmp_path / "short").exists()
        preview = tcp.run_job("preview", "hear", "dasss", input_path, "duration", 0.25, *options)
    analysis = parse_analysis_replies(chunks)
    assert len(filter_replies(chunks, "analysis")) > 1 and len(filter_replies(preview, "analysis")) == 1
    assert [(source["name"], source["pan"]) for source in analysis["sources"]] == [
        ("voice", -61),
        ("source-2", 61),
    ]
    assert analysis["thresholds"][0]["value"] == pytest.approx(0.1)
    assert parse_analysis_replies(preview)["sources"][0]["name"] == "source-1"
    assert soundfile.info(get_stem_paths(preview)["source-1"]).duration == 0.25
    assert "needs a duration" in tcp.run_job("preview", "all", "dasss", input_path)[-1][2]
    assert osc_client.read_until("done", "fail")[-1] == ("done", "long")


@pytest.mark.slow
def test_markers_and_notes_equal_request_options(osc_client, tmp_path):
    request = make_quartet_example().save(tmp_path)
    notes = [
        (round(note.start, 3), round(note.end, 3), note.pitch)
        for note in read_parts(request.melody, None)[0].notes
    ]
    osc_client.send_message("marker", "verse", 0.1, 0.5, "stale")
    osc_client.send_message("clear", "verse")
    osc_client.send_message("marker", "verse", notes[0][0], notes[0][0], "la, la")
    for note in notes:
        osc_client.send_message("note", "verse", *note)
    replies = osc_client.run_job("analyse", "verse", "lead", request.input, "language", "en")

    markers = (Marker(notes[0][0], None, "la, la"),)
    inline_request = Request(
        "lead", request.input, language="en", marker=markers, note=tuple(Note(*note) for note in notes)
    )
    expected = runner.analyse_request(inline_request)
    assert [text for _, text, _ in filter_replies(replies, "notice")] == expected.notices
    assert (
        parse_analysis_replies(replies)
        == expected.analysis
        != runner.analyse_request(Request("lead", request.input)).analysis
    )


@pytest.mark.slow
def test_follow_messages_apply_in_order_and_job_sends_numeric_analysis(osc_client, tmp_path):
    input_path = make_quartet_example().save(tmp_path).input
    for who in ("lower", "lower", 20.0):
        osc_client.send_message("follow", "fix", 0.5, 2, who)
    replies = osc_client.run_job("preview", "fix", "lead", input_path, "part", "soprano", "duration", 3)
    analysis = parse_analysis_replies(replies)
    outcomes = [(correction["who"], bool(correction["error"])) for correction in analysis["corrections"]]
    assert outcomes == [("lower", False), ("lower", False), ("20", True)]
    assert analysis["notes"]
    for name, key in (("lead-note", "notes"), ("uncertain", "unsure")):
        expected = [pytest.approx(("fix", *item.values())) for item in analysis[key]]
        assert filter_replies(replies, name) == expected
    assert "WHO must be" in osc_client.query("follow", "fix", 0.5, 2, "sideways")[2]
    assert osc_client.run_job("analyse", "fix", "lead", input_path)[-1][2].startswith("follow: WHO must be")


def test_udp_endpoint_with_queued_datagrams_drains_socket_then_dispatches_in_order():
    sockets, dispatched = Sockets("127.0.0.1", 0), []

    def record_message(message, sender):
        dispatched.append(message.values[0])
        if len(dispatched) == 1:
            readable_sockets.extend(select.select([sockets._udp_socket], [], [], 0)[0])
        elif len(dispatched) == 100:
            finished.set()

    async def serve_until_finished():
        await sockets.start_serving(SimpleNamespace(on_message=record_message))
        await asyncio.wait_for(finished.wait(), TIMEOUT_SECONDS)
        sockets.close()

    readable_sockets, finished = [], asyncio.Event()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for index in range(100):
            sender.sendto(build_packet("result", index), ("127.0.0.1", sockets.port))
    asyncio.run(serve_until_finished(), loop_factory=asyncio.SelectorEventLoop)
    assert dispatched == list(range(100)) and not readable_sockets


def test_note_invalid_value_fails_its_job(osc_client, input_path):
    assert osc_client.query("note", "tune", 2, 1, 60) == (
        "error",
        "/unchoir/note",
        "it ends before it starts",
    )
    assert osc_client.run_job("separate", "tune", "lead", input_path) == [
        ("fail", "tune", "note: it ends before it starts")
    ]


@pytest.mark.skipif(not shutil.which("oscsend"), reason="needs liblo's oscsend")
@pytest.mark.parametrize("protocol", ["udp", "tcp"])
def test_separate_sent_by_liblo_writes_stems(engine, input_path, tmp_path, protocol):
    with socket.socket(type=socket.SOCK_DGRAM) as reply_socket:
        reply_socket.bind(("127.0.0.1", 0))
        reply_socket.settimeout(TIMEOUT_SECONDS)
        for message in (
            ["/unchoir/source", "sifS", "lo", "-61", "0", "voice"],
            [
                "/unchoir/separate",
                "ssssssdsh",
                "lo",
                "dasss",
                input_path,
                "output",
                tmp_path,
                "sources",
                "2",
                "reply-port",
                str(reply_socket.getsockname()[1]),
            ],
        ):
            subprocess.run(["oscsend", f"osc.{protocol}://127.0.0.1:{engine.port}", *message], check=True)
        while (reply := OscMessage(reply_socket.recv(4096))).address != "/unchoir/done":
            assert reply.address != "/unchoir/fail", reply.params
    assert (tmp_path / "take" / "voice.wav").is_file()


def test_cancel_and_worker_kill_each_fail_one_job(engine, osc_client, connect_client, input_path, tmp_path):
    def submit_job(job):
        osc_client.send_message("separate", job, "dasss", input_path, "output", tmp_path / job)

    with engine.suspend_workers() as [worker]:
        for job in ("killed", "waiting", "last"):
            submit_job(job)
        osc_client.drain_replies()
        assert connect_client(engine).run_job("cancel", "waiting") == [("fail", "waiting", "cancelled")]
        assert osc_client.read_until("fail")[-1] == ("fail", "waiting", "cancelled")
        worker.kill()
    assert osc_client.read_until("fail")[-1] == (
        "fail",
        "killed",
        f"{input_path}: the worker process was killed, most likely for want of memory",
    )
    assert osc_client.read_until("done", "fail")[-1] == ("done", "last")
    assert {path.name for path in tmp_path.iterdir()} == {"take.wav", "last"}


@pytest.mark.slow
def test_cancel_unresponsive_job_kills_worker_and_removes_output(engine, osc_client, tmp_path):
    long_path = tmp_path / "long.wav"
    soundfile.write(long_path, np.tile(soundfile.read(write_two_sources(long_path))[0], (1200, 1)), 16000)
    osc_client.send_message("separate", "stuck", "dasss", long_path, "output", tmp_path / "out")
    wait_until(lambda: list(tmp_path.glob("out/.*/stems/*")))
    with engine.suspend_workers() as [worker]:
        assert osc_client.run_job("cancel", "stuck")[-1] == ("fail", "stuck", "cancelled")
        wait_until(lambda: has_exited(worker) and not list((tmp_path / "out").iterdir()))
    assert osc_client.run_job("separate", "next", "dasss", write_two_sources(long_path), "output", tmp_path)[
        -1
    ] == ("done", "next")


def test_server_after_malformed_packets_still_responds(engine, osc_client):
    generator = random.Random(5)
    valid_packets = [
        build_packet("note", "n", 1, 2.5, 60),
        build_packet("separate", "s", "none", "x", "mode", 1),
        build_packet("result", 3),
    ]
    for _ in range(40):
        for _ in range(50):
            data = bytearray(generator.choice(valid_packets))
            data[generator.randrange(len(data))] = generator.randrange(256)
            osc_client.send_packet(bytes(data[: generator.randrange(len(data) + 8)]))
        osc_client.drain_replies()
    assert osc_client.query("status")[:3] == ("engine", __version__, engine.process.pid)


@pytest.mark.parametrize("socket_type", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_serve_with_busy_port_prints_one_line(socket_type):
    with socket.socket(type=socket_type) as busy_socket:
        busy_socket.bind(("127.0.0.1", 0))
        port = str(busy_socket.getsockname()[1])
        result = subprocess.run(
            [*SERVE_COMMAND, "--port", port], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
    assert result.returncode == 1
    assert f"port {port} is in use" in result.stderr and len(result.stderr.splitlines()) == 1


@pytest.mark.slow
def test_queue_keeps_order_enforces_limit_and_empties_on_quit(tmp_path, connect_client, input_path):
    with EngineProcess(tmp_path, "--workers", 2) as engine:
        osc_client = connect_client(engine, "length")
        for job in "ab":
            osc_client.send_message("separate", job, "dasss", "absent.wav")
        assert [osc_client.read_until("fail")[-1][0] for _ in "ab"] == ["fail", "fail"]
        with engine.suspend_workers() as workers:
            osc_client.send_message("separate", "a", "dasss", input_path)
            osc_client.send_message("separate", "a", "dasss", input_path, "sources", 2)
            for job in range(MAX_UNFINISHED_JOBS - 1):
                osc_client.send_message("separate", job, "dasss", input_path)
            replies = osc_client.read_until("fail")
            assert filter_replies(replies, "progress") == [("a", 0), ("0", 0)], (
                "a blocked job must not delay later jobs"
            )
            assert replies[-1] == ("fail", str(MAX_UNFINISHED_JOBS - 2), "the queue is full, at 10000 jobs")
            osc_client.send_message("quit")
            assert [reason for _, reason in filter_replies(osc_client.read_until("bye"), "fail")] == [
                "cancelled"
            ] * MAX_UNFINISHED_JOBS
            assert engine.process.wait(TIMEOUT_SECONDS) == 0
    assert len(workers) == 2 and all(map(has_exited, workers))
    assert list((tmp_path / "home" / "engines").iterdir()) == []
