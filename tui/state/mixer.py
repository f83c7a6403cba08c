"""The faders, solos and mutes of the stems, and the A/B comparison with the mix."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from unchoir.engine.audio.source import Samples

MIN_LEVEL_DB, MAX_LEVEL_DB = -24, 12


@dataclass(frozen=True)
class MixerState:
    """Stems are identified by index."""

    soloed: frozenset[int] = frozenset()
    muted: frozenset[int] = frozenset()
    bypassed: bool = False
    """If true, the unprocessed input plays instead of the stems."""
    levels_db: Mapping[int, int] = field(default_factory=dict)

    def is_audible(self, index: int) -> bool:
        """Whether the stem at `index` plays."""
        return not self.bypassed and (index in self.soloed if self.soloed else index not in self.muted)

    def get_level(self, index: int) -> int:
        """Return the fader level of the stem at `index`, in dB."""
        return self.levels_db.get(index, 0)

    def compute_gains(self, stem_count: int) -> NDArray[np.float32]:
        """Return the linear gain of the input, followed by those of `stem_count` stems."""
        gains = [self.is_audible(index) * 10 ** (self.get_level(index) / 20) for index in range(stem_count)]
        return np.array([self.bypassed, *gains], np.float32)

    def set_level(self, index: int, level_db: int) -> Self:
        """Return a copy with the fader of the stem at `index` at `level_db`, clamped to its range."""
        level_db = max(MIN_LEVEL_DB, min(level_db, MAX_LEVEL_DB))
        return replace(self, levels_db={**self.levels_db, index: level_db}, bypassed=False)

    def toggle_solo(self, index: int) -> Self:
        """Return a copy with the solo of the stem at `index` toggled."""
        return replace(self, soloed=self.soloed ^ {index}, bypassed=False)

    def toggle_mute(self, index: int) -> Self:
        """Return a copy with the mute of the stem at `index` toggled, and its solo off."""
        return replace(self, muted=self.muted ^ {index}, soloed=self.soloed - {index}, bypassed=False)

    def toggle_bypass(self) -> Self:
        """Return a copy with `bypassed` toggled."""
        return replace(self, bypassed=not self.bypassed)


def convert_to_stereo(samples: Samples) -> Samples:
    """Return `samples` with two channels. More than two are averaged."""
    downmix = samples if samples.shape[1] <= 2 else samples.mean(axis=1, keepdims=True)
    return np.broadcast_to(downmix, (len(samples), 2))
