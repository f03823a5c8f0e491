"""What a process that scores for months asks of the garbage collector and the allocator."""

import ctypes
import gc
import sys
from typing import Any

SPARE_BYTES = 4 << 20  # that a thread keeps, so that a window's working arrays are reused
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LIBC: Any = ctypes.CDLL(None) if sys.platform == "linux" else None
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")


def collect_rarely() -> None:
    """Loading Numba makes many lasting objects, and audio many short ones. Few are in cycles."""
    gc.set_threshold(50_000)


def settle_memory() -> None:
    """Call this once the kernels are loaded."""
    collect_rarely()
    gc.freeze()  # so that collections need not walk all that Numba has loaded
    if _IS_GLIBC:
        # Left alone, glibc raises these until each thread keeps up to 64 MB that no trim frees.
        _LIBC.mallopt(_M_MMAP_THRESHOLD, SPARE_BYTES)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, SPARE_BYTES)


def return_free_memory() -> None:
    """Calls that end leave holes in the heap, which glibc would keep for ever."""
    if _IS_GLIBC:
        _LIBC.malloc_trim(ctypes.c_size_t(0))
