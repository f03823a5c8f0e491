"""Each role's noise floor: its power in the lead's quietest moments of the last few seconds."""

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray, IntArray
from sqmon.dsp.cells import MEAN, POWER, cells_in
from sqmon.dsp.jit import allocating_kernel, brief_kernel, inner_kernel

TICKS = 16
LEAST_TICKS = 10  # in fewer, there may have been no real pause
LULL = cells_in(0.05)
GUARD = cells_in(0.01)  # codecs smear speech into the ends of a pause
AS_QUIET = 2.5  # times the power of the quietest lull

# A tick's lull is a row: the power of each role, the output's at unit gain, and if it is a pause.
_UNIT_GAIN, _IS_PAUSE = 3, 4


class FloorMeter:
    """`floors` has a power for each role. It is NaN until a pause, and held between pauses."""

    def __init__(self) -> None:
        self.floors = np.full(3, np.nan)
        self._lulls = np.full((TICKS, 5), np.inf)
        self._ticks = 0

    def observe(self, cells: Float32Array, kinds: IntArray, gain: float) -> None:
        """`gain` is that of this moment, so that a change of level does not read as noise."""
        self._ticks += _find_lull(cells, kinds, gain, self._lulls[self._ticks % TICKS])

    def review(self, source: int) -> tuple[float, float]:
        """Update `floors`. Return a row's power, and the output's at unit gain, in deep lulls.

        These show added noise even in speech that never pauses.
        """
        if self._ticks < LEAST_TICKS:
            return np.nan, np.nan
        return _review(self._lulls, source, self.floors)


@brief_kernel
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
def _review(lulls: FloatArray, source: int, floors: FloatArray) -> tuple[float, float]:
    lowest = second = third = np.inf
    for tick in range(TICKS):
        power = lulls[tick, 0]
        third = min(third, max(second, power))
        second = min(second, max(lowest, power))
        lowest = min(lowest, power)
    for row in range(3):
        floor = _median(lulls, row, lowest * AS_QUIET, 1)
        if not np.isnan(floor):
            floors[row] = floor
    deep = max(third, lowest * AS_QUIET)
    return _median(lulls, source, deep, 0), _median(lulls, _UNIT_GAIN, deep, 0)


@allocating_kernel
def _median(lulls: FloatArray, column: int, loudest: float, least_pause: int) -> float:
    """The lower median of a column, over the lulls in which the lead is at most so loud."""
    values = np.empty(TICKS)
    count = 0
    for tick in range(TICKS):
        value = lulls[tick, column]
        if lulls[tick, 0] <= loudest and lulls[tick, _IS_PAUSE] >= least_pause and value < np.inf:
            place = count
            while place and values[place - 1] > value:
                values[place] = values[place - 1]
                place -= 1
            values[place] = value
            count += 1
    return values[(count - 1) // 2] if count else np.nan
