"""The Thresholds page: the maximum error at which `dasss` assigns a bin entirely to one source."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.geometry import clamp
from textual.widgets import Label, Static

from unchoir.engine.errors import UsageError
from unchoir.engine.jobs.analysis import DasssAnalysis
from unchoir.engine.jobs.option_types import parse_number
from unchoir.engine.jobs.request import OPTIONS
from unchoir.tui.bindings import bind_keys
from unchoir.tui.dialogs.form import Field, Form
from unchoir.tui.pages.page import set_captions
from unchoir.tui.pages.preview_page import PreviewPage, View
from unchoir.tui.state.dasss_edits import Pair, change_threshold, get_manual_thresholds
from unchoir.tui.widgets.switch import Switch
from unchoir.tui.widgets.thresholds import Histogram, Matrix, ThresholdsModel

_THRESHOLD_STEP = 0.001


class ThresholdsPage(PreviewPage[DasssAnalysis]):
    TITLE, METHOD = "Thresholds", "dasss"
    HELP = (
        "Each time-frequency bin has a source that fits it best, the winner, and a runner-up. The winner "
        "gets the whole bin if its error is below that pair's threshold. Other bins go to the residual in "
        "classic mode, and are divided in pairs mode. Lower gives cleaner stems and higher gives fuller "
        "ones. Click a cell to select it, and drag in the histogram. A * marks a threshold that you set."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_keys("down,tab", "move_selection(1)", "Next or previous cell", "cell", "↑↓"),
        ("up,shift+tab", "move_selection(-1)"),
        bind_keys("left", "nudge_threshold(-5)", "Move the threshold; finely with shift", "move", "←→"),
        ("right", "nudge_threshold(5)"),
        ("shift+left", "nudge_threshold(-1)"),
        ("shift+right", "nudge_threshold(1)"),
        bind_keys("0", "reset_threshold", "Make this threshold automatic again", "auto"),
        bind_keys("m", "cycle_option('mode')", "Switch the mode", "mode"),
        bind_keys("c", "cycle_option('cancelled')", "Switch the cancelled rendering", "cancelled"),
        bind_keys("enter", "edit_threshold", "Type the threshold"),
        bind_keys("x", "reset_all_thresholds", "Make every threshold automatic again"),
        bind_keys("s", "toggle_solo", "Solo the winner"),
    ]

    _selected_pair: Pair = (1, 2)

    @property
    def selected_stem_index(self) -> int:
        return self._selected_pair[0] - 1

    def compose_body(self) -> ComposeResult:
        with Horizontal(classes="switches"):
            yield Label("mode")
            yield Switch(OPTIONS["mode"].choices, id="mode", can_focus=False)
            yield Label(classes="effective-mode")
            yield Label("cancelled")
            yield Switch(("no", "yes"), id="cancelled", can_focus=False)
        with Horizontal(classes="main"):
            yield Matrix(classes="panel")
            yield Histogram(classes="panel")
            yield Static(classes="no-thresholds panel")

    def update_body(self, view: View[DasssAnalysis]) -> None:
        (request, preview, analysis), model = view, self._build_model()
        self.query_one("#mode", Switch).value = request.mode
        self.query_one("#cancelled", Switch).value = "yes" if request.cancelled else "no"
        effective_mode = f"→ {analysis.mode}" if request.mode == "auto" else ""
        self.query_one(".effective-mode", Label).update(effective_mode, layout=False)
        self.set_class(model is None, "unavailable")
        matrix, histogram = self.query_one(Matrix), self.query_one(Histogram)
        matrix.set_model(model)
        histogram.set_model(model)
        if model is None:
            message = "One source needs no thresholds. Add another on page 2."
            if analysis.mode == "room":
                message = "Room mode has no thresholds. Press m for classic or pairs."
            set_captions(panel := self.query_one(".no-thresholds", Static), self.heading)
            panel.update(message, layout=False)
            return
        matrix.fit_width(model.source_count, self.app.size.width)
        winner, runner_up = (preview.stems[source - 1].name for source in model.selected_pair)
        fraction = model.thresholds[model.selected_pair].energy_fraction
        set_captions(matrix, self.heading, "↓ winner  → runner-up" if model.source_count > 2 else "↓ winner")
        set_captions(histogram, f"Errors of {winner} over {runner_up}", f"{fraction:.0%} of the energy")

    def action_move_selection(self, step: int) -> None:
        if model := self._build_model():
            pairs = sorted(model.thresholds)
            self._selected_pair = pairs[(pairs.index(model.selected_pair) + step) % len(pairs)]
            self.update_widgets()

    def action_nudge_threshold(self, step_count: int) -> None:
        if model := self._build_model():
            self._move_threshold(model, model.get_value(model.selected_pair) + step_count * _THRESHOLD_STEP)

    def action_edit_threshold(self) -> None:
        def apply_changes(changes: dict[str, str]) -> None:
            try:
                for text in changes.values():
                    self._set_threshold(parse_number(text) if text else None)
            except ValueError as error:
                raise UsageError(str(error)) from None

        if model := self._build_model():
            pair, help = model.selected_pair, f"from 0 to {model.max_error:.3g}; empty for automatic"
            field = Field("threshold", f"{model.get_value(pair):.4g}", help)
            self.app.push_screen(Form(f"Source {pair[0]} over source {pair[1]}", [field], apply_changes))

    def action_reset_threshold(self) -> None:
        if (model := self._build_model()) and model.selected_pair in model.manual_values:
            self._set_threshold(None)

    def action_reset_all_thresholds(self) -> None:
        if (row := self.state.current_row) and "threshold" in row.options:
            self.edit_row({"threshold": None})

    def action_cycle_option(self, key: str) -> None:
        if self.view:
            self.query_one(f"#{key}", Switch).cycle_value(1)

    def on_switch_changed(self, event: Switch.Changed) -> None:
        option = OPTIONS[event.switch.id or ""]
        value = option.parse(event.value)
        self.edit_row({option.key: None if value == option.default else value}, option.key)

    def on_matrix_selected(self, event: Matrix.Selected) -> None:
        self._selected_pair = event.pair
        self.update_widgets()

    def on_histogram_dragged(self, event: Histogram.Dragged) -> None:
        if model := self._build_model():
            self._move_threshold(model, event.value)

    def _build_model(self) -> ThresholdsModel | None:
        if (view := self.view) is None or not (analysis := view.analysis).thresholds:
            return None
        thresholds = {(threshold.winner, threshold.runner_up): threshold for threshold in analysis.thresholds}
        if self._selected_pair not in thresholds:
            self._selected_pair = min(thresholds)
        max_error, manual_values = analysis.error_range[1], get_manual_thresholds(view.request)
        return ThresholdsModel(
            len(analysis.sources), max_error, thresholds, manual_values, self._selected_pair
        )

    def _move_threshold(self, model: ThresholdsModel, value: float) -> None:
        self._set_threshold(round(clamp(value, 0, model.max_error), 3), f"threshold {model.selected_pair}")

    def _set_threshold(self, value: float | None, undo_group: str = "") -> None:
        if view := self.view:
            self.edit_row(change_threshold(view.request, self._selected_pair, value), undo_group)
