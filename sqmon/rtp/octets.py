"""Bytes as kernels see them. A kernel checks no index, so each caller checks its lengths first."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqmon.dsp.jit import inlined_kernel

Octets = NDArray[np.uint8]
Records = NDArray[Any]  # a structured array, whose fields a kernel reads as attributes


def octets(data: bytearray) -> Octets:
    """Not of `bytes`, since Numba would compile each kernel again for a read-only array."""
    return np.frombuffer(data, np.uint8)


@inlined_kernel
def read8(data: Octets, at: int) -> int:
    return int(np.int64(data[at]))


@inlined_kernel
def read16(data: Octets, at: int) -> int:
    return read8(data, at) << 8 | read8(data, at + 1)


@inlined_kernel
def read32(data: Octets, at: int) -> int:
    return read16(data, at) << 16 | read16(data, at + 2)


@inlined_kernel
def copy_into(target: Octets, source: Octets) -> None:
    """Several times as fast as Numba's assignment to a slice."""
    for index in range(len(source)):
        target[index] = source[index]
