"""The lead model's per-frame conditioning and predictions."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.guides.phoneme_inventory import UNKNOWN

NOTE_UNKNOWN, NOTE_REST = -1.0, 0.0

MIN_PITCH, STEPS_PER_SEMITONE, PITCH_STEPS = 36, 3, 160
PITCHES = MIN_PITCH + np.arange(PITCH_STEPS, dtype=np.float32) / STEPS_PER_SEMITONE
"""The MIDI pitches of the model's pitch grid: C2 to F6."""


@dataclass(frozen=True)
class FrameConditioning:
    """A guide as one value per frame. Frame t is centred on t / frame_rate seconds."""

    phonemes: NDArray[np.int64]
    """Indices into the inventory."""
    notes: NDArray[np.float32]
    """MIDI pitch, which may be fractional; or NOTE_REST; or NOTE_UNKNOWN."""

    @classmethod
    def make_unknown(cls, frame_count: int) -> FrameConditioning:
        """Return `frame_count` frames with unknown phonemes and notes."""
        return cls(np.full(frame_count, UNKNOWN, np.int64), np.full(frame_count, NOTE_UNKNOWN, np.float32))


@dataclass(frozen=True)
class Posteriors:
    """Probabilities predicted by the model, stored as float16 to limit memory for long recordings."""

    voices: NDArray[np.float16]
    """(frames, pitches): any voice sings this pitch. Independent of the conditioning."""
    lead: NDArray[np.float16]
    """(frames, pitches): the lead sings this pitch. 1 minus a row's sum is the probability of no pitch."""
    lead_phonemes: NDArray[np.float16]
    """(frames, inventory): the lead sings this phoneme, REST included. Rows sum to 1."""
    any_phonemes: NDArray[np.float16]
    """(frames, inventory): any voice sings this phoneme. Independent of the conditioning."""


class FrameAnalyzer(Protocol):
    """The lead model, bound to one recording."""

    frame_rate: float
    frame_count: int

    def predict_posteriors(self, guide: FrameConditioning) -> Posteriors:
        """Run the model over the recording, conditioned on `guide`."""
