"""The band below 2 kHz, which every codec keeps best, and the search for a piece of it.

A signal is two rows at 4 kHz, the second half a sample later. Places count half samples.
"""

from functools import cache

import numpy as np

from sqmon.dsp.arrays import Float32Array, IntArray
from sqmon.dsp.cells import CELLS_PER_SECOND
from sqmon.dsp.jit import brief_kernel, inlined_kernel, inner_kernel
from sqmon.dsp.lanes.vector import (
    LANES,
    broadcast,
    fma,
    gather,
    lane,
    largest,
    load,
    spaced_starts,
    splat,
    store,
    total,
)

RATE = 4000
CELL = RATE // CELLS_PER_SECOND  # samples
FRAME = 64  # samples, which hold a pitch period of any voice
FILTER_SECONDS = 0.002
_CORNER = 1500
_TINY = 1e-15
_AS_GOOD = 0.999
_BLOCK = 4 * LANES


@cache
def band_filter(rate: int) -> Float32Array:
    """A low-pass after a difference, so that the first harmonic does not outweigh the rest."""
    count = round(FILTER_SECONDS * rate) - 1
    low_pass = np.sinc((np.arange(count) - count // 2) * 2 * _CORNER / rate)
    taps = np.convolve(low_pass * np.hanning(count + 2)[1:-1], (1, -1))
    return (taps / np.linalg.norm(taps)).astype(np.float32)


@brief_kernel
def extend(
    signal: Float32Array, new: int, samples: Float32Array, taps: Float32Array, tail: Float32Array
) -> None:
    """Move a signal on by `new` samples, filtered from `samples`. `tail` has those before them."""
    size, step = len(taps), len(samples) // new
    # With a row for each phase of the audio, neighbouring results are the lanes of one vector.
    width = new + size + _BLOCK
    phases, results = np.zeros(step * width, np.float32), np.empty(width, np.float32)
    offsets = np.empty(size, np.int64)
    for phase in range(step):
        row = phases[phase * width :]
        for n in range(size // step):
            row[n] = tail[n * step + phase]
    for n in range(0, new, LANES):
        tile = gather(samples, spaced_starts(n * step, step), 0)
        for phase in range(step):
            store(phases, phase * width + size // step + n, tile[phase])
    for n in range(size):
        tail[n] = samples[len(samples) - size + n]
    for half in range(2):
        for index in range(size):
            later, phase = divmod(index + (half + 1) * step // 2, step)
            offsets[index] = phase * width + later
        _filter(phases, offsets, taps, results, new)
        row, kept = signal[half], signal.shape[1] - new
        for n in range(0, kept - LANES + 1, LANES):
            store(row, n, load(row, n + new))
        for n in range(kept - kept % LANES, kept):
            row[n] = row[n + new]
        row = row[kept:]
        for n in range(new):
            row[n] = results[n]


@inner_kernel
def _filter(
    samples: Float32Array, offsets: IntArray, taps: Float32Array, results: Float32Array, count: int
) -> None:
    """It reads and writes whole blocks, for which the arrays must have room."""
    for first in range(0, count, _BLOCK):
        a = b = c = d = splat(0)
        for index in range(len(taps)):
            tap, at = broadcast(taps, index), first + offsets[index]
            a, b = fma(tap, load(samples, at), a), fma(tap, load(samples, at + LANES), b)
            c = fma(tap, load(samples, at + 2 * LANES), c)
            d = fma(tap, load(samples, at + 3 * LANES), d)
        store(results, first, a)
        store(results, first + LANES, b)
        store(results, first + 2 * LANES, c)
        store(results, first + 3 * LANES, d)


@inlined_kernel
def dot(first: Float32Array, at: int, second: Float32Array, place: int, length: int) -> float:
    """`length` is a multiple of LANES."""
    sums = splat(0)
    for n in range(0, length, LANES):
        sums = fma(load(first, at + n), load(second, place + n), sums)
    return float(total(sums))


@inner_kernel
def compare(
    piece: Float32Array, at: int, signal: Float32Array, place: int, length: int
) -> tuple[float, float]:
    """Return the correlation of a piece with a place in a signal, and its power over that one's."""
    row, start = signal[place & 1], place >> 1
    ours = dot(piece, at, piece, at, length) + _TINY
    theirs = dot(row, start, row, start, length) + _TINY
    return dot(piece, at, row, start, length) / np.sqrt(ours * theirs), ours / theirs


@inner_kernel
def find(
    piece: Float32Array, at: int, length: int, signal: Float32Array, first: int, count: int
) -> int:
    """Return the place that is most like a piece, among `count` samples from the sample `first`.

    Either polarity will do. Of places that are equally alike, the last wins.
    """
    row, best, best_fit = signal[0], first, -np.inf
    for start in range(first, first + count, LANES):
        even = odd = splat(0)
        even_power = odd_power = splat(_TINY)
        for n in range(0, length, 2):
            early, late = load(row, start + n), load(row, start + n + 1)
            even = fma(broadcast(piece, at + n), early, even)
            odd = fma(broadcast(piece, at + n + 1), late, odd)
            even_power, odd_power = fma(early, early, even_power), fma(late, late, odd_power)
        fits = (even + odd) * (even + odd) / (even_power + odd_power)
        if largest(fits) >= _AS_GOOD * best_fit:
            for index in range(LANES):
                if lane(fits, index) >= _AS_GOOD * best_fit:
                    best, best_fit = start + index, max(best_fit, lane(fits, index))
    place, best_fit = 2 * best, -np.inf
    for near in range(2 * best - 1, 2 * best + 2):
        fit, _ = compare(piece, at, signal, near, length)
        if abs(fit) > best_fit:
            place, best_fit = near, abs(fit)
    return place
