"""The arrays that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
FloatArray = NDArray[np.float64]
Floats = NDArray[np.floating[Any]]  # of either precision
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

_CACHE_LINE = 16  # values


def cache_aligned(values: NDArray[Any]) -> Float32Array:
    """Copy to where no load of lanes straddles two cache lines, which NumPy does not promise."""
    memory = np.empty(values.size + _CACHE_LINE, np.float32)
    copy = memory[-memory.ctypes.data // memory.itemsize % _CACHE_LINE :][: values.size]
    copy[:] = values.ravel()
    return copy.reshape(values.shape)
