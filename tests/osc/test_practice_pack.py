"""Practice mixes and the karaoke track over OSC."""

from pathlib import Path

import pytest
import soundfile
from osc.harness import filter_replies


@pytest.mark.slow
def test_separate_repeated_practice_mix_replies_with_each_file(osc_client, input_path, tmp_path):
    options = ["output", tmp_path, "format", "mp3", "part", "alto", "karaoke", 1, "practice-speed", 0.8]
    replies = osc_client.run_job(
        "separate", "pack", "lead", input_path, *options, "practice-mix", "without", "practice-mix", "panned"
    )
    assert replies[-1] == ("done", "pack")
    frame_count = soundfile.info(input_path).frames
    files = [Path(path) for _, path in filter_replies(replies, "file")]
    assert {path.name: soundfile.info(path).frames for path in files} == {
        "take - alto (without, 0.8x).mp3": round(frame_count / 0.8),
        "take - alto (panned, 0.8x).mp3": round(frame_count / 0.8),
        "take (karaoke).mp3": frame_count,
    }
