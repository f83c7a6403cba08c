"""The status of each row, and the filter that shows only the rows with one status."""

from enum import StrEnum

from unchoir.engine.jobs.status import State
from unchoir.tui.state.job_tracker import JobTracker
from unchoir.tui.state.rows import Row


class RowStatus(StrEnum):
    READY = "ready"
    QUEUED = State.QUEUED
    RUNNING = State.RUNNING
    DONE = State.DONE
    """Without warnings."""
    WARNED = "with warnings"
    FAILED = State.FAILED
    CANCELLED = State.CANCELLED


def get_row_status(row: Row, tracker: JobTracker) -> RowStatus:
    """Return the status of `row`, from its job in `tracker`."""
    state = tracker.get_state(row)
    if state is State.DONE and (job := tracker.get_job(row)) and job.warnings:
        return RowStatus.WARNED
    return RowStatus(state or RowStatus.READY)


class RowFilter:
    """A row that matched stays visible, or correcting it would remove it from under the cursor."""

    def __init__(self, status: RowStatus, tracker: JobTracker) -> None:
        self.status, self._tracker = status, tracker
        self._keys: set[int] = set()

    def add_matches(self, rows: list[Row]) -> None:
        """Make those of `rows` visible that now have `status`."""
        self._keys.update(row.key for row in rows if get_row_status(row, self._tracker) is self.status)

    def select_rows(self, rows: list[Row]) -> list[Row]:
        """Return those of `rows` that are visible."""
        return [row for row in rows if row.key in self._keys]
