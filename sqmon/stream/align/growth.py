"""By how much a delay has grown since it was shortest."""

import math
from collections import deque

from sqmon.dsp.cells import CELLS_PER_SECOND

CLOCK_DRIFT = 0.0025  # up to here a drift is that of two clocks, which delays nobody
UNHEARD = 0.001  # seconds, by which a steady delay wavers
LASTING = 8  # ticks, for which a delay must hold to count


class DelayGrowth:
    def __init__(self) -> None:
        self.seconds = 0.0
        self._recent: deque[float] = deque(maxlen=LASTING)
        self._shortest, self._drifted, self._cell = math.inf, 0.0, 0

    def observe(self, delay: float, slope: float, cell: int) -> None:
        """Take the delay in seconds, and its slope, at a cell of the lead."""
        if abs(slope) < CLOCK_DRIFT:
            self._drifted += slope * (cell - self._cell) / CELLS_PER_SECOND
        self._cell = cell
        self._recent.append(delay := delay - self._drifted)
        self.seconds = 0.0
        if len(self._recent) < LASTING // 2:
            return
        if delay < self._shortest:
            self._shortest = min(self._shortest, max(self._recent))
        elif delay > self._shortest + UNHEARD:
            self.seconds = max(min(self._recent) - self._shortest, 0.0)
