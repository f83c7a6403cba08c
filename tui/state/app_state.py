"""The state that all pages share."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.analysis import TimeSpan
from unchoir.engine.jobs.session import Session
from unchoir.engine.jobs.status import Job
from unchoir.tui.state.background import run_in_thread
from unchoir.tui.state.engine_connection import EngineConnection
from unchoir.tui.state.job_tracker import JobTracker
from unchoir.tui.state.mixer import MixerState
from unchoir.tui.state.player import Player
from unchoir.tui.state.preview import Preview, Previewer
from unchoir.tui.state.result_reader import FinishedResult, ResultReader
from unchoir.tui.state.row_filter import RowFilter, RowStatus
from unchoir.tui.state.rows import Row
from unchoir.tui.state.session_editor import SessionEditor
from unchoir.tui.state.span_finder import SpanFinder
from unchoir.tui.state.ui_protocol import UserInterface

type TableItem = Row | Job


class AppState:
    def __init__(self, session: Session, ui: UserInterface) -> None:
        self.ui = ui
        self.editor = SessionEditor(session, ui)
        self.connection = EngineConnection(ui)
        self.tracker = JobTracker(self.connection, ui, lambda: self.rows)
        self.previewer = Previewer(self.connection, ui)
        self.span_finder = SpanFinder(self.connection, ui)
        self.player, self.mixer = Player(), MixerState()
        self.result_reader = ResultReader(self.player, ui)
        self.has_device_error = False
        self.marked_keys: set[int] = set()
        self.row_filter: RowFilter | None = None
        self.verification_lock = asyncio.Lock()
        """Held while a stored correction waits for the engine, which may refuse it."""
        self._cursor_index = 0
        self._device_lock = asyncio.Lock()
        self._loaded_loop: tuple[Preview, MixerState, TimeSpan | None] | None = None
        self._mixer_key: tuple[Path, int] | None = None
        """The input and the stem count that `mixer` applies to."""

    @property
    def rows(self) -> list[Row]:
        return self.editor.rows

    @property
    def visible_rows(self) -> list[Row]:
        """The rows that pass `row_filter`. Keys act only on these."""
        return self.row_filter.select_rows(self.rows) if self.row_filter else self.rows

    @property
    def table_items(self) -> list[TableItem]:
        """The visible rows and then, unless there is a filter, the jobs that have no row."""
        return [*self.visible_rows, *([] if self.row_filter else self.tracker.list_external_jobs())]

    @property
    def cursor_index(self) -> int:
        index = self._cursor_index
        return index if index < len(self.visible_rows) else max(0, min(index, len(self.table_items) - 1))

    @cursor_index.setter
    def cursor_index(self, index: int) -> None:
        self._cursor_index = max(0, index)
        self._cursor_index = self.cursor_index
        self.ui.request_refresh()

    @property
    def current_row(self) -> Row | None:
        rows, index = self.visible_rows, self.cursor_index
        return rows[index] if index < len(rows) else None

    @property
    def marked_rows(self) -> list[Row]:
        return [row for row in self.visible_rows if row.key in self.marked_keys] if self.marked_keys else []

    @property
    def selected_rows(self) -> list[Row]:
        """The marked rows, or else the row at the cursor."""
        return self.marked_rows or ([self.current_row] if self.current_row else [])

    def start_tasks(self) -> None:
        """Start the tasks that run until the application exits."""
        self.ui.start_task(self.connection.maintain_connection)
        self.ui.start_task(self.tracker.watch_rows)
        self._watch_session()

    def switch_session(self, session: Session) -> None:
        """Replace the open session with `session`."""
        self.editor, self.marked_keys, self.cursor_index = SessionEditor(session, self.ui), set(), 0
        self.row_filter = None
        self._watch_session()

    def filter_rows(self, status: RowStatus | None) -> None:
        """Show only the rows with `status`, or all for None. The cursor stays on its row if that is shown."""
        row = self.current_row
        self.row_filter = RowFilter(status, self.tracker) if status else None
        self.update_filter(row)
        self.ui.request_refresh()

    def update_filter(self, cursor_row: Row | None) -> None:
        """Show the rows that match the filter by now, and put the cursor on `cursor_row`, or else first."""
        if self.row_filter:
            self.row_filter.add_matches(self.rows)
        self._cursor_index = next((i for i, row in enumerate(self.visible_rows) if row is cursor_row), 0)

    async def add_inputs(self, paths: Sequence[Path]) -> None:
        """Add rows for `paths`, and move the cursor to the first of them."""
        start_index = len(self.rows)
        try:
            await self.editor.add_inputs(paths)
        finally:
            if added_rows := self.rows[start_index:]:
                self.row_filter, self.cursor_index = None, start_index
                self.ui.start_task(self.tracker.load_results, added_rows)

    async def toggle_playback(self) -> None:
        """Open or close the audio device."""
        self.has_device_error = False
        try:
            async with self._device_lock:
                await run_in_thread(self.player.close if self.player.is_playing else self.player.open)
        except UnchoirError:
            self.has_device_error = True
            raise
        finally:
            self._loaded_loop = None
            self.ui.request_refresh()

    def sync_playback(self, preview: Preview | None, loop_span: TimeSpan | None = None) -> None:
        """Update the mixer and the player for the visible `preview`. None stops playback.

        With `loop_span`, only that part of an excerpt plays.
        """
        if preview is None:
            self.player.close()
            return
        if self._mixer_key != (mixer_key := (preview.request.input, len(preview.stems))):
            self.mixer, self._mixer_key = MixerState(), mixer_key
        if isinstance(preview, FinishedResult):
            self._loaded_loop = None
            self.result_reader.sync_player(self.mixer)
        elif self.player.is_playing and self._loaded_loop != (preview, self.mixer, loop_span):
            self._loaded_loop = preview, self.mixer, loop_span
            self.player.load_loop(preview.excerpt, preview.stems, self.mixer, loop_span)

    def close(self) -> None:
        """Stop playback, the preview and the analysis."""
        self.player.close()
        self.span_finder.cancel_analysis()
        self.previewer.close()

    def _watch_session(self) -> None:
        self.ui.start_task(self.editor.sync_file, group="autosave")
        self.ui.start_task(self.tracker.load_results, list(self.rows))
