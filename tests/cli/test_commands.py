import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import write_mix

from unchoir.cli.console import ProgressBar, print_table
from unchoir.cli.main import COMMANDS
from unchoir.engine.jobs.events import Notice, Progress
from unchoir.engine.jobs.request import OPTIONS


def test_help_any_command_imports_no_slow_library():
    script = f"""
import contextlib, sys
from unchoir.cli.main import main
for command in [[], *([name] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
    assert not {{"numpy", "numba", "onnxruntime", "textual", "torch"}} & set(sys.modules), command
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("usage: unchoir") == len(COMMANDS) + 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dass", "a.wav"], "did you mean 'dasss'"),
        (["dasss"], "required: INPUT"),
        (["dasss", "a.wav", "--lyrics", "a.lrc"], "unrecognized arguments: --lyrics"),
        (["dasss", "a.wav", "--mode", "rom"], "not one of auto, classic, pairs, room"),
        (["stems", "a.wav"], "needs a model"),
        (["run", "a.toml"], "a.toml: No such file"),
    ],
)
def test_main_usage_error_prints_one_line_and_exits_2(unchoir, arguments, message):
    result = unchoir(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_separate_command_two_inputs_lists_notices_and_stems(unchoir, tmp_path):
    write_mix(tmp_path / "a.wav"), write_mix(tmp_path / "b.wav")
    result = unchoir("dasss", "a.wav", "--sources", 3, "b.wav", "--source", "pan=-67,name=../guitar")
    assert result.returncode == 0 and "3 sources" in result.stderr
    listed_paths = [line.strip() for line in result.stdout.splitlines() if line.startswith(" ")]
    assert sorted(listed_paths) == sorted(
        str(path.relative_to(tmp_path)) for path in tmp_path.glob("stems/*/*.wav")
    )
    assert len(listed_paths) == 6 and "guitar" in listed_paths[0]


def test_progress_bar_long_label_shows_estimate_without_wrapping(capsys, monkeypatch):
    times = iter([0, 5, 15])
    monkeypatch.setattr("unchoir.cli.console.time", type("Clock", (), {"monotonic": lambda: next(times)}))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setenv("TERM", "xterm")
    with ProgressBar("合唱" * 40) as bar:
        bar(Progress(0.1)), bar(Notice("found")), bar(Progress(0.2))
    output = re.sub(r"\x1b\[[\d?]*\w", "", capsys.readouterr().err)
    bar_lines = [line for line in output.splitlines() if "%" in line]
    assert "20%, 1:20 left" in bar_lines[-1]
    assert all(len(line.encode("cp932", "replace").rstrip()) < 60 for line in bar_lines)


def test_print_table_markup_and_wide_characters_stay_literal_and_aligned(capsys):
    print_table(["case", "dB"], [["[b]:smile:", "1.5"], ["合唱", "-10.0"], ["a\x1b", ""]])
    assert capsys.readouterr().out == "case           dB\n[b]:smile:    1.5\n合唱        -10.0\na\n\n"


def test_main_missing_library_points_to_doctor(unchoir, monkeypatch):
    monkeypatch.setitem(sys.modules, "unchoir.engine.execution.alignment", None)
    result = unchoir("align", "a.wav", "-o", "a.lrc")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1) and "unchoir doctor" in result.stderr


def format_reference_row(option):
    flag = " ".join(filter(None, [f"--{option.key}", option.placeholder])).replace("|", r"\|")
    return f"| `{flag}` | {', '.join(option.methods)} | {option.description} |"


def test_manual_option_reference_lists_every_option():
    manual = (Path(__file__).parents[2] / "docs" / "usage.md").read_text(encoding="utf-8")
    assert [row for row in map(format_reference_row, OPTIONS.values()) if row not in manual] == []


@pytest.mark.slow
def test_demo_default_scores_above_6_db_and_prints_valid_commands(unchoir, tmp_path, monkeypatch):
    (tmp_path / "unchoir-demo").mkdir()
    result = unchoir("demo")
    names, scores = zip(*re.findall(r"^(\w+) +([-+][\d.]+)$", result.stdout, re.MULTILINE), strict=True)
    assert result.returncode == 0 and not os.listdir(tmp_path / "unchoir-demo")
    assert " ".join(names) == "lead backing soprano alto tenor bass guitar bass voice drums"
    assert min(map(float, scores)) > 6
    assert (tmp_path / "unchoir-demo (2)/stems/choir/choir - alto (louder).mp3").is_file()
    monkeypatch.chdir(tmp_path / "unchoir-demo (2)")
    for command in re.findall(r"^\$ unchoir (.*)", result.stdout, re.MULTILINE):
        assert "stems" in json.loads(unchoir(*command.split(), "--duration", 1, "--json").stdout)


@pytest.mark.slow
def test_doctor_corrupt_model_is_the_only_failure(unchoir, home):
    (home / "models").mkdir()
    (home / "models" / "mine.onnx").write_bytes(b"half a download")
    result = unchoir("doctor")
    assert re.findall(r"^FAULT +([^:]+)", result.stdout, re.MULTILINE) == ["model mine"]
    assert re.findall(r"^ok +(\w+): separates", result.stdout, re.MULTILINE) == ["dasss", "lead"]
    assert result.returncode == 1


def test_doctor_broken_library_is_named(unchoir, tmp_path, home, monkeypatch):
    (tmp_path / "numba.py").write_text("raise ImportError('see above') from OSError('libllvm is missing')")
    (tmp_path / "onnxruntime.py").write_text("import os; os._exit(3)")
    monkeypatch.syspath_prepend(tmp_path)
    result = unchoir("doctor")
    assert "FAULT numba: it does not load (libllvm is missing)" in result.stdout
    assert "FAULT onnxruntime: the worker process crashed" in result.stdout
    assert "dasss: not tried, as it needs numba" in result.stdout
    assert result.returncode == 1
