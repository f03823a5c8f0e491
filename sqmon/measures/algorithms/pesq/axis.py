"""The padded time axis on which every stage of PESQ works.

Time is counted in samples or in blocks of 4 ms. A signal starts after a guard of zeros, and is
followed by a tail for its filters' ringing. A delay is positive if the degraded signal is late.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.jit import inlined_kernel, plain_int

BLOCKS_PER_SECOND = 250
GUARD = 75  # blocks
TAIL = 80  # blocks
LONG_FRAME = 128  # blocks in the transforms that stand in for one of the whole signal
CLEAN, DEGRADED = 0, 1  # rows of the arrays that hold both signals

FORWARD, BACKWARD = plain_int(1), plain_int(-1)

# Blocks [start, stop) of the clean signal, with their delays in samples. In a kernel, a record
# does not keep its array alive: use it only while the array itself is still in use.
SEGMENT = np.dtype(
    [("start", "i8"), ("stop", "i8"), ("crude", "i8"), ("delay", "i8"), ("confidence", "f8")]
)
NO_DELAYS = np.empty(0, np.int64)  # in place of one for each block


class Axis(NamedTuple):
    """Sizes in samples."""

    block: int
    guard: int
    lengths: tuple[int, int]  # of the clean and the degraded signal
    spans: tuple[int, int]  # the same with a guard at each end
    extent: int  # the longer length and the tail
    size: int  # of a row that holds either signal with all its padding

    @classmethod
    @lru_cache(maxsize=16)
    def of(cls, clean_length: int, degraded_length: int, rate: int) -> "Axis":
        block = rate // BLOCKS_PER_SECOND
        guard = GUARD * block
        spans = (clean_length + 2 * guard, degraded_length + 2 * guard)
        extent = max(clean_length, degraded_length) + TAIL * block
        size = -(-(extent + 2 * guard) // block) * block
        return cls(block, guard, (clean_length, degraded_length), spans, extent, size)


def hann(size: int) -> Float32Array:
    return np.hanning(size + 1)[:-1].astype(np.float32)


@inlined_kernel
def divide(dividend: int, divisor: int) -> int:
    """Divide by a positive number, rounding toward zero as the standard does."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)
