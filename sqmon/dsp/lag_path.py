"""A lag that changes within a span, by jumps or along a line, from each cell's correlation.

Where lags are searched, `other` is longer than `reference` by their number less one, and both have
one more sample at each end than that.
"""

import math

import numpy as np

from sqmon.dsp.arrays import BoolArray, Float32Array, IntArray
from sqmon.dsp.cells import CORE, LEVEL
from sqmon.dsp.fir import GROUP, apply_taps
from sqmon.dsp.jit import REORDER, brief_summing_kernel, kernel, summing_kernel
from sqmon.dsp.lanes.vector import LANES, greater_bits, load

_POINTS = 40  # of a cell's samples that are compared, which at 8 kHz is all of them
# A cell scores r^2 / (_SHARPNESS - r^2): the next pitch period reaches r = 0.9, the same one more.
_SHARPNESS = np.float32(1.25)
_JUMP_COST = np.float32(6)


@kernel(fastmath=REORDER)
def trace_jumps(reference: Float32Array, other: Float32Array, used: BoolArray) -> IntArray:
    """Return the best lag of each used cell, where a jump has a cost, and -1 for the other cells.

    The path comes from the middle lag. This is Viterbi's search, in which all jumps cost the same.
    """
    size, lags = (len(reference) - 2) // len(used), len(other) - len(reference) + 1
    whitened, energies, taps = _whiten(other, size)
    scores, totals = np.empty(lags, np.float32), np.empty(lags, np.float32)
    entered = np.empty(lags, np.int32)  # the cell at which the best path to a lag jumped there
    for lag in range(lags):
        totals[lag], entered[lag] = -_JUMP_COST, 0
    best = lags // 2
    totals[best] = 0
    path, since = np.empty(len(used), np.int64), np.empty(len(used), np.int64)
    for cell in range(len(used)):
        if used[cell]:
            at = cell * size
            _score_cell(reference[at:], whitened[at:], energies[at:], size, taps, scores)
            jumped = totals[best] - _JUMP_COST
            for lag in range(lags):
                entered[lag] = cell if totals[lag] < jumped else entered[lag]
                totals[lag] = max(totals[lag], jumped) + scores[lag]
            top = totals[best]
            for block in range(0, lags, LANES):
                if block + LANES > lags or greater_bits(load(totals, block), top):  # seldom
                    for lag in range(block, min(block + LANES, lags)):
                        if totals[lag] > top:
                            best, top = lag, totals[lag]
        path[cell], since[cell] = best, entered[best]
    first = len(used)
    for cell in range(len(used) - 1, -1, -1):
        if cell < first:
            best, first = path[cell], since[cell]
        path[cell] = best if used[cell] else -1
    return path


@kernel(fastmath=REORDER)
def fit_slope(
    reference: Float32Array, other: Float32Array, used: BoolArray, most: int
) -> tuple[int, int]:
    """Find the line of lags that scores best, which rises by up to `most` from middle to end.

    Return its lag in the middle, and that rise.
    """
    size, lags = (len(reference) - 2) // len(used), len(other) - len(reference) + 1
    whitened, energies, taps = _whiten(other, size)
    scores = np.empty((len(used), lags), np.float32)
    for cell in range(len(used)):
        if used[cell]:
            at = cell * size
            _score_cell(reference[at:], whitened[at:], energies[at:], size, taps, scores[cell])
    totals = np.empty(lags - 2 * most, np.float32)
    best_lag, best_rise = lags // 2, 0
    top = np.float32(0)
    for rise in range(-most, most + 1):
        for lag in range(len(totals)):
            totals[lag] = 0
        for cell in range(len(used)):
            if used[cell]:
                row = scores[cell, int(most + 0.5 + rise * ((2 * cell + 1) / len(used) - 1)) :]
                for lag in range(len(totals)):
                    totals[lag] += row[lag]
        for lag in range(len(totals)):
            if totals[lag] > top:
                top, best_lag, best_rise = totals[lag], most + lag, rise
    return best_lag, best_rise


