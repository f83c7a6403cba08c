"""The half of the Lead page that selects a phrase, and corrects which voice the lead follows in it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from textual.binding import BindingType

from unchoir.engine.errors import UnchoirError, UsageError
from unchoir.engine.guides.formats.melody import format_pitch
from unchoir.engine.jobs.analysis import LeadAnalysis, PitchLine, TimeSpan
from unchoir.engine.jobs.option_types import CORRECTION_TARGETS, Correction
from unchoir.engine.jobs.request import OPTIONS, Request
from unchoir.engine.jobs.status import Job
from unchoir.tui.bindings import bind_keys
from unchoir.tui.dialogs.form import Field, Form
from unchoir.tui.formatting import format_time, parse_time
from unchoir.tui.pages.preview_page import PreviewPage, View
from unchoir.tui.state import corrections
from unchoir.tui.state.app_state import AppState
from unchoir.tui.state.rows import Changes, Row

PRE_ROLL_SECONDS = 1.0


class PhrasePage(PreviewPage[LeadAnalysis]):
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_keys("n", "find_phrase(1)", "Go to the next uncertain phrase", "next"),
        bind_keys("up", "follow_voice('higher')", "Follow a higher or a lower voice there", "voice", "↑↓"),
        ("down", "follow_voice('lower')"),
        bind_keys("space", "toggle_playback", "Play the phrase or the preview, or stop", "play"),
        bind_keys("a", "toggle_comparison", "A/B: play the phrase before or after correcting", "A/B"),
        bind_keys("N", "find_phrase(-1)", "Go to the previous uncertain phrase"),
        bind_keys("v", "edit_phrase", "Type a phrase's times and its voice, or none"),
        bind_keys("backspace", "remove_corrections", "Remove the phrase's corrections"),
        bind_keys("escape", "clear_phrase", "Deselect the phrase"),
        bind_keys("s", "toggle_solo", "Solo the lead"),
    ]

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.phrase: TimeSpan | None = None
        self._recording_spans: tuple[TimeSpan, ...] | None = None
        """The low-confidence spans of the whole recording, once they are known."""
        self._input: Path | None = None
        self._plays_uncorrected = False

    @property
    def cursor_time(self) -> float:
        """Where a phrase is looked for if none is selected."""
        raise NotImplementedError

    @property
    def loop_span(self) -> TimeSpan | None:
        return self.phrase and TimeSpan(
            self.phrase.start - PRE_ROLL_SECONDS, self.phrase.end + PRE_ROLL_SECONDS
        )

    def reveal_phrase(self, phrase: TimeSpan) -> None:
        """Scroll to `phrase`, and include it in the preview."""
        raise NotImplementedError

    def request_stems(self, request: Request) -> None:
        if request.input != self._input:
            self._input, self.phrase, self._plays_uncorrected = request.input, None, False
        job = self.state.tracker.get_job(row) if (row := self.compatible_row) else None
        self._recording_spans = self.state.span_finder.set_request(request, job)
        if self.phrase and self._plays_uncorrected:
            request = replace(request, follow=corrections.remove_corrections(request.follow, self.phrase))
        super().request_stems(request)

    def describe_signal(self) -> str:
        if self.state.mixer.bypassed or not self._phrase_corrections:
            return super().describe_signal()
        return "before the correction" if self._plays_uncorrected else "after the correction"

    def describe_phrase(self, view: View[LeadAnalysis]) -> str:
        """Return the times and corrections of the selected phrase, or its rank among those of `view`."""
        if self.state.span_finder.is_busy:
            return f"finding uncertain phrases… {self.state.span_finder.progress:.0%}"
        if (phrase := self.phrase) is None:
            return ""
        targets = [item.target for item in self._phrase_corrections]
        labels = [target if isinstance(target, str) else format_pitch(target) for target in targets]
        if not labels and phrase in (phrases := self.list_uncertain_phrases(view)):
            labels = [f"uncertain {phrases.index(phrase) + 1} of {len(phrases)}"]
        return f"{format_time(phrase.start, 1)}–{format_time(phrase.end, 1)} {', '.join(labels)}".strip()

    def list_uncertain_phrases(self, view: View[LeadAnalysis]) -> list[TimeSpan]:
        """Return the uncorrected phrases and words of `view` that have low confidence, as far as known."""
        spans = view.analysis.low_confidence_spans if self._recording_spans is None else self._recording_spans
        words = (word for word in view.analysis.words if word.is_low_confidence)
        return corrections.list_uncertain_phrases([*spans, *words], view.preview.request.follow)

    def select_voice(self, line: PitchLine, time: float) -> None:
        """Select the phrase at `time`, and follow `line` in it."""
        if not (self.phrase and self.phrase.start <= time < self.phrase.end):
            self._select_phrase_at(time, line)
        if not line.is_lead or self._plays_uncorrected:
            self._correct_phrase(corrections.get_pitch(line, time))
        self.update_widgets()

    def on_hide(self) -> None:
        self.state.span_finder.cancel_analysis()

    def action_find_phrase(self, step: int) -> None:
        async def find_phrase() -> None:
            self._recording_spans = await self.state.span_finder.find_spans()
            if self._recording_spans is None or not self.display or not (view := self.view):
                return
            if not (phrases := self.list_uncertain_phrases(view)[::step]):
                self.notify("No passage has low confidence.")
                return
            time = self.phrase.start if self.phrase else self.state.previewer.window[0] - 1e-3
            self._select_phrase(
                next((item for item in phrases if (item.start - time) * step > 0), phrases[0])
            )

        if self.view:
            self.state.ui.start_task(find_phrase)

    def action_follow_voice(self, target: str) -> None:
        if self.phrase is None:
            self._select_phrase_at(self.cursor_time)
        self._correct_phrase(target)

    def action_toggle_comparison(self) -> None:
        if not self._phrase_corrections:
            raise UnchoirError(
                "there is no correction to compare: n selects a phrase, and ↑ or ↓ corrects it"
            )
        self._plays_uncorrected = not self._plays_uncorrected
        self.state.mixer = replace(self.state.mixer, bypassed=False)
        self.update_widgets()

    def action_edit_phrase(self) -> None:
        if not (self.view and (envelope := self.state.previewer.envelope)):
            return
        phrase = self.phrase or TimeSpan(*self.state.previewer.window)
        voice_help = f"{', '.join(CORRECTION_TARGETS)} or a pitch such as E4; empty only selects the phrase"
        fields = [
            Field("voice", "", voice_help, suggestions=CORRECTION_TARGETS),
            Field("start", format_time(phrase.start, 2), "seconds, or minutes:seconds"),
            Field("end", format_time(phrase.end, 2), "seconds, or minutes:seconds"),
        ]

        def apply_changes(changes: dict[str, str]) -> None:
            voice, start_text, end_text = (changes.get(field.key, field.value) for field in fields)
            start, end = parse_time(start_text), parse_time(end_text)
            (correction,) = OPTIONS["follow"].parse(f"{start},{end},{voice or 'none'}")
            if not 0 <= start < envelope.duration_seconds:
                raise UsageError(f"start must be from 0 to {format_time(envelope.duration_seconds, 1)}")
            self._select_phrase(corrections.make_phrase(start, end))
            if voice:
                self._correct_phrase(correction.target)

        self.app.push_screen(Form("Correct a phrase", fields, apply_changes))

    def action_remove_corrections(self) -> None:
        if self.phrase and self._phrase_corrections and (view := self.view):
            self._store_corrections(corrections.remove_corrections(view.request.follow, self.phrase))

    def action_clear_phrase(self) -> None:
        self.state.span_finder.cancel_analysis()
        self.phrase, self._plays_uncorrected = None, False
        self.update_widgets()

    def action_reload_input(self) -> None:
        self.state.span_finder.discard_spans()
        super().action_reload_input()

    @property
    def _phrase_corrections(self) -> tuple[Correction, ...]:
        view = self.view
        return (
            corrections.list_phrase_corrections(view.request.follow, self.phrase)
            if view and self.phrase
            else ()
        )

    def _select_phrase_at(self, time: float, line: PitchLine | None = None) -> None:
        if view := self.view:
            window = TimeSpan(view.preview.excerpt.start, view.preview.excerpt.end)
            if (phrase := corrections.find_phrase(time, view.analysis, line, window)) is None:
                raise UnchoirError("no voice was found in this preview")
            self._select_phrase(phrase)

    def _select_phrase(self, phrase: TimeSpan) -> None:
        self.phrase, self._plays_uncorrected = phrase, False
        # The stems add up to the input, so only a solo makes a correction audible.
        self.state.mixer = replace(self.state.mixer, soloed=frozenset({0}), bypassed=False)
        self.reveal_phrase(phrase)
        self.state.ui.request_refresh()

    def _correct_phrase(self, target: str | float) -> None:
        if self.phrase and (view := self.view):
            before = view.request.follow
            after = corrections.add_correction(before, self.phrase, target)
            self._store_corrections(after)
            is_added = after and after.count(after[-1]) > before.count(after[-1])
            if is_added and (row := self.compatible_row) and row.request:
                self.request_stems(row.request)
                wait_for_job = self.state.previewer.make_job_waiter()
                self.state.ui.start_task(self._verify_correction, row, before, after, wait_for_job)

    def _store_corrections(self, follow: tuple[Correction, ...]) -> None:
        self._plays_uncorrected = False
        if (view := self.view) and follow != view.request.follow:
            self.edit_row({"follow": follow or None})

    async def _verify_correction(
        self,
        row: Row,
        before: Sequence[Correction],
        after: Sequence[Correction],
        wait_for_job: Callable[[], Awaitable[Job | None]],
    ) -> None:
        """Revert the edit of `row` from the corrections `before` to `after`, if the engine refuses it."""

        def get_changes(version: Row) -> Changes:
            follow = version.request.follow if version.request else ()
            reverted = corrections.revert_correction(follow, before, after)
            return {} if reverted == follow else {"follow": reverted or None}

        editor = self.state.editor
        async with self.state.verification_lock:
            if (job := await wait_for_job()) and (error := corrections.get_refusal(job, after[-1])):
                editor.discard_edit(row, get_changes)
                self.state.ui.show_warning(error)
