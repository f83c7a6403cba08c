"""Drawing of waveforms, spectrograms and axes on a canvas."""

import math
from collections.abc import Iterator

import numpy as np
from textual.geometry import Region

from unchoir.tui.formatting import format_time
from unchoir.tui.themes import Rgb
from unchoir.tui.widgets.canvas import Canvas, Colors, Levels

_TICK_STEPS_SECONDS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)


def resize_levels(levels: Levels, length: int, axis: int = 0) -> Levels:
    """Resize `axis` of `levels` to `length`. Downsampling takes the maximum, so that no peak is lost."""
    start_indices = np.arange(length) * levels.shape[axis] // length
    return np.maximum.reduceat(levels, start_indices, axis=axis)


def draw_waveform(canvas: Canvas, region: Region, peaks: Levels, colors: Colors) -> None:
    """Draw `peaks` in `region`, mirrored if it has two rows or more, and compressed to show quiet stems."""
    levels = resize_levels(peaks, region.width) ** 0.7
    upper, lower = region.split_horizontal(max(1, region.height // 2))
    canvas.draw_bars(upper, np.maximum(levels, 1 / (8 * upper.height)), colors)
    if lower.height:
        canvas.draw_bars(upper.translate((0, upper.height)), levels, colors, from_top=True)


def draw_spectrogram(canvas: Canvas, region: Region, spectrogram: Levels, color: Rgb) -> None:
    """Draw `spectrogram`, of shape (bands, times) with the lowest band first, in `region`."""
    pixels = resize_levels(resize_levels(spectrogram, 2 * region.height), region.width, axis=1)
    canvas.draw_image(region, pixels[::-1], canvas.palette.make_ramp(color))


def compute_ticks(low: float, high: float, max_count: int) -> Iterator[float]:
    """Return up to about `max_count` ticks from `low` to `high`, 1, 2 or 5 times a power of ten apart."""
    min_step = (high - low) / max(max_count, 1)
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step)
    return _list_multiples(step, low, high)


def draw_time_axis(canvas: Canvas, region: Region, start: float, end: float) -> None:
    """Draw ticks and labels in `region` for the times from `start` to `end`, in seconds."""
    seconds_per_cell = (end - start) / region.width
    steps = (step for step in _TICK_STEPS_SECONDS if step >= (9 if step >= 1 else 12) * seconds_per_cell)
    step = next(steps, _TICK_STEPS_SECONDS[-1])
    for time in _list_multiples(step, start, end):
        label, x = format_time(time, int(step < 1)), region.x + int((time - start) / seconds_per_cell)
        if x + len(label) < region.right:
            canvas.draw_text(x, region.y, "▏", canvas.palette.faint)
            canvas.draw_text(x + 1, region.y, label, canvas.palette.muted)


def _list_multiples(step: float, low: float, high: float) -> Iterator[float]:
    return (index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1))