@brief_summing_kernel
def find_change(
    reference: Float32Array,
    old: Float32Array,
    new: Float32Array,
    cells: Float32Array,
    old_cells: Float32Array,
    new_cells: Float32Array,
    lost: int,
) -> int:
    """Return the cell up to which `old` is most like the reference, and `new` from `lost` later."""
    size, floor = len(reference) // len(cells), cells[-1, LEVEL] * 1e-3 + 1e-20
    ours = before = after = 1e-20
    for cell in range(len(cells)):
        ours += cells[cell, CORE]
        before += old_cells[cell, CORE]
        after += new_cells[cell, CORE]
    gain = max(before, after) / ours
    sums = np.zeros((2, len(cells) + 1))  # by how much each side beats silence, up to a cell
    for cell in range(len(cells)):
        at, power = cell * size, cells[cell, CORE] + floor
        silence = -math.log10(power / floor) / 4  # of two places, the pause was left out
        for side in range(2):
            audio, theirs = (new, new_cells) if side else (old, old_cells)
            fit = _likeness(reference[at : at + size], audio[at : at + size])
            fit -= abs(math.log10((theirs[cell, CORE] / gain + floor) / power))
            sums[side, cell + 1] = sums[side, cell] + fit - silence
    best = 0
    for cell in range(len(cells) + 1 - lost):
        if sums[0, cell] - sums[1, cell + lost] > sums[0, best] - sums[1, best + lost]:
            best = cell
    return best


@summing_kernel
def _likeness(first: Float32Array, second: Float32Array) -> float:
    """The correlation of the differences between samples."""
    xy = xx = yy = np.float32(0)
    for n in range(len(first) - 1):
        x, y = first[n + 1] - first[n], second[n + 1] - second[n]
        xy, xx, yy = xy + x * y, xx + x * x, yy + y * y
    return float(xy) / math.sqrt(np.float64(xx) * yy + 1e-30)


@brief_summing_kernel
def correlation(first: Float32Array, second: Float32Array) -> float:
    xy = xx = yy = 0.0
    for n in range(len(first)):
        x, y = np.float64(first[n]), np.float64(second[n])
        xy, xx, yy = xy + x * y, xx + x * x, yy + y * y
    return xy / math.sqrt(xx * yy + 1e-30)


@brief_summing_kernel
def cross_fade(old: Float32Array, new: Float32Array, length: int) -> None:
    """Make the start of `new` a fade from `old` that lasts `length` samples."""
    for n in range(len(old)):
        new[n] += (old[n] - new[n]) * (1 - (n + 0.5) / length)


@kernel(no_cpython_wrapper=True, fastmath=REORDER)
def _whiten(other: Float32Array, size: int) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return the central difference, 1 / the energy of a cell's points from each sample on, and
    room for a cell as taps.
    """
    stride, taps = size // _POINTS, np.zeros(size + -size % GROUP, np.float32)
    length = len(other) - 2
    whitened, squares = np.zeros(length + GROUP, np.float32), np.zeros(length + GROUP, np.float32)
    for n in range(length):
        whitened[n] = other[n + 2] - other[n]
        squares[n] = whitened[n] * whitened[n]
    for n in range(0, size, stride):
        taps[n] = 1
    energies = np.empty(length - size + 1, np.float32)
    apply_taps(squares, taps, stride, energies)
    for n in range(len(energies)):
        energies[n] = np.float32(1) / (energies[n] + np.float32(1e-18))
    return whitened, energies, taps


@summing_kernel
def _score_cell(
    reference: Float32Array,
    other: Float32Array,
    inverse: Float32Array,
    size: int,
    taps: Float32Array,
    out: Float32Array,
) -> None:
    stride, energy = size // _POINTS, np.float32(1e-18)
    for n in range(0, size, stride):
        taps[n] = reference[n + 2] - reference[n]
        energy += taps[n] * taps[n]
    apply_taps(other, taps, stride, out)
    for lag in range(len(out)):
        product = max(out[lag], np.float32(0))
        square = min(product * inverse[lag] * product / energy, np.float32(1))
        out[lag] = square / (_SHARPNESS - square)
