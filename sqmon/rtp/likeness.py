"""Tells legs that carry the same speech, by their envelopes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sqmon.dsp.arrays import Float32Array, FloatArray
from sqmon.dsp.cells import CELLS_PER_SECOND, cells_in
from sqmon.dsp.jit import brief_kernel, brief_summing_kernel
from sqmon.rtp.envelope import LONGEST_LAG, LONGEST_LEAD, WINDOW, Contour

WORD_BITS, WORD_STRIDE, WORD_CELLS = 20, 3, cells_in(3)
NEIGHBOURS = 4
LEAST_VOTES = 5


def likeness(source: Contour, output: Contour) -> tuple[float, float]:
    """Return the best correlation over the cells in which the output sounds, and its lag."""
    correlations = _correlate(source.detail, output.detail, output.sounding)
    best = int(correlations.argmax())
    return float(correlations[best]), (LONGEST_LAG - best) / CELLS_PER_SECOND


@brief_summing_kernel
def _correlate(
    source: Float32Array, output: Float32Array, sounding: NDArray[np.bool_]
) -> FloatArray:
    """The correlation at each lag, the longest first."""
    cells = WINDOW - LONGEST_LEAD
    mask, detail, energy = np.zeros(cells, np.float32), np.zeros(cells, np.float32), 0.0
    for cell in range(cells):
        if sounding[LONGEST_LAG + cell]:
            mask[cell], detail[cell] = 1.0, output[LONGEST_LAG + cell]
            energy += detail[cell] ** 2
    correlations = np.empty(len(source) - cells + 1)
    for start in range(len(correlations)):
        earlier, product, earlier_energy = source[start:], np.float32(0), np.float32(0)
        for cell in range(cells):
            product += earlier[cell] * detail[cell]
            earlier_energy += earlier[cell] * earlier[cell] * mask[cell]
        correlations[start] = product / np.sqrt(earlier_energy * energy + 1e-9)
    return correlations


def find_alike(contours: Sequence[Contour]) -> list[list[int]]:
    """For each contour, list those that may be the same speech, the likeliest first.

    Each cell gives a word of the rises and falls that lead up to it. Sorting brings equal words
    together, and each votes only for its neighbours, so no contour is compared with all others.
    """
    alike: list[list[int]] = [[] for _ in contours]
    entries = [
        _words(contour.detail, contour.sounding) * len(contours) + index
        for index, contour in enumerate(contours)
        if contour.sound
    ]
    if not entries:
        return alike
    placed, owner = np.divmod(np.sort(np.concatenate(entries)), len(contours))
    word, cell = np.divmod(placed, WORD_CELLS)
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


@brief_kernel
def _words(detail: Float32Array, sounding: NDArray[np.bool_]) -> NDArray[np.int64]:
    """For each of the last cells with sound halfway through its word: the word, then the cell."""
    span = WORD_BITS * WORD_STRIDE
    first = len(detail) - WORD_CELLS - span - WORD_STRIDE + 1
    words, count = np.empty(WORD_CELLS, np.int64), 0
    for cell in range(WORD_CELLS):
        if sounding[len(sounding) - WORD_CELLS - span // 2 + cell]:
            word, levels = 0, detail[first + cell :]
            for bit in range(WORD_BITS):
                word |= (levels[(bit + 1) * WORD_STRIDE] > levels[bit * WORD_STRIDE]) << bit
            words[count], count = word * WORD_CELLS + cell, count + 1
    return words[:count]
