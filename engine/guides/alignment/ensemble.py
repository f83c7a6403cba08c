"""One alignment for all parts of a score, from the chords that they form."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from unchoir.engine.guides.alignment.melody import MelodyAlignment, align_melody
from unchoir.engine.guides.alignment.pitch_emissions import PitchEmissions, compute_pitch_emissions
from unchoir.engine.guides.alignment.time_map import map_notes
from unchoir.engine.guides.conditioning import Posteriors
from unchoir.engine.guides.formats.melody import extract_top_line
from unchoir.engine.guides.guide import Guide, Note
from unchoir.engine.guides.spans import span_to_slice

_OCTAVE_SHIFTS = np.array([0, -12, 12])
_OCTAVE_MARGIN, _MIN_RELATIVE_SCORE = 0.4, 0.7
"""A part moves by an octave if its mean log ratio gains the margin, and reaches this fraction of the best
part's. An absent part, which others double only at times, does not move."""


def align_parts(
    parts: Sequence[Guide], posteriors: Posteriors, frame_rate: float, raise_if_cancelled: Callable[[], None]
) -> list[MelodyAlignment] | None:
    """Return the same alignment for each of `parts`, but for its octave. None if their chords are not found.

    The other arguments are those of `align_melody`.
    """
    top_line = extract_top_line(note for part in parts for note in part.notes)
    ensemble = replace(parts[0], notes=top_line, other_parts=tuple(part.notes for part in parts))
    alignment = align_melody(ensemble, posteriors, frame_rate, raise_if_cancelled)
    if alignment is None:
        return None
    emissions = compute_pitch_emissions(posteriors, alignment.tuning + alignment.shift, lead_weight=0)
    scores = np.array(
        [_score_octaves(map_notes(alignment.segments, part.notes), emissions, frame_rate) for part in parts]
    )
    is_plausible = scores > np.maximum(scores[:, :1] + _OCTAVE_MARGIN, _MIN_RELATIVE_SCORE * scores.max())
    octave_shifts = _OCTAVE_SHIFTS[np.where(is_plausible, scores, -np.inf).argmax(1)]
    return [replace(alignment, shift=alignment.shift + shift) for shift in octave_shifts.tolist()]


def _score_octaves(notes: Sequence[Note], emissions: PitchEmissions, frame_rate: float) -> list[float]:
    """Return the mean log ratio of `notes` in `emissions`, at each of `_OCTAVE_SHIFTS`."""
    log_ratios = [
        emissions.get_log_ratios(
            round(note.pitch) + _OCTAVE_SHIFTS, span_to_slice((note.start, note.end), frame_rate)
        )
        for note in notes
    ]
    # The row of zeros defines the mean of a part that has no notes in the recording.
    means: list[float] = np.vstack([np.zeros(len(_OCTAVE_SHIFTS)), *log_ratios]).mean(0).tolist()
    return means
