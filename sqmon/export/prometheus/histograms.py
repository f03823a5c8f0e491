"""The distribution of one score over the frames or the windows of a group."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.measures.measure import Measure

_WINDOWS_AT_ONCE = 32  # whose frames are counted together, since NumPy's calls cost more than they


def spans_of(measure: Measure) -> tuple[str, ...]:
    return ("window", "frame") if measure.per_frame else ("window",)


def may_be_negative(measure: Measure) -> bool:
    return min(measure.worst, measure.best, measure.buckets[0]) < 0


class Totals(NamedTuple):
    """The sum comes in two parts that only rise, since `rate()` takes a fall for a restart."""

    counts: list[int]  # at or under each bound of the measure's buckets, and then of all
    above_zero: float
    below_zero: float


class Histogram:
    """Takes a window's frames at once, which prometheus-client's own histogram cannot."""

    def __init__(self, measure: Measure) -> None:
        self._bounds = np.array(measure.buckets, np.float64)
        self._counts = [0] * (len(self._bounds) + 1)  # in each bucket, of scores that came alone
        self._frames = np.zeros(len(self._counts), np.int64)  # at or under each bound
        self._measure = measure
        self._signed = may_be_negative(measure)
        self._above = self._below = 0.0
        self._waiting: list[Float32Array] = []

    def add(self, score: float) -> None:
        if math.isfinite(score := self._measure.clamp(score)):
            self._counts[bisect_left(self._measure.buckets, score)] += 1
            if score > 0:
                self._above += score
            else:
                self._below -= score

    def add_frames(self, values: Float32Array) -> None:
        self._waiting.append(values)
        if len(self._waiting) == _WINDOWS_AT_ONCE:
            self._count_frames()

    def totals(self) -> Totals:
        if self._waiting:
            self._count_frames()
        counts = (self._frames + np.cumsum(self._counts)).tolist()
        return Totals(counts, self._above, self._below)

    def _count_frames(self) -> None:
        values, self._waiting = np.concatenate(self._waiting), []
        values.sort()  # which is quicker than a search for each
        values = values[np.isfinite(values)].astype(np.float64)
        self._frames[:-1] += values.searchsorted(self._bounds, "right")
        self._frames[-1] += len(values)
        total = float(values.sum())
        above = float(values[values.searchsorted(0) :].sum()) if self._signed else max(total, 0.0)
        self._above += above
        self._below += max(above - total, 0.0)
