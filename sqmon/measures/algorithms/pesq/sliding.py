"""PESQ of the overlapping windows of an aligned stream."""

import math

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.lanes.vector import LANES
from sqmon.measures.algorithms.pesq.axis import NO_DELAYS, SEGMENT
from sqmon.measures.algorithms.pesq.bad_intervals import UNKNOWN, Aligned
from sqmon.measures.algorithms.pesq.disturbance import score_densities
from sqmon.measures.algorithms.pesq.hearing import FRAME, HOP, ear_for
from sqmon.measures.algorithms.pesq.shifts import REACH
from sqmon.measures.algorithms.pesq.side import Heard, SideTrack
from sqmon.measures.rates import PesqMode

_ONE_SEGMENT = np.zeros(1, SEGMENT)
_READ = (REACH + FRAME) // HOP + LANES  # frames around a bad interval, in whole batches
_EDGE = 32  # frames from a window's end, within which a shift may depend on that end


class PesqTrack:
    """Holds no audio. The audio at a position must never change."""

    def __init__(self, rate: int, mode: PesqMode) -> None:
        self.reference, self._processed = SideTrack(rate, mode), SideTrack(rate, mode)
        self._ear = ear_for(rate)
        self._shifts: dict[tuple[int, int], int] = {}  # by a bad interval's position and frames

    def raw_score(self, reference: Float32Array, processed: Float32Array, start: int) -> float:
        """Score a window with no delay, which begins at `start`. NaN leaves it to `raw_score`."""
        return self.score_against(self.reference.hear(reference, start), processed, start)

    def score_against(self, clean: Heard | None, processed: Float32Array, start: int) -> float:
        """The same for a reference that has been heard, perhaps by another track."""
        if not (clean and (degraded := self._processed.hear(processed, start, clean.frames))):
            return math.nan
        axis, densities = clean.axis, (clean.densities, degraded.densities)
        hop, seen = HOP * axis.block, []

        def signals_for(intervals: np.ndarray) -> Aligned:
            seen.append(intervals)
            self._recall_shifts(intervals, start, hop)
            _fill(clean, intervals[intervals["shift"] == UNKNOWN], hop)
            _fill(degraded, intervals[intervals["shift"] != 0], hop)
            return Aligned(axis, clean.row, degraded.row, NO_DELAYS)

        score = score_densities(self._ear, axis, densities, clean.frames, _ONE_SEGMENT, signals_for)
        for intervals in seen:
            self._keep_shifts(intervals, start, hop, len(processed) // hop)
        return score

    def _recall_shifts(self, intervals: np.ndarray, start: int, hop: int) -> None:
        """A bad interval stays in the windows for long, often with the very same frames."""
        intervals["shift"] = [
            self._shifts.get((start + first * hop, stop - first), UNKNOWN)
            if first >= _EDGE
            else UNKNOWN
            for first, stop, _ in intervals.tolist()
        ]

    def _keep_shifts(self, intervals: np.ndarray, start: int, hop: int, frames: int) -> None:
        self._shifts = {key: shift for key, shift in self._shifts.items() if key[0] > start}
        for first, stop, shift in intervals.tolist():
            if first >= _EDGE and stop <= frames - _EDGE:
                self._shifts[start + first * hop, stop - first] = shift


def _fill(side: Heard, intervals: np.ndarray, hop: int) -> None:
    if rows := intervals.tolist():
        side.fill((rows[0][0] - _READ) * hop, (rows[-1][1] + _READ) * hop)
