"""Turn frame values into one score."""

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.jit import kernel
from sqmon.dsp.lane_fft import inner_kernel


@kernel(nogil=False)  # a live window takes microseconds: less than handing over the GIL
def mean_of_lowest(values: Float32Array, count: int) -> float:
    """Return the mean of the `count` lowest values, where 1 <= count <= len(values).

    One pass, with the highest values so far in a min-heap. A NaN anywhere gives NaN.
    """
    spare = len(values) - count
    heap = np.empty(spare + 1, np.float32)
    for place in range(spare):
        heap[place] = -np.inf
    heap[spare] = np.inf
    total = 0.0
    for index in range(len(values)):
        value, lowest = values[index], heap[0]
        if index >= spare or np.isnan(value):
            total += lowest if value > lowest else value
        if value > lowest:
            _replace_lowest(heap, value)
    return total / count


@inner_kernel
def _replace_lowest(heap: Float32Array, value: float) -> None:
    place, child = 0, 1
    while child + 1 < len(heap):
        child += heap[child + 1] < heap[child]
        if heap[child] >= value:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = value
