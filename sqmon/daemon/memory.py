"""What a process that scores for months asks of the garbage collector and the allocator."""

import ctypes
import gc

TRIM_SECONDS = 5.0
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it


def collect_rarely() -> None:
    """Call this once the kernels are loaded."""
    gc.freeze()  # so that collections need not walk all that Numba has loaded
    gc.set_threshold(50_000)  # blocks come and go by the thousand, and make no cycles


def return_free_memory() -> tuple[float | None, float]:
    """A worker's turn. Calls that end leave holes in the heap, which glibc would keep for ever."""
    if not _trim:
        return None, 0.0
    _trim(ctypes.c_size_t(0))
    return TRIM_SECONDS, 0.0
