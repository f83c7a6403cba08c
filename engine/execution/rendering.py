"""Opens a file or an array for each stem and mix of a separator, and streams the separation into them."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from unchoir.engine.audio.source import Samples, Source
from unchoir.engine.audio.writer import FORMATS, ArrayWriter, AudioLayout, Writer, open_writer
from unchoir.engine.execution.mixing import open_mix_writer
from unchoir.engine.execution.pipeline import stream_separation
from unchoir.engine.filesystem import make_names_unique, sanitize_file_name
from unchoir.engine.jobs.events import ProgressReporter, Result
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.base import Separator


class SeparationReporter(ProgressReporter, Protocol):
    def report_separation_progress(self, fraction: float) -> None:
        """Report the completed `fraction` of the second pass."""


def separate_to_files(
    source: Source, request: Request, separator: Separator, reporter: SeparationReporter, directory: Path
) -> Result:
    """Write the stems and mixes that `separator` makes of `source` to `directory`, as `request` specifies.

    `reporter` receives the progress, and warnings of what the format loses.
    """
    stem_names, piece = make_names_unique(separator.stem_names), request.input.stem
    file_names = [*map(sanitize_file_name, stem_names), *(mix.file_name for mix in separator.mixes)]
    extension, _ = FORMATS[request.format]
    paths = [directory / f"{name}{extension}" for name in make_names_unique(file_names)]
    # An incomplete file has no audio extension, so that no program treats it as audio.
    partial_paths = [path.with_suffix(".part") for path in paths]
    parts = [*stem_names, *(mix.part for mix in separator.mixes)]
    titles = [*(f"{piece} - {name}" for name in stem_names), *(mix.title for mix in separator.mixes)]

    def open_file(index: int, layout: AudioLayout) -> Writer:
        text_tags = {"title": titles[index], "album": piece, "artist": parts[index]}
        return open_writer(partial_paths[index], request.format, layout, text_tags)

    writers = _stream_to_writers(source, request, separator, reporter, open_file)
    for partial_path, path in zip(partial_paths, paths, strict=True):
        partial_path.rename(path)
    for path, writer in zip(paths, writers[: len(stem_names)], strict=False):
        if writer.clipped_count:
            reporter.report_notice(
                f"{path.name} goes past full scale, and {writer.describe_clipping()}; "
                "the default float WAV keeps them",
                warning=True,
            )
    for warning in writers[0].warnings:
        reporter.report_notice(warning, warning=True)
    return Result(
        dict(zip(stem_names, paths, strict=False)),
        paths[len(stem_names) :],
        seconds=writers[0].frame_count / source.sample_rate,
    )


def separate_to_arrays(
    source: Source, request: Request, separator: Separator, reporter: SeparationReporter
) -> tuple[dict[str, Samples], dict[str, Samples]]:
    """Return the stems and the mixes by name. The parameters are as for `separate_to_files`."""
    names = make_names_unique([*separator.stem_names, *(mix.name for mix in separator.mixes)])
    audio: list[tuple[str, Samples]] = []

    def open_array(index: int, layout: AudioLayout) -> Writer:
        writer = ArrayWriter(layout)
        audio.append((names[index], writer.samples))
        return writer

    _stream_to_writers(source, request, separator, reporter, open_array)
    stem_count = len(separator.stem_names)
    return dict(audio[:stem_count]), dict(audio[stem_count:])


def _stream_to_writers(
    source: Source,
    request: Request,
    separator: Separator,
    reporter: SeparationReporter,
    open_output: Callable[[int, AudioLayout], Writer],
) -> list[Writer]:
    """Return the closed writers of the stems, then the mixes. `open_output` takes an index in that order."""
    excerpt, tags = request.get_frame_range(source.sample_rate, source.frame_count), source.tags
    if tags.time_reference is not None:
        tags = replace(tags, time_reference=tags.time_reference + excerpt.start)
    layout = AudioLayout(
        source.sample_rate, separator.channel_count or source.channel_count, len(excerpt), tags
    )
    with ExitStack() as stack:
        writers = [
            stack.enter_context(closing(open_output(index, layout)))
            for index in range(len(separator.stem_names))
        ]
        for index, mix in enumerate(separator.mixes, len(writers)):
            writers.append(
                stack.enter_context(closing(open_mix_writer(mix, layout, partial(open_output, index))))
            )
        stream_separation(
            source, excerpt, separator, writers, reporter.report_separation_progress, reporter.thread_count
        )
    return writers
