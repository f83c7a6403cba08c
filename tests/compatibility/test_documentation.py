"""Run the Python examples of the README and docs/."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import make_panned_sources, read_audio, write_mix

from unchoir.engine.osc.client import find_engine

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    f"{page.name}-{number}": source
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, source in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S), 1
    )
}


@pytest.fixture
def run_example(tmp_path, home, monkeypatch):
    """Return a function that runs an example beside the files it names, and returns its variables."""
    monkeypatch.chdir(tmp_path)

    def execute_example(name):
        for file_name in re.findall(r'"(\w+\.wav)"', EXAMPLES[name]):
            write_mix(tmp_path / file_name)
        (tmp_path / "choir.lrc").write_text("[00:00.10]la la\n")
        variables = {"samples": make_panned_sources(48000, 48000).sum(axis=0)}
        exec(compile(EXAMPLES[name], name, "exec"), variables)
        return variables

    yield execute_example
    if client := find_engine():
        client.quit()


def check_usage_example(variables):
    assert Path("split/band/source-3.wav").is_file()
    stems = variables["result"].stems
    assert stems["lead"].dtype == np.float32
    np.testing.assert_allclose(stems["lead"] + stems["backing"], variables["samples"], atol=1e-6)


def check_osc_example(variables):
    stems = variables["job"].stems
    assert len(stems) == 3
    np.testing.assert_allclose(sum(map(read_audio, stems.values())), read_audio("take.wav"), atol=1e-6)


CHECKS = {"usage.md-1": check_usage_example, "osc.md-1": check_osc_example}


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() | CHECKS.keys()))
def test_python_example_gives_documented_result(run_example, name):
    CHECKS[name](run_example(name))
