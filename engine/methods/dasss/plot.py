"""Renders an analysis as a PNG: the histogram with its sources, and each pair's errors with its threshold."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unchoir.engine.jobs.analysis import MAX_HISTOGRAM_LEVEL, DasssAnalysis

_BACKGROUND, _PANEL, _FOREGROUND, _MUTED = "#16181d", "#22252d", "#e8eaf0", "#9096a5"
_ASSIGNED_COLOR, _UNASSIGNED_COLOR, _THRESHOLD_COLOR = "#5cc8a8", "#5a6072", "#ff6b6b"
_COLOR_MAP = np.array([(8, 8, 24), (64, 24, 112), (168, 48, 112), (244, 120, 60), (252, 244, 176)])
_IMAGE_HEIGHT, _PANEL_TOP, _PANEL_SIZE = 900, 150, 640


class _Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    def to_pixels(self, x: float, y: float) -> tuple[float, float]:
        """Return the image position of `x` and `y`, which run from 0 to 1 from the box's bottom left."""
        return self.left + x * self.width, self.top + (1 - y) * self.height


class _Canvas:
    def __init__(self, width: int) -> None:
        self.image = Image.new("RGB", (width, _IMAGE_HEIGHT), _BACKGROUND)
        self.draw = ImageDraw.Draw(self.image)

    def draw_text(
        self, position: tuple[float, float], text: str, anchor: str, size: int = 17, color: str = _MUTED
    ) -> None:
        """Draw `text` with its Pillow `anchor` at `position`."""
        self.draw.text(position, text, color, ImageFont.load_default(size), anchor)


def render_plot(analysis: DasssAnalysis) -> bytes:
    """Return `analysis` as a PNG file."""
    errors_width = max(_PANEL_SIZE, 130 * len(analysis.sources))
    canvas = _Canvas(1000 + (errors_width + 90 if analysis.thresholds else 0))
    title = f"{analysis.mode} mode, {analysis.window_ms:.0f} ms window"
    canvas.draw_text((100, 30), title, "la", 26, _FOREGROUND)
    fractions = "    ".join(f"{name} {fraction:.0%}" for name, fraction in analysis.energy_fractions.items())
    canvas.draw_text((100, 68), f"Energy:  {fractions}", "la")
    _draw_directions(canvas, _Box(100, _PANEL_TOP, 840, _PANEL_SIZE), analysis)
    if analysis.thresholds:
        _draw_errors(canvas, _Box(1050, _PANEL_TOP, errors_width, _PANEL_SIZE), analysis)
    buffer = io.BytesIO()
    canvas.image.save(buffer, "PNG")
    return buffer.getvalue()


def _draw_directions(canvas: _Canvas, box: _Box, analysis: DasssAnalysis) -> None:
    cells = np.array(analysis.histogram.cells, np.float32)[::-1]
    row_count, column_count = cells.shape
    size, crop_box = (int(box.width), int(box.height)), (0.5, 0.5, column_count - 0.5, row_count - 0.5)
    levels = np.asarray(Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC, crop_box))
    stops = np.linspace(0, MAX_HISTOGRAM_LEVEL, len(_COLOR_MAP))
    pixels = np.stack([np.interp(levels, stops, channel) for channel in _COLOR_MAP.T], axis=2)
    canvas.image.paste(Image.fromarray(pixels.astype(np.uint8)), (int(box.left), int(box.top)))

    min_delay, max_delay = analysis.histogram.delay_range
    title, delay_span = "Delay of the right channel in ms, against pan", max_delay - min_delay
    canvas.draw_text(box.to_pixels(0, 1.02), title, "ld", 19, _FOREGROUND)
    for step, label in enumerate(("100L", "50L", "centre", "50R", "100R")):
        canvas.draw_text(box.to_pixels(step / 4, -0.025), label, "ma")
        canvas.draw_text(box.to_pixels(-0.025, step / 4), f"{min_delay + delay_span * step / 4:g}", "rm")
    for number, source in enumerate(analysis.sources, 1):
        x, y = box.to_pixels((source.pan + 100) / 200, (source.delay - min_delay) / delay_span)
        canvas.draw.ellipse((x - 16, y - 16, x + 16, y + 16), outline=_FOREGROUND, width=2)
        label = f"{number} flipped" if source.is_inverted else str(number)
        canvas.draw_text((x, y - 22), label, "md", 22, _FOREGROUND)


def _draw_errors(canvas: _Canvas, box: _Box, analysis: DasssAnalysis) -> None:
    source_count, max_error = len(analysis.sources), analysis.error_range[1]
    title = "Errors by winner (rows) and runner-up (columns)"
    canvas.draw_text(box.to_pixels(0, 1.02), title, "ld", 19, _FOREGROUND)
    caption = f"Errors run from 0 to {max_error:.2f}. Bins left of the line go whole to their winner."
    canvas.draw_text(box.to_pixels(0, -0.08), caption, "la")
    for index in range(source_count):
        centre = (index + 0.5) / source_count
        canvas.draw_text(box.to_pixels(-0.03, 1 - centre), str(index + 1), "rm", 20, _FOREGROUND)
        canvas.draw_text(box.to_pixels(centre, -0.02), str(index + 1), "ma", 20, _FOREGROUND)
    for pair in analysis.thresholds:
        corner = box.to_pixels((pair.runner_up - 1) / source_count, 1 - (pair.winner - 1) / source_count)
        cell = _Box(*corner, box.width / source_count - 8, box.height / source_count - 8)
        canvas.draw.rectangle((cell.to_pixels(0, 1), cell.to_pixels(1, 0)), _PANEL)
        threshold_x, bar_count = min(pair.value / max_error, 1), len(pair.histogram)
        for index, level in enumerate(pair.histogram):
            top_left = cell.to_pixels(index / bar_count, 0.75 * level / MAX_HISTOGRAM_LEVEL)
            color = _ASSIGNED_COLOR if (index + 0.5) / bar_count < threshold_x else _UNASSIGNED_COLOR
            canvas.draw.rectangle((top_left, cell.to_pixels((index + 1) / bar_count, 0)), color)
        line = cell.to_pixels(threshold_x, 0), cell.to_pixels(threshold_x, 0.8)
        canvas.draw.line(line, _THRESHOLD_COLOR, 2)
        canvas.draw_text(cell.to_pixels(0.04, 0.97), f"{pair.value:.3f}", "la", 14, _THRESHOLD_COLOR)
        canvas.draw_text(cell.to_pixels(0.96, 0.97), f"{pair.energy_fraction:.0%}", "ra", 14)
