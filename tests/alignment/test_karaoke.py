"""`lead --karaoke`, and karaoke files from `align`, with the bundled model on one synthetic singer."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import write_audio

from unchoir.engine.evaluation.examples import make_quartet_example
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE
from unchoir.engine.execution import alignment
from unchoir.engine.guides.reader import read_parts

TEXT = ["Lumina mea, (ah) luna ma!", "«Ne anima» laleno…"]
LYRICS = f"[00:00.18]{TEXT[0]}\n[00:04.18]{TEXT[1]}\n[00:08.25]\n"
WORD_STARTS = [0.18, 1.68, 2.68, 3.68, 4.18, 4.75, 6.18]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("karaoke") / "song.wav"
    return write_audio(path, make_quartet_example().stems["lead"], SAMPLE_RATE)


@pytest.fixture
def run_karaoke(unchoir, recording, tmp_path):
    """Return a function that runs a job with `lyrics`, and returns its files by suffix and its warnings."""

    def run_job(lyrics, *options):
        (tmp_path / "lyrics.lrc").write_text(lyrics, encoding="utf-8")
        options += ("--lyrics", "lyrics.lrc", "--language", "la") if lyrics else ()
        result = unchoir("lead", recording, "--karaoke", "--json", *options)
        assert result.returncode == 0, result.stderr
        output = json.loads(result.stdout)
        paths = list(map(Path, output["files"]))
        assert {path.stem for path in paths} == {"song (karaoke)"}
        return {path.suffix: path for path in paths}, "\n".join(output["warnings"])

    return run_job


def read_ass_word_starts(path):
    starts = []
    for seconds, text in re.findall(r"Dialogue: 0,0:00:([\d.]+),(.*)", path.read_text(encoding="utf-8")):
        time = float(seconds)
        for duration, word in re.findall(r"\{\\k(\d+)\}([^{]*)", text):
            starts += [time] * bool(word)
            time += int(duration) / 100
    return starts


@pytest.mark.slow
def test_lead_karaoke_writes_own_text_and_warns_of_omitted_line(run_karaoke):
    files, warnings = run_karaoke(LYRICS + "[01:00.00]Post finem\n")
    assert set(files) == {".wav", ".lrc", ".srt", ".ass"}
    assert re.sub(r"[<\[][\d:.]+[>\]]", "", files[".lrc"].read_text(encoding="utf-8")).splitlines() == TEXT
    assert files[".srt"].read_text(encoding="utf-8").splitlines()[2::4] == TEXT
    starts = read_ass_word_starts(files[".ass"])
    assert np.median(np.abs(np.subtract(starts, WORD_STARTS))) < 0.1
    assert [word.start for word in read_parts(files[".lrc"])[0].lyrics] == pytest.approx(starts, abs=0.006)
    assert 'left out of the timed lyrics: "Post finem"' in warnings


def test_lead_karaoke_with_start_times_the_excerpt(run_karaoke):
    files, _ = run_karaoke(LYRICS, "--start", "3.2", "--duration", "2.4")
    assert read_ass_word_starts(files[".ass"])[-2:] == pytest.approx([0.98, 1.55], abs=0.3)
    assert "--> 00:00:02,400" in files[".srt"].read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("lyrics", "expected"), [("", "there are no lyrics"), ("[00:01.00]…(ah)\n", "were not found")]
)
def test_lead_karaoke_without_aligned_lyrics_writes_audio_and_warns(run_karaoke, lyrics, expected):
    files, warnings = run_karaoke(lyrics, "--duration", "0.5")
    assert set(files) == {".wav"}
    assert re.search(f"wrote no lyric files.*{expected}", warnings)


def test_align_with_after_aligns_extracted_vocals(unchoir, recording, tmp_path, home, monkeypatch):
    (home / "models").mkdir()
    shutil.copy(Path(__file__).parents[1] / "inference/samples/song-v1.onnx", home / "models/song.onnx")
    (tmp_path / "lyrics.lrc").write_text("[00:00.18]Lumina, mea!\n[00:02.60]\n")
    analyzed_sources, create_analyzer = [], alignment.create_analyzer

    def record_source(source, *arguments):
        analyzed_sources.append(source)
        return create_analyzer(source, *arguments)

    monkeypatch.setattr(alignment, "create_analyzer", record_source)
    result = unchoir("align", recording, "--lyrics", "lyrics.lrc", "--after", "song", "-o", "out.srt")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "out.srt").read_text().splitlines()[2] == "Lumina, mea!"
    assert not np.allclose(
        analyzed_sources[0].read(0, SAMPLE_RATE),
        make_quartet_example().stems["lead"][:SAMPLE_RATE],
        atol=1e-3,
    )
