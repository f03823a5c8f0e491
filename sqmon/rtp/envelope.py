"""Tells legs that carry the same speech, by how its loudness moves. Codecs leave that as it is."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqmon.dsp.arrays import FloatArray
from sqmon.dsp.cells import CELLS_PER_SECOND, cells_in
from sqmon.dsp.jit import brief_kernel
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
WORD_BITS, WORD_STRIDE, WORD_CELLS = 20, 3, cells_in(3)
NEIGHBOURS = 4
LEAST_VOTES = 5

_WORD_TAPS = np.zeros(WORD_BITS * WORD_STRIDE)
_WORD_TAPS[::WORD_STRIDE] = 2.0 ** np.arange(WORD_BITS)


class Contour(NamedTuple):
    """A leg's last `LONGEST_LAG + WINDOW` cells."""

    detail: FloatArray  # the log power, less its trend
    sounding: NDArray[np.bool_]  # well above the floor, which neither silence nor steady noise is
    sound: float  # seconds of that in the window

    def sound_in(self, seconds: float) -> float:
        """The same, of the window's last seconds."""
        cells = min(max(cells_in(seconds), 0), WINDOW)
        return np.count_nonzero(self.sounding[len(self.sounding) - cells :]) / CELLS_PER_SECOND


_NO_SOUND = Contour(np.zeros(LONGEST_LAG + WINDOW), np.zeros(LONGEST_LAG + WINDOW, bool), 0.0)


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
        level = np.log1p(power / floor)
        detail = level - np.convolve(level, np.full(TREND, 1 / TREND), "same")
        return Contour(detail, sounding, np.count_nonzero(sounding[-WINDOW:]) / CELLS_PER_SECOND)

    def _read(self, first: int, stop: int) -> FloatArray:
        power = np.zeros(stop - first)
        oldest = self._stop - KEPT
        start, end = max(first, oldest), min(stop, self._stop)
        if start < end:
            power[start - first : end - first] = self._power[start - oldest : end - oldest]
        return power


@brief_kernel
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
    scale = CELLS_PER_SECOND / BAND_RATE / factor**2
    cell, before, energy = first - new_stop + KEPT, 0, 0
    for index in range(count):
        slow = 0
        for sample in samples[index * factor : (index + 1) * factor]:
            slow += sample
        energy += (slow - before) ** 2 if index else 0
        before, rest = slow, rest + stride
        if rest >= rate or index == count - 1:
            if cell >= 0:
                power[cell] += energy * scale
            cell, rest, energy = cell + 1, rest - rate, 0
    return new_stop


def likeness(source: Contour, output: Contour) -> tuple[float, float]:
    """Return the best correlation over the cells in which the output sounds, and its lag."""
    cells = slice(LONGEST_LAG, -LONGEST_LEAD)
    mask = output.sounding[cells].astype(float)
    detail = output.detail[cells] * mask
    energies = np.correlate(np.square(source.detail), mask) * (detail @ detail)
    correlations = np.correlate(source.detail, detail) / np.sqrt(energies + 1e-9)
    best = int(correlations.argmax())
    return float(correlations[best]), (LONGEST_LAG - best) / CELLS_PER_SECOND


def find_alike(contours: Sequence[Contour]) -> list[list[int]]:
    """For each contour, list those that may be the same speech, the likeliest first.

    Each cell gives a word of the rises and falls that lead up to it. Sorting brings equal words
    together, and each votes only for its neighbours, so no contour is compared with all others.
    """
    alike: list[list[int]] = [[] for _ in contours]
    words, cells, owners = [], [], []
    for index, contour in enumerate(contours):
        if contour.sound:
            detail = contour.detail[-WORD_CELLS - len(_WORD_TAPS) - WORD_STRIDE + 1 :]
            rises = detail[WORD_STRIDE:] > detail[:-WORD_STRIDE]
            middle = len(_WORD_TAPS) // 2
            chosen = np.flatnonzero(contour.sounding[-WORD_CELLS - middle : -middle])
            words.append(np.correlate(rises.astype(float), _WORD_TAPS)[chosen].astype(np.int64))
            cells.append(chosen)
            owners.append(np.full(len(chosen), index))
    if not words:
        return alike
    word, cell, owner = map(np.concatenate, (words, cells, owners))
    order = np.argsort(word * WORD_CELLS + cell, kind="stable")
    word, cell, owner = word[order], cell[order], owner[order]
    ballots = []
    for step in range(1, NEIGHBOURS + 1):
        same = np.flatnonzero((word[step:] == word[:-step]) & (owner[step:] != owner[:-step]))
        lags = (cell[same + step] - cell[same]) // 4  # chance agrees on no one lag
        ballots.append((owner[same] * len(contours) + owner[same + step]) * WORD_CELLS + lags)
    keys, counts = np.unique(np.concatenate(ballots), return_counts=True)
    votes: Counter[tuple[int, int]] = Counter()
    enough = counts >= LEAST_VOTES
    for key, count in zip(keys[enough].tolist(), counts[enough].tolist(), strict=True):
        one, other = sorted(divmod(key // WORD_CELLS, len(contours)))
        votes[one, other] += count
    for (one, other), _ in votes.most_common():
        alike[one].append(other)
        alike[other].append(one)
    return alike
