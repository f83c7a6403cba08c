"""The LRC, SRT and ASS writers. Subtitles are rendered with the libass of the ffmpeg program."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from unchoir.engine.guides.display.lines import DisplayLine, Fragment
from unchoir.engine.guides.guide import Span
from unchoir.engine.guides.writers.ass import format_ass
from unchoir.engine.guides.writers.lrc import format_lrc
from unchoir.engine.guides.writers.srt import format_srt

WIDTH, HEIGHT = 640, 360
LINES = [
    DisplayLine(
        Span(2, 4.5),
        (
            Fragment("Stay, ", Span(2, 3)),
            Fragment("(stay) "),
            Fragment("to", Span(3.5, 4)),
            Fragment("night!", Span(4, 4.5)),
        ),
    ),
    DisplayLine(Span(4.5, 4.7), (Fragment("(Oh)"),)),
    DisplayLine(Span(3600, 3602), (Fragment("Not found"),), is_estimated=True),
]


def make_line(*texts):
    """Return a line of `texts`, which last one second each from 2 s."""
    fragments = tuple(Fragment(text, Span(2 + index, 3 + index)) for index, text in enumerate(texts))
    return DisplayLine(Span(2, 2 + len(texts)), fragments)


@pytest.fixture
def render_frames(tmp_path):
    """Return a function that renders a subtitle file on black, at each whole second, as RGB arrays."""
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")

    def run_ffmpeg(name, content, frame_count=3):
        (tmp_path / name).write_text(content, encoding="utf-8")
        command = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", f"color=black:{WIDTH}x{HEIGHT}:r=1"]
        command += [
            "-vf",
            f"format=rgb24,subtitles={name}",
            "-frames:v",
            str(frame_count),
            "-f",
            "rawvideo",
            "-",
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True)
        if b"No such filter" in result.stderr:
            pytest.skip("ffmpeg was built without libass")
        assert result.returncode == 0, result.stderr
        return np.frombuffer(result.stdout, np.uint8).reshape(frame_count, HEIGHT, WIDTH, 3)

    return run_ffmpeg


def find_color_columns(frame, color):
    return np.flatnonzero((np.abs(frame - np.array(color)).max(axis=2) < 20).any(axis=0))


def test_format_lrc_times_only_lead_words():
    assert format_lrc(LINES).splitlines() == [
        "[00:02.000]<00:02.000>Stay, (stay) <00:03.000><00:03.500>to<00:04.000>night!<00:04.500>",
        "[00:04.500](Oh)",
        "[00:04.700]",
        "[60:00.000]Not found",
        "[60:02.000]",
    ]


def test_format_lrc_timestamp_in_text_is_not_a_tag():
    row = format_lrc([make_line("at <12:30.00> ", "or [01:15.00] <3")])
    assert re.findall(r"[<\[]([\d:.]+)[>\]]", row) == ["00:02.000", "00:02.000", "00:03.000", "00:04.000"]
    assert "<3" in row


def test_format_srt_brief_backing_line_shares_cue():
    assert format_srt(LINES) == (
        "1\n00:00:02,000 --> 00:00:04,700\nStay, (stay) tonight!\n(Oh)\n\n"
        "2\n01:00:00,000 --> 01:00:02,000\nNot found\n\n"
    )


def test_format_ass_durations_do_not_accumulate_rounding():
    spans = [Span(2 + index * 0.114, 2 + (index + 1) * 0.114) for index in range(40)]
    line = DisplayLine(Span(2, spans[-1].end), tuple(Fragment("la ", span) for span in spans))
    event = format_ass([line], 6.6).splitlines()[-1]
    assert event.startswith("Dialogue: 0,0:00:00.50,0:00:06.60,")
    starts = 0.5 + np.cumsum(list(map(int, re.findall(r"\\k(\d+)", event))))[:-1] / 100
    assert starts == pytest.approx([span.start for span in spans], abs=0.0051)


def test_format_ass_rendered_words_change_color_when_sung(render_frames):
    frames = render_frames("a.ass", format_ass(LINES, 0), 8)
    white, sung, backing = (
        [find_color_columns(frame, color) for frame in frames]
        for color in ((255, 255, 255), (255, 215, 0), (168, 216, 255))
    )
    assert not frames[0].any() and not frames[7].any()
    assert len(white[1]) and not len(sung[1])
    assert sung[2].max() < backing[2].min() and backing[2].max() < white[2].min()
    assert np.array_equal(sung[3], sung[2])
    assert sung[4].max() > backing[2].max() and not len(white[4])


@pytest.mark.parametrize("words", [("שלום ", "עולם"), ("مرحبا ", "بالعالم")])
def test_format_ass_right_to_left_words_are_rendered_from_the_right(render_frames, words):
    first, second = make_line(*words).fragments
    line = DisplayLine(Span(2, 4), (first, Fragment(f"({words[1]}) "), second))
    frame = render_frames("a.ass", format_ass([line], 0))[2]
    sung, backing, unsung = (
        find_color_columns(frame, color) for color in ((255, 215, 0), (168, 216, 255), (255, 255, 255))
    )
    assert unsung.max() < backing.min() and backing.max() < sung.min()


def test_format_ass_long_japanese_line_is_wrapped_inside_frame(render_frames):
    frame = render_frames("a.ass", format_ass([make_line(*"あいうえおかきくけこ" * 5)], 0))[2]
    assert frame.any() and not frame[:, :15].any() and not frame[:, -15:].any()


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        *((".ass", text) for text in ("{love}", r"{\b1}", r"\N\n\h", "\\")),
        *((".srt", text) for text in ("{love}", r"{\an8}", r"\N\h", "<i>a</i>", "<love>")),
    ],
)
def test_write_subtitles_markup_is_rendered_as_text(render_frames, suffix, text):
    """The text must add a glyph for each character, on one row. A few glyphs may touch."""
    line = make_line("H ", " ".join([text] * 2), "H")
    frame = render_frames("a" + suffix, format_ass([line], 0) if suffix == ".ass" else format_srt([line]))[2]
    ink = frame.max(axis=2) > 100
    assert np.ptp(np.flatnonzero(ink.any(axis=1))) < HEIGHT / 12
    glyph_count = np.count_nonzero(np.diff(ink.any(axis=0).astype(int)) == 1)
    assert glyph_count >= 0.8 * (2 * len(text) + 2)
