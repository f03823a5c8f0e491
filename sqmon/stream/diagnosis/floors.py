"""Each role's noise floor: its power in the lead's quietest moments of the last few seconds."""

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray, IntArray
from sqmon.dsp.cells import MEAN, POWER, cells_in
from sqmon.dsp.jit import brief_kernel, in_place_kernel, inner_kernel

TICKS = 16
LEAST_TICKS = 10  # in fewer, there may have been no real pause
LEAST_TALK_TICKS = 5
LULL = cells_in(0.05)
GUARD = cells_in(0.01)  # codecs smear speech into the ends of a pause
AS_QUIET = 2.5  # times the power of the quietest lull

# A tick's lull is a row: the power of each role, the output's at unit gain, and if it is a pause.
_UNIT_GAIN, _IS_PAUSE = 3, 4


class FloorMeter:
    """After `review`, both arrays have a power for each role, or NaN if none is known yet.

    `floors` are those of pauses, held from one to the next. `in_talk` are those of the deepest
    lulls inside talk, where comfort noise is not; its last value is the output's at unit gain.
    """

    def __init__(self) -> None:
        self.floors = np.full(3, np.nan)
        self.is_steady = False  # several lulls are equally quiet, as under noise but not in speech
        self.in_talk = np.full(4, np.nan)
        self._lulls, self._talk_lulls = np.full((2, TICKS, 5), np.inf)
        self._ticks = self._talk_ticks = self._spoken_run = 0

    @property
    def is_primed(self) -> bool:
        return self._ticks >= LEAST_TICKS

    def observe(self, cells: Float32Array, kinds: IntArray, gain: float, *, spoken: bool) -> None:
        """`gain` is that of this moment, so that a change of level does not read as noise."""
        if _find_lull(cells, kinds, gain, self._lulls[self._ticks % TICKS]):
            self._spoken_run = self._spoken_run + 1 if spoken else 0
            if self._spoken_run >= 3:  # the tick before had speech on both sides
                self._talk_lulls[self._talk_ticks % TICKS] = self._lulls[(self._ticks - 1) % TICKS]
                self._talk_ticks += 1
            self._ticks += 1

    def review(self) -> None:
        if self.is_primed:
            alike = _take_medians(self._lulls, True, self.floors)
            self.is_steady = alike and self._ticks >= TICKS
        if self._talk_ticks >= LEAST_TALK_TICKS:
            _take_medians(self._talk_lulls, False, self.in_talk)


@in_place_kernel
def _find_lull(cells: Float32Array, kinds: IntArray, gain: float, lull: FloatArray) -> bool:
    """`kinds` is 1 for a cell of speech, 0 for a pause and -1 for a loss."""
    best, lowest, run = -1, np.inf, 0
    for index in range(len(kinds)):
        run = run + 1 if kinds[index] >= 0 else 0
        if run >= LULL + 2 * GUARD:
            start, power = index + 1 - LULL - 2 * GUARD, 0.0
            for cell in range(start, index + 1):
                power += cells[0, cell, POWER]
            if power < lowest:
                best, lowest = start + GUARD, power
    if best < 0:
        return False
    for row in range(3):
        lull[row] = _power(cells[row, best : best + LULL]) if row < len(cells) else np.nan
    lull[_UNIT_GAIN], lull[_IS_PAUSE] = lull[1] / gain, 1
    for index in range(best, best + LULL):
        if kinds[index]:
            lull[_IS_PAUSE] = 0
    return True


@inner_kernel
def _power(cells: Float32Array) -> float:
    """The mean square, less any DC offset."""
    total = mean = 0.0
    for index in range(len(cells)):
        total += cells[index, POWER] + np.float64(cells[index, MEAN]) ** 2
        mean += cells[index, MEAN]
    return max(total / len(cells) - (mean / len(cells)) ** 2, 0.0)


@brief_kernel
def _take_medians(lulls: FloatArray, pauses_only: bool, medians: FloatArray) -> bool:
    """Take each column's lower median over the lulls in which the lead is quietest.

    Return whether three or more are about as quiet.
    """
    lowest = second = third = np.inf
    for tick in range(TICKS):
        power = lulls[tick, 0]
        third = min(third, max(second, power))
        second = min(second, max(lowest, power))
        lowest = min(lowest, power)
    loudest = max(lowest * AS_QUIET, 0.0 if pauses_only else third)
    values = np.empty(TICKS)
    for column in range(len(medians)):
        count = 0
        for lull in lulls:
            if lull[0] <= loudest and lull[_IS_PAUSE] >= pauses_only and lull[column] < np.inf:
                place = count
                while place and values[place - 1] > lull[column]:
                    values[place] = values[place - 1]
                    place -= 1
                values[place] = lull[column]
                count += 1
        if count:
            medians[column] = values[(count - 1) // 2]
    return third <= lowest * AS_QUIET
