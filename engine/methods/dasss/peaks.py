"""Detects dry sources: picks the histogram's peaks greedily, suppressing each one's features in turn."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unchoir.engine.jobs.option_types import MAX_SOURCE_COUNT
from unchoir.engine.methods.dasss.direction import Direction
from unchoir.engine.methods.dasss.features import SpatialFeatures
from unchoir.engine.methods.dasss.histogram import compute_histogram
from unchoir.engine.methods.spatial.jit import EPSILON

MAX_SEARCH_DELAY_MS = 3.2
"""Sound travels a metre in 2.9 ms."""

_DRY_WIDTH = math.radians(2.2)
"""How far a source's features lie from its direction."""
_WIDTH_PER_MS = math.radians(1.4)
"""A delay widens a peak, since the two channels' windows then contain slightly different signals."""

_ANGLES = np.linspace(0, np.pi / 2, 91, dtype=np.float32)
_DELAYS = np.linspace(-MAX_SEARCH_DELAY_MS, MAX_SEARCH_DELAY_MS, 411, dtype=np.float32)
# Low notes and hard pans fit many delays and both polarities, so prefer normal polarity and a short delay.
_PRIOR = np.array([1, 0.9], np.float32)[:, None, None] * (1 - 0.03 * np.minimum(np.abs(_DELAYS), 1))

_MAX_CANDIDATES = MAX_SOURCE_COUNT + 3
_SUPPRESSION_WIDTHS = 2.6
"""A peak suppresses features up to this many widths away."""
_MIN_SINGLE_NOTE_MASS = 0.05
"""A single note counts as a source only from this mass up."""
_MAX_SIDELOBE_RATIO = 0.06
"""Relative to a close neighbour's mass."""
_UNIFORM_CONTRAST = 0.15
"""The contrast of uniformly distributed features. The flanks of a strong peak have about 0.2."""

# The maximum power of a codec artifact's peak, in dB of the total. A coded hi-hat is as blurred, but louder.
_MAX_CENTRED_DB, _MAX_HARD_PANNED_DB, _MAX_BLURRED_DB, _MAX_BLURRED_NEAR_SOURCE_DB = -20, -36, -29, -17
_BLURRED_CONTRAST, _NEAR_SOURCE_CONTRAST, _MAX_ACCURATELY_CODED_KHZ = 0.5, 0.1, 2.0

_MAX_DROPOUT_DB, _MAX_DROPOUT_MASS = -14, 0.03
_EXACT_WIDTH, _MIN_EXACT_FRACTION, _MIN_SOLO_FRACTION = _DRY_WIDTH / 20, 0.35, 0.9

# A source reaches one of these (mass, contrast) pairs.
_MIN_DRY_CONTRAST = 0.29
_DRY_THRESHOLDS = ((0.004, _MIN_DRY_CONTRAST), (0.04, 0.25))


@dataclass(frozen=True)
class Peak:
    direction: Direction
    mass: float
    """The weight of the features within one width."""
    contrast: float
    """`mass` divided by the weight within three widths."""


@dataclass(frozen=True)
class PeakSet:
    sources: tuple[Direction, ...]
    """The peaks that count as sources, the strongest first."""
    rejected: tuple[Direction, ...]
    """The other peaks, the best first, for a request with a higher source count."""
    width: float

    @property
    def merge_radius(self) -> float:
        """Directions closer than this are one source."""
        return _SUPPRESSION_WIDTHS * self.width


