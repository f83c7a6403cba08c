"""The result of alignment. It is apart from the aligner, which takes long to import."""

from dataclasses import dataclass

from unchoir.engine.guides.conditioning import FrameConditioning
from unchoir.engine.guides.display.lines import DisplayLine
from unchoir.engine.guides.guide import Lyric, Note


@dataclass(frozen=True)
class Alignment:
    """Times and pitches are the recording's. Ignored lyrics or notes are empty, and unknown in `frames`."""

    frames: FrameConditioning
    notes: tuple[Note, ...] = ()
    phonemes: tuple[Lyric, ...] = ()
    words: tuple[Lyric, ...] = ()
    low_confidence_indices: frozenset[int] = frozenset()
    """Indices of the words whose phonemes are mostly below the confidence threshold."""
    language: str = ""
    is_rejected: bool = False
    """The lyrics or the melody did not match the recording, and were ignored."""
    lines: tuple[DisplayLine, ...] = ()
    """The lyrics as the user wrote them, timed for display."""
