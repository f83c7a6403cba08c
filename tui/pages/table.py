"""The session table. Only visible lines are rendered, so its cost does not depend on the row count."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from textual.events import Click
from textual.geometry import Region, Size, clamp
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.request import OPTIONS
from unchoir.engine.jobs.status import Job, State
from unchoir.tui.formatting import fit_text, format_count, format_time
from unchoir.tui.state.app_state import AppState, TableItem
from unchoir.tui.state.rows import JOB_ID_PREFIX, Row
from unchoir.tui.state.scores import find_unused_score
from unchoir.tui.themes import PALETTES, Palette, Rgb, get_style

_GUTTER_WIDTH, _METHOD_WIDTH = 4, max(map(len, METHODS)) + 3
_ITEM_NOUNS = {"source": "pin", "follow": "correction"}
"""By the key of a repeatable option."""

type ColoredText = tuple[str, Rgb]


class LineModel(NamedTuple):
    name: str
    method: str
    settings: str
    icon: ColoredText
    status: list[ColoredText]
    is_marked: bool
    has_cursor: bool


class Table(ScrollView, can_focus=False):
    ALLOW_SELECT = False

    @dataclass
    class Clicked(Message):
        index: int
        toggles_mark: bool
        is_double_click: bool

    def __init__(self, state: AppState) -> None:
        super().__init__(classes="panel")
        self._app_state = state
        self._items: list[TableItem] = []
        self._cursor_index = -1
        self._rendered_lines: dict[int, LineModel | None] = {}

    def set_items(self, items: list[TableItem]) -> None:
        """Show `items`, repainting only the lines that changed."""
        self._items = items
        self.virtual_size = Size(0, len(items) + 1)
        if self._cursor_index != self._app_state.cursor_index:
            self._cursor_index = self._app_state.cursor_index
            self._scroll_to_cursor()
        for y, line in self._rendered_lines.items():
            if line != self._build_line(y):
                self.refresh(Region(0, y, self.size.width, 1))

    def on_resize(self) -> None:
        # Only lines in `_rendered_lines` are ever repainted, so Textual's cached lines must be discarded.
        self._rendered_lines.clear()
        self.refresh()
        self._scroll_to_cursor()

    def on_click(self, event: Click) -> None:
        x, y = event.get_content_offset_capture(self)
        if y > 0 and (index := self.scroll_offset.y + y - 1) < len(self._items):
            self.post_message(self.Clicked(index, x < _GUTTER_WIDTH or event.ctrl, event.chain == 2))

    def render_line(self, y: int) -> Strip:
        palette, width = PALETTES[self.app.theme], self.scrollable_content_region.width
        free_width = width - _GUTTER_WIDTH - _METHOD_WIDTH
        name_width, settings_width = (
            clamp(free_width * 33 // 100, 8, 44),
            clamp(free_width * 27 // 100, 0, 44),
        )
        if y == 0:
            header = f"{'':{_GUTTER_WIDTH}}{'file':{name_width}}{'method':{_METHOD_WIDTH}}"
            header += f"{'settings':{settings_width}}state"
            return Strip([Segment(fit_text(header, width), get_style(palette.muted, palette.background))])
        self._rendered_lines[y] = line = self._build_line(y)
        if line is None:
            return Strip.blank(width, get_style(palette.text, palette.background))
        *prefix, (status, status_color) = line.status
        status_width = free_width - name_width - settings_width - sum(cell_len(text) for text, _ in prefix)
        cells = [
            ("▌" if line.is_marked else " ", palette.accent),
            (f" {line.icon[0]} ", line.icon[1]),
            (fit_text(line.name, name_width - 1) + " ", palette.accent if line.is_marked else palette.text),
            (fit_text(line.method, _METHOD_WIDTH), palette.primary),
            (fit_text(line.settings, settings_width - 1) + " ", palette.muted),
            *prefix,
            (fit_text(status, status_width), status_color),
        ]
        background = palette.fade_color(palette.primary, 0.22) if line.has_cursor else palette.background
        segments = [Segment(text, get_style(color, background)) for text, color in cells if text]
        return Strip(segments).adjust_cell_length(width)

    def _scroll_to_cursor(self) -> None:
        visible_count = max(1, self.size.height - 1)
        top_index = clamp(self.scroll_offset.y, self._cursor_index - visible_count + 1, self._cursor_index)
        self.scroll_to(y=top_index, animate=False, force=True)

    def _build_line(self, y: int) -> LineModel | None:
        if (index := self.scroll_offset.y + y - 1) >= len(self._items):
            return None
        item, palette, has_cursor = self._items[index], PALETTES[self.app.theme], index == self._cursor_index
        if isinstance(item, Job):
            origin = "earlier settings" if item.id.startswith(JOB_ID_PREFIX) else "another client"
            icon, status = self._format_status(item, palette)
            return LineModel(Path(item.input).name, item.method, origin, icon, status, False, has_cursor)
        icon, status = self._format_status(self._app_state.tracker.get_job(item), palette)
        if item.error:
            icon, status = ("!", palette.accent), [(item.error, palette.accent)]
        elif self._app_state.tracker.get_state(item) is None and (score := find_unused_score(item)):
            status = [("ready · ", palette.muted), (f"g uses {score.name}", palette.primary)]
        is_marked = item.key in self._app_state.marked_keys
        return LineModel(
            item.input.name, item.method, summarize_options(item), icon, status, is_marked, has_cursor
        )

    def _format_status(self, job: Job | None, palette: Palette) -> tuple[ColoredText, list[ColoredText]]:
        if job is None:
            return ("·", palette.muted), [("ready", palette.muted)]
        if job.state is State.RUNNING:
            bar_width, seconds = self.size.width // 8, self._app_state.tracker.estimate_remaining_seconds(job)
            filled_width = round(job.progress * bar_width)
            bar = [("━" * filled_width, palette.primary), ("━" * (bar_width - filled_width), palette.faint)]
            text = f" {job.progress:3.0%}" + ("" if seconds is None else f" {format_time(seconds)} left")
            return ("▶", palette.primary), [*bar, (text, palette.text)]
        done_text = f"done · {format_count(len(job.stems), 'stem')}"
        if job.state is State.DONE and job.warnings:
            text = " · ".join([done_text, format_count(len(job.warnings), "warning"), *job.warnings])
            return ("▲", palette.accent), [(text, palette.accent)]
        icon, text, color = {
            State.QUEUED: ("○", "queued", palette.text),
            State.DONE: ("✓", done_text, palette.success),
            State.FAILED: ("✗", job.reason.removeprefix(f"{job.input}: "), palette.error),
            State.CANCELLED: ("–", "cancelled", palette.muted),
        }[job.state]
        return (icon, color), [(text, color)]


def summarize_options(row: Row) -> str:
    """Return the options of `row` in a few words, without its output directory."""
    labels = []
    for key, value in row.options.items():
        if isinstance(value, list) and OPTIONS[key].choices:
            labels += value
        elif isinstance(value, list):
            labels.append(format_count(len(value), _ITEM_NOUNS.get(key, key)))
        elif key == "sources" and "source" not in row.options:
            labels.append(format_count(int(value), "source"))
        elif OPTIONS[key].kind in ("number", "integer") and key != "sources":
            labels.append(f"{key} {value:g}")
        elif key not in ("output", "sources"):
            labels.append(key if value is True else Path(str(value)).name)
    return ", ".join(labels)
