"""The interface between a method and the runner.

A method's `create_separator(source, request, reporter)` runs its first pass over the audio and returns a
`Separator`. The runner streams the input through that and writes the stems.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from unchoir.engine.audio.source import Samples
from unchoir.engine.jobs.analysis import Analysis


@dataclass(frozen=True)
class Mix:
    """An additional audio output, computed from the stems."""

    name: str
    """Its key in an in-memory result."""
    file_name: str
    """Valid on every system, and without an extension."""
    title: str
    part: str
    """Whom it is for. The file's tags show `title` and `part`."""
    gains: Sequence[float]
    """One gain per stem."""
    right_gains: Sequence[float] | None = None
    """If set, the mix is stereo: `gains` gives the left channel and this the right, each reduced to mono."""
    speed: float = 1.0
    """The tempo relative to the input's. The pitch is unchanged."""


class Separator(ABC):
    stem_names: Sequence[str]

    sums_to_input: bool = True
    """If true, `separate_blocks` omits the last stem, and the runner computes it as the exact remainder."""

    channel_count: int | None = None
    """Channels per stem, if that differs from the input. Only for stems that do not sum to the input."""

    mixes: Sequence[Mix] = ()

    @abstractmethod
    def separate_blocks(self, blocks: Iterator[Samples]) -> Iterator[Sequence[Samples]]:
        """Yield consecutive blocks of any size, one array per stem, with the total length of `blocks`.

        Another thread writes them later, so modify neither the input's arrays nor those already yielded.
        """

    @abstractmethod
    def get_analysis(self) -> Analysis:
        """Return the result of the first pass."""

    def build_extra_files(self) -> Mapping[str | Path, bytes]:
        """Return additional files, after the last block.

        A `str` key names a file in the stems' directory. Pass users' text in it through `sanitize_file_name`.
        """
        return {}
