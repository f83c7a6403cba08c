"""The histogram of pan and delay with a marker for each source, and the list of those sources."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from textual.events import Click, MouseDown, MouseMove
from textual.geometry import Offset, Region, clamp
from textual.message import Message

from unchoir.engine.jobs.analysis import MAX_HISTOGRAM_LEVEL, DirectionHistogram
from unchoir.engine.jobs.option_types import Pin
from unchoir.tui.formatting import fit_text, format_pan
from unchoir.tui.widgets.canvas import Canvas, CanvasWidget, Levels
from unchoir.tui.widgets.signals import compute_ticks, resize_levels

_AXIS_WIDTH = 7
_RIGHT_BUTTON = 3
_GAMMA = 0.7
_OVERSAMPLING = 3
"""A pixel shows the maximum of this many points, so that a small map loses no narrow peak."""


class SourcesModel(NamedTuple):
    histogram: DirectionHistogram
    sources: dict[int, Pin]
    """By number, from 1."""
    selected_number: int


class HeatMap(CanvasWidget[SourcesModel]):
    MIN_SIZE = (24, 4)

    @dataclass
    class Selected(Message):
        number: int
        remove: bool = False

    @dataclass
    class Dragged(Message):
        pan: float
        delay: float

    @dataclass
    class Added(Message):
        pan: float
        delay: float

    _drag_cell: Offset | None = None
    _drag_offset = Offset()
    """From the pointer to the dragged source."""

    @property
    def plot_region(self) -> Region:
        """Its width and height are odd, so that zero pan and zero delay are at the centre of a cell."""
        width, height = self.size.width - _AXIS_WIDTH - 1, self.size.height - 1
        return Region(_AXIS_WIDTH, 0, width - 1 | 1, height - 1 | 1)

    def get_cell(self, model: SourcesModel, pan: float, delay: float) -> Offset:
        """Return the cell that shows `pan` and `delay` on the axes of `model`."""
        plot, (low, high) = self.plot_region, model.histogram.delay_range
        x_fraction, y_fraction = (pan + 100) / 200, clamp((high - delay) / (high - low), 0, 1)
        return Offset(plot.x + round(x_fraction * (plot.width - 1)), round(y_fraction * (plot.height - 1)))

    def draw_model(self, canvas: Canvas, model: SourcesModel) -> None:
        plot, palette = self.plot_region, canvas.palette
        levels = _interpolate_rows(
            np.array(model.histogram.cells[::-1]) / MAX_HISTOGRAM_LEVEL, plot.height, 2
        )
        canvas.draw_image(plot, _interpolate_rows(levels.T, plot.width, 1).T ** _GAMMA, palette.heat_ramp)
        for delay in compute_ticks(*model.histogram.delay_range, plot.height // 3):
            label, y = f"{delay:+.3g}" if delay else "0 ms", self.get_cell(model, 0, delay).y
            canvas.draw_text(canvas.draw_text(0, y, f"{label:>5} ", palette.muted), y, "╴", palette.faint)
        for pan in range(-100, 101, 25 if plot.width > 80 else 50):
            label = format_pan(pan)
            x = min(self.get_cell(model, pan, 0).x - (len(label) - 1) // 2, canvas.width - len(label))
            canvas.draw_text(x, plot.bottom, label, palette.muted)
        for number in sorted(model.sources, key=lambda number: number == model.selected_number):
            source, color = model.sources[number], palette.get_stem_color(number - 1)
            x, y = self.get_cell(model, source.pan, source.delay)
            canvas.draw_badge(x, y, "+", color)
            canvas.draw_badge(
                x - 1, y - 1 if y else 1, f" {number} ", color
            )  # offset, to leave the peak visible
            if number == model.selected_number:
                canvas.draw_text(x - 3, y, "▸", palette.text, bold=True)
                canvas.draw_text(x + 3, y, "◂", palette.text, bold=True)

    def on_mouse_down(self, event: MouseDown) -> None:
        cell, model = event.get_content_offset_capture(self), self.model
        if model and (number := self._find_source(model, cell)):
            self.post_message(self.Selected(number, remove=event.button == _RIGHT_BUTTON))
            if event.button != _RIGHT_BUTTON:
                source = model.sources[number]
                self._drag_cell, self._drag_offset = (
                    cell,
                    self.get_cell(model, source.pan, source.delay) - cell,
                )
                self.capture_mouse()

    def on_mouse_move(self, event: MouseMove) -> None:
        cell = event.get_content_offset_capture(self)
        if self.model and self._drag_cell not in (None, cell):
            self._drag_cell = cell
            self.post_message(self.Dragged(*self._get_direction(self.model, cell + self._drag_offset)))

    def on_mouse_up(self) -> None:
        self._drag_cell = None
        self.release_mouse()

    def on_click(self, event: Click) -> None:
        cell, model = event.get_content_offset_capture(self), self.model
        if (
            model
            and event.chain == 2
            and self.plot_region.contains(*cell)
            and not self._find_source(model, cell)
        ):
            self.post_message(self.Added(*self._get_direction(model, cell)))

    def _find_source(self, model: SourcesModel, cell: Offset) -> int | None:
        offsets = (self.get_cell(model, source.pan, source.delay) - cell for source in model.sources.values())
        matches = [
            (abs(x), number) for number, (x, y) in enumerate(offsets, 1) if abs(x) <= 2 and abs(y) <= 1
        ]
        return min(matches)[1] if matches else None

    def _get_direction(self, model: SourcesModel, cell: Offset) -> tuple[float, float]:
        plot, (low, high) = self.plot_region, model.histogram.delay_range
        x_fraction = clamp((cell.x - plot.x) / (plot.width - 1), 0, 1)
        y_fraction = clamp(cell.y / (plot.height - 1), 0, 1)
        return round(200 * x_fraction - 100, 1), round(high - y_fraction * (high - low), 3)


class SourceList(CanvasWidget[SourcesModel]):
    def draw_model(self, canvas: Canvas, model: SourcesModel) -> None:
        palette, name_width = canvas.palette, canvas.width - 17
        canvas.draw_text(4, 0, f"{'name':<{name_width}} pan {'ms':>7}", palette.muted)
        for number, source in model.sources.items():
            y, is_selected = self._get_y(model, number), number == model.selected_number
            name = fit_text(source.name or f"source-{number}", name_width)
            line = f" {name}{format_pan(source.pan):>4} {source.delay:7.3f}{'ø' if source.inverted else ' '}"
            background = palette.fade_color(palette.primary, 0.25) if is_selected else None
            canvas.draw_badge(0, y, f" {number} ", palette.get_stem_color(number - 1))
            canvas.draw_text(3, y, line, palette.text, background, bold=is_selected)

    def on_click(self, event: Click) -> None:
        if model := self.model:
            for number in model.sources:
                if self._get_y(model, number) == event.get_content_offset_capture(self).y:
                    self.post_message(HeatMap.Selected(number))

    def _get_y(self, model: SourcesModel, number: int) -> int:
        return 2 * number if self.size.height > 2 * len(model.sources) else number


def _interpolate_rows(levels: Levels, cell_count: int, pixels_per_cell: int) -> Levels:
    """Resample the rows of `levels`, so that the first and last are at the centres of the outer cells."""
    points = (np.arange(cell_count * pixels_per_cell * _OVERSAMPLING) + 0.5) / (
        pixels_per_cell * _OVERSAMPLING
    )
    positions = ((points - 0.5) / (cell_count - 1)).clip(0, 1) * (len(levels) - 1)
    indices = np.minimum(positions.astype(int), len(levels) - 2)
    weights = (positions - indices)[:, None]
    interpolated = levels[indices] * (1 - weights) + levels[indices + 1] * weights
    return resize_levels(interpolated, cell_count * pixels_per_cell)
