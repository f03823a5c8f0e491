"""Give badly disturbed stretches a second chance, at the delay that suits each of them best."""

from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray, IntArray
from sqmon.dsp.jit import allocating_kernel, inner_kernel, plain_int
from sqmon.dsp.lanes.vector import LANES, spaced_starts
from sqmon.measures.algorithms.pesq.axis import DEGRADED, Axis
from sqmon.measures.algorithms.pesq.hearing import (
    HOP,
    Ear,
    Spectra,
    bark_densities,
    lower_disturbances,
)

_BAD = 30.0  # symmetric disturbance
_SHORTEST = 5  # frames
UNKNOWN = 2**62

# Frames [first, stop), and the shift in samples that suits them, which may be UNKNOWN.
_INTERVAL = np.dtype([("first", "i8"), ("stop", "i8"), ("shift", "i8")])


class Aligned(NamedTuple):
    axis: Axis
    clean: Float32Array
    degraded: Float32Array
    delays: IntArray  # for each block, or none


@inner_kernel
def _marked(symmetric: FloatArray, frame: int) -> bool:
    """Whether a frame is bad or lies between nearby bad ones. Frame 0 is never bad."""
    if not 2 <= frame < symmetric.size - 3:
        return False
    before = max(symmetric[max(frame - 2, 1)], symmetric[frame - 1], symmetric[frame])
    after = max(symmetric[frame], symmetric[frame + 1], symmetric[frame + 2])
    return bool(min(before, after) > _BAD)


def room_for_intervals(frames: int) -> np.ndarray:
    return np.empty(frames // _SHORTEST, _INTERVAL)


@inner_kernel
def find_bad_intervals(symmetric: FloatArray, intervals: np.ndarray) -> int:
    """Return how many were written."""
    count = first = 0
    for frame in range(symmetric.size):
        if not _marked(symmetric, frame):
            if frame - first >= _SHORTEST:
                intervals[count].first, intervals[count].stop = first, frame
                intervals[count].shift = UNKNOWN
                count += 1
            first = frame + 1
    return count


@inner_kernel
def read_compensated(pair: Aligned, start: int, low: int, high: int, out: Float32Array) -> None:
    """Read the degraded signal with its delays removed, holding positions within [low, high]."""
    block, begin = pair.axis.block, pair.axis.guard
    end = begin + pair.axis.extent
    done = 0
    while done < out.size:
        position = min(max(start + done, low), high)
        source, run = position, out.size - done
        if pair.delays.size:
            source, run = (
                position + pair.delays[position // block],
                min(block - position % block, run),
            )
        run = min(run, high + 1 - position, end - source)
        if position == start + done and min(position, source) >= begin and run > 0:
            samples, target = pair.degraded[source : source + run], out[done : done + run]
            for index in range(run):
                target[index] = samples[index]
            done += run
        else:
            out[done] = pair.degraded[min(max(source, begin), end - 1)] if position >= begin else 0
            done += 1


@allocating_kernel
def realign(
    ear: Ear,
    pair: Aligned,
    intervals: np.ndarray,
    spectra: Spectra,
    disturbances: FloatArray,
) -> None:
    """Score each bad interval again at its shift, and keep what improves."""
    axis, hop = pair.axis, HOP * pair.axis.block
    last = max(axis.spans[0], axis.spans[1]) - 1
    samples = np.empty((LANES - 1) * hop + ear.plan.size, np.float32)
    work = np.empty(2 * ear.plan.size * LANES, np.float32)
    # Frames that do not move keep their densities, so they go before any are written over.
    for moving in (False, True):
        for interval in intervals:
            if moving != (pair.delays.size > 0 or interval.shift != 0):
                continue
            first, stop = interval.first, interval.stop
            for batch in range(first // LANES, (stop + LANES - 1) // LANES if moving else 0):
                start = axis.guard + batch * LANES * hop + interval.shift
                read_compensated(pair, start, plain_int(0), last, samples)
                bark_densities(ear, samples, spaced_starts(0, hop), work, spectra[DEGRADED][batch])
            lower_disturbances(ear, spectra, first, stop, disturbances)
