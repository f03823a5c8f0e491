"""How the loudness of a leg moves. Codecs leave that as it is."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqmon.dsp.arrays import Float32Array, FloatArray
from sqmon.dsp.cells import CELLS_PER_SECOND, cells_in
from sqmon.dsp.jit import brief_summing_kernel
from sqmon.rtp.codecs import Pcm
from sqmon.rtp.playout import Chunk, Hole

BAND_RATE = 4000  # the envelope is of a band that every codec carries
WINDOW = cells_in(6)
LONGEST_LAG, LONGEST_LEAD = cells_in(2), cells_in(0.04)
KEPT = WINDOW + LONGEST_LAG + cells_in(2)
SILENCE = 32768**2 * 10 ** (-70 / 10)
OVER_FLOOR = 10 ** (8 / 10)
RANGE = 10 ** (-35 / 10)  # under the peak; noise and silence suppression differ below that
TREND = 15  # cells. Any two talk spurts are alike, so only what is quicker than this counts


class Contour(NamedTuple):
    """A leg's last `LONGEST_LAG + WINDOW` cells."""

    detail: Float32Array  # the log power, less its trend
    sounding: NDArray[np.bool_]  # well above the floor, which neither silence nor steady noise is
    sound: float  # seconds of that in the window

    def sound_in(self, seconds: float) -> float:
        """The same, of the window's last seconds."""
        cells = min(max(cells_in(seconds), 0), WINDOW)
        return np.count_nonzero(self.sounding[len(self.sounding) - cells :]) / CELLS_PER_SECOND


_NO_SOUND = Contour(
    np.zeros(LONGEST_LAG + WINDOW, np.float32), np.zeros(LONGEST_LAG + WINDOW, bool), 0.0
)


class Envelope:
    """The power in each recent cell of the shared clock."""

    def __init__(self, start: float, holes: Iterable[Hole]) -> None:
        self._start, self._holes = int(start * CELLS_PER_SECOND), holes
        self._stop = self._start
        self._power = np.zeros(KEPT)

    def add(self, chunks: Iterable[Chunk]) -> None:
        for position, rate, samples, _ in chunks:
            self._stop = _add_power(self._power, self._stop, samples, position, rate)

    def loudness(self, start: float, stop: float) -> float:
        """The seconds between these times that are within a talker's range of levels."""
        last = int(stop * CELLS_PER_SECOND)
        power = self._read(min(max(int(start * CELLS_PER_SECOND), last - KEPT), last), last)
        return np.count_nonzero(power > 100 * SILENCE) / CELLS_PER_SECOND

    def contour(self, until: float) -> Contour:
        stop = int(until * CELLS_PER_SECOND)
        first = stop - WINDOW - LONGEST_LAG
        power = self._read(first, stop)
        known = np.ones(len(power), bool)
        known[: max(self._start + 1 - first, 0)] = False
        for hole in self._holes:
            start, end = (int(edge * CELLS_PER_SECOND) - first for edge in hole[:2])
            known[max(start, 0) : max(end + 1, 0)] = False
        if power.max() < SILENCE or not known.any():
            return _NO_SOUND
        if not known.all():
            cells = np.flatnonzero(known)
            power = np.interp(np.arange(len(power)), cells, power[cells])
        power = np.convolve(power, (0.25, 0.5, 0.25), "same")
        ranked = np.sort(power[known])
        floor = max(ranked[len(ranked) // 10] * OVER_FLOOR, ranked[-1] * RANGE, SILENCE)
        sounding = known & (power > floor)
        detail = _less_trend(np.log1p(power / floor))
        return Contour(detail, sounding, np.count_nonzero(sounding[-WINDOW:]) / CELLS_PER_SECOND)

    def _read(self, first: int, stop: int) -> FloatArray:
        power = np.zeros(stop - first)
        oldest = self._stop - KEPT
        start, end = max(first, oldest), min(stop, self._stop)
        if start < end:
            power[start - first : end - first] = self._power[start - oldest : end - oldest]
        return power


@brief_summing_kernel
def _less_trend(level: FloatArray) -> Float32Array:
    detail = np.empty(len(level), np.float32)
    for cell in range(len(level)):
        near, total = level[max(cell - TREND // 2, 0) : cell + TREND // 2 + 1], 0.0
        for index in range(len(near)):
            total += near[index]
        detail[cell] = level[cell] - total / TREND
    return detail


@brief_summing_kernel
def _add_power(power: FloatArray, stop: int, samples: Pcm, position: int, rate: int) -> int:
    """`power` ends at the cell `stop`. Move it on to the end of the samples, and return that."""
    factor = rate // BAND_RATE
    count = len(samples) // factor
    if count < 2:
        return stop
    first, rest = divmod(position * CELLS_PER_SECOND, rate)
    stride = factor * CELLS_PER_SECOND
    new_stop = first + (rest + (count - 1) * stride) // rate + 1
    earlier, shift = power.copy(), new_stop - stop
    for index in range(KEPT):
        power[index] = earlier[index + shift] if 0 <= index + shift < KEPT else 0.0
    slow = np.zeros(count, np.int32)
    for phase in range(factor):
        column = samples[phase::factor]
        for index in range(count):
            slow[index] += column[index]
    scale, start = CELLS_PER_SECOND / BAND_RATE / factor**2, 1
    for cell in range(first, new_stop):
        end = min(-((rest - (cell + 1 - first) * rate) // stride), count)
        steps, energy = slow[start - 1 : end], 0.0
        for index in range(len(steps) - 1):
            energy += float(steps[index + 1] - steps[index]) ** 2
        if cell >= new_stop - KEPT:
            power[cell - new_stop] += energy * scale
        start = end
    return new_stop
