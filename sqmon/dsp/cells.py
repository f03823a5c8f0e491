"""Audio summed up in cells of 5 ms, on which the gate, the delay search and diagnosis work."""

import math
from functools import cache

import numpy as np

from sqmon.dsp.arrays import Float32Array, cache_aligned
from sqmon.dsp.jit import brief_kernel, inlined_kernel, inner_kernel
from sqmon.dsp.lanes.vector import (
    LANES,
    absolute,
    broadcast,
    lane,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
    where_greater,
)

CELLS_PER_SECOND = 200

# A cell is a row of these columns. A row of zeros is audio that never came.
PRESENT = 0  # 1, or 0 where samples were lost
POWER = 1  # mean square about the cell's mean, so that a stuck output reads as silence
MEAN = 2
WIDE = 3  # power above 300 Hz, which leaves out hum and rumble
CORE = 4  # power from 300 to 2500 Hz, which every speech channel passes
PEAK = 5
FLAT = 6  # samples within FLAT_TOLERANCE of the peak
VOICE = 7  # set by the gate: 0, SPEAKING or STRONG
LEVEL = 8  # set by the gate: the recent POWER of speech
SOUND = 9  # set by the gate: 1 where there is speech, or other sound that must come through
TALK = 10  # set by the gate: the probability that someone is talking, softly or between words
INVALID = 11  # 1 where a sample was NaN, infinite or absurd; such a cell is not PRESENT
COLUMNS = 12

SPEAKING, STRONG = 1, 2
FLAT_TOLERANCE = 0.015  # resampling puts ripple on a clipped peak
FILTER_MEMORY = 6  # values
_NOT_DENORMAL, _AT_REST = 1e-18, 1e-14  # of the filters in silence, whose squares count too
_LAST = LANES - 2  # the place of the two samples before a cell, in a row that holds it


def cells_in(seconds: float) -> int:
    return round(seconds * CELLS_PER_SECOND)


@cache
def band_filters(rate: int) -> Float32Array:
    """Return a second-order Butterworth high-pass and low-pass, each for LANES samples at once.

    A row has what one value adds to those outputs: the last two inputs, the LANES new ones, and
    the last two outputs.
    """
    sections, inputs = np.zeros((2, LANES + 4, LANES + 2)), np.eye(LANES + 4, LANES + 2)
    for outputs, corner, sign in zip(sections, (300, 2500), (-1, 1), strict=True):
        angle = 2 * math.pi * corner / rate
        cosine, damping = math.cos(angle), math.sin(angle) / math.sqrt(2)
        forward = np.array([1, 2 * sign, 1]) * (1 - sign * cosine) / 2
        outputs[-2:, :2] = np.eye(2)
        for n in range(LANES):
            back = outputs[:, n : n + 2] @ (damping - 1, 2 * cosine)
            outputs[:, n + 2] = (inputs[:, n : n + 3] @ forward + back) / (1 + damping)
    return cache_aligned(sections[:, :, 2:])


@brief_kernel
def measure_cells(
    samples: Float32Array, filters: Float32Array, memory: Float32Array, cells: Float32Array
) -> None:
    """Fill a row of `cells` for each cell of `samples`. `memory` carries the filters' state.

    A cell is a whole number of lanes long, since its rate is a multiple of 8 kHz.
    """
    size = len(samples) // len(cells)
    _measure_each(samples, filters, memory, np.empty((3, size + LANES), np.float32), cells)


@inner_kernel
def _measure_each(
    samples: Float32Array,
    filters: Float32Array,
    memory: Float32Array,
    stages: Float32Array,
    cells: Float32Array,
) -> None:
    size = len(samples) // len(cells)
    x, high, low = stages[0], stages[1], stages[2]
    for index in range(len(cells)):
        cell, row = samples[index * size : (index + 1) * size], cells[index]
        peak, motion = _peak(cell), np.float32(0)
        for at in range(FILTER_MEMORY):
            stages[at // 2, _LAST + at % 2] = memory[at]
            motion += abs(memory[at])
        row[PRESENT], row[PEAK], row[WIDE], row[CORE] = 1, peak, 0, 0
        if peak or motion > _AT_REST:  # not so in lost audio
            for n in range(0, size, LANES):
                store(x, LANES + n, load(cell, n))
            row[WIDE], row[CORE] = _filter(filters[0], x, high), _filter(filters[1], high, low)
            for at in range(FILTER_MEMORY):
                memory[at] = stages[at // 2, size + _LAST + at % 2]
        row[MEAN], row[POWER], row[FLAT] = _moments(cell, peak * np.float32(1 - FLAT_TOLERANCE))
        row[VOICE] = row[LEVEL] = row[SOUND] = row[TALK] = row[INVALID] = 0


@inlined_kernel
def _filter(section: Float32Array, inputs: Float32Array, outputs: Float32Array) -> float:
    """Fill a cell's row of outputs, and return their mean square."""
    squares = splat(0)
    earlier, last = broadcast(outputs, _LAST), broadcast(outputs, _LAST + 1)
    for at in range(_LAST, len(inputs) - 2, LANES):
        even, odd = splat(_NOT_DENORMAL), splat(0)
        for k in range(0, LANES + 2, 2):
            even += load(section, k * LANES) * broadcast(inputs, at + k)
            odd += load(section, (k + 1) * LANES) * broadcast(inputs, at + k + 1)
        result = even + odd + load(section, (LANES + 2) * LANES) * earlier
        result += load(section, (LANES + 3) * LANES) * last
        store(outputs, at + 2, result)
        earlier, last = splat(lane(result, _LAST)), splat(lane(result, _LAST + 1))
        squares += result * result
    return float(total(squares)) / (len(inputs) - LANES)


@inlined_kernel
def _peak(cell: Float32Array) -> np.float32:
    peaks = splat(0)
    for n in range(0, len(cell), LANES):
        peaks = maximum(peaks, absolute(load(cell, n)))
    return np.float32(largest(peaks))


@inlined_kernel
def _moments(cell: Float32Array, flat_from: np.float32) -> tuple[float, float, float]:
    """Measuring from the first sample keeps an offset from cancelling in the sums."""
    values = squares = flat = splat(0)
    first = broadcast(cell, 0)
    for n in range(0, len(cell), LANES):
        value = load(cell, n)
        values, squares = values + (value - first), squares + (value - first) * (value - first)
        flat += where_greater(absolute(value), flat_from, 1, 0)
    mean = total(values) / len(cell)
    return cell[0] + mean, max(total(squares) / len(cell) - mean * mean, 0.0), total(flat)
