"""Edits, playback, parsing and drawing, without an application."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from unchoir.engine.audio.waveform import Excerpt
from unchoir.engine.errors import UsageError
from unchoir.engine.jobs.analysis import TimedText, TimeSpan
from unchoir.engine.jobs.option_types import Marker, Pin, Threshold
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.session import Session
from unchoir.tui.dialogs.options import build_options_form
from unchoir.tui.formatting import format_pan, format_time, parse_pan, parse_time
from unchoir.tui.paths import parse_pasted_paths
from unchoir.tui.state.dasss_edits import pin_sources
from unchoir.tui.state.lead_edits import replace_word
from unchoir.tui.state.mixer import MixerState
from unchoir.tui.state.player import Player
from unchoir.tui.state.preferences import Preferences
from unchoir.tui.state.rows import build_rows
from unchoir.tui.themes import DARK_PALETTE
from unchoir.tui.widgets.canvas import Canvas


def test_pin_sources_reordered_renumbers_thresholds():
    request = Request(
        "dasss", Path("x"), threshold=(Threshold(1, 2, 0.1), Threshold(3, 1, 0.2), Threshold(2, 3, 0.3))
    )
    changes, numbers = pin_sources(request, {1: Pin(80), 3: Pin(50), 0: Pin(-90)})
    assert changes == {
        "source": [Pin(-90), Pin(50), Pin(80)],
        "sources": 3,
        "threshold": [Threshold(2, 3, 0.2)],
    }
    assert numbers == {0: 1, 3: 2, 1: 3}


@given(st.integers(0, 2), st.floats(-5, 10), st.floats(0, 10), st.sampled_from([0, -0.5]))
def test_replace_word_any_times_keeps_order(index, start, length, offset):
    words = [TimedText(1, 2, "a"), TimedText(2, 3, "b"), TimedText(4, 5, "c")]
    markers = replace_word(words, index, TimedText(start, start + length, "new"), offset)
    assert [marker.text for marker in markers] == [*"abc"[:index], "new", *"abc"[index + 1 :]]
    times = [time + offset for marker in markers for time in (marker.start, marker.end)]
    assert times == sorted(times) and times[0] >= 0
    assert all(marker.start < marker.end for marker in markers)


def test_player_mixer_change_crossfades_levels():
    def make_constant(level, channel_count=1):
        return np.full((7500, channel_count), level, np.float32)

    excerpt = Excerpt(make_constant(0.9), 48_000, 0)
    stems = [excerpt.make_track("", make_constant(*stem)) for stem in ((0.1, 1), (0.2, 2), (0.4, 6))]
    mixers = [
        MixerState(),
        MixerState().toggle_mute(0),
        MixerState().toggle_mute(0).toggle_solo(0),
        MixerState().toggle_solo(1).toggle_solo(2),
        MixerState().toggle_solo(1).toggle_bypass(),
    ]
    player, blocks = Player(), []
    for mixer, level in zip(mixers, [0.7, 0.6, 0.1, 0.6, 0.9], strict=True):
        player.load_loop(excerpt, stems, mixer)
        blocks += [player.read_block(700), player.read_block(700)]
        np.testing.assert_allclose(blocks[-1], make_constant(level, 2)[:700], rtol=1e-5)
    blocks.append(player.read_block(700))
    assert np.abs(np.diff(np.concatenate(blocks), axis=0)).max() < 0.003
    assert player.position_seconds == pytest.approx(200 / 48_000)


def test_player_with_span_loops_only_that_span():
    excerpt = Excerpt(np.linspace(0, 1, 48_000, dtype=np.float32)[:, None], 48_000, 20)
    stems, mixer, player = [excerpt.mix], MixerState().set_level(0, -20), Player()
    player.load_loop(excerpt, stems, mixer)
    player.read_block(700)
    player.load_loop(excerpt, stems, mixer, TimeSpan(20.5, 22))
    assert player.position_seconds == 20.5
    player.read_block(24_000 + 12_000)
    assert player.position_seconds == 20.75 and player.read_block(1)[0, 0] == pytest.approx(0.075, abs=1e-4)


def test_parse_pasted_paths_any_quoting_returns_paths(tmp_path):
    paths = [tmp_path / name for name in ("it's a [b].wav", "歌 2.wav")]
    for path in paths:
        path.touch()
    escaped = [str(path).replace(" ", "\\ ").replace("'", "\\'") for path in paths]
    for text in (
        "\r\n".join(map(str, paths)) + "\r\n\r\n",
        "\r".join(f'"{path}"' for path in paths),
        shlex.join(map(str, paths)),
        " ".join(escaped) + " ",
        "\n".join(path.as_uri() for path in paths),
    ):
        assert parse_pasted_paths(text) == paths


@given(st.text() | st.text("file:/[]%0\"' ~\\").map("file://".__add__))
def test_parse_pasted_paths_any_text_returns_absolute_paths(text):
    assert all(path.is_absolute() for path in parse_pasted_paths(text))


@given(st.integers(-100, 100), st.integers(0, 10**7))
def test_parse_pan_and_time_formatted_value_round_trips(pan, milliseconds):
    assert parse_pan(format_pan(pan)) == parse_pan(str(pan)) == pan
    assert parse_time(format_time(milliseconds / 1000, 3)) == pytest.approx(milliseconds / 1000)


def test_parse_pan_and_time_other_notations_parse_or_raise():
    assert [parse_pan(text) for text in ("L30", "30 l", "r", "L", "12,5R", "c")] == [
        -30,
        -30,
        100,
        -100,
        12.5,
        0,
    ]
    assert [parse_time(text) for text in ("83,5", "1:00:01")] == [83.5, 3601]
    for parse, text in ((parse_pan, "left"), (parse_pan, "-30L"), (parse_time, "soon"), (parse_time, "")):
        with pytest.raises(UsageError):
            parse(text)


@given(st.lists(st.tuples(st.integers(-4, 12), st.text("a歌é\u0301\x1b\n😀[", max_size=6)), max_size=5))
def test_canvas_any_text_keeps_line_width(writes):
    canvas = Canvas(10, 1, DARK_PALETTE)
    for x, text in writes:
        canvas.draw_text(x, 0, text, x + 4)
    (line,) = canvas.render_strips()
    assert cell_len(line.text) == 10 and not {"\x1b", "\n"} & set(line.text)


def test_preferences_version_1_loads_and_corrupt_uses_defaults(home):
    (home / "tui.json").write_text(json.dumps({"version": 1, "theme": "light", "recent": ["a.toml"]}))
    assert Preferences.read_file() == Preferences("light", [Path("a.toml")])
    (home / "tui.json").write_text("[")
    assert Preferences.read_file() == Preferences()


def test_options_form_lyric_with_semicolon_round_trips(tmp_path):
    markers = (Marker(0, 1, "love;"), Marker(1, None, "and; so, on"), Marker(2.5, 3, "end;"))
    session, applied = Session.new(tmp_path / "s.toml"), []
    form = build_options_form(
        build_rows([session.add_job("a.wav", "lead", {"marker": markers})]), applied.append
    )
    field_text = next(field.value for field in form._fields if field.key == "marker")
    form._apply_changes({"marker": field_text, "note": "0,1,60;1, 2,62; "})
    assert applied[0]["marker"] == markers and [note.pitch for note in applied[0]["note"]] == [60, 62]
