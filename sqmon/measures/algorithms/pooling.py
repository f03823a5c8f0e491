"""Turn frame values into one score."""

import numpy as np

from sqmon.dsp.arrays import BoolArray, Float32Array, FloatArray, IntArray
from sqmon.dsp.jit import REORDER, in_place_kernel, kernel

_HIGHEST = 2**31 - 1


def mean_of(values: Float32Array, trimmed: bool) -> float:
    mean = np.empty(1)
    pool_rows(values[None], np.array([trimmed]), mean)
    return float(mean[0])


# On a live window, both kernels take microseconds: less than handing over the GIL.
@in_place_kernel
def choose_frames(
    cells: BoolArray,
    first_cell: float,
    cells_per_frame: float,
    first_new: int,
    hop: int,
    starts: IntArray,
) -> tuple[int, int]:
    """Of `len(starts)` frames, list where those in a marked cell start. No cells mark all.

    Return how many of them come before the frame `first_new`, and how many there are.
    """
    count = older = 0
    for frame in range(len(starts)):
        starts[count] = frame * hop
        cell = min(int(first_cell + frame * cells_per_frame), len(cells) - 1)
        count += cell < 0 or cells[cell]
        older = count if frame < first_new else older
    return older, count


@kernel(nogil=False)
def pool_rows(values: Float32Array, trimmed: BoolArray, means: FloatArray) -> None:
    """Write the mean of each row. One that is `trimmed` leaves out its highest 5%."""
    count = values.shape[1]
    for row in range(len(values)):
        kept = (19 * count + 10) // 20 if trimmed[row] else count
        means[row] = _sum_of_lowest(values[row], kept) / kept


@kernel(no_cpython_wrapper=True, fastmath=REORDER)
def _sum_of_lowest(values: Float32Array, kept: int) -> float:
    """Sum the `kept` lowest values, by bisecting for a bound on them. NaN spreads.

    Passes without branches are several times quicker than a heap or a partial sort.
    """
    bits, ranks = values.view(np.int32), np.empty(len(values), np.int32)
    for index in range(len(values)):  # integers in the order of the floats
        ranks[index] = bits[index] ^ ((bits[index] >> 31) & _HIGHEST)
    low, high, below = -_HIGHEST - 1, _HIGHEST, len(values)
    while low < high and below != kept:
        middle, count = np.int32((low + high) >> 1), np.int32(0)
        for index in range(len(ranks)):
            count = np.int32(count + (ranks[index] <= middle))
        if count >= kept:
            high, below = int(middle), int(count)
        else:
            low = int(middle) + 1
    total, summed = 0.0, 0
    for index in range(len(values)):
        value = values[index]
        total += value if ranks[index] < high or value != value else 0
        summed += ranks[index] < high
    for index in range(len(values) if summed < kept else 0):
        if ranks[index] == high:
            return total + (kept - summed) * float(values[index])
    return total
