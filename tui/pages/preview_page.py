"""The base class of the four pages that show the preview of the current row."""

from typing import ClassVar, NamedTuple, cast

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import clamp
from textual.widgets import Static

from unchoir.engine.jobs.analysis import TimeSpan
from unchoir.engine.jobs.request import Request
from unchoir.tui.bindings import bind_keys
from unchoir.tui.dialogs.form import Field, Form
from unchoir.tui.formatting import format_time, parse_time, sanitize_text
from unchoir.tui.pages.page import Page, set_captions
from unchoir.tui.state.preview import PREVIEW_SECONDS, Preview, Previewer
from unchoir.tui.state.result_reader import FinishedResult, ResultReader
from unchoir.tui.state.rows import Changes, Row
from unchoir.tui.widgets.stems import Ruler, RulerModel, StemLanes, StemLanesModel

_PLAYHEAD_INTERVAL_SECONDS = 0.1
_PANEL_OVERHEAD_ROWS = 3
"""Two borders and the ruler."""


class View[AnalysisType](NamedTuple):
    request: Request
    """The row's current request. The preview may be for an earlier one."""
    preview: Preview
    analysis: AnalysisType


class PreviewPage[AnalysisType](Page):
    METHOD: ClassVar[str | None] = None
    """The method whose analysis the page shows, or None if it applies to every method."""

    BINDINGS: ClassVar[list[BindingType]] = [
        bind_keys("space", "toggle_playback", "Play the preview, or stop", "play"),
        bind_keys("b", "toggle_bypass", "A/B: play the mix or the stems"),
        bind_keys("left_square_bracket", "move_cursor(-1)", "Previous and next row", key_display="[ ]"),
        ("right_square_bracket", "move_cursor(1)"),
        bind_keys("pageup", "move_window(-1)", "Preview an earlier or a later 10 s", key_display="pgup pgdn"),
        ("pagedown", "move_window(1)"),
        bind_keys("t", "edit_window", "Type where the preview starts"),
        bind_keys("o", "edit_options", "Edit all of the row's options"),
        bind_keys("f5", "reload_input", "Read the input and its guides again"),
        ("u", "use_method"),
    ]

    @property
    def compatible_row(self) -> Row | None:
        """The current row, if this page applies to its method."""
        row = self.state.current_row
        return row if row and self.METHOD in (None, row.method) else None

    @property
    def provider(self) -> Previewer | ResultReader:
        """What supplies the stems that the page shows."""
        return self.state.previewer

    @property
    def loop_span(self) -> TimeSpan | None:
        """The part of the preview that plays, or None for all of it."""
        return None

    @property
    def view(self) -> View[AnalysisType] | None:
        """None until there is a preview of the compatible row."""
        row, preview = self.compatible_row, self.provider.current
        if not (row and row.request and preview):
            return None
        is_for_row = (preview.request.input, preview.request.method) == (row.input, row.method)
        return View(row.request, preview, cast("AnalysisType", preview.analysis)) if is_for_row else None

    @property
    def heading(self) -> str:
        if (row := self.state.current_row) is None:
            return self.TITLE
        row_count = len(self.state.visible_rows)
        return row.input.name + (f" · {self.state.cursor_index + 1} of {row_count}" if row_count > 1 else "")

    @property
    def selected_stem_index(self) -> int | None:
        return None

    def compose(self) -> ComposeResult:
        yield Static(classes="placeholder panel")
        with Vertical(classes="body"):
            yield from self.compose_body()
            yield Vertical(StemLanes(), Ruler(), classes="stems panel")
            yield Static(classes="notice")

    def compose_body(self) -> ComposeResult:
        """Yield the widgets above the stems."""
        raise NotImplementedError

    def request_stems(self, request: Request) -> None:
        """Ask `provider` for the stems of `request`, which is that of the compatible row."""
        self.state.previewer.set_request(request)

    def describe_signal(self) -> str:
        """Return what plays, for the title of the stems."""
        return "the mix" if self.state.mixer.bypassed else "stems"

    def update_body(self, view: View[AnalysisType]) -> None:
        """Show `view` in the widgets above the stems."""
        raise NotImplementedError

    def update_stems(self, preview: Preview) -> None:
        """Show the stems of `preview`, in up to a third of the page."""
        self.query_one(StemLanes).set_model(
            StemLanesModel(preview, self.state.mixer, self.selected_stem_index)
        )
        max_height, stem_count = max(1, self.app.size.height // 3 - _PANEL_OVERHEAD_ROWS), len(preview.stems)
        height = min(max_height, stem_count * clamp(max_height // stem_count, 1, 4))
        self.query_one(".stems").styles.height = height + _PANEL_OVERHEAD_ROWS

    def update_playhead(self, preview: Preview, time: float | None) -> None:
        """Show the playhead of `preview` at `time` seconds of the input, or hide it for None."""
        model = RulerModel(preview.excerpt.start, preview.excerpt.end, time, self.state.has_device_error)
        self.query_one(Ruler).set_model(model)

    def update_widgets(self) -> None:
        if (row := self.compatible_row) and row.request:
            self.request_stems(row.request)
        view, placeholder = self.view, self.query_one(".placeholder", Static)
        self.state.sync_playback(view and view.preview, self.loop_span)
        self.set_class(view is None, "empty")
        if view is None:
            set_captions(placeholder, self.heading)
            placeholder.update(self._format_placeholder(), layout=False)
            return
        self.update_body(view)
        self.update_stems(view.preview)
        self._poll_player()
        self._update_status(view.preview)

    def edit_row(self, changes: Changes, undo_group: str = "") -> None:
        """Apply `changes` to the current row. Rapid edits of one `undo_group` are one undo step."""
        if row := self.state.current_row:
            self.state.editor.edit_rows([row.key], changes, undo_group)

    def on_mount(self) -> None:
        self.set_interval(_PLAYHEAD_INTERVAL_SECONDS, self._poll_player)

    def action_toggle_playback(self) -> None:
        if self.view:
            self.state.ui.start_task(self.state.toggle_playback)

    def action_toggle_bypass(self) -> None:
        self.state.mixer = self.state.mixer.toggle_bypass()
        self.update_widgets()

    def action_toggle_solo(self) -> None:
        self.state.mixer = self.state.mixer.toggle_solo(self.selected_stem_index or 0)
        self.update_widgets()

    def action_move_cursor(self, step: int) -> None:
        self.state.cursor_index = min(self.state.cursor_index + step, len(self.state.visible_rows) - 1)

    def action_move_window(self, window_count: float) -> None:
        self.provider.move_window(self.provider.window[0] + window_count * PREVIEW_SECONDS)

    def action_edit_window(self) -> None:
        def apply_changes(changes: dict[str, str]) -> None:
            self.provider.move_window(parse_time(changes.get("start", field.value)))

        field = Field("start", format_time(self.provider.window[0], 1), "seconds, or minutes:seconds")
        self.app.push_screen(Form("Preview", [field], apply_changes))

    def action_edit_options(self) -> None:
        self.edit_options([self.state.current_row] if self.state.current_row else [])

    def action_reload_input(self) -> None:
        self.provider.reload_input()
        self.update_widgets()

    def action_use_method(self) -> None:
        if self.compatible_row is None:
            self.edit_row({"method": self.METHOD})

    def _format_placeholder(self) -> Content:
        row, provider, connection = self.state.current_row, self.provider, self.state.connection
        if row is None:
            return _format_prompt("No row is selected.", "1", "and add a file or select one.")
        if self.compatible_row is None:
            message = f"This page is for {self.METHOD}, and this row uses {row.method}."
            return _format_prompt(message, "u", f"to use {self.METHOD} for it.")
        if isinstance(provider, ResultReader):
            if provider.error:
                return _format_prompt(provider.error, "f", "for a preview instead.", "$error")
            return Content.styled("Reading the stems…", "$muted")
        if error := row.error or provider.error or connection.error:
            message = error.removeprefix(f"{row.input}: ")
            return _format_prompt(message, "o", "for the row's options, or ctrl+z to undo.", "$error")
        if connection.client is None:
            return Content.styled("Starting the engine…", "$muted")
        return Content.styled(f"Analysing the file… {provider.progress:.0%}", "$muted")

    def _update_status(self, preview: Preview) -> None:
        provider, job, excerpt = self.provider, preview.job, preview.excerpt
        kind = "Finished" if isinstance(preview, FinishedResult) else "Preview"
        title = f"{kind} {format_time(excerpt.start)}–{format_time(excerpt.end)} · {self.describe_signal()}"
        set_captions(self.query_one(".stems"), title, "updating…" if provider.is_busy else "")
        text = sanitize_text(provider.error or " · ".join(job.warnings or job.notices))
        style = "$error" if provider.error else "$warning" if job.warnings else "$muted"
        self.query_one(".notice", Static).update(Content.styled(text, style), layout=False)

    def _poll_player(self) -> None:
        if self.display and (view := self.view):
            player = self.state.player
            time = self.provider.window[0] if player.stem_stream else player.position_seconds
            self.update_playhead(view.preview, time if player.is_playing else None)


def _format_prompt(message: str, key: str, effect: str, style: str = "") -> Content:
    hint = ("\n\nPress ", "$muted"), (key, "bold $accent"), (f" {effect}", "$muted")
    return Content.assemble((sanitize_text(message), style), *hint)
