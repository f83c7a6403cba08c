"""The Sources page: the pan and delay of each `dasss` source."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.geometry import clamp

from unchoir.engine.errors import UsageError
from unchoir.engine.jobs.analysis import DasssAnalysis
from unchoir.engine.jobs.option_types import MAX_DELAY_MS, MAX_SOURCE_COUNT, Pin, parse_number
from unchoir.tui.bindings import bind_keys
from unchoir.tui.dialogs.form import Field, Form
from unchoir.tui.formatting import parse_pan
from unchoir.tui.pages.page import set_captions
from unchoir.tui.pages.preview_page import PreviewPage, View
from unchoir.tui.state.dasss_edits import is_fully_pinned, list_sources, pin_sources, suggest_source
from unchoir.tui.widgets.heat_map import HeatMap, SourceList, SourcesModel
from unchoir.tui.widgets.stems import StemLanes

_DELAY_STEP_COUNT = 100
"""Over the whole delay axis."""


class SourcesPage(PreviewPage[DasssAnalysis]):
    TITLE, METHOD = "Sources", "dasss"
    HELP = (
        "The map shows where the sound comes from: pan is horizontal, and up means that the right channel "
        "is later. Each bright spot is a source. Put a number on every spot that should get a stem. With "
        "the mouse, drag a number, double-click to add one, and right-click to remove one."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_keys("tab", "move_selection(1)", "Next source, or with shift the previous", "next", "tab"),
        ("shift+tab", "move_selection(-1)"),
        bind_keys("left", "nudge_source(-1, 0)", "Nudge it; five times as far with shift", "nudge", "←↑↓→"),
        ("right", "nudge_source(1, 0)"),
        ("up", "nudge_source(0, 1)"),
        ("down", "nudge_source(0, -1)"),
        ("shift+left", "nudge_source(-5, 0)"),
        ("shift+right", "nudge_source(5, 0)"),
        ("shift+up", "nudge_source(0, 5)"),
        ("shift+down", "nudge_source(0, -5)"),
        bind_keys("enter", "edit_source", "Name the source, or type its pan and delay", "edit"),
        bind_keys("a", "add_source", "Add a source at the brightest free spot", "add"),
        bind_keys("x,delete", "remove_source", "Remove the source", "remove"),
        bind_keys("s", "toggle_solo", "Solo the source", "solo"),
        bind_keys("0", "reset_sources", "Detect the sources automatically again", "auto"),
    ]

    _selected_number = 1

    @property
    def selected_stem_index(self) -> int:
        return self._selected_number - 1

    def compose_body(self) -> ComposeResult:
        yield Horizontal(HeatMap(classes="panel"), SourceList(classes="panel"), classes="main")

    def update_body(self, view: View[DasssAnalysis]) -> None:
        self._selected_number = min(self._selected_number, len(self._sources))
        heat_map, source_list = self.query_one(HeatMap), self.query_one(SourceList)
        for widget in (heat_map, source_list):
            widget.set_model(SourcesModel(view.analysis.histogram, self._sources, self._selected_number))
        set_captions(heat_map, self.heading)
        set_captions(source_list, "Sources", "set by you" if is_fully_pinned(view.request) else "automatic")

    def action_move_selection(self, step: int) -> None:
        self._select_source((self.selected_stem_index + step) % max(1, len(self._sources)) + 1)

    def action_nudge_source(self, pan_step: int, delay_step: int) -> None:
        if (view := self.view) and (source := self._sources.get(self._selected_number)):
            low, high = view.analysis.histogram.delay_range
            delay = source.delay + delay_step * (high - low) / _DELAY_STEP_COUNT
            delay = clamp(delay, -MAX_DELAY_MS, MAX_DELAY_MS)
            self._move_source(round(clamp(source.pan + pan_step, -100, 100), 2), round(delay, 4))

    def action_edit_source(self) -> None:
        if (source := self._sources.get(self._selected_number)) is None:
            return
        polarities = ("normal", "flipped")
        fields = [
            Field("name", source.name or "", "the name of its stem", f"source-{self._selected_number}"),
            Field("pan", f"{source.pan:g}", "from -100 (left) to 100 (right); or 30L, C, 30R"),
            Field("delay", f"{source.delay:g}", "milliseconds by which the right channel is later"),
            Field("polarity", polarities[source.inverted], "of the right channel", choices=polarities),
        ]

        def apply_changes(changes: dict[str, str]) -> None:
            name, pan, delay, polarity = (changes.get(field.key, field.value) for field in fields)
            try:
                pin = Pin(parse_pan(pan), parse_number(delay or 0), name or None, polarity == "flipped")
            except ValueError as error:
                raise UsageError(str(error)) from None
            if changes:
                self._pin_sources(self._sources | {self._selected_number: pin}, self._selected_number)

        self.app.push_screen(Form(f"Source {self._selected_number}", fields, apply_changes))

    def action_add_source(self) -> None:
        if view := self.view:
            self._add_source(suggest_source(view.analysis.histogram, self._sources.values()))

    def action_remove_source(self) -> None:
        if len(sources := self._sources) == 1:
            self.state.ui.show_warning("The last source cannot be removed.")
        elif sources.pop(self._selected_number, None):
            self._pin_sources(sources, self._selected_number)

    def action_reset_sources(self) -> None:
        if (row := self.state.current_row) and row.options.keys() & {"source", "sources"}:
            self.edit_row(dict.fromkeys(("source", "sources", "threshold")))

    def on_heat_map_selected(self, event: HeatMap.Selected) -> None:
        self._select_source(event.number)
        if event.remove:
            self.action_remove_source()

    def on_stem_lanes_selected(self, event: StemLanes.Selected) -> None:
        self._select_source(event.stem_index + 1)

    def on_heat_map_dragged(self, event: HeatMap.Dragged) -> None:
        self._move_source(event.pan, event.delay)

    def on_heat_map_added(self, event: HeatMap.Added) -> None:
        self._add_source(Pin(event.pan, event.delay))

    @property
    def _sources(self) -> dict[int, Pin]:
        return dict(enumerate(list_sources(view.request, view.analysis), 1)) if (view := self.view) else {}

    def _select_source(self, source_number: int) -> None:
        self._selected_number = source_number
        self.update_widgets()

    def _move_source(self, pan: float, delay: float) -> None:
        if source := (sources := self._sources).get(self._selected_number):
            sources[self._selected_number] = replace(source, pan=pan, delay=delay)
            self._pin_sources(sources, self._selected_number, "move source")

    def _add_source(self, source: Pin) -> None:
        if len(self._sources) == MAX_SOURCE_COUNT:
            self.state.ui.show_warning(f"There can be {MAX_SOURCE_COUNT} sources at most.")
        else:
            self._pin_sources(self._sources | {0: source}, 0)

    def _pin_sources(self, sources: Mapping[int, Pin], selected_number: int, undo_group: str = "") -> None:
        if view := self.view:
            changes, new_numbers = pin_sources(view.request, sources)
            self.edit_row(changes, undo_group)
            self._selected_number = new_numbers.get(selected_number, min(selected_number, len(sources)))
