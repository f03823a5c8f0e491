"""PESQ of the overlapping windows of an aligned stream."""

import math
from functools import partial

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.measures.algorithms.pesq.axis import NO_DELAYS, SEGMENT
from sqmon.measures.algorithms.pesq.bad_intervals import Aligned
from sqmon.measures.algorithms.pesq.disturbance import score_densities
from sqmon.measures.algorithms.pesq.hearing import ear_for
from sqmon.measures.algorithms.pesq.side import Heard, SideTrack
from sqmon.measures.rates import PesqMode

_ONE_SEGMENT = np.zeros(1, SEGMENT)


class PesqTrack:
    """Holds no audio. The audio at a position must never change."""

    def __init__(self, rate: int, mode: PesqMode) -> None:
        self.reference, self._processed = SideTrack(rate, mode), SideTrack(rate, mode)
        self._ear = ear_for(rate)

    def raw_score(self, reference: Float32Array, processed: Float32Array, start: int) -> float:
        """Score a window with no delay, which begins at `start`. NaN leaves it to `raw_score`."""
        return self.score_against(self.reference.hear(reference, start), processed, start)

    def score_against(self, clean: Heard | None, processed: Float32Array, start: int) -> float:
        """The same for a reference that has been heard, perhaps by another track."""
        if not (clean and (degraded := self._processed.hear(processed, start, clean.frames))):
            return math.nan
        densities = clean.densities, degraded.densities
        signals = partial(_signals_for, clean, degraded)
        return score_densities(
            self._ear, clean.axis, densities, clean.frames, _ONE_SEGMENT, signals
        )


def _signals_for(clean: Heard, degraded: Heard, start: int, stop: int) -> Aligned:
    if start < stop:
        clean.fill(start, stop)
        degraded.fill(start, stop)
    return Aligned(clean.axis, clean.row, degraded.row, NO_DELAYS)
