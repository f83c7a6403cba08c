"""`unchoir align` with the bundled model, on one synthetic singer."""

from itertools import pairwise

import numpy as np
import pytest
from support import write_audio

from unchoir.engine.evaluation.examples import make_quartet_example
from unchoir.engine.evaluation.synthesis import SAMPLE_RATE
from unchoir.engine.guides.guide import Unit
from unchoir.engine.guides.reader import read_parts

LINES = "[00:00.18]lumina mea luna ma\n[00:04.18]ne anima laleno\n[00:08.25]\n"
WORD_STARTS = {"lumina": 0.18, "mea": 1.68, "luna": 2.68, "ma": 3.68, "ne": 4.18, "anima": 4.75}
WORD_STARTS |= {"laleno": 6.18}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_audio(
        tmp_path_factory.mktemp("solo") / "take.wav", make_quartet_example().stems["lead"], SAMPLE_RATE
    )


@pytest.fixture
def run_align(unchoir, recording, tmp_path):
    (tmp_path / "lines.lrc").write_text(LINES)
    return lambda lyrics, output: unchoir(
        "align", recording, "--lyrics", lyrics, "--language", "la", "-o", output
    )


def read_start_times(path):
    return [lyric.start for lyric in read_parts(path)[0].lyrics]


def test_align_timed_lines_writes_timed_words(run_align, tmp_path):
    assert run_align("lines.lrc", "words.lrc").stdout == "words.lrc\n"
    words = read_parts(tmp_path / "words.lrc")[0].lyrics
    assert [word.text for word in words] == list(WORD_STARTS)
    assert np.median([abs(word.start - WORD_STARTS[word.text]) for word in words]) < 0.1


@pytest.mark.slow
def test_align_format_round_trip_preserves_phonemes(run_align, tmp_path):
    names = ["lines.lrc", "a.TextGrid", "b.lab", "c.txt", "d.mid"]
    for input_name, output_name in pairwise(names):
        assert run_align(input_name, output_name).returncode == 0
        assert read_start_times(tmp_path / output_name) == pytest.approx(
            read_start_times(tmp_path / "a.TextGrid"), abs=1e-3
        )
    phonemes = read_parts(tmp_path / "c.txt")[0].lyrics
    assert "".join(phoneme.text for phoneme in phonemes) == "".join(WORD_STARTS)
    assert {phoneme.unit for phoneme in phonemes} == {Unit.PHONEME}


def test_align_existing_output_is_not_overwritten(run_align, tmp_path):
    output_name = run_align("lines.lrc", "lines.lrc").stdout.strip()
    assert (tmp_path / "lines.lrc").read_text() == LINES
    assert len(read_start_times(tmp_path / output_name)) == len(WORD_STARTS)


def test_align_wrong_lyrics_writes_nothing(run_align, tmp_path):
    (tmp_path / "other.txt").write_text("Christus factus est pro nobis\nobediens usque ad mortem\n")
    result = run_align("other.txt", "out.lab")
    assert result.returncode == 1
    assert "ignored other.txt" in result.stderr
    assert not (tmp_path / "out.lab").exists()


def test_align_unknown_format_is_usage_error(run_align):
    result = run_align("lines.lrc", "out.doc")
    assert result.returncode == 2
    assert ".TextGrid" in result.stderr
