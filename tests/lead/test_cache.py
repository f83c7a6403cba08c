"""Previews of one input reuse its first pass, and never a stale one."""

from dataclasses import replace

import numpy as np
import pytest
from support import read_audio, write_audio

from unchoir.engine.evaluation.examples import make_quartet_example
from unchoir.engine.execution.runner import run_request
from unchoir.engine.jobs.option_types import Correction
from unchoir.engine.methods.lead.analyzer import ModelAnalyzer


@pytest.mark.slow
def test_preview_with_cached_first_pass_recomputes_only_changed_stages(tmp_path, monkeypatch):
    passes, infer_posteriors = [], ModelAnalyzer._infer_posteriors
    monkeypatch.setattr(
        ModelAnalyzer,
        "_infer_posteriors",
        lambda analyzer, guide: passes.append(guide) or infer_posteriors(analyzer, guide),
    )

    def run_preview(**changes):
        passes.clear()
        return run_request(replace(request, duration=1, **changes)), len(passes)

    request = replace(make_quartet_example().save(tmp_path), lyrics=None, offset=0.5)
    first, first_pass_count = run_preview()
    second, second_pass_count = run_preview()
    assert first_pass_count and not second_pass_count
    assert (second.notices, second.analysis) == (first.notices, first.analysis)
    np.testing.assert_array_equal(read_audio(second.stems["lead"]), read_audio(first.stems["lead"]))
    assert run_preview(start=3)[1] == run_preview(offset=0)[1] == 0

    refused, _ = run_preview(melody=None, follow=(Correction(100, 101, "lower"),))
    unguided, _ = run_preview(melody=None)
    assert refused.analysis["corrections"][0]["error"] in set(refused.warnings) - set(unguided.warnings)
    assert unguided.analysis["notes"] != first.analysis["notes"]
    write_audio(request.input, np.zeros(16000))
    assert run_preview()[1]