def find_dry_peaks(features: SpatialFeatures) -> PeakSet:
    """Return the narrow peaks of `features`. A dry source makes one, however quiet it is."""
    candidates = sorted(_iterate_candidates(features), key=lambda peak: -peak.mass * peak.contrast)
    distinct = [
        peak
        for peak in candidates
        if any(peak.mass >= mass and peak.contrast >= contrast for mass, contrast in _DRY_THRESHOLDS)
    ][:MAX_SOURCE_COUNT]
    refined = {
        peak: replace(peak, direction=_refine_direction(features, peak.direction)) for peak in distinct
    }
    artifacts = [peak for peak in distinct if _is_codec_artifact(features, refined[peak])]
    valid = [peak for peak in distinct if peak not in artifacts]
    sidelobes = [peak for peak in valid if any(_is_sidelobe(features, peak, other) for other in valid)]
    rejected = sidelobes + [peak for peak in candidates if peak not in distinct] + artifacts
    sources = tuple(refined[peak].direction for peak in valid if peak not in sidelobes)
    max_delay = max((abs(source.delay) for source in sources), default=0.0)
    return PeakSet(sources, tuple(_limit_delay(peak, max_delay) for peak in rejected), _DRY_WIDTH)


def _limit_delay(peak: Peak, max_delay: float) -> Direction:
    """Return the direction of `peak`, with a delay of at most `max_delay` unless the peak is narrow."""
    direction = peak.direction
    if peak.contrast >= _MIN_DRY_CONTRAST:
        return direction
    return replace(direction, delay=min(max(direction.delay, -max_delay), max_delay) + 0.0)


def _iterate_candidates(features: SpatialFeatures) -> Iterator[Peak]:
    for _ in range(_MAX_CANDIDATES):
        if features.weights.sum() < 1e-4:
            return
        votes = compute_histogram(features, _DRY_WIDTH, _ANGLES, _DELAYS) * _PRIOR
        polarity, row, column = np.unravel_index(votes.argmax(), votes.shape)
        direction = Direction(float(_ANGLES[row]), float(_DELAYS[column]), bool(polarity))
        width = math.hypot(_DRY_WIDTH, _WIDTH_PER_MS * direction.delay)
        for scale in (1.5, 1, 1):
            direction = _apply_mean_shift(features, direction, scale * width)
        mass, contrast = _measure_peak(features, direction, width)
        if mass < _MIN_SINGLE_NOTE_MASS and _is_single_note(features, direction, width):
            contrast = min(contrast, _UNIFORM_CONTRAST)
        yield Peak(_simplify_direction(features, direction, width), mass, contrast)
        proximity = features.compute_proximity(direction, _SUPPRESSION_WIDTHS * width)
        features = features.scale_weights((1 - proximity) ** 2)


def _measure_peak(features: SpatialFeatures, direction: Direction, width: float) -> tuple[float, float]:
    """Return the mass and the contrast of `features` at `direction`."""
    mass = features.compute_mass(direction, width)
    return mass, mass / (features.compute_mass(direction, 3 * width) + 1e-12)


def _is_sidelobe(features: SpatialFeatures, peak: Peak, neighbour: Peak) -> bool:
    """Return whether `peak` is only what suppression left at the edge of `neighbour`."""
    first, second = peak.direction, neighbour.direction
    if peak.mass >= neighbour.mass or first.measure_distance(second) >= 3 * _DRY_WIDTH:
        return False
    mean_angle, mean_delay = (first.angle + second.angle) / 2, (first.delay + second.delay) / 2
    midpoint = Direction(mean_angle, mean_delay, first.is_inverted)
    is_on_flank = features.compute_mass(midpoint, _DRY_WIDTH) > features.compute_mass(first, _DRY_WIDTH)
    is_weak = peak.mass < _MAX_SIDELOBE_RATIO * neighbour.mass
    return is_weak or (is_on_flank and neighbour.contrast < _BLURRED_CONTRAST)


def _is_codec_artifact(features: SpatialFeatures, peak: Peak) -> bool:
    """Return whether `peak` is faint sound that a codec moved to the centre, a side or a band's mean."""
    direction = peak.direction
    proximity = features.compute_proximity(direction, _DRY_WIDTH)
    level_db = 10 * math.log10((features.power_fractions * proximity).sum() + EPSILON)
    if abs(direction.pan) == 100:
        return level_db < _MAX_HARD_PANNED_DB
    is_centred = direction.measure_distance(Direction.from_pan(0)) < _DRY_WIDTH / 2
    if is_centred and level_db < _MAX_DROPOUT_DB and _is_side_dropout(features, peak):
        return True
    low_band = features.select_below(_MAX_ACCURATELY_CODED_KHZ)
    _, low_band_contrast = _measure_peak(low_band, direction, _DRY_WIDTH)
    if low_band_contrast > _MIN_DRY_CONTRAST:
        return False
    if is_centred:
        return level_db < _MAX_CENTRED_DB
    max_db = _MAX_BLURRED_NEAR_SOURCE_DB if low_band_contrast < _NEAR_SOURCE_CONTRAST else _MAX_BLURRED_DB
    return level_db < max_db and peak.contrast < _BLURRED_CONTRAST


