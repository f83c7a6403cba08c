"""A grid of colored character cells, and the base class of the widgets that draw on one."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len
from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from unchoir.tui.formatting import sanitize_text
from unchoir.tui.themes import PALETTES, Palette, Rgb, get_style

type Levels = NDArray[np.floating]
"""Values from 0 to 1."""
type Colors = Rgb | NDArray[np.int64]
"""One color, or one per column."""

_BLOCK_GLYPHS = np.array(list(" ▁▂▃▄▅▆▇█"), dtype=object)


class Canvas:
    """Arrays have the shape (rows, columns). Text is clipped; any other region must be inside the canvas."""

    def __init__(self, width: int, height: int, palette: Palette) -> None:
        self.width, self.height, self.palette = width, height, palette
        self.glyphs = np.full((height, width), " ", dtype=object)
        self.colors = np.full((height, width), palette.text)
        self.backgrounds = np.full((height, width), palette.background)
        self.bold = np.zeros((height, width), bool)

    def draw_text(
        self, x: int, y: int, text: str, color: Rgb, background: Rgb | None = None, bold: bool = False
    ) -> int:
        """Draw `text` from the cell (`x`, `y`), and return the next column. None keeps the `background`."""
        base_x = None
        for glyph in sanitize_text(text) if 0 <= y < self.height else "":
            cell_count = cell_len(glyph)
            if cell_count == 0 and base_x is not None:
                self.glyphs[y, base_x] += glyph
            elif cell_count and 0 <= x <= self.width - cell_count:
                base_x, cells = x, np.s_[y, x : x + cell_count]
                self._clear_wide_glyphs(x, y, cell_count)
                self.glyphs[cells] = [glyph, ""][:cell_count]
                self.colors[cells], self.bold[cells] = color, bold
                self.backgrounds[cells] = self.backgrounds[y, x] if background is None else background
            x += cell_count
        return x

    def draw_badge(self, x: int, y: int, text: str, color: Rgb) -> None:
        """Draw `text` from the cell (`x`, `y`), in bold reverse video on `color`."""
        self.draw_text(x, y, text, self.palette.background, color, bold=True)

    def fill_region(self, region: Region, background: Rgb) -> None:
        """Set the `background` of `region`."""
        self.backgrounds[_get_slices(region)] = background

    def draw_image(self, region: Region, levels: Levels, ramp: Sequence[Rgb]) -> None:
        """Draw `levels` in `region` with the colors of `ramp`. A cell shows two rows of it, top row first."""
        pixels = np.asarray(ramp)[np.rint(levels.clip(0, 1) * (len(ramp) - 1)).astype(int)]
        cells = _get_slices(region)
        self.glyphs[cells], self.colors[cells], self.backgrounds[cells] = "▄", pixels[1::2], pixels[::2]

    def draw_bars(self, region: Region, levels: Levels, colors: Colors, from_top: bool = False) -> None:
        """Draw a bar per column of `region`, with the heights `levels` rounded to an eighth of a cell."""
        cells = _get_slices(region)
        total_eighths = np.rint(levels.clip(0, 1) * region.height * 8).astype(int)
        eighths = (total_eighths - 8 * np.arange(region.height)[:, None]).clip(0, 8)
        backgrounds = self.backgrounds[cells].copy()
        if from_top:
            # Fonts have no upper eighth blocks, so the empty part is drawn with the colors swapped.
            self.glyphs[cells] = np.where(eighths > 0, _BLOCK_GLYPHS[8 - eighths], " ")
            self.colors[cells] = backgrounds
            self.backgrounds[cells] = np.where(eighths > 0, colors, backgrounds)
        else:
            is_full = eighths[::-1] == 8
            # Many terminals leave gaps between full block glyphs, but not between backgrounds.
            self.glyphs[cells] = np.where(is_full, " ", _BLOCK_GLYPHS[eighths[::-1]])
            self.colors[cells], self.backgrounds[cells] = colors, np.where(is_full, colors, backgrounds)

    def render_strips(self) -> list[Strip]:
        """Return a strip per row, with adjacent cells of equal style merged into one segment."""
        packed_styles = self.colors << 25 | self.backgrounds << 1 | self.bold
        strips = []
        for glyphs, row in zip(self.glyphs.tolist(), packed_styles, strict=True):
            edges = [0, *(np.flatnonzero(np.diff(row)) + 1).tolist(), self.width]
            segments = [
                Segment("".join(glyphs[start:end]), get_style(bits >> 25, bits >> 1 & 0xFFFFFF, bits & 1))
                for (start, end), bits in zip(pairwise(edges), row[edges[:-1]].tolist(), strict=True)
            ]
            strips.append(Strip(segments, self.width))
        return strips

    def _clear_wide_glyphs(self, x: int, y: int, cell_count: int) -> None:
        """Blank the other half of a wide glyph that writing `cell_count` cells at (`x`, `y`) would split."""
        if self.glyphs[y, x] == "":
            self.glyphs[y, x - 1] = " "
        if x + cell_count < self.width and self.glyphs[y, x + cell_count] == "":
            self.glyphs[y, x + cell_count] = " "


def _get_slices(region: Region) -> tuple[slice, slice]:
    return slice(region.y, region.bottom), slice(region.x, region.right)


class CanvasWidget[Model](Widget):
    """Draws a model: one value with everything that `draw_model` needs."""

    ALLOW_SELECT = False
    MIN_SIZE = (24, 1)
    """Below this width or height, `draw_model` is not called."""

    model: Model | None = None
    _strips: Sequence[Strip] = ()
    _strips_key: object = None

    def draw_model(self, canvas: Canvas, model: Model) -> None:
        """Draw `model` on the blank `canvas`."""
        raise NotImplementedError

    def set_model(self, model: Model | None) -> None:
        """Show `model`. Nothing is redrawn if it equals the current one."""
        if model != self.model:
            self.model, self._strips_key = model, None
            self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        (width, height), theme = self.size, self.app.theme
        if self._strips_key != (width, height, theme):
            canvas = Canvas(max(width, 1), height, PALETTES[theme])
            if self.model is not None and width >= self.MIN_SIZE[0] and height >= self.MIN_SIZE[1]:
                self.draw_model(canvas, self.model)
            self._strips, self._strips_key = canvas.render_strips(), (width, height, theme)
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.size.width)
