"""The frames that count, and one side's Bark densities in them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqmon.dsp.arrays import Float32Array, IntArray
from sqmon.dsp.jit import brief_kernel, inner_kernel, kernel
from sqmon.dsp.lanes.vector import (
    LANES,
    load,
    load_short,
    prefetch,
    store,
    store_short,
    take_starts,
)
from sqmon.measures.algorithms.pesq.axis import BACKWARD, FORWARD, GUARD, Axis
from sqmon.measures.algorithms.pesq.hearing import HOP, Ear, bark_densities
from sqmon.measures.algorithms.pesq.utterances import Segments


class Kept(NamedTuple):
    """Densities that pass from one window of a stream to a later one, as short [band, frame]."""

    earlier: NDArray[np.uint16]
    shift: int  # the place in `earlier` of this window's frame 0
    batches: tuple[int, int]  # of this window, which `earlier` has
    scale: float  # for the change of gain
    later: NDArray[np.uint16]  # to be filled; it may be `earlier`
    first_later: int  # the batch that it starts with


NO_DENSITIES = np.empty((0, 0), np.uint16)
NOTHING_KEPT = Kept(NO_DENSITIES, 0, (0, 0), 1.0, NO_DENSITIES, 0)


@inner_kernel
def _quiet_samples(clean: Float32Array, edge: int, step: int, most: int) -> int:
    """Count the samples from one end of the signal to where five in a row are loud."""
    faint = 0
    while faint < most and abs(clean[edge + step * faint]) < 100:
        faint += 1
    for count in range(max(faint - 4, 0), most):
        magnitude = 0.0
        for index in range(count, count + 5):
            magnitude += abs(clean[edge + step * index])
        if magnitude >= 500:
            return count
    return most


@brief_kernel
def loud_frames(axis: Axis, clean: Float32Array, gap: tuple[int, int]) -> tuple[int, int]:
    """Return the frames [first, stop) that lie between the clean signal's quiet ends.

    There are none if an end reaches a `gap` of samples that are missing, or near one.
    """
    hop, half_span = HOP * axis.block, max(axis.spans) // 2
    partial = gap[0] < gap[1]
    head = gap[0] - hop if partial else half_span
    tail = axis.extent - gap[1] - (LANES + 2) * hop if partial else half_span
    before = _quiet_samples(clean, axis.guard, FORWARD, min(head, half_span))
    after = _quiet_samples(clean, axis.guard + axis.extent - 1, BACKWARD, min(tail, half_span))
    if partial and (before >= head or after >= tail):
        return 0, 0
    return before // hop, (axis.extent - after) // hop


@brief_kernel
def delay_map(segments: Segments, blocks: int) -> IntArray:
    """Give each block the delay of the last segment that starts by then, or of the first.

    The map is empty if nothing is delayed.
    """
    delayed = False
    for index in range(segments.size):
        delayed |= segments[index].delay != 0
    blocks *= delayed
    delays, stop = np.empty(blocks, np.int64), blocks
    for index in range(segments.size - 1, -1, -1):
        start = max(segments[index].start, 0) if index else 0
        for block in range(start, stop):
            delays[block] = segments[index].delay
        stop = min(stop, start)
    return delays


@kernel
def frame_densities(
    ear: Ear, axis: Axis, row: Float32Array, delays: IntArray, frames: int, kept: Kept
) -> Float32Array:
    """Return a row for each batch of frames. `delays` has a value for each block, or is empty."""
    size = ear.plan.size
    densities = np.empty(((frames + LANES - 1) // LANES, ear.thresholds.size * LANES), np.float32)
    starts, work = np.empty(LANES, np.int64), np.empty(2 * size * LANES, np.float32)
    for batch in range(len(densities)):
        if kept.batches[0] <= batch < kept.batches[1]:
            continue
        for lane in range(LANES):
            frame = batch * LANES + lane
            block = GUARD + frame * HOP
            start = block * axis.block + (delays[block] if delays.size else 0)
            exists = frame < frames and 0 < start < 2 * axis.guard + axis.extent - size
            starts[lane] = start if exists else -size  # before the signal, all is silent
        bark_densities(ear, row, take_starts(starts, 0), work, densities[batch])
    _exchange(kept, densities)
    return densities


@inner_kernel
def _exchange(kept: Kept, densities: Float32Array) -> None:
    earlier, later, width = kept.earlier, kept.later, densities.shape[1]
    prefetch(earlier, 0, earlier.size)
    prefetch(densities, kept.batches[0] * width, kept.batches[1] * width)
    for band in range(len(earlier)):
        for batch in range(kept.batches[0], kept.batches[1]):
            density = load_short(earlier, band * earlier.shape[1] + kept.shift + batch * LANES)
            store(densities, batch * width + band * LANES, kept.scale * density)
    for band in range(len(later)):
        for batch in range(later.shape[1] // LANES):
            density = load(densities, (kept.first_later + batch) * width + band * LANES)
            store_short(later, band * later.shape[1] + batch * LANES, density)
