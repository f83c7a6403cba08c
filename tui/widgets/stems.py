"""The widgets of a preview: a lane per stem, a time axis, and an overview of the whole input."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from textual.events import Click, MouseEvent, MouseMove
from textual.geometry import Region, clamp
from textual.message import Message

from unchoir.engine.audio.waveform import PeakEnvelope, Track
from unchoir.tui.formatting import fit_text, format_time
from unchoir.tui.state.mixer import MAX_LEVEL_DB, MIN_LEVEL_DB, MixerState
from unchoir.tui.state.preview import Preview
from unchoir.tui.themes import Rgb
from unchoir.tui.widgets.canvas import Canvas, CanvasWidget
from unchoir.tui.widgets.signals import draw_spectrogram, draw_time_axis, draw_waveform

_LABEL_WIDTH = 22
_FADER_X, _DB_PER_CELL = 2, 3
_FADER_WIDTH = (MAX_LEVEL_DB - MIN_LEVEL_DB) // _DB_PER_CELL + 1


class LaneMode(Enum):
    BOTH = auto()
    """Falls back to waveforms in a lane of four rows or fewer."""
    SPECTROGRAMS = auto()
    WAVEFORMS = auto()


class StemLanesModel(NamedTuple):
    preview: Preview
    mixer: MixerState
    selected_index: int | None = None
    shows_mix: bool = False
    """Also shows a fader in each stem lane of two rows or more."""
    mode: LaneMode = LaneMode.WAVEFORMS


class StemLanes(CanvasWidget[StemLanesModel]):
    MIN_SIZE = (_LABEL_WIDTH + 8, 1)

    @dataclass
    class Selected(Message):
        stem_index: int

    @dataclass
    class FaderMoved(Message):
        stem_index: int
        level_db: int

    def draw_model(self, canvas: Canvas, model: StemLanesModel) -> None:
        palette, preview, mixer = canvas.palette, model.preview, model.mixer
        if model.shows_mix:
            color = palette.text if mixer.bypassed else palette.fade_color(palette.muted, 0.6)
            self._draw_lane(canvas, model, -1, preview.excerpt.mix, color, "◀ on" if mixer.bypassed else "")
        for index, stem in enumerate(preview.stems):
            color = palette.muted if stem.name == "residual" else palette.get_stem_color(index)
            color = color if mixer.is_audible(index) else palette.fade_color(color, 0.35)
            fader, level_db = self._get_fader(model, index), mixer.get_level(index)
            status = (
                _format_level(level_db)
                if level_db and not fader
                else f"{preview.energy_fractions[index]:.0%}"
            )
            status = "solo" if index in mixer.soloed else "mute" if index in mixer.muted else status
            self._draw_lane(canvas, model, index, stem, color, status)
            if fader:
                _draw_fader(canvas, fader, level_db, color)

    def on_click(self, event: Click) -> None:
        if model := self.model:
            for index in range(len(model.preview.stems)):
                if event.get_content_offset_capture(self).y in self._get_lane(model, index).line_range:
                    self.post_message(self.Selected(index))
        self._move_fader(event)

    def on_mouse_move(self, event: MouseMove) -> None:
        if event.button == 1:
            self._move_fader(event)

    def _move_fader(self, event: MouseEvent) -> None:
        if model := self.model:
            x, y = event.get_content_offset_capture(self)
            for index in range(len(model.preview.stems)):
                if (fader := self._get_fader(model, index)) and fader.contains(x, y):
                    self.post_message(self.FaderMoved(index, MIN_LEVEL_DB + (x - fader.x) * _DB_PER_CELL))

    def _get_fader(self, model: StemLanesModel, stem_index: int) -> Region | None:
        lane = self._get_lane(model, stem_index)
        is_shown = model.shows_mix and lane.height > 1
        return Region(_FADER_X, _get_label_row(lane) + 1, _FADER_WIDTH, 1) if is_shown else None

    def _get_lane(self, model: StemLanesModel, stem_index: int) -> Region:
        """The mix has `stem_index` -1. With more lanes than rows, the selected lane is scrolled into view."""
        lane_count = len(model.preview.stems) + model.shows_mix
        height = max(1, self.size.height // lane_count)
        scroll = clamp((model.selected_index or 0) + model.shows_mix + 1 - self.size.height, 0, lane_count)
        y = (stem_index + model.shows_mix - scroll) * height
        gap = height > 2 and (height % 2 == 1 or height > 4)
        return Region(_LABEL_WIDTH, y, self.size.width - _LABEL_WIDTH, height - gap)

    def _draw_lane(
        self, canvas: Canvas, model: StemLanesModel, index: int, track: Track, color: Rgb, status: str
    ) -> None:
        lane, palette = self._get_lane(model, index), canvas.palette
        if lane.y < 0 or lane.bottom > canvas.height:
            return
        if is_selected := index == model.selected_index:
            highlight = palette.fade_color(palette.primary, 0.25)
            canvas.fill_region(Region(0, lane.y, _LABEL_WIDTH - 1, lane.height), highlight)
        for y in lane.line_range:
            canvas.draw_text(0, y, "▌", color)
        y = _get_label_row(lane)
        x = canvas.draw_text(2, y, fit_text(track.name, _LABEL_WIDTH - 9), palette.text, bold=is_selected)
        canvas.draw_text(x, y, f"{status:>5}", palette.muted if status.endswith("%") else palette.accent)
        waveform_height = {
            LaneMode.WAVEFORMS: lane.height,
            LaneMode.SPECTROGRAMS: 0,
            LaneMode.BOTH: max(1, lane.height // 6) * 2 if lane.height > 4 else lane.height,
        }[model.mode]
        upper, lower = lane.split_horizontal(waveform_height)
        if upper.height:
            draw_waveform(canvas, upper, track.peaks, color)
        if lower.height:
            draw_spectrogram(canvas, lower, track.spectrogram, color)


def _get_label_row(lane: Region) -> int:
    return lane.y + (lane.height - 1) // 2


def _format_level(level_db: int) -> str:
    return f"{level_db:+}dB" if level_db else "0dB"


def _draw_fader(canvas: Canvas, region: Region, level_db: int, color: Rgb) -> None:
    palette, knob_index = canvas.palette, round((level_db - MIN_LEVEL_DB) / _DB_PER_CELL)
    x = canvas.draw_text(region.x, region.y, "━" * knob_index + "●", color)
    x = canvas.draw_text(x, region.y, "─" * (region.right - x), palette.muted)
    canvas.draw_text(
        x, region.y, f"{_format_level(level_db):>5}", palette.accent if level_db else palette.muted
    )


class RulerModel(NamedTuple):
    start: float
    end: float
    playhead_time: float | None
    has_device_error: bool


class Ruler(CanvasWidget[RulerModel]):
    """The time axis. It holds the playhead, so that playback redraws one row and not the lanes."""

    MIN_SIZE = StemLanes.MIN_SIZE

    def draw_model(self, canvas: Canvas, model: RulerModel) -> None:
        region, palette = Region(_LABEL_WIDTH, 0, canvas.width - _LABEL_WIDTH, 1), canvas.palette
        draw_time_axis(canvas, region, model.start, model.end)
        if model.playhead_time is None:
            hint = "✗ no audio device" if model.has_device_error else "space plays it"
            canvas.draw_text(0, 0, hint, palette.muted)
            return
        canvas.draw_text(0, 0, f"▶ {format_time(model.playhead_time, 1)}", palette.success, bold=True)
        x = int((model.playhead_time - model.start) / (model.end - model.start) * region.width)
        canvas.draw_text(region.x + clamp(x, 0, region.width - 1), 0, "▼", palette.success, bold=True)


class OverviewModel(NamedTuple):
    envelope: PeakEnvelope
    start: float
    end: float


class Overview(CanvasWidget[OverviewModel]):
    @dataclass
    class Clicked(Message):
        position_seconds: float
        """Not named `time`, which `Message` overwrites with its own timestamp."""

    def draw_model(self, canvas: Canvas, model: OverviewModel) -> None:
        seconds_per_cell = model.envelope.duration_seconds / canvas.width
        start_times = np.arange(canvas.width) * seconds_per_cell
        in_preview = (start_times + seconds_per_cell > model.start) & (start_times < model.end)
        canvas.backgrounds[:, in_preview] = canvas.palette.panel
        colors = np.where(in_preview, canvas.palette.primary, canvas.palette.faint)
        draw_waveform(canvas, Region(0, 0, canvas.width, canvas.height), model.envelope.peaks, colors)

    def on_click(self, event: Click) -> None:
        if self.model:
            fraction = (event.get_content_offset_capture(self).x + 0.5) / self.size.width
            self.post_message(self.Clicked(fraction * self.model.envelope.duration_seconds))
