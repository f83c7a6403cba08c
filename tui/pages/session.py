"""The Session page: the input files and the status of their jobs."""

from collections import Counter
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.content import Content
from textual.widgets import Static

from unchoir.engine.audio.extensions import AUDIO_EXTENSIONS
from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.status import Job
from unchoir.tui.bindings import bind_keys
from unchoir.tui.dialogs.browser import FileBrowser
from unchoir.tui.dialogs.dialog import ChoiceDialog, TextDialog
from unchoir.tui.formatting import format_count, sanitize_text
from unchoir.tui.pages.details import format_details, format_welcome
from unchoir.tui.pages.page import Page, set_captions
from unchoir.tui.pages.table import Table
from unchoir.tui.state.row_filter import RowStatus, get_row_status
from unchoir.tui.state.scores import build_score_changes, find_unused_score
from unchoir.tui.state.session_editor import MAX_ROWS, is_untitled


class SessionPage(Page):
    TITLE = "Session"
    HELP = (
        "Each row is a file to separate. Add some, or paste their paths, or drop them on this window. Keys "
        "act on the marked rows, or else on the row under the cursor. Every change is saved at once, in the "
        "file that `unchoir run` takes. Jobs from a DAW or another client show below the rows."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_keys("a", "add_inputs", "Add files or directories", "add"),
        bind_keys("r", "run_rows", "Run the marked rows, or all, that are not done", "run"),
        bind_keys("m", "select_method", "Choose the method", "method"),
        bind_keys("enter,o", "edit_options", "Edit the model, guides and other options", "options"),
        bind_keys("space", "toggle_mark", "Mark the row, or unmark it", "mark"),
        bind_keys("f", "select_filter", "Show only some rows, such as those with warnings", "filter"),
        bind_keys("g", "use_scores", "Use the score of the same name as the recording", "score"),
        bind_keys("i", "show_details", "Show all of the row's warnings and files", "info"),
        bind_keys("c", "cancel_jobs", "Cancel the row's job", "cancel"),
        bind_keys("x,delete", "remove_rows", "Remove the row; its files stay", "remove"),
        bind_keys("R", "retry_rows", "Retry the row, even if it is done", "retry"),
        bind_keys("C", "cancel_all_jobs", "Cancel all of this session's jobs"),
        bind_keys("ctrl+a", "toggle_all_marks", "Mark every row, or none"),
        bind_keys("shift+up,K", "move_rows(-1)", "Move the row up or down", "reorder", "shift+↑↓"),
        ("shift+down,J", "move_rows(1)"),
        ("escape", "clear_marks_or_filter"),
        ("up,k", "move_cursor(-1)"),
        ("down,j", "move_cursor(1)"),
        ("pageup", "scroll_page(-1)"),
        ("pagedown", "scroll_page(1)"),
        ("home", f"move_cursor({-2 * MAX_ROWS})"),
        ("end", f"move_cursor({2 * MAX_ROWS})"),
    ]

    def compose(self) -> ComposeResult:
        yield Static(format_welcome(), classes="placeholder panel")
        yield Container(Table(self.state), Static(classes="details panel"), classes="body")

    def update_widgets(self) -> None:
        state = self.state
        state.sync_playback(None)
        if state.row_filter:
            state.update_filter(state.current_row)
        items = state.table_items
        self.set_class(not items and not state.row_filter, "empty")
        if self.has_class("empty"):
            set_captions(self.query_one(".placeholder"), self._format_title())
            return
        table, panel = self.query_one(Table), self.query_one(".details", Static)
        table.set_items(items)
        set_captions(table, self._format_title(), self._format_counts())
        title, text = self._describe_current_item()
        is_clipped = (
            sum(1 + line.cell_length // max(1, panel.size.width) for line in text.split())
            > panel.size.height
            > 0
        )
        set_captions(panel, title, "i shows all" if is_clipped else "")
        if text != panel.content:
            panel.update(text, layout=False)

    def action_add_inputs(self) -> None:
        def add_inputs(paths: list[Path] | None) -> None:
            self.state.ui.start_task(self.state.add_inputs, paths or [])

        directory = self.state.rows[-1].input.parent if self.state.rows else Path.cwd()
        self.app.push_screen(FileBrowser("Add audio", directory, AUDIO_EXTENSIONS, multiple=True), add_inputs)

    def action_run_rows(self) -> None:
        async def run_rows() -> None:
            rows = self.state.marked_rows or list(self.state.visible_rows)
            if rows and not await self.state.tracker.run_pending_rows(rows):
                self.notify("Nothing is left to run. R runs a row again.")

        self.state.ui.start_task(run_rows)

    def action_retry_rows(self) -> None:
        self.state.tracker.run_rows(self.state.selected_rows)

    def action_cancel_jobs(self) -> None:
        rows = self.state.selected_rows
        items = [] if rows else self.state.table_items[self.state.cursor_index :][:1]
        self.state.tracker.cancel_jobs(rows, [item for item in items if isinstance(item, Job)])

    def action_cancel_all_jobs(self) -> None:
        self.state.tracker.cancel_own_jobs()

    def action_select_method(self) -> None:
        def apply_method(name: str | None) -> None:
            if name:
                self.state.editor.edit_rows([row.key for row in rows], {"method": name})

        if rows := self.state.selected_rows:
            choices = {name: (name, method.summary) for name, method in METHODS.items()}
            title = f"Method for {format_count(len(rows), 'row')}"
            self.app.push_screen(ChoiceDialog(title, choices, rows[0].method), apply_method)

    def action_edit_options(self) -> None:
        self.edit_options(self.state.selected_rows)

    def action_select_filter(self) -> None:
        def apply_filter(value: str | None) -> None:
            if value is not None:
                self.state.filter_rows(RowStatus(value) if value else None)

        counts, row_filter = self._count_statuses(), self.state.row_filter
        labels = {RowStatus.DONE: "done without warnings", RowStatus.WARNED: "done with warnings"}
        choices = {"": ("all rows", f"{len(self.state.rows):,}")} | {
            status.value: (labels.get(status, status.value), f"{counts[status]:,}") for status in RowStatus
        }
        suggestion = "" if row_filter or not counts[RowStatus.WARNED] else RowStatus.WARNED.value
        self.app.push_screen(ChoiceDialog("Show", choices, suggestion), apply_filter)

    def action_use_scores(self) -> None:
        rows = self.state.selected_rows
        if not (keys := [row.key for row in rows if find_unused_score(row)]):
            raise UnchoirError("no unused score: a lead row for song.wav needs song.mid or song.musicxml")
        self.state.editor.edit_rows(keys, build_score_changes)
        if len(rows) > 1:
            self.notify(f"Using a score for {len(keys):,} of {format_count(len(rows), 'row')}.")

    def action_show_details(self) -> None:
        self.app.push_screen(TextDialog(*self._describe_current_item(is_expanded=True)))

    def action_remove_rows(self) -> None:
        if rows := self.state.selected_rows:
            self.state.editor.remove_rows({row.key for row in rows})
            self.notify(f"Removed {format_count(len(rows), 'row')}. ctrl+z undoes it.")

    def action_move_rows(self, step: int) -> None:
        state, current_row = self.state, self.state.current_row
        if state.row_filter:
            raise UnchoirError("rows cannot move while some are hidden; esc shows all")
        state.editor.move_rows({row.key for row in state.selected_rows}, step)
        if current_row:
            state.cursor_index = [row.key for row in state.rows].index(current_row.key)

    def action_toggle_mark(self, step: int = 1) -> None:
        if row := self.state.current_row:
            self.state.marked_keys ^= {row.key}
            self.action_move_cursor(step)

    def action_toggle_all_marks(self) -> None:
        keys = {row.key for row in self.state.visible_rows}
        self.state.marked_keys = set() if keys <= self.state.marked_keys else keys
        self.update_widgets()

    def action_clear_marks_or_filter(self) -> None:
        if self.state.row_filter and not self.state.marked_rows:
            self.state.filter_rows(None)
        self.state.marked_keys = set()
        self.update_widgets()

    def action_move_cursor(self, step: int) -> None:
        self.state.cursor_index += step

    def action_scroll_page(self, step: int) -> None:
        self.action_move_cursor(step * max(1, self.query_one(Table).size.height - 2))

    def on_table_clicked(self, event: Table.Clicked) -> None:
        self.state.cursor_index = event.index
        if event.toggles_mark:
            self.action_toggle_mark(0)
        elif event.is_double_click:
            self.action_edit_options()

    def _format_title(self) -> Content:
        editor = self.state.editor
        name = "Untitled" if is_untitled(editor.session.path) else sanitize_text(editor.session.path.name)
        saved = (" · saved" if editor.is_on_disk else "", "not bold $muted")
        shown = f" · filter: {row_filter.status}" if (row_filter := self.state.row_filter) else ""
        return Content.assemble(
            name, (" · not saved", "$error") if editor.save_error else saved, (shown, "$accent")
        )

    def _describe_current_item(self, is_expanded: bool = False) -> tuple[str, Content]:
        """Return the title and the details of the item at the cursor."""
        for item in self.state.table_items[self.state.cursor_index :][:1]:
            job = item if isinstance(item, Job) else self.state.tracker.get_job(item)
            return Path(item.input).name, format_details(item, job, is_expanded)
        return "No row", Content.styled("a adds recordings, and esc removes a filter.", "$muted")

    def _count_statuses(self) -> Counter[RowStatus]:
        return Counter(get_row_status(row, self.state.tracker) for row in self.state.rows)

    def _format_counts(self) -> str:
        counts = self._count_statuses()
        del counts[RowStatus.READY]
        labels = [f"{count:,} marked"] if (count := len(self.state.marked_rows)) else []
        labels += [f"{counts[status]:,} {status}" for status in RowStatus if counts[status]]
        if counts[RowStatus.WARNED] and not self.state.row_filter:
            labels.append("f filters")
        return " · ".join([format_count(len(self.state.rows), "row"), *labels])
