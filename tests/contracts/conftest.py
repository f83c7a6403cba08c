from pathlib import Path

import pytest

from unchoir.engine import separate

_STEMS_MODEL = Path(__file__).parents[1] / "inference" / "samples" / "song-v1.onnx"
_METHOD_OPTIONS = {
    "classic": {"method": "dasss", "mode": "classic"},
    "pairs": {"method": "dasss", "mode": "pairs"},
    "room": {"method": "dasss", "mode": "room"},
    "lead": {"method": "lead"},
    "stems": {"method": "stems", "model": _STEMS_MODEL},
}


@pytest.fixture(params=_METHOD_OPTIONS)
def method_options(request):
    """The options for each method, and for each mode of dasss."""
    return _METHOD_OPTIONS[request.param]


@pytest.fixture
def run_separation(method_options, tmp_path):
    """`separate` with `method_options` applied."""
    return lambda audio, **options: separate(
        audio, **method_options, output=tmp_path / "stems", threads=1, **options
    )
