"""What the frame measures share: blocks of analysed frames, and tracks of frame values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sqmon.dsp import critical_bands, lpc
from sqmon.dsp.arrays import BoolArray, Float32Array, FloatArray, IntArray
from sqmon.dsp.cells import CELLS_PER_SECOND
from sqmon.dsp.framing import FrameGrid, Signal, grid_30_ms
from sqmon.dsp.jit import in_place_kernel
from sqmon.errors import NoSpeechError, TooShortError
from sqmon.measures.algorithms.pooling import choose_frames, pool_rows
from sqmon.measures.checks import Pair

if TYPE_CHECKING:
    from sqmon.measures.window import Window

_BLOCK_FRAMES = 256  # bounds memory, and keeps a block's arrays in the processor's cache
_EVERY_FRAME = np.empty(0, np.bool_)
_NO_VALUES = np.empty((0, 0), np.float32)


class Frames(NamedTuple):
    """A measure's value for each frame, and the time of the frame's middle in seconds."""

    times: FloatArray
    values: FloatArray


class FrameBlock:
    """The frames of a pair at `starts`. Each analysis is made once, when a measure asks for it."""

    __slots__ = ("_prediction", "_shares", "_spectra", "grid", "processed", "reference", "starts")

    def __init__(
        self, reference: Signal, processed: Signal, grid: FrameGrid, starts: IntArray, shares: bool
    ) -> None:
        self.reference, self.processed = reference, processed
        if self.reference.dtype != self.processed.dtype:
            self.reference = self.reference.astype(np.float64)
            self.processed = self.processed.astype(np.float64)
        self.grid, self.starts, self._shares = grid, starts, shares
        # Not cached_property: until Python 3.12 it holds one lock for all instances.
        self._prediction: lpc.Prediction | None = None
        self._spectra: critical_bands.Spectra | None = None

    def prediction(self) -> lpc.Prediction:
        if self._prediction is None:
            self._prediction = lpc.predict(self.reference, self.processed, self.grid, self.starts)
        return self._prediction

    def spectra(self) -> critical_bands.Spectra:
        if self._spectra is None:
            self._spectra = critical_bands.analyse(
                self.reference, self.processed, self.grid, self.starts, self._shares
            )
        return self._spectra


@dataclass(frozen=True, slots=True, eq=False)
class FrameMeasure:
    """`fill` writes a value for each frame of a block. `trimmed` pools only the lowest 95%."""

    title: str
    fill: Callable[[FrameBlock, Float32Array], None]
    trimmed: bool = False
    grid: Callable[[int], FrameGrid] = grid_30_ms
    needs_shares: bool = False

    def frames(self, pair: Pair) -> Frames:
        track = FrameTrack((self,), pair.rate)
        track.advance(pair.reference, pair.processed)
        values = track.pooled(self)[1]
        return Frames(track.grid.centres(len(values)), values.astype(np.float64))

    def score(self, pair: Pair) -> float:
        track = FrameTrack((self,), pair.rate)
        track.advance(pair.reference, pair.processed)
        return track.pooled(self)[0]


class FrameTrack:
    """The frame values of measures that share a grid, over the latest window of a stream."""

    def __init__(self, measures: Sequence[FrameMeasure], rate: int) -> None:
        self.grid = measures[0].grid(rate)
        self._rows = {measure: row for row, measure in enumerate(measures)}
        self._shares = any(measure.needs_shares for measure in measures)
        self._trimmed = np.array([measure.trimmed for measure in measures])
        self._means = np.empty(len(measures))
        self._start = 0
        self._frames = range(0)  # of the window, pooled or not
        self._values = _NO_VALUES  # [row, pooled frame]
        self._known = 0  # how many of the pooled frames an earlier window held
        self._failures: dict[FrameMeasure, Exception] = {}

    def advance(
        self,
        reference: Signal,
        processed: Signal,
        start: int = 0,
        speaking: BoolArray | None = None,
    ) -> None:
        """Take the window that begins at sample `start`. A measure that fails stops no other.

        With `speaking`, only frames whose middle lies in a marked cell are analysed and pooled.
        """
        grid, before = self.grid, self._frames
        frames = grid.frames_within(start, len(reference))
        follows = before.start <= frames.start and before.stop <= frames.stop
        first_new = before.stop - frames.start if follows else 0
        offset, scale = frames.start * grid.hop - start, CELLS_PER_SECOND / grid.rate
        middle = (offset + grid.length // 2 + 0.5) * scale
        cells = _EVERY_FRAME if speaking is None else speaking
        chosen = np.empty(len(frames), np.int64)
        known, count = choose_frames(cells, middle, grid.hop * scale, first_new, grid.hop, chosen)
        if not count:
            self._failures = {
                each: self._refusal(each, start, len(reference)) for each in self._rows
            }
            return
        failures, values = {}, np.empty((len(self._rows), count), np.float32)
        # Cells count from the window's start, so a move by part of one marks other frames.
        in_step = speaking is None or not (start - self._start) * CELLS_PER_SECOND % grid.rate
        reused = _carry_over(self._values, known, values) if in_step and not self._failures else 0
        for first in range(reused, count, _BLOCK_FRAMES):
            stop = min(first + _BLOCK_FRAMES, count)
            begin, end = chosen.item(first), chosen.item(stop - 1) + grid.length
            span, starts = slice(offset + begin, offset + end), chosen[first:stop] - begin
            block = FrameBlock(reference[span], processed[span], grid, starts, self._shares)
            for measure, row in self._rows.items():
                try:
                    measure.fill(block, values[row, first:stop])
                except Exception as error:
                    failures[measure] = error
        pool_rows(values, self._trimmed, self._means)
        self._start, self._frames, self._values = start, frames, values
        self._known, self._failures = known, failures

    def pooled(self, measure: FrameMeasure) -> tuple[float, Float32Array]:
        """Return a measure's score, and those of its pooled frames that no earlier window held."""
        if measure in self._failures:
            raise self._failures[measure]
        row = self._rows[measure]
        return self._means.item(row), self._values[row, self._known :]

    def _refusal(self, measure: FrameMeasure, start: int, samples: int) -> Exception:
        if self.grid.frames_within(start, samples):
            return NoSpeechError(f"the reference has no frame of speech for {measure.title}.")
        least = self.grid.samples_for(2)
        return TooShortError(
            f"the audio is too short: it has {samples} samples, but {measure.title} "
            f"needs at least {least} ({1000 * least / self.grid.rate:.1f} ms)."
        )


def pool_window(window: "Window", measure: FrameMeasure) -> tuple[float, Float32Array]:
    """Return what `FrameTrack.pooled` does. One pass serves the window's measures on a grid."""
    track: FrameTrack = window.history.get(measure) or _start_track(window, measure)
    if track not in window.done:
        track.advance(window.reference, window.processed, window.start, window.speaking)
        window.done[track] = True
    return track.pooled(measure)


def _start_track(window: "Window", measure: FrameMeasure) -> FrameTrack:
    wanted = dict.fromkeys([measure, *(f for m in window.measures if m.frames for f in m.frames())])
    sharing = [each for each in wanted if each.grid is measure.grid and each not in window.history]
    track = FrameTrack(sharing, window.sample_rate)
    window.history |= dict.fromkeys(sharing, track)
    return track


@in_place_kernel  # NumPy would release the GIL, which costs more than the copy
def _carry_over(earlier: Float32Array, count: int, values: Float32Array) -> int:
    """Begin each row with its last `count` earlier values, if it had so many. Return how many."""
    if count > earlier.shape[1]:
        return 0
    for row in range(len(earlier)):
        source = earlier[row, earlier.shape[1] - count :]
        for index in range(count):
            values[row, index] = source[index]
    return count
