"""The timeline of the input: its waveform, lyrics, phonemes, melody and voices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from textual.events import Click
from textual.geometry import Region, clamp
from textual.message import Message

from unchoir.engine.audio.waveform import PeakEnvelope
from unchoir.engine.guides.formats.melody import format_pitch
from unchoir.engine.jobs.analysis import LeadAnalysis, PitchLine, TimedText, TimeSpan
from unchoir.tui.formatting import fit_text
from unchoir.tui.widgets.canvas import Canvas, CanvasWidget
from unchoir.tui.widgets.pitch_lane import PitchLane
from unchoir.tui.widgets.signals import draw_time_axis, draw_waveform

_LABEL_WIDTH = 9


class TimelineModel(NamedTuple):
    envelope: PeakEnvelope
    analysis: LeadAnalysis
    words: Sequence[TimedText]
    selected_index: int
    centre_time: float
    cells_per_second: float
    uncertain_spans: Sequence[TimeSpan]
    corrected_spans: Sequence[TimeSpan]
    phrase: TimeSpan | None
    playhead_time: float | None = None


class Timeline(CanvasWidget[TimelineModel]):
    MIN_SIZE = (24, 6)

    @dataclass
    class Clicked(Message):
        position_seconds: float
        is_double_click: bool
        line: PitchLine | None
        """The voice at the pointer."""

    @dataclass
    class Scrolled(Message):
        step_count: int

    def get_visible_range(self, model: TimelineModel) -> tuple[float, float]:
        """Return the first and the last visible time of `model`, in seconds."""
        duration = (self.size.width - _LABEL_WIDTH) / model.cells_per_second
        start = clamp(model.centre_time - duration / 2, 0, max(0, model.envelope.duration_seconds - duration))
        return start, start + duration

    def draw_model(self, canvas: Canvas, model: TimelineModel) -> None:
        palette, lanes = canvas.palette, self._lay_out_lanes(model)
        ruler, audio, lyrics, phonemes, melody = lanes.values()
        for label, lane in lanes.items():
            if lane.height:
                canvas.draw_text(
                    0, lane.y + (0 if lane is melody else (lane.height - 1) // 2), label, palette.muted
                )
        colors = np.full(audio.width, palette.fade_color(palette.muted, 0.7))
        lead_colors = np.full(audio.width, palette.success)
        for spans, color in (
            (model.uncertain_spans, palette.accent),
            (model.corrected_spans, palette.primary),
        ):
            for span in spans:
                columns = self._get_columns(model, span)
                colors[columns], lead_colors[columns] = palette.fade_color(color, 0.7), color
        backgrounds = canvas.backgrounds[1:, _LABEL_WIDTH:]
        if model.phrase:
            backgrounds[:, self._get_columns(model, model.phrase)] = palette.panel
        elif model.words:
            columns = self._get_columns(model, model.words[model.selected_index])
            colors[columns], backgrounds[:, columns] = palette.get_stem_color(0), palette.panel
        draw_time_axis(canvas, ruler, *self.get_visible_range(model))
        if (time := model.playhead_time) is not None:
            for _, _, block in self._lay_out_spans(model, ruler, [TimeSpan(time, time)]):
                canvas.draw_text(block.x, block.y, "▼", palette.success, bold=True)
        draw_waveform(canvas, audio, model.envelope.slice_peaks(*self.get_visible_range(model)), colors)
        self._draw_words(canvas, lyrics, model)
        for index, phoneme, block in self._lay_out_spans(model, phonemes, model.analysis.phonemes):
            background = palette.fade_color(palette.primary, 0.14 if index % 2 else 0.28)
            text = phoneme.text.ljust(block.width)[: block.width]
            canvas.draw_text(block.x, block.y, text, palette.text, background)
        self._draw_melody(canvas, self.get_pitch_lane(model), model, lead_colors)

    def get_pitch_lane(self, model: TimelineModel) -> PitchLane:
        """Return the geometry of the lane with the voices of `model`."""
        *_, region = self._lay_out_lanes(model).values()
        times = self.get_visible_range(model)[0] + (np.arange(region.width) + 0.5) / model.cells_per_second
        return PitchLane.fit_analysis(region, times, model.analysis)

    def on_click(self, event: Click) -> None:
        x, y = event.get_content_offset_capture(self)
        if self.model and _LABEL_WIDTH <= x < self.size.width:
            lane = self.get_pitch_lane(self.model)
            time = float(lane.column_times[x - _LABEL_WIDTH])
            self.post_message(self.Clicked(time, event.chain == 2, lane.find_line(self.model.analysis, x, y)))

    def on_mouse_scroll_down(self) -> None:
        self.post_message(self.Scrolled(1))

    def on_mouse_scroll_up(self) -> None:
        self.post_message(self.Scrolled(-1))

    def _lay_out_lanes(self, model: TimelineModel) -> dict[str, Region]:
        """Return the lanes by label, from the top. The last one takes the remaining rows."""
        (width, height), analysis = self.size, model.analysis
        gap = int(height >= 18)
        heights = {
            "": 1,
            "audio": max(1, (height - 3) // (12 if analysis.voices else 6) * 2),
            "lyrics": 1 + 2 * gap * bool(model.words),
            "phonemes": int(bool(analysis.phonemes)),
            "voices" if analysis.voices else "melody": height,
        }
        lanes, y = {}, 0
        for label, lane_height in heights.items():
            lanes[label] = Region(_LABEL_WIDTH, y, width - _LABEL_WIDTH, min(lane_height, height - y))
            y += lane_height + (gap if label and lane_height else 0)
        return lanes

    def _draw_words(self, canvas: Canvas, lane: Region, model: TimelineModel) -> None:
        palette, y, spans = canvas.palette, lane.y + lane.height // 2, model.uncertain_spans
        if not model.words and not model.analysis.phonemes:
            canvas.draw_text(lane.x, y, "none: press g to pick a guide", palette.muted)
        for index, word, block in self._lay_out_spans(model, lane, model.words):
            is_low_confidence = any(span.start <= (word.start + word.end) / 2 < span.end for span in spans)
            color = palette.accent if is_low_confidence else palette.get_stem_color(0)
            if index == model.selected_index:
                canvas.fill_region(block, color)
                canvas.draw_badge(block.x, y, fit_text(word.text, block.width), color)
            else:
                canvas.fill_region(block, palette.fade_color(color, 0.18 if index % 2 else 0.32))
                canvas.draw_text(block.x, y, fit_text(word.text, block.width), palette.text)

    def _draw_melody(
        self, canvas: Canvas, lane: PitchLane, model: TimelineModel, lead_colors: NDArray[np.int64]
    ) -> None:
        """Draw the notes as labelled blocks or, if there are voices, faintly behind those."""
        palette, analysis = canvas.palette, model.analysis
        if not analysis.notes and not analysis.voices:
            canvas.draw_text(lane.region.x, lane.region.y, "none", palette.muted)
        labels = []
        for index, note, block in self._lay_out_spans(model, lane.region, analysis.notes):
            y, opacity = lane.get_row(note.pitch), 0.15 if analysis.voices else 0.75 if index % 2 else 1
            canvas.fill_region(
                Region(block.x, y, block.width, 1), palette.fade_color(palette.success, opacity)
            )
            if len(name := format_pitch(note.pitch)) <= block.width:
                labels.append((block.x, y, name))
        lane.draw_voices(canvas, analysis, lead_colors)
        lane.draw_axis(canvas)
        for x, y, name in labels:
            adjacent_y = y - 1 if y > lane.region.y else y + 1
            if not analysis.voices:
                canvas.draw_text(x, y, name, palette.background)
            elif adjacent_y < canvas.height and (canvas.glyphs[adjacent_y, x : x + len(name)] == " ").all():
                canvas.draw_text(x, adjacent_y, name, palette.muted)

    def _get_columns(self, model: TimelineModel, span: TimeSpan) -> slice:
        """Return the columns of `span` in a lane. A visible span has at least one."""
        start, end = self.get_visible_range(model)
        if span.end <= start or span.start >= end:
            return slice(0, 0)
        width = self.size.width - _LABEL_WIDTH
        left = clamp(round((span.start - start) * model.cells_per_second), 0, width - 1)
        return slice(left, clamp(round((span.end - start) * model.cells_per_second), left + 1, width))

    def _lay_out_spans[Span: TimeSpan](
        self, model: TimelineModel, lane: Region, spans: Sequence[Span]
    ) -> Iterator[tuple[int, Span, Region]]:
        start, end = self.get_visible_range(model)
        for index, span in enumerate(spans):
            if span.end > start and span.start < end:
                columns = self._get_columns(model, span)
                yield (
                    index,
                    span,
                    Region(lane.x + columns.start, lane.y, columns.stop - columns.start, lane.height),
                )
