"""The lane of the timeline that shows the tracked voices as lines, over the notes of the melody."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from textual.geometry import Region

from unchoir.engine.guides.formats.melody import format_pitch
from unchoir.engine.jobs.analysis import LeadAnalysis, PitchLine
from unchoir.tui.state.corrections import get_pitch
from unchoir.tui.widgets.canvas import Canvas

_MIN_RANGE_SEMITONES = 12
_MAX_CLICK_DISTANCE_ROWS = 1.0


class PitchLane(NamedTuple):
    """Maps pitches to half rows of `region`, and its columns to times."""

    region: Region
    column_times: NDArray[np.float64]
    low: float
    high: float

    @classmethod
    def fit_analysis(cls, region: Region, column_times: NDArray[np.float64], analysis: LeadAnalysis) -> Self:
        """Return a lane that holds the voices of `analysis`, or else its notes, wherever it is scrolled."""
        pitches = [pitch for line in analysis.voices for pitch in line.pitches]
        low, high = (
            np.percentile(pitches, (1, 99))
            if pitches
            else np.percentile([note.pitch for note in analysis.notes] or [60], (0, 100))
        )
        padding = max(0, _MIN_RANGE_SEMITONES - (high - low)) / 2
        return cls(region, column_times, low - padding, high + padding)

    def get_half_row(self, pitch: float) -> int:
        """Return the half row of `pitch`, from the top of the lane. One outside the range is at its edge."""
        fraction = (self.high - round(pitch)) / (self.high - self.low)  # rounded, to hide vibrato
        return round(max(0, min(fraction, 1)) * (2 * self.region.height - 1))

    def get_row(self, pitch: float) -> int:
        """Return the canvas row of `pitch`."""
        return self.region.y + self.get_half_row(pitch) // 2

    def find_line(self, analysis: LeadAnalysis, x: int, y: int) -> PitchLine | None:
        """Return the voice of `analysis` that is drawn at or next to the canvas cell (`x`, `y`)."""
        if not self.region.contains(x, y):
            return None
        time, centre = self.column_times[x - self.region.x], 2 * (y - self.region.y) + 0.5
        distances = {
            line: abs(self.get_half_row(get_pitch(line, time)) - centre) / 2
            for line in analysis.voices
            if line.start <= time < line.end
        }
        near_lines = [line for line in distances if distances[line] <= _MAX_CLICK_DISTANCE_ROWS]
        return min(near_lines, key=lambda line: (distances[line], line.is_lead), default=None)

    def draw_voices(self, canvas: Canvas, analysis: LeadAnalysis, lead_colors: NDArray[np.int64]) -> None:
        """Draw the voices of `analysis` on `canvas`. The lead has `lead_colors`, one per column."""
        region, palette = self.region, canvas.palette
        cells = np.s_[region.y : region.bottom, region.x : region.right]
        pixels = np.repeat(canvas.backgrounds[cells], 2, axis=0)
        for line in sorted(analysis.voices, key=lambda line: line.is_lead):
            color = palette.fade_color(palette.muted, 0.65)
            for column in range(*np.searchsorted(self.column_times, (line.start, line.end))):
                half_row = self.get_half_row(get_pitch(line, self.column_times[column]))
                pixels[half_row, column] = lead_colors[column] if line.is_lead else color
        upper, lower, backgrounds = pixels[::2], pixels[1::2], canvas.backgrounds[cells]
        # A line is the foreground wherever it can be, so that it shows in a terminal without colors.
        is_upper_only, is_lower = (upper != backgrounds) & (lower == backgrounds), lower != backgrounds
        canvas.glyphs[cells] = np.select([is_upper_only, is_lower], ["▀", "▄"], canvas.glyphs[cells])
        canvas.colors[cells] = np.select([is_upper_only, is_lower], [upper, lower], canvas.colors[cells])
        canvas.backgrounds[cells] = np.where(is_lower, upper, backgrounds)

    def draw_axis(self, canvas: Canvas) -> None:
        """Label each C, in the columns of `canvas` left of the lane and below its title."""
        for pitch in range(12 * int(np.ceil(self.low / 12)), int(self.high) + 1, 12):
            if (y := self.get_row(pitch)) > self.region.y:
                canvas.draw_text(self.region.x - 3, y, format_pitch(pitch), canvas.palette.muted)
