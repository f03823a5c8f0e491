"""Gathers ticks into blocks, for what shows only in seconds of audio."""

from collections.abc import Iterable, Iterator

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.cells import cells_in

BLOCK = cells_in(2)
LEAST_SPEECH = cells_in(0.4)
BLOCKS_AVERAGED = 3
MOST_PASSED = 2  # blocks in a row, while nothing is suspected


class Blocks:
    """Takes two rows with `per_cell` values for each cell. `mean` is that of the recent blocks.

    Examining a block is dear, so most are passed over unless the caller sets `suspects`.
    """

    def __init__(self, per_cell: int) -> None:
        self.count = 0
        self.suspects = False
        self._passed: list[Float32Array] = []
        self.mean: Float32Array = np.zeros(1, np.float32)
        self._size = BLOCK * per_cell
        self._rows = np.empty((2, self._size), np.float32)
        self._filled = self._speech = 0

    @property
    def begun(self) -> bool:
        return self._filled > 0

    def add(self, rows: Float32Array, speech: int) -> Iterable[Float32Array]:
        """Return the blocks to examine now: full ones with speech enough, when they are due."""
        if not (speech or self._filled):
            return ()
        start, stop = self._filled, self._filled + rows.shape[1]
        self._filled, self._speech = stop, self._speech + speech
        if stop < self._size:
            self._rows[:, start:stop] = rows
            return ()
        self._rows[:, start:] = rows[:, : self._size - start]
        spoken = self._speech >= LEAST_SPEECH
        self.drop()
        if spoken and (
            self.suspects or self.count < BLOCKS_AVERAGED or len(self._passed) == MOST_PASSED
        ):
            return self._due(self.take_passed())
        if spoken:
            self._passed.append(self._rows)
            self._rows = np.empty_like(self._rows)
        return ()

    def take_passed(self) -> list[Float32Array]:
        """Return the latest blocks, if they were passed over."""
        passed, self._passed = self._passed, []
        return passed

    def drop(self) -> None:
        self._filled = self._speech = 0

    def average(self, result: Float32Array) -> None:
        """Take what was computed from a block into the mean."""
        self.count += 1
        self.mean = self.mean + (result - self.mean) / min(self.count, BLOCKS_AVERAGED)

    def _due(self, passed: list[Float32Array]) -> Iterator[Float32Array]:
        """Those passed over follow, if the newest makes the caller suspect something."""
        yield self._rows
        yield from passed if self.suspects else ()
