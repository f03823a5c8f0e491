"""The shift that suits a bad interval, from the correlation of its rectified signals.

The lags are cut into LANES runs, one for each lane, and the signals into pieces as long as a run.
Clean piece j then meets the degraded pieces from j on, so short transforms serve all lags.
"""

import math
from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.jit import allocating_kernel, inner_kernel, plain_int, summing_kernel
from sqmon.dsp.lanes.fft import FftPlan, fft_plan, read_bins, run_passes, transform, write_bins
from sqmon.dsp.lanes.vector import (
    LANES,
    broadcast,
    greater_bits,
    largest,
    load,
    maximum,
    spaced_starts,
    splat,
    store,
)
from sqmon.measures.algorithms.pesq.bad_intervals import UNKNOWN, Aligned, read_compensated
from sqmon.measures.algorithms.pesq.hearing import FRAME, HOP

REACH = 32  # blocks either way
_PARTS = 4  # of what `read_bins` gives


class _Room(NamedTuple):
    ones: Float32Array
    samples: Float32Array
    packed: Float32Array
    clean: Float32Array  # [bin, part, piece], of LANES pieces
    degraded: Float32Array  # the same of twice as many
    sums: Float32Array  # [bin, part, run of lags]


def shift_plan(block: int) -> FftPlan:
    """A transform is two runs long."""
    return fft_plan(4 * REACH // LANES * block)


@allocating_kernel
def find_shifts(plan: FftPlan, pair: Aligned, intervals: np.ndarray) -> None:
    """Set each unknown shift to the lag of the first maximum, or to 0 if that is unconvincing."""
    size, spectra = plan.size, (plan.size // 4 + 1) * _PARTS * LANES
    room = _Room(
        np.empty(size, np.float32),
        np.empty((LANES + 1) * size // 2, np.float32),
        np.empty(LANES * size, np.float32),
        np.empty(spectra, np.float32),
        np.empty(2 * spectra, np.float32),
        np.empty(spectra, np.float32),
    )
    for index in range(size):
        room.ones[index] = 1
    axis, lags = pair.axis, LANES * size // 2
    for index in range(intervals.size):
        if intervals[index].shift != UNKNOWN:
            continue
        first, stop = intervals[index].first, intervals[index].stop
        length = ((stop - first) * HOP + FRAME) * axis.block
        start = axis.guard + first * HOP * axis.block
        clean, degraded = _correlate(plan, pair, start, length, room)
        peak, lag = _first_peak(room.packed, size // 2)
        padded = 1
        while padded < 2 * (length + lags):
            padded *= 2
        audible = min(clean, degraded) > 1e-6 * padded
        convincing = audible and peak >= 0.5 * math.sqrt(clean * degraded)
        intervals[index].shift = lag - lags // 2 if convincing else 0


@inner_kernel
def _correlate(
    plan: FftPlan, pair: Aligned, start: int, length: int, room: _Room
) -> tuple[float, float]:
    """Leave the correlation in `room.packed`, and return the energy of each side."""
    axis, run, samples = pair.axis, plan.size // 2, room.samples
    lags, starts = LANES * run, spaced_starts(0, run)
    for index in range(room.sums.size):
        room.sums[index] = 0
    clean = degraded = 0.0
    for done in range(-lags, length, lags):  # the degraded side is a turn ahead
        reached = samples[: min(samples.size, length - done)]
        last = axis.guard + axis.extent - 1
        read_compensated(pair, start + done + lags // 2, axis.guard, last, reached)
        degraded += _rectify(reached, min(lags, reached.size), samples)
        transform(plan, samples, starts, room.ones, room.packed)
        _append_pieces(plan, room.packed, room.degraded, plain_int(2))
        if done >= 0:
            speech = pair.clean[start + done : start + min(done + lags, length)]
            clean += _rectify(speech, speech.size, samples)
            transform(plan, samples, starts, room.ones[:run], room.packed)
            _append_pieces(plan, room.packed, room.clean, plain_int(1))
            _add_products(room, (speech.size + run - 1) // run)
    sums, scale = room.sums, 0.25 / plan.size
    for k in range(plan.size // 4 + 1):
        row = k * _PARTS * LANES
        a, b = scale * load(sums, row), scale * load(sums, row + LANES)
        c, d = scale * load(sums, row + 2 * LANES), scale * load(sums, row + 3 * LANES)
        write_bins(plan, room.packed, k, (a, b, c, d))
    run_passes(plan, room.packed)
    return clean, degraded


@summing_kernel
def _rectify(samples: Float32Array, counted: int, out: Float32Array) -> float:
    """Write the magnitudes, then zeros, and return the energy of the first `counted` of them."""
    for index in range(samples.size):
        out[index] = abs(samples[index])
    rest = out[samples.size :]
    for index in range(rest.size):
        rest[index] = 0
    energy = np.float32(0)
    for index in range(counted):
        energy += out[index] * out[index]
    return float(energy)


@inner_kernel
def _append_pieces(plan: FftPlan, packed: Float32Array, spectra: Float32Array, turns: int) -> None:
    """Put LANES pieces last in rows that hold one turn of them, or two."""
    for k in range(plan.size // 4 + 1):
        a, b, c, d = read_bins(plan, packed, k)
        row, width = k * _PARTS * turns * LANES, turns * LANES
        for place, value in (
            (row, a),
            (row + width, b),
            (row + 2 * width, c),
            (row + 3 * width, d),
        ):
            store(spectra, place, load(spectra, place + width - LANES))
            store(spectra, place + width - LANES, value)


@inner_kernel
def _add_products(room: _Room, pieces: int) -> None:
    """Add each clean piece's conjugate times the LANES degraded pieces that it meets."""
    clean, degraded, sums = room.clean, room.degraded, room.sums
    for row in range(0, sums.size, 2 * LANES):
        re, im = load(sums, row), load(sums, row + LANES)
        for piece in range(pieces):
            a, b = broadcast(clean, row + piece), broadcast(clean, row + LANES + piece)
            c, d = load(degraded, 2 * row + piece), load(degraded, 2 * (row + LANES) + piece)
            re, im = re + (a * c + b * d), im + (a * d - b * c)
        store(sums, row, re)
        store(sums, row + LANES, im)


@inner_kernel
def _first_peak(correlation: Float32Array, run: int) -> tuple[float, int]:
    """Return the maximum and its lowest lag. Row r has the lags r, r + run, r + 2 run ..."""
    peaks = splat(-np.inf)
    for row in range(run):
        peaks = maximum(load(correlation, row * LANES), peaks)
    peak, lane, row = largest(peaks), 0, 0
    while greater_bits(peak, peaks) >> lane & 1:
        lane += 1
    while correlation[row * LANES + lane] < peak:
        row += 1
    return float(peak), lane * run + row
