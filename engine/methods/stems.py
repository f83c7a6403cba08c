"""The `stems` method: the stems of an imported model, and their remainder."""

from collections.abc import Iterator, Sequence
from functools import partial

from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.inference.bandsplit import BandSplitRunner, measure_silence_level
from unchoir.engine.inference.onnx_session import open_model
from unchoir.engine.inference.registry import find_model
from unchoir.engine.jobs.analysis import StemsAnalysis
from unchoir.engine.jobs.events import ProgressReporter
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.base import Separator


def create_separator(source: Source, request: Request, reporter: ProgressReporter) -> Separator:
    """Load the model of `request` for `source`, and name its device to `reporter`."""
    assert request.model is not None
    model = open_model(find_model(request.model), reporter.thread_count)
    span = request.get_frame_range(source.sample_rate, source.frame_count)
    raise_if_cancelled = partial(reporter.report_progress, 0.0)
    silence_level = measure_silence_level(source, span, raise_if_cancelled)
    runner = BandSplitRunner(model, raise_if_cancelled=raise_if_cancelled, silence_level=silence_level)
    reporter.report_notice(f"running {model.path.stem} on {model.device}")
    return StemsSeparator(runner, source.sample_rate, len(span), request.overlap)


class StemsSeparator(Separator):
    def __init__(self, runner: BandSplitRunner, sample_rate: int, frame_count: int, overlap: float) -> None:
        self._runner, self._overlap = runner, overlap
        self._sample_rate, self._frame_count = sample_rate, frame_count
        self.stem_names = runner.model.metadata.stems

    def separate_blocks(self, blocks: Iterator[Samples]) -> Iterator[Sequence[Samples]]:
        """Yield the model's stems of `blocks`."""
        return self._runner.separate_blocks(blocks, self._sample_rate, self._frame_count, self._overlap)

    def get_analysis(self) -> StemsAnalysis:
        """Return the model's name, device and stem names."""
        model = self._runner.model
        return StemsAnalysis(model.path.stem, model.device, model.metadata.stems)
