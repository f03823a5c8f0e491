"""Change the sample rate of a whole signal."""

from typing import Any, TypeVar

import numpy as np
import soxr
from numpy.typing import NDArray

Sample = TypeVar("Sample", bound=np.floating[Any])


def resample(samples: NDArray[Sample], rate: int, new_rate: int) -> NDArray[Sample]:
    """Return float32 or float64 samples at `new_rate`, with no delay and in the same type.

    At an unchanged rate the result is `samples` itself.
    """
    if rate == new_rate:
        return samples
    resampled: NDArray[Sample] = soxr.resample(samples, rate, new_rate, quality="HQ")
    return resampled
