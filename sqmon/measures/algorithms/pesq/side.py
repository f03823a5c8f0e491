"""One signal of a stream as PESQ hears it in overlapping windows, each frame transformed once.

Level and equalisation belong to a whole window, but a frame's Bark densities depend on the window
only by its gain and near its edges.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.lanes.vector import LANES
from sqmon.measures.algorithms.pesq.axis import BLOCKS_PER_SECOND, NO_DELAYS, Axis
from sqmon.measures.algorithms.pesq.densities import (
    NO_DENSITIES,
    Kept,
    frame_densities,
    loud_frames,
)
from sqmon.measures.algorithms.pesq.hearing import HOP, ear_for
from sqmon.measures.algorithms.pesq.listening import (
    NO_SPAN,
    InputFilter,
    band_energy,
    input_filter,
    level_frames,
    level_gain,
    level_meter,
    listen,
)
from sqmon.measures.rates import PesqMode

_GRIDS = 2  # a second is 62.5 hops, so windows alternate between two grids of frames
_HEAD = 2  # batches in which a window's first loud sample usually lies
_LEAST_ENERGY = 1e-4  # any fainter signal needs its peak normalised first


class Heard:
    """One side of a window. Its `row` lacks the samples in `gap`, whose frames were kept."""

    __slots__ = ("_source", "axis", "densities", "frames", "gap", "row")
    frames: tuple[int, int]  # that count
    densities: Float32Array

    def __init__(
        self,
        filters: InputFilter,
        axis: Axis,
        signal: Float32Array,
        gain: float,
        gap: tuple[int, int],
    ) -> None:
        self._source = filters, axis, signal, gain
        self.axis, self.gap, self.row = axis, gap, np.empty(axis.size, np.float32)
        listen(filters, axis, signal, gain, ((0, gap[0]), (gap[1], len(signal))), self.row)

    def fill(self, start: int, stop: int) -> None:
        """Hear whichever of these samples are in the gap, or ring with its edges."""
        filters, axis, signal, gain = self._source
        ringing = filters.ringing
        start, stop = max(start, self.gap[0] - ringing), min(stop, self.gap[1] + ringing)
        if self.gap != NO_SPAN and start < stop:
            low, high, heard = start - ringing, stop + ringing, self.row[axis.guard :]
            beside = heard[low:start].copy(), heard[stop:high].copy()
            listen(filters, axis, signal, gain, ((low, high), NO_SPAN), self.row)
            heard[low:start], heard[stop:high] = beside


@dataclass(slots=True)
class _Earlier:
    """What is left of the latest window on a grid."""

    start: int
    gain: float
    first: int  # the frame that `densities` begins with
    densities: NDArray[np.uint16]  # [band, frame], as short floats


@dataclass(frozen=True, slots=True)
class _Layout:
    """Which of a window's batches of frames pass from an earlier window, and to a later one."""

    axis: Axis
    shift: int  # the place of its frame 0 among the earlier densities
    first: int  # of the batches that those have
    stop: int
    gap: tuple[int, int]  # the samples that no other batch hears
    first_later: int
    inner: int  # the first batch that hears the window's end


@lru_cache(maxsize=64)  # a steady stream has two
def _layout(
    length: int, rate: int, ringing: int, moved: int, first_kept: int, kept: int, head: int
) -> _Layout:
    """For a window so many frames on from one that has left `kept` of them."""
    axis = Axis.of(length, length, rate)
    hop = HOP * axis.block
    batch = LANES * hop
    # The batches that the window's edges leave untouched.
    margin, inner = -(-ringing // batch), (length - ringing - hop) // batch
    shift = moved - first_kept
    first, stop = max(margin, -(shift // LANES)), min((kept - shift) // LANES, inner)
    gap = (max(first, head) + margin) * batch, (stop - margin) * batch
    first_later = margin + moved // LANES  # the next window is likely to move on as far
    return _Layout(
        axis, shift, first, stop, gap if gap[0] < gap[1] else NO_SPAN, first_later, inner
    )


class SideTrack:
    """Holds no audio. The audio at a position must never change."""

    def __init__(self, rate: int, mode: PesqMode) -> None:
        self._rate, self._ear = rate, ear_for(rate)
        self._hop = HOP * rate // BLOCKS_PER_SECOND
        self._meter, self._filters = level_meter(rate, live=True), input_filter(rate, mode)
        self._span = range(0)
        self._energies = np.empty(0)
        self._grids: dict[int, _Earlier] = {}

    def hear(
        self, signal: Float32Array, start: int, frames: tuple[int, int] | None = None
    ) -> Heard | None:
        """Take the window that begins at `start`, and return None if it is too faint.

        The reference finds the `frames` that count, and any other side is given them.
        """
        if (energy := self._band_energy(signal, start)) < _LEAST_ENERGY:
            return None
        earlier = self._take(start)
        moved, head = (start - earlier.start) // self._hop, 0 if frames else _HEAD
        filters, shorts = self._filters, earlier.densities
        held = shorts.shape[1]
        layout = _layout(len(signal), self._rate, filters.ringing, moved, earlier.first, held, head)
        gain = level_gain(energy, layout.axis)
        heard = Heard(filters, layout.axis, signal, gain, layout.gap)
        heard.frames = loud, count = frames or _find_frames(heard)
        if count <= loud:
            return None
        whole = count // LANES
        columns = max(min(layout.inner, whole) - layout.first_later, 0) * LANES
        later = shorts  # which are read before any is written over
        if columns != held:
            later = np.empty((len(self._ear.thresholds), columns), np.uint16)
        batches, scale = (layout.first, min(layout.stop, whole)), (gain / earlier.gain) ** 2
        kept = Kept(shorts, layout.shift, batches, scale, later, layout.first_later)
        heard.densities = frame_densities(self._ear, layout.axis, heard.row, NO_DELAYS, count, kept)
        self._grids[start % self._hop] = _Earlier(start, gain, layout.first_later * LANES, later)
        return heard

    def _band_energy(self, signal: Float32Array, start: int) -> float:
        before, self._span = self._span, range(start, start + len(signal))
        known = before.stop if before.start <= start and before.stop <= self._span.stop else 0
        if len(signal) != len(before):
            self._energies, known = level_frames(self._meter, len(signal)), 0
        return band_energy(self._meter, signal, start, known, self._energies)

    def _take(self, start: int) -> _Earlier:
        kept = self._grids.pop(start % self._hop, None)
        if len(self._grids) == _GRIDS:
            del self._grids[next(iter(self._grids))]
        return kept if kept and kept.start <= start else _Earlier(start, 1.0, 0, NO_DENSITIES)


def _find_frames(clean: Heard) -> tuple[int, int]:
    first, stop = loud_frames(clean.axis, clean.row, clean.gap)
    if first < stop:
        return first, stop
    clean.fill(0, clean.axis.extent)
    return loud_frames(clean.axis, clean.row, NO_SPAN)
