from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import make_panned_sources

from unchoir.engine import UnchoirError, UsageError, separate
from unchoir.engine.audio.writer import FORMATS
from unchoir.engine.filesystem import make_names_unique, sanitize_file_name
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.option_types import Pin
from unchoir.engine.jobs.request import OPTIONS, Request

VALUES = (
    st.text(max_size=8)
    | st.text("pan=,.-0123456789", max_size=12)
    | st.sampled_from(
        ["ratio=0.3,delay=-1e-3,name=a=b", "1,2=0.1", "0.1,,a, b", "1,2,60", "ROOM", "x.png", "yes"]
    )
    | st.floats()
    | st.integers()
    | st.booleans()
)


@pytest.mark.parametrize("key", OPTIONS)
@given(value=VALUES | st.lists(VALUES, max_size=2))
def test_from_options_any_value_round_trips_or_names_key(key, value):
    method = OPTIONS[key].methods[0]
    try:
        request = Request.from_options(
            method, "a.wav", {"model": "m" if method == "stems" else None, key: value}
        )
    except UsageError as error:
        assert key in str(error)
    else:
        assert Request.from_options(method, "a.wav", request.to_options()) == request


def test_from_options_irregular_spelling_is_normalized():
    options = {
        "--Sources": 3.0,
        "window": " 64,5 ",
        "mode": "Room",
        "cancelled": 1,
        "source": "Ratio = -1, name=a b",
    }
    assert Request.from_options("DASSS", "~/a.wav", options) == Request(
        "dasss",
        Path.home() / "a.wav",
        sources=3,
        window=64.5,
        mode="room",
        cancelled=True,
        source=(Pin(0, 0, "a b", True),),
    )


def test_from_options_clock_times_and_listed_choices_equal_plain_forms():
    options = {"start": "1:00:01", "duration": "0:20,5", "follow": "0:41,1:04.5,lower"}
    plain = {"start": 3601, "duration": 20.5, "follow": "41,64.5,lower", "practice-mix": ["louder", "alone"]}
    request = Request.from_options("lead", "a.wav", options | {"practice-mix": "louder, alone"})
    assert request == Request.from_options("lead", "a.wav", plain)


def test_pin_parse_ratio_is_right_gain_over_left():
    assert [Pin.parse(f"ratio={ratio}").pan for ratio in (0, 3**0.5, 1e30)] == pytest.approx(
        [-100, 100 / 3, 100]
    )


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("dass", {}, "did you mean 'dasss'"),
        ("dasss", {"sorces": 2}, "did you mean 'sources'"),
        ("dasss", {"lyrics": "a.lrc"}, "an option of lead, not of dasss"),
        ("dasss", {"sources": 2.5}, "not an integer"),
        ("dasss", {"sources": 1, "source": ["pan=0", "pan=9"]}, "2 sources are pinned"),
        ("dasss", {"source": "pan=-30,5"}, "'5' is not one of"),
        ("lead", {"offset": "nan"}, "not a number"),
        ("lead", {"offset": "-1:30"}, "not a time"),
        ("lead", {"follow": "0:41,0:75,lower"}, "'0:75' is not a time"),
        ("stems", {}, "needs a model"),
    ],
)
def test_from_options_invalid_request_names_cause(method, options, message):
    with pytest.raises(UsageError, match=message):
        Request.from_options(method, "a.wav", options)


def test_methods_option_keys_are_declared():
    assert {key for method in METHODS.values() for key in method.option_keys} <= OPTIONS.keys()
    common_keys = [key for key, option in OPTIONS.items() if option.methods == tuple(METHODS)]
    assert common_keys == ["output", "format", "start", "duration"]


def test_format_option_choices_match_writer_formats():
    assert OPTIONS["format"].choices == tuple(FORMATS)


@given(
    st.lists(
        st.text(max_size=300) | st.sampled_from(["..", "../x", "Alto", "ALTO", "con", "S/A"]), max_size=5
    )
)
def test_sanitize_file_name_any_names_are_unique_and_valid(names):
    files = make_names_unique(map(sanitize_file_name, names))
    assert len({name.casefold() for name in files}) == len(names)
    for name in files:
        assert Path(name).name == name and name.lower() != "con" and not name.startswith(".")
        assert len(name.encode()) < 250


def test_separate_array_preserves_layout():
    audio = make_panned_sources(8000).sum(axis=0)
    stems = separate(audio, "dasss", rate=16000, sources=3).stems
    planar = separate(audio.T.astype(np.float64), "dasss", rate=16000, sources=3).stems
    assert all(np.array_equal(planar[name].T, stem) for name, stem in stems.items())
    integer_stems = separate((audio[:, 0] * 32768).astype(np.int16), rate=16000).stems
    np.testing.assert_allclose(integer_stems["lead"] + integer_stems["backing"], audio[:, 0], atol=1e-4)


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (np.zeros(9), None, "needs its sample rate"),
        (np.zeros(9), 44.1, "sample rate of 44 Hz"),
        (np.zeros((2, 2, 2)), 8000, "one axis or two"),
        (np.zeros((99, 99)), 8000, "99 channels"),
        (np.full(9, np.nan), 8000, "NaN"),
    ],
)
def test_separate_invalid_array_names_cause(audio, rate, message):
    with pytest.raises(UnchoirError, match=message):
        separate(audio, rate=rate)


def test_resolve_paths_model_in_home_directory_is_unchanged(tmp_path):
    request = Request.from_options("lead", "a.wav", {"model": "~/a.onnx", "after": "~b.onnx"})
    paths = request.resolve_paths(tmp_path).get_paths()
    assert (paths["model"], paths["after"]) == (Path.home() / "a.onnx", tmp_path / "~b.onnx")


@pytest.mark.parametrize("options", [{"karaoke": True}, {"follow": "1,2,lower"}])
def test_request_single_lead_option_with_all_parts_raises_usage_error(options):
    assert Request.from_options("lead", "a.wav", {**options, "part": "alto"})
    with pytest.raises(UsageError, match=f"--{next(iter(options))} .* cannot be combined with --part all"):
        Request.from_options("lead", "a.wav", {**options, "part": " All"})
