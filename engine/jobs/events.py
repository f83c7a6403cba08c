"""The events that a job emits while it runs, and its result. All are picklable."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from unchoir.engine.audio.source import Samples


@dataclass(frozen=True)
class Progress:
    fraction: float
    """The completed fraction of the whole job, from 0 to 1. It never decreases."""


@dataclass(frozen=True)
class Notice:
    text: str
    """One line that states what was detected, used or ignored."""
    warning: bool = False
    """Marks an unexpected outcome, which every front end must show."""


Event = Progress | Notice
EventCallback = Callable[[Event], None]


class CancellationToken(Protocol):
    """The interface of a threading or multiprocessing Event."""

    def is_set(self) -> bool: ...


class ProgressReporter(Protocol):
    thread_count: int
    """The maximum number of threads for this job."""

    def report_progress(self, fraction: float) -> None:
        """Report the completed `fraction` of the first pass. Raise `Cancelled` if the job is cancelled.

        After the first pass the runner measures progress, and a call only checks for cancellation.
        """

    def report_notice(self, text: str, warning: bool = False) -> None:
        """Emit the one-line notice `text`. Set `warning` if something was ignored or lost."""


@dataclass(frozen=True)
class Result:
    """Paths are absolute."""

    stems: dict[str, Path] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    """The other output files: practice mixes, exported guides, a plot."""
    notices: list[str] = field(default_factory=list)
    analysis: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    """The duration of the separated audio."""
    warnings: list[str] = field(default_factory=list)
    """The subset of `notices` that are warnings."""


@dataclass(frozen=True)
class ArrayResult:
    """An in-memory result."""

    stems: dict[str, Samples]
    mixes: dict[str, Samples]
    files: dict[str, bytes]
    notices: list[str]
    analysis: dict[str, Any]
    warnings: list[str]
    """The subset of `notices` that are warnings."""
