"""An output that keeps holding NaN or infinity. One such moment is only counted."""

import math

from sqmon.dsp.cells import cells_in
from sqmon.stream.align.pairing import Tick
from sqmon.stream.diagnosis.detector import Detector

MEMORY = cells_in(12)  # after so long without any, the next is the first again
APART = cells_in(1.25)  # further than the ends of one spoilt message of a second


class InvalidSamples(Detector):
    meaning = "the output keeps holding NaN or infinity"
    explains = ("dropouts", "clicks", "concealment", "stutter")
    needs_source = needs_speech = False
    _now = 0
    _first = _last = -math.inf

    def observe(self, tick: Tick) -> int:
        self._now += tick.count
        if tick.invalid:
            if self._now - self._last > MEMORY:
                self._first = self._now
            self._last = self._now
        return 0

    def judge(self) -> bool:
        if self.raised:
            return self._now - max(self._last, 0) <= MEMORY
        return self._now - self._last <= MEMORY and self._last - self._first >= APART
