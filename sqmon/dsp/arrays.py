"""Names for the array types that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
FloatArray = NDArray[np.float64]
Floats = NDArray[np.floating[Any]]  # of either precision
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
