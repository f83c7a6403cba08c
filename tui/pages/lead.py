"""The Lead page: the timeline of the voices and the aligned guide, and edits of the guide."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.geometry import clamp

from unchoir.engine.errors import UsageError
from unchoir.engine.guides.g2p.languages import LANGUAGES
from unchoir.engine.guides.parts import ALL, SCORELESS_PARTS
from unchoir.engine.guides.sidecars import SUFFIXES
from unchoir.engine.guides.targets import TOP_VOICE
from unchoir.engine.jobs.analysis import LeadAnalysis, TimedText, TimeSpan
from unchoir.tui.bindings import bind_keys
from unchoir.tui.dialogs.browser import FileBrowser
from unchoir.tui.dialogs.dialog import ChoiceDialog
from unchoir.tui.dialogs.form import Field, Form
from unchoir.tui.formatting import format_time, parse_time
from unchoir.tui.pages.page import set_captions
from unchoir.tui.pages.phrase_page import PRE_ROLL_SECONDS, PhrasePage
from unchoir.tui.pages.preview_page import View
from unchoir.tui.state import lead_edits
from unchoir.tui.state.background import run_in_thread
from unchoir.tui.state.preview import PREVIEW_SECONDS, Preview
from unchoir.tui.widgets.timeline import Timeline, TimelineModel

_MIN_CELLS_PER_SECOND, _MAX_CELLS_PER_SECOND = 1.5, 96
_NUDGE_SECONDS = 0.02
_SCROLL_CELL_COUNT = 8


class LeadPage(PhrasePage):
    TITLE, METHOD = "Lead", "lead"
    HELP = (
        "The voices in the preview, and the guide aligned to the recording. The lead is green, amber where "
        "confidence is low, and violet where you corrected it. Click another voice to follow it. Fixing a "
        "word stores all the words in the session as markers, and does not change your lyrics file. Click a "
        "word to select it, double-click to fix it, and scroll to move in time."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        *PhrasePage.BINDINGS,  # first in the footer
        bind_keys("left,shift+tab", "move_selection(-1)", "Previous or next word", "word", "←→"),
        ("right,tab", "move_selection(1)"),
        bind_keys("enter", "edit_word", "Fix the word or its time", "fix"),
        bind_keys("g", "select_guide", "Pick a lyrics or melody file", "guide"),
        bind_keys("l", "select_language", "Pick the language", "language"),
        bind_keys("p", "select_part", "Pick the part", "part"),
        bind_keys("comma", "shift_guide(-0.1)", "Shift the guide by 0.1 s; by 1 s with < >", "shift", ", ."),
        ("full_stop", "shift_guide(0.1)"),
        ("less_than_sign", "shift_guide(-1)"),
        ("greater_than_sign", "shift_guide(1)"),
        bind_keys("shift+left", "nudge_word(-1, 0)", "Move the word's start", key_display="shift+←→"),
        ("shift+right", "nudge_word(1, 0)"),
        bind_keys("shift+down", "nudge_word(0, -1)", "Move the word's end", key_display="shift+↓↑"),
        ("shift+up", "nudge_word(0, 1)"),
        bind_keys("x,delete", "remove_word", "Remove the word"),
        bind_keys("0", "reset_edits", "Discard the fixed words and the shift"),
        bind_keys("plus,equals_sign", "scale_timeline(2)", "Zoom in or out", "zoom", "+ -"),
        ("minus", "scale_timeline(0.5)"),
    ]

    _selected_index = 0
    _centre_time, _cells_per_second = 0.0, 24.0
    _window_key: tuple[Path, float] | None = None
    """The input and the preview start that the selection belongs to."""

    @property
    def cursor_time(self) -> float:
        word, (start, end) = self._selected_word, self.state.previewer.window
        return (
            (word.start + word.end) / 2
            if word and start <= word.start < end
            else clamp(self._centre_time, start, end)
        )

    def reveal_phrase(self, phrase: TimeSpan) -> None:
        timeline, previewer = self.query_one(Timeline), self.state.previewer
        if not previewer.window[0] <= phrase.start <= phrase.end <= previewer.window[1]:
            self._move_preview(phrase.start)
        start, end = timeline.get_visible_range(timeline.model) if timeline.model else (0, 0)
        if not start <= phrase.start <= phrase.end <= end:
            duration = min(phrase.end - phrase.start, PREVIEW_SECONDS)
            self._centre_time = phrase.start + duration / 2
            self._cells_per_second *= clamp((end - start) / (duration + PRE_ROLL_SECONDS), 0.1, 1)
        self._select_nearest_word(phrase.start + _NUDGE_SECONDS)

    def compose_body(self) -> ComposeResult:
        yield Timeline(classes="main panel")

    def update_body(self, view: View[LeadAnalysis]) -> None:
        (request, _, analysis), words = view, self._words
        start, timeline = self.state.previewer.window[0], self.query_one(Timeline)
        if self._window_key != (request.input, start):  # the preview moved, other than by the selection
            self._window_key, self.phrase = (request.input, start), None
            self._selected_index = next((i for i, word in enumerate(words) if word.end > start), len(words))
            self._centre_time = start + self.size.width / 2.5 / self._cells_per_second
        self._selected_index = index = clamp(self._selected_index, 0, max(0, len(words) - 1))
        if envelope := self.state.previewer.envelope:
            corrected_spans = [TimeSpan(item.start, item.end) for item in view.preview.request.follow]
            position = index, self._centre_time, self._cells_per_second
            spans = self.list_uncertain_phrases(view), corrected_spans, self.phrase
            timeline.set_model(TimelineModel(envelope, analysis, words, *position, *spans))
        target = "top voice" if analysis.target == TOP_VOICE else analysis.target
        labels = [self.heading, analysis.guide_name or "no guide", analysis.language, analysis.part]
        labels += [target and f"target: {target}", f"shifted {request.offset:+g} s" if request.offset else ""]
        word = self._selected_word
        subtitle = f"{word.text}  {format_time(word.start, 2)}–{format_time(word.end, 2)}" if word else ""
        set_captions(timeline, " · ".join(filter(None, labels)), self.describe_phrase(view) or subtitle)

    def update_playhead(self, preview: Preview, time: float | None) -> None:
        super().update_playhead(preview, time)
        timeline = self.query_one(Timeline)
        timeline.set_model(timeline.model and timeline.model._replace(playhead_time=time))

    def action_move_selection(self, step: int) -> None:
        if not (words := self._words):
            self._scroll_timeline(step)
            return
        self.phrase = None
        self._selected_index = clamp(self._selected_index + step, 0, len(words) - 1)
        word, timeline = words[self._selected_index], self.query_one(Timeline)
        start, end = timeline.get_visible_range(timeline.model) if timeline.model else (0, 0)
        margin = (end - start) / 8
        if word.start < start + margin or word.end > end - margin:
            self._centre_time = word.start
        self._include_in_preview(word.start)

    def action_scale_timeline(self, factor: float) -> None:
        scale = self._cells_per_second * factor
        self._cells_per_second = clamp(scale, _MIN_CELLS_PER_SECOND, _MAX_CELLS_PER_SECOND)
        self._centre_time = word.start if (word := self._selected_word) else self._centre_time
        self.update_widgets()

    def action_edit_word(self) -> None:
        if (word := self._selected_word) is None:
            return
        fields = [
            Field("text", word.text, "one word or several; empty removes it"),
            Field("start", format_time(word.start, 3), "seconds, or minutes:seconds"),
            Field("end", format_time(word.end, 3), "seconds, or minutes:seconds"),
        ]

        def apply_changes(changes: dict[str, str]) -> None:
            text, start, end = (changes.get(field.key, field.value) for field in fields)
            edited = TimedText(parse_time(start), parse_time(end), text)
            if edited.end <= edited.start:
                raise UsageError(f"end ({end}) must be after start ({start})")
            if changes:
                self._replace_word(edited if text else None)

        self.app.push_screen(Form("Fix a word", fields, apply_changes))

    def action_nudge_word(self, start_step: int, end_step: int) -> None:
        if word := self._selected_word:
            start, end = word.start + start_step * _NUDGE_SECONDS, word.end + end_step * _NUDGE_SECONDS
            self._replace_word(TimedText(start, end, word.text), f"word {self._selected_index}")

    def action_remove_word(self) -> None:
        self._replace_word(None)

    def action_reset_edits(self) -> None:
        if (row := self.state.current_row) and row.options.keys() & {"marker", "offset"}:
            self.edit_row({"marker": None, "offset": None})

    def action_shift_guide(self, seconds: float) -> None:
        if view := self.view:
            self.edit_row({"offset": round(view.request.offset + seconds, 3) or None}, "shift")

    def action_select_guide(self) -> None:
        async def select_guide() -> None:
            if (row := self.compatible_row) and row.request:
                browser = FileBrowser("Lyrics or melody", row.input.parent, SUFFIXES)
                if paths := await self.app.push_screen_wait(browser):
                    changes = await run_in_thread(lead_edits.change_guide, row.request, paths[0])
                    self.state.editor.edit_rows([row.key], changes)

        self.state.ui.start_task(select_guide)

    def action_select_language(self) -> None:
        names = {language.codes.split()[0]: language.name for language in LANGUAGES}
        self._choose_option(
            "language", {code: (name, code) for code, name in names.items()}, "from the lyrics"
        )

    def action_select_part(self) -> None:
        async def select_part() -> None:
            if (row := self.compatible_row) and row.request:
                names = await run_in_thread(lead_edits.list_score_parts, row.request)
                choices = {name: (name, "") for name in names} or {
                    name: (name.title(), "") for name in SCORELESS_PARTS
                }
                automatic = "the top one that has lyrics" if names else "the soloist, or else the top voice"
                self._choose_option("part", choices | {ALL: ("All parts", "a stem for each")}, automatic)

        self.state.ui.start_task(select_part)

    def on_timeline_clicked(self, event: Timeline.Clicked) -> None:
        if event.line:
            with self.warn_of_errors():
                self.select_voice(event.line, event.position_seconds)
        elif event.is_double_click:
            self.action_edit_word()
        else:
            if self.phrase and not self.phrase.start <= event.position_seconds < self.phrase.end:
                self.phrase = None
            self._select_nearest_word(event.position_seconds)
            self._include_in_preview(event.position_seconds)

    def on_timeline_scrolled(self, event: Timeline.Scrolled) -> None:
        self._scroll_timeline(event.step_count)

    @property
    def _words(self) -> Sequence[TimedText]:
        return lead_edits.list_words(view.request, view.analysis) if (view := self.view) else ()

    @property
    def _selected_word(self) -> TimedText | None:
        return next(iter(self._words[self._selected_index :]), None)

    def _choose_option(self, key: str, choices: dict[str, tuple[str, str]], automatic_help: str) -> None:
        def apply_choice(value: str | None) -> None:
            if value is not None:
                with self.warn_of_errors():
                    self.edit_row({key: value or None})

        if row := self.compatible_row:
            choices = {"": ("Automatic", automatic_help)} | choices
            self.app.push_screen(
                ChoiceDialog(key.title(), choices, str(row.options.get(key, ""))), apply_choice
            )

    def _replace_word(self, word: TimedText | None, undo_group: str = "") -> None:
        if (view := self.view) and self._selected_word:
            markers = lead_edits.replace_word(self._words, self._selected_index, word, view.request.offset)
            self.edit_row({"marker": markers or None}, undo_group)

    def _select_nearest_word(self, time: float) -> None:
        if distances := [max(word.start - time, time - word.end) for word in self._words]:
            self._selected_index = distances.index(min(distances))

    def _scroll_timeline(self, step_count: int) -> None:
        timeline = self.query_one(Timeline)
        if timeline.model:
            offset_seconds = step_count * _SCROLL_CELL_COUNT / self._cells_per_second
            self._centre_time = sum(timeline.get_visible_range(timeline.model)) / 2 + offset_seconds
            self.update_widgets()

    def _include_in_preview(self, time: float) -> None:
        start, end = self.state.previewer.window
        if not start <= time < end - PRE_ROLL_SECONDS:
            self._move_preview(time)
        self.update_widgets()

    def _move_preview(self, time: float) -> None:
        if self._window_key:
            self.state.previewer.move_window(time - PRE_ROLL_SECONDS)
            self._window_key = self._window_key[0], self.state.previewer.window[0]