def _is_side_dropout(features: SpatialFeatures, peak: Peak) -> bool:
    """Return whether the centred `peak` consists of bands whose side channel a codec quantized to zero.

    Those are exactly centred while other sources sound, whose leakage would displace a real source.
    """
    centre = Direction.from_pan(0)
    proximity = features.compute_proximity(centre, _DRY_WIDTH)
    frames, power = features.frame_indices, features.power_fractions
    is_solo = np.bincount(frames, power * proximity) > _MIN_SOLO_FRACTION * np.bincount(frames, power)
    accompanied = features.scale_weights((~is_solo[frames]).astype(np.float32))
    exact_mass = accompanied.compute_mass(centre, _EXACT_WIDTH)
    return peak.mass < _MAX_DROPOUT_MASS and exact_mass > _MIN_EXACT_FRACTION * peak.mass


def _is_single_note(features: SpatialFeatures, direction: Direction, width: float) -> bool:
    """Return whether `direction` has one frequency, as a room mode or a unison of two sources can."""
    weights = features.weights * features.compute_proximity(direction, width)
    return features.measure_octave_spread(weights) < 0.1


def _refine_direction(features: SpatialFeatures, direction: Direction) -> Direction:
    """Fit `direction` to ever nearer `features`, since its accuracy limits the depth of cancellation."""
    for scale in (1, 1, 0.5, 0.5, 0.25):
        direction = _apply_mean_shift(features, direction, scale * _DRY_WIDTH)
    return _simplify_direction(features, direction, _DRY_WIDTH)


def _apply_mean_shift(features: SpatialFeatures, direction: Direction, width: float) -> Direction:
    """Return the vector mean of `features` near `direction`. A mean of angles never reaches a hard pan."""
    weights = features.weights * features.compute_proximity(direction, width)
    if not weights.any():
        return direction
    phase_errors = features.phases - direction.compute_phase(features.frequencies_khz)
    cross_weights = weights * np.sin(2 * features.angles)
    cross_term = max(0, (cross_weights * np.cos(phase_errors)).sum())
    angle = math.atan2(cross_term, (weights * np.cos(2 * features.angles)).sum()) / 2
    slope = 2 * np.pi * features.frequencies_khz
    step = (cross_weights * slope * np.sin(phase_errors)).sum() / ((cross_weights * slope**2).sum() + EPSILON)
    return Direction(angle, direction.delay - float(step), direction.is_inverted)


def _simplify_direction(features: SpatialFeatures, direction: Direction, width: float) -> Direction:
    """Round `direction` so that a pin can reproduce it, and prefer a hard pan or no delay if that fits."""
    pan = round(direction.pan, 2) + 0.0
    if abs(pan) > 99:
        return Direction.from_pan(math.copysign(100, pan))
    # Only the nearby features count, or a stronger source with no delay would dominate.
    nearby_features = features.scale_weights(features.compute_proximity(direction, width))
    min_mass = 0.97 * nearby_features.compute_mass(direction, width)
    for candidate in (Direction.from_pan(pan), Direction.from_pan(pan, is_inverted=direction.is_inverted)):
        if nearby_features.compute_mass(candidate, width) >= min_mass:
            return candidate
    delay = min(max(direction.delay, -MAX_SEARCH_DELAY_MS), MAX_SEARCH_DELAY_MS)
    return Direction.from_pan(pan, round(delay, 4), direction.is_inverted)
