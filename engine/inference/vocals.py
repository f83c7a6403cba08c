"""Extracts the vocals of a song into a source that the lead model can read more than once."""

import tempfile
import weakref
from threading import Lock

import numpy as np

from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.errors import UnchoirError
from unchoir.engine.inference.bandsplit import BandSplitRunner, measure_silence_level
from unchoir.engine.inference.onnx_session import open_model
from unchoir.engine.inference.registry import find_model
from unchoir.engine.jobs.events import ProgressReporter

VOCAL_STEM_NAMES = ("vocals", "vocal", "voice", "voices", "vox")


def extract_vocals(
    song: Source, model_name: str, reporter: ProgressReporter, span: range | None = None
) -> Source:
    """Return the vocal stem that `model_name` makes of `song`. It is silent outside `span`, if given."""
    span = range(song.frame_count) if span is None else span
    completed_count = 0

    def report_extraction_progress() -> None:
        reporter.report_progress(completed_count / max(1, len(span)))

    model = open_model(find_model(model_name), reporter.thread_count)
    silence_level = measure_silence_level(song, span, report_extraction_progress)
    runner = BandSplitRunner(
        model, raise_if_cancelled=report_extraction_progress, silence_level=silence_level
    )
    names = model.metadata.stems
    index = next((index for index, name in enumerate(names) if name in VOCAL_STEM_NAMES), None)
    if index is None:
        raise UnchoirError(f"{model.path.stem} makes no vocals for --after, only {' and '.join(names)}")
    reporter.report_notice(f"extracting the vocals with {model.path.stem} on {model.device}")

    vocals = _TemporaryFileSource(song)
    for stems in runner.separate_blocks(song.read_blocks(span=span), song.sample_rate, len(span)):
        start, frame_count = span.start + completed_count, len(stems[0])
        samples = stems[index] if index < len(stems) else song.read(start, frame_count) - sum(stems)
        vocals.write_frames(start, samples)
        completed_count += frame_count
        report_extraction_progress()
    return vocals


class _TemporaryFileSource(Source):
    """Audio with the name and format of `template`, in a temporary file that is deleted with this object."""

    def __init__(self, template: Source) -> None:
        self.name, self.path, self.sample_rate = template.name, template.path, template.sample_rate
        self.frame_count, self.channel_count = template.frame_count, template.channel_count
        self._frame_bytes = self.channel_count * np.float32().itemsize
        self._file, self._lock = tempfile.TemporaryFile(), Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write_frames(self, start: int, samples: Samples) -> None:
        """Write `samples` at frame `start`."""
        self._file.seek(start * self._frame_bytes)
        self._file.write(samples.tobytes())

    def read(self, start: int, count: int) -> Samples:
        """Return up to `count` frames from frame `start`. Frames that were never written are silent."""
        samples = np.zeros((max(0, min(count, self.frame_count - start)), self.channel_count), np.float32)
        with self._lock:
            self._file.seek(start * self._frame_bytes)
            self._file.readinto(samples.data)
        return samples
