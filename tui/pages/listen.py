"""The Listen page: the waveform and spectrogram of each stem, with a fader, solo and mute."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import Job, State
from unchoir.tui.bindings import bind_keys
from unchoir.tui.formatting import format_time
from unchoir.tui.pages.page import set_captions
from unchoir.tui.pages.preview_page import PreviewPage, View
from unchoir.tui.state.mixer import MixerState
from unchoir.tui.state.preview import PREVIEW_SECONDS, Preview, Previewer
from unchoir.tui.state.result_reader import FinishedResult, ResultReader
from unchoir.tui.widgets.stems import LaneMode, Overview, OverviewModel, StemLanes, StemLanesModel


class ListenPage(PreviewPage[object]):
    TITLE = "Listen"
    HELP = (
        "A row that is done plays its stems at full length. Any other row plays a preview of ten seconds, "
        "separated with its current options. Faders, solos and mutes change only what you hear. The "
        "waveform at the top is the whole file: click it to go there."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_keys("space", "toggle_playback", "Play, or stop", "play"),
        bind_keys("plus,equals_sign", "change_level(1)", "Raise or lower the fader by 1 dB", "fader", "+ -"),
        ("minus", "change_level(-1)"),
        bind_keys("s", "toggle_solo", "Solo the stem", "solo"),
        bind_keys("m", "toggle_mute", "Mute the stem", "mute"),
        bind_keys("b", "toggle_bypass", "A/B: play the mix or the stems", "A/B"),
        bind_keys("f", "toggle_full_length", "Switch between the finished stems and the preview", "full"),
        bind_keys("0", "reset_mixer", "Reset the faders, solos and mutes"),
        bind_keys("v", "cycle_lane_mode", "Show waveforms, spectrograms or both", "view"),
        bind_keys("left", "move_window(-0.5)", "Move by 5 s; by 1 s with shift", "move", "←→"),
        ("right", "move_window(0.5)"),
        ("shift+left", "move_window(-0.1)"),
        ("shift+right", "move_window(0.1)"),
        bind_keys("down,tab", "move_selection(1)", "Next or previous stem", "stem", "↑↓"),
        ("up,shift+tab", "move_selection(-1)"),
    ]

    selected_stem_index: int = 0
    _lane_mode = LaneMode.BOTH
    _prefers_preview = False

    @property
    def provider(self) -> Previewer | ResultReader:
        return (
            self.state.result_reader
            if self._finished_job and not self._prefers_preview
            else self.state.previewer
        )

    def compose_body(self) -> ComposeResult:
        yield Overview(classes="panel")

    def request_stems(self, request: Request) -> None:
        if isinstance(provider := self.provider, Previewer):
            provider.set_request(request)
        elif job := self._finished_job:
            provider.set_job(request, job)

    def update_body(self, view: View[object]) -> None:
        self._update_overview()

    def update_stems(self, preview: Preview) -> None:
        self.selected_stem_index %= len(preview.stems)
        model = StemLanesModel(preview, self.state.mixer, self.selected_stem_index, True, self._lane_mode)
        self.query_one(StemLanes).set_model(model)

    def update_playhead(self, preview: Preview, time: float | None) -> None:
        super().update_playhead(preview, time)
        if isinstance(preview, FinishedResult):
            self.state.sync_playback(preview)  # stops at the end
            self._update_overview()

    def on_hide(self) -> None:
        self.state.result_reader.reload_input()  # Windows cannot rename or delete an open file
        self.state.ui.request_refresh()

    def action_toggle_full_length(self) -> None:
        if not self._finished_job:
            raise UnchoirError("this row has no finished stems: press 1, then r to run it")
        self._prefers_preview = not self._prefers_preview
        self.update_widgets()

    def action_change_level(self, step_db: int) -> None:
        self._set_level(
            self.selected_stem_index, self.state.mixer.get_level(self.selected_stem_index) + step_db
        )

    def action_reset_mixer(self) -> None:
        self.state.mixer = MixerState()
        self.update_widgets()

    def action_move_selection(self, step: int) -> None:
        self.selected_stem_index += step
        self.update_widgets()

    def action_toggle_mute(self) -> None:
        self.state.mixer = self.state.mixer.toggle_mute(self.selected_stem_index)
        self.update_widgets()

    def action_cycle_lane_mode(self) -> None:
        self._lane_mode = LaneMode(self._lane_mode.value % len(LaneMode) + 1)
        self.update_widgets()

    def on_stem_lanes_selected(self, event: StemLanes.Selected) -> None:
        self.action_move_selection(event.stem_index - self.selected_stem_index)

    def on_stem_lanes_fader_moved(self, event: StemLanes.FaderMoved) -> None:
        self._set_level(event.stem_index, event.level_db)

    def on_overview_clicked(self, event: Overview.Clicked) -> None:
        result = self.provider.current
        offset = result.excerpt.start if isinstance(result, FinishedResult) else -PREVIEW_SECONDS / 2
        self.provider.move_window(event.position_seconds + offset)

    @property
    def _finished_job(self) -> Job | None:
        job = self.state.tracker.get_job(row) if (row := self.compatible_row) else None
        return job if job and job.state is State.DONE and job.stems else None

    def _set_level(self, stem_index: int, level_db: int) -> None:
        self.selected_stem_index, self.state.mixer = (
            stem_index,
            self.state.mixer.set_level(stem_index, level_db),
        )
        self.update_widgets()

    def _update_overview(self) -> None:
        """Highlight the preview's window, or the part of a finished result that has played."""
        provider, overview = self.provider, self.query_one(Overview)
        if envelope := provider.envelope:
            span, subtitle = provider.window, format_time(envelope.duration_seconds)
            if isinstance(provider, ResultReader):
                span = 0, int(provider.position_seconds)
                subtitle = f"{format_time(span[1])} of {subtitle}"
            overview.set_model(OverviewModel(envelope, *span))
            set_captions(overview, self.heading, subtitle)
