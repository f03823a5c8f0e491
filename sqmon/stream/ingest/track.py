"""One unbroken run of one role, at the analysis rate."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from sqmon.dsp.activity import LOOK_BACK, SpeechGate
from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.cells import (
    CELLS_PER_SECOND,
    COLUMNS,
    FILTER_MEMORY,
    INVALID,
    PRESENT,
    band_filters,
    measure_cells,
)
from sqmon.dsp.jit import in_place_kernel
from sqmon.stream.ingest.ring import Ring

LARGEST_SAMPLE = 1e6  # the measures can still square it


class Anchor(NamedTuple):
    """When a track began by the sender's clock (None if unknown), and by the receiver's."""

    sent: float | None
    arrived: float


# A message's position and length in samples, its sender's time in nanoseconds, and when it came.
Arrival = tuple[int, int, int, float]


class Sent(NamedTuple):
    """Audio at the rate at which it was sent."""

    samples: Float32Array
    rate: int


class Track:
    """Samples and their cells, counted from the first sample that came.

    Audio waits at its own rate until `open` names the analysis rate, which the reference sets.
    """

    def __init__(self, run_id: int, sample_rate: int, first_position: int, anchor: Anchor) -> None:
        self.run_id = run_id
        self.sample_rate = sample_rate
        self.first_position = first_position
        self.first_anchor = anchor
        self.latest: Arrival | None = None  # the newest message that fitted
        self.rate = self.cell = 0
        self.closed = False
        self.length = 0  # at the analysis rate, without the zeros that fill a last cell
        self.samples = Ring()
        self.cells = Ring(COLUMNS)
        self.wide: Track | None = None  # the same audio at a higher rate, for measures that ask
        self._sent: Ring | None = None  # kept if its rate is above the analysis rate
        self._taken = 0
        self._waiting: list[Float32Array] = []
        self._losses: deque[tuple[int, int]] = deque()
        self._invalid: set[int] = set()  # cells that are not measured yet
        self._resampler: soxr.ResampleStream | None = None
        self._filter_memory = np.zeros(FILTER_MEMORY, np.float32)

    @classmethod
    def of(cls, samples: Float32Array, rate: int) -> "Track":
        """Make a closed track of a whole signal."""
        track = cls(0, rate, 0, Anchor(None, 0.0))
        track.open(rate)
        track.append(samples)
        track.close()
        track.measure()
        return track

    @property
    def anchor(self) -> Anchor:
        """The start as the newest message has it, which follows clocks that drift."""
        if self.latest is None:
            return self.first_anchor
        position, length, time_ns, arrived = self.latest
        into_track = (position - self.first_position) / self.sample_rate
        sent = time_ns / 1e9 - into_track if time_ns else None
        return Anchor(sent, arrived - into_track - length / self.sample_rate)

    @property
    def seconds(self) -> float:
        return self._taken / self.sample_rate

    def open(self, rate: int, wide_rate: int | None = None) -> None:
        if wide_rate:
            self.wide = Track(self.run_id, self.sample_rate, self.first_position, self.anchor)
            self.wide.open(wide_rate)
            self.wide._sent = None
        if self.wide and self.wide.rate == self.sample_rate:
            self._sent = self.wide.samples
        elif self.sample_rate > rate:
            self._sent = Ring()
        self.rate, self.cell = rate, rate // CELLS_PER_SECOND
        if rate != self.sample_rate:
            self._resampler = soxr.ResampleStream(self.sample_rate, rate, 1, "float32")
        for samples in self._waiting:
            self._store(samples)
        self._waiting.clear()
        if self.closed:
            self._flush()

    def append(self, samples: Float32Array) -> bool:
        """Return whether all samples are valid. The others become zeros, in INVALID cells."""
        if not (valid := _is_valid(samples)):
            invalid = ~(np.abs(samples) <= LARGEST_SAMPLE)
            cells = (self._taken + np.flatnonzero(invalid)) * CELLS_PER_SECOND // self.sample_rate
            self._invalid.update(np.unique(cells).tolist())
            samples = np.where(invalid, np.float32(0), samples)
        self._taken += len(samples)
        if self.rate:
            self._store(samples)
        else:
            self._waiting.append(samples)
        return valid

    def append_pcm(self, pcm: NDArray[np.int16]) -> None:
        """Take 16-bit samples, which are always valid, with one pass where none is resampled."""
        if self.rate != self.sample_rate or self.wide:
            _scale(pcm, samples := np.empty(len(pcm), np.float32))
            self.append(samples)
        else:
            _scale(pcm, self.samples.extend(len(pcm)))
            self._taken += len(pcm)
            self.length = self.samples.end

    def append_loss(self, count: int) -> None:
        self._losses.append((self._taken, self._taken + count))
        self.append(np.zeros(count, np.float32))

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            if self.rate:
                self._flush()

    def measure(self) -> None:
        """Bring the cells up to date with the samples."""
        first, stop = self.cells.end, self.samples.end // self.cell
        if self.wide and not self.closed:
            stop = min(stop, self.wide.samples.end // self.wide.cell)
        if stop == first:
            return
        cells = self.cells.extend(stop - first)
        samples = self.samples.read(first * self.cell, stop * self.cell)
        measure_cells(samples, band_filters(self.rate), self._filter_memory, cells)
        if self._invalid:
            spoilt = [cell - first for cell in self._invalid if cell < stop]
            cells[spoilt, PRESENT], cells[spoilt, INVALID] = 0, 1
            self._invalid = {cell for cell in self._invalid if cell >= stop}
        while self._losses:
            start, end = (edge * CELLS_PER_SECOND / self.sample_rate for edge in self._losses[0])
            cells[max(int(start) - first, 0) : max(math.ceil(end) - first, 0), PRESENT] = 0
            if end > stop:
                break
            self._losses.popleft()

    def mark_speech(self, gate: SpeechGate, start: int, stop: int) -> int:
        """Put the next span of cells through the gate. Return how many hold speech."""
        samples = self.samples.read((start - LOOK_BACK) * self.cell, stop * self.cell)
        return gate.mark(self.cells.read(start, stop), samples)

    def as_sent(self, start: int, stop: int, lag: float = 0.0) -> Sent | None:
        """Return a span of cells, `lag` samples on, if it came at more than the analysis rate."""
        if self._sent is None:
            return None
        factor = self.sample_rate / self.rate
        shift = round(lag * factor)
        first, last = round(start * self.cell * factor), round(stop * self.cell * factor)
        return Sent(self._sent.read(first + shift, last + shift), self.sample_rate)

    def drop_before(self, cell: int, *, envelope: int | None = None) -> None:
        """Forget the audio before a cell, and the cells before `envelope` if that is earlier."""
        measured = min(cell, self.cells.end)
        self.samples.drop_before(measured * self.cell)
        if self.wide:
            self.wide.samples.drop_before(measured * self.wide.cell)
        if self._sent:
            self._sent.drop_before(measured * self.sample_rate // CELLS_PER_SECOND)
        self.cells.drop_before(cell if envelope is None else min(cell, envelope))

    def _store(self, samples: Float32Array, last: bool = False) -> None:
        if self.wide:
            self.wide._store(samples, last)
        if self._sent and not (self.wide and self._sent is self.wide.samples):
            self._sent.append(samples)
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        self.samples.append(samples)
        self.length = self.samples.end

    def _flush(self) -> None:
        self._store(np.zeros(0, np.float32), last=True)
        self._resampler = None
        if self.wide:
            self.wide._resampler = None
        self.samples.extend(-self.length % self.cell)[:] = 0


@in_place_kernel
def _scale(pcm: NDArray[np.int16], samples: Float32Array) -> None:
    for n in range(len(pcm)):
        samples[n] = np.float32(pcm[n]) * np.float32(1 / 32768)


@in_place_kernel
def _is_valid(samples: Float32Array) -> bool:
    valid = True
    for n in range(len(samples)):
        valid &= abs(samples[n]) <= np.float32(LARGEST_SAMPLE)
    return valid


def pairing_offset(lead: Track, other: Track, *, by_first_blocks: bool) -> float:
    """Return the second of `other` that is the same instant as the start of `lead`."""
    if lead.run_id == other.run_id:
        ahead = lead.first_position * other.sample_rate - other.first_position * lead.sample_rate
        return ahead / (lead.sample_rate * other.sample_rate)
    ours, theirs = (t.first_anchor if by_first_blocks else t.anchor for t in (lead, other))
    if ours.sent is None or theirs.sent is None:
        return ours.arrived - theirs.arrived
    return ours.sent - theirs.sent
