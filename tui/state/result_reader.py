"""The stems of a finished job, opened for display and for playback at full length."""

import weakref
from contextlib import ExitStack
from dataclasses import dataclass

from unchoir.engine.audio.reader import open_audio, open_stem
from unchoir.engine.audio.resample import resample
from unchoir.engine.audio.source import Source
from unchoir.engine.audio.waveform import Excerpt, PeakEnvelope, read_snippets
from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import Job
from unchoir.tui.state.background import run_in_thread
from unchoir.tui.state.mixer import MixerState
from unchoir.tui.state.player import Player
from unchoir.tui.state.preview import Preview
from unchoir.tui.state.stem_stream import StemStream
from unchoir.tui.state.ui_protocol import UserInterface


@dataclass(frozen=True, eq=False)
class FinishedResult(Preview):
    """Its `excerpt` and `stems` hold snippets of the whole result, for display only."""

    tracks: list[tuple[Source, range]]
    """The input and then each stem, with the frames that the job covers."""


class ResultReader:
    """Has the attributes of `Previewer` that pages use. Its `window` is what remains to be played."""

    is_busy = False

    def __init__(self, player: Player, ui: UserInterface) -> None:
        self.current: FinishedResult | None = None
        self.envelope: PeakEnvelope | None = None
        self.error = ""
        self._player, self._ui = player, ui
        self._job: Job | None = None
        self._stream: StemStream | None = None
        self._start_seconds = 0.0
        """From the start of the result. It is the position while there is no `_stream`."""

    @property
    def position_seconds(self) -> float:
        """From the start of the result."""
        return self._stream.position_seconds if self._stream else self._start_seconds

    @property
    def window(self) -> tuple[float, float]:
        """The playback position and the end of the result, in seconds of the input."""
        start, end = (self.current.excerpt.start, self.current.excerpt.end) if self.current else (0, 0)
        return start + self.position_seconds, end

    def set_job(self, request: Request, job: Job) -> None:
        """Open the stems of `job`, which is the finished job of `request`, unless they are open."""
        if self._job is None or self._job.stems != job.stems:
            self.reload_input()
            self._job = job
            self._ui.start_task(self._load_result, request, job, group="result")

    def move_window(self, start: float) -> None:
        """Move the playback position to `start` seconds of the input, clamped to the result."""
        if self.current:
            excerpt = self.current.excerpt
            self._start_seconds, self._stream = max(0, min(start, excerpt.end - 1) - excerpt.start), None
            self._ui.request_refresh()

    def reload_input(self) -> None:
        """Close the files. The next `set_job` opens them again."""
        self.current, self.envelope, self.error = None, None, ""
        self._job, self._stream, self._start_seconds = None, None, 0.0

    def sync_player(self, mixer: MixerState) -> None:
        """Stream the result through `mixer` if the player is open, and stop and rewind at its end."""
        if self._stream and self._stream.is_finished:
            if self._stream.error:
                self._ui.show_warning(self._stream.error)
            self._player.close()
            self.move_window(0)
        elif self.current and self._player.is_playing:
            if self._stream is None or self._player.stem_stream is not self._stream:
                self._stream = StemStream(
                    self.current.tracks, self.position_seconds, self._player.sample_rate
                )
            self._stream.gains = mixer.compute_gains(len(self.current.stems))
            self._player.load_stream(self._stream)

    async def _load_result(self, request: Request, job: Job) -> None:
        try:
            result = await run_in_thread(open_result, request, job)
        except UnchoirError as error:
            self.error = str(error) if job is self._job else self.error
        else:
            if job is self._job:
                excerpt = result.excerpt
                self.current, self.envelope = (
                    result,
                    PeakEnvelope(excerpt.mix.peaks, excerpt.end - excerpt.start),
                )
        self._ui.request_refresh()


class _Tracks(list[tuple[Source, range]]):
    """A list that supports weak references."""


def open_result(request: Request, job: Job) -> FinishedResult:
    """Open the input of `request` and the stems of `job`."""
    with ExitStack() as stack:
        source = stack.enter_context(open_audio(request.input, use_cache=True))
        sample_rate = source.sample_rate
        span = request.get_frame_range(sample_rate, source.frame_count)
        excerpt = Excerpt(
            read_snippets(source, span), sample_rate, span.start / sample_rate, span.stop / sample_rate
        )
        tracks, stems = _Tracks([(source, span)]), []
        for name, path in job.stems.items():
            stem = stack.enter_context(open_stem(path))
            tracks.append((stem, range(stem.frame_count)))
            stems.append(
                excerpt.make_track(name, resample(read_snippets(*tracks[-1]), stem.sample_rate, sample_rate))
            )
        # The reader thread of a stream may outlive the result, so the files close with their last user.
        weakref.finalize(tracks, stack.pop_all().close)
    return FinishedResult(request, job, excerpt, stems, tracks)
