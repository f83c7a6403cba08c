"""The matrix of thresholds, and the error histogram of the selected pair."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from textual.events import Click, MouseDown, MouseMove
from textual.geometry import Region, clamp
from textual.message import Message

from unchoir.engine.jobs.analysis import MAX_HISTOGRAM_LEVEL, PairThreshold
from unchoir.tui.state.dasss_edits import Pair
from unchoir.tui.themes import Rgb
from unchoir.tui.widgets.canvas import Canvas, CanvasWidget
from unchoir.tui.widgets.signals import compute_ticks

_BADGE_WIDTH = 4
_MIN_HISTOGRAM_CELL_HEIGHT = 4


class ThresholdsModel(NamedTuple):
    source_count: int
    max_error: float
    thresholds: dict[Pair, PairThreshold]
    manual_values: dict[Pair, float]
    selected_pair: Pair

    def get_value(self, pair: Pair) -> float:
        """Return the effective threshold of `pair`."""
        return self.manual_values.get(pair, self.thresholds[pair].automatic_value)


class Matrix(CanvasWidget[ThresholdsModel]):
    """A row per winner and a column per runner-up. A cell's color is stronger the more energy it has."""

    MIN_SIZE = (12, 3)

    @dataclass
    class Selected(Message):
        pair: Pair

    def fit_width(self, source_count: int, page_width: int) -> None:
        """Take up to two fifths of `page_width`, or more if `source_count` columns need it."""
        margin = _BADGE_WIDTH + self.styles.gutter.width
        cell_width = clamp((page_width * 2 // 5 - margin) // source_count, 7 if source_count < 5 else 5, 18)
        self.styles.width = margin + source_count * cell_width

    def draw_model(self, canvas: Canvas, model: ThresholdsModel) -> None:
        for number in range(1, model.source_count + 1):
            cell, color = self._get_cell(model, (number, number)), canvas.palette.get_stem_color(number - 1)
            canvas.draw_badge(0, cell.y, f" {number} ", color)
            canvas.draw_text(cell.x, 0, f"{number:^{cell.width}}", color, bold=True)
            canvas.draw_text(cell.x, cell.y, f"{'·':^{cell.width}}", canvas.palette.faint)
        max_fraction = max(threshold.energy_fraction for threshold in model.thresholds.values()) or 1
        for pair, threshold in model.thresholds.items():
            self._draw_cell(canvas, model, pair, threshold.energy_fraction / max_fraction)

    def on_click(self, event: Click) -> None:
        if model := self.model:
            for pair in model.thresholds:
                if self._get_cell(model, pair).contains(*event.get_content_offset_capture(self)):
                    self.post_message(self.Selected(pair))

    def _get_cell(self, model: ThresholdsModel, pair: Pair) -> Region:
        width = (self.size.width - _BADGE_WIDTH) // model.source_count
        height = clamp((self.size.height - 1) // model.source_count, 1, 8)
        return Region(_BADGE_WIDTH + (pair[1] - 1) * width, 1 + (pair[0] - 1) * height, width, height)

    def _draw_cell(self, canvas: Canvas, model: ThresholdsModel, pair: Pair, weight: float) -> None:
        palette, fraction = canvas.palette, model.thresholds[pair].energy_fraction
        if (cell := self._get_cell(model, pair)).bottom > canvas.height:
            return
        if has_histogram := cell.height >= _MIN_HISTOGRAM_CELL_HEIGHT:
            cell = cell.shrink((0, 1, 1, 0))
        opacity = 0.06 + (0.1 if has_histogram else 0.3) * weight
        canvas.fill_region(cell, palette.fade_color(palette.get_stem_color(pair[0] - 1), opacity))
        label = f"{model.get_value(pair):.3f}".removeprefix("0" if cell.width < 7 else "")
        label = f"{label}{'*' * (pair in model.manual_values)}".center(cell.width)
        if pair == model.selected_pair:
            canvas.draw_badge(cell.x, cell.y, label, palette.accent)
        else:
            canvas.draw_text(cell.x, cell.y, label, palette.text if fraction else palette.muted)
        if cell.height > 1 and fraction:
            canvas.draw_text(cell.x, cell.y + 1, f"{fraction:^{cell.width}.0%}", palette.muted)
        if has_histogram:
            _draw_histogram(canvas, cell.shrink((2, 0, 0, 0)), model, pair)


class Histogram(CanvasWidget[ThresholdsModel]):
    """Bins below the threshold are assigned entirely to the winner, and have its color."""

    MIN_SIZE = (16, 4)

    @dataclass
    class Dragged(Message):
        value: float

    def draw_model(self, canvas: Canvas, model: ThresholdsModel) -> None:
        palette, pair = canvas.palette, model.selected_pair
        plot, value = Region(0, 1, canvas.width, canvas.height - 2), model.get_value(pair)
        threshold_x, label = self._get_x(model, value), f" {value:.3f} "
        _draw_histogram(canvas, plot, model, pair)
        for error in compute_ticks(0, model.max_error, canvas.width // 8):
            if (x := self._get_x(model, error)) + len(f"{error:.3g}") <= canvas.width:
                canvas.draw_text(x, plot.bottom, f"{error:.3g}", palette.muted)
        if pair in model.manual_values:
            x = self._get_x(model, model.thresholds[pair].automatic_value)
            _draw_vertical_line(canvas, x, "┊", palette.text)
            canvas.draw_text(
                x + 1 if x >= threshold_x else x - 4, 1, "auto", palette.text, palette.background
            )
        _draw_vertical_line(canvas, threshold_x, "┃", palette.accent)
        canvas.draw_badge(clamp(threshold_x - 3, 0, canvas.width - len(label)), 0, label, palette.accent)
        if not any(model.thresholds[pair].histogram):
            message = "This pair has no bins."
            canvas.draw_text(
                max(0, canvas.width - len(message)) // 2, canvas.height // 2, message, palette.muted
            )

    def on_mouse_down(self, event: MouseDown) -> None:
        self.capture_mouse()
        self._post_drag(event)

    def on_mouse_move(self, event: MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._post_drag(event)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _get_x(self, model: ThresholdsModel, error: float) -> int:
        return round(clamp(error / model.max_error, 0, 1) * (self.size.width - 1))

    def _post_drag(self, event: MouseDown | MouseMove) -> None:
        if self.model:
            fraction = event.get_content_offset_capture(self).x / max(1, self.size.width - 1)
            self.post_message(self.Dragged(fraction * self.model.max_error))


def _draw_histogram(canvas: Canvas, region: Region, model: ThresholdsModel, pair: Pair) -> None:
    histogram = np.array(model.thresholds[pair].histogram) / MAX_HISTOGRAM_LEVEL
    positions, palette = np.linspace(0, 1, region.width), canvas.palette
    levels = np.interp(positions, (np.arange(len(histogram)) + 0.5) / len(histogram), histogram)
    is_assigned = positions <= model.get_value(pair) / model.max_error
    canvas.draw_bars(
        region, levels, np.where(is_assigned, palette.get_stem_color(pair[0] - 1), palette.faint)
    )


def _draw_vertical_line(canvas: Canvas, x: int, glyph: str, color: Rgb) -> None:
    for y in range(1, canvas.height - 1):
        canvas.draw_text(x, y, glyph, color)
