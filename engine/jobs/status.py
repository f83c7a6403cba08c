"""The status of a job in the scheduler, which clients mirror."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from unchoir.engine.errors import FailureCode, UnchoirError
from unchoir.engine.jobs.events import Result

MAX_UNFINISHED_JOBS = 10_000
"""The capacity of the queue, in jobs."""


class Kind(StrEnum):
    SEPARATE = "separate"
    PREVIEW = "preview"
    ANALYSE = "analyse"


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Job:
    """An immutable snapshot of a job."""

    id: str
    kind: Kind
    method: str
    input: str
    state: State = State.QUEUED
    progress: float = 0.0
    notices: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """The subset of `notices` that are warnings, such as an ignored guide."""
    stems: Mapping[str, Path] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    """The other output files, such as a melody or a plot."""
    analysis_json: str = field(default="", repr=False)
    reason: str = ""
    """The error message, in one line."""
    failure_code: FailureCode | None = None
    """Set if the state is `FAILED` or `CANCELLED`."""

    @property
    def finished(self) -> bool:
        return self.state not in (State.QUEUED, State.RUNNING)

    @cached_property
    def analysis(self) -> dict[str, Any]:
        """The first pass's result, once a preview or an analysis is done."""
        return dict(json.loads(self.analysis_json)) if self.state is State.DONE and self.analysis_json else {}

    def with_notice(self, text: str, warning: bool) -> Self:
        """Return this job with the notice `text` appended, also to `warnings` if `warning`."""
        line = truncate_message(text)
        warnings = (*self.warnings, line) if warning else self.warnings
        return replace(self, notices=(*self.notices, line), warnings=warnings)

    def with_result(self, result: Result) -> Self:
        """Return this job as completed with `result`."""
        analysis_json = json.dumps(result.analysis, separators=(",", ":")) if result.analysis else ""
        job = replace(self, stems=result.stems, files=tuple(result.files), analysis_json=analysis_json)
        return replace(job, state=State.DONE, progress=1.0)

    def with_failure(self, error: UnchoirError) -> Self:
        """Return this job as ended by `error`."""
        state = State.CANCELLED if error.code is FailureCode.CANCELLED else State.FAILED
        return replace(self, state=state, reason=truncate_message(str(error)), failure_code=error.code)


def truncate_message(text: str) -> str:
    """Return `text` as one line, without its middle if it is long, so that a reply fits a datagram."""
    line = " ".join(text.splitlines())
    return line if len(line) <= 1000 else f"{line[:600]} ... {line[-300:]}"
